package schema

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"github.com/tarn-table/tarn/internal/columns"
	"github.com/tarn-table/tarn/internal/columns/columnstest"
)

var noonInTokyo = time.Date(2024, 2, 29, 12, 0, 0, 0, time.FixedZone("", 9*3600))

func TestLiteral(t *testing.T) {
	type level uint8
	type area struct{ ZipCode int }
	type place struct {
		area
		Town    *string `tarn:"city"`
		Skipped bool    `tarn:"-"`
	}
	for _, c := range []struct {
		to    string
		value any
		want  string
	}{
		{"bool", true, "true"}, {"bool", "false", "false"},
		{"int8", level(7), "7"}, {"int8", -128.0, "-128"}, {"int8", "+1.20e1", "12"}, {"int8", new(5), "5"}, {"int8", (*int)(nil), "null"},
		{"uint64", uint64(math.MaxUint64), "18446744073709551615"}, {"uint64", 0x1p63, "9223372036854775808"},
		{"int64", big.NewInt(-4), "-4"}, {"int64", json.Number("9007199254740993"), "9007199254740993"},
		{"float32", 0.5, "0.5"}, {"float32", Text("0.1"), "0.1"}, {"float32", math.NaN(), "NaN"},
		{"float64", int64(1) << 60, "1.152921504606847e+18"}, {"float64", big.NewRat(1, 4), "0.25"},
		{"decimal(5,2)", 19.99, "19.99"}, {"decimal(5,2)", float32(0.1), "0.10"}, {"decimal(5,2)", -3, "-3.00"},
		{"decimal(5,2)", decimal128.FromI64(-5), "-0.05"}, {"decimal(5,2)", big.NewRat(1, 4), "0.25"}, {"decimal(5,2)", ".5000", "0.50"},
		{"string", "a", "a"}, {"string", []byte("a"), "a"}, {"string", Text("null"), "null"},
		{"binary", "a", "YQ=="}, {"binary", Text("YQ=="), "YQ=="}, {"fixed(2)", [2]byte{1, 2}, "AQI="},
		{"uuid", someUUID, someUUID}, {"uuid", [16]byte{15: 1}, "00000000-0000-0000-0000-000000000001"},
		{"date", noonInTokyo.Add(-12 * time.Hour), "2024-02-29"}, {"date", "1969-12-31T00:00:00Z", "1969-12-31"}, {"date", arrow.Date32(1), "1970-01-02"},
		{"time(ms)", 90 * time.Minute, "01:30:00"}, {"time(us)", "23:59:59.999999", "23:59:59.999999"}, {"time(ns)", "08:15", "08:15:00"},
		{"timestamp(ms,utc)", noonInTokyo, "2024-02-29T03:00:00Z"}, {"timestamp(ms)", noonInTokyo, "2024-02-29T12:00:00"},
		{"timestamp(us,utc)", "2024-02-29T12:00:00.5-01:30", "2024-02-29T13:30:00.5Z"}, {"timestamp(us,utc)", "2024-02-29", "2024-02-29T00:00:00Z"},
		{"timestamp(ns)", "1969-12-31 23:59:59.9999999990", "1969-12-31T23:59:59.999999999"},
		{"list<int8>", []int{1, 2}, "[1,2]"}, {"list<uint8>", []byte{1}, "[1]"}, {"list<date>", `["2024-01-01", null]`, `["2024-01-01",null]`},
		{"list<int8>", json.RawMessage("[3]"), "[3]"}, {"list<int8>", Text("null"), "null"},
		{"map<int8,bool>", map[int]bool{10: true, 9: false}, `{"9":false,"10":true}`}, {"map<string,int8>", `{"b":1,"a":2}`, `{"b":1,"a":2}`},
		{"struct<city:string,zip_code:int32>", &place{area: area{5}, Town: new("Oslo")}, `{"city":"Oslo","zip_code":5}`},
		{"struct<a:int8,b:list<bool>>", map[string]any{"a": 1}, `{"a":1,"b":null}`},
	} {
		to := fieldOf(c.to)
		if a, err := Literal(c.value, to); err != nil {
			t.Errorf("%v to %s: %v", c.value, c.to, err)
		} else {
			wantValues(t, a, to, c.want)
		}
	}
}

