package ops_test

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/tarn-table/tarn/internal/budget"
	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/internal/ops/opstest"
)

func lastByteFirst(b *ops.Batch) (order keys.List, _ error) {
	for row := range b.Len {
		key := b.Keys.At(row)
		order.Append(append([]byte{key[len(key)-1]}, key...))
	}
	return order, nil
}

func TestSorterKeepsEachKeyInOneChunkAndInOrder(t *testing.T) {
	for name, c := range map[string]struct {
		budget              int64
		rows, keys, workers int
		order               func(*ops.Batch) (keys.List, error)
	}{
		"in memory":            {budget: 1 << 30, rows: 5000, keys: 900, workers: 2},
		"spilled":              {budget: 1 << 20, rows: 30_000, keys: 9000, workers: 1},
		"spilled in parallel":  {budget: 1 << 20, rows: 30_000, keys: 9000, workers: 4},
		"in another order":     {budget: 1 << 20, rows: 30_000, keys: 9000, workers: 2, order: lastByteFirst},
		"keys beyond a chunk":  {budget: 1 << 20, rows: 30_000, keys: 3, workers: 2},
		"runs that are merged": {budget: 1 << 16, rows: 40_000, keys: 9000, workers: 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			check := func(err error) {
				t.Helper()
				if err != nil {
					t.Fatal(err)
				}
			}
			l, pool, dir, random := opstest.Layout(t, false), budget.New(c.budget), t.TempDir(), rand.New(rand.NewPCG(1, 2))
			s := ops.NewSorter(ops.SortOptions{Budget: pool, Workers: c.workers, Dir: dir, Order: c.order, KeepAll: true})
			want := make([]entry, c.rows)
			for i := range want {
				want[i] = entry{Kind: ops.Put, Key: 2 + 2*random.Int64N(int64(c.keys)), Order: int64(i + 1), A: random.Int64N(2)}
			}
			var held atomic.Int64
			for part := range slices.Chunk(want, 100) {
				// A spill must outlive the call that starts it.
				ctx, cancel := context.WithCancel(t.Context())
				held.Add(1)
				check(s.Add(ctx, opstest.Batch(t, l, part...), func() { held.Add(-1) }))
				cancel()
			}
			chunks, err := s.Finish(t.Context())
			if check(err); s.Spilled() != (c.budget < 1<<30) || s.Spilled() != (len(chunks) > 1) {
				t.Fatalf("spilled is %t, with %d chunks", s.Spilled(), len(chunks))
			}
			byKey := func(a, b entry) int { return cmp.Compare(a.Key, b.Key) }
			var got []entry
			chunkOf := map[int64]int{}
			for i, chunk := range chunks {
				loaded, err := s.Load(t.Context(), chunk, l)
				check(err)
				entries := opstest.Picked(loaded)
				for _, e := range entries {
					if other, seen := chunkOf[e.Key]; seen && other != i {
						t.Fatalf("key %d is in chunks %d and %d", e.Key, other, i)
					}
					chunkOf[e.Key] = i
				}
				if got = append(got, entries...); !slices.IsSortedFunc(entries, byKey) {
					t.Fatalf("chunk %d is not sorted", i)
				}
			}
			slices.SortStableFunc(got, byKey)
			if slices.SortStableFunc(want, byKey); !slices.Equal(got, want) {
				t.Fatalf("the %d operations that came out are not the %d that went in, in order", len(got), len(want))
			}

			probes := make([]entry, 300)
			for i := range probes {
				probes[i] = entry{Kind: ops.Erase, Key: 1 + random.Int64N(int64(2*c.keys+2))}
			}
			found := map[int]int{}
			check(s.Find(t.Context(), chunks, opstest.Batch(t, l, probes...), func(chunk, row int) { found[row] = chunk }))
			for row, probe := range probes {
				got, isFound := found[row]
				if want, has := chunkOf[probe.Key]; isFound != has || got != want {
					t.Errorf("key %d: found %t in chunk %d, want %t in %d", probe.Key, isFound, got, has, want)
				}
			}

			s.Close()
			left, err := os.ReadDir(dir)
			if check(err); len(left) > 0 || held.Load() != 0 || !pool.Reserve(pool.BufferBytes()) || pool.Reserve(1) {
				t.Errorf("after Close there are the files %v and %d batches held, or the pool is not whole", left, held.Load())
			}
		})
	}
}

func TestAFailedSpillIsReported(t *testing.T) {
	l := opstest.Layout(t, false)
	s := ops.NewSorter(ops.SortOptions{Budget: budget.New(1 << 16), Workers: 2, Dir: filepath.Join(t.TempDir(), "missing")})
	defer s.Close()
	var err error
	for i := 0; i < 50 && err == nil; i++ {
		err = s.Add(t.Context(), opstest.Batch(t, l, put(1, 1, 1)), nil)
	}
	if err == nil {
		_, err = s.Finish(t.Context())
	}
	if !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}
