package storage_test

import (
	"bytes"
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
)

const (
	scanBytes   = 16 << 20
	windowBytes = 4 << 20
	scanStep    = 100_000
)

var scanned = storagetest.Noise(3, scanBytes)

// withReader runs a test on a reader of the scanned bytes, in a slow bucket.
func withReader(t *testing.T, test func(*testing.T, storage.Store, *storagetest.Bucket, storage.Reader)) {
	synctest.Test(t, func(t *testing.T) {
		store, bucket := counted(t, windowBytes)
		bucket.Objects.Set("file", scanned)
		bucket.SetDelay(roundTrip)
		test(t, store, bucket, must(store.Open(t.Context(), "file", scanBytes)))
	})
}

func readStep(t *testing.T, r storage.Reader, at int64) {
	t.Helper()
	data := make([]byte, min(scanStep, scanBytes-at))
	if err := r.Read(t.Context(), storage.Range{Offset: at, Data: data}); err != nil || !bytes.HasPrefix(scanned[at:], data) {
		t.Fatalf("wrong bytes at %d (%v)", at, err)
	}
}

// scan reads everything at 100 MB/s, and returns how long it waited for bytes.
func scan(t *testing.T, r storage.Reader, after func(read int64)) (waited time.Duration) {
	r.Prefetch(t.Context(), 0, scanBytes)
	for at := int64(0); at < scanBytes; at += scanStep {
		start := time.Now()
		readStep(t, r, at)
		waited += time.Since(start)
		time.Sleep(time.Millisecond)
		after(at + scanStep)
	}
	return waited
}

func TestAPrefetchedScanWaitsOnceAndStaysInItsWindow(t *testing.T) {
	withReader(t, func(t *testing.T, _ storage.Store, bucket *storagetest.Bucket, r storage.Reader) {
		r.Prefetch(t.Context(), 1000, 1<<20) // The overlap must not be fetched twice.
		waited := scan(t, r, func(read int64) {
			if ahead := bucket.Requests().BytesRead - read; ahead > windowBytes {
				t.Fatalf("%d bytes ahead", ahead)
			}
		})
		if got := bucket.Requests(); waited > roundTrip || got.BytesRead != scanBytes {
			t.Errorf("waited %v for %+v", waited, got)
		}
	})
}

func TestUnreadBytesGiveUpTheWindow(t *testing.T) {
	for name, abandon := range map[string]func(storage.Reader){
		"closed": func(r storage.Reader) { r.Close() },
		"stale":  func(storage.Reader) { time.Sleep(time.Minute) },
	} {
		withReader(t, func(t *testing.T, store storage.Store, _ *storagetest.Bucket, r storage.Reader) {
			other := must(store.Open(t.Context(), "file", scanBytes))
			other.Prefetch(t.Context(), 0, windowBytes*3/4)
			abandon(other)
			if waited := scan(t, r, func(int64) {}); waited > roundTrip {
				t.Errorf("%s: waited %v", name, waited)
			}
		})
	}
}

func TestReadsOutOfTurnAreServed(t *testing.T) {
	withReader(t, func(t *testing.T, _ storage.Store, bucket *storagetest.Bucket, r storage.Reader) {
		r.Prefetch(t.Context(), 0, scanBytes)
		for at := int64(scanBytes - scanStep); at >= 0; at -= 3 * scanStep {
			readStep(t, r, at)
		}
		if got := bucket.Requests(); got.BytesRead > 2*scanBytes {
			t.Errorf("%+v", got)
		}
	})
}

func TestAFailedPrefetchOnlyCostsTime(t *testing.T) {
	withReader(t, func(t *testing.T, _ storage.Store, _ *storagetest.Bucket, r storage.Reader) {
		ctx, cancel := context.WithTimeout(t.Context(), roundTrip/2)
		defer cancel()
		r.Prefetch(ctx, 0, scanBytes)
		readStep(t, r, 0)
		readStep(t, r, scanBytes/2)
	})
}

func TestCloseStopsPrefetching(t *testing.T) {
	for _, wholeStore := range []bool{false, true} {
		withReader(t, func(t *testing.T, store storage.Store, bucket *storagetest.Bucket, r storage.Reader) {
			r.Prefetch(t.Context(), 0, scanBytes)
			synctest.Wait()
			if wholeStore {
				expect(t, store.Close(), nil)
			} else {
				expect(t, r.Close(), nil)
			}
			r.Prefetch(t.Context(), 0, scanBytes)
			time.Sleep(time.Minute)
			if got := bucket.Requests(); got.Get == 0 || got.BytesRead > 0 {
				t.Errorf("%+v", got)
			}
		})
	}
}
