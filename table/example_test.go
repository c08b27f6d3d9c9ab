package table_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/compaction"
	"github.com/tarn-table/tarn/table"
)

type Waybill struct {
	ID      string
	Version int64
	City    table.Opt[string]
	State   table.Opt[string]
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// exampleTable returns a table whose commit 1 put two waybills.
func exampleTable() (_ context.Context, _ *table.Table, remove func()) {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "waybills")
	must(err)
	schema, err := table.SchemaOf[Waybill]()
	must(err)
	t, err := table.Create(ctx, dir, table.Spec{Schema: schema, Key: []string{"id"}, OrderBy: "version"}, nil)
	must(err)
	_, err = t.Upsert(ctx, table.Structs([]Waybill{
		{ID: "SF1", Version: 1, City: table.Set("Oslo"), State: table.Set("created")},
		{ID: "SF2", Version: 1, City: table.Set("Lima"), State: table.Set("lost")},
	}), nil)
	must(err)
	return ctx, t, func() { must(errors.Join(t.Close(ctx), os.RemoveAll(dir))) }
}

func newestOf(ctx context.Context, t *table.Table) *table.Snapshot {
	snap, err := t.Snapshot(ctx, nil)
	must(err)
	return snap
}

func printRowCount(ctx context.Context, t *table.Table) {
	rows, err := newestOf(ctx, t).Count(ctx)
	must(err)
	fmt.Println(rows, "rows")
}

func ExampleCreate() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "waybills")
	must(err)
	defer os.RemoveAll(dir)

	schema, err := table.SchemaOf[Waybill]()
	must(err)
	t, err := table.Create(ctx, dir, table.Spec{
		Schema:      schema,
		Key:         []string{"id"},
		OrderBy:     "version",
		PartitionBy: []table.Partitioning{{Column: "city"}},
	}, nil)
	must(err)
	defer t.Close(ctx)

	fmt.Println(newestOf(ctx, t).Spec().Index)
	// Output: record
}

func ExampleOpen() {
	ctx, t, remove := exampleTable()
	defer remove()

	other, err := table.Open(ctx, t.Location(), &table.Options{Budget: table.NewBudget(256 << 20)})
	must(err)
	defer other.Close(ctx)
	printRowCount(ctx, other)
	// Output: 2 rows
}

func ExampleTable_Upsert() {
	ctx, t, remove := exampleTable()
	defer remove()

	commit, err := t.Upsert(ctx, table.Structs([]Waybill{
		{ID: "SF1", Version: 2, State: table.Set("signed")}, // keeps its city
		{ID: "SF9", Version: 1, City: table.Set("Oslo"), State: table.Null[string]()},
	}), nil)
	must(err)
	fmt.Println("commit", commit.Number, "has", commit.Puts, "puts")
	// Output: commit 2 has 2 puts
}

func ExampleTable_Upsert_exactlyOnce() {
	ctx, t, remove := exampleTable()
	defer remove()

	rows := []Waybill{{ID: "SF3", Version: 1}}
	for range 2 {
		commit, err := t.Upsert(ctx, table.Structs(rows), &table.WriteOptions{
			Progress: []table.Progress{{Source: "scans/0", Offset: table.Set[int64](7)}},
		})
		must(err)
		fmt.Println("skipped:", commit.Skipped)
	}
	// Output:
	// skipped: false
	// skipped: true
}

func ExampleTable_Delete() {
	ctx, t, remove := exampleTable()
	defer remove()

	_, err := t.Delete(ctx, table.Structs([]Waybill{{ID: "SF1", Version: 10}}), nil)
	must(err)
	// The tombstone keeps an older put from bringing the row back.
	_, err = t.Upsert(ctx, table.Structs([]Waybill{{ID: "SF1", Version: 9}}), nil)
	must(err)
	printRowCount(ctx, t)
	// Output: 1 rows
}

func ExampleTable_Transact() {
	ctx, t, remove := exampleTable()
	defer remove()

	commit, err := t.Transact(ctx, func(tx *table.Tx) error {
		return errors.Join(
			tx.Alter(ctx, table.AddColumn("fee", arrow.PrimitiveTypes.Int64)),
			tx.UpdateWhere(ctx, table.Eq("city", "Oslo"), map[string]any{"fee": 1200}),
			tx.DeleteWhere(ctx, table.Eq("state", "lost")),
		)
	})
	must(err)
	fmt.Println(commit.Operation, commit.Puts, commit.Deletes)
	// Output: alter+update+delete 1 1
}

