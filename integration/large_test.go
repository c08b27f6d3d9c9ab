package integration

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/tarn-table/tarn/table"
)

// An Arrow string array has 32-bit offsets, so no step may join this column into one.
func TestAStringColumnPast2GiB(t *testing.T) {
	const rows, width, stamp = 33_500, 64 << 10, 5
	numberOf := func(id int64) []byte { return fmt.Appendf(nil, "%0*d", stamp, id) }
	ids, offsets, data := make([]int64, rows), make([]int64, rows+1), bytes.Repeat([]byte("x"), rows*width)
	for row := range int64(rows) {
		ids[row], offsets[row+1] = row*7919%rows, (row+1)*width
		copy(data[row*width:], numberOf(ids[row]))
	}
	column := func(t arrow.DataType, buffers ...[]byte) arrow.Array {
		all := []*memory.Buffer{nil}
		for _, b := range buffers {
			all = append(all, memory.NewBufferBytes(b))
		}
		return array.MakeFromData(array.NewData(t, rows, all, nil, 0, 0))
	}
	schema := arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int64}, {Name: "text", Type: arrow.BinaryTypes.LargeString}}, nil)
	batch := array.NewRecordBatch(schema, []arrow.Array{
		column(arrow.PrimitiveTypes.Int64, arrow.GetBytes(ids)), column(arrow.BinaryTypes.LargeString, arrow.GetBytes(offsets), data),
	}, rows)

	ctx := t.Context()
	tbl, err := table.Create(ctx, t.TempDir(), table.Spec{Schema: schema, Key: []string{"id"}}, &table.Options{SpillDir: t.TempDir(), Maintenance: table.Manual})
	if err != nil {
		t.Fatal(err)
	}
	defer tbl.Close(ctx)
	if _, err := tbl.Upsert(ctx, table.Batches(batch), nil); err != nil {
		t.Fatal(err)
	}
	s, err := tbl.Snapshot(ctx, nil)
	if err != nil {
		t.Fatal(err)
	}
	scan, err := s.Scan(ctx, nil)
	if err != nil {
		t.Fatal(err)
	}
	seen, filler := map[int64]bool{}, string(data[stamp:width])
	for got, err := range scan.All() {
		if err != nil {
			t.Fatal(err)
		}
		for row, id := range got.Column(0).(*array.Int64).Int64Values() {
			if text := got.Column(1).(*array.String).Value(row); seen[id] || len(text) != width || text[:stamp] != string(numberOf(id)) || text[stamp:] != filler {
				t.Fatalf("row %d is repeated or wrong", id)
			}
			seen[id] = true
		}
	}
	if len(seen) != rows {
		t.Errorf("got %d rows, want %d", len(seen), rows)
	}
}
