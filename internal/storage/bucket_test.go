package storage_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
)

// The tests that wait run on synctest's clock, which is exact and costs no time.
const roundTrip = 20 * time.Millisecond

func TestASmallObjectIsOnePut(t *testing.T) {
	store, bucket := counted(t, 0)
	expect(t, storagetest.Write(t.Context(), store, "file", make([]byte, 1<<20)), nil)
	if got := bucket.Requests(); got != (storagetest.Requests{Put: 1, BytesWritten: 1 << 20}) {
		t.Errorf("%+v", got)
	}
}

func TestRangesAreJoinedAndFetchedTogether(t *testing.T) {
	data := storagetest.Noise(1, 12<<20)
	for _, c := range []struct {
		spans       [][2]int64
		gets, bytes int64
	}{
		{[][2]int64{{5, 0}}, 0, 0},
		{[][2]int64{{9000, 1000}, {0, 100}, {50, 10}, {90, 100}}, 1, 10_000},
		{[][2]int64{{0, 10}, {1 << 20, 10}, {2 << 20, 10}}, 3, 30},
		{[][2]int64{{0, 12 << 20}}, 3, 12 << 20},
	} {
		synctest.Test(t, func(t *testing.T) {
			store, bucket := counted(t, 0)
			bucket.Objects.Set("file", data)
			bucket.SetDelay(roundTrip)
			var ranges []storage.Range
			for _, span := range c.spans {
				ranges = append(ranges, storage.Range{Offset: span[0], Data: make([]byte, span[1])})
			}
			start := time.Now()
			expect(t, must(store.Open(t.Context(), "file", int64(len(data)))).Read(t.Context(), ranges...), nil)
			if got := bucket.Requests(); got.Total() != c.gets || got.BytesRead != c.bytes || time.Since(start) > roundTrip {
				t.Errorf("%v: %+v in %v", c.spans, got, time.Since(start))
			}
			for _, r := range ranges {
				if !bytes.HasPrefix(data[r.Offset:], r.Data) {
					t.Errorf("%v: wrong bytes at %d", c.spans, r.Offset)
				}
			}
		})
	}
}

func TestRetriesAreBounded(t *testing.T) {
	reset := &url.Error{Op: "Get", URL: "https://me:SECRET@host/file?sig=SECRET", Err: syscall.ECONNRESET}
	for _, failures := range []int{4, 5} {
		synctest.Test(t, func(t *testing.T) {
			store, bucket := counted(t, 0)
			ctx := t.Context()
			for i, call := range []func() error{
				func() error { return store.PutIfAbsent(ctx, "once", nil) },
				func() error { return storagetest.Write(ctx, store, "file", []byte{1}) },
				func() error { _, err := store.Get(ctx, "file"); return err },
				func() error { _, err := storagetest.ReadRange(ctx, store, "file", 1, 0, 1); return err },
				func() error { _, err := storagetest.ListAll(ctx, store, ""); return err },
				func() error { return store.Delete(ctx, "file") },
			} {
				attempts := 0
				bucket.SetHook(func(string, string) error {
					if attempts++; attempts <= failures {
						return reset
					}
					return nil
				})
				err := call()
				if attempts != 5 || errors.Is(err, syscall.ECONNRESET) != (failures == 5) || strings.Contains(fmt.Sprintf("%+v", err), "SECRET") {
					t.Errorf("call %d after %d failures: %d attempts, %v", i, failures, attempts, err)
				}
			}
		})
	}
}

func TestASilentStoreIsGivenUpOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, bucket := counted(t, 0)
		bucket.SetDelay(time.Hour)
		start := time.Now()
		_, err := store.Get(t.Context(), "file")
		if err == nil || errors.Is(err, storage.ErrNotFound) || errors.Is(err, context.Canceled) || time.Since(start) > 61*time.Second {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		expect(t, store.PutIfAbsent(ctx, "file", nil), context.DeadlineExceeded)
	})
}

func TestAClosedBucketIsNotALostRace(t *testing.T) {
	store, bucket := counted(t, 0)
	expect(t, bucket.Close(), nil)
	if err := store.PutIfAbsent(t.Context(), "file", nil); err == nil || errors.Is(err, storage.ErrExists) {
		t.Errorf("got %v", err)
	}
}

func TestALargeWriteThatFailsPublishesNothing(t *testing.T) {
	for _, cancelled := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			store, bucket := counted(t, 0)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			w := must(store.Create(ctx, "file"))
			must(w.Write(make([]byte, 9<<20)))
			want := storagetest.ErrInjected
			if cancelled {
				cancel()
				want = context.Canceled
			} else {
				bucket.SetHook(func(string, string) error { return want })
			}
			expect(t, w.Commit(), want)
			if names := bucket.Objects.Names(); len(names) > 0 {
				t.Errorf("published %v", names)
			}
		})
	}
}

func TestListingCrossesPagesAndSkipsFolderMarkers(t *testing.T) {
	store, bucket := counted(t, 0)
	bucket.Objects.Set("data/", nil)
	for i := range 2500 {
		bucket.Objects.Set(fmt.Sprint("data/", i), nil)
	}
	if got := must(storagetest.ListAll(t.Context(), store, "data")); len(got) != 2500 || bucket.Requests().List != 3 {
		t.Errorf("%d objects in %+v", len(got), bucket.Requests())
	}
}
