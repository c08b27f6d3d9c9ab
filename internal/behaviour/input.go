package behaviour

import (
	"errors"
	"fmt"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarn-table/tarn/table"
)

var errTest = errors.New("the test's own error")

// cutOff is input that fails after its batches.
type cutOff struct{ array.RecordReader }

func (cutOff) Err() error { return errTest }

var inputTests = []test{
	{"bad rows commit nothing", defaults, badRows},
	{"bad requests commit nothing", defaults, badRequests},
	{"bad specs create nothing", defaults, badSpecs},
	{"rejected rows are left out", everywhere, func(f *fixture) {
		f.create()
		var rejected []string
		opts := &table.WriteOptions{Reject: func(r table.Rejected) error {
			rejected = append(rejected, fmt.Sprintf("%d %s: %s", r.Err.Row, r.Err.Column, linesOf(r.Batch)[r.Index]))
			return nil
		}}
		columns := []string{"id:string", "version:uint64"}
		rows := func() array.RecordReader {
			return table.Batches(
				f.json(`{"id":"a","version":1}, {"version":2}, {"id":"c"}`, columns...),
				f.json(`{"id":"d","version":18446744073709551615}, {"id":"e","version":5}`, columns...))
		}
		equal(f, "puts", f.ok(f.table.Upsert(f.ctx, rows(), opts)).Puts, 2)
		f.same(rejected, "2 id: @2", "3 version: c", "4 version: d@18446744073709551615")
		f.want("a@1", "e@5")
		f.is(errorOf(f.table.Upsert(f.ctx, rows(), &table.WriteOptions{Reject: func(table.Rejected) error { return errTest }})), errTest)
		equal(f, "newest commit", f.snapshot().Number(), 1)
	}},
	{"a stream rejects each bad struct once", defaults, func(f *fixture) {
		f.create(withColumns("at:timestamp(ms,utc)"))
		type event struct {
			ID      *string
			Version int64
			At      time.Time
		}
		tooFine := hour(1).Add(time.Microsecond)
		events := []event{{new("a"), 1, tooFine}, {new("b"), 1, hour(1)}, {nil, 1, hour(1)}, {new("d"), 1, tooFine}, {new("e"), 1, hour(2)}}
		f.refused(errorOf(f.table.Upsert(f.ctx, table.Structs(events[3:]), nil)), "at", 1)
		var rejected []string
		stream := f.table.NewStream(f.ctx, nil)
		check(f, errorOf(stream.Write(f.ctx, table.Structs(events), &table.WriteOptions{Reject: func(r table.Rejected) error {
			rejected = append(rejected, fmt.Sprint(r.Err.Row, " ", r.Err.Column))
			return nil
		}})))
		check(f, stream.Close(f.ctx))
		f.same(rejected, "1 at", "3 id", "4 at")
		f.want("b@1 at=2024-05-01T01:00:00Z", "e@1 at=2024-05-01T02:00:00Z")
	}},
	{"what has ended says so", defaults, func(f *fixture) {
		f.create()
		s, rows, tx := f.snapshot(), f.script("k@1"), f.begin("k@1", nil)
		f.ok(tx.Commit(f.ctx))
		f.is(errorOf(tx.Commit(f.ctx)), table.ErrClosed)
		f.is(tx.Truncate(f.ctx), table.ErrClosed)
		check(f, f.table.Close(f.ctx))
		f.is(errorOf(f.table.Upsert(f.ctx, rows, nil)), table.ErrClosed)
		f.is(errorOf(s.Scan(f.ctx, nil)), table.ErrClosed)
	}},
}

func badRows(f *fixture) {
	f.create(withColumns("small:int8", "at:timestamp(ms,utc)", "s:struct<x:int32>"))
	files := f.files()
	for _, c := range []struct {
		column, value string
		name          string
		row           int64
	}{
		{"unknown:int64", `"unknown":1`, "unknown", 0},
		{"a:string", `"a":"1"`, "a", 0},
		{"a:float64", `"a":1.5`, "a", 0},
		{"small:int64", `"small":128`, "small", 3},
		{"at:timestamp(us,utc)", `"at":1001`, "at", 3},
		{"at:timestamp(ms)", `"at":1`, "at", 0},
		{"s:struct<x:int64>", `"s":{"x":3000000000}`, "s.x", 3},
		{"s:struct<y:int32>", `"s":{"y":1}`, "s.y", 0},
		{"_op:string", `"_op":"merge"`, table.OpColumn, 3},
	} {
		good := f.json(`{"id":"a","version":1}`, "id:string", "version:int64")
		bad := f.json(`{"id":"b","version":1}, {"id":"c","version":1,`+c.value+`}`, "id:string", "version:int64", c.column)
		f.refused(errorOf(f.table.Upsert(f.ctx, table.Batches(good, bad), nil)), c.name, c.row)
	}
	f.refused(errorOf(f.table.Upsert(f.ctx, f.script("k@1; j a=1"), nil)), "version", 2)
	f.refused(errorOf(f.table.Upsert(f.ctx, table.Batches(f.json(`{"version":1}`, "version:int64")), nil)), "id", 0)
	f.refused(errorOf(f.table.Upsert(f.ctx, nil, nil)), "", 0)
	f.is(errorOf(f.table.Upsert(f.ctx, cutOff{f.script("k@1")}, nil)), errTest)

	tx := f.begin("k@1", nil)
	f.refused(tx.Upsert(f.ctx, f.script("null@1"), nil), "id", 1)
	f.refused(errorOf(tx.Commit(f.ctx)), "id", 1)
	f.same(f.files(), files...)
}

