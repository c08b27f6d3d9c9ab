package table_test

import (
	"context"
	"errors"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
	"github.com/tarn-table/tarn/table"
)

// A stalled call returns only when its context ends. The clock is the bubble's,
// which stands still unless every goroutine waits, so the bound is exact.
func TestCancellationEndsAStalledCall(t *testing.T) {
	for _, p := range allProbes {
		synctest.Test(t, func(t *testing.T) {
			for at, stalled := int64(1), true; stalled; at += int64(3 * stride(4)) {
				var calls atomic.Int64
				calls.Store(-1 << 30)
				store, longest := newSpecimen(t), atomic.Int64{}
				store.SetRemote(true)
				tbl := openSerial(t, storagetest.Intercept(store, func(call storagetest.Call) error {
					if calls.Add(1) != at {
						return nil
					}
					if call.Kind == storagetest.PutIfAbsent || call.Kind == storagetest.Delete {
						longest.Store(int64(31 * time.Second)) // for a commit's outcome, or to tidy up
					}
					<-call.Context.Done()
					return call.Context.Err()
				}))
				calls.Store(0)
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				deadline, _ := ctx.Deadline()
				_, err := p.run(ctx, tbl)
				stalled = calls.Swap(1<<30) >= at
				if late := time.Since(deadline); late > time.Duration(longest.Load()) {
					t.Errorf("%s, stalled at call %d, returned %v late: %v", p.name, at, late, err)
				}
				if err != nil && !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, context.Canceled) {
					t.Errorf("%s, stalled at call %d: %v", p.name, at, err)
				}
				cancel()
				tbl.Close(t.Context())
			}
		})
	}
}

// textBatches is input from a checked allocator. It makes each batch as it is asked for.
type textBatches struct {
	array.RecordReader
	allocator    memory.Allocator
	made, length int
	// before is called ahead of each batch, and badAt is one with a null key.
	before  func(made int)
	badAt   int
	current arrow.RecordBatch
}

const textBatchRows = 500

func newTextBatches(allocator memory.Allocator, length int) *textBatches {
	return &textBatches{RecordReader: table.Batches(), allocator: allocator, length: length, badAt: -1, before: func(int) {}}
}

func (r *textBatches) RecordBatch() arrow.RecordBatch { return r.current }

func (r *textBatches) Release() {
	if r.current != nil {
		r.current.Release()
		r.current = nil
	}
}

func (r *textBatches) Next() bool {
	if r.Release(); r.made == r.length {
		return false
	}
	r.before(r.made)
	b := array.NewRecordBuilder(r.allocator, textSpec().Schema)
	defer b.Release()
	for row := range textBatchRows {
		id := crateID((r.made*textBatchRows + row) * 7919 % 100_000)
		b.Field(0).(*array.StringBuilder).AppendValues([]string{id}, []bool{r.made != r.badAt || row > 0})
		b.Field(1).(*array.StringBuilder).Append(strings.Repeat(id, 20))
	}
	r.current = b.NewRecordBatch()
	r.made++
	return true
}

// poisoner overwrites what is freed, so that a use after release gives wrong rows.
type poisoner struct{ memory.Allocator }

func (poisoner) Free(b []byte) { clear(b) }

// openDescriptors counts nothing on a system that does not list them.
func openDescriptors() int {
	entries, _ := os.ReadDir("/dev/fd")
	return len(entries)
}

