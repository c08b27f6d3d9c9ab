package schema

import (
	"bytes"
	"math"
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal256"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/tarn-table/tarn/internal/columns"
	"github.com/tarn-table/tarn/internal/columns/columnstest"
)

func fieldOf(t string) arrow.Field { return schemaOf("c:" + t).Field(0) }

func dictionaryOf(t arrow.DataType) arrow.DataType {
	return &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: t}
}

func fromJSON(memory memory.Allocator, t arrow.DataType, text string) arrow.Array {
	a, _, err := array.FromJSON(memory, t, strings.NewReader(text))
	return must(a, err)
}

func parsed(t arrow.DataType, text string) arrow.Array {
	return fromJSON(memory.DefaultAllocator, t, text)
}

// raw makes an array without nulls from its buffers, checking nothing.
func raw(t arrow.DataType, n int, nested []arrow.ArrayData, buffers ...[]byte) arrow.Array {
	return array.MakeFromData(newData(t, n, nil, nested, buffers...))
}

func int32s(values ...int32) []byte { return arrow.GetBytes(values) }

// withValidity lays a bitmap over an array of up to 8 rows, and keeps what is under it.
func withValidity(a arrow.Array, valid byte) arrow.Array {
	d := a.Data()
	buffers := append([]*memory.Buffer{memory.NewBufferBytes([]byte{valid})}, d.Buffers()[1:]...)
	return array.MakeFromData(array.NewData(d.DataType(), d.Len(), buffers, d.Children(), array.UnknownNullCount, 0))
}

// wantTypes checks the type at every depth, ids included.
func wantTypes(t *testing.T, data arrow.ArrayData, want arrow.DataType) {
	t.Helper()
	if !identical(data.DataType(), want) {
		t.Fatalf("got type %s, want %s", data.DataType(), want)
	}
	for i, child := range data.Children() {
		wantTypes(t, child, want.(arrow.NestedType).Fields()[i].Type)
	}
}

