package jsonl

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"golang.org/x/text/encoding/unicode"
)

var (
	text    = arrow.BinaryTypes.String
	i8      = arrow.PrimitiveTypes.Int8
	i64     = arrow.PrimitiveTypes.Int64
	u64     = arrow.PrimitiveTypes.Uint64
	f32     = arrow.PrimitiveTypes.Float32
	f64     = arrow.PrimitiveTypes.Float64
	date    = arrow.FixedWidthTypes.Date32
	zoned   = arrow.FixedWidthTypes.Timestamp_ms
	local   = &arrow.TimestampType{Unit: arrow.Nanosecond}
	money   = &arrow.Decimal128Type{Precision: 5, Scale: 2}
	boolean = arrow.FixedWidthTypes.Boolean
	scalars = []arrow.DataType{
		text, i8, i64, u64, f32, f64, date, zoned, local, money, boolean,
		arrow.PrimitiveTypes.Int16, arrow.PrimitiveTypes.Int32, arrow.PrimitiveTypes.Uint8, arrow.PrimitiveTypes.Uint16,
		arrow.PrimitiveTypes.Uint32, arrow.BinaryTypes.Binary, &arrow.FixedSizeBinaryType{ByteWidth: 3}, extensions.NewUUIDType(),
		arrow.FixedWidthTypes.Timestamp_us, arrow.FixedWidthTypes.Time32ms, arrow.FixedWidthTypes.Time64ns,
		&arrow.Decimal128Type{Precision: 38}, &arrow.Decimal128Type{Precision: 38, Scale: 38},
	}
)

func field(name string, t arrow.DataType) arrow.Field {
	return arrow.Field{Name: name, Type: t, Nullable: true}
}

// rewrite reads input and writes it again.
func rewrite(input io.Reader, columns []arrow.Field, reject func(*Error) error) string {
	var out strings.Builder
	for batch, err := range Read(input, columns, reject) {
		if err == nil {
			err = NewWriter(&out).Write(batch.Rows)
		}
		if err != nil {
			return err.Error()
		}
	}
	return strings.TrimSpace(out.String())
}

func appendRandom(r *rand.Rand, builder array.Builder, nullable bool) {
	if nullable && r.IntN(5) == 0 {
		builder.AppendNull()
		return
	}
	word := []int64{int64(r.Uint64()), r.Int64N(2000) - 1000, math.MinInt64, math.MaxInt64}[r.IntN(4)]
	float := []float64{math.Float64frombits(r.Uint64()), float64(word), r.Float64(), math.Inf(1), math.Inf(-1), math.NaN(), math.Copysign(0, -1)}[r.IntN(7)]
	raw := fmt.Appendf(nil, "%016x", r.Uint64())
	switch b := builder.(type) {
	case *array.BooleanBuilder:
		b.Append(word%2 == 0)
	case *array.StringBuilder:
		b.Append(string([]rune{rune(r.IntN(128)), '"', '\\', rune(r.IntN(0x20000))}[r.IntN(5):]))
	case *array.BinaryBuilder:
		b.Append(raw[:r.IntN(6)])
	case *array.FixedSizeBinaryBuilder:
		b.Append(raw[:3])
	case *extensions.UUIDBuilder:
		b.AppendBytes([16]byte(raw))
	case *array.Float32Builder:
		b.Append(float32(float))
	case *array.Float64Builder:
		b.Append(float)
	case *array.Decimal128Builder:
		n := decimal128.FromI64(word % 100_000)
		if b.Type().(*arrow.Decimal128Type).Precision == 38 {
			n = decimal128.FromI64(word).Mul(decimal128.FromI64(r.Int64() >> r.IntN(63)))
		}
		b.Append(n)
	case *array.Date32Builder:
		b.Append(arrow.Date32(word))
	case *array.TimestampBuilder:
		b.Append(arrow.Timestamp(word))
	case *array.Time32Builder:
		b.Append(arrow.Time32(r.IntN(86400e3)))
	case *array.Time64Builder:
		b.Append(arrow.Time64(r.Int64N(86400e9)))
	case *array.ListBuilder:
		b.Append(true)
		for range r.IntN(3) {
			appendRandom(r, b.ValueBuilder(), true)
		}
	case *array.MapBuilder:
		if b.Append(true); r.IntN(3) > 0 {
			appendRandom(r, b.KeyBuilder(), false)
			appendRandom(r, b.ItemBuilder(), true)
		}
	case *array.StructBuilder:
		b.Append(true)
		for i := range b.NumField() {
			appendRandom(r, b.FieldBuilder(i), true)
		}
	default:
		shift := 64 - b.Type().(arrow.FixedWidthDataType).BitWidth()
		digits := fmt.Sprint(word >> shift)
		if arrow.IsUnsignedInteger(b.Type().ID()) {
			digits = fmt.Sprint(uint64(word) >> shift)
		}
		if err := b.AppendValueFromString(digits); err != nil {
			panic(err)
		}
	}
}