func ExampleTable_NewStream() {
	ctx, t, remove := exampleTable()
	defer remove()
	rows := []Waybill{{ID: "SF3", Version: 1}}

	stream := t.NewStream(ctx, &table.StreamOptions{Interval: 100 * time.Millisecond})
	ack, err := stream.Write(ctx, table.Structs(rows), nil)
	must(err)
	commit, err := ack.Wait(ctx) // durable from here on
	must(err)
	must(stream.Close(ctx))
	fmt.Println("commit", commit.Number)
	// Output: commit 2
}

func ExampleSnapshot_Scan() {
	ctx, t, remove := exampleTable()
	defer remove()
	snap := newestOf(ctx, t)

	rows, err := snap.Scan(ctx, &table.ScanOptions{
		Columns: []string{"id", "state"},
		Where:   table.And(table.Eq("city", "Oslo"), table.Ge("version", 1)),
	})
	must(err)
	for batch, err := range rows.All() {
		must(err)
		fmt.Println(batch.NumRows(), "rows")
	}
	// Output: 1 rows
}

func ExampleScan() {
	ctx, t, remove := exampleTable()
	defer remove()

	for w, err := range table.Scan[Waybill](ctx, newestOf(ctx, t), &table.ScanOptions{Where: table.Eq("state", "lost")}) {
		must(err)
		fmt.Println(w.ID)
	}
	// Output: SF2
}

func ExampleGet() {
	ctx, t, remove := exampleTable()
	defer remove()
	snap := newestOf(ctx, t)

	w, found, err := table.Get[Waybill](ctx, snap, "SF1")
	must(err)
	city, _ := w.City.Get()
	fmt.Println(found, city)
	// Output: true Oslo
}

func ExampleChanges() {
	ctx, t, remove := exampleTable()
	defer remove()
	_, err := t.Delete(ctx, table.Structs([]Waybill{{ID: "SF2", Version: 2}}), nil)
	must(err)
	snap := newestOf(ctx, t)

	for change, err := range table.Changes[Waybill](ctx, snap, &table.ChangeOptions{After: 1}) {
		must(err)
		fmt.Println(change.Row.ID, "deleted:", change.Deleted)
	}
	// Output: SF2 deleted: true
}

func ExampleTable_Follow() {
	ctx, t, remove := exampleTable()
	defer remove()
	dir, err := os.MkdirTemp("", "replica")
	must(err)
	defer os.RemoveAll(dir)
	replica, err := table.Create(ctx, dir, newestOf(ctx, t).Spec(), nil)
	must(err)
	defer replica.Close(ctx)

	for step, err := range t.Follow(ctx, &table.FollowOptions{Cursor: "copy", StopAtHead: true}) {
		must(err)
		_, err = replica.Pull(ctx, step.Snapshot, nil)
		must(err)
	}
	printRowCount(ctx, replica)
	// Output: 2 rows
}

func ExampleTable_Wait() {
	ctx, t, remove := exampleTable()
	defer remove()
	midnight := time.Date(2026, 5, 2, 0, 0, 0, 0, time.UTC)
	_, err := t.Transact(ctx, func(tx *table.Tx) error {
		return tx.Advance(table.Progress{Source: "scans", Watermark: midnight})
	})
	must(err)

	snap, err := t.Wait(ctx, midnight)
	must(err)
	fmt.Println("complete at commit", snap.Number())
	// Output: complete at commit 2
}

func ExampleTable_Compact() {
	ctx, t, remove := exampleTable()
	defer remove()
	_, err := t.Upsert(ctx, table.Structs([]Waybill{{ID: "SF1", Version: 2}}), nil)
	must(err)

	_, err = t.Compact(ctx, &table.CompactOptions{Strategy: compaction.All(compaction.Fold)})
	must(err)
	info := newestOf(ctx, t).Info()
	fmt.Println(info.Logs, "logs,", info.Folds, "fold")
	// Output: 0 logs, 1 fold
}

func ExampleTable_Restore() {
	ctx, t, remove := exampleTable()
	defer remove()
	_, err := t.Transact(ctx, func(tx *table.Tx) error { return tx.Truncate(ctx) })
	must(err)

	_, err = t.Restore(ctx, 1)
	must(err)
	printRowCount(ctx, t)
	// Output: 2 rows
}

func ExampleTable_Clean() {
	ctx, t, remove := exampleTable()
	defer remove()
	_, err := t.Pin(ctx, "audit", nil)
	must(err)

	_, err = t.Clean(ctx, &table.CleanOptions{Retain: table.Retention{Commits: 1}})
	must(err)
	_, err = t.Snapshot(ctx, &table.SnapshotOptions{Commit: table.Set[int64](0)})
	fmt.Println("commit 0 has expired:", errors.Is(err, table.ErrExpired))
	pinned, err := t.Snapshot(ctx, &table.SnapshotOptions{Pin: "audit"})
	must(err)
	fmt.Println("commit", pinned.Number(), "is kept")
	// Output:
	// commit 0 has expired: true
	// commit 1 is kept
}

