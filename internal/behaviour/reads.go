package behaviour

import (
	"fmt"
	"reflect"
	"time"

	"github.com/tarn-table/tarn/compaction"
	"github.com/tarn-table/tarn/table"
)

var readTests = []test{
	{"structs go in and come out", defaults, structsRoundTrip},
	{"a read-optimized scan sees only bases", defaults, func(f *fixture) {
		f.create()
		f.write("k@1; j@1", "k@2; delete j@2; i@2")
		bases := func() []string { return f.lines(f.snapshot().Scan(f.ctx, &table.ScanOptions{ReadOptimized: true})) }
		f.same(bases(), "k@1", "j@1")
		f.compact(compaction.Fold)
		f.same(bases(), "k@1", "j@1")
		f.compact(compaction.Full)
		f.same(bases(), "k@2", "i@2")
	}},
	{"copy-on-write leaves no log", defaults, func(f *fixture) {
		f.kind = table.CopyOnWrite
		f.create()
		f.write("k@1; j@1", "k@2; delete j@2")
		equal(f, "logs", f.snapshot().Info().Logs, 0)
		f.same(f.lines(f.snapshot().Scan(f.ctx, &table.ScanOptions{ReadOptimized: true})), "k@2")
	}},
	{"time travel by commit, time and pin", defaults, func(f *fixture) {
		f.create()
		first := f.write("k@1")
		f.ok(f.table.Pin(f.ctx, "first", nil))
		second := f.write("k@2")
		at := func(opts table.SnapshotOptions) []string {
			s, err := f.open().Snapshot(f.ctx, &opts)
			check(f, err)
			return f.lines(s.Scan(f.ctx, nil))
		}
		f.same(at(table.SnapshotOptions{Commit: table.Set(first.Number)}), "k@1")
		f.same(at(table.SnapshotOptions{Commit: table.Set[int64](0)}))
		f.same(at(table.SnapshotOptions{Time: second.Time}), "k@2")
		if second.Time.After(first.Time) {
			f.same(at(table.SnapshotOptions{Time: first.Time}), "k@1")
		}
		f.is(errorOf(f.table.Snapshot(f.ctx, &table.SnapshotOptions{Time: hour(0)})), table.ErrNoCommit)
		f.compact(compaction.Full)
		f.clean()
		f.same(at(table.SnapshotOptions{Pin: "first"}), "k@1")
		f.ok(f.table.Unpin(f.ctx, "first"))
		f.is(errorOf(f.table.Snapshot(f.ctx, &table.SnapshotOptions{Pin: "first"})), table.ErrNoPin)
	}},
	{"a table knows its spec", defaults, func(f *fixture) {
		by, err := table.ParsePartitioning("day(at)")
		check(f, err)
		want := table.Spec{
			Key: []string{"p", "id"}, OrderBy: "version", ColumnGroups: []table.ColumnGroup{{OrderBy: "a", Columns: []string{"a", "b"}}},
			PartitionBy: []table.Partitioning{{Column: "at", Unit: table.Day}}, KeyScope: table.PartitionScope,
			Index: table.BucketIndex, Buckets: 3, BucketRules: []table.BucketRule{{Pattern: "*2024*", Buckets: 5}}, Type: table.CopyOnWrite,
			Sources: []string{"orders"}, EventTime: "at", GroupBytes: 1000, Retain: table.Retention{Age: time.Hour, Commits: 9},
		}
		f.create(withColumns("at:date"), func(s *table.Spec) { want.Schema = s.Schema; *s = want })
		f.table = f.open()
		got := f.snapshot().Spec()
		if got.Schema = want.Schema; !reflect.DeepEqual(got, want) || by != want.PartitionBy[0] {
			f.Errorf("got %+v, and %v parsed; want %+v", got, by, want)
		}
		equal(f, "key", fmt.Sprint(f.snapshot().KeyColumns()), "[p id at]")
	}},
	{"commits describe themselves", defaults, func(f *fixture) {
		f.create()
		f.table = f.open(func(o *table.Options) { o.Writer = "loader" })
		written := f.write("k@1; k@0; delete j@1")
		f.clean()
		var lines []string
		for c, err := range f.open().Timeline(f.ctx, -1) {
			check(f, err)
			lines = append(lines, fmt.Sprint(c.Number, " ", c.Operation, " ", c.Writer, " ", c.Puts, c.Deletes, c.Bytes > 0, c.ID == written.ID))
		}
		f.same(lines, "0 create  0 0 false false", "1 upsert loader 2 1 true true", "2 clean loader 0 0 false false")
	}},
	{"a scan says how it pruned", defaults, func(f *fixture) {
		f.create(partitioned, groupsOf(10_000))
		rows := items(0, 4000, 1)
		for i := range rows {
			rows[i].P = fmt.Sprint(i % 2)
		}
		f.upsert(table.Structs(rows))
		f.ok(f.table.Cluster(f.ctx, &table.ClusterOptions{By: []string{"a"}}))
		stats := func(where table.Filter, want int) table.ScanStats {
			rows, err := f.snapshot().Scan(f.ctx, &table.ScanOptions{Where: where})
			equal(f, "rows", len(f.lines(rows, err)), want)
			return rows.Stats()
		}
		if s := stats(table.And(table.Eq("p", "1"), table.Lt("a", 20)), 10); s.PrunedByPartition == 0 || s.PrunedByPartition+s.PrunedByStatistics != s.Groups-1 {
			f.Errorf("a narrow range of one partition gave %+v", s)
		}
		if s := stats(table.Eq("id", scattered(5)), 1); s.PrunedByIndex == 0 || s.FilesRead != 1 {
			f.Errorf("one key gave %+v", s)
		}
	}},
}

