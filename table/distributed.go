package table

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/tarn-table/tarn/internal/parallel"
	"github.com/tarn-table/tarn/timeline"
)

// PlanOptions is what the plans of writes and of compactions share.
type PlanOptions struct {
	// Token names the work, for an engine that may plan it more than once: of the
	// plans with one Token, only one commits. See WriteCommitOptions.Since.
	Token string
	// PinTTL is how long cleaning must spare the plan's files; by default a day. It
	// takes a pin, which the commit removes. If negative there is no pin.
	PinTTL time.Duration
}

// planned is a transaction whose tasks run in other processes.
//
// Nothing about it is stored but a pin. Tasks write under names of their own, so
// one that runs twice, or is given up, leaves only files that no commit names,
// and that cleaning removes. The commit is an ordinary transaction that began at
// the plan's snapshot: all commits since are its winners, so it cannot miss an
// earlier commit of its own among them. A process deletes a task's files only
// once the plan has committed, because until then another may be committing them.
type planned struct {
	TableID string `json:"table"`
	// ID is the transaction's. The part after its dash comes from the Token.
	ID string `json:"id"`
	// Nonce tells apart the plans of one Token.
	Nonce   uint64    `json:"nonce"`
	Begun   int64     `json:"begun"`
	Started time.Time `json:"started"`
}

const defaultHold = 24 * time.Hour

// errCommitted, from a build function, says that another call has made the commit.
var errCommitted = errors.New("the plan has been committed")

// beginPlan pins the newest state, which it returns.
func (t *Table) beginPlan(ctx context.Context, opts PlanOptions) (planned, *timeline.State, error) {
	head, err := t.timeline.Head(ctx)
	if err != nil {
		return planned{}, nil, err
	}
	x := t.newTransaction("")
	if opts.Token != "" {
		x.commit.ID = fmt.Sprintf("%d-%x", head.Number, xxh3.HashString128(opts.Token).Bytes())
	}
	if opts.PinTTL == 0 {
		opts.PinTTL = defaultHold
	}
	if opts.PinTTL > 0 {
		if err := x.pin(ctx, holdPrefix, timeline.Pin{Hold: true}, opts.PinTTL); err != nil {
			return planned{}, nil, err
		}
	}
	state := t.timeline.Known()
	return planned{state.Config.TableID, x.commit.ID, t.opts.random(), state.Number, x.started}, state, nil
}

func (t *Table) checkPlannedHere(tableID string) error {
	if tableID != t.timeline.Known().Config.TableID {
		return inputf("", "the plan or task was not made for this table")
	}
	return nil
}

// stateAt returns a state that another process may have been first to see.
func (t *Table) stateAt(ctx context.Context, number int64) (*timeline.State, error) {
	if t.timeline.Known().Number < number {
		if _, err := t.timeline.Head(ctx); err != nil {
			return nil, err
		}
	}
	return t.timeline.At(ctx, number)
}

// names reports whether an id, or the name of a pin, is of any plan for this work.
func (p planned) names(id string) bool {
	_, token, _ := strings.Cut(p.ID, "-")
	return strings.HasSuffix(id, "-"+token)
}

// unpin reports whether the draft had any of the work's pins.
func (p planned) unpin(draft *timeline.State) bool {
	before := len(draft.Pins)
	maps.DeleteFunc(draft.Pins, func(name string, _ timeline.Pin) bool { return strings.HasPrefix(name, holdPrefix) && p.names(name) })
	return len(draft.Pins) < before
}

func (t *Table) releasePlan(ctx context.Context, p planned) error {
	_, err := t.newTransaction("unpin").run(ctx, func(_ context.Context, a *attempt) error {
		if !p.unpin(a.draft) {
			return errNothing
		}
		return nil
	})
	return err
}

// findCommit looks for the work's commit after a number, newest first.
func (t *Table) findCommit(ctx context.Context, p planned, after int64) (Commit, bool, error) {
	head, err := t.timeline.Head(ctx)
	if err != nil {
		return Commit{}, false, err
	}
	for n := head.Number; n > max(after, 0); n-- {
		if commit, err := t.timeline.Commit(ctx, n); err != nil || p.names(commit.ID) {
			return commit, err == nil, err
		}
	}
	return Commit{}, false, nil
}

// commitPlan commits what build makes of the plan's results, or finds that commit.
// It calls prepare first, unless the commit is found at once.
func (t *Table) commitPlan(ctx context.Context, p planned, since Opt[int64], prepare func(*transaction) error, build func(context.Context, *attempt) error) (Commit, error) {
	if err := t.checkPlannedHere(p.TableID); err != nil {
		return Commit{}, err
	}
	after := p.Begun
	if number, ok := since.Get(); ok {
		after = min(after, number)
	}
	commit, found, err := t.findCommit(ctx, p, after)
	if err != nil {
		return Commit{}, err
	}
	if !found {
		commit, err = t.runPlanned(ctx, p, prepare, build)
	}
	// Whatever went wrong may be the doing of a call that got there first.
	if !found && (err != nil || commit.Skipped) {
		first, found, searchErr := t.findCommit(ctx, p, p.Begun)
		if found {
			commit, err = first, nil
		} else if err == nil || errors.Is(err, errCommitted) {
			err = searchErr
		}
	}
	if err == nil {
		err = t.timeline.Sync(ctx) // another process may have made the commit just now
	}
	if err != nil {
		return Commit{}, err
	}
	_ = t.releasePlan(ctx, p) // a pin that stays will expire
	return commit, nil
}

func (t *Table) runPlanned(ctx context.Context, p planned, prepare func(*transaction) error, build func(context.Context, *attempt) error) (_ Commit, err error) {
	x := t.newTransaction("")
	x.commit.ID, x.started = p.ID, p.Started
	if x.begun, err = t.stateAt(ctx, p.Begun); err != nil {
		return Commit{}, err
	}
	if err := prepare(x); err != nil {
		return Commit{}, err
	}
	return x.run(ctx, func(ctx context.Context, a *attempt) error {
		for _, winner := range a.winners {
			if p.names(winner.ID) {
				return errCommitted
			}
		}
		p.unpin(a.draft)
		return build(ctx, a)
	})
}

// discardUnused removes those of some tasks' files that a plan's commit does not
// name. What it fails to remove is left for cleaning.
func (t *Table) discardUnused(ctx context.Context, p planned, commit Commit, paths []string) {
	if commit.Skipped {
		return
	}
	entries, err := t.timeline.Entries(ctx, commit.Number-1, commit.Number)
	if err != nil {
		return
	}
	used := map[string]bool{}
	for _, path := range entries[0].Paths() {
		used[path] = true
	}
	_ = parallel.Each(ctx, t.readers(), len(paths), func(ctx context.Context, i int) error {
		if begun, ours := timeline.Begun(p.TableID, paths[i]); !ours || begun != p.Begun || used[paths[i]] {
			return nil
		}
		return t.store.Delete(ctx, paths[i])
	})
}
