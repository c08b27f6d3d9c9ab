package table_test

import (
	"maps"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/tarn-table/tarn/compaction"
	"github.com/tarn-table/tarn/table"
)

type pallet struct {
	ID      string
	Version int64
	Label   table.Opt[string]
	Weight  table.Opt[int64]
}

// The model tests keep to small batches. These are long enough to be sorted and
// decoded on several goroutines, and for a scan to put off their columns.
func TestLongLogsMergeLikeShortOnes(t *testing.T) {
	const keys = 60_000
	ctx, r := t.Context(), rand.New(rand.NewPCG(5, 7))
	schema, err := table.SchemaOf[pallet]()
	succeed(t, err)
	tbl, err := table.Create(ctx, t.TempDir(), table.Spec{Schema: schema, Key: []string{"id"}, OrderBy: "version"}, &table.Options{Workers: 3, Maintenance: table.Manual})
	succeed(t, err)
	defer tbl.Close(ctx)
	want := map[string]pallet{}
	check := func(after string) {
		t.Helper()
		got, rows := map[string]pallet{}, 0
		for row, err := range table.Scan[pallet](ctx, newest(t, tbl), nil) {
			succeed(t, err)
			got[row.ID], rows = row, rows+1
		}
		if rows != len(want) || !maps.Equal(got, want) {
			t.Fatalf("after %s, the scan's %d rows are not the %d that were written", after, rows, len(want))
		}
	}
	write := func(what string, rows int, version func() int64, partial bool) {
		t.Helper()
		before, batch := maps.Clone(want), make([]pallet, rows)
		for i, id := range r.Perm(keys)[:rows] {
			row := pallet{ID: strconv.Itoa(id * 7919), Version: version(), Label: table.Set(strconv.FormatUint(r.Uint64()>>r.IntN(64), 36)), Weight: table.Set(r.Int64())}
			if id%9 == 0 {
				row.Weight = table.Null[int64]()
			}
			batch[i] = row
			old, stored := want[row.ID]
			// Only some windows of a scan have a partial put.
			if partial && stored && row.ID < "2" {
				batch[i].Label, row.Label = table.Opt[string]{}, old.Label
			}
			if !stored || row.Version >= old.Version {
				want[row.ID] = row
			}
		}
		commit, err := tbl.Upsert(ctx, table.Structs(batch), nil)
		succeed(t, err)
		check(what)
		for change, err := range table.Changes[pallet](ctx, newest(t, tbl), &table.ChangeOptions{After: commit.Number - 1}) {
			succeed(t, err)
			before[change.Row.ID] = change.Row
		}
		if !maps.Equal(before, want) {
			t.Fatalf("the changes of %s do not lead to the table", what)
		}
	}
	compact := func(what string, action compaction.Action) {
		t.Helper()
		succeed(t, errorOf(tbl.Compact(ctx, &table.CompactOptions{Strategy: compaction.All(action)})))
		check(what)
	}
	write("the load", 45_000, func() int64 { return 1 }, false)
	write("newer rows", 40_000, func() int64 { return 2 }, false)
	write("rows of any age", 20_000, func() int64 { return r.Int64N(4) }, false)
	compact("a fold", compaction.Fold)
	write("a short batch", 300, func() int64 { return 4 }, false)
	write("partial puts", 20_000, func() int64 { return r.Int64N(6) }, true)
	compact("merging the logs", compaction.MergeLogs)
	compact("a full compaction", compaction.Full)
}
