package wire

import (
	"fmt"
	"math"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/tarn-table/tarn/internal/columns"
	"github.com/tarn-table/tarn/internal/columns/columnstest"
)

// roundTrip returns the packed size.
func roundTrip(t *testing.T, column arrow.Array) int {
	t.Helper()
	packed, kind := Pack([]arrow.Array{column, column}), column.DataType()
	got, err := Unpack(packed, []arrow.DataType{kind, kind}, column.Len())
	if err != nil {
		t.Fatalf("%v: %v", kind, err)
	}
	clear(packed)
	for _, again := range got {
		for row := range column.Len() {
			if again.NullN() != column.NullN() || !arrow.TypeEqual(again.DataType(), kind) || !columns.Equal(again, row, column, row) {
				t.Fatalf("%v: row %d is %s, want %s", kind, row, again.ValueStr(row), column.ValueStr(row))
			}
		}
	}
	return len(packed) / 2
}

func TestEveryTypeRoundTrips(t *testing.T) {
	for seed, kind := range columnstest.Types() {
		r := columnstest.Rand(seed)
		for _, rows := range []int{1, 9, 2000} {
			for _, nulls := range []float64{0, 0.3, 1} {
				roundTrip(t, columns.Slice(columnstest.ArrayWithNulls(r, kind, rows+3, nulls), 3, rows+3))
			}
		}
	}
}

func TestPackedSizes(t *testing.T) {
	const rows = 20_000 // several chunks of text
	r := columnstest.Rand(1)
	numbers := func(value func() int64) arrow.Array {
		b := array.NewInt64Builder(memory.DefaultAllocator)
		for range rows {
			b.Append(value())
		}
		return b.NewArray()
	}
	texts := func(value func() string) arrow.Array {
		b := array.NewStringBuilder(memory.DefaultAllocator)
		for range rows {
			b.Append(value())
		}
		return b.NewArray()
	}
	for name, c := range map[string]struct {
		column   arrow.Array
		rowBytes float64
	}{
		"one number":      {numbers(func() int64 { return -7 }), 0.01},
		"a narrow range":  {numbers(func() int64 { return 1<<50 + r.Int64N(1<<16) }), 2.01},
		"the extremes":    {numbers(func() int64 { return []int64{math.MinInt64, math.MaxInt64}[r.IntN(2)] }), 2.5},
		"random numbers":  {numbers(func() int64 { return int64(r.Uint64()) }), 8.01},
		"empty text":      {texts(func() string { return "" }), 0.01},
		"random hex":      {texts(func() string { return fmt.Sprintf("%016x", r.Uint64()) }), 8.1},
		"a few sentences": {texts(func() string { return fmt.Sprint("the parcel has left depot ", r.IntN(4)) }), 4},
	} {
		if got := float64(roundTrip(t, c.column)) / rows; got > c.rowBytes {
			t.Errorf("%s: %.2f bytes a row, want at most %.2f", name, got, c.rowBytes)
		}
	}
}

func TestInputOfTheWrongLengthIsRefused(t *testing.T) {
	for seed, kind := range columnstest.Types() {
		packed := Pack([]arrow.Array{columnstest.Array(columnstest.Rand(seed), kind, 20)})
		for size := range len(packed) + 2 {
			if _, err := Unpack(append(packed, 0)[:size], []arrow.DataType{kind}, 20); (err == nil) != (size == len(packed)) {
				t.Fatalf("%v: %d bytes of %d gave %v", kind, size, len(packed), err)
			}
		}
	}
}
