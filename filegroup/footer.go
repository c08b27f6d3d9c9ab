package filegroup

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"math"
	"sort"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/tarn-table/tarn/internal/failure"
	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/internal/parquetio"
	"github.com/tarn-table/tarn/internal/schema"
	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/timeline"
)

// What Tarn adds to a Parquet file.
const (
	pageKeysMeta = "tarn.page_keys"
	spansMeta    = "tarn.spans"
	deletedMeta  = "tarn.deleted"
	opColumn     = "_tarn_op"
	opColumnID   = 2_000_000_000
)

// MaxDeleted is the most rows that a fold may delete, which bounds their memory.
const MaxDeleted = 1 << 26

// Files is the door to a table's Parquet files. It keeps the footers that were
// used last, and is safe for concurrent use.
type Files struct {
	store storage.Store
	limit int64

	mu      sync.Mutex
	footers *simplelru.LRU[string, *footer]
	size    int64
}

// NewFiles returns a Files that caches so many bytes of footers.
func NewFiles(store storage.Store, cacheBytes int64) *Files {
	f := &Files{store: store, limit: cacheBytes}
	// It fails only for a size below one.
	f.footers, _ = simplelru.NewLRU(math.MaxInt32, func(_ string, dropped *footer) { f.size -= dropped.size })
	return f
}

// footer is the parsed tail of a file. It is immutable.
type footer struct {
	*parquetio.File
	// starts holds the first row of each page, and then the number of rows.
	starts   []int64
	pageKeys keys.List
	// columns maps a field id to its place in the file.
	columns map[int]int
	// deleted holds, in a fold, the ascending rows of the base that it supersedes.
	deleted []uint32
	size    int64
}

func (f *Files) footer(ctx context.Context, r storage.Reader, file *timeline.File) (*footer, error) {
	f.mu.Lock()
	found, ok := f.footers.Get(file.Path)
	f.mu.Unlock()
	if ok {
		return found, nil
	}
	opened, err := parquetio.Open(ctx, r, file.Path, file.Size, file.FooterSize, file.FooterCRC)
	if err != nil {
		return nil, err
	}
	if found, err = parseFooter(opened, file); err != nil {
		return nil, &failure.Corrupt{File: file.Path, Err: err}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.footers.Contains(file.Path) {
		f.footers.Add(file.Path, found)
		for f.size += found.size; f.size > f.limit; {
			f.footers.RemoveOldest()
		}
	}
	return found, nil
}

func parseFooter(opened *parquetio.File, file *timeline.File) (*footer, error) {
	f := &footer{File: opened, columns: map[int]int{}}
	f.starts = append(append(f.starts, opened.PageStarts()...), opened.Rows())
	for i, field := range opened.Schema().Fields() {
		f.columns[schema.FieldID(field)] = i
	}
	packed, err := base64.StdEncoding.DecodeString(opened.Meta(pageKeysMeta))
	if err != nil {
		return nil, err
	}
	f.size = opened.MemorySize() + int64(2*len(packed)+len(opened.Meta(deletedMeta)))
	for len(packed) > 0 {
		length, n := binary.Uvarint(packed)
		if n <= 0 || length > uint64(len(packed)-n) {
			return nil, errors.New("a page's key is cut off")
		}
		f.pageKeys.Append(packed[n : n+int(length)])
		packed = packed[n+int(length):]
	}
	if opened.Rows() != file.Rows || f.pageKeys.Len() != f.pages() {
		return nil, errors.New("the footer does not fit the commit that names it")
	}
	if text := opened.Meta(deletedMeta); text != "" {
		deleted := roaring.New()
		if _, err := deleted.FromBase64(text); err != nil {
			return nil, err
		}
		if err := deleted.Validate(); err != nil {
			return nil, err
		}
		if deleted.GetCardinality() > MaxDeleted {
			return nil, errors.New("it deletes more rows than a fold may")
		}
		f.deleted = deleted.ToArray()
		f.size += int64(4 * len(f.deleted))
	}
	return f, nil
}

func (f *footer) pages() int { return len(f.starts) - 1 }

// pageOf returns the page that holds a row.
func (f *footer) pageOf(row int64) int {
	return sort.Search(f.pages(), func(p int) bool { return f.starts[p+1] > row })
}

// nextRowGroup returns the first page, at or after a page, that begins a row
// group, or the number of pages.
func (f *footer) nextRowGroup(page int) int {
	starts := f.RowGroupPages()
	if i := sort.SearchInts(starts, page); i < len(starts) {
		return starts[i]
	}
	return f.pages()
}

// firstPage returns the first page from from up to to whose first key is at
// least key, or to. Those pages must begin in one group.
func (f *footer) firstPage(from, to int, key []byte) int {
	return from + sort.Search(to-from, func(i int) bool { return bytes.Compare(f.pageKeys.At(from+i), key) >= 0 })
}

// holding returns the pages of a span that can hold any of the sorted keys.
// With unique set, a key is in at most one row.
func (f *footer) holding(span parquetio.Range, sorted keys.List, unique bool) (pages []int) {
	if span.From >= span.To {
		return nil
	}
	first, last := f.pageOf(span.From), f.pageOf(span.To-1)
	for page, at := first, 0; page <= last; page++ {
		if f.starts[page] >= span.From {
			at = sorted.Search(at, f.pageKeys.At(page))
		}
		if at == sorted.Len() {
			break
		}
		if page < last {
			if order := bytes.Compare(sorted.At(at), f.pageKeys.At(page+1)); order > 0 || order == 0 && unique {
				continue
			}
		}
		pages = append(pages, page)
	}
	return pages
}
