package table_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
	"github.com/tarn-table/tarn/table"
)

const countedGroups = 40

// spreadCrates returns one row in each of the partitions.
func spreadCrates(round int, version int64) []crate {
	rows := crates(round*countedGroups, (round+1)*countedGroups, version)
	for i := range rows {
		rows[i].Port = table.Set(fmt.Sprint("port ", i))
	}
	return rows
}

// countedTable returns a table of many compacted groups on a bucket that counts requests.
func countedTable(t *testing.T) (*table.Table, *storagetest.Bucket, *table.Options) {
	bucket, ctx := storagetest.NewBucket(), t.Context()
	opts := &table.Options{Bucket: bucket.Bucket, Maintenance: table.Manual}
	tbl, err := table.Create(ctx, "counted", crateSpec(), opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { tbl.Close(context.Background()) })
	if err := errors.Join(errorOf(tbl.Upsert(ctx, table.Structs(spreadCrates(0, 1)), nil)), errorOf(tbl.Compact(ctx, nil))); err != nil {
		t.Fatal(err)
	}
	bucket.Reset()
	return tbl, bucket, opts
}

// The rounds span two checkpoints, so every distance from one is counted.
func TestRequestsOfASmallUpsertAndAColdOpen(t *testing.T) {
	tbl, bucket, opts := countedTable(t)
	ctx := t.Context()
	for round := 1; round <= 70/stride(2); round++ {
		rows := spreadCrates(0, int64(round+1))
		if round%2 == 0 {
			rows = append(rows, spreadCrates(round, 1)...)
		}
		if _, err := tbl.Upsert(ctx, table.Structs(rows), nil); err != nil {
			t.Fatal(err)
		}
		if r := bucket.Reset(); r.Put > 4 || r.Get+r.Head > 3 || r.List+r.Delete > 0 {
			t.Errorf("upsert %d made %+v", round, r)
		}
		cold, err := table.Open(ctx, "counted", opts)
		if err != nil {
			t.Fatal(err)
		}
		if err := errors.Join(errorOf(cold.Snapshot(ctx, nil)), cold.Close(ctx)); err != nil {
			t.Fatal(err)
		}
		if r := bucket.Reset(); r.Get+r.Head > 12 || r.Total() > r.Get+r.Head {
			t.Errorf("the open after upsert %d made %+v", round, r)
		}
	}
}

func TestPlanOpensNoDataFile(t *testing.T) {
	_, bucket, opts := countedTable(t)
	ctx := t.Context()
	bucket.SetHook(func(method, key string) error {
		if method != "GET" || strings.HasSuffix(key, ".parquet") {
			t.Errorf("%s %s", method, key)
		}
		return nil
	})
	tbl, err := table.Open(ctx, "counted", opts)
	if err != nil {
		t.Fatal(err)
	}
	defer tbl.Close(ctx)
	s, err := tbl.Snapshot(ctx, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, where := range []table.Filter{{}, table.Gt("weight", 30), table.Eq("port", "port 3"), table.Eq("id", crateID(5))} {
		if plan, err := s.PlanScan(ctx, &table.ScanOptions{Where: where}); err != nil || len(plan.Tasks) == 0 {
			t.Errorf("the plan for %v is %v, %v", where, plan, err)
		}
	}
}

func TestOnlyCleaningLists(t *testing.T) {
	lists := 0
	tbl := openSerial(t, storagetest.Intercept(newSpecimen(t), func(call storagetest.Call) error {
		if call.Kind == storagetest.List {
			lists++
		}
		return nil
	}))
	defer tbl.Close(t.Context())
	for _, p := range allProbes {
		if _, err := p.run(t.Context(), tbl); err != nil || (lists > 0) != (p.name == "clean") {
			t.Fatalf("%s made %d listings: %v", p.name, lists, err)
		}
	}
}

type overwritingStore struct{ *storagetest.Memory }

var _ storage.Store = overwritingStore{}

func (s overwritingStore) PutIfAbsent(ctx context.Context, name string, data []byte) error {
	return s.Replace(ctx, name, data)
}

func TestCreateRefusesAStoreThatIgnoresPutIfAbsent(t *testing.T) {
	store := overwritingStore{storagetest.NewMemory()}
	if _, err := table.Create(t.Context(), "unsafe", crateSpec(), serialOn(store, 1)); !errors.Is(err, table.ErrUnsafeStore) {
		t.Errorf("got %v", err)
	}
	if left := store.Names(); len(left) > 0 {
		t.Errorf("the store holds %v", left)
	}
}
