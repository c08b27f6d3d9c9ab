package integration

import (
	"errors"
	"testing"

	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
)

func TestStoreConformance(t *testing.T) {
	onEachServer(t, func(t *testing.T, s server) {
		storagetest.Run(t, func(t *testing.T) storage.Store { return openStore(t, s.newLocation(t)) })
	})
}

func TestPutIfAbsentHasOneWinner(t *testing.T) {
	onEachServer(t, func(t *testing.T, s server) {
		location := s.newLocation(t)
		stores := make([]storage.Store, 24)
		for i := range stores {
			stores[i] = openStore(t, location)
		}
		storagetest.RacePutIfAbsent(t, 20, stores...)
	})
}

func TestAMissingBucketIsNotAMissingFile(t *testing.T) {
	onEachServer(t, func(t *testing.T, s server) {
		u := s.newURL(t)
		u.Host += "-missing"
		store := openStore(t, u.String())
		_, getErr := store.Get(t.Context(), "file")
		_, readErr := storagetest.ReadRange(t.Context(), store, "file", 1, 0, 1)
		_, listErr := storagetest.ListAll(t.Context(), store, "")
		for i, err := range []error{getErr, readErr, listErr} {
			if err == nil || errors.Is(err, storage.ErrNotFound) {
				t.Errorf("call %d gave %v", i, err)
			}
		}
	})
}