func ExampleOpenOrCreate() {
	ctx, existing, remove := exampleTable()
	defer remove()
	schema, err := table.SchemaOf[Waybill]()
	must(err)

	t, err := table.OpenOrCreate(ctx, existing.Location(), table.Spec{Schema: schema, Key: []string{"id"}, OrderBy: "version"}, nil)
	must(err)
	defer t.Close(ctx)
	printRowCount(ctx, t)
	// Output: 2 rows
}

func ExampleSnapshot_Source() {
	ctx, t, remove := exampleTable()
	defer remove()

	for _, rows := range [][]Waybill{{{ID: "SF3"}, {ID: "SF4"}}, {{ID: "SF5"}}} {
		snap := newestOf(ctx, t)
		stored, next := snap.Source("scans/0").Offset, int64(0)
		if last, ok := stored.Get(); ok {
			next = last + 1
		}
		fmt.Println("resuming at", next)
		_, err := t.Upsert(ctx, table.Structs(rows), &table.WriteOptions{
			Progress: []table.Progress{{Source: "scans/0", FromOffset: stored, Offset: table.Set(next + int64(len(rows)) - 1)}},
		})
		must(err)
	}
	// Output:
	// resuming at 0
	// resuming at 2
}

func ExampleTable_Upsert_reject() {
	ctx, t, remove := exampleTable()
	defer remove()

	rows := []Waybill{{ID: "SF3"}, {ID: "SF4", City: table.Set("not UTF-8: \xff")}}
	commit, err := t.Upsert(ctx, table.Structs(rows), &table.WriteOptions{Reject: func(r table.Rejected) error {
		fmt.Println(rows[r.Err.Row-1].ID, "has a bad", r.Err.Column)
		return nil
	}})
	must(err)
	fmt.Println(commit.Puts, "put")
	// Output:
	// SF4 has a bad city
	// 1 put
}

func ExampleTable_Begin() {
	ctx, t, remove := exampleTable()
	defer remove()

	tx, err := t.Begin(ctx, nil)
	must(err)
	defer tx.Abort()
	must(tx.Delete(ctx, table.Structs([]Waybill{{ID: "SF2", Version: 2}}), nil))
	must(tx.Upsert(ctx, table.Structs([]Waybill{{ID: "SF3", Version: 1}}), nil))
	commit, err := tx.Commit(ctx)
	must(err)
	fmt.Println(commit.Operation)
	// Output: delete+upsert
}

func ExampleTable_Pull() {
	ctx, live, remove := exampleTable()
	defer remove()
	dir, err := os.MkdirTemp("", "report")
	must(err)
	defer os.RemoveAll(dir)
	report, err := table.Create(ctx, dir, newestOf(ctx, live).Spec(), nil)
	must(err)
	defer report.Close(ctx)
	midnight := time.Date(2026, 5, 2, 0, 0, 0, 0, time.UTC)
	_, err = live.Transact(ctx, func(tx *table.Tx) error { return tx.Advance(table.Progress{Watermark: midnight}) })
	must(err)

	for range 2 {
		complete, err := live.Wait(ctx, midnight)
		must(err)
		commit, err := report.Pull(ctx, complete, nil)
		must(err)
		fmt.Println(commit.Puts, "puts, skipped:", commit.Skipped)
	}
	// Output:
	// 2 puts, skipped: false
	// 0 puts, skipped: true
}

func ExampleTable_Timeline() {
	ctx, t, remove := exampleTable()
	defer remove()

	for commit, err := range t.Timeline(ctx, -1) {
		must(err)
		fmt.Println(commit.Number, commit.Operation)
	}
	// Output:
	// 0 create
	// 1 upsert
}

func ExampleSnapshot_PlanScan() {
	ctx, t, remove := exampleTable()
	defer remove()

	plan, err := newestOf(ctx, t).PlanScan(ctx, nil)
	must(err)
	for _, task := range plan.Tasks { // each could travel to another machine, as JSON
		rows, err := t.RunScan(ctx, task)
		must(err)
		for batch, err := range rows.All() {
			must(err)
			fmt.Println(batch.NumRows(), "rows")
		}
	}
	// Output: 2 rows
}

func ExampleTable_Reindex() {
	ctx, t, remove := exampleTable()
	defer remove()

	_, err := t.Reindex(ctx, table.BloomIndex)
	must(err)
	snap := newestOf(ctx, t)
	must(snap.Verify(ctx))
	fmt.Println(snap.Spec().Index)
	// Output: bloom
}
