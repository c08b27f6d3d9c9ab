// Package columnstest makes seeded random Arrow data of Tarn's canonical types.
package columnstest

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// Rand returns a generator that depends on the seed alone.
func Rand(seed int) *rand.Rand { return rand.New(rand.NewPCG(uint64(seed), 0)) }

// FlatTypes lists an example of every canonical type that is not nested.
func FlatTypes() []arrow.DataType {
	p := arrow.PrimitiveTypes
	types := []arrow.DataType{
		arrow.FixedWidthTypes.Boolean, p.Int8, p.Int16, p.Int32, p.Int64, p.Uint8, p.Uint16, p.Uint32, p.Uint64, p.Float32, p.Float64,
		&arrow.Decimal128Type{Precision: 9, Scale: 2}, &arrow.Decimal128Type{Precision: 18}, &arrow.Decimal128Type{Precision: 38, Scale: 10},
		arrow.BinaryTypes.String, arrow.BinaryTypes.Binary, &arrow.FixedSizeBinaryType{ByteWidth: 5}, extensions.NewUUIDType(),
		p.Date32, arrow.FixedWidthTypes.Time32ms, arrow.FixedWidthTypes.Time64us, arrow.FixedWidthTypes.Time64ns,
	}
	for _, unit := range []arrow.TimeUnit{arrow.Millisecond, arrow.Microsecond, arrow.Nanosecond} {
		types = append(types, &arrow.TimestampType{Unit: unit}, &arrow.TimestampType{Unit: unit, TimeZone: "UTC"})
	}
	return types
}

// Types lists the flat types, then 30 nested ones, the same on every call.
func Types() []arrow.DataType {
	types, r := FlatTypes(), Rand(0)
	for want := len(types) + 30; len(types) < want; {
		if t := Type(r, 3); arrow.IsNested(t.ID()) {
			types = append(types, t)
		}
	}
	return types
}

// Type returns a random type, nested at most depth deep. Its nested fields
// carry field ids from 1000 up.
func Type(r *rand.Rand, depth int) arrow.DataType {
	id := 999
	return randomField(r, "", depth, &id).Type
}

func randomField(r *rand.Rand, name string, depth int, id *int) arrow.Field {
	field := arrow.Field{Name: name, Nullable: true, Metadata: arrow.NewMetadata([]string{"PARQUET:field_id"}, []string{strconv.Itoa(*id)})}
	*id++
	switch kind := r.IntN(5); {
	case depth == 0 || kind > 2:
		flat := FlatTypes()
		field.Type = flat[r.IntN(len(flat))]
	case kind == 0:
		field.Type = arrow.ListOfField(randomField(r, "element", depth-1, id))
	case kind == 1:
		key := randomField(r, "key", 0, id)
		key.Nullable = false
		field.Type = arrow.MapOfFields(key, randomField(r, "value", depth-1, id))
	default:
		fields := make([]arrow.Field, 1+r.IntN(3))
		for i := range fields {
			fields[i] = randomField(r, fmt.Sprint("f", i), depth-1, id)
		}
		field.Type = arrow.StructOf(fields...)
	}
	return field
}

// Array returns n random rows. It draws their share of nulls (none, some, or
// now and then all), and usually returns a slice of a longer array.
func Array(r *rand.Rand, t arrow.DataType, n int) arrow.Array {
	return ArrayWithNulls(r, t, n, []float64{0, 0, 0, 0.1, 0.1, 0.3, 0.5, 1}[r.IntN(8)])
}

// ArrayWithNulls is Array with a given chance of null at each level. Values
// include each type's extremes; times stay within the years 1 to 9999, and the
// keys of a map are distinct.
func ArrayWithNulls(r *rand.Rand, t arrow.DataType, n int, nulls float64) arrow.Array {
	b := array.NewBuilder(memory.DefaultAllocator, t)
	before := r.IntN(4) * r.IntN(7)
	for range before + n + r.IntN(3) {
		appendValue(r, b, nulls)
	}
	// Builders do not keep all field metadata.
	return array.NewSlice(array.MakeFromData(retype(b.NewArray().Data(), t)), int64(before), int64(before+n))
}

func retype(data arrow.ArrayData, t arrow.DataType) arrow.ArrayData {
	var children []arrow.ArrayData
	for i, child := range data.Children() {
		children = append(children, retype(child, t.(arrow.NestedType).Fields()[i].Type))
	}
	return array.NewData(t, data.Len(), data.Buffers(), children, data.NullN(), data.Offset())
}

// Batch returns n random rows of a schema, with no nulls in fields that are not nullable.
func Batch(r *rand.Rand, schema *arrow.Schema, n int) arrow.RecordBatch {
	columns := make([]arrow.Array, schema.NumFields())
	for i, field := range schema.Fields() {
		if field.Nullable {
			columns[i] = Array(r, field.Type, n)
		} else {
			columns[i] = ArrayWithNulls(r, field.Type, n, 0)
		}
	}
	return array.NewRecordBatch(schema, columns, int64(n))
}

func appendValue(r *rand.Rand, b array.Builder, nulls float64) {
	if r.Float64() < nulls {
		b.AppendNull()
		return
	}
	switch b := b.(type) {
	case *array.MapBuilder:
		b.Append(true)
		appendEntries(r, b, nulls)
	case *array.ListBuilder:
		b.Append(true)
		for range r.IntN(4) {
			appendValue(r, b.ValueBuilder(), nulls)
		}
	case *array.StructBuilder:
		b.Append(true)
		for i := range b.NumField() {
			appendValue(r, b.FieldBuilder(i), nulls)
		}
	default:
		appendFlat(r, b)
	}
}