func structsRoundTrip(f *fixture) {
	type stop struct {
		City string
		At   time.Time
	}
	type waybill struct {
		ID      string
		Version int64
		State   table.Opt[string]
		Weight  table.Opt[float64]
		Stops   []stop
	}
	schema, err := table.SchemaOf[waybill]()
	check(f, err)
	f.create(func(s *table.Spec) { s.Schema = schema })
	same := func(got, want any) {
		f.Helper()
		if !reflect.DeepEqual(got, want) {
			f.Fatalf("got %+v, want %+v", got, want)
		}
	}
	first := waybill{"w", 1, table.Set("sent"), table.Set(1.5), []stop{{"Oslo", hour(3)}}}
	gone := waybill{"x", 1, table.Set("lost"), table.Set(2.0), first.Stops}
	start := f.upsert(table.Structs([]waybill{first, gone})).Number
	f.upsert(table.Structs([]waybill{{ID: "w", Version: 2, State: table.Null[string](), Stops: first.Stops}}))
	f.ok(f.table.Delete(f.ctx, table.Structs([]struct{ ID string }{{"x"}}), nil))
	s, second := f.snapshot(), waybill{"w", 2, table.Null[string](), table.Set(1.5), first.Stops}

	got, found, err := table.Get[waybill](f.ctx, s, "w")
	same([]any{got, found, err}, []any{second, true, nil})
	got, found, err = table.Get[waybill](f.ctx, s, "x")
	same([]any{got, found, err}, []any{waybill{}, false, nil})
	var weights []float64
	for row, err := range table.Scan[struct{ Weight float64 }](f.ctx, s, nil) {
		check(f, err)
		weights = append(weights, row.Weight)
	}
	same(weights, []float64{1.5})
	changes := map[string]table.Change[waybill]{}
	for change, err := range table.Changes[waybill](f.ctx, s, &table.ChangeOptions{After: start, Before: true}) {
		check(f, err)
		changes[change.Row.ID] = change
	}
	same(changes["w"], table.Change[waybill]{Row: second, Before: &first})
	same([]any{len(changes), changes["x"].Deleted, changes["x"].Before}, []any{2, true, &gone})
	f.refused(lastError(table.Scan[struct{ Unknown int }](f.ctx, s, nil)), "unknown", 0)
}
