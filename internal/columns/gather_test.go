package columns

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/tarn-table/tarn/internal/columns/columnstest"
)

// cell is the model of a row: its text, by Arrow's own accessors.
func cell(a arrow.Array, row int) string {
	if a == nil || a.IsNull(row) {
		return "null"
	}
	var parts []string
	switch a := a.(type) {
	case array.ListLike:
		from, to := a.ValueOffsets(row)
		for i := from; i < to; i++ {
			parts = append(parts, cell(a.ListValues(), int(i)))
		}
	case *array.Struct:
		for i := range a.NumField() {
			parts = append(parts, cell(a.Field(i), row))
		}
	default:
		return fmt.Sprintf("%q", a.ValueStr(row))
	}
	return "[" + strings.Join(parts, ",") + "]"
}

func checkRows(t *testing.T, got arrow.Array, typ arrow.DataType, n int, want func(row int) string) {
	t.Helper()
	if got.Len() != n || !arrow.TypeEqual(got.DataType(), typ, arrow.CheckMetadata()) {
		t.Fatalf("got %d of %s, want %d of %s", got.Len(), got.DataType(), n, typ)
	}
	nulls := 0
	for row := range n {
		if cell(got, row) != want(row) {
			t.Fatalf("%s: row %d is %s, want %s", typ, row, cell(got, row), want(row))
		}
		if got.IsNull(row) {
			nulls++
		}
	}
	if got.NullN() != nulls {
		t.Fatalf("%s: null count is %d, want %d", typ, got.NullN(), nulls)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func randomPicks(r *rand.Rand, sources, rows, n, longestRun int) (picks []Pick) {
	for len(picks) < n {
		source, from := r.IntN(sources+1)-1, r.IntN(rows)
		for row, to := from, min(rows, from+1+r.IntN(longestRun)); row < to; row++ {
			picks = append(picks, Pick{int32(source), int32(row)})
		}
	}
	return picks
}

func TestGatherGivesThePickedRows(t *testing.T) {
	for seed, typ := range columnstest.Types() {
		r := columnstest.Rand(seed)
		sources := []arrow.Array{columnstest.Array(r, typ, 150), columnstest.Array(r, typ, 150), nil, columnstest.Array(r, typ, 150)}
		for _, longestRun := range []int{1, 3, 30, 150} {
			for _, n := range []int{0, 1, 64, 400} {
				picks := randomPicks(r, len(sources), 150, n, longestRun)
				checkRows(t, must(Gather(typ, sources, picks)), typ, len(picks), func(row int) string {
					if picks[row].Source < 0 {
						return "null"
					}
					return cell(sources[picks[row].Source], int(picks[row].Row))
				})
			}
		}
	}
}

func TestTakeConcatSliceAndNulls(t *testing.T) {
	for seed, typ := range columnstest.Types() {
		r := columnstest.Rand(seed)
		column := columnstest.Array(r, typ, 100)
		same := func(row int) string { return cell(column, row) }
		cut := r.IntN(101)
		head, tail := Slice(column, 0, cut), Slice(column, cut, 100)
		checkRows(t, tail, typ, 100-cut, func(row int) string { return same(cut + row) })
		checkRows(t, must(Concat(typ, []arrow.Array{head, nil, Nulls(typ, 0), tail})), typ, 100, same)
		checkRows(t, must(Concat(typ, nil)), typ, 0, same)
		checkRows(t, Nulls(typ, 9), typ, 9, func(int) string { return "null" })
		checkRows(t, must(Take(column, []int32{99, -1, 0})), typ, 3, func(row int) string { return []string{same(99), "null", same(0)}[row] })
		if sum := Size(head) + Size(tail); math.Abs(float64(sum-Size(column))) > 32+float64(sum)/10 {
			t.Errorf("%s: the parts have %d bytes and the whole %d", typ, sum, Size(column))
		}
	}
}

func TestEqualAgreesWithTheModel(t *testing.T) {
	for seed, typ := range columnstest.Types() {
		a := columnstest.ArrayWithNulls(columnstest.Rand(seed), typ, 20, 0.2)
		b := must(Concat(typ, []arrow.Array{a}))
		for i := range 20 {
			for j := range 20 {
				if Equal(a, i, b, j) != (cell(a, i) == cell(b, j)) {
					t.Fatalf("%s: wrong about %s and %s", typ, cell(a, i), cell(b, j))
				}
			}
		}
		if allocs := testing.AllocsPerRun(5, func() { Equal(a, 3, b, 3) }); allocs > 0 {
			t.Errorf("%s: %v allocations", typ, allocs)
		}
	}
}

func TestBadPicksAreErrors(t *testing.T) {
	column := RepeatBytes([]byte("ab"), 3)
	for _, pick := range []Pick{{0, 3}, {0, -1}, {1, 0}, {-2, 0}} {
		for _, picks := range [][]Pick{{pick}, append(make([]Pick, 50), pick)} {
			if _, err := Gather(column.DataType(), []arrow.Array{column}, picks); err == nil {
				t.Errorf("pick %v among %d was accepted", pick, len(picks))
			}
		}
	}
	if _, err := Concat(arrow.PrimitiveTypes.Int64, []arrow.Array{column}); err == nil {
		t.Error("a source of another type was accepted")
	}
	if _, err := Take(RepeatBytes(make([]byte, 1<<20), 1), make([]int32, 2048)); !errors.Is(err, errTooLarge) {
		t.Errorf("a result of 2 GiB gave %v", err)
	}
}

func TestInputsAreNotRetained(t *testing.T) {
	mem := memory.NewCheckedAllocator(memory.DefaultAllocator)
	typ := arrow.StructOf(arrow.Field{Name: "a", Type: arrow.ListOf(arrow.BinaryTypes.String), Nullable: true})
	column, _, err := array.FromJSON(mem, typ, strings.NewReader(`[{"a":["x",null]},null,{"a":["yz"]}]`))
	if err != nil {
		t.Fatal(err)
	}
	taken := must(Take(Slice(column, 1, 3), []int32{1}))
	Encode(nil, column)
	column.Release()
	mem.AssertSize(t, 0)
	checkRows(t, taken, typ, 1, func(int) string { return `[["yz"]]` })
}

func BenchmarkGather(b *testing.B) {
	const n = 1 << 20
	r := columnstest.Rand(1)
	shuffled, merged := make([]Pick, n), make([]Pick, n)
	for i, row := range r.Perm(n) {
		shuffled[i], merged[i] = Pick{0, int32(row)}, Pick{0, int32(i)}
		if row%100 == 0 {
			merged[i] = Pick{1, int32(row)}
		}
	}
	short := array.NewStringBuilder(memory.DefaultAllocator)
	for range n {
		short.Append("delivering"[:5+r.IntN(6)])
	}
	for _, c := range []struct {
		name   string
		column arrow.Array
	}{
		{"int64", columnstest.ArrayWithNulls(r, arrow.PrimitiveTypes.Int64, n, 0)},
		{"bool", columnstest.ArrayWithNulls(r, arrow.FixedWidthTypes.Boolean, n, 0)},
		{"short", short.NewArray()},
		{"36bytes", RepeatBytes(make([]byte, 36), n)},
	} {
		for name, plan := range map[string]*Plan{"shuffled": NewPlan(shuffled), "merged": NewPlan(merged)} {
			b.Run(c.name+"/"+name, func(b *testing.B) {
				for b.Loop() {
					must(plan.Gather(c.column.DataType(), []arrow.Array{c.column, c.column}))
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N)/n, "ns/row")
			})
		}
	}
}