func TestWrittenRowsReadBackExactly(t *testing.T) {
	for seed, scalar := range scalars {
		pair := arrow.StructOf(field("a\n", scalar), field("b", arrow.ListOf(scalar)))
		columns := []arrow.Field{field("v", scalar), field("pairs", arrow.ListOf(pair)), field("map", arrow.MapOf(scalar, pair)), field("odd", arrow.MapOf(pair, scalar))}
		r, builder := rand.New(rand.NewPCG(uint64(seed), 2)), array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema(columns, nil))
		for range 300 {
			for _, b := range builder.Fields() {
				appendRandom(r, b, true)
			}
		}
		want := builder.NewRecordBatch().NewSlice(3, 300)
		var written bytes.Buffer
		if err := NewWriter(&written).Write(want); err != nil {
			t.Fatal(err)
		}
		for line := range bytes.Lines(written.Bytes()) {
			if !json.Valid(line) {
				t.Fatalf("not JSON: %s", line)
			}
		}
		rows := 0
		for got, err := range Read(&written, columns, nil) {
			if err != nil {
				t.Fatalf("%s: %v", scalar, err)
			}
			if rows += len(got.Lines); !array.RecordApproxEqual(got.Rows, want, array.WithNaNsEqual(true), array.WithAbsTolerance(0)) {
				t.Errorf("%s: the rows differ", scalar)
			}
		}
		if rows != 297 {
			t.Errorf("%s: read %d rows", scalar, rows)
		}
	}
}

func TestSpellings(t *testing.T) {
	for _, c := range []struct {
		t           arrow.DataType
		input, want string
	}{
		{i8, `-128`, `-128`}, {i8, `128`, `does not fit int8`}, {i8, `1.20e1`, `12`}, {i8, `"7"`, `7`}, {i8, `1.5`, `does not fit`},
		{i8, `01`, `expected an integer`}, {i8, `0e999999`, `0`}, {i8, `1e999999`, `does not fit`}, {i8, `100e-2`, `1`},
		{u64, `18446744073709551615`, `18446744073709551615`}, {u64, `18446744073709551616`, `does not fit`}, {u64, `-1`, `does not fit`},
		{f64, `NaN`, `"NaN"`}, {f64, `1e999`, `does not fit`}, {f64, `9007199254740993`, `does not fit`}, {f64, `0x10`, `expected a number`},
		{f64, `123456789012345680000`, `1.2345678901234568e+20`}, {f64, `-0`, `-0.0`}, {f32, `16777217`, `does not fit`}, {f32, `0.1`, `0.1`},
		{money, `"1.5"`, `1.50`}, {money, `-5e-2`, `-0.05`}, {money, `1.005`, `does not fit decimal(5,2)`}, {money, `1000`, `does not fit`},
		{text, `"\ud83d\ude00"`, `"😀"`}, {text, `"\ud83d"`, `surrogate`}, {text, `5`, `expected a string`}, {text, "\"\xe9\"", `not UTF-8`},
		{boolean, `1`, `expected true or false`}, {arrow.BinaryTypes.Binary, `"YQ"`, `"YQ=="`}, {arrow.BinaryTypes.Binary, `"!"`, `not base64`},
		{&arrow.FixedSizeBinaryType{ByteWidth: 2}, `"YQ=="`, `has 1 bytes`},
		{date, `"2023-02-29"`, `not a date`}, {date, `"01/02/2024"`, `not a date`}, {date, `"2024-02-29T00:00:00"`, `"2024-02-29"`},
		{zoned, `"2024-01-01 01:30+0130"`, `"2024-01-01T00:00:00Z"`}, {zoned, `"2024-01-01 00:00:00.5-01"`, `"2024-01-01T01:00:00.500Z"`},
		{zoned, `"2024-01-01T00:00:00"`, `has no time zone`}, {zoned, `"2024-01-01T00:00:00.0001Z"`, `finer`}, {zoned, `1700000000`, `expected a string`},
		{local, `"2024-01-01T00:00:00Z"`, `has a time zone`}, {local, `"2300-01-01"`, `outside the range`}, {local, `"2024-01-01T00:00:00.0000000001"`, `not a timestamp`},
		{arrow.MapOf(i8, i8), `[[1,2]]`, `{"1":2}`}, {arrow.MapOf(i8, i8), `{"1":2,"1.0":3}`, `twice`}, {arrow.MapOf(i8, i8), `[[null,2]]`, `pair`},
		{arrow.ListOf(i8), `[1,]`, `no comma before ]`}, {arrow.ListOf(i8), `[1 2]`, `expected a comma`}, {arrow.ListOf(i8), `1`, `expected an array`},
		{arrow.StructOf(field("a", i8)), `{}`, `{"a":null}`}, {arrow.StructOf(field("a", i8)), `{"b":1}`, `"v.b": the table has no such column`},
	} {
		got := rewrite(strings.NewReader(`{"v":`+c.input+`}`), []arrow.Field{field("v", c.t)}, nil)
		if got != `{"v":`+c.want+`}` && (!strings.HasPrefix(got, "line 1: ") || json.Valid([]byte(c.want)) || !strings.Contains(got, c.want)) {
			t.Errorf("%s as %s: got %s, want %s", c.input, c.t, got, c.want)
		}
	}
}

