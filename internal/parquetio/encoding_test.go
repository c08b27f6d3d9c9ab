package parquetio

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/parquet-go/parquet-go/encoding/delta"
	"github.com/parquet-go/parquet-go/format"

	"github.com/tarn-table/tarn/internal/columns/columnstest"
)

func TestChoiceOfEncodingAndCodec(t *testing.T) {
	const rows = 5 * PageRows
	wide, r := waybills(rows), columnstest.Rand(1)
	for _, c := range []struct {
		name     string
		column   arrow.Array
		encoding format.Encoding
		codec    format.CompressionCodec
	}{
		{"random integers", numbers(arrow.PrimitiveTypes.Uint64, rows, func(int) uint64 { return r.Uint64() }), format.Plain, format.Uncompressed},
		{"times", wide.Column(2), format.DeltaBinaryPacked, format.Uncompressed},
		{"cities", wide.Column(4), format.RLEDictionary, format.Uncompressed},
		{"addresses", wide.Column(7), format.DeltaLengthByteArray, format.Snappy},
		{"weights", wide.Column(8), format.RLEDictionary, format.Uncompressed},
		{"too many strings, late", texts(rows, func(row int) string { return fmt.Sprint("name ", max(0, row-2*PageRows)) }), format.DeltaLengthByteArray, format.Snappy},
		{"too long strings, late", texts(rows, func(row int) string { return strings.Repeat("x", max(0, row-rows+500)) }), format.DeltaLengthByteArray, format.Snappy},
		{"too many floats, late", numbers(arrow.PrimitiveTypes.Float32, rows, func(row int) float32 { return float32(max(0, row-2*PageRows)) }), format.Plain, format.Snappy},
	} {
		t.Run(c.name, func(t *testing.T) {
			batch := batchOf(c.column)
			file := writeWhole(batch)
			if got := must(file.open()).chunks[0]; got.encoding != c.encoding || got.codec != c.codec {
				t.Errorf("got %s with %s, want %s with %s", got.encoding, got.codec, c.encoding, c.codec)
			}
			checkRead(t, file, batch, randomRanges(r, rows, 20, 2))
			checkBounds(t, file, batch)
			checkWithArrow(t, file, batch)
		})
	}
}

func TestNarrowRowsTakeUnderTwoBytes(t *testing.T) {
	if f := writeWhole(narrow(100_000)); f.Size > 2*f.Rows {
		t.Errorf("%d rows take %d bytes", f.Rows, f.Size)
	}
}

func checkDeltas[T int32 | int64](t *testing.T, bits int, other func(dst []T, src []byte) ([]T, error)) {
	r := columnstest.Rand(bits)
	for width := range bits + 1 {
		for _, n := range []int{0, 1, 2, 65, 257, 258 + r.IntN(1000)} {
			want, sum := make([]T, n), T(r.Uint64())
			for i := range want {
				sum += T(r.Uint64() >> (64 - width + i/deltaPart%3/2))
				want[i] = sum
			}
			encoded := slices.Grow(appendDeltas(nil, want, new([deltaBlock]T)), slack)
			if got := must(other(nil, encoded)); !slices.Equal(got, want) {
				t.Fatalf("parquet-go misreads %d deltas of %d bits", n, width)
			}
			for _, first := range []int{n, r.IntN(n + 1)} {
				got := make([]T, n+1)
				if _, ok := decodeDeltas(got[:first], encoded, n); !ok || !slices.Equal(got[:first], want[:first]) || got[first] != 0 {
					t.Fatalf("the first %d of %d deltas of %d bits are misread", first, n, width)
				}
			}
		}
	}
}

func TestDeltasOfEveryWidth(t *testing.T) {
	var other delta.BinaryPackedEncoding
	checkDeltas(t, 32, other.DecodeInt32)
	checkDeltas(t, 64, other.DecodeInt64)
}

func TestHybridTellsItsExactLength(t *testing.T) {
	r := columnstest.Rand(1)
	for trial := range 1000 {
		width := 1 + trial%16
		var want []int32
		for range r.IntN(30) {
			want = append(want, slices.Repeat([]int32{r.Int32N(1 << width)}, 1+r.IntN(2)*r.IntN(60))...)
		}
		encoded, got := slices.Grow(appendHybrid(nil, want, width), slack), make([]int32, len(want)+1)
		if decodeHybrid(got, encoded, width) || countHybrid(encoded, width) != len(want) {
			t.Fatalf("the length of %v is unclear", want)
		}
		if got = got[1:]; !decodeHybrid(got, encoded, width) || !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
}

func TestLongListsFillPagesBeyondTheirRows(t *testing.T) {
	r, b := columnstest.Rand(1), array.NewListBuilderWithField(memory.DefaultAllocator, field("element", 9, arrow.BinaryTypes.String, false))
	for row := range 40 {
		b.Append(true)
		for i := range row * 20 {
			b.ValueBuilder().(*array.StringBuilder).Append(fmt.Sprint(row, i))
		}
	}
	batch := batchOf(b.NewArray())
	file := writeWhole(batch)
	for _, ranges := range [][]Range{{{0, 40}}, {{38, 39}}, randomRanges(r, 40, 3, 3)} {
		checkRead(t, file, batch, ranges)
	}
	checkWithArrow(t, file, batch)
}

// Arrow lets a null cover bytes, elements or fields, which must not be written.
func TestWhatLiesUnderANullIsIgnored(t *testing.T) {
	const rows = 100
	withNulls := func(a arrow.Array) arrow.Array {
		buffers := slices.Clone(a.Data().Buffers())
		buffers[0] = memory.NewBufferBytes(slices.Repeat([]byte{0b10110110}, rows))
		return array.MakeFromData(array.NewData(a.DataType(), rows, buffers, a.Data().Children(), array.UnknownNullCount, a.Data().Offset()))
	}
	words := texts(rows, func(row int) string { return fmt.Sprint("word ", row) })
	required := arrow.StructOf(field("word", 7, arrow.BinaryTypes.String, false))
	parent := array.MakeFromData(array.NewData(required, rows, []*memory.Buffer{nil}, []arrow.ArrayData{withNulls(words).Data()}, 0, 0))
	list := columnstest.ArrayWithNulls(columnstest.Rand(1), arrow.ListOfField(field("element", 8, arrow.PrimitiveTypes.Int16, true)), rows, 0)
	batch := batchOf(withNulls(words), withNulls(parent), withNulls(list))
	file := writeWhole(batch)
	checkRead(t, file, batch, []Range{{0, rows}})
	checkWithArrow(t, file, batch)
}

func TestOneLongStringOutgrowsTheEstimate(t *testing.T) {
	batch := batchOf(texts(1000, func(row int) string { return strings.Repeat("x", 100_000*int(flag(row == 500))+row%3) }))
	checkRead(t, writeWhole(batch), batch, []Range{{1, 3}, {500, 502}})
}
