package metadata

import (
	"math/rand/v2"
	"slices"
	"testing"

	"gocloud.dev/blob/memblob"

	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/timeline"
)

// cost returns the requests and bytes that a call reads.
func (s *watchedStore) cost(call func()) (reads, bytes int64) {
	reads, bytes = s.reads.Load(), s.bytes.Load()
	call()
	return s.reads.Load() - reads, s.bytes.Load() - bytes
}

func TestWhatLookupsRead(t *testing.T) {
	const n = 400_000
	store, r := newStore(true), rand.New(rand.NewPCG(1, 7))
	list, groups := ascendingUUIDs(r, n), inStretches(n, 1000)
	writer := New(store, 64<<20, 2)
	large := must(writer.WriteLocations(t.Context(), list, groups, store.newPath))
	small := must(writer.WriteLocations(t.Context(), everyNth(list, 10), groups[:n/10], store.newPath))
	expect := func(what string, tables *Tables, probes Keys, mostReads, mostBytes int64, runs ...*timeline.Run) {
		t.Helper()
		if reads, bytes := store.cost(func() { locate(t, tables, runs, probes) }); reads > mostReads || bytes > mostBytes {
			t.Errorf("%s: %d reads of %d bytes, want at most %d of %d", what, reads, bytes, mostReads, mostBytes)
		}
	}
	some, one := everyNth(list, 101), list.Slice(n/2+1, n/2+2)
	expect("a small file just written", writer, some, 0, 0, small)
	expect("a small remote file", New(store, 0, 2), some, 1, small.Size(), small)
	remote := New(store, 64<<20, 2)
	expect("a remote sweep", remote, some, 3, small.Size()+large.Size()*102/100, large, small)
	expect("the same again", remote, some, 0, 0, large, small)

	store.SetRemote(false)
	local := New(store, 4<<20, 1)
	expect("one key", local, one, 2, large.Size()/100+8<<10, large)
	expect("the same again", local, one, 0, 0, large)
	expect("a key out of range", New(store, 0, 1), Keys{Data: []byte("z"), Width: 1}, 0, 0, large, small)
	expect("few keys", local, everyNth(list, n/20), 2, 20*5<<10, large)
	var absent Keys
	for i := 1; i < n; i += 1000 {
		absent.Append(list.At(i))
	}
	expect("keys that a filter stops", local, absent, 3, small.Size()/6, &timeline.Run{}, small)

	store.SetRemote(true)
	cramped := New(store, 4<<20, 1)
	for range 3 {
		locate(t, cramped, []*timeline.Run{large}, some)
	}
	expect("a sweep larger than the cache", cramped, some, 1, large.Size()-2<<20, large)
}

func TestSweepsTakeTheRoomOfUnusedFiles(t *testing.T) {
	store, r := newStore(true), rand.New(rand.NewPCG(1, 8))
	tables, list := New(store, 1<<20, 1), ascendingUUIDs(r, 25_000)
	tables.limits.whole = 0
	probes := everyNth(list, 100)
	for range 2 {
		runs := []*timeline.Run{must(tables.WriteLocations(t.Context(), list, inStretches(25_000, 99), store.newPath))}
		want := locate(t, tables, runs, probes)
		for range 100 {
			locate(t, tables, runs, probes)
		}
		var got []timeline.GroupID
		if reads, _ := store.cost(func() { got = locate(t, tables, runs, probes) }); reads > 0 || !slices.Equal(got, want) {
			t.Errorf("%d reads of a file that fits the cache, or wrong groups", reads)
		}
	}
}

func TestEveryStore(t *testing.T) {
	bucket := must(storage.NewBucket(memblob.OpenBucket(nil), storage.BucketOptions{}))
	cached := must(storage.NewCache(bucket, t.TempDir(), 64<<20, func(string) bool { return true }))
	defer cached.Close()
	list, groups := ascendingUUIDs(rand.New(rand.NewPCG(1, 12)), 3000), inStretches(3000, 50)
	names := newStore(false)
	for name, store := range map[string]storage.Store{"local": must(storage.NewLocal(t.TempDir())), "bucket": bucket, "cached": cached} {
		tables := shrunk(store, 0, 2)
		run := must(tables.WriteLocations(t.Context(), list, groups, names.newPath))
		for _, table := range run.Tables {
			if err := tables.Verify(t.Context(), table); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
		if !slices.Equal(locate(t, tables, []*timeline.Run{run}, list), groups) {
			t.Errorf("%s: wrong groups", name)
		}
	}
}
