package keys

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

func fromJSON(t *testing.T, dataType arrow.DataType, values string) arrow.Array {
	t.Helper()
	column, _, err := array.FromJSON(memory.DefaultAllocator, dataType, strings.NewReader(values))
	if err != nil {
		t.Fatal(err)
	}
	return column
}

func spelled(t *testing.T, l List, err error) string {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	var parts []string
	for _, entry := range entries(l) {
		parts = append(parts, hex.EncodeToString(entry))
	}
	return strings.Join(parts, " ")
}

// The bytes in these tests are stored in tables, and must never change.
func TestGoldenValues(t *testing.T) {
	number, fixed := arrow.PrimitiveTypes, arrow.FixedWidthTypes
	const around0 = "7fffffffffffffff 8000000000000000 8000000000000001"
	for _, c := range []struct {
		dataType     arrow.DataType
		values, want string
	}{
		{fixed.Boolean, `[false, true]`, "00 01"},
		{number.Int8, `[-128, 0, 127]`, "7fffffffffffff80 8000000000000000 800000000000007f"},
		{number.Int16, `[-1, 0, 1]`, around0},
		{number.Int32, `[-1, 0, 1]`, around0},
		{number.Int64, `[-9223372036854775808, 1, 9223372036854775807]`, "0000000000000000 8000000000000001 ffffffffffffffff"},
		{number.Uint8, `[0, 255]`, "8000000000000000 80000000000000ff"},
		{number.Uint16, `[0, 65535]`, "8000000000000000 800000000000ffff"},
		{number.Uint32, `[0, 4294967295]`, "8000000000000000 80000000ffffffff"},
		{number.Uint64, `[1, 18446744073709551615]`, "0000000000000001 ffffffffffffffff"},
		{number.Float32, `[-1.5, 0, 1.5]`, "4007ffffffffffff 8000000000000000 bff8000000000000"},
		{number.Float64, `[-1.5, 0, 1.5]`, "4007ffffffffffff 8000000000000000 bff8000000000000"},
		{&arrow.Decimal128Type{Precision: 9, Scale: 2}, `["-0.01", "2.56"]`, "7fffffffffffffffffffffffffffffff 80000000000000000000000000000100"},
		{arrow.BinaryTypes.String, `["", "a\u0000", "é"]`, " 6100 c3a9"},
		{arrow.BinaryTypes.Binary, `["", "AP8="]`, " 00ff"},
		{&arrow.FixedSizeBinaryType{ByteWidth: 2}, `["AP8=", "/wA="]`, "00ff ff00"},
		{extensions.NewUUIDType(), `["00000000-0000-0000-0000-000000000001", "00112233-4455-6677-8899-aabbccddeeff"]`, "00000000000000000000000000000001 00112233445566778899aabbccddeeff"},
		{fixed.Date32, `["1969-12-31", "1970-01-01", "1970-01-02"]`, around0},
		{fixed.Time32ms, `[0, 1000]`, "8000000000000000 80000000000003e8"},
		{fixed.Time64us, `[0, 1000]`, "8000000000000000 80000000000003e8"},
		{fixed.Time64ns, `[0, 1000]`, "8000000000000000 80000000000003e8"},
		{fixed.Timestamp_ms, `[-1, 0, 1]`, around0},
		{fixed.Timestamp_ns, `[-1, 0, 1]`, around0},
		{&arrow.TimestampType{Unit: arrow.Microsecond}, `[-1, 0, 1]`, around0},
	} {
		column := fromJSON(t, c.dataType, c.values)
		l, err := Encode([]arrow.Array{column})
		if got := spelled(t, l, err); got != c.want {
			t.Errorf("%s: got %s, want %s", c.dataType, got, c.want)
		}
		if back, err := FromValues(c.dataType, l); err != nil || !array.Equal(back, column) {
			t.Errorf("%s: decoded to %v, %v", c.dataType, back, err)
		}
		l, err = Values(array.NewSlice(column, 1, int64(column.Len())))
		if _, want, _ := strings.Cut(c.want, " "); spelled(t, l, err) != want {
			t.Errorf("%s: a slice gives %s, want %s", c.dataType, spelled(t, l, err), want)
		}
	}
}

