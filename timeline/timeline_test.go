package timeline

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
)

func TestEveryStateReadsBackAsItWasDrafted(t *testing.T) {
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 0))
		store, writer := counted(t, 0)
		store.SetRemote(seed%2 == 0)
		follower := open(t, store)
		model, used := []string{text(writer.Known())}, map[GroupID]bool{}
		for range 100 {
			var draft *State
			state := must(try(t, writer, func(s *State) {
				for range random.IntN(4) {
					changeAtRandom(random, s)
				}
				draft = s
			}))
			draft.Number, draft.Time, draft.Used = state.Number, state.Time, state.Used
			model = append(model, text(draft))
			for _, g := range draft.Groups {
				used[g.ID] = true
			}
			if random.IntN(10) == 0 {
				writer = open(t, store)
			} else if random.IntN(20) == 0 {
				state = must(follower.Head(t.Context()))
			}
			if text(state) != text(draft) {
				t.Fatalf("seed %d: got %s, want %s", seed, text(state), text(draft))
			}
		}
		reader := open(t, store)
		for n := int64(100); n >= 0; n -= 3 {
			if got := text(must(reader.At(t.Context(), n))); got != model[n] {
				t.Fatalf("seed %d, commit %d: got %s, want %s", seed, n, got, model[n])
			}
		}
		for id := GroupID(1); id < 30*100_000; id += 100_000 {
			if reader.Known().Used.Contains(id) != used[id] {
				t.Errorf("seed %d: group %d was used: %v", seed, id, used[id])
			}
		}
	}
}

func TestCreate(t *testing.T) {
	store := storagetest.NewMemory()
	_, err := Open(t.Context(), store, unique)
	expect(t, err, ErrNoTable)
	racing := storagetest.Intercept(store, func(call storagetest.Call) error {
		if call.Kind == storagetest.PutIfAbsent && call.Name == commitPath(0) {
			create(t, store)
		}
		return nil
	})
	for range 2 {
		_, err = Create(t.Context(), racing, unique, firstState("ffffffff"), newCommit())
		expect(t, err, ErrTableExists)
	}
	if id := open(t, store).Known().Config.TableID; id != testTableID || len(store.Names()) != 2 {
		t.Errorf("table %s has %v", id, store.Names())
	}
}

type overwrites struct{ storage.Store }

func (s overwrites) PutIfAbsent(ctx context.Context, name string, data []byte) error {
	return s.Replace(ctx, name, data)
}

func TestCreateRefusesAStoreThatOverwrites(t *testing.T) {
	store := storagetest.NewMemory()
	_, err := Create(t.Context(), overwrites{store}, unique, firstState(testTableID), newCommit())
	expect(t, err, storage.ErrUnsafeStore)
	if names := store.Names(); len(names) > 0 {
		t.Errorf("left %v", names)
	}
}

// requestsToOpen opens a table of counting commits, and only by GETs.
func requestsToOpen(t *testing.T, store *storagetest.Memory, head int64) (gets int) {
	t.Helper()
	state := open(t, storagetest.Intercept(store, func(call storagetest.Call) error {
		if gets++; call.Kind != storagetest.Get {
			t.Errorf("opening made the call %v", call)
		}
		return nil
	})).Known()
	if state.Number != head || state.Sources["count"].Offset != head {
		t.Fatalf("opened commit %d, which counts %d; want %d", state.Number, state.Sources["count"].Offset, head)
	}
	return gets
}

func TestAColdOpenTakesFewRequestsAtAnyAge(t *testing.T) {
	store, tl := counted(t, 0)
	for n := int64(1); n <= 10_000; n++ {
		repeat(t, tl, 1, count)
		if n <= 100 || n > 10_000-maxReplay {
			if gets := requestsToOpen(t, store, n); gets > 6 {
				t.Errorf("%d requests at commit %d", gets, n)
			}
		}
	}
	expect(t, store.Delete(t.Context(), hintPath), nil)
	if gets := requestsToOpen(t, store, 10_000); gets > 2*14+maxReplay+8 {
		t.Errorf("%d requests with no hint", gets)
	}

	store, tl = counted(t, 0)
	for n := range int64(2*maxReplayManifests + 2) {
		repeat(t, tl, 1, countLarge)
		if gets := requestsToOpen(t, store, n+1); gets > 12 {
			t.Errorf("%d requests at large commit %d", gets, n+1)
		}
	}
}

func TestACommitIsTwoPuts(t *testing.T) {
	bucket := storagetest.NewBucket()
	tl := create(t, must(storage.NewBucket(bucket.Bucket, storage.BucketOptions{})))
	for range 2 * maxReplay {
		bucket.Reset()
		repeat(t, tl, 1, count)
		must(tl.Head(t.Context()))
		if got := bucket.Requests(); got.Put != 2 || got.Total() != 3 {
			t.Fatalf("commit %d and a refresh took %+v", tl.Known().Number, got)
		}
	}
}

