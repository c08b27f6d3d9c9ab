package timeline

import (
	"context"
	"errors"
	"fmt"
	"sort"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/tarn-table/tarn/internal/failure"
	"github.com/tarn-table/tarn/internal/parallel"
	"github.com/tarn-table/tarn/internal/storage"
)

var (
	// ErrNoTable means that the location holds no table.
	ErrNoTable = errors.New("no table there")
	// ErrTableExists means that the location already holds a table.
	ErrTableExists = errors.New("a table is already there")
	// ErrNoCommit means that the table has no such commit yet.
	ErrNoCommit = errors.New("no such commit")
	// ErrExpired means that cleaning has removed a snapshot.
	ErrExpired = errors.New("the snapshot has been cleaned")
)

const (
	cachedRecords = 4 * maxReplay
	remoteReads   = 16
)

// Timeline reads and extends the commits of one table. It is safe for
// concurrent use, and holds no lock while it waits for storage.
type Timeline struct {
	store storage.Store
	// random makes the names of checkpoints and manifests unique.
	random  func() uint64
	records *lru.Cache[int64, *record]
	head    atomic.Pointer[State]
}

func newTimeline(store storage.Store, random func() uint64) (*Timeline, error) {
	records, err := lru.New[int64, *record](cachedRecords)
	return &Timeline{store: store, random: random, records: records}, err
}

// Create makes commit 0 of a new table, which leaves the state first.
func Create(ctx context.Context, store storage.Store, random func() uint64, first *State, commit Commit) (*Timeline, error) {
	t, err := newTimeline(store, random)
	if err != nil {
		return nil, err
	}
	switch _, err := t.record(ctx, 0); {
	case err == nil:
		return nil, ErrTableExists
	case !errors.Is(err, storage.ErrNotFound):
		return nil, err
	}
	if err := storage.CheckPutIfAbsent(ctx, store, NewNamer(first, random()).Path(stateFolder, "probe")); err != nil {
		return nil, err
	}
	_, _, err = t.Append(ctx, &State{Number: -1}, first, commit, Change{})
	if errors.Is(err, ErrLost) {
		return nil, ErrTableExists
	}
	return t, err
}

// Open finds the newest commit of a table.
func Open(ctx context.Context, store storage.Store, random func() uint64) (*Timeline, error) {
	t, err := newTimeline(store, random)
	if err != nil {
		return nil, err
	}
	start, err := t.readHint(ctx)
	if err != nil {
		return nil, err
	}
	head, err := t.advance(ctx, start)
	if err != nil && !errors.Is(err, ErrNoTable) {
		return nil, err
	}
	// A lost commit looks like the end of the timeline, except for the next one.
	missing := int64(0)
	if head != nil {
		missing = head.Number + 1
	}
	if beyond, probeErr := t.exists(ctx, missing+1); probeErr != nil {
		return nil, probeErr
	} else if beyond {
		if _, err = t.mustRecord(ctx, missing); err == nil {
			_, err = t.advance(ctx, missing+1)
		}
	}
	if err != nil {
		return nil, err
	}
	return t, nil
}

// Known returns the newest state that has been seen, with no request.
func (t *Timeline) Known() *State { return t.head.Load() }

// Head returns the newest state of the table.
func (t *Timeline) Head(ctx context.Context) (*State, error) {
	return t.advance(ctx, t.Known().Number)
}

// advance loads the newest state, given a commit that exists, or -1.
func (t *Timeline) advance(ctx context.Context, known int64) (*State, error) {
	var loadErr error
	for {
		last, err := t.findLast(ctx, known)
		switch {
		case err != nil:
			return nil, err
		case last < 0:
			return nil, ErrNoTable
		case last == known && loadErr != nil:
			return nil, loadErr
		}
		var state *State
		if state, loadErr = t.load(ctx, last); loadErr == nil {
			return t.observe(state), nil
		}
		// A clean may have overtaken us, in which case there is a newer commit.
		if !errors.Is(loadErr, storage.ErrNotFound) {
			return nil, loadErr
		}
		known = last
	}
}

func (t *Timeline) observe(state *State) *State {
	for {
		head := t.head.Load()
		if head != nil && head.Number >= state.Number {
			return head
		}
		if t.head.CompareAndSwap(head, state) {
			return state
		}
	}
}

// findLast walks a few steps, since the head is usually near and those commits
// are needed anyway, and then doubles and bisects.
func (t *Timeline) findLast(ctx context.Context, known int64) (int64, error) {
	const walked = 3
	present, absent := known, int64(-1)
	for absent != present+1 {
		probe := present + max(1, present-known-walked)
		if absent >= 0 {
			probe = (present + absent) / 2
		}
		ok, err := t.exists(ctx, probe)
		if err != nil {
			return 0, err
		}
		if ok {
			present = probe
		} else {
			absent = probe
		}
	}
	return present, nil
}