// appendEntries tries each key out from a seed, to see whether it is new.
func appendEntries(r *rand.Rand, b *array.MapBuilder, nulls float64) {
	seen := map[string]bool{"NaN": true, "-0": true}
	trial := array.NewBuilder(memory.DefaultAllocator, b.KeyBuilder().Type())
	for range r.IntN(4) {
		seed := r.Int()
		appendValue(Rand(seed), trial, 0)
		if key := trial.NewArray().ValueStr(0); !seen[key] {
			seen[key] = true
			appendValue(Rand(seed), b.KeyBuilder(), 0)
			appendValue(r, b.ItemBuilder(), nulls)
		}
	}
}

// The days of 0001-01-01 and 10000-01-01.
const firstDay, endDay = -719162, 2932897

func appendFlat(r *rand.Rand, b array.Builder) {
	switch b := b.(type) {
	case *array.BooleanBuilder:
		b.Append(r.IntN(2) == 0)
	case *array.Int8Builder:
		b.Append(int8(integer(r, 8)))
	case *array.Int16Builder:
		b.Append(int16(integer(r, 16)))
	case *array.Int32Builder:
		b.Append(int32(integer(r, 32)))
	case *array.Int64Builder:
		b.Append(int64(integer(r, 64)))
	case *array.Uint8Builder:
		b.Append(uint8(integer(r, 8)))
	case *array.Uint16Builder:
		b.Append(uint16(integer(r, 16)))
	case *array.Uint32Builder:
		b.Append(uint32(integer(r, 32)))
	case *array.Uint64Builder:
		b.Append(integer(r, 64))
	case *array.Float32Builder:
		b.Append(float32(float(r, math.MaxFloat32, math.SmallestNonzeroFloat32)))
	case *array.Float64Builder:
		b.Append(float(r, math.MaxFloat64, math.SmallestNonzeroFloat64))
	case *array.Decimal128Builder:
		b.Append(decimal(r, int(b.Type().(*arrow.Decimal128Type).Precision)))
	case *array.StringBuilder:
		b.Append(text(r))
	case *array.BinaryBuilder:
		b.Append(randomBytes(r, length(r)))
	case *array.FixedSizeBinaryBuilder:
		b.Append(randomBytes(r, b.Type().(*arrow.FixedSizeBinaryType).ByteWidth))
	case *extensions.UUIDBuilder:
		b.AppendBytes([16]byte(randomBytes(r, 16)))
	case *array.Date32Builder:
		b.Append(arrow.Date32(firstDay + r.IntN(endDay-firstDay)))
	case *array.Time32Builder:
		b.Append(arrow.Time32(r.Int64N(perDay(b.Type()))))
	case *array.Time64Builder:
		b.Append(arrow.Time64(r.Int64N(perDay(b.Type()))))
	case *array.TimestampBuilder:
		if day := perDay(b.Type()); day > math.MaxInt64/endDay {
			b.Append(arrow.Timestamp(integer(r, 64)))
		} else {
			b.Append(arrow.Timestamp(firstDay*day + r.Int64N((endDay-firstDay)*day)))
		}
	default:
		panic(fmt.Sprintf("columnstest: %s is not a canonical type", b.Type()))
	}
}

func perDay(t arrow.DataType) int64 {
	return 86400e9 / int64(t.(arrow.TemporalWithUnit).TimeUnit().Multiplier())
}

func integer(r *rand.Rand, bits int) uint64 {
	sign := uint64(1) << (bits - 1)
	return []uint64{0, math.MaxUint64, sign, sign - 1, r.Uint64N(10), r.Uint64N(1000), r.Uint64(), r.Uint64()}[r.IntN(8)]
}

func float(r *rand.Rand, largest, smallest float64) float64 {
	if r.IntN(4) == 0 {
		return []float64{0, math.Copysign(0, -1), math.NaN(), math.Inf(1), math.Inf(-1), largest, -largest, smallest}[r.IntN(8)]
	}
	return r.NormFloat64() * math.Pow10(r.IntN(40)-15)
}

func decimal(r *rand.Rand, precision int) decimal128.Num {
	digits := []byte(strings.Repeat("9", precision))
	if r.IntN(8) > 0 {
		digits = digits[:1+r.IntN(precision)]
		for i := range digits {
			digits[i] = '0' + byte(r.IntN(10))
		}
	}
	n, _ := new(big.Int).SetString(string(digits), 10)
	if r.IntN(2) == 0 {
		n.Neg(n)
	}
	return decimal128.FromBigInt(n)
}

func length(r *rand.Rand) int { return r.IntN([]int{2, 8, 8, 20, 80}[r.IntN(5)]) }

var alphabet = []rune("abcdefghijXYZ0189 -_,/\"\\\n\t\x00\x7fé世\u2028\ufffd😀")

func text(r *rand.Rand) string {
	runes := make([]rune, length(r))
	for i := range runes {
		runes[i] = alphabet[r.IntN(len(alphabet))]
	}
	return string(runes)
}

func randomBytes(r *rand.Rand, n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(integer(r, 8))
	}
	return b
}
