package storage_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
)

var cached = storagetest.Noise(4, 600_000)

func newCache(t testing.TB, dir string, maxBytes int64) (storage.Store, *storagetest.Bucket) {
	store, bucket := counted(t, 0)
	return must(storage.NewCache(store, dir, maxBytes, func(name string) bool { return !strings.HasPrefix(name, "mutable") })), bucket
}

// readAll checks an object's bytes, and returns how many GETs that took.
func readAll(t *testing.T, store storage.Store, bucket *storagetest.Bucket, name string, want []byte) int64 {
	t.Helper()
	before, size := bucket.Requests().Get, int64(len(want))
	if got, err := storagetest.ReadRange(t.Context(), store, name, size, 0, size); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%s has wrong bytes (%v)", name, err)
	}
	return bucket.Requests().Get - before
}

func filesIn(t *testing.T, dir string) (paths []string, size int64) {
	expect(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == dir {
			return err
		}
		if info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is open to others: %v", path, info.Mode())
		}
		if !info.IsDir() {
			paths, size = append(paths, path), size+info.Size()
		}
		return nil
	}), nil)
	return paths, size
}

func TestTheCacheServesWhatWasWrittenOrRead(t *testing.T) {
	dir := t.TempDir()
	store, bucket := newCache(t, dir, 1<<30)
	expect(t, storagetest.Write(t.Context(), store, "written", cached), nil)
	expect(t, storagetest.Write(t.Context(), store, "mutable", cached), nil)
	bucket.Objects.Set("read", cached)
	for _, step := range []struct {
		name string
		gets int64
	}{{"written", 0}, {"read", 1}, {"read", 0}, {"mutable", 1}, {"mutable", 1}} {
		if gets := readAll(t, store, bucket, step.name, cached); gets != step.gets {
			t.Errorf("%s took %d GETs, want %d", step.name, gets, step.gets)
		}
	}
	expect(t, store.Close(), nil)
	later, empty := newCache(t, dir, 1<<30)
	readAll(t, later, empty, "written", cached)
}

func TestTheCacheFetchesOnlyTheBlocksThatItLacks(t *testing.T) {
	store, bucket := newCache(t, t.TempDir(), 1<<30)
	bucket.Objects.Set("file", cached)
	size := int64(len(cached))
	must(storagetest.ReadRange(t.Context(), store, "file", size, 300_000, 10))
	if got := bucket.Requests().BytesRead; got != 256<<10 {
		t.Errorf("read %d bytes, want one block", got)
	}
	r := must(store.Open(t.Context(), "file", size))
	r.Prefetch(t.Context(), 5, size)
	expect(t, r.Read(t.Context(), storage.Range{Data: make([]byte, size)}), nil)
	if got := bucket.Requests().BytesRead; got != size {
		t.Errorf("read %d bytes of %d", got, size)
	}
}

func TestADamagedCacheIsRefilled(t *testing.T) {
	for name, damage := range map[string]func(own, other []byte) []byte{
		"flipped":   func(own, _ []byte) []byte { own[len(own)/2] ^= 1; return own },
		"cut":       func(own, _ []byte) []byte { return own[:len(own)-1] },
		"zeroed":    func(own, _ []byte) []byte { return make([]byte, len(own)) },
		"misplaced": func(_, other []byte) []byte { return other },
	} {
		dir := t.TempDir()
		store, bucket := newCache(t, dir, 1<<30)
		expect(t, storagetest.Write(t.Context(), store, "file", cached), nil)
		paths, _ := filesIn(t, dir)
		for i, path := range paths {
			other := must(os.ReadFile(paths[(i+1)%len(paths)]))
			expect(t, os.WriteFile(path, damage(must(os.ReadFile(path)), other), 0o600), nil)
			if readAll(t, store, bucket, "file", cached) != 1 || readAll(t, store, bucket, "file", cached) != 0 {
				t.Errorf("%s block %d was not fetched exactly once", name, i)
			}
		}
	}
}

