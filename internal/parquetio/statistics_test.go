package parquetio

import (
	"bytes"
	"math"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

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

func firstChunk(f *testFile) *format.ColumnMetaData {
	return &must(parquet.OpenFile(bytes.NewReader(f.data), f.Size)).Metadata().RowGroups[0].Columns[0].MetaData
}

func TestChunkStatistics(t *testing.T) {
	floats := func(v ...float64) arrow.Array {
		return numbers(arrow.PrimitiveTypes.Float64, len(v), func(i int) float64 { return v[i] })
	}
	plain := func(v float64) []byte { return bytesOf([]float64{v}) }
	text := func(s string) arrow.Array { return texts(1, func(int) string { return s }) }
	minusZero, a, top := math.Copysign(0, -1), strings.Repeat("a", 63), string(utf8.MaxRune)
	for _, c := range []struct {
		name     string
		column   arrow.Array
		min, max []byte
	}{
		{"zero", floats(0), plain(minusZero), plain(0)},
		{"negative zero", floats(minusZero), plain(minusZero), plain(0)},
		{"infinity", floats(math.Inf(1)), plain(math.Inf(1)), plain(math.Inf(1))},
		{"some NaN", floats(math.NaN(), 1), nil, nil},
		{"only NaN", floats(math.NaN()), nil, nil},
		{"unsigned", numbers(arrow.PrimitiveTypes.Uint32, 2, func(i int) uint32 { return 1 << (31 * i) }), []byte{1, 0, 0, 0}, []byte{0, 0, 0, 128}},
		{"long", text(a + "bc"), []byte(a + "b"), []byte(a + "c")},
		{"cut inside a character", text(a + "世"), []byte(a), []byte(a[1:] + "b")},
		{"below the surrogates", text(a[2:] + "\uD7FFx"), []byte(a[2:] + "\uD7FF"), []byte(a[3:] + "b")},
		{"no successor", text(strings.Repeat(top, 17)), []byte(strings.Repeat(top, 16)), []byte(strings.Repeat(top, 17))},
		{"binary", columns.RepeatBytes([]byte("a"+strings.Repeat("\xff", 70)), 1), []byte("a" + strings.Repeat("\xff", 63)), []byte("b")},
	} {
		batch := batchOf(c.column)
		file := writeWhole(batch)
		if got := firstChunk(file).Statistics; !bytes.Equal(got.MinValue, c.min) || !bytes.Equal(got.MaxValue, c.max) {
			t.Errorf("%s: got %q to %q, want %q to %q", c.name, got.MinValue, got.MaxValue, c.min, c.max)
		}
		checkBounds(t, file, batch)
	}
}

func TestNaNLoosensOnlyItsOwnPage(t *testing.T) {
	column := numbers(arrow.PrimitiveTypes.Float32, 2*PageRows, func(row int) float32 { return float32(math.Sqrt(float64(row - 1))) })
	pages := must(must(writeWhole(batchOf(column)).open()).PageBounds(0))
	if !pages[0].MaybeNaN {
		t.Error("the first page hides its NaN")
	}
	checkBound(t, pages[1], columns.Slice(column, PageRows, 2*PageRows), false)
}
