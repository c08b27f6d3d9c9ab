package parquetio

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/parquet-go/parquet-go/format"

	"github.com/tarn-table/tarn/internal/columns"
	"github.com/tarn-table/tarn/internal/storage"
)

// maxArraySize bounds bytes and elements alike, since Arrow's offsets have 32 bits.
const maxArraySize = math.MaxInt32

var (
	errTooLarge = errors.New("the rows asked for exceed what one Arrow array holds, 2 GiB")
	errLevels   = errors.New("the leaves of a nested column disagree")
)

// A reading is one call of Read, with scratch memory that outlives it.
//
// It lists the pages that it needs in the order in which it will decode them,
// fetches them end to end into one buffer, and consumes that from the front.
type reading struct {
	decoder
	file    *File
	wanted  []pageSelection
	rows    int
	picks   []int32
	extents []extent
	ranges  []storage.Range
	fetched []byte
	unread  []byte

	// The leaf that was decoded last. The decoder still has its levels.
	leafIndex int
	leafData  *array.Data
}

var readings = sync.Pool{New: func() any { return new(reading) }}

func (f *File) newReading() *reading {
	r := readings.Get().(*reading)
	r.file, r.picks, r.extents = f, r.picks[:0], r.extents[:0]
	return r
}

func (r *reading) release() {
	r.file, r.leaf, r.leafData, r.scratch, r.out = nil, nil, nil, nil, values{}
	clear(r.ranges)
	if cap(r.fetched)+cap(r.body)+cap(r.unconverted)+8*cap(r.defs) <= maxPooled {
		readings.Put(r)
	}
}

// plan selects pages and lists their bytes, joining those that are adjacent.
func (r *reading) plan(columns []int, ranges []Range, picks *[]int32) (err error) {
	if r.wanted, err = r.file.selectPages(r.wanted[:0], ranges, picks); err != nil {
		return err
	}
	for _, column := range columns {
		n, err := r.file.column(column)
		if err != nil {
			return err
		}
		for leaf := n.firstLeaf; leaf < n.endLeaf; leaf++ {
			pages, err := r.file.storedPages(leaf)
			if err != nil {
				return err
			}
			for i, w := range r.wanted {
				if r.entersGroup(i) {
					r.addExtent(r.file.chunk(w.group, leaf).dictionary)
				}
				r.addExtent(pages[w.page].extent)
			}
		}
	}
	return nil
}

func (r *reading) entersGroup(i int) bool { return i == 0 || r.wanted[i].group != r.wanted[i-1].group }

func (r *reading) addExtent(e extent) {
	if last := len(r.extents) - 1; last >= 0 && r.extents[last].end() == e.offset {
		r.extents[last].size += e.size
	} else if e.size > 0 {
		r.extents = append(r.extents, e)
	}
}

func (r *reading) size() (total int64) {
	for _, e := range r.extents {
		total += e.size
	}
	return total
}

// Prefetch announces the bytes that Read would fetch.
func (f *File) Prefetch(ctx context.Context, source storage.Reader, columns []int, ranges []Range) {
	r := f.newReading()
	defer r.release()
	if r.plan(columns, ranges, nil) != nil {
		return
	}
	for _, e := range r.extents {
		source.Prefetch(ctx, e.offset, e.size)
	}
}

// Read returns an array for each of the given top-level columns, with the rows
// of ranges end to end. Ranges ascend and do not overlap. It fetches only the
// pages that it needs, in one call of source.Read.
func (f *File) Read(ctx context.Context, source storage.Reader, columns []int, ranges []Range) ([]arrow.Array, error) {
	return f.ReadWith(ctx, source, columns, ranges, ReadOptions{})
}

// ReadOptions varies a read.
type ReadOptions struct {
	// Holes is rows to leave out, which ascend strictly. If there are any, the ranges
	// must be whole pages, and the rows come in an order of their own, which is the
	// same in all the columns of one call.
	Holes []uint32
	// Scratch, if set, is where the arrays may live.
	Scratch *columns.Scratch
}

