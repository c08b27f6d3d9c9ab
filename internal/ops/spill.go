package ops

import (
	"bytes"
	"context"
	"fmt"
	"hash/crc32"
	"sort"
	"sync"
	"weak"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/internal/columns"
	"github.com/tarn-table/tarn/internal/keys"
)

// run is sorted operations in the spill file.
type run struct{ blocks []*block }

// block is the images of some rows' columns, and then of their headers unless
// those are uniform.
type block struct {
	offset, length int64
	crc            uint32
	layout         *Layout
	columns        []int
	uniform        Op
	rows           int
	// first and last are in the Sorter's order.
	first, last   []byte
	bytes, memory int64
}

// writeRun sorts batches and appends them to a run.
func (s *Sorter) writeRun(ctx context.Context, out *run, l *Layout, batches []*Batch) error {
	scratch := s.spare.get()
	defer s.spare.put(scratch)
	sorted, err := s.sort(keys.Means{Scratch: scratch}, l, batches, s.opts.Order)
	if err != nil {
		return err
	}
	// One whole column at a time keeps the random reads within the processor's cache.
	present, all := Present(l, sorted.Sources), sorted.Part(0, len(sorted.Picks))
	gathered := NewBatch(l, all.Len(), nil)
	gathered.Ops, gathered.Uniform = all.Headers()
	for _, at := range present {
		if gathered.Columns[at], err = all.Column(at, scratch); err != nil {
			return err
		}
	}
	blockRows := int(max(s.opts.Budget.Total()/4096/sorted.RowBytes(), 1))
	var image []byte
	for from := 0; from < gathered.Len; from += blockRows {
		part := gathered.Slice(from, min(from+blockRows, gathered.Len))
		order := sorted.Keys.Slice(from, from+part.Len)
		image = image[:0]
		for _, at := range present {
			image = columns.Encode(image, part.Columns[at])
		}
		if part.Uniform == nil {
			image = columns.Encode(image, part.OpColumn())
		}
		b := &block{
			length: int64(len(image)), crc: crc32.ChecksumIEEE(image), layout: l, columns: present, uniform: part.Uniform, rows: part.Len,
			first: bytes.Clone(order.At(0)), last: bytes.Clone(order.At(part.Len - 1)),
			bytes: part.Size(), memory: int64(len(image)) + s.scratch(part, order),
		}
		if b.offset, err = s.spill.Append(image); err != nil {
			return err
		}
		out.blocks = append(out.blocks, b)
	}
	return ctx.Err()
}

// read returns the rows of a chunk, in the order in which they apply.
func (s *Sorter) read(ctx context.Context, runs []*run, chunk Chunk, scratch *columns.Scratch) (batches []*Batch, err error) {
	for _, r := range runs {
		first := sort.Search(len(r.blocks), func(i int) bool { return bytes.Compare(r.blocks[i].last, chunk.from) >= 0 })
		for _, b := range r.blocks[first:] {
			if chunk.to != nil && bytes.Compare(b.first, chunk.to) >= 0 {
				break
			}
			atEdge := bytes.Compare(b.first, chunk.from) < 0 || chunk.to != nil && bytes.Compare(b.last, chunk.to) >= 0
			batch, order, err := s.readBlock(ctx, b, atEdge, scratch)
			if err != nil {
				return nil, err
			}
			if atEdge {
				end := batch.Len
				if chunk.to != nil {
					end = order.Search(0, chunk.to)
				}
				batch = batch.Slice(order.Search(0, chunk.from), end)
			}
			if batch.Len > 0 {
				batches = append(batches, batch)
			}
		}
	}
	return batches, nil
}

func (s *Sorter) readBlock(ctx context.Context, b *block, withOrder bool, scratch *columns.Scratch) (batch *Batch, order keys.List, err error) {
	if err := ctx.Err(); err != nil {
		return nil, order, err
	}
	image := columns.Make[byte](scratch, int(b.length))
	if err := s.spill.Read(image, b.offset); err != nil {
		return nil, order, err
	}
	if crc32.ChecksumIEEE(image) != b.crc {
		return nil, order, fmt.Errorf("the spill file in %q is damaged", s.spill.Dir)
	}
	batch = NewBatch(b.layout, b.rows, b.uniform)
	for _, at := range b.columns {
		if batch.Columns[at], image, err = columns.Decode(b.layout.Schema.Field(at).Type, image); err != nil {
			return nil, order, err
		}
	}
	if b.uniform == nil {
		headers, _, err := columns.Decode(arrow.BinaryTypes.Binary, image)
		if err == nil {
			err = batch.SetOpColumn(headers)
		}
		if err != nil {
			return nil, order, err
		}
	}
	if err = batch.EncodeKeys(); err == nil && withOrder {
		order, err = orderOf(batch, s.opts.Order)
	}
	return batch, order, err
}

// scratches passes memory from each run or chunk on to the next. The budget
// counts it only while it is in use, so the garbage collector may take the rest.
type scratches struct {
	mu   sync.Mutex
	idle []weak.Pointer[columns.Scratch]
}

func (s *scratches) get() *columns.Scratch {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.idle) > 0 {
		scratch := s.idle[0].Value()
		if s.idle = s.idle[1:]; scratch != nil {
			return scratch
		}
	}
	return new(columns.Scratch)
}

func (s *scratches) put(scratch *columns.Scratch) {
	if scratch != nil {
		scratch.Reset()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.idle = append(s.idle, weak.Make(scratch))
	}
}
