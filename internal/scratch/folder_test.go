package scratch

import (
	"os"
	"path/filepath"
	"testing"
)

func TestOnlyTheFoldersOfDeadProcessesAreRemoved(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	newFolder := func(prefix string) *Folder {
		f, err := NewFolder(prefix)
		if err == nil {
			t.Cleanup(f.Remove)
			err = os.WriteFile(filepath.Join(f.Path, "block"), nil, 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
		return f
	}
	live, killed, removed, unrelated := newFolder("cache-"), newFolder("cache-"), newFolder("cache-"), newFolder("other-")
	handmade, err := os.MkdirTemp(Dir(), "cache-")
	if err != nil {
		t.Fatal(err)
	}
	// This is all that the end of a process does.
	killed.lock.Close()
	unrelated.lock.Close()
	removed.Remove()

	next := newFolder("cache-")
	for path, want := range map[string]bool{live.Path: true, next.Path: true, unrelated.Path: true, handmade: true, killed.Path: false, removed.Path: false} {
		if _, err := os.Stat(path); (err == nil) != want {
			t.Errorf("%s should exist: %t, but got %v", path, want, err)
		}
	}
}