func TestGoldenSpecialFloats(t *testing.T) {
	builder := array.NewFloat64Builder(memory.DefaultAllocator)
	builder.AppendValues([]float64{math.Inf(-1), math.Copysign(0, -1), math.Inf(1), math.NaN(), -math.NaN()}, nil)
	l, err := Values(builder.NewArray())
	if got, want := spelled(t, l, err), "000fffffffffffff 8000000000000000 fff0000000000000 fff8000000000000 fff8000000000000"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestGoldenCompositeKeysAndTuples(t *testing.T) {
	text := fromJSON(t, arrow.BinaryTypes.String, `["a\u0000b", ""]`)
	number := fromJSON(t, arrow.PrimitiveTypes.Int32, `[7, -1]`)
	l, err := Encode([]arrow.Array{text, number, text})
	if got, want := spelled(t, l, err), "6100ff6200018000000000000007610062 00017fffffffffffffff"; got != want {
		t.Errorf("keys: got %s, want %s", got, want)
	}
	l, err = EncodeTuple([]arrow.Array{fromJSON(t, arrow.PrimitiveTypes.Int32, `[7, null]`), text})
	if got, want := spelled(t, l, err), "018000000000000007016100ff620001 00010001"; got != want {
		t.Errorf("tuples: got %s, want %s", got, want)
	}
}

func TestGoldenHash(t *testing.T) {
	for _, c := range []struct {
		key    string
		hash   uint32
		bucket int // of 100
	}{
		{"", 0x2d068005, 17},
		{"SF1042", 0x1be125c8, 10},
		{"\x80\x00\x00\x00\x00\x00\x00\x01", 0xce5e29c5, 80},
		{"00112233-4455-6677-8899-aabbccddeeff", 0xca3709c7, 78},
		{strings.Repeat("k", 2000), 0xaad97c8c, 66},
	} {
		if hash := Hash([]byte(c.key)); hash != c.hash || Bucket(hash, 100) != c.bucket {
			t.Errorf("%q: hash %#x in bucket %d, want %#x in %d", c.key, hash, Bucket(hash, 100), c.hash, c.bucket)
		}
	}
}

func TestBucketStartIsTheLeastHash(t *testing.T) {
	for _, buckets := range []int{1, 2, 3, 100, 4097} {
		for bucket := range buckets {
			start := BucketStart(bucket, buckets)
			if Bucket(start, buckets) != bucket || Bucket(start-1, buckets) != (bucket+buckets-1)%buckets {
				t.Fatalf("bucket %d of %d does not start at %d", bucket, buckets, start)
			}
		}
	}
}

// modelColumn is a random column and the order of its rows, nulls first.
type modelColumn struct {
	arrow.Array
	compare func(i, j int) int
}

func newModelColumn[T cmp.Ordered](r *rand.Rand, n int, nulls bool, next func() T, builder interface {
	array.Builder
	AppendValues([]T, []bool)
}) modelColumn {
	values, valid := make([]T, n+3), make([]bool, n+3)
	for i := range values {
		values[i], valid[i] = next(), !nulls || r.IntN(4) > 0
	}
	builder.AppendValues(values, valid)
	return modelColumn{array.NewSlice(builder.NewArray(), 3, int64(n+3)), func(i, j int) int {
		switch i, j = i+3, j+3; {
		case valid[i] && valid[j]:
			return cmp.Compare(values[i], values[j])
		case valid[i]:
			return 1
		case valid[j]:
			return -1
		}
		return 0
	}}
}

func randomColumn(r *rand.Rand, n int, nulls bool) modelColumn {
	mem := memory.DefaultAllocator
	bits := func() int64 { return int64(r.Uint64()) >> min(r.IntN(128), 63) }
	switch r.IntN(6) {
	case 0:
		return newModelColumn(r, n, nulls, bits, array.NewInt64Builder(mem))
	case 1:
		return newModelColumn(r, n, nulls, func() int8 { return int8(bits()) }, array.NewInt8Builder(mem))
	case 2:
		return newModelColumn(r, n, nulls, func() uint64 { return uint64(bits()) }, array.NewUint64Builder(mem))
	case 3:
		return newModelColumn(r, n, nulls, func() float64 { return float64(bits()) / 3 }, array.NewFloat64Builder(mem))
	}
	return newModelColumn(r, n, nulls, func() string { return string(edgyBytes(r, r.IntN(4))) }, array.NewStringBuilder(mem))
}

// Equal order in both directions also shows that no two rows share an encoding.
func TestEncodingsOrderAsTheRowsDo(t *testing.T) {
	const n = 40
	for seed := range uint64(300) {
		r, tuples := rand.New(rand.NewPCG(seed, 3)), seed%2 == 0
		var model []modelColumn
		var columns []arrow.Array
		var types []arrow.DataType
		for range 1 + r.IntN(3) {
			c := randomColumn(r, n, tuples && r.IntN(2) == 0)
			model, columns, types = append(model, c), append(columns, c.Array), append(types, c.DataType())
		}
		l, err := Encode(columns)
		if tuples {
			l, err = EncodeTuple(columns)
		}
		if err != nil {
			t.Fatal(err)
		}
		for i := range n {
			for j := range n {
				want := 0
				for _, c := range model {
					want = cmp.Or(want, c.compare(i, j))
				}
				if bytes.Compare(l.At(i), l.At(j)) != want || tuples && want != 0 && bytes.HasPrefix(l.At(i), l.At(j)) {
					t.Fatalf("seed %d: %x and %x must compare as %d", seed, l.At(i), l.At(j), want)
				}
			}
			if tuples {
				if err := checkTuple(types, columns, i, l.At(i)); err != nil {
					t.Fatalf("seed %d: %v", seed, err)
				}
			}
		}
	}
}

func checkTuple(types []arrow.DataType, columns []arrow.Array, row int, tuple []byte) error {
	decoded, err := DecodeTuple(types, tuple)
	if err != nil || !slices.EqualFunc(decoded, columns, func(a, b arrow.Array) bool { return array.SliceEqual(a, 0, 1, b, int64(row), int64(row+1)) }) {
		return fmt.Errorf("%x decodes to %v, %w", tuple, decoded, err)
	}
	for _, bad := range [][]byte{tuple[:len(tuple)-1], slices.Concat(tuple, []byte{0}), slices.Concat([]byte{2}, tuple[1:])} {
		if _, err := DecodeTuple(types, bad); err == nil {
			return fmt.Errorf("%x decodes", bad)
		}
	}
	return nil
}

func TestUnfitColumnsAreRefused(t *testing.T) {
	one, two := fromJSON(t, arrow.PrimitiveTypes.Int8, `[1]`), fromJSON(t, arrow.PrimitiveTypes.Int8, `[1, 2]`)
	for _, columns := range [][]arrow.Array{{one, two}, {fromJSON(t, arrow.ListOf(arrow.PrimitiveTypes.Int8), `[[1]]`)}} {
		if _, err := Encode(columns); err == nil {
			t.Errorf("%v make keys", columns)
		}
	}
	for _, bad := range [][]byte{{1}, word(signBit + 128)} {
		if _, err := FromValues(arrow.PrimitiveTypes.Int8, List{Data: bad, Width: len(bad)}); err == nil {
			t.Errorf("%x decodes as an int8", bad)
		}
	}
}
