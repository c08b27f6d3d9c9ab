package timeline

import (
	"context"
	"slices"
	"testing"

	"github.com/tarn-table/tarn/internal/storage/storagetest"
)

func namerAt(n int64, tableID string) *Namer {
	return NewNamer(&State{Number: n, Config: &Config{TableID: tableID}}, unique())
}

func TestBegunKnowsOnlyTheTablesOwnFiles(t *testing.T) {
	names := namerAt(17, testTableID)
	for _, name := range []string{names.Path(DataFolder, "parquet"), names.Path("data/a=1/b=", "parquet"),
		names.Path(LogFolder, "parquet"), names.MetadataPath(), commitPath(17) + ".00ff.tmp"} {
		if n, ok := Begun(testTableID, name); !ok || n != 17 {
			t.Errorf("%s: %d, %v", name, n, ok)
		}
	}
	for _, name := range []string{commitPath(17), hintPath, "data/notes.txt", "data/17-1.parquet", names.Path("backup/data", "parquet"),
		names.Path("data/copy", "parquet"), namerAt(17, "ffffffff").Path(DataFolder, "parquet")} {
		if _, ok := Begun(testTableID, name); ok {
			t.Errorf("%s is not ours to clean", name)
		}
	}
}

func TestDiscardSparesWhatWasOnceKept(t *testing.T) {
	store, names := storagetest.NewMemory(), namerAt(1, testTableID)
	kept := names.MetadataPath()
	store.Set(kept, nil)
	store.Set(names.MetadataPath(), nil)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, keep := range [][]string{{kept}, nil} {
		if names.Discard(ctx, store, keep); !slices.Equal(store.Names(), []string{kept}) {
			t.Errorf("left %v", store.Names())
		}
	}
}
