package table_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/compaction"
	"github.com/tarn-table/tarn/table"
)

// probe is an operation on the specimen. A read gives its answer as text.
type probe struct {
	name string
	run  func(context.Context, *table.Table) (string, error)
}

func readProbe(name string, at *table.SnapshotOptions, read func(context.Context, *table.Snapshot) (string, error)) probe {
	return probe{name, func(ctx context.Context, tbl *table.Table) (string, error) {
		s, err := tbl.Snapshot(ctx, at)
		if err != nil {
			return "", err
		}
		return read(ctx, s)
	}}
}

func writeProbe(name string, write func(context.Context, *table.Table) error) probe {
	return probe{name, func(ctx context.Context, tbl *table.Table) (string, error) { return "", write(ctx, tbl) }}
}

func txProbe(name string, change func(context.Context, *table.Tx) error) probe {
	return writeProbe(name, func(ctx context.Context, tbl *table.Table) error {
		return errorOf(tbl.Transact(ctx, func(tx *table.Tx) error { return change(ctx, tx) }))
	})
}

func compactProbe(name string, opts table.CompactOptions) probe {
	return writeProbe(name, func(ctx context.Context, tbl *table.Table) error { return errorOf(tbl.Compact(ctx, &opts)) })
}

func getCrates(ctx context.Context, s *table.Snapshot) (text string, err error) {
	for _, n := range []int{0, 5, 8, 11, 26, 39, 99} {
		key, err := s.Key(crateID(n))
		if err != nil {
			return "", err
		}
		row, _, err := s.Get(ctx, key, nil)
		if err != nil {
			return "", err
		}
		text += strings.Join(batchLines(row), "")
	}
	return text, nil
}

func historyText(ctx context.Context, tbl *table.Table) (text string, err error) {
	for c, err := range tbl.Timeline(ctx, -1) {
		if err != nil {
			return "", err
		}
		text += fmt.Sprintf("%d %s %s %s +%d -%d\n", c.Number, c.ID, c.Time.Format(time.RFC3339Nano), c.Operation, c.Puts, c.Deletes)
	}
	return text, nil
}

var bloomPin = &table.SnapshotOptions{Pin: "bloom"}

func verifySnapshot(ctx context.Context, s *table.Snapshot) (string, error) { return "", s.Verify(ctx) }

var readProbes = []probe{
	readProbe("scan", nil, snapshotText),
	readProbe("filtered scan", nil, func(ctx context.Context, s *table.Snapshot) (string, error) {
		return sortedText(s.Scan(ctx, &table.ScanOptions{Where: table.Gt("weight", 20)}))
	}),
	readProbe("get", nil, getCrates),
	readProbe("count", nil, func(ctx context.Context, s *table.Snapshot) (string, error) {
		count, err := s.Count(ctx)
		return fmt.Sprint(count), err
	}),
	readProbe("changes", nil, func(ctx context.Context, s *table.Snapshot) (string, error) {
		return sortedText(s.Changes(ctx, &table.ChangeOptions{After: s.Info().Oldest, Before: true}))
	}),
	readProbe("changes since a pin", nil, func(ctx context.Context, s *table.Snapshot) (string, error) {
		return sortedText(s.Changes(ctx, &table.ChangeOptions{After: s.Pins()["bloom"].Commit}))
	}),
	readProbe("pinned scan", bloomPin, snapshotText),
	readProbe("pinned get", bloomPin, getCrates),
	{"timeline", historyText},
	readProbe("verify", nil, verifySnapshot),
	readProbe("pinned verify", bloomPin, verifySnapshot),
}

var upsertProbe = txProbe("upsert", func(ctx context.Context, tx *table.Tx) error {
	progress := []table.Progress{{Source: "queue", Offset: table.Set[int64](8)}}
	return tx.Upsert(ctx, table.Structs(mixedCrates(9)), &table.WriteOptions{Progress: progress})
})

