package metadata

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/tarn-table/tarn/timeline"
)

func TestLocationsAgreeWithAMap(t *testing.T) {
	for name, next := range keyKinds {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(3) {
				checkAgainstMap(t, rand.New(rand.NewPCG(seed, 1)), next)
			}
		})
	}
}

func checkAgainstMap(t *testing.T, r *rand.Rand, next func(*rand.Rand) []byte) {
	store := newStore(r.IntN(2) == 0)
	universe := sortedKeys(r, 5000, next)
	model := make([]timeline.GroupID, universe.Len())
	dead := map[timeline.GroupID]bool{}
	var runs []*timeline.Run
	var tables *Tables
	for step := range 16 {
		if step%4 == 0 {
			tables = shrunk(store, []int64{0, 40 << 10, 8 << 20}[r.IntN(3)], 1+r.IntN(3))
		}
		var rows []int32
		var groups []timeline.GroupID
		from, skip, stretch, group := r.IntN(len(model)), 1<<r.IntN(8), 1<<r.IntN(10), timeline.GroupID(1)
		for row := from * r.IntN(2); row < min(len(model), from+r.IntN(2)*1000+2000); row += 1 + r.IntN(skip) {
			if r.IntN(stretch) == 0 {
				group = timeline.GroupID(r.IntN(40)) * 0x01000400
			}
			rows, groups, model[row] = append(rows, int32(row)), append(groups, group), group
		}
		runs = append(runs, must(tables.WriteLocations(t.Context(), universe.Take(rows), groups, store.newPath)))
		dead[timeline.GroupID(r.IntN(80))*0x01000400] = true
		if r.IntN(3) == 0 {
			n := r.IntN(len(runs))
			opts := &MergeOptions{Live: func(g timeline.GroupID) bool { return !dead[g] }, Oldest: n == 0, Rewrite: r.IntN(4) == 0}
			merged := must(tables.MergeLocations(t.Context(), runs[n:], opts, store.newPath))
			if runs = runs[:n]; merged != nil {
				runs = append(runs, merged)
			}
		}
		every := 1 << r.IntN(3) << r.IntN(2) << (6 * r.IntN(2))
		for i, got := range locate(t, tables, runs, everyNth(universe, every)) {
			if want := model[i*every]; got != want && (got != 0 || !dead[want]) {
				t.Fatalf("step %d: key %q is in group %d, want %d", step, universe.At(i*every), got, want)
			}
		}
		if tables.cache.used > tables.cache.capacity || store.open.Load() != 0 {
			t.Fatalf("step %d: %d of %d bytes cached, %d readers open", step, tables.cache.used, tables.cache.capacity, store.open.Load())
		}
	}
}

func TestBytesForEachKey(t *testing.T) {
	const n = 100_000
	r := rand.New(rand.NewPCG(1, 2))
	uuids := sortedKeys(r, n, uuid)
	scattered := make([]timeline.GroupID, n)
	for i := range scattered {
		scattered[i] = timeline.GroupID(r.IntN(500)) * 0x01000193
	}
	for _, c := range []struct {
		name   string
		keys   Keys
		groups []timeline.GroupID
		most   float64
	}{
		{"dense integers", ascendingInts(r, 0, n, 1), inStretches(n, 30_000), 0.15},
		{"gaps up to 8", ascendingInts(r, 0, n, 8), inStretches(n, 30_000), 0.55},
		{"UUID text", uuids, inStretches(n, 30_000), 20},
		{"UUID text scattered over 500 groups", uuids, scattered, 24},
	} {
		store := newStore(false)
		run := must(New(store, 0, 1).WriteLocations(t.Context(), c.keys, c.groups, store.newPath))
		size := float64(run.Size()) / n
		if t.Logf("%s: %.2f bytes a key", c.name, size); size > c.most || run.Entries() != n {
			t.Errorf("%s: %.2f bytes for each of %d keys, want at most %v", c.name, size, run.Entries(), c.most)
		}
	}
}

func TestHugeKeys(t *testing.T) {
	var list Keys
	for i, size := range []int{0, 70_000, 70_000, 70_001, 700_000, 700_000, 3 << 20} {
		list.Append(append(bytes.Repeat([]byte{'k'}, size), byte(i)))
	}
	store, groups := newStore(false), inStretches(list.Len(), 1)
	tables := New(store, 1<<20, 1)
	run := must(tables.WriteLocations(t.Context(), list, groups, store.newPath))
	run = must(tables.MergeLocations(t.Context(), []*timeline.Run{run, run}, nil, store.newPath))
	if got := locate(t, tables, []*timeline.Run{run}, list); !slices.Equal(got, groups) {
		t.Errorf("got %v, want %v", got, groups)
	}
}

