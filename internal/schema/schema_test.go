package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/internal/columns/columnstest"
	"github.com/tarn-table/tarn/internal/failure"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func typeOf(text string) arrow.DataType { return must(ParseType(text)) }

// arrowSchema reads columns written as "a:int32,b:string".
func arrowSchema(columns string) *arrow.Schema {
	return arrow.NewSchema(children(typeOf("struct<"+columns+">")), nil)
}

func schemaOf(columns string, required ...string) *Schema {
	return must(New(arrowSchema(columns), required))
}

// columnsOf is the inverse of arrowSchema.
func columnsOf(s *Schema) string {
	text := FormatType(arrow.StructOf(s.Arrow().Fields()...))
	return text[len("struct<") : len(text)-1]
}

func wantRefusal(t *testing.T, err error, column string, row int64, reason string) {
	t.Helper()
	input, ok := errors.AsType[*failure.Input](err)
	if !ok || input.Column != column || input.Row != row || !strings.Contains(input.Reason, reason) {
		t.Errorf("got %v, want column %q, row %d and %q", err, column, row, reason)
	}
}

func TestNewMakesTypesCanonical(t *testing.T) {
	p := arrow.PrimitiveTypes
	for want, offered := range map[string][]arrow.DataType{
		"string": {
			arrow.BinaryTypes.LargeString, arrow.BinaryTypes.StringView, dictionaryOf(arrow.BinaryTypes.String),
			arrow.RunEndEncodedOf(p.Int32, arrow.BinaryTypes.String),
		},
		"binary":            {arrow.BinaryTypes.LargeBinary, arrow.BinaryTypes.BinaryView},
		"float32":           {arrow.FixedWidthTypes.Float16},
		"date":              {p.Date64},
		"time(ms)":          {arrow.FixedWidthTypes.Time32s},
		"timestamp(ms)":     {&arrow.TimestampType{Unit: arrow.Second}},
		"timestamp(ns,utc)": {&arrow.TimestampType{Unit: arrow.Nanosecond, TimeZone: "Asia/Tokyo"}},
		"decimal(7,0)":      {&arrow.Decimal32Type{Precision: 5, Scale: -2}, &arrow.Decimal256Type{Precision: 7}},
		"list<int8>":        {arrow.LargeListOf(p.Int8), arrow.FixedSizeListOf(3, p.Int8), arrow.ListViewOf(p.Int8)},
	} {
		for _, from := range offered {
			s := must(New(arrow.NewSchema([]arrow.Field{{Name: "c", Type: from}}, nil), nil))
			if f := s.Field(0); FormatType(f.Type) != want || !f.Nullable || Check(from, f) != nil {
				t.Errorf("%s became %s, want %s", from, f, want)
			}
		}
	}
}

func TestNewRefuses(t *testing.T) {
	one := func(name string, t arrow.DataType) []arrow.Field { return []arrow.Field{{Name: name, Type: t}} }
	flag, deep := typeOf("bool"), typeOf("bool")
	for range 10_000 {
		deep = arrow.ListOf(deep)
	}
	many := make([]arrow.Field, maxLeaves+1)
	for i := range many {
		many[i] = arrow.Field{Name: fmt.Sprint("c", i), Type: flag}
	}
	// 2^30 leaves, in types that share their parts.
	bushy := flag
	for range 30 {
		bushy = arrow.StructOf(arrow.Field{Name: "a", Type: bushy}, arrow.Field{Name: "b", Type: bushy})
	}
	for _, c := range []struct {
		fields []arrow.Field
		reason string
	}{
		{nil, "at least one column"},
		{one("", flag), "empty"},
		{one("\xff", flag), "not UTF-8"},
		{one("_OP", flag), "reserved"},
		{one("_before", flag), "reserved"},
		{one("_tarn_x", flag), "reserved"},
		{one("_absent.x", flag), "reserved"},
		{append(one("a", flag), one("A", flag)...), "more than case"},
		{one("c", arrow.Null), "not supported"},
		{one("c", arrow.StructOf()), "not supported"},
		{one("c", arrow.FixedWidthTypes.Duration_s), "not supported"},
		{one("c", &arrow.Decimal256Type{Precision: 39}), "not supported"},
		{one("c", &arrow.FixedSizeBinaryType{}), "not supported"},
		{one("c", deep), "nest at most"},
		{many, "leaf columns"},
		{one("c", bushy), "leaf columns"},
	} {
		_, err := New(arrow.NewSchema(c.fields, nil), nil)
		if input, ok := errors.AsType[*failure.Input](err); !ok || !strings.Contains(input.Reason, c.reason) {
			t.Errorf("got %v, want %q", err, c.reason)
		}
	}
	_, err := New(arrowSchema("a:bool"), []string{"b"})
	wantRefusal(t, err, "b", 0, "no such column")
}