func (t *Timeline) exists(ctx context.Context, n int64) (bool, error) {
	_, err := t.record(ctx, n)
	if errors.Is(err, storage.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

func (t *Timeline) record(ctx context.Context, n int64) (*record, error) {
	if r, ok := t.records.Get(n); ok {
		return r, nil
	}
	framed, err := t.store.Get(ctx, commitPath(n))
	if err != nil {
		return nil, err
	}
	r, err := parseRecord(commitPath(n), framed)
	if err != nil {
		return nil, err
	}
	if r.Number != n {
		return nil, failure.Corruptf(commitPath(n), "it holds commit %d", r.Number)
	}
	t.records.Add(n, r)
	return r, nil
}

// mustRecord reads a commit that is known to have been made.
func (t *Timeline) mustRecord(ctx context.Context, n int64) (*record, error) {
	r, err := t.record(ctx, n)
	return r, storage.Blame(commitPath(n), err)
}

func (t *Timeline) readFramed(ctx context.Context, name string, into any) error {
	framed, err := t.store.Get(ctx, name)
	if err != nil {
		return storage.Blame(name, err)
	}
	return unframe(name, framed, into)
}

// Commit describes commit n, which must not be past Known.
func (t *Timeline) Commit(ctx context.Context, n int64) (Commit, error) {
	r, err := t.mustRecord(ctx, n)
	if err != nil {
		return Commit{}, err
	}
	return r.Commit, nil
}

// Entry is a commit with what it did.
type Entry struct {
	Commit
	*Change
	record *record
}

// Paths returns every file that the commit brought into the table.
func (e Entry) Paths() []string {
	paths := append(e.Change.Paths(), e.record.Manifest)
	if e.record.Checkpoint != nil {
		paths = append(paths, e.record.Checkpoint.Path)
	}
	return paths
}

// Entries returns the commits after one number up to another. They must not be
// behind the fence, or their manifests may be gone.
func (t *Timeline) Entries(ctx context.Context, after, upTo int64) ([]Entry, error) {
	if upTo < after {
		return nil, fmt.Errorf("%w: none after %d up to %d", ErrNoCommit, after, upTo)
	}
	entries := make([]Entry, upTo-after)
	workers := 1
	if t.store.Remote() {
		workers = remoteReads
	}
	err := parallel.Each(ctx, workers, len(entries), func(ctx context.Context, i int) error {
		r, err := t.mustRecord(ctx, after+1+int64(i))
		if err != nil {
			return err
		}
		entries[i] = Entry{r.Commit, r.Change, r}
		if r.Change != nil {
			return nil
		}
		m := &manifest{Number: -1}
		if err := t.readFramed(ctx, r.Manifest, m); err != nil {
			return err
		}
		if m.Number != r.Number {
			return failure.Corruptf(r.Manifest, "it is not the manifest of commit %d", r.Number)
		}
		entries[i].Change = &m.Change
		if err := entries[i].validate(); err != nil {
			return &failure.Corrupt{File: r.Manifest, Err: err}
		}
		return nil
	})
	return entries, err
}

// At returns the state that commit n left, if the newest known state retains it.
func (t *Timeline) At(ctx context.Context, n int64) (*State, error) {
	head := t.Known()
	switch {
	case n < 0 || n > head.Number:
		return nil, fmt.Errorf("%w: %d (the newest is %d)", ErrNoCommit, n, head.Number)
	case !head.Retains(n):
		return nil, expired(n, head)
	}
	state, err := t.load(ctx, n)
	// A pinned snapshot that lacks a file is damaged, however old it is.
	if explained := t.Explain(ctx, n, err); !errors.Is(explained, ErrExpired) || !t.Known().Retains(n) {
		err = explained
	}
	return state, err
}

// Explain turns an error about a missing file into ErrExpired if cleaning has
// passed snapshot n since it was loaded. Other errors are returned as they are.
func (t *Timeline) Explain(ctx context.Context, n int64, err error) error {
	if errors.Is(err, storage.ErrNotFound) {
		head, headErr := t.Head(ctx)
		if headErr != nil {
			return headErr
		}
		if n < head.Fence {
			return expired(n, head)
		}
	}
	return err
}

func expired(n int64, head *State) error {
	return fmt.Errorf("%w: commit %d (the oldest kept is %d)", ErrExpired, n, head.Fence)
}

// NumberAt returns the last known commit made at or before a time, or -1.
func (t *Timeline) NumberAt(ctx context.Context, at time.Time) (int64, error) {
	var failed error
	after := sort.Search(int(t.Known().Number)+1, func(n int) bool {
		if failed != nil {
			return true
		}
		var c Commit
		c, failed = t.Commit(ctx, int64(n))
		return c.Time.After(at)
	})
	return int64(after) - 1, failed
}

func (t *Timeline) load(ctx context.Context, n int64) (*State, error) {
	state := t.Known()
	if state != nil && state.Number == n {
		return state, nil
	}
	r, err := t.mustRecord(ctx, n)
	if err != nil {
		return nil, err
	}
	if state == nil || state.Number > n || state.Number+1 < r.firstAfterCheckpoint() {
		if state, err = t.readCheckpoint(ctx, r.Checkpoint); err != nil {
			return nil, err
		}
	}
	entries, err := t.Entries(ctx, state.Number, n)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if state, err = state.Apply(entry); err != nil {
			return nil, err
		}
	}
	if err := state.validate(); err != nil {
		return nil, &failure.Corrupt{File: commitPath(n), Err: err}
	}
	return state, nil
}

// Apply returns the state that the next commit leaves.
func (s *State) Apply(entry Entry) (*State, error) {
	next, err := entry.Edit.apply(s)
	if err != nil {
		return nil, &failure.Corrupt{File: commitPath(entry.Number), Err: err}
	}
	next.Number, next.Time, next.since = entry.Number, entry.Time, s.since.then(entry.record)
	return next, nil
}
