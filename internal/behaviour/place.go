// Package behaviour holds what a table must do on any store, as tests that can
// be pointed at one: [Run] is a suite of cases, and [RunModel] compares random
// histories with package model.
package behaviour

import (
	"testing"

	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
	"github.com/tarn-table/tarn/table"
)

// Place gives a fresh, empty location, and options that reach it. It is called
// from parallel tests.
type Place func(testing.TB) (location string, opts table.Options)

// InMemory is a Place in a bucket of its own.
func InMemory(testing.TB) (string, table.Options) {
	return "table", table.Options{Bucket: storagetest.NewBucket().Bucket, CacheBytes: -1}
}

// OnDisk is a Place in a temporary folder.
func OnDisk(t testing.TB) (string, table.Options) { return t.TempDir(), table.Options{} }

// openStore reaches a location's files without a table.
func openStore(t testing.TB, location string, opts table.Options) (store storage.Store) {
	t.Helper()
	var err error
	if opts.Bucket != nil {
		store, err = storage.NewBucket(opts.Bucket, storage.BucketOptions{Folder: location})
	} else {
		store, err = storage.Open(t.Context(), location, storage.BucketOptions{})
	}
	check(t, err)
	t.Cleanup(func() { check(t, store.Close()) })
	return store
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
