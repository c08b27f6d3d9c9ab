package table_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/internal/storage/storagetest"
	"github.com/tarn-table/tarn/table"
)

func TestACopyOnWriteCommitDoesNotKeepAColumnIDThatItLost(t *testing.T) {
	ctx, objects := t.Context(), storagetest.NewMemory()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	opts := table.Options{Workers: 1, Maintenance: table.Manual}
	schema, err := table.SchemaOf[Waybill]()
	check(err)
	winner, err := table.Create(ctx, "race", table.Spec{Schema: schema, Key: []string{"id"}, Type: table.CopyOnWrite}, table.OnStore(opts, objects, nil))
	check(err)
	defer winner.Close(ctx)
	_, err = winner.Upsert(ctx, table.Structs([]Waybill{{ID: "SF1"}}), nil)
	check(err)

	raced := false
	loser, err := table.Open(ctx, "race", table.OnStore(opts, storagetest.Intercept(objects, func(c storagetest.Call) (err error) {
		if !raced && c.Kind == storagetest.PutIfAbsent && strings.HasSuffix(c.Name, ".commit") {
			raced = true
			_, err = winner.Transact(ctx, func(tx *table.Tx) error { return tx.Alter(ctx, table.AddColumn("note", arrow.BinaryTypes.String)) })
		}
		return err
	}), nil))
	check(err)
	defer loser.Close(ctx)
	_, err = loser.Transact(ctx, func(tx *table.Tx) error {
		return errors.Join(
			tx.Upsert(ctx, table.Structs([]Waybill{{ID: "SF1", Version: 2}}), nil),
			tx.Alter(ctx, table.AddColumn("due", arrow.FixedWidthTypes.Date32)),
		)
	})
	check(err)

	snap, err := loser.Snapshot(ctx, nil)
	check(err)
	check(snap.Verify(ctx))
	if got := snap.Schema().NumFields(); !raced || got != schema.NumFields()+2 {
		t.Errorf("raced: %t, with %d columns", raced, got)
	}
}

func TestAnEvolvingWriteAddsAgainWhatARacingRestoreTook(t *testing.T) {
	ctx, evolve := t.Context(), &table.WriteOptions{Evolve: true}
	text := func(name string) arrow.Field {
		return arrow.Field{Name: name, Type: arrow.BinaryTypes.String, Nullable: true}
	}
	taken := batchOfJSON(t, `[{"id":1,"taken":"a"}]`, idField, text("taken"))
	fresh := batchOfJSON(t, `[{"id":2,"fresh":"b"}]`, idField, text("fresh"))
	for _, batches := range [][]arrow.RecordBatch{{taken}, {taken, fresh}, {fresh, taken}} {
		raced, serial := receiptTable(t, storagetest.NewMemory(), manual), receiptTable(t, storagetest.NewMemory(), manual)
		succeed(t, errorOf(raced.Upsert(ctx, table.Batches(taken), evolve)))
		succeed(t, errorOf(raced.Transact(ctx, func(tx *table.Tx) error {
			return errors.Join(tx.Upsert(ctx, table.Batches(batches...), evolve), errorOf(raced.Restore(ctx, 0)))
		})))
		succeed(t, errorOf(serial.Upsert(ctx, table.Batches(batches...), evolve)))
		if got, want := rowsText(t, raced), rowsText(t, serial); got != want {
			t.Errorf("the rows are\n%s\nwant\n%s", got, want)
		}
	}
}