func TestNothingLeaks(t *testing.T) {
	const batches = 12 // enough to spill
	scanIDs := func(ctx context.Context, tbl *table.Table) (string, error) {
		return readProbe("", nil, func(ctx context.Context, s *table.Snapshot) (string, error) {
			return sortedText(s.Scan(ctx, &table.ScanOptions{Columns: []string{"id"}}))
		}).run(ctx, tbl)
	}
	var failing atomic.Bool
	scenarios := map[string]func(ctx context.Context, tbl *table.Table, in *textBatches) bool{
		"commit": func(ctx context.Context, tbl *table.Table, in *textBatches) bool {
			_, err := tbl.Upsert(ctx, in, nil)
			ids, _ := scanIDs(ctx, tbl)
			return err == nil && strings.Count(ids, "\n") == batches*textBatchRows
		},
		"abort": func(ctx context.Context, tbl *table.Table, in *textBatches) bool {
			return errors.Is(errorOf(tbl.Transact(ctx, func(tx *table.Tx) error {
				return errors.Join(tx.Upsert(ctx, in, nil), storagetest.ErrInjected)
			})), storagetest.ErrInjected)
		},
		"bad row": func(ctx context.Context, tbl *table.Table, in *textBatches) bool {
			in.badAt = batches - 1
			return errors.As(errorOf(tbl.Upsert(ctx, in, nil)), new(*table.InputError))
		},
		"rejected row": func(ctx context.Context, tbl *table.Table, in *textBatches) bool {
			in.badAt = 1
			return errorOf(tbl.Upsert(ctx, in, &table.WriteOptions{Reject: func(table.Rejected) error { return nil }})) == nil
		},
		"cancellation of endless input": func(ctx context.Context, tbl *table.Table, in *textBatches) bool {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			in.length, in.before = -1, func(made int) {
				if made == batches {
					cancel()
				}
			}
			return errors.Is(errorOf(tbl.Upsert(ctx, in, nil)), context.Canceled) && in.made == batches+1
		},
		"failed storage": func(ctx context.Context, tbl *table.Table, in *textBatches) bool {
			failing.Store(true)
			defer failing.Store(false)
			return errors.Is(errorOf(tbl.Upsert(ctx, in, nil)), storagetest.ErrInjected)
		},
		"commit after close": func(ctx context.Context, tbl *table.Table, in *textBatches) bool {
			return errors.Is(errorOf(tbl.Transact(ctx, func(tx *table.Tx) error {
				return errors.Join(tx.Upsert(ctx, in, nil), tbl.Close(ctx))
			})), table.ErrClosed)
		},
		"stream": func(ctx context.Context, tbl *table.Table, in *textBatches) bool {
			stream := tbl.NewStream(ctx, nil)
			in.length = 1
			return errors.Join(errorOf(stream.Write(ctx, in, nil)), stream.Close(ctx)) == nil
		},
		"stream left open": func(ctx context.Context, tbl *table.Table, in *textBatches) bool {
			in.length = 1
			return errorOf(tbl.NewStream(ctx, &table.StreamOptions{Interval: time.Hour}).Write(ctx, in, nil)) == nil
		},
		"reads left unfinished": func(ctx context.Context, tbl *table.Table, in *textBatches) bool {
			_, err := tbl.Upsert(ctx, in, nil)
			s, snapshotErr := tbl.Snapshot(ctx, nil)
			if err != nil || snapshotErr != nil {
				return false
			}
			rows, err := s.Scan(ctx, nil)
			changes, changesErr := s.Changes(ctx, &table.ChangeOptions{After: 1})
			return err == nil && changesErr == nil && rows.Next() && changes.Next()
		},
	}
	// A finalizer would close a forgotten file.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	for name, scenario := range scenarios {
		for _, place := range []string{"folder", "bucket"} {
			t.Run(name+" in a "+place, func(t *testing.T) {
				defer runtime.GC()
				folder, temporary := t.TempDir(), t.TempDir()
				t.Setenv("TMPDIR", temporary)
				descriptors, allocator := openDescriptors(), memory.NewCheckedAllocator(poisoner{memory.NewGoAllocator()})
				// The bubble fails if a goroutine is left.
				synctest.Test(t, func(t *testing.T) {
					tbl := createFallible(t, place, folder, &failing)
					if _, err := tbl.Upsert(t.Context(), newTextBatches(memory.DefaultAllocator, 1), nil); err != nil {
						t.Fatal(err)
					}
					in := newTextBatches(allocator, batches)
					if !scenario(context.Background(), tbl, in) {
						t.Error("the operation did not end as it should")
					}
					in.Release()
					if err := tbl.Close(t.Context()); err != nil && !errors.Is(err, storagetest.ErrInjected) {
						t.Error(err)
					}
				})
				allocator.AssertSize(t, 0)
				if left, err := os.ReadDir(temporary); err != nil || len(left) > 0 {
					t.Errorf("temporary files are left: %v, %v", left, err)
				}
				if more := openDescriptors() - descriptors; more > 0 {
					t.Errorf("%d descriptors are left open", more)
				}
			})
		}
	}
}

// createFallible makes a table with the least budget, whose writes fail while failing is set.
func createFallible(t *testing.T, place, folder string, failing *atomic.Bool) *table.Table {
	fail := func(writes bool) error {
		if writes && failing.Load() {
			return storagetest.ErrInjected
		}
		return nil
	}
	opts := &table.Options{Budget: table.NewBudget(0), Workers: 3}
	if place == "bucket" {
		bucket := storagetest.NewBucket()
		bucket.SetHook(func(method, _ string) error { return fail(method == "PUT") })
		opts.Bucket = bucket.Bucket
	} else {
		local, err := storage.NewLocal(folder)
		if err != nil {
			t.Fatal(err)
		}
		opts = table.OnStore(*opts, storagetest.Intercept(local, func(call storagetest.Call) error { return fail(call.Kind == storagetest.Commit) }), nil)
	}
	tbl, err := table.Create(t.Context(), "leaks", textSpec(), opts)
	if err != nil {
		t.Fatal(err)
	}
	return tbl
}
