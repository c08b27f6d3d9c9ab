package timeline

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tarn-table/tarn/internal/storage"
)

// ErrLost means that another transaction took the commit number.
var ErrLost = errors.New("another commit came first")

// UnknownOutcomeError means that storage failed in a way that hides whether a commit
// was made. The transaction's files are left in place.
type UnknownOutcomeError struct {
	// ID is the transaction's id, by which the outcome can be asked for later.
	ID  string
	Err error
}

func (e *UnknownOutcomeError) Error() string {
	return fmt.Sprintf("it is unknown whether transaction %s committed: %v", e.ID, e.Err)
}

func (e *UnknownOutcomeError) Unwrap() error { return e.Err }

const (
	// A larger change goes to a manifest, since commits are kept forever.
	maxInlineBytes = 32 << 10
	settleTries    = 5
	// settleTimeout bounds work that goes on after the caller has cancelled.
	settleTimeout = 30 * time.Second
)

// Append tries to make the commit after from, which leaves the state to, a
// changed Draft of from. It fills in the commit's number and time and the
// change's edit. It fails with ErrLost if the number is taken, and with an
// *UnknownOutcomeError if the outcome is hidden; after any other error, nothing was
// committed.
func (t *Timeline) Append(ctx context.Context, from, to *State, commit Commit, change Change) (*State, Entry, error) {
	commit.Number, commit.Time = from.Number+1, time.Now().UTC()
	if commit.Time.Before(from.Time) {
		commit.Time = from.Time
	}
	change.Edit = diff(from, to)
	// A commit that readers refuse could never be taken back.
	if err := change.validate(); err != nil {
		return nil, Entry{}, fmt.Errorf("cannot commit: %w", err)
	}
	names := NewNamer(&State{Number: max(from.Number, 0), Config: to.Config}, t.random())
	r := &record{Format: Format, Table: to.Config.TableID, Commit: commit, Checkpoint: from.since.checkpoint, Change: &change}
	entry := Entry{commit, &change, r}
	var state *State
	err := t.prepare(ctx, from, r, names)
	if err == nil {
		state, err = from.Apply(entry)
	}
	if err == nil {
		err = t.put(ctx, r)
	}
	if err != nil {
		if !errors.As(err, new(*UnknownOutcomeError)) {
			names.Discard(ctx, t.store, nil)
		}
		return nil, Entry{}, err
	}
	t.records.Add(r.Number, r)
	t.observe(state)
	// A checkpoint stands in for the hint, to keep a commit to few requests.
	if !from.since.checkpointDue() {
		t.writeHint(ctx, state)
	}
	return state, entry, nil
}

// Sync makes the newest known commit durable. On a disk, a commit is visible a
// moment before that, and its writer may have died in between.
func (t *Timeline) Sync(ctx context.Context) error {
	if t.store.Remote() {
		return nil
	}
	r, err := t.mustRecord(ctx, t.Known().Number)
	if err == nil {
		// Finding the name taken syncs its folder.
		err = t.store.PutIfAbsent(ctx, commitPath(r.Number), r.framed)
	}
	if errors.Is(err, storage.ErrExists) {
		return nil
	}
	return err
}

// prepare writes the files that a commit refers to, and frames it.
func (t *Timeline) prepare(ctx context.Context, from *State, r *record, names *Namer) (err error) {
	if from.since.checkpointDue() || r.Change.Checkpoint {
		r.Checkpoint = &checkpoint{from.Number, names.Path(stateFolder, "checkpoint")}
		if err := t.writeFramed(ctx, r.Checkpoint.Path, from); err != nil {
			return err
		}
	}
	if r.framed, err = frame(r); err != nil || len(r.framed) <= maxInlineBytes && !r.Change.showsKeys() {
		return err
	}
	r.Manifest = names.Path(stateFolder, "manifest")
	if err := t.writeFramed(ctx, r.Manifest, manifest{r.Number, *r.Change}); err != nil {
		return err
	}
	r.Change = nil
	r.framed, err = frame(r)
	return err
}

func (t *Timeline) writeFramed(ctx context.Context, name string, value any) error {
	framed, err := frame(value)
	if err != nil {
		return err
	}
	w, err := t.store.Create(ctx, name)
	if err != nil {
		return err
	}
	defer w.Abort()
	if _, err := w.Write(framed); err != nil {
		return err
	}
	return w.Commit()
}

// put resends the same bytes until the number is taken, and then reads who
// took it, because a lost reply looks just like a lost race.
func (t *Timeline) put(ctx context.Context, r *record) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// Once sent, the outcome is worth a short wait even to a caller who gave up.
	settle, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		select {
		case <-time.After(settleTimeout):
			cancel()
		case <-settle.Done():
		}
	})()

	var err error
	for try := range settleTries {
		time.Sleep(time.Duration(try*try) * 10 * time.Millisecond)
		if err = t.store.PutIfAbsent(settle, commitPath(r.Number), r.framed); err == nil {
			return nil
		}
		if errors.Is(err, storage.ErrExists) {
			var winner *record
			if winner, err = t.record(settle, r.Number); err == nil && winner.ID == r.ID {
				return nil
			} else if err == nil {
				return ErrLost
			}
		}
	}
	// A local call that has returned cannot take effect later.
	if !t.store.Remote() {
		winner, readErr := t.record(settle, r.Number)
		if errors.Is(readErr, storage.ErrNotFound) || readErr == nil && winner.ID != r.ID {
			return err
		}
	}
	return &UnknownOutcomeError{ID: r.ID, Err: err}
}
