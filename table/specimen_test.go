package table_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/compaction"
	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
	"github.com/tarn-table/tarn/table"
)

// The specimen is a small table with every kind of file. The tests of failures
// and damage start from copies of it, and the golden table is one.

type crate struct {
	ID      string
	Version int64
	Port    table.Opt[string]
	Weight  table.Opt[float64]
	Loaded  table.Opt[time.Time]
	Seals   table.Opt[[]int32]
}

func crateID(n int) string { return fmt.Sprintf("c%05d", n) }

// crates returns whole rows for the numbers from one up to another.
func crates(from, to int, version int64) (rows []crate) {
	for n := from; n < to; n++ {
		rows = append(rows, crate{
			ID: crateID(n), Version: version, Port: table.Set([]string{"Oslo", "Pusan"}[n%2]),
			Weight: table.Set(float64(n) + float64(version)/8),
			Loaded: table.Set(time.Date(2024, 5, 1, n, int(version), 0, 0, time.UTC)),
			Seals:  table.Set([]int32{int32(n), int32(version)}[:n%3]),
		})
	}
	return rows
}

// mixedCrates updates, moves, partly updates, revives and inserts rows of the specimen.
func mixedCrates(version int64) []crate {
	return append(crates(38, 44, version),
		crate{ID: crateID(0), Version: version, Port: table.Set("Pusan")},
		crate{ID: crateID(1), Version: version, Weight: table.Null[float64]()},
		crate{ID: crateID(10), Version: version, Port: table.Set("Quito")})
}

func crateSpec() table.Spec {
	schema, _ := table.SchemaOf[crate]() // Create refuses a nil schema.
	return table.Spec{Schema: schema, Key: []string{"id"}, OrderBy: "version", PartitionBy: []table.Partitioning{{Column: "port"}}}
}

// serialOn returns options under which an operation makes its calls in a fixed order.
func serialOn(store storage.Store, seed uint64) *table.Options {
	return table.OnStore(table.Options{Workers: 1, Maintenance: table.Manual}, store, rand.New(rand.NewPCG(seed, 0)).Uint64)
}

func openSerial(t testing.TB, store storage.Store) *table.Table {
	t.Helper()
	tbl, err := table.Open(t.Context(), "specimen", serialOn(store, rand.Uint64()))
	if err != nil {
		t.Fatal(err)
	}
	return tbl
}

func errorOf[T any](_ T, err error) error { return err }

func writeSpecimen(ctx context.Context, store storage.Store) error {
	tbl, err := table.Create(ctx, "specimen", crateSpec(), serialOn(store, 1))
	if err != nil {
		return err
	}
	upsert := func(rows []crate, progress ...table.Progress) error {
		return errorOf(tbl.Upsert(ctx, table.Structs(rows), &table.WriteOptions{Progress: progress}))
	}
	compact := func(action compaction.Action) error {
		return errorOf(tbl.Compact(ctx, &table.CompactOptions{Strategy: compaction.All(action)}))
	}
	return errors.Join(
		upsert(crates(0, 30, 1)),
		errorOf(tbl.Reindex(ctx, table.BloomIndex)),
		upsert(crates(25, 36, 2)),
		errorOf(tbl.Pin(ctx, "bloom", nil)),
		errorOf(tbl.Reindex(ctx, table.RecordIndex)),
		errorOf(tbl.Compact(ctx, &table.CompactOptions{Scrub: true})), // leaves a checkpoint
		errorOf(tbl.Delete(ctx, table.Structs(crates(10, 13, 3)), nil)),
		upsert(crates(4, 8, 3), table.Progress{Source: "queue", Offset: table.Set[int64](7), Watermark: time.Date(2024, 5, 2, 0, 0, 0, 0, time.UTC)}),
		compact(compaction.Fold),
		upsert(crates(6, 9, 4)),
		upsert([]crate{{ID: crateID(7), Version: 5, Weight: table.Null[float64]()}, {ID: crateID(8), Version: 5, Port: table.Set("Pusan")}}),
		compact(compaction.MergeLogs),
		// A change this long goes to a manifest.
		upsert(crates(36, 38, 6), table.Progress{Source: "log", Position: table.Set(strings.Repeat("far ", 8<<10))}),
		upsert(crates(37, 40, 7), table.Progress{Source: "log", Position: table.Set("near")}),
		errorOf(tbl.Clean(ctx, &table.CleanOptions{Retain: table.Retention{Commits: 4}})),
		tbl.Close(ctx))
}

var sharedSpecimen = sync.OnceValues(func() (*storagetest.Memory, error) {
	store := storagetest.NewMemory()
	return store, writeSpecimen(context.Background(), store)
})

func newSpecimen(t testing.TB) *storagetest.Memory {
	t.Helper()
	store, err := sharedSpecimen()
	if err != nil {
		t.Fatal(err)
	}
	return store.Clone()
}

func batchLines(batch arrow.RecordBatch) (lines []string) {
	for row := range int(batch.NumRows()) {
		var values []string
		for _, column := range batch.Columns() {
			values = append(values, column.ValueStr(row))
		}
		lines = append(lines, strings.Join(values, " | ")+"\n")
	}
	return lines
}

// sortedText gives the rows of a read as sorted lines.
func sortedText(rows *table.Rows, err error) (string, error) {
	if err != nil {
		return "", err
	}
	var lines []string
	for batch, err := range rows.All() {
		if err != nil {
			return "", err
		}
		lines = append(lines, batchLines(batch)...)
	}
	slices.Sort(lines)
	return strings.Join(lines, ""), nil
}

// snapshotText gives all that a caller can change in one commit and upkeep cannot.
func snapshotText(ctx context.Context, s *table.Snapshot) (string, error) {
	var text strings.Builder
	for _, field := range s.Schema().Fields() {
		fmt.Fprintf(&text, "%s %s; ", field.Name, table.FormatType(field.Type))
	}
	fmt.Fprintf(&text, "%s index; partitions %v\n", s.Spec().Index, s.Spec().PartitionBy)
	sources := s.Sources()
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		source := sources[name]
		offset, _ := source.Offset.Get()
		fmt.Fprintf(&text, "source %s: offset %d, position %.12q, watermark %s\n", name, offset, source.Position, source.Watermark.Format(time.RFC3339))
	}
	rows, err := sortedText(s.Scan(ctx, nil))
	return text.String() + rows, err
}

// verifiedText opens a table afresh, verifies it, and returns its snapshotText.
func verifiedText(ctx context.Context, store storage.Store) (string, error) {
	tbl, err := table.Open(ctx, "specimen", serialOn(store, 0))
	if err != nil {
		return "", err
	}
	defer tbl.Close(ctx)
	s, err := tbl.Snapshot(ctx, nil)
	if err != nil {
		return "", err
	}
	if err := s.Verify(ctx); err != nil {
		return "", err
	}
	return snapshotText(ctx, s)
}

func mustVerifiedText(t testing.TB, store storage.Store) string {
	t.Helper()
	text, err := verifiedText(t.Context(), store)
	if err != nil {
		t.Fatal(err)
	}
	return text
}
