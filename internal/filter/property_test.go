package filter

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarn-table/tarn/internal/columns/columnstest"
	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/internal/schema"
)

// sample is random rows of columns a, b and s, a struct of one field f.
type sample struct {
	r       *rand.Rand
	schema  *schema.Schema
	columns []arrow.Array
	rows    int
	types   map[string]arrow.DataType
	model   modelRows
}

func newSample(seed int) *sample {
	r, flat := columnstest.Rand(seed), columnstest.FlatTypes()
	s := &sample{r: r, rows: 1 + r.IntN(140), model: modelRows{}, types: map[string]arrow.DataType{
		"a": flat[seed%len(flat)], "b": flat[r.IntN(len(flat))], "s.f": flat[r.IntN(len(flat))],
	}}
	s.schema = must(schema.New(arrow.NewSchema([]arrow.Field{
		{Name: "a", Type: s.types["a"]}, {Name: "b", Type: s.types["b"]},
		{Name: "s", Type: arrow.StructOf(arrow.Field{Name: "f", Type: s.types["s.f"]})},
	}, nil), nil))
	s.columns = columnstest.Batch(r, s.schema.Arrow(), s.rows).Columns()
	for row := range s.rows {
		var inner any
		if s.columns[2].IsValid(row) {
			inner = modelCell(s.columns[2].(*array.Struct).Field(0), row)
		}
		s.model["a"] = append(s.model["a"], modelCell(s.columns[0], row))
		s.model["b"] = append(s.model["b"], modelCell(s.columns[1], row))
		s.model["s.f"] = append(s.model["s.f"], inner)
	}
	return s
}

func (s *sample) expr(depth int) Expr {
	r := s.r
	if depth > 0 && r.IntN(3) > 0 {
		operands := make([]Expr, r.IntN(4))
		for i := range operands {
			operands[i] = s.expr(depth - 1)
		}
		return []Expr{And(operands...), Or(operands...), Not(s.expr(depth - 1))}[r.IntN(3)]
	}
	name := []string{"a", "a", "a", "b", "s.f"}[r.IntN(5)]
	value := func() any { return literalNear(r, s.types[name], s.model[name][r.IntN(s.rows)]) }
	switch kind := r.IntN(10); {
	case kind == 0:
		return IsNull(name)
	case kind < 3:
		values := make([]any, r.IntN(3)*r.IntN(15))
		for i := range values {
			values[i] = value()
		}
		return In(name, values...)
	case kind < 5 && s.types[name].ID() != arrow.EXTENSION:
		if text, ok := value().([]byte); ok {
			return HasPrefix(name, string(text[:r.IntN(len(text)+1)]))
		}
	}
	return []func(string, any) Expr{Eq, Ne, Lt, Le, Gt, Ge}[r.IntN(6)](name, value())
}

// bounds summarises some rows of a flat column, now and then loosely.
func (s *sample) bounds(column, from, to int) (keys.Bounds, bool) {
	values := must(keys.Values(s.columns[column]))
	b := keys.Bounds{Rows: int64(to - from), MaybeNaN: s.r.IntN(8) == 0}
	for row := from; row < to; row++ {
		cell, value := s.model[s.schema.Field(column).Name][row], values.At(row)
		switch f, _ := cell.(float64); {
		case cell == nil:
			b.Nulls++
		case math.IsNaN(f):
			b.MaybeNaN = true
		case !b.Known:
			b.Min, b.Max, b.Known = value, value, true
		case bytes.Compare(value, b.Min) < 0:
			b.Min = value
		case bytes.Compare(value, b.Max) > 0:
			b.Max = value
		}
	}
	if s.r.IntN(8) == 0 {
		b.Min, b.Max = b.Min[:s.r.IntN(len(b.Min)+1)], append(slices.Clone(b.Max), 0)
	}
	return b, s.r.IntN(20) > 0
}

func TestBoundAgreesWithTheModel(t *testing.T) {
	var empty, pruned, limited int
	for seed := range 280 {
		s := newSample(seed)
		for range 15 {
			e := s.expr(s.r.IntN(4))
			var want []int32
			for row := range s.rows {
				if s.model.evaluate(e, row) == yes {
					want = append(want, int32(row))
				}
			}
			bound := must(Bind(e, s.schema))
			for _, b := range []*Bound{bound, must(Unmarshal(must(bound.MarshalJSON()), s.schema))} {
				read := make([]arrow.Array, len(s.columns))
				for _, i := range b.Columns() {
					read[i] = s.columns[i]
				}
				if got := must(b.Match(read, s.rows)); !slices.Equal(got, want) {
					t.Fatalf("seed %d, %v: %s matched %v, want %v", seed, s.types, e, got, want)
				}
			}
			for from, to := 0, 0; from < s.rows; from = to {
				to = min(from+1+s.r.IntN(5), s.rows)
				matches := slices.ContainsFunc(want, func(row int32) bool { return from <= int(row) && int(row) < to })
				may := bound.MayMatch(func(column int) (keys.Bounds, bool) { return s.bounds(column, from, to) })
				if matches && !may {
					t.Fatalf("seed %d, %v: %s pruned rows %d to %d", seed, s.types, e, from, to)
				}
				empty, pruned = empty+int(bit(!matches)), pruned+int(bit(!may))
			}
			if values, ok := bound.Equalities(0); ok {
				for _, row := range want {
					limited++
					found := false
					for i := range values.Len() {
						found = found || compareModels(opEq, s.model["a"][row], modelCell(values, i)) == yes
					}
					if !found {
						t.Fatalf("seed %d: %s matches row %d, which is not among %v", seed, e, row, values)
					}
				}
			}
		}
	}
	if pruned < empty/2 || limited == 0 {
		t.Errorf("pruned %d of %d ranges without a match, and limited %d rows", pruned, empty, limited)
	}
}