func TestLines(t *testing.T) {
	const two = "{\"a\":1}\n{\"a\":2}"
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(two)
	for input, want := range map[string]string{
		"\ufeff{\"a\":1}\r\n\r\n  \n\ufeff { \"\\u0061\" : 2 }": two,
		wide:                          two,
		wide[2:]:                      "line 1: the line holds NUL bytes",
		`{"a":1,"skip":{"x":[1]}}`:    `{"a":1}`,
		"{\"a\":1}\n{\"b\":null}":     `{"a":1,"_absent.a":false,"b":null,"_absent.b":true}` + "\n" + `{"a":null,"_absent.a":true,"b":null,"_absent.b":false}`,
		"\n\n" + `{"a":null,"a":1}`:   `line 3: column "a": the field appears twice`,
		"{\"a\":1}\r{\"a\":2}":        "line 1: lines end in CR alone",
		`{"a":1}{"a":2}`:              "line 1: found an object after",
		`[{"a":1}]`:                   "line 1: expected an object on each line",
		"{\"a\":1}\n{\"b\":\"cut\\\"": `line 2: column "b": invalid escape sequence at end`,
		"{\"a\":1}\n{\"a\":2":         "line 2: the line ends inside",
		"a,b\n1,2":                    "line 1: expected a JSON object",
	} {
		columns := []arrow.Field{field("a", i8), field("b", text), field("skip", arrow.Null)}
		if got := rewrite(iotest.OneByteReader(strings.NewReader(input)), columns, nil); !strings.HasPrefix(got, want) {
			t.Errorf("%q: got %s, want %s", input, got, want)
		}
	}
	broken := io.MultiReader(strings.NewReader(two), iotest.ErrReader(io.ErrUnexpectedEOF))
	if got := rewrite(broken, []arrow.Field{field("a", i8)}, nil); got != io.ErrUnexpectedEOF.Error() {
		t.Errorf("a failed read gave %s", got)
	}
	long := io.MultiReader(strings.NewReader("{}\n"), bytes.NewReader(make([]byte, MaxLine+1)))
	if got := rewrite(long, nil, nil); got != "line 2: "+errLongLine.Error() {
		t.Errorf("a long line gave %.100s", got)
	}
}

func TestRejectedLinesLeaveNoTrace(t *testing.T) {
	columns := []arrow.Field{field("n", i64), field("s", text), field("l", arrow.ListOf(arrow.StructOf(field("m", arrow.MapOf(text, money)))))}
	r := rand.New(rand.NewPCG(3, 4))
	var input, want strings.Builder
	var wantLines, gotLines []int64
	for i := range int64(50_000) {
		line := fmt.Sprintf(`{"n":%d,"s":"text %d","l":[{"m":{"k%d":1.50}},null,{"m":null}]}`, i, i, i)
		if r.IntN(3) == 0 {
			line, wantLines = line[:1+r.IntN(len(line)-1)], append(wantLines, i+1)
		} else {
			want.WriteString(line + "\n")
		}
		input.WriteString(line + "\n")
	}
	got := rewrite(strings.NewReader(input.String()), columns, func(bad *Error) error {
		gotLines = append(gotLines, bad.Line)
		return nil
	})
	if got+"\n" != want.String() || !slices.Equal(gotLines, wantLines) {
		t.Errorf("rejected %d of %d lines, and wrote %.200s", len(gotLines), len(wantLines), got)
	}
	if got := rewrite(strings.NewReader("x"), columns, func(*Error) error { return errors.New("stop") }); got != "stop" {
		t.Errorf("the callback's error became %s", got)
	}
}