// ReadWith is Read with options.
func (f *File) ReadWith(ctx context.Context, source storage.Reader, columns []int, ranges []Range, opts ReadOptions) ([]arrow.Array, error) {
	r := f.newReading()
	defer r.release()
	if err := r.plan(columns, ranges, &r.picks); err != nil {
		return nil, err
	}
	if r.scratch = opts.Scratch; len(opts.Holes) > 0 {
		r.leaveOut(opts.Holes, slices.ContainsFunc(columns, func(i int) bool { return len(f.columns[i].children) > 0 }))
	}
	if err := r.fetch(ctx, source); err != nil {
		return nil, err
	}
	r.rows = 0
	for i := range r.wanted {
		r.rows += r.wanted[i].count()
	}
	out := make([]arrow.Array, len(columns))
	for i, column := range columns {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		r.leafIndex = -1
		data, err := r.assemble(f.columns[column], r.rows)
		if err != nil {
			err = fmt.Errorf("column %q: %w", f.columns[column].field.Name, err)
			if errors.Is(err, errTooLarge) {
				return nil, fmt.Errorf("read %q: %w", f.name, err)
			}
			return nil, f.corrupt(err)
		}
		out[i] = array.MakeFromData(data)
	}
	return out, nil
}

func (r *reading) fetch(ctx context.Context, source storage.Reader) error {
	if len(r.extents) == 0 {
		return nil
	}
	r.unread, r.ranges = resize(&r.fetched, int(r.size())), r.ranges[:0]
	rest := r.unread
	for _, e := range r.extents {
		r.ranges, rest = append(r.ranges, storage.Range{Offset: e.offset, Data: rest[:e.size]}), rest[e.size:]
	}
	return r.file.fetch(ctx, source, r.ranges...)
}

func (r *reading) take(e extent) (page []byte) {
	page, r.unread = r.unread[:e.size], r.unread[e.size:]
	return page
}

// assemble builds the array of a node, which its parent says has length slots.
// The levels of the node's first leaf give its nulls and its offsets.
func (r *reading) assemble(n *node, length int) (*array.Data, error) {
	if r.leafIndex != n.firstLeaf {
		if err := r.decodeLeaf(n.firstLeaf); err != nil {
			return nil, err
		}
	}
	if len(n.children) == 0 {
		if r.leafData.Len() != length {
			return nil, errLevels
		}
		return r.leafData, nil
	}
	present := r.flags[:0]
	for i, def := range r.defs {
		if n.opensSlot(r.reps[i], def) {
			present = append(present, flag(def >= n.def))
		}
	}
	if r.flags = present; len(present) != length {
		return nil, errLevels
	}
	validity, nulls := n.validity(present)
	buffers, childLength := []*memory.Buffer{validity}, length
	if n.isList() {
		offsets := r.listOffsets(n, length)
		buffers, childLength = append(buffers, memory.NewBufferBytes(bytesOf(offsets))), int(offsets[length])
	}
	children := make([]arrow.ArrayData, len(n.children))
	for i, child := range n.children {
		var err error
		if children[i], err = r.assemble(child, childLength); err != nil {
			return nil, err
		}
	}
	return array.NewData(n.field.Type, length, buffers, children, nulls, 0), nil
}

func (r *reading) listOffsets(list *node, length int) []int32 {
	offsets, element := make([]int32, length+1), list.children[0]
	slot, elements := 0, int32(0)
	for i, def := range r.defs {
		slot += int(flag(list.opensSlot(r.reps[i], def)))
		elements += int32(flag(element.opensSlot(r.reps[i], def)))
		offsets[slot] = elements
	}
	offsets[0] = 0
	return offsets
}

func (r *reading) decodeLeaf(leaf int) error {
	l, pages := r.file.leaves[leaf], r.file.indexes[leaf].pages
	stringBytes, err := r.expectedStringBytes(l, pages)
	if err != nil {
		return err
	}
	r.begin(l, r.rows, stringBytes)
	for i := range r.wanted {
		w := &r.wanted[i]
		if r.entersGroup(i) {
			c := r.file.chunk(w.group, leaf)
			if err := r.enterChunk(c, r.take(c.dictionary)); err != nil {
				return err
			}
		}
		if err := r.addPage(r.take(pages[w.page].extent), w); err != nil {
			return err
		}
	}
	r.leafIndex, r.leafData = leaf, r.finish()
	return nil
}

// expectedStringBytes is exact for whole pages. Of the others it takes a share
// with a margin, so that the result seldom has to grow.
func (r *reading) expectedStringBytes(l *leaf, pages []storedPage) (int, error) {
	if l.kind != format.ByteArray {
		return 0, nil
	}
	var whole, shares, partial int64
	for i := range r.wanted {
		w := &r.wanted[i]
		if size := pages[w.page].stringBytes; w.count() == w.rows {
			whole += size
		} else {
			shares, partial = shares+size*int64(w.count())/int64(w.rows), partial+size
		}
	}
	if whole > maxArraySize {
		return 0, errTooLarge
	}
	return int(min(whole+min(partial, shares+shares/32+64), maxArraySize)), nil
}
