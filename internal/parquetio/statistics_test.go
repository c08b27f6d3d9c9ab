package parquetio

import (
	"bytes"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/internal/columns"
	"github.com/tarn-table/tarn/internal/keys"
)

// exactBounds is the model: it looks at every row.
func exactBounds(column arrow.Array) keys.Bounds {
	b := keys.Bounds{Rows: int64(column.Len()), Nulls: int64(column.NullN())}
	if arrow.IsNested(column.DataType().ID()) {
		return b
	}
	list := must(keys.Values(column))
	for row := range column.Len() {
		switch key := list.At(row); {
		case column.IsNull(row):
		case arrow.IsFloating(column.DataType().ID()) && bytes.HasPrefix(key, []byte{0xFF, 0xF8}):
			b.MaybeNaN = true
		case !b.Known:
			b.Min, b.Max, b.Known = key, key, true
		case bytes.Compare(key, b.Min) < 0:
			b.Min = key
		case bytes.Compare(key, b.Max) > 0:
			b.Max = key
		}
	}
	return b
}

// checkBound allows looser bounds only for long strings, and with NaN if looseNaN is set.
func checkBound(t *testing.T, got keys.Bounds, column arrow.Array, looseNaN bool) {
	t.Helper()
	want := exactBounds(column)
	ok := got.Rows == want.Rows && got.Nulls == want.Nulls && (got.MaybeNaN || !want.MaybeNaN)
	loose := looseNaN && got.MaybeNaN
	ok = ok && (got.Known == want.Known || loose && got.Known)
	if want.Known {
		below, above := bytes.Compare(got.Min, want.Min), bytes.Compare(got.Max, want.Max)
		ok = ok && (below == 0 || below < 0 && (loose || len(want.Min) > maxBoundBytes))
		ok = ok && (above == 0 || above > 0 && (loose || len(want.Max) > maxBoundBytes))
		ok = ok && (looseNaN || got.MaybeNaN == want.MaybeNaN)
	}
	if !ok {
		t.Fatalf("%s: got bounds %+v, want %+v", column.DataType(), got, want)
	}
}

func checkBounds(t *testing.T, file *testFile, batch arrow.RecordBatch) {
	t.Helper()
	f := must(file.open())
	for i, column := range batch.Columns() {
		checkBound(t, file.Bounds[i], column, false)
		pages := must(f.PageBounds(i))
		for page, start := range f.PageStarts() {
			checkBound(t, pages[page], columns.Slice(column, int(start), int(f.pageEnd(page))), true)
		}
	}
}