func TestAnUnusableCacheOnlyCostsTime(t *testing.T) {
	blocked := filepath.Join(t.TempDir(), "file")
	expect(t, os.WriteFile(blocked, nil, 0o600), nil)
	store, bucket := newCache(t, blocked, 1<<30)
	expect(t, storagetest.Write(t.Context(), store, "file", cached), nil)
	readAll(t, store, bucket, "file", cached)

	dir := t.TempDir()
	store, bucket = newCache(t, dir, 1<<30)
	expect(t, storagetest.Write(t.Context(), store, "file", cached), nil)
	expect(t, os.RemoveAll(dir), nil)
	readAll(t, store, bucket, "file", cached)
	readAll(t, store, bucket, "file", cached)
	if readAll(t, store, bucket, "file", cached) != 0 {
		t.Error("the cache did not come back after its folder was removed")
	}
}

func TestCachesThatShareAFolderStayBounded(t *testing.T) {
	const capacity, users = 4 << 20, 3
	dir := t.TempDir()
	var group sync.WaitGroup
	for user := range users {
		store, bucket := newCache(t, dir, capacity)
		group.Go(func() {
			for i := range 12 {
				name := fmt.Sprint(user, "-", i)
				bucket.Objects.Set(name, cached[i+user:])
				readAll(t, store, bucket, name, cached[i+user:])
				readAll(t, store, bucket, name, cached[i+user:])
			}
		})
	}
	group.Wait()
	if _, size := filesIn(t, dir); size < capacity/2 || size > capacity+users*capacity/8 {
		t.Errorf("the folder holds %d bytes", size)
	}
}

func TestTheCacheEvictsWhatWasUsedLongestAgo(t *testing.T) {
	const capacity = 2 << 20
	dir := t.TempDir()
	store, bucket := newCache(t, dir, capacity)
	write := func(name string) { expect(t, storagetest.Write(t.Context(), store, name, cached), nil) }
	write("used")
	write("unused")
	paths, _ := filesIn(t, dir)
	for _, path := range paths {
		expect(t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)), nil)
	}
	readAll(t, store, bucket, "used", cached)
	write("third")
	write("fourth")
	if _, size := filesIn(t, dir); size > capacity {
		t.Errorf("the folder holds %d bytes", size)
	}
	if readAll(t, store, bucket, "used", cached) != 0 || readAll(t, store, bucket, "unused", cached) == 0 {
		t.Error("the wrong object was evicted")
	}
}

func TestTheCacheKeepsNothingOfDeletedOrFailedObjects(t *testing.T) {
	dir := t.TempDir()
	store, bucket := newCache(t, dir, 1<<30)
	expect(t, storagetest.Write(t.Context(), store, "deleted", cached), nil)
	expect(t, store.Delete(t.Context(), "deleted"), nil)
	w := must(store.Create(t.Context(), "aborted"))
	must(w.Write(cached))
	w.Abort()
	expect(t, bucket.Close(), nil)
	if storagetest.Write(t.Context(), store, "failed", cached) == nil {
		t.Error("a closed bucket took a write")
	}
	if paths, _ := filesIn(t, dir); len(paths) > 0 {
		t.Errorf("left %v", paths)
	}
}

func TestATemporaryCacheLivesFromFirstUseToClose(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	folders := func(want int) {
		t.Helper()
		if got := must(os.ReadDir(temp)); len(got) != want {
			t.Fatalf("found %v, want %d folders", got, want)
		}
	}
	store, bucket := newCache(t, "", 1<<30)
	folders(0)
	expect(t, storagetest.Write(t.Context(), store, "file", cached), nil)
	if paths, _ := filesIn(t, temp); len(paths) == 0 || readAll(t, store, bucket, "file", cached) != 0 {
		t.Error("nothing was cached")
	}
	folders(1)
	expect(t, store.Close(), nil)
	readAll(t, store, bucket, "file", cached)
	folders(0)
}

func BenchmarkCacheHit(b *testing.B) {
	store, _ := newCache(b, b.TempDir(), 1<<30)
	expect(b, storagetest.Write(b.Context(), store, "file", cached), nil)
	r := must(store.Open(b.Context(), "file", int64(len(cached))))
	for _, size := range []int{4 << 10, 512 << 10} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			part := storage.Range{Offset: 1000, Data: make([]byte, size)}
			b.SetBytes(int64(size))
			for b.Loop() {
				expect(b, r.Read(b.Context(), part), nil)
			}
		})
	}
}