func TestLiteralRefuses(t *testing.T) {
	tiny, _ := new(big.Rat).SetString("1e-400")
	var loop any
	loop = &loop
	for to, values := range map[string][]any{
		"bool":           {1, "maybe", json.Number("1")},
		"int8":           {128, -129, 1.5, math.NaN(), math.Inf(1), true, "", "-", "1/1", "0x1", "1e99999999", "1e9999", decimal128.FromI64(1), loop},
		"uint64":         {-1, 0x1p64, "18446744073709551616"},
		"float32":        {0.1, 1e300, 1<<24 + 1, "1e39", "x"},
		"float64":        {int64(math.MaxInt64), uint64(math.MaxUint64), big.NewRat(1, 3), tiny},
		"decimal(5,2)":   {1000, 0.001, "1.234", decimal128.FromI64(100_000), big.NewRat(1, 3)},
		"string":         {"\xff", 1, json.Number("1")},
		"binary":         {Text("not base64"), 1},
		"fixed(2)":       {"abc"},
		"uuid":           {"0123456789abcdef", []byte{1}},
		"date":           {noonInTokyo, "2023-02-29", "2023-00-10", "2023-01-00", "2023-1-1", 5, arrow.Timestamp(0)},
		"time(ms)":       {24 * time.Hour, -time.Millisecond, time.Microsecond, "24:00:00", "10:00:60", "10:00:00.", noonInTokyo},
		"timestamp(ns)":  {time.Time{}, "2024-01-01T00:00:00+01:00", "2024-01-01T00:00:00.0000000001", time.Second},
		"list<int8>":     {1, "[1", "[1]]", "[1,]", "{}", "[1}", `"[]"`, "", map[int]int{}},
		"map<int8,bool>": {[]int{}, `{"1"}`, `{"1":}`},
		"struct<a:int8>": {noonInTokyo, map[int]int{1: 1}, "[]"},
	} {
		for i, value := range values {
			_, err := Literals([]any{nil, value}, fieldOf(to))
			if err == nil {
				t.Errorf("%s took value %d", to, i)
				continue
			}
			wantRefusal(t, err, "c", 2, "")
		}
	}
	nested := fieldOf("struct<m:map<string,list<int8>>>")
	wantRefusal(t, second(Literal(`{"m":{"k":[300]}}`, nested)), "c.m.value.element", 0, "cannot hold 300")
	wantRefusal(t, second(Literal(`{"x":1}`, nested)), "c.x", 0, "no such field")
	wantRefusal(t, second(Literal(`{"m":null,"m":null}`, nested)), "c.m", 0, "twice")
	wantRefusal(t, second(Literal(map[string]any{"m": map[any]any{nil: nil}}, nested)), "c.m.key", 0, "key is null")
}

func TestFormatValueReadsBack(t *testing.T) {
	r := columnstest.Rand(3)
	var samples []arrow.Array
	for _, typ := range columnstest.Types() {
		samples = append(samples, columnstest.ArrayWithNulls(r, typ, 200, 0.1))
	}
	extremes := arrow.GetBytes([]int64{math.MinInt64, math.MaxInt64, -1})
	samples = append(samples, raw(typeOf("timestamp(ms)"), 3, nil, extremes), raw(typeOf("date"), 2, nil, int32s(math.MinInt32, math.MaxInt32)))
	for _, in := range samples {
		values := make([]any, in.Len())
		for i := range values {
			if in.IsValid(i) {
				values[i] = Text(FormatValue(in, i))
			}
		}
		out := must(Literals(values, arrow.Field{Type: in.DataType()}))
		wantTypes(t, out.Data(), in.DataType())
		for i := range values {
			// Text does not keep the payload of a NaN.
			if !columns.Equal(in, i, out, i) && (FormatValue(out, i) != FormatValue(in, i) || !strings.Contains(FormatValue(in, i), "NaN")) {
				t.Fatalf("%s: %s came back as %s", in.DataType(), values[i], FormatValue(out, i))
			}
		}
	}
}

func FuzzLiteralText(f *testing.F) {
	for _, text := range []string{"-1.50e2", "2024-02-29 12:00:00.25+01:00", "12:30:01", someUUID, `{"a":[1,null],"m":{"1":"x"}}`} {
		f.Add(text)
	}
	types := append(columnstest.FlatTypes(), typeOf("struct<a:list<float32>,m:map<int8,string>>"))
	f.Fuzz(func(t *testing.T, text string) {
		for _, typ := range types {
			a, err := Literal(Text(text), arrow.Field{Type: typ})
			if err != nil {
				continue
			}
			written := FormatValue(a, 0)
			if again := FormatValue(must(Literal(Text(written), arrow.Field{Type: typ})), 0); again != written {
				t.Errorf("%s: %q came back as %q", typ, written, again)
			}
		}
	})
}

func BenchmarkLiterals(b *testing.B) {
	for typ, value := range map[string]any{"int64": 1234, "string": "SF1042", "decimal(9,2)": Text("1234.50"), "timestamp(us,utc)": Text("2024-02-29T12:00:00Z")} {
		for _, n := range []int{1, 100_000} {
			to, values := fieldOf(typ), slices.Repeat([]any{value}, n)
			b.Run(fmt.Sprint(typ, "/", n), func(b *testing.B) {
				for b.Loop() {
					must(Literals(values, to))
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*n), "ns/value")
			})
		}
	}
}
