package storage_test

import (
	"context"
	"errors"
	"testing"

	"gocloud.dev/blob/memblob"

	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func expect(t testing.TB, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func keepAll(string) bool { return true }

// counted returns a store over a bucket that counts its requests.
func counted(t testing.TB, prefetchBytes int64) (storage.Store, *storagetest.Bucket) {
	bucket := storagetest.NewBucket()
	store := must(storage.NewBucket(bucket.Bucket, storage.BucketOptions{PrefetchBytes: prefetchBytes}))
	t.Cleanup(func() { expect(t, store.Close(), nil) })
	return store, bucket
}

func TestConformance(t *testing.T) {
	for name, newStore := range map[string]func(*testing.T) storage.Store{
		"local":  func(t *testing.T) storage.Store { return must(storage.NewLocal(t.TempDir() + "/new/table")) },
		"disk":   func(*testing.T) storage.Store { return storage.NewLocalOn(storagetest.NewDisk(), "/lake/table") },
		"memory": func(*testing.T) storage.Store { return storagetest.NewMemory() },
		"intercepted": func(*testing.T) storage.Store {
			return storagetest.Intercept(storagetest.NewMemory(), func(storagetest.Call) error { return nil })
		},
		"memblob": func(*testing.T) storage.Store {
			return must(storage.NewBucket(memblob.OpenBucket(nil), storage.BucketOptions{}))
		},
		"url": func(t *testing.T) storage.Store {
			return must(storage.Open(t.Context(), "mem://lake/a/table/", storage.BucketOptions{PrefetchBytes: -1}))
		},
		"small window": func(t *testing.T) storage.Store {
			store, _ := counted(t, 200_000)
			return store
		},
		"cache": func(t *testing.T) storage.Store {
			store, _ := counted(t, 0)
			return must(storage.NewCache(store, t.TempDir(), 8<<20, keepAll))
		},
	} {
		t.Run(name, func(t *testing.T) { storagetest.Run(t, newStore) })
	}
}

type ignoresCondition struct{ storage.Store }

func (s ignoresCondition) PutIfAbsent(ctx context.Context, name string, data []byte) error {
	return s.Replace(ctx, name, data)
}

func TestProbeRefusesAStoreThatOverwrites(t *testing.T) {
	memory := storagetest.NewMemory()
	expect(t, storage.CheckPutIfAbsent(t.Context(), ignoresCondition{memory}, "probe"), storage.ErrUnsafeStore)
	if names := memory.Names(); len(names) > 0 {
		t.Errorf("the probe left %v", names)
	}
}
