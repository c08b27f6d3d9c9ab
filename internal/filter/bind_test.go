package filter

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/internal/columns/columnstest"
	"github.com/tarn-table/tarn/internal/failure"
	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/internal/schema"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func schemaOf(columns string) *schema.Schema {
	fields := must(schema.ParseType("struct<" + columns + ">")).(*arrow.StructType).Fields()
	return must(schema.New(arrow.NewSchema(fields, nil), nil))
}

var example = schemaOf(`n:int8,f:float32,t:string,s:struct<a:int8,b:int8,"c.d":list<bool>>,"s.b":int8,at:timestamp(ms,utc)`)

func exampleColumns() (columns []arrow.Array) {
	for i, values := range [][]any{
		{1, 2, 3, nil},
		{math.Copysign(0, -1), math.NaN(), "0.1", nil},
		{"", "é", "éa", nil},
		{`{"a":1,"b":1,"c.d":[]}`, `{}`, nil, `{"a":2}`},
		{0, 1, 0, 0},
		{"2024-01-01", "2024-01-01 00:00:00.001", nil, nil},
	} {
		columns = append(columns, must(schema.Literals(values, example.Field(i))))
	}
	return columns
}

func TestMatch(t *testing.T) {
	reused := big.NewInt(2)
	beforeReuse := Eq("n", reused)
	reused.SetInt64(3)
	for _, c := range []struct {
		e    Expr
		want []int32
	}{
		{Expr{}, []int32{0, 1, 2, 3}},
		{Not(Expr{}), nil},
		{beforeReuse, []int32{1}},
		{Lt("n", 1000), []int32{0, 1, 2}},
		{Lt("n", 2.5), []int32{0, 1}},
		{Ne("n", 2.5), []int32{0, 1, 2}},
		{Not(Eq("n", nil)), nil},
		{In("n", 1, nil), []int32{0}},
		{Not(In("n", 1, nil)), nil},
		{Not(In("n")), []int32{0, 1, 2, 3}},
		{Eq("f", 0), []int32{0}},
		{In("f", 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, math.NaN()), []int32{0}},
		{Ne("f", math.NaN()), []int32{0, 1, 2}},
		{Not(Ge("f", 0)), []int32{1}},
		{Eq("f", 0.1), nil},
		{must(Parse("f=0.1")), []int32{2}},
		{HasPrefix("t", "\xc3"), []int32{1, 2}},
		{must(Parse("t^=éa")), []int32{2}},
		{must(Parse("at >= 2024-01-01T00:00:00.0000001Z")), []int32{1}},
		{IsNull("s.a"), []int32{1, 2}},
		{IsNull("s"), []int32{2}},
		{NotNull("s.c.d"), []int32{0}},
		{Eq("s.b", 1), []int32{1}},
	} {
		if got := must(must(Bind(c.e, example)).Match(exampleColumns(), 4)); !slices.Equal(got, c.want) {
			t.Errorf("%s matched %v, want %v", c.e, got, c.want)
		}
	}
}

func TestMatchChecksItsColumns(t *testing.T) {
	b, good := must(Bind(And(Eq("f", 1), IsNull("s.a"), Eq("f", 2)), example)), exampleColumns()
	if got := b.Columns(); !slices.Equal(got, []int{1, 3}) {
		t.Errorf("reads columns %v", got)
	}
	for _, columns := range [][]arrow.Array{nil, make([]arrow.Array, 6), good[1:], {nil, good[1], nil, good[1]}} {
		if _, err := b.Match(columns, 4); err == nil {
			t.Errorf("took %v", columns)
		}
	}
	if _, err := b.Match(good, 5); err == nil {
		t.Error("took columns that are too short")
	}
}

func TestBindRefuses(t *testing.T) {
	deep, bushy := IsNull("n"), IsNull("n")
	for range maxDepth + 1 {
		deep = Not(deep)
	}
	for range 100 {
		bushy = Or(bushy, bushy)
	}
	for _, c := range []struct {
		e              Expr
		column, reason string
	}{
		{Or(Expr{}, IsNull("N")), "N", "no such column"},
		{In("n.x"), "n.x", "no such column"},
		{Eq("s", 1), "s", "only be tested for null"},
		{HasPrefix("n", "1"), "n", "prefix"},
		{Eq("s.a", "one"), "s.a", "not a value of type int8"},
		{Eq("t", 1), "t", "Go int does not convert to string"},
		{deep, "", "at most"},
		{bushy, "", "at most"},
	} {
		_, err := Bind(c.e, example)
		if input, ok := errors.AsType[*failure.Input](err); !ok || input.Column != c.column || !strings.Contains(input.Reason, c.reason) {
			t.Errorf("%s: got %v, want %q", c.e, err, c.reason)
		}
	}
}

