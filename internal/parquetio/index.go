package parquetio

import (
	"bytes"
	"errors"
	"fmt"
	"sync"

	"github.com/parquet-go/parquet-go/format"

	"github.com/tarn-table/tarn/internal/keys"
)

var errIndex = errors.New("a page index is not one that Tarn writes")

// A leafIndex holds a leaf's page indexes, over all row groups, once decoded.
type leafIndex struct {
	pagesOnce, boundsOnce sync.Once
	pages                 []storedPage
	bounds                []keys.Bounds
	pagesErr, boundsErr   error
}

type storedPage struct {
	extent
	stringBytes int64
}

func (f *File) encodedIndex(where extent) []byte {
	return f.indexBytes[where.offset-f.dataEnd:][:where.size]
}

func (f *File) storedPages(leaf int) ([]storedPage, error) {
	index := &f.indexes[leaf]
	index.pagesOnce.Do(func() { index.pages, index.pagesErr = f.decodeOffsetIndexes(leaf) })
	return index.pages, index.pagesErr
}

func (f *File) decodeOffsetIndexes(leaf int) ([]storedPage, error) {
	d := tailDecoders.Get().(*tailDecoder)
	defer tailDecoders.Put(d)
	pages := make([]storedPage, 0, len(f.pageStarts))
	for group, end := range f.groupPages[1:] {
		c := f.chunk(group, leaf)
		d.offsets.Reset()
		if !d.decode(f.encodedIndex(c.offsetIndex), &d.offsets) || len(d.offsets.PageLocations) != end-len(pages) {
			return nil, f.corrupt(errIndex)
		}
		for i, location := range d.offsets.PageLocations {
			page := storedPage{extent: extent{location.Offset, int64(location.CompressedPageSize)}}
			if sizes := d.offsets.UnencodedByteArrayDataBytes; i < len(sizes) {
				page.stringBytes = sizes[i]
			}
			if !page.within(c.data) || page.stringBytes < 0 || page.stringBytes > maxArraySize {
				return nil, f.corrupt(errIndex)
			}
			pages = append(pages, page)
		}
	}
	return pages, nil
}

func (f *File) column(i int) (*node, error) {
	if i < 0 || i >= len(f.columns) {
		return nil, fmt.Errorf("read %q: it has no column %d", f.name, i)
	}
	return f.columns[i], nil
}

// PageBounds describes each page of a top-level column. The bounds of a nested
// column are not Known. The caller must not change the result.
func (f *File) PageBounds(column int) ([]keys.Bounds, error) {
	n, err := f.column(column)
	if err != nil {
		return nil, err
	}
	index := &f.indexes[n.firstLeaf]
	index.boundsOnce.Do(func() { index.bounds, index.boundsErr = f.decodeColumnIndexes(n) })
	return index.bounds, index.boundsErr
}

func (f *File) decodeColumnIndexes(n *node) ([]keys.Bounds, error) {
	d := tailDecoders.Get().(*tailDecoder)
	defer tailDecoders.Put(d)
	l, bounds := f.leaves[n.firstLeaf], make([]keys.Bounds, len(f.pageStarts))
	for page := range bounds {
		bounds[page] = keys.Bounds{Rows: f.pageEnd(page) - f.pageStarts[page], MaybeNaN: f.nestsFloats(n)}
	}
	for group, end := range f.groupPages[1:] {
		var index format.ColumnIndex
		describe := l.describeFlat
		if l.nested() {
			describe = l.describeNested
		}
		if !d.decode(f.encodedIndex(f.chunk(group, n.firstLeaf).columnIndex), &index) || !describe(bounds[f.groupPages[group]:end], &index) {
			return nil, f.corrupt(errIndex)
		}
	}
	return bounds, nil
}

// describeNested finds the null rows: they are the entries with nothing defined.
func (l *leaf) describeNested(pages []keys.Bounds, index *format.ColumnIndex) bool {
	levels := int(l.def) + 1
	if len(index.DefinitionLevelHistogram) != len(pages)*levels {
		return false
	}
	if l.path[0].field.Nullable {
		for i := range pages {
			pages[i].Nulls = index.DefinitionLevelHistogram[i*levels]
		}
	}
	return true
}

func (l *leaf) describeFlat(pages []keys.Bounds, index *format.ColumnIndex) bool {
	n := len(pages)
	if len(index.NullCounts) != n || len(index.MinValues) != n || len(index.MaxValues) != n {
		return false
	}
	var nan extremes
	if l.isFloat() {
		nan = l.unbounded()
	}
	plain := make([][]byte, 0, 2*n)
	for i := range pages {
		p, least, greatest := &pages[i], index.MinValues[i], index.MaxValues[i]
		if p.Nulls = index.NullCounts[i]; p.Nulls == p.Rows {
			continue
		}
		if l.width > 0 && (len(least) != l.width || len(greatest) != l.width) {
			return false
		}
		p.Known, p.MaybeNaN = true, l.isFloat() && bytes.Equal(least, nan.min) && bytes.Equal(greatest, nan.max)
		plain = append(plain, least, greatest)
	}
	encoded, err := l.encodeKeys(plain...)
	if err != nil {
		return false
	}
	for i := range pages {
		if pages[i].Known {
			pages[i].Min, pages[i].Max, encoded = encoded[0], encoded[1], encoded[2:]
		}
	}
	return true
}
