package timeline

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
)

func TestRacingAppendsEachLandOnce(t *testing.T) {
	const writers, each = 6, 25
	store, shared := counted(t, 0)
	var group sync.WaitGroup
	for writer := range writers {
		tl := shared
		if writer%2 == 0 {
			tl = open(t, store)
		}
		group.Go(func() {
			for landed := 0; landed < each; {
				_, err := try(t, tl, count)
				if err == nil {
					landed++
				} else if errors.Is(err, ErrLost) {
					_, err = tl.Head(t.Context())
				}
				if err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	group.Wait()
	if head := open(t, store).Known(); head.Number != writers*each || head.Sources["count"].Offset != writers*each {
		t.Errorf("commit %d counts %d", head.Number, head.Sources["count"].Offset)
	}
	if files := namesEnding(store, ".checkpoint"); len(files) != writers*each/maxReplay {
		t.Errorf("losers left checkpoints: %v", files)
	}
}

func TestALoserRemovesItsOwnFiles(t *testing.T) {
	store, winner := counted(t, maxReplay-1)
	loser := open(t, store)
	repeat(t, winner, 1, countLarge)
	before := store.Names()
	_, err := try(t, loser, countLarge)
	expect(t, err, ErrLost)
	if after := store.Names(); !slices.Equal(before, after) {
		t.Errorf("had %v, now %v", before, after)
	}
}

type outcome string

const (
	won     outcome = "won"
	lost    outcome = "lost"
	failed  outcome = "failed"
	unknown outcome = "unknown"
)

func outcomeOf(err error) outcome {
	switch {
	case err == nil:
		return won
	case errors.Is(err, ErrLost):
		return lost
	case errors.As(err, new(*UnknownOutcomeError)):
		return unknown
	}
	return failed
}

func TestTheOutcomeOfAnAppendThroughFailures(t *testing.T) {
	refuse, loseReply := storagetest.ErrInjected, storagetest.LoseReply(storagetest.ErrInjected)
	for name, c := range map[string]struct {
		puts          []error // the last repeats
		get           error
		remote, rival bool
		want          outcome
		committed     bool
	}{
		"refused once":                     {puts: []error{refuse, nil}, want: won, committed: true},
		"reply lost once":                  {puts: []error{loseReply, nil}, remote: true, want: won, committed: true},
		"the SDK lost to itself":           {puts: []error{storagetest.LoseReply(storage.ErrExists)}, want: won, committed: true},
		"reply lost to a rival":            {puts: []error{loseReply, nil}, rival: true, want: lost},
		"every reply lost":                 {puts: []error{loseReply}, remote: true, want: unknown, committed: true},
		"never synced":                     {puts: []error{loseReply}, want: unknown, committed: true},
		"a request may still be under way": {puts: []error{refuse}, remote: true, want: unknown},
		"a disk refuses":                   {puts: []error{refuse}, want: failed},
		"a disk refuses reads too":         {puts: []error{refuse}, get: refuse, want: unknown},
		"the winner cannot be read":        {puts: []error{loseReply, nil}, get: refuse, remote: true, want: unknown, committed: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			store, rival := counted(t, 0)
			store.SetRemote(c.remote)
			armed := false
			tl := open(t, storagetest.Intercept(store, func(call storagetest.Call) (err error) {
				if armed && call.Kind == storagetest.Get {
					return c.get
				} else if call.Kind == storagetest.PutIfAbsent {
					err, c.puts = c.puts[0], c.puts[min(1, len(c.puts)-1):]
				}
				return err
			}))
			if armed = true; c.rival {
				repeat(t, rival, 1, count)
			}
			_, err := try(t, tl, countLarge)
			_, committed := open(t, store).Known().Sources["large"]
			kept := len(namesEnding(store, ".manifest")) > 0
			if outcomeOf(err) != c.want || committed != c.committed || kept != (c.want == won || c.want == unknown) {
				t.Errorf("%s: %v; committed: %v; manifest kept: %v", name, err, committed, kept)
			}
			if hidden, ok := errors.AsType[*UnknownOutcomeError](err); ok && committed && must(open(t, store).Commit(t.Context(), 1)).ID != hidden.ID {
				t.Errorf("%s: the error has another id than the commit", name)
			}
		})
	}
}

func TestFailingEachCallOfAnAppend(t *testing.T) {
	base, _ := counted(t, maxReplay-1)
	for _, fault := range []error{storagetest.ErrInjected, storagetest.LoseReply(storagetest.ErrInjected)} {
		for failing, calls := 1, 1; failing <= calls; failing++ {
			synctest.Test(t, func(t *testing.T) {
				store := base.Clone()
				calls = -1000
				tl := open(t, storagetest.Intercept(store, func(storagetest.Call) error {
					if calls++; calls == failing {
						return fault
					}
					return nil
				}))
				calls = 0
				state, err := try(t, tl, countLarge)
				calls++
				switch outcomeOf(err) {
				case won:
					if text(open(t, store).Known()) != text(state) {
						t.Errorf("call %d: the commit reads back differently", failing)
					}
				case failed:
					if !slices.Equal(store.Names(), base.Names()) {
						t.Errorf("call %d left %v", failing, store.Names())
					}
				default:
					t.Errorf("call %d: %v", failing, err)
				}
			})
		}
	}
}

func TestCancellingAnAppend(t *testing.T) {
	for _, want := range []outcome{failed, won, unknown} {
		synctest.Test(t, func(t *testing.T) {
			store, _ := counted(t, 0)
			store.SetRemote(true)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			tl := open(t, storagetest.Intercept(store, func(call storagetest.Call) error {
				if call.Kind == storagetest.PutIfAbsent {
					if cancel(); want == unknown {
						<-call.Context.Done()
					}
				}
				return nil
			}))
			if want == failed {
				cancel()
			}
			start := time.Now()
			_, _, err := tl.Append(ctx, tl.Known(), tl.Known().Draft(), newCommit(), Change{})
			if outcomeOf(err) != want || (open(t, store).Known().Number == 1) != (want == won) || time.Since(start) > settleTimeout+time.Second {
				t.Errorf("got %v after %v, want %s", err, time.Since(start), want)
			}
		})
	}
}

func TestCommitTimesNeverGoBack(t *testing.T) {
	store, tl := counted(t, 1)
	synctest.Test(t, func(t *testing.T) { // whose clock starts in the year 2000
		if state := must(try(t, open(t, store), count)); state.Time.Before(tl.Known().Time) {
			t.Errorf("%v came after %v", state.Time, tl.Known().Time)
		}
	})
}

func TestAcknowledgedCommitsSurvivePowerLoss(t *testing.T) {
	disk := storagetest.NewDisk()
	tl := create(t, storage.NewLocalOn(disk, "/table"))
	repeat(t, tl, maxReplay-2, count)
	disk.SetHook(func(op, path string) error {
		for seed := range uint64(3) {
			store := storage.NewLocalOn(disk.AfterPowerLoss(seed), "/table")
			head := open(t, store).Known()
			if head.Number < tl.Known().Number || head.Sources["count"].Offset != head.Number {
				t.Fatalf("before %s %s: commit %d of %d", op, path, head.Number, tl.Known().Number)
			}
			for _, object := range must(storagetest.ListAll(t.Context(), store, "")) {
				_, cleanable := Begun(testTableID, object.Name)
				if cleanable == (object.Name == hintPath || strings.HasSuffix(object.Name, ".commit")) {
					t.Fatalf("cleaning would misjudge %s", object.Name)
				}
			}
		}
		return nil
	})
	repeat(t, tl, 1, count)
	repeat(t, tl, 1, countLarge)
}