// writeProbes can run in this order, or each alone. None leaves more than one new snapshotText.
var writeProbes = []probe{
	upsertProbe,
	writeProbe("held upsert", func(ctx context.Context, tbl *table.Table) error {
		tx, err := tbl.Begin(ctx, &table.TxOptions{PinTTL: time.Hour})
		if err != nil {
			return err
		}
		defer tx.Abort()
		if err := tx.Upsert(ctx, table.Structs(crates(2, 4, 9)), nil); err != nil {
			return err
		}
		return errorOf(tx.Commit(ctx))
	}),
	writeProbe("stream", func(ctx context.Context, tbl *table.Table) error {
		stream := tbl.NewStream(ctx, nil)
		ack, err := stream.Write(ctx, table.Structs(crates(50, 53, 9)), nil)
		if closeErr := stream.Close(ctx); err != nil {
			return errors.Join(err, closeErr)
		}
		return errorOf(ack.Wait(context.WithoutCancel(ctx)))
	}),
	compactProbe("merge logs", table.CompactOptions{Strategy: compaction.All(compaction.MergeLogs)}),
	txProbe("delete", func(ctx context.Context, tx *table.Tx) error {
		return tx.Delete(ctx, table.Structs(crates(20, 23, 9)), nil)
	}),
	compactProbe("fold", table.CompactOptions{Strategy: compaction.All(compaction.Fold)}),
	txProbe("update where", func(ctx context.Context, tx *table.Tx) error {
		return tx.UpdateWhere(ctx, table.Gt("weight", 33), map[string]any{"port": "Riga"})
	}),
	writeProbe("export", func(ctx context.Context, tbl *table.Table) error { return errorOf(tbl.Export(ctx, "export")) }),
	txProbe("purge, delete where and alter", func(ctx context.Context, tx *table.Tx) error {
		return errors.Join(tx.Purge(ctx, 99), tx.DeleteWhere(ctx, table.Lt("weight", 3)), tx.Alter(ctx, table.AddColumn("note", arrow.BinaryTypes.String)))
	}),
	compactProbe("compact", table.CompactOptions{}),
	txProbe("overwrite", func(ctx context.Context, tx *table.Tx) error {
		return tx.Overwrite(ctx, table.Eq("port", "Oslo"), table.Structs(crates(60, 61, 9)), nil)
	}),
	writeProbe("cluster", func(ctx context.Context, tbl *table.Table) error {
		return errorOf(tbl.Cluster(ctx, &table.ClusterOptions{By: []string{"weight"}}))
	}),
	writeProbe("reindex", func(ctx context.Context, tbl *table.Table) error { return errorOf(tbl.Reindex(ctx, table.BloomIndex)) }),
	writeProbe("repartition", func(ctx context.Context, tbl *table.Table) error { return errorOf(tbl.Repartition(ctx, nil)) }),
	compactProbe("scrub", table.CompactOptions{Scrub: true}),
	writeProbe("follow", func(ctx context.Context, tbl *table.Table) (err error) {
		for _, err = range tbl.Follow(ctx, &table.FollowOptions{Cursor: "cursor", After: 14, StopAtHead: true}) {
		}
		return err
	}),
	writeProbe("restore", func(ctx context.Context, tbl *table.Table) error { return errorOf(tbl.Restore(ctx, 3)) }),
	writeProbe("pin", func(ctx context.Context, tbl *table.Table) error { return errorOf(tbl.Pin(ctx, "cursor", nil)) }),
	writeProbe("maintain", func(ctx context.Context, tbl *table.Table) error { return tbl.Maintain(ctx) }),
	txProbe("truncate", func(ctx context.Context, tx *table.Tx) error { return tx.Truncate(ctx) }),
	writeProbe("clean", func(ctx context.Context, tbl *table.Table) error {
		return errorOf(tbl.Clean(ctx, &table.CleanOptions{Retain: table.Retention{Commits: 1}}))
	}),
}

var allProbes = slices.Concat(readProbes, writeProbes)

// stride is how many cases a test of every case advances by.
func stride(short int) int {
	if testing.Short() {
		return short
	}
	return 1
}
