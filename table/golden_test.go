package table_test

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/table"
	"github.com/tarn-table/tarn/timeline"
)

var writeGolden = flag.Bool("golden.write", false, "write the golden table of this format version, if there is none")

// goldenText gives a table's history, and the result of reading each snapshot that it keeps.
func goldenText(t *testing.T, tbl *table.Table) string {
	ctx := t.Context()
	history, err := historyText(ctx, tbl)
	if err != nil {
		t.Fatal(err)
	}
	head, err := tbl.Snapshot(ctx, nil)
	if err != nil {
		t.Fatal(err)
	}
	text := "== history\n" + history
	for _, name := range slices.Sorted(maps.Keys(head.Pins())) {
		text += fmt.Sprintf("pin %s at %d\n", name, head.Pins()[name].Commit)
	}
	for n := range head.Number() + 1 {
		s, err := tbl.Snapshot(ctx, &table.SnapshotOptions{Commit: table.Set(n)})
		if errors.Is(err, table.ErrExpired) {
			continue
		} else if err != nil {
			t.Fatal(err)
		}
		rows, scanErr := snapshotText(ctx, s)
		found, getErr := getCrates(ctx, s)
		changes, changesErr := sortedText(head.Changes(ctx, &table.ChangeOptions{After: n}))
		if err := errors.Join(scanErr, getErr, changesErr, s.Verify(ctx)); err != nil {
			t.Fatalf("snapshot %d: %v", n, err)
		}
		text += fmt.Sprintf("== snapshot %d\n%s== lookups\n%s== changes since\n%s", n, rows, found, changes)
	}
	return text
}

func localStore(t *testing.T, folder string) storage.Store {
	store, err := storage.NewLocal(folder)
	if err != nil {
		t.Fatal(err)
	}
	return store
}

// A golden table is never rewritten: if this test fails, so would a user's table.
func TestGoldenTables(t *testing.T) {
	ctx := t.Context()
	for format := 1; format <= timeline.Format; format++ {
		golden := filepath.Join("testdata", fmt.Sprint("format", format))
		if _, err := os.Stat(golden); *writeGolden && format == timeline.Format && err != nil {
			if err := writeSpecimen(ctx, localStore(t, golden)); err != nil {
				t.Fatal(err)
			}
			tbl := openSerial(t, localStore(t, golden))
			if err := errors.Join(os.WriteFile(golden+".txt", []byte(goldenText(t, tbl)), 0o644), tbl.Close(ctx)); err != nil {
				t.Fatal(err)
			}
		}
		folder := t.TempDir()
		want, err := os.ReadFile(golden + ".txt")
		if err = errors.Join(err, os.CopyFS(folder, os.DirFS(golden))); err != nil {
			t.Fatal(err)
		}
		tbl := openSerial(t, localStore(t, folder))
		defer tbl.Close(ctx)
		if got := goldenText(t, tbl); got != string(want) {
			t.Fatalf("%s reads as\n%s", golden, got)
		}
		// Its tombstones must still beat older puts, and its index must find its keys.
		before := mustVerifiedText(t, localStore(t, folder))
		if err := errors.Join(errorOf(tbl.Upsert(ctx, table.Structs(crates(0, 40, 0)), nil)), errorOf(tbl.Compact(ctx, nil))); err != nil {
			t.Fatal(err)
		}
		if got := mustVerifiedText(t, localStore(t, folder)); got != before {
			t.Errorf("after puts that should all lose, %s reads as\n%s", golden, got)
		}
	}
}

func TestTheSpecimenHasEveryKindOfFile(t *testing.T) {
	store := newSpecimen(t)
	names := strings.Join(store.Names(), "\n")
	for _, kind := range []string{"-1.parquet", ".fold.parquet", ".tombstones.parquet", ".log.parquet", ".sst", ".manifest", ".checkpoint", ".commit", "/hint"} {
		if !strings.Contains(names, kind) {
			t.Errorf("no file has %q in its name", kind)
		}
	}
	line, err := timeline.Open(t.Context(), store, nil)
	if err != nil {
		t.Fatal(err)
	}
	head := line.Known()
	pinned, err := line.At(t.Context(), head.Pins["bloom"].Commit)
	if err != nil {
		t.Fatal(err)
	}
	if len(head.Index) == 0 || len(head.Statistics) == 0 || len(pinned.Index) == 0 || pinned.Config.Index != table.BloomIndex || head.Config.Index != table.RecordIndex {
		t.Error("a kind of index, or the statistics, are missing")
	}
	for c, err := range openSerial(t, store).Timeline(t.Context(), -1) {
		if err == nil && c.Operation == "merge-logs" && strings.Contains(names, fmt.Sprintf("%s/%d-", timeline.LogFolder, c.Number-1)) {
			return
		}
	}
	t.Error("there is no merged log")
}