func TestMayMatchPrunes(t *testing.T) {
	s := schemaOf("t:string")
	for text, want := range map[string]bool{
		"t=bb": true, "t=c": false, "t in (a,c)": false, "t in (a,bd)": true, "t!=bb": true, "t<bb": false, "t<=bb": true,
		"t>bd": false, "t>=bd": true, "t^=b": true, "t^=bc": true, "t^=ba": false, "t^=bda": false, "t is null": false, "t is not null": true,
	} {
		bounds := func(int) (keys.Bounds, bool) {
			return keys.Bounds{Min: []byte("bb"), Max: []byte("bd"), Known: true, Rows: 2}, true
		}
		if got := must(Bind(must(Parse(text)), s)).MayMatch(bounds); got != want {
			t.Errorf("%s: got %t", text, got)
		}
		if must(Bind(Not(HasPrefix("t", "b")), s)).MayMatch(bounds) {
			t.Error("kept rows that all have the prefix")
		}
	}
}

func TestEqualities(t *testing.T) {
	for _, c := range []struct {
		e    Expr
		want string
	}{
		{In("n", 3, -1, 3, nil, 2.5, 1000), "[-1 3]"},
		{And(In("n", 1, 2), Gt("f", 0), In("n", 2, 3)), "[2]"},
		{Or(Eq("n", 2), Not(Or(Ne("n", 1), IsNull("t")))), "[1 2]"},
		{And(Eq("n", 1), Eq("n", 2)), "[]"},
		{Or(Eq("n", 1), Eq("f", 1)), ""},
		{Or(Eq("n", 1), IsNull("n")), ""},
		{Ne("n", 1), ""},
		{Expr{}, ""},
	} {
		values, ok := must(Bind(c.e, example)).Equalities(0)
		if ok != (c.want != "") || ok && values.String() != c.want {
			t.Errorf("%s: got %v, %t", c.e, values, ok)
		}
	}
}

const storedExample = `{"op":"or","operands":[{"op":"in","field":[4,7],"type":"int8","not":true,"values":["1"]},` +
	`{"op":"is null","field":[2]},{"op":"^=","field":[3],"type":"string","values":["ww=="]}]}`

func TestStoredFilterFollowsIDs(t *testing.T) {
	stored := must(must(Bind(Or(Ne("s.a", 1), IsNull("f"), HasPrefix("t", "\xc3")), example)).MarshalJSON())
	if string(stored) != storedExample {
		t.Errorf("got %s", stored)
	}
	moved := must(example.Apply(schema.Rename([]string{"s", "a"}, "z"), schema.Move([]string{"s"}, "")))
	if got := must(Unmarshal(stored, moved)).Columns(); !slices.Equal(got, []int{0, 2, 3}) {
		t.Errorf("reads columns %v", got)
	}
	for _, change := range []schema.Change{schema.Drop([]string{"s", "a"}), schema.Widen([]string{"s", "a"}, arrow.PrimitiveTypes.Int16)} {
		if _, err := Unmarshal(stored, must(example.Apply(change))); err == nil {
			t.Errorf("took the filter after %v", change)
		}
	}
}

func FuzzUnmarshal(f *testing.F) {
	for _, seed := range []string{storedExample, "null", `{"op":"<","field":[2],"type":"float32","values":["NaN"]}`, `{"op":"in","field":[1],"type":"int8"}`} {
		f.Add([]byte(seed))
	}
	columns := exampleColumns()
	f.Fuzz(func(t *testing.T, data []byte) {
		b, err := Unmarshal(data, example)
		if err != nil {
			return
		}
		again := must(Unmarshal(must(b.MarshalJSON()), example))
		rows := must(b.Match(columns, 4))
		if !slices.Equal(rows, must(again.Match(columns, 4))) {
			t.Error("the filter changed in JSON")
		}
		if len(rows) > 0 && !b.MayMatch(func(int) (keys.Bounds, bool) { return keys.Bounds{Rows: 4, Nulls: 1}, true }) {
			t.Error("pruned by unknown bounds")
		}
	})
}

func BenchmarkMatch(b *testing.B) {
	const rows = 100_000
	s, many := schemaOf("n:int64,t:string,d:decimal(9,2)"), make([]any, 10_000)
	for i := range many {
		many[i] = i * 7
	}
	var columns []arrow.Array
	for i := range s.Len() {
		columns = append(columns, columnstest.ArrayWithNulls(columnstest.Rand(1), s.Field(i).Type, rows, 0.1))
	}
	for _, e := range []Expr{Eq("n", 5), Lt("n", 0), In("n", many...), Eq("t", "signed"), Gt("d", 19.99)} {
		bound := must(Bind(e, s))
		b.Run(fmt.Sprintf("%.12s", e), func(b *testing.B) {
			for b.Loop() {
				must(bound.Match(columns, rows))
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*rows), "ns/row")
		})
	}
}