func TestAnyHintLeadsToTheHead(t *testing.T) {
	const head = 70
	store, tl := counted(t, 0)
	other := storagetest.NewMemory()
	foreign := must(Create(t.Context(), other, unique, firstState("ffffffff"), newCommit()))
	hints := [][]byte{{}, []byte("\n\n\n"), storagetest.Noise(1, 1000)}
	for n := range head + 5 {
		hints = append(hints, store.Bytes(hintPath), other.Bytes(hintPath))
		repeat(t, foreign, 1, func(*State) {})
		if n < head {
			repeat(t, tl, 1, count)
		}
	}
	for _, hint := range hints {
		store.Set(hintPath, hint)
		requestsToOpen(t, store, head)
	}

	// What is left of a removed table is no table.
	empty := storagetest.NewMemory()
	empty.Set(hintPath, other.Bytes(hintPath))
	_, err := Open(t.Context(), empty, unique)
	expect(t, err, ErrNoTable)
}

func TestTheHeadIsFoundWithNoHintAtEveryLength(t *testing.T) {
	store, tl := counted(t, 0)
	for n := range int64(70) {
		expect(t, store.Delete(t.Context(), hintPath), nil)
		requestsToOpen(t, store, n)
		repeat(t, tl, 1, count)
	}
}

func TestAFailedReadIsNeverTheEndOfTheTimeline(t *testing.T) {
	store, _ := counted(t, 40)
	for range 2 {
		for failing := range requestsToOpen(t, store, 40) {
			_, err := Open(t.Context(), storagetest.Intercept(store, func(storagetest.Call) error {
				if failing--; failing == -1 {
					return storagetest.ErrInjected
				}
				return nil
			}), unique)
			expect(t, err, storagetest.ErrInjected)
		}
		expect(t, store.Delete(t.Context(), hintPath), nil)
	}
}

// clean fences a table at its head, and deletes what no retained state needs.
func clean(t *testing.T, store *storagetest.Memory, tl *Timeline) {
	head := must(try(t, tl, func(s *State) { count(s); s.Fence = s.Number + 1 }))
	needed := head.Paths()
	for _, pin := range head.Pins {
		needed = append(needed, must(tl.At(t.Context(), pin.Commit)).Paths()...)
	}
	for _, name := range store.Names() {
		if begun, ok := Begun(testTableID, name); ok && begun < head.Fence && !slices.Contains(needed, name) {
			expect(t, store.Delete(t.Context(), name), nil)
		}
	}
}

func TestCleanedSnapshotsAreExpiredUnlessPinned(t *testing.T) {
	store, tl := counted(t, 40)
	repeat(t, tl, 1, countLarge)
	repeat(t, tl, 80, func(s *State) { count(s); s.Pins["kept"] = Pin{Commit: 41} })
	unaware := open(t, store)
	clean(t, store, tl)
	for _, reader := range []*Timeline{open(t, store), unaware} {
		for _, c := range []struct {
			n    int64
			want error
		}{{70, ErrExpired}, {41, nil}, {122, nil}, {-1, ErrNoCommit}, {123, ErrNoCommit}} {
			_, err := reader.At(t.Context(), c.n)
			expect(t, err, c.want)
		}
	}
	manifest := namesEnding(store, ".manifest")[0]
	expect(t, store.Delete(t.Context(), manifest), nil)
	_, err := open(t, store).At(t.Context(), 41)
	expectCorrupt(t, err, manifest)
}

func TestOpenFollowsACleanThatOvertakesIt(t *testing.T) {
	store, tl := counted(t, 40)
	overtaken := storagetest.Intercept(store, func(call storagetest.Call) error {
		if strings.HasSuffix(call.Name, ".checkpoint") && tl.Known().Fence == 0 {
			repeat(t, tl, 40, count)
			clean(t, store, tl)
		}
		return nil
	})
	if got := open(t, overtaken).Known(); text(got) != text(tl.Known()) {
		t.Errorf("opened %s", text(got))
	}
}

func TestEntriesTellWhatEachCommitBrought(t *testing.T) {
	store, tl := counted(t, maxReplay-1)
	draft := tl.Known().Draft()
	countLarge(draft)
	draft.PutGroup(&Group{ID: 1, Base: &File{Path: "base"}})
	_, made, err := tl.Append(t.Context(), tl.Known(), draft, newCommit(), Change{Written: []*File{{Path: "log"}}, Bulk: true})
	expect(t, err, nil)
	entries := must(open(t, store).Entries(t.Context(), maxReplay-2, maxReplay))
	want := slices.Concat([]string{"base", "log"}, namesEnding(store, ".manifest"), namesEnding(store, ".checkpoint"))
	if len(entries) != 2 || entries[1].ID != made.ID || !entries[1].Bulk || !slices.Equal(entries[1].Paths(), want) {
		t.Errorf("got %+v with %v", entries, entries[len(entries)-1].Paths())
	}
	_, err = tl.Entries(t.Context(), 2, 1)
	expect(t, err, ErrNoCommit)
}

func TestNumberAt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		store, tl := counted(t, 0)
		for range 5 {
			time.Sleep(time.Minute)
			repeat(t, tl, 2, count)
		}
		for after, want := range map[time.Duration]int64{-1: -1, 0: 0, time.Minute - 1: 0, time.Minute: 2, 150 * time.Second: 4, time.Hour: 10} {
			if got := must(open(t, store).NumberAt(t.Context(), start.Add(after))); got != want {
				t.Errorf("after %v: commit %d, want %d", after, got, want)
			}
		}
	})
}