func TestInfer(t *testing.T) {
	for values, want := range map[string]any{
		`null`: arrow.Null, `null true`: boolean, `1 -2`: i64, `1 2.0`: f64, `"NaN" 1`: f64, `"NaN"`: text, `0.30000000000000004 1e300`: f64,
		`1 18446744073709551615`:                     u64,
		`-1 18446744073709551615`:                    &arrow.Decimal128Type{Precision: 38},
		`1 12345678901234567.891`:                    &arrow.Decimal128Type{Precision: 38, Scale: 3},
		`"2024-01-01"`:                               date,
		`"2024-01-01" "soon"`:                        text,
		`"2024-01-01T00:00:00Z"`:                     arrow.FixedWidthTypes.Timestamp_us,
		`"2024-01-01T00:00:00.0000001" "2024-01-01"`: local,
		`[] [null,1]`:                                arrow.ListOf(i64),
		`{}`:                                         arrow.MapOf(text, text),
		`{"b":1} {"a":null,"b":0.5}`:                 arrow.StructOf(field("b", f64), field("a", text)),
		`1 "1"`:                                      `line 2: column "v": "1" is of another type than the values before it, such as 1`,
		`{"a":1,"a":1}`:                              `line 1: column "v.a": the field appears twice`,
		`nope`:                                       `line 1: column "v": expected a JSON value`,
		strings.Repeat("[", 99):                      `line 1: column "v": values nest`,
	} {
		input := `{"v":` + strings.ReplaceAll(values, " ", "}\n{\"v\":") + "}"
		columns, err := Infer(strings.NewReader(input), nil, false)
		if err != nil {
			if !strings.HasPrefix(err.Error(), fmt.Sprint(want)) {
				t.Errorf("%s: got %v, want %v", values, err, want)
			}
		} else if fmt.Sprint(columns[0].Type) != fmt.Sprint(want) || strings.HasPrefix(rewrite(strings.NewReader(input), columns, nil), "line") {
			t.Errorf("%s: got %v, want %v", values, columns[0].Type, want)
		}
	}
	known := []arrow.Field{field("a", i8), field("s", arrow.StructOf(field("x", money)))}
	got, err := Infer(strings.NewReader("{\"cut\":1\n"+`{"new":true,"s":{"y":1,"x":2},"a":1}`), known, true)
	want := arrow.StructOf(field("new", boolean), field("s", arrow.StructOf(field("x", money), field("y", i64))), known[0])
	if err != nil || !arrow.TypeEqual(arrow.StructOf(got...), want) {
		t.Errorf("got %v, %v", got, err)
	}
}

func BenchmarkLines(b *testing.B) {
	var input []byte
	for i := range 100_000 {
		input = fmt.Appendf(input, `{"id":"%036d","version":1,"updated_at":"2023-11-14T22:13:20.123456Z","customer":%d,"origin":"city-012","destination":"city-345",`+
			`"state":"sorting","address":"12 Road 34, Block 5, District 6","weight":2.75,"fee_cents":12345,"pieces":2,"insured":false}`+"\n", i, i*37)
	}
	columns, _ := Infer(bytes.NewReader(input), nil, false)
	var batches []arrow.RecordBatch
	b.Run("read", func(b *testing.B) {
		for b.SetBytes(int64(len(input))); b.Loop(); {
			batches = nil
			for batch, err := range Read(bytes.NewReader(input), columns, nil) {
				if err != nil {
					b.Fatal(err)
				}
				batches = append(batches, batch.Rows)
			}
		}
	})
	b.Run("write", func(b *testing.B) {
		w := NewWriter(io.Discard)
		for b.SetBytes(int64(len(input))); b.Loop(); {
			for _, batch := range batches {
				_ = w.Write(batch)
			}
		}
	})
}