func TestBadArgumentsAreRefused(t *testing.T) {
	store := newStore(false)
	tables := New(store, 0, 1)
	for _, c := range []struct {
		keys string
		want error
	}{{"ba", errOrder}, {"aa", errOrder}, {"abc", errGroups}} {
		list, groups := Keys{Data: []byte(c.keys), Width: 1}, []timeline.GroupID{1, 2}
		if _, err := tables.WriteLocations(t.Context(), list, groups, store.newPath); !errors.Is(err, c.want) {
			t.Errorf("writing %q: %v", c.keys, err)
		}
		if err := tables.Locate(t.Context(), nil, list, groups); !errors.Is(err, c.want) {
			t.Errorf("locating %q: %v", c.keys, err)
		}
	}
	if run, err := tables.WriteLocations(t.Context(), Keys{}, nil, store.newPath); run != nil || err != nil {
		t.Errorf("no keys gave %v, %v", run, err)
	}
}

func TestMergeKeepsFilesThatNothingOverlaps(t *testing.T) {
	store := newStore(false)
	tables, list := shrunk(store, 0, 1), sortedKeys(rand.New(rand.NewPCG(1, 3)), 9000, uuid)
	tables.limits.reuse = 1
	old := must(tables.WriteLocations(t.Context(), list, inStretches(9000, 100), store.newPath))
	update := must(tables.WriteLocations(t.Context(), list.Slice(4000, 4001), []timeline.GroupID{7}, store.newPath))
	for rewrite, want := range map[bool]int{false: len(old.Tables) - 1, true: 0} {
		merged := must(tables.MergeLocations(t.Context(), []*timeline.Run{old, update}, &MergeOptions{Rewrite: rewrite}, store.newPath))
		kept := slices.DeleteFunc(slices.Clone(merged.Tables), func(a timeline.SSTable) bool {
			return !slices.ContainsFunc(old.Tables, func(b timeline.SSTable) bool { return a.Path == b.Path })
		})
		if len(kept) != want || merged.Entries() != 9000 {
			t.Errorf("rewrite %v: kept %d files, want %d; %d entries", rewrite, len(kept), want, merged.Entries())
		}
	}
}

func TestMergeDropsAbsentKeysOnlyAtTheBottom(t *testing.T) {
	store := newStore(false)
	tables, list := New(store, 0, 1), Keys{Data: []byte("ab"), Width: 1}
	old := must(tables.WriteLocations(t.Context(), list, []timeline.GroupID{1, 1}, store.newPath))
	gone := must(tables.WriteLocations(t.Context(), list, []timeline.GroupID{0, 2}, store.newPath))
	opts := &MergeOptions{Live: func(g timeline.GroupID) bool { return g == 1 }}
	upper := must(tables.MergeLocations(t.Context(), []*timeline.Run{gone}, opts, store.newPath))
	if got := locate(t, tables, []*timeline.Run{old, upper}, list); !slices.Equal(got, []timeline.GroupID{0, 0}) {
		t.Errorf("older entries show through: %v", got)
	}
	opts.Oldest = true
	if all := must(tables.MergeLocations(t.Context(), []*timeline.Run{old, upper}, opts, store.newPath)); all != nil {
		t.Errorf("%d entries are left", all.Entries())
	}
}

// A bubble fails if a goroutine is left, or if a channel outlives it in a pool.
func TestConcurrentUseInBubbles(t *testing.T) {
	list := sortedKeys(rand.New(rand.NewPCG(1, 4)), 6000, uuid)
	groups := inStretches(list.Len(), 10)
	for workers := 1; workers <= 3; workers++ {
		synctest.Test(t, func(t *testing.T) {
			store := newStore(workers == 3)
			tables := shrunk(store, 60<<10, workers)
			shared := must(tables.WriteLocations(t.Context(), list, groups, store.newPath))
			var wg sync.WaitGroup
			for range 4 {
				wg.Go(func() {
					own := must(tables.WriteLocations(t.Context(), list.Slice(0, 50), groups[:50], store.newPath))
					for range 5 {
						if !slices.Equal(locate(t, tables, []*timeline.Run{shared, own}, list), groups) {
							t.Error("wrong groups")
						}
					}
				})
			}
			wg.Wait()
			if err := tables.Close(); err != nil || tables.cache.used != 0 || store.open.Load() != 0 {
				t.Errorf("after Close: %v, %d bytes cached, %d readers open", err, tables.cache.used, store.open.Load())
			}
		})
	}
}
