package ops

import (
	"bytes"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/tarn-table/tarn/internal/columns"
	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/internal/schema"
)

// Batch is operations in columns. Rows of a table are batches too: of Row
// operations.
type Batch struct {
	Layout *Layout
	Len    int
	// Columns is indexed by position. A nil column is null throughout.
	Columns []arrow.Array
	// Ops holds each row's header, unless all have the header Uniform.
	Ops     keys.List
	Uniform Op
	// Keys is set by EncodeKeys.
	Keys keys.List
}

// NewBatch returns a batch with no columns yet.
func NewBatch(l *Layout, rows int, op Op) *Batch {
	return &Batch{Layout: l, Len: rows, Columns: make([]arrow.Array, l.Schema.Len()), Uniform: op}
}

// Op returns the header of a row.
func (b *Batch) Op(row int) Op {
	if b.Uniform != nil {
		return b.Uniform
	}
	return b.Ops.At(row)
}

// Unify keeps only one header if all are the same, which spares a merge a cache
// miss for each row.
func (b *Batch) Unify() {
	if b.Uniform != nil || b.Len == 0 {
		return
	}
	if list := b.Ops.WithWidth(); list.Width > 0 && bytes.Equal(list.Data[list.Width:], list.Data[:len(list.Data)-list.Width]) {
		b.Uniform, b.Ops = list.At(0), keys.List{}
	}
}

// EncodeKeys fills in Keys from the columns.
func (b *Batch) EncodeKeys() (err error) {
	if b.Len == 0 {
		return nil
	}
	b.Keys, err = b.Layout.Keys(b.Columns)
	return err
}

// Column returns a column, making nulls for a nil one.
func (b *Batch) Column(at int) arrow.Array {
	if b.Columns[at] == nil {
		return columns.Nulls(b.Layout.Schema.Field(at).Type, b.Len)
	}
	return b.Columns[at]
}

// Size returns the bytes of the columns.
func (b *Batch) Size() (size int64) {
	for _, column := range b.Columns {
		size += columns.Size(column)
	}
	return size
}

// Slice returns some rows without copying them.
func (b *Batch) Slice(from, to int) *Batch {
	if from == 0 && to == b.Len {
		return b
	}
	part := NewBatch(b.Layout, to-from, b.Uniform)
	for at, column := range b.Columns {
		if column != nil {
			part.Columns[at] = columns.Slice(column, from, to)
		}
	}
	if b.Uniform == nil {
		part.Ops = b.Ops.Slice(from, to)
	}
	if b.Keys.Len() > 0 {
		part.Keys = b.Keys.Slice(from, to)
	}
	return part
}

// Take copies some rows, with their keys if the batch has them.
func (b *Batch) Take(rows []int32) (*Batch, error) {
	taken, err := Select(b, rows).Batch(b.Layout.All)
	if err == nil && b.Keys.Len() > 0 {
		taken.Keys = b.Keys.Take(rows)
	}
	return taken, err
}

// Keep returns the rows that pass a test, without a copy if all do.
func (b *Batch) Keep(test func(row int) bool) (*Batch, error) {
	rows := make([]int32, 0, b.Len)
	for row := range b.Len {
		if test(row) {
			rows = append(rows, int32(row))
		}
	}
	if len(rows) == b.Len {
		return b, nil
	}
	return b.Take(rows)
}

// Only returns the batch with just some of its columns, and another header.
func (b *Batch) Only(positions []int, op Op) *Batch {
	narrow := NewBatch(b.Layout, b.Len, op)
	for _, at := range positions {
		narrow.Columns[at] = b.Columns[at]
	}
	narrow.Keys = b.Keys
	return narrow
}

// Project returns the batch under another version of the schema, matching
// columns by id. Keys are kept as they are.
func (b *Batch) Project(to *Layout) (*Batch, error) {
	if b.Layout == to {
		return b, nil
	}
	from := b.Layout.Schema
	projected := *b
	projected.Layout, projected.Columns = to, make([]arrow.Array, to.Schema.Len())
	for at, column := range b.Columns {
		if into := to.Schema.IndexOfID(from.ID(at)); column != nil && into >= 0 {
			var err error
			if projected.Columns[into], err = schema.Project(column, from.Field(at), to.Schema.Field(into)); err != nil {
				return nil, err
			}
		}
	}
	return &projected, nil
}

// OpColumn returns the headers as an array.
func (b *Batch) OpColumn() arrow.Array {
	if b.Uniform != nil {
		return columns.RepeatBytes(b.Uniform, b.Len)
	}
	buffers := []*memory.Buffer{nil, memory.NewBufferBytes(arrow.GetBytes(b.Ops.Offsets)), memory.NewBufferBytes(b.Ops.Data)}
	return array.MakeFromData(array.NewData(arrow.BinaryTypes.Binary, b.Len, buffers, nil, 0, 0))
}

// SetOpColumn is the inverse of OpColumn.
func (b *Batch) SetOpColumn(column arrow.Array) (err error) {
	b.Uniform = nil
	b.Ops, err = keys.Values(column)
	return err
}

// Present returns the positions of the columns that any of the batches has.
func Present(l *Layout, batches []*Batch) []int {
	return slices.DeleteFunc(slices.Clone(l.All), func(at int) bool {
		return !slices.ContainsFunc(batches, func(b *Batch) bool { return b.Columns[at] != nil })
	})
}
