package table_test

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
	"github.com/tarn-table/tarn/table"
)

// countingBytes adds up the bytes read from a store's files.
type countingBytes struct {
	storage.Store
	read *atomic.Int64
}

type countingReader struct {
	storage.Reader
	read *atomic.Int64
}

func (s countingBytes) Open(ctx context.Context, name string, size int64) (storage.Reader, error) {
	r, err := s.Store.Open(ctx, name, size)
	return countingReader{r, s.read}, err
}

func (r countingReader) Read(ctx context.Context, ranges ...storage.Range) error {
	for _, part := range ranges {
		r.read.Add(int64(len(part.Data)))
	}
	return r.Reader.Read(ctx, ranges...)
}

func TestChangesOverARestoreReadOnlyThePagesOfUndoneKeys(t *testing.T) {
	ctx := t.Context()
	var read atomic.Int64
	tbl := receiptTable(t, countingBytes{storagetest.NewMemory(), &read}, manual)
	succeed(t, errorOf(tbl.Upsert(ctx, table.Structs(receipts(0, 200_000)), nil)))
	succeed(t, errorOf(tbl.Compact(ctx, nil)))
	good := newest(t, tbl)
	bad := receipts(7, 9)
	bad[0].Tip = "1.00"
	succeed(t, errorOf(tbl.Upsert(ctx, table.Structs(append(bad, receipts(-1, 0)...)), nil)))
	deleted, err := tbl.Delete(ctx, table.Structs(receipts(9, 10)), nil)
	succeed(t, err)
	succeed(t, errorOf(tbl.Restore(ctx, good.Number())))

	read.Store(0)
	got, err := sortedText(newest(t, tbl).Changes(ctx, &table.ChangeOptions{After: deleted.Number, Columns: []string{}}))
	succeed(t, err)
	if got = strings.ReplaceAll(got, " | ", " "); got != "delete -1\nupsert 7\nupsert 9\n" {
		t.Errorf("the changes are %s", got)
	}
	if stored := good.Info().BaseBytes; read.Load() > stored/2 {
		t.Errorf("read %d bytes of a table of %d", read.Load(), stored)
	}
}

func TestChangesOverARestoreOfCompactedGroupsSpillNoEqualRows(t *testing.T) {
	ctx, opts := t.Context(), manual
	store := storagetest.NewMemory()
	tbl := receiptTable(t, store, opts)
	succeed(t, errorOf(tbl.Upsert(ctx, table.Structs(receipts(0, 60_000)), nil)))
	good := newest(t, tbl).Number()
	// The deletes shift the later windows against the earlier ones.
	succeed(t, errorOf(tbl.Delete(ctx, table.Structs(receipts(100, 200)), nil)))
	want := []string{"delete | 60000\n"}
	bad := receipts(60_000, 60_001)
	for id := range 60_000 {
		if id%997 == 0 {
			bad = append(bad, receipt{ID: int64(id), Total: "0", Tip: "0"})
		}
		if id%997 == 0 || id >= 100 && id < 200 {
			want = append(want, fmt.Sprintf("upsert | %d\n", id))
		}
	}
	succeed(t, errorOf(tbl.Upsert(ctx, table.Structs(bad), nil)))
	compacted, err := tbl.Compact(ctx, nil)
	succeed(t, err)
	succeed(t, errorOf(tbl.Restore(ctx, good)))

	opts.Budget, opts.SpillDir = table.NewBudget(1<<20), filepath.Join(t.TempDir(), "missing")
	small, err := table.Open(ctx, "receipts", table.OnStore(opts, store, nil))
	succeed(t, err)
	defer small.Close(ctx)
	got, err := sortedText(newest(t, small).Changes(ctx, &table.ChangeOptions{After: compacted.Number, Columns: []string{}}))
	if slices.Sort(want); err != nil || got != strings.Join(want, "") {
		t.Errorf("the changes are %s: %v", got, err)
	}
}
