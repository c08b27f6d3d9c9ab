package table_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tarn-table/tarn/compaction"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
	"github.com/tarn-table/tarn/table"
)

// stalled is a strategy that holds up maintenance until it is closed.
type stalled chan struct{}

func (s stalled) Choose(all []compaction.Slice) []compaction.Choice {
	<-s
	return compaction.All(compaction.Full).Choose(all)
}

func TestWritersWaitOnceDebtOutgrowsItsBound(t *testing.T) {
	long := table.Set(strings.Repeat("x", 23<<20))
	for _, c := range []struct {
		debt string
		// free is how many writes pass with no maintenance done. The first
		// writes a base, and the last oversteps the bound.
		free int
		row  func(n int) receipt
	}{
		{"logs of one group", 66, func(int) receipt { return receipt{Total: "0", Tip: "0"} }},
		{"index runs", 65, func(n int) receipt { return receipts(n, n+1)[0] }},
		// Three logs of 23 MiB are just over 64 MiB.
		{"bytes of logs", 4, func(int) receipt { return receipt{Total: "0", Tip: "0", Note: long} }},
	} {
		t.Run(c.debt, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				gate := make(stalled)
				tbl := receiptTable(t, storagetest.NewMemory(), table.Options{Strategy: gate}, func(s *table.Spec) {
					s.PartitionBy = []table.Partitioning{{Column: "total"}}
				})
				// The bubble's clock moves only when everything waits.
				write := func(n int) error {
					ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
					defer cancel()
					defer synctest.Wait()
					return errorOf(tbl.Upsert(ctx, table.Structs([]receipt{c.row(n)}), nil))
				}
				passed, err := 0, write(0)
				for ; err == nil && passed <= c.free; err = write(passed) {
					passed++
				}
				if passed != c.free || !errors.Is(err, context.DeadlineExceeded) || newest(t, tbl).Number() != int64(passed) {
					t.Errorf("%d writes passed, want %d; then: %v", passed, c.free, err)
				}
				began := time.Now()
				time.AfterFunc(time.Minute, func() { close(gate) })
				if err := write(passed); err != nil || time.Since(began) != time.Minute {
					t.Errorf("with maintenance stalled for a minute, a write took %v: %v", time.Since(began), err)
				}
				succeed(t, tbl.Close(t.Context()))
			})
		})
	}
}

func TestServicesKeepToTheirRate(t *testing.T) {
	const rows, noteBytes, perSecond = 400, 1000, 10_000
	compact := func(action compaction.Action) func(context.Context, *table.Table) error {
		return func(ctx context.Context, tbl *table.Table) error {
			return errorOf(tbl.Compact(ctx, &table.CompactOptions{Strategy: compaction.All(action), BytesPerSecond: perSecond}))
		}
	}
	maintain := func(ctx context.Context, tbl *table.Table) error { return tbl.Maintain(ctx) }
	upkeep := func(action compaction.Action) table.Options {
		return table.Options{Maintenance: table.Manual, Strategy: compaction.All(action), MaintenanceBytesPerSecond: perSecond}
	}
	for _, c := range []struct {
		name       string
		opts       table.Options
		groupBytes int64
		serve      func(context.Context, *table.Table) error
	}{
		{"merging logs", manual, 0, compact(compaction.MergeLogs)},
		{"folding", manual, 0, compact(compaction.Fold)},
		{"compacting", manual, 0, compact(compaction.Full)},
		{"clustering", manual, 0, func(ctx context.Context, tbl *table.Table) error {
			return errorOf(tbl.Cluster(ctx, &table.ClusterOptions{By: []string{"total"}, BytesPerSecond: perSecond}))
		}},
		{"upkeep that compacts", upkeep(compaction.Full), 0, maintain},
		{"upkeep that splits a group", upkeep(0), 100_000, maintain},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				tbl := receiptTable(t, storagetest.NewMemory(), c.opts, func(s *table.Spec) { s.GroupBytes = c.groupBytes })
				all := receipts(0, rows)
				succeed(t, errorOf(tbl.Upsert(t.Context(), table.Structs(all), nil)))
				for i := range all {
					all[i].Note = table.Set(strings.Repeat("x", noteBytes))
				}
				for _, half := range [][]receipt{all[:rows/2], all[rows/2:]} {
					succeed(t, errorOf(tbl.Upsert(t.Context(), table.Structs(half), nil)))
				}
				if c.groupBytes > 0 { // a group's growth shows once it is compacted
					succeed(t, errorOf(tbl.Compact(t.Context(), nil)))
				}
				began := time.Now()
				succeed(t, c.serve(t.Context(), tbl))
				if took, ideal := time.Since(began), rows*noteBytes/perSecond*time.Second; took < ideal/2 || took > 2*ideal {
					t.Errorf("took %v, want about %v", took, ideal)
				}
			})
		})
	}
}