func wantValues(t *testing.T, a arrow.Array, f arrow.Field, want string) {
	t.Helper()
	wantTypes(t, a.Data(), f.Type)
	texts := make([]string, a.Len())
	for i := range texts {
		texts[i] = FormatValue(a, i)
	}
	if got := strings.Join(texts, " "); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

const someUUID = "00112233-4455-6677-8899-aabbccddeeff"

func TestConvert(t *testing.T) {
	p, b, w := arrow.PrimitiveTypes, arrow.BinaryTypes, arrow.FixedWidthTypes
	for _, c := range []struct {
		from             arrow.DataType
		values, to, want string
	}{
		{arrow.Null, `[null,null]`, "map<int8,uuid>", "null null"},
		{w.Boolean, `[true,null,false]`, "bool", "true null false"},
		{w.Float16, `[1.5,null,-2]`, "float64", "1.5 null -2"},
		{p.Float64, `["NaN","-Inf",0.25]`, "float32", "NaN -Inf 0.25"},
		{&arrow.Decimal32Type{Precision: 5, Scale: 1}, `["-1.5",null]`, "decimal(4,3)", "-1.500 null"},
		{&arrow.Decimal64Type{Precision: 15, Scale: 3}, `["1","-0.250"]`, "decimal(3,2)", "1.00 -0.25"},
		{&arrow.Decimal256Type{Precision: 70, Scale: 50}, `["1","-0.5"]`, "decimal(2,1)", "1.0 -0.5"},
		{b.LargeString, `["é",null,"b"]`, "string", "é null b"},
		{b.StringView, `["a",null,"longer_than_twelve"]`, "string", "a null longer_than_twelve"},
		{b.LargeBinary, `["AQ==","Ag=="]`, "binary", "AQ== Ag=="},
		{b.BinaryView, `["AQI=",null,"AwQ="]`, "fixed(2)", "AQI= null AwQ="},
		{typeOf("fixed(2)"), `["AQI=",null]`, "binary", "AQI= null"},
		{typeOf("fixed(16)"), `[null,"ABEiM0RVZneImaq7zN3u/w=="]`, "uuid", "null " + someUUID},
		{b.String, `[null,"` + strings.ToUpper(someUUID) + `"]`, "uuid", "null " + someUUID},
		{must(extensions.NewJSONType(b.String)), `[null,null]`, "string", "null null"},
		{p.Date64, `[0,-86400000]`, "date", "1970-01-01 1969-12-31"},
		{w.Time32s, `[1,86399]`, "time(ns)", "00:00:01 23:59:59"},
		{w.Time64ns, `[0,1000000]`, "time(ms)", "00:00:00 00:00:00.001"},
		{&arrow.TimestampType{Unit: arrow.Second, TimeZone: "+09:00"}, `[null,-1]`, "timestamp(us,utc)", "null 1969-12-31T23:59:59Z"},
		{dictionaryOf(b.String), `["x","y",null,"x"]`, "string", "x y null x"},
		{arrow.RunEndEncodedOf(p.Int16, p.Int64), `[1,1,null,2,2]`, "int8", "1 1 null 2 2"},
		{arrow.LargeListOf(p.Int64), `[[1],null,[2,null]]`, "list<int8>", "[1] null [2,null]"},
		{arrow.FixedSizeListOf(2, p.Int8), `[[1,2],null,[3,4]]`, "list<int8>", "[1,2] null [3,4]"},
		{arrow.ListViewOf(b.LargeString), `[["a"],null,[],["b","c"]]`, "list<string>", `["a"] null [] ["b","c"]`},
		{arrow.LargeListViewOf(p.Int8), `[[1],[2,3]]`, "list<int8>", "[1] [2,3]"},
		{arrow.ListOf(arrow.Null), `[[],[null]]`, "list<date>", "[] [null]"},
		{arrow.MapOf(b.LargeString, p.Int8), `[[{"key":"a","value":1}],[{"key":"b","value":2}]]`, "map<string,int64>", `{"a":1} {"b":2}`},
		{typeOf("struct<c:int8,a:bool>"), `[null,{"a":true,"c":1}]`, "struct<a:bool,b:date,c:int16>", `null {"a":true,"b":null,"c":1}`},
	} {
		t.Run(c.from.String(), func(t *testing.T) {
			checked := memory.NewCheckedAllocator(memory.DefaultAllocator)
			in, to := fromJSON(checked, c.from, c.values), fieldOf(c.to)
			want := strings.Fields(c.want)
			for from := range in.Len() + 1 {
				part := array.NewSlice(in, int64(from), int64(in.Len()))
				wantValues(t, must(Convert(part, to)), to, strings.Join(want[from:], " "))
				part.Release()
			}
			in.Release()
			checked.AssertSize(t, 0)
		})
	}
}

func TestConvertKeepsCanonicalColumns(t *testing.T) {
	r := columnstest.Rand(1)
	for _, typ := range columnstest.Types() {
		for range 10 {
			in, to := columnstest.Array(r, typ, r.IntN(100)), fieldOf(FormatType(typ))
			out := must(Convert(in, to))
			wantTypes(t, out.Data(), to.Type)
			for i := range in.Len() {
				if !columns.Equal(in, i, out, i) {
					t.Fatalf("%s: row %d changed", typ, i)
				}
			}
			if _, fixed := typ.(arrow.FixedWidthDataType); in.Len() > 0 && (fixed && typ.ID() != arrow.BOOL || typ.ID() == arrow.STRING) {
				last := len(in.Data().Buffers()) - 1
				before := bytes.Clone(out.Data().Buffers()[last].Bytes())
				memory.Set(in.Data().Buffers()[last].Bytes(), 0xA5)
				if len(before) > 1 && bytes.Equal(before, out.Data().Buffers()[last].Bytes()) {
					t.Fatalf("%s was copied", typ)
				}
			}
		}
	}
}

// exactly returns a number, or a time in nanoseconds, or nil for NaN and the infinities.
func exactly(a arrow.Array, i int) *big.Rat {
	switch a := a.(type) {
	case *array.Float32:
		return new(big.Rat).SetFloat64(float64(a.Value(i)))
	case *array.Float64:
		return new(big.Rat).SetFloat64(a.Value(i))
	}
	if _, timed := a.DataType().(arrow.TemporalWithUnit); timed {
		ticks := int64(0)
		if byteWidth(a.DataType()) == 4 {
			ticks = int64(arrow.GetValues[int32](a.Data(), 1)[i])
		} else {
			ticks = arrow.GetValues[int64](a.Data(), 1)[i]
		}
		return new(big.Rat).Mul(big.NewRat(ticks, 1), big.NewRat(tick(a.DataType()), 1))
	}
	r, _ := new(big.Rat).SetString(FormatValue(a, i))
	return r
}

// holds is the model of which values a type can hold.
func holds(t arrow.DataType, v *big.Rat) bool {
	power := func(base, n int) *big.Int {
		return new(big.Int).Exp(big.NewInt(int64(base)), big.NewInt(int64(n)), nil)
	}
	ticks, low, end := new(big.Rat).Set(v), new(big.Int), power(2, 8*byteWidth(t)-1)
	switch t := t.(type) {
	case *arrow.Float32Type:
		f, exact := v.Float32()
		return exact && (f != 0 || v.Sign() == 0) // math/big calls a deep underflow exact
	case *arrow.Float64Type:
		_, exact := v.Float64()
		return exact
	case *arrow.Decimal128Type:
		ticks.Abs(ticks.Mul(v, new(big.Rat).SetInt(power(10, int(t.Scale)))))
		end = power(10, int(t.Precision))
	case arrow.TemporalWithUnit:
		ticks.Quo(v, big.NewRat(tick(t), 1))
		low.Neg(end)
	default:
		if arrow.IsSignedInteger(t.ID()) {
			low.Neg(end)
		} else {
			end.Lsh(end, 1)
		}
	}
	return ticks.IsInt() && ticks.Num().Cmp(low) >= 0 && ticks.Num().Cmp(end) < 0
}

func TestNumbersAndTimesConvertExactlyOrNotAtAll(t *testing.T) {
	r := columnstest.Rand(2)
	types := append(columnstest.FlatTypes(), typeOf("decimal(38,0)"), typeOf("decimal(38,38)"), typeOf("decimal(1,0)"))
	for _, from := range types {
		for _, to := range types {
			field := arrow.Field{Name: "c", Type: to}
			switch familyOf(to) {
			case booleans, texts, binaries, fixedBinaries, dates:
				continue
			}
			if Check(from, field) != nil {
				continue
			}
			in := columnstest.ArrayWithNulls(r, from, 200, 0)
			for i := range in.Len() {
				out, err := Convert(columns.Slice(in, i, i+1), field)
				if want := exactly(in, i); want != nil && (holds(to, want) != (err == nil) || err == nil && exactly(out, 0).Cmp(want) != 0) {
					t.Fatalf("%s %s to %s: got %v, %v", from, FormatValue(in, i), to, out, err)
				}
			}
		}
	}
}

func TestEveryFloat16(t *testing.T) {
	for half := range 1 << 16 {
		exponent, fraction := half>>10&31, float64(half&1023)
		want := math.Ldexp(1024+fraction, exponent-25)
		switch exponent {
		case 0:
			want = math.Ldexp(fraction, -24)
		case 31:
			want = math.Inf(1)
		}
		got := float64(halfToFloat(uint16(half)))
		if isNaN := exponent == 31 && fraction > 0; math.IsNaN(got) != isNaN || !isNaN && got != math.Copysign(want, float64(0x7FFF-half)) {
			t.Fatalf("%#x gave %v", half, got)
		}
	}
}

func TestConvertRefusesTheFirstBadRow(t *testing.T) {
	p, b := arrow.PrimitiveTypes, arrow.BinaryTypes
	badKeys := array.NewDictionaryArray(dictionaryOf(b.String), parsed(p.Int8, `[0,1]`), parsed(b.String, `["a",null]`))
	badMap := arrow.MapOf(badKeys.DataType(), p.Int8)
	entries := newData(badMap.Elem(), 2, nil, []arrow.ArrayData{badKeys.Data(), parsed(p.Int8, `[1,2]`).Data()})
	runs := array.NewRunEndEncodedArray(parsed(p.Int32, `[3,4]`), parsed(p.Int64, `[1,999]`), 4, 0)
	huge := []decimal256.Num{{}, decimal256.New(0, 1, 0, 0)}
	for _, c := range []struct {
		in                 arrow.Array // bad in its second row alone
		to, column, reason string
	}{
		{parsed(p.Int64, `[1,128]`), "int8", "c", "cannot hold"},
		{parsed(p.Float64, `[1,1e300]`), "float32", "c", "cannot hold"},
		{parsed(p.Date64, `[0,1]`), "date", "c", "cannot hold"},
		{raw(typeOf("time(ms)"), 2, nil, int32s(0, 86_400_000)), "time(ms)", "c", "cannot hold"},
		{raw(typeOf("time(ms)"), 2, nil, int32s(0, -1)), "time(us)", "c", "cannot hold"},
		{raw(typeOf("decimal(2,0)"), 2, nil, int32s(99, 0, 0, 0, 100, 0, 0, 0)), "decimal(2,0)", "c", "cannot hold"},
		{raw(&arrow.Decimal256Type{Precision: 76}, 2, nil, arrow.GetBytes(huge)), "decimal(38,0)", "c", "cannot hold"},
		{raw(b.String, 2, nil, int32s(0, 1, 2), []byte("a\xff")), "string", "c", "UTF-8"},
		{parsed(b.String, `["`+someUUID+`","`+someUUID[:35]+`g"]`), "uuid", "c", "hexadecimal"},
		{parsed(b.Binary, `["AQI=","AQ=="]`), "fixed(2)", "c", "2 bytes"},
		{parsed(typeOf("list<struct<a:int64>>"), `[[{"a":1},{"a":2}],[{"a":3},{"a":999}]]`), "list<struct<a:int8>>", "c.element.a", "cannot hold"},
		{parsed(arrow.ListViewOf(p.Int64), `[[1,2,3],[999]]`), "list<int8>", "c.element", "cannot hold"},
		{parsed(arrow.FixedSizeListOf(2, dictionaryOf(p.Int64)), `[[1,1],[1,999]]`), "list<int8>", "c.element", "cannot hold"},
		{raw(arrow.ListOf(runs.DataType()), 2, []arrow.ArrayData{runs.Data()}, int32s(0, 3, 4)), "list<int8>", "c.element", "cannot hold"},
		{raw(badMap, 2, []arrow.ArrayData{entries}, int32s(0, 1, 2)), "map<string,int8>", "c.key", "key is null"},
	} {
		to := fieldOf(c.to)
		_, err := Convert(c.in, to)
		wantRefusal(t, err, c.column, 2, c.reason)
		_, err = Convert(array.NewSlice(c.in, 1, 2), to)
		wantRefusal(t, err, c.column, 1, c.reason)

		inStruct := must(array.NewStructArray([]arrow.Array{c.in}, []string{"f"}))
		inDictionary := array.NewDictionaryArray(dictionaryOf(c.in.DataType()), parsed(p.Int8, `[0,null,1,1]`), c.in)
		_, err = Convert(inDictionary, to)
		wantRefusal(t, err, c.column, 3, c.reason)
		for how, err := range map[string]error{
			"a null":            second(Convert(withValidity(c.in, 1), to)),
			"a slice":           second(Convert(array.NewSlice(c.in, 0, 1), to)),
			"a null struct":     second(Convert(withValidity(inStruct, 1), fieldOf("struct<f:"+c.to+">"))),
			"unused dictionary": second(Convert(array.NewSlice(inDictionary, 0, 2), to)),
		} {
			if err != nil {
				t.Errorf("%s: refused a value that %s hides: %v", c.to, how, err)
			}
		}
	}
	_, err := Convert(parsed(typeOf("struct<a:int16,b:int16>"), `[{"b":999},{"a":999}]`), fieldOf("struct<a:int8,b:int8>"))
	wantRefusal(t, err, "c.b", 1, "cannot hold")
	_, err = Convert(raw(b.String, 2, nil, int32s(0, 1, 2), []byte("é")), fieldOf("string"))
	wantRefusal(t, err, "c", 1, "UTF-8")
}

func second[T any](_ T, err error) error { return err }

func TestConvertRefusesMalformedArrays(t *testing.T) {
	flags := parsed(typeOf("bool"), `[true]`)
	for to, in := range map[string]arrow.Array{
		"string":     raw(typeOf("string"), 2, nil, int32s(0, 2, 1), []byte("ab")),
		"list<bool>": raw(typeOf("list<bool>"), 1, []arrow.ArrayData{flags.Data()}, int32s(-1, 1)),
		"fixed(4)":   raw(typeOf("fixed(4)"), 2, nil, int32s(1)),
	} {
		wantRefusal(t, second(Convert(in, fieldOf(to))), "c", 0, "malformed")
	}
	outside := array.NewDictionaryArray(dictionaryOf(flags.DataType()), parsed(typeOf("int8"), `[0,1]`), flags)
	wantRefusal(t, second(Convert(outside, fieldOf("bool"))), "c", 2, "outside the dictionary")
	wantRefusal(t, second(Convert(nil, fieldOf("bool"))), "c", 0, "nil")
}

func TestWrongTypesAreRefusedWithoutRows(t *testing.T) {
	for _, c := range [][4]string{
		{"string", "int64", "c", "string does not convert to int64"},
		{"float64", "int64", "c", "does not convert"},
		{"binary", "string", "c", "does not convert"},
		{"fixed(15)", "uuid", "c", "does not convert"},
		{"date", "timestamp(ms)", "c", "does not convert"},
		{"timestamp(ms)", "timestamp(ms,utc)", "c", "time zone"},
		{"map<bool,list<bool>>", "map<bool,list<date>>", "c.value.element", "does not convert"},
		{"struct<a:bool,A:bool>", "struct<a:bool>", "c.A", "no such field"},
		{"struct<a:bool,a:bool>", "struct<a:bool>", "c.a", "twice"},
	} {
		wantRefusal(t, Check(typeOf(c[0]), fieldOf(c[1])), c[2], 0, c[3])
		wantRefusal(t, second(Convert(columns.Nulls(typeOf(c[0]), 0), fieldOf(c[1]))), c[2], 0, c[3])
	}
}

func BenchmarkConvert(b *testing.B) {
	const rows = 100_000
	inputs := map[string]arrow.Array{"ASCII string": must(Literals(slices.Repeat([]any{"SF1042000001"}, rows), fieldOf("string")))}
	for _, pair := range [][2]string{
		{"string", "string"}, {"int32", "int64"}, {"int32", "decimal(18,2)"}, {"decimal(9,2)", "decimal(9,2)"}, {"time(ms)", "time(us)"},
	} {
		inputs[pair[0]+" "+pair[1]] = columnstest.ArrayWithNulls(columnstest.Rand(1), typeOf(pair[0]), rows, 0.1)
	}
	for name, in := range inputs {
		to := fieldOf(strings.Fields(name)[1])
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				must(Convert(in, to))
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*rows), "ns/row")
		})
	}
}
