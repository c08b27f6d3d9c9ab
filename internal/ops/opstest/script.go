// Package opstest builds batches of operations by hand.
package opstest

import (
	"fmt"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/internal/schema"
	"github.com/tarn-table/tarn/timeline"
)

// Entry is one operation on a table of four int64 columns. Zero stands for a
// column that the operation lacks, or that is null.
type Entry struct {
	Kind             ops.Kind
	Key, Order, A, B int64
	Replace          bool
}

// Layout has the columns of an Entry. With grouped, A orders a group of its own.
func Layout(t testing.TB, grouped bool) *ops.Layout {
	var fields []arrow.Field
	for i := range 4 {
		fields = append(fields, arrow.Field{Name: fmt.Sprint("c", i), Type: arrow.PrimitiveTypes.Int64})
	}
	s, err := schema.New(arrow.NewSchema(fields, nil), []string{"c0"})
	if err != nil {
		t.Fatal(err)
	}
	c := &timeline.Config{TableID: "00000000", Schema: s, Key: []int{s.ID(0)}, OrderBy: s.ID(1), GroupBytes: 1 << 20}
	if grouped {
		c.ColumnGroups = []timeline.ColumnGroup{{OrderBy: s.ID(2), Columns: []int{s.ID(2)}}}
	}
	return ops.NewLayout(c)
}

// Batch returns entries as columns, with their keys.
func Batch(t testing.TB, l *ops.Layout, entries ...Entry) *ops.Batch {
	b := ops.NewBatch(l, len(entries), nil)
	columns := array.NewRecordBuilder(memory.DefaultAllocator, l.Schema.Arrow())
	for _, e := range entries {
		var carried ops.Mask
		for at, value := range []int64{e.Key, e.Order, e.A, e.B} {
			if value == 0 {
				columns.Field(at).AppendNull()
				continue
			}
			carried = carried.With(l.Schema.ID(at))
			columns.Field(at).(*array.Int64Builder).Append(value)
		}
		op := append(ops.Op{byte(e.Kind)}, carried...)
		if e.Replace {
			op[0] |= ops.Replace
		}
		b.Ops.Append(op)
	}
	b.Columns = columns.NewRecordBatch().Columns()
	if err := b.EncodeKeys(); err != nil {
		t.Fatal(err)
	}
	return b
}

// Entries is the inverse of Batch.
func Entries(b *ops.Batch) (entries []Entry) {
	for row := range b.Len {
		entries = append(entries, At(b, row))
	}
	return entries
}

// At returns one row of a batch.
func At(b *ops.Batch, row int) Entry {
	e := Entry{Kind: b.Op(row).Kind(), Replace: b.Op(row).Is(ops.Replace)}
	for at, value := range []*int64{&e.Key, &e.Order, &e.A, &e.B} {
		if column := b.Columns[at]; column != nil && column.IsValid(row) {
			*value = column.(*array.Int64).Value(row)
		}
	}
	return e
}

// Picked returns the operations that a sequence has kept, in order.
func Picked(s *ops.Sequence) (entries []Entry) {
	for _, p := range s.Picks {
		entries = append(entries, At(s.Sources[p.Source], int(p.Row)))
	}
	return entries
}