const storedExample = `{"last_id":7,"fields":[{"id":1,"name":"id","type":"int64","required":true},` +
	`{"id":2,"name":"tags","type":"map","fields":[{"id":4,"name":"key","type":"string","required":true},` +
	`{"id":5,"name":"value","type":"list","fields":[{"id":6,"name":"element","type":"decimal(9,2)"}]}]},` +
	`{"id":3,"name":"at","type":"struct","fields":[{"id":7,"name":"time","type":"timestamp(us,utc)"}]}]}`

func TestStoredFormIsPinned(t *testing.T) {
	s := schemaOf("id:int64,tags:map<string,list<decimal(9,2)>>,at:struct<time:timestamp(us,utc)>", "id")
	if got := string(must(json.Marshal(s))); got != storedExample {
		t.Errorf("got %s", got)
	}
	if s.Len() != 3 || s.Index("at") != 2 || s.Index("At") != -1 || s.ID(1) != 2 || s.IndexOfID(3) != 2 || s.IndexOfID(7) != -1 {
		t.Error("a look-up is wrong")
	}
}

func TestTypesSurviveTextAndJSON(t *testing.T) {
	for _, from := range append(columnstest.Types(), typeOf(`struct<"a b":date,"\"":uuid>`)) {
		s := must(New(arrow.NewSchema([]arrow.Field{{Name: "c", Type: from}}, nil), nil))
		var back Schema
		if err := json.Unmarshal(must(json.Marshal(s)), &back); err != nil || !back.Equal(s) {
			t.Errorf("%s changed in JSON: %v", from, err)
		}
		if parsed := typeOf(FormatType(from)); !arrow.TypeEqual(parsed, from) {
			t.Errorf("%s came back as %s", from, parsed)
		}
	}
}

func TestDamagedJSONIsRefused(t *testing.T) {
	for _, edit := range [][2]string{
		{`"last_id":7`, `"last_id":6`}, {`"last_id":7`, `"last_id":2000000000`}, {`"id":7`, `"id":1`}, {`"id":7`, `"id":0`},
		{`"int64"`, `"int65"`}, {`"int64"`, `"list<int64>"`}, {`"int64"`, `"struct"`}, {`"map"`, `"list"`},
		{`"element"`, `"item"`}, {`"string","required":true`, `"string"`}, {`"time",`, `"time","required":true,`},
		{`"tags"`, `"ID"`}, {`"tags"`, `"_op"`}, {`"fields"`, `"other"`},
	} {
		if err := new(Schema).UnmarshalJSON([]byte(strings.Replace(storedExample, edit[0], edit[1], 1))); err == nil {
			t.Errorf("accepted %s in place of %s", edit[1], edit[0])
		}
	}
}

func TestParseTypeRefuses(t *testing.T) {
	for _, text := range []string{
		"", "int", "int8 x", "decimal(39,0)", "decimal(2,3)", "decimal(0,0)", "fixed(0)", "fixed(9999999)", "time(s)",
		"timestamp(us,cet)", "list<int8", "map<int8>", "struct<>", "struct<a>", strings.Repeat("list<", 1_000_000),
	} {
		if parsed, err := ParseType(text); err == nil {
			t.Errorf("%.30q parsed as %s", text, parsed)
		}
	}
}

func FuzzParseType(f *testing.F) {
	f.Add(` Map < string , struct<"a b":decimal( 9, 2 ),c:list<TIMESTAMP(us, UTC)>>>`)
	f.Add("fixed(16)")
	f.Fuzz(func(t *testing.T, text string) {
		if parsed, err := ParseType(text); err == nil && !arrow.TypeEqual(parsed, typeOf(FormatType(parsed))) {
			t.Errorf("%s changed in text", parsed)
		}
	})
}

func FuzzUnmarshalJSON(f *testing.F) {
	f.Add([]byte(storedExample))
	f.Fuzz(func(t *testing.T, data []byte) {
		var s, back Schema
		if s.UnmarshalJSON(data) != nil {
			return
		}
		if err := back.UnmarshalJSON(must(s.MarshalJSON())); err != nil || !back.Equal(&s) {
			t.Errorf("the schema changed in JSON: %v", err)
		}
	})
}
