package workload

import (
	"maps"
	"math"
	"regexp"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

func columnOf(batch arrow.RecordBatch, name string) arrow.Array {
	return batch.Column(batch.Schema().FieldIndices(name)[0])
}

func TestReferenceColumnsFollowTheirDistributions(t *testing.T) {
	const rows = 50_000
	batch := Reference.Range(0, rows)
	if got := batch.NumCols(); got != 12 {
		t.Fatalf("%d columns", got)
	}
	for name, want := range map[string]int{"id": rows, "version": 1, "origin": 400, "destination": 400, "state": 6, "pieces": 8} {
		distinct, column := map[string]bool{}, columnOf(batch, name)
		for i := range rows {
			distinct[column.ValueStr(i)] = true
		}
		if len(distinct) != want {
			t.Errorf("%s has %d distinct values, want %d", name, len(distinct), want)
		}
	}
	var weight, share float64
	for i := range rows {
		weight += columnOf(batch, "weight").(*array.Float64).Value(i) / rows
		if columnOf(batch, "insured").(*array.Boolean).Value(i) {
			share += 1.0 / rows
		}
	}
	if math.Abs(weight-3) > 0.05 || math.Abs(share-0.2) > 0.01 {
		t.Errorf("mean weight %v and insured share %v, want 3 and 0.2", weight, share)
	}
	if id := columnOf(batch, "id").ValueStr(7); !regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`).MatchString(id) {
		t.Errorf("key %q is no UUID", id)
	}
	if got := (Shape{Keys: UUID, Width: Wide}).Schema().NumFields(); got != 100 {
		t.Errorf("the wide shape has %d columns", got)
	}
}

func TestOrderedKeysAscend(t *testing.T) {
	const first, end = 9_999_999_000, 10_000_000_000
	gaps := Shape{Keys: Gapped, Width: Narrow}.Range(first, end).Column(0).(*array.Int64)
	text := Shape{Keys: TimeOrdered, Width: Narrow}.Range(first, end).Column(0).(*array.String)
	for i := 1; i < end-first; i++ {
		if gap := gaps.Value(i) - gaps.Value(i-1); gap < 1 || gap > 7 || text.Value(i) <= text.Value(i-1) {
			t.Fatalf("row %d: gap %d, %s after %s", i, gap, text.Value(i), text.Value(i-1))
		}
	}
}

func TestShuffleIsAPermutation(t *testing.T) {
	for _, size := range []int64{1, 2, 3, 16, 17, 1000} {
		order := Shuffle{Size: size, Seed: 3}.Range(0, size)
		slices.Sort(order)
		for i, got := range order {
			if got != int64(i) {
				t.Fatalf("size %d: %d is missing", size, i)
			}
		}
	}
}

func TestBatchesHaveDistinctKeysAndAFifthOfInserts(t *testing.T) {
	const known = 100_000
	for _, pick := range []Pick{Uniform, Skewed, Recent} {
		ids := slices.Compact(slices.Sorted(slices.Values(Choose(Mix{Upsert, pick, 1000}, known, 1))))
		if len(ids) != 1000 || ids[799] >= known || ids[800] != known || (ids[0] >= known*0.98) != (pick == Recent) {
			t.Errorf("%s: %d rows, from %d, with %d and %d around the first insert", pick, len(ids), ids[0], ids[799], ids[800])
		}
	}
}

func TestDigestSeesEveryCell(t *testing.T) {
	before, after := Reference.Range(0, 60), Reference.Rows(Shuffle{Size: 1000}.Range(0, 60), 1)
	for i := range before.Columns() {
		changed, err := before.SetColumn(i, after.Column(i))
		if err != nil || DigestOf(changed) == DigestOf(before) {
			t.Errorf("a change of %s went unseen (%v)", before.ColumnName(i), err)
		}
	}
	if DigestOf(before.NewSlice(2, 60)).Plus(DigestOf(before.NewSlice(0, 2))) != DigestOf(before) {
		t.Error("the digests of the parts do not add up")
	}
}

func TestLoadedIsTheDigestOfTheRows(t *testing.T) {
	for _, shape := range []Shape{Reference, {Keys: Gapped, Width: Narrow}, {Keys: Gapped, Width: Narrow, Span: 7000}} {
		if got, want := shape.Loaded(20_000), DigestOf(shape.Range(0, 20_000)); got != want {
			t.Errorf("%v: got %v, want %v", shape, got, want)
		}
	}
}

func TestModelAgreesWithAMapOfItsBatches(t *testing.T) {
	shape := Shape{Keys: Composite, Width: Waybill, Origins: 10}
	apply := func(rows map[string]map[string]string, batch arrow.RecordBatch, op Op) {
		for i := range int(batch.NumRows()) {
			key := batch.Column(0).ValueStr(i) + batch.Column(1).ValueStr(i)
			if rows[key] == nil {
				rows[key] = map[string]string{}
			}
			for c, column := range batch.Columns() {
				rows[key][batch.ColumnName(c)] = column.ValueStr(i)
			}
			if op == Delete {
				delete(rows, key)
			}
		}
	}
	model, want, got := NewModel(shape, 500), map[string]map[string]string{}, map[string]map[string]string{}
	apply(want, shape.Range(0, 500), Upsert)
	for _, op := range []Op{Upsert, Patch, Update, Patch, Delete, Upsert, Delete} {
		apply(want, model.Next(Mix{op, Uniform, 100}), op)
	}
	all := model.Sample(model.Known())
	apply(got, all, Upsert)
	if !maps.EqualFunc(got, want, maps.Equal) {
		t.Errorf("the model's %d rows differ from the map's %d", len(got), len(want))
	}
	if got, want := model.Digest(shape.Loaded(500)), DigestOf(all); got != want {
		t.Errorf("digest is %v, want %v", got, want)
	}
}

func BenchmarkGenerate(b *testing.B) {
	for _, shape := range []Shape{Reference, {Keys: Gapped, Width: Narrow}} {
		b.Run(shape.String(), func(b *testing.B) {
			for b.Loop() {
				shape.Range(0, chunkRows)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N)/chunkRows, "ns/row")
		})
	}
}