func badRequests(f *fixture) {
	f.create(withColumns("at:timestamp(us,utc)"), func(s *table.Spec) { s.PartitionBy = []table.Partitioning{{Column: "at", Unit: table.Day}} })
	newest := f.write("k@1 at=2024-05-01T10:00:00Z").Number
	ctx, s := f.ctx, f.snapshot()
	in := func(change func(*table.Tx) error) error { return errorOf(f.table.Transact(ctx, change)) }
	alter := func(change table.SchemaChange) error {
		return in(func(tx *table.Tx) error { return tx.Alter(ctx, change) })
	}
	drop := func(where table.Filter) error {
		return in(func(tx *table.Tx) error { return tx.DropPartitions(ctx, where) })
	}
	set := func(column string, value any) error {
		return in(func(tx *table.Tx) error { return tx.UpdateWhere(ctx, table.Filter{}, map[string]any{column: value}) })
	}
	f.refused(alter(table.DropColumn("id")), "id", 0)
	f.refused(alter(table.DropColumn("version")), "version", 0)
	f.refused(alter(table.DropColumn("at")), "at", 0)
	f.refused(alter(table.WidenColumn("a", arrow.PrimitiveTypes.Int32)), "a", 0)
	f.refused(alter(table.AddColumn("a", arrow.PrimitiveTypes.Int32)), "a", 0)
	f.refused(set("id", "j"), "id", 0)
	f.refused(set("version", nil), "version", 0)
	f.refused(set("a", 1.5), "a", 0)
	f.refused(in(func(tx *table.Tx) error { return tx.DeleteWhere(ctx, table.And()) }), "", 0)
	f.refused(drop(table.Filter{}), "", 0)
	f.refused(drop(table.Eq("a", 1)), "a", 0)
	f.refused(drop(table.Lt("at", table.Text("2024-05-01T12:00:00Z"))), "", 0)
	f.refused(in(func(tx *table.Tx) error {
		return tx.Overwrite(ctx, table.IsNull("at"), f.script("j@1; i@1 at=2024-05-01T10:00:00Z"), nil)
	}), "at", 2)
	f.refused(in(func(tx *table.Tx) error { return tx.Retire("unknown") }), "", 0)
	f.refused(errorOf(s.Scan(ctx, &table.ScanOptions{Columns: []string{"unknown"}})), "unknown", 0)
	f.refused(errorOf(s.Scan(ctx, &table.ScanOptions{Where: table.Eq("a", true)})), "a", 0)
	f.refused(errorOf(s.Key("k", "j")), "", 0)
	f.refused(errorOf(f.table.Rebucket(ctx, table.Filter{}, 4)), "", 0)
	f.refused(errorOf(f.table.Reindex(ctx, table.BucketIndex)), "", 0)
	f.refused(errorOf(f.table.Pin(ctx, "", nil)), "", 0)
	f.is(errorOf(f.table.Unpin(ctx, "unknown")), table.ErrNoPin)
	f.is(errorOf(f.table.Restore(ctx, newest+1)), table.ErrNoCommit)
	f.is(errorOf(s.Changes(ctx, &table.ChangeOptions{After: newest + 1})), table.ErrNoCommit)
	equal(f, "newest commit", f.snapshot().Number(), newest)
}

func badSpecs(f *fixture) {
	for _, c := range []struct {
		column string
		change func(*table.Spec)
	}{
		{"", func(s *table.Spec) { s.Key = nil }},
		{"", func(s *table.Spec) { s.Schema = nil }},
		{"unknown", func(s *table.Spec) { s.Key = []string{"unknown"} }},
		{"real", func(s *table.Spec) { s.Key = []string{"real"} }},
		{"tags", func(s *table.Spec) { s.OrderBy = "tags" }},
		{"a", func(s *table.Spec) { s.PartitionBy = []table.Partitioning{{Column: "a", Unit: table.Day}} }},
		{"id", func(s *table.Spec) { s.ColumnGroups = []table.ColumnGroup{{OrderBy: "a", Columns: []string{"id"}}} }},
		{"", func(s *table.Spec) { partitioned(s); s.Index = table.BucketIndex }},
		{"", func(s *table.Spec) { s.Index = "unknown" }},
		{"", func(s *table.Spec) { s.Buckets = 4 }},
		{"", func(s *table.Spec) { s.Type = "unknown" }},
	} {
		spec := plainSpec()
		withColumns("real:float64", "tags:list<string>")(&spec)
		c.change(&spec)
		f.refused(errorOf(table.Create(f.ctx, f.location, spec, f.options())), c.column, 0)
	}
	f.is(errorOf(table.Open(f.ctx, f.location, f.options())), table.ErrNoTable)
	f.same(f.files())
}
