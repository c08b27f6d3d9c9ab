package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tarn-table/tarn/internal/model"
	"github.com/tarn-table/tarn/table"
	"github.com/tarn-table/tarn/timeline"
)

// Any job may make these commits on its way, and they leave the model as it is.
// Bookkeeping changes no data file either.
var (
	bookkeeping = []string{"turn", "hold", "settle", "pin", "unpin", "clean", "scrub", "merge-index"}
	upkeep      = append([]string{"merge-logs", "fold", "compact", "export", "cluster", "rebucket"}, bookkeeping...)
)

// auditor reads the store directly, past the scheduler and its faults.
type auditor struct {
	world    *world
	history  *model.History
	jobs     []*job
	timeline *timeline.Timeline
	table    *table.Table
	// states holds what each commit left, and written the files that it brought.
	states  []*timeline.State
	written [][]string
}

func (a *auditor) open(ctx context.Context) (closeIt func(), err error) {
	w := a.world
	if a.timeline, err = timeline.Open(ctx, w.objects, nil); err != nil {
		return nil, err
	}
	if a.states == nil {
		a.states, a.written = []*timeline.State{a.timeline.Known()}, [][]string{nil}
	}
	a.table, err = table.Open(ctx, "simulation", w.options(w.objects, table.Manual))
	return func() { a.table.Close(ctx) }, err
}

func (a *auditor) head() *timeline.State { return a.states[len(a.states)-1] }

// committed is told that a job's request has just made a commit.
func (a *auditor) committed(j *job) {
	if err := a.follow(context.Background(), j); err != nil {
		a.world.violate("commit %d: %w", len(a.states)-1, err)
	}
}

func (a *auditor) follow(ctx context.Context, j *job) error {
	previous := a.head()
	state, err := a.timeline.Head(ctx)
	if err != nil {
		return err
	}
	if state.Number != previous.Number+1 || state.Fence < previous.Fence || state.Time.Before(previous.Time) {
		return errors.New("the number does not follow, or the fence or the time went back")
	}
	entries, err := a.timeline.Entries(ctx, previous.Number, state.Number)
	if err != nil {
		return err
	}
	commit := entries[0].Commit
	a.states, a.written = append(a.states, state), append(a.written, entries[0].Paths())
	a.world.log("commit %d: %s, fence %d", commit.Number, commit.Operation, state.Fence)
	if slices.Contains(upkeep, commit.Operation) {
		a.world.Counts[commit.Operation]++
	} else if j == nil || j.op == nil || j.landed != nil {
		return fmt.Errorf("%s was not asked for, or was made twice", commit.Operation)
	} else {
		a.world.Counts["change"]++
		j.landed = &commit
		a.history.Record(commit, j.op)
	}
	present := a.world.objects.Names()
	for name, number := range a.needed {
		if _, ok := slices.BinarySearch(present, name); !ok {
			return fmt.Errorf("snapshot %d needs %s, which is gone", number, name)
		}
	}
	if slices.Contains(bookkeeping, commit.Operation) {
		return nil
	}
	s, err := a.table.Snapshot(ctx, nil)
	if err != nil {
		return err
	}
	return a.history.Check(ctx, s)
}

// needed yields the files that must exist now, each with a snapshot that needs it.
func (a *auditor) needed(yield func(string, int64) bool) {
	head := a.head()
	for _, state := range a.states {
		if !head.Retains(state.Number) {
			continue
		}
		paths := state.Paths()
		if state.Number > head.Fence {
			paths = append(paths, a.written[state.Number]...)
		}
		for _, pin := range head.Pins {
			if pin.Commit == state.Number {
				paths = append(paths, pin.Extra...)
			}
		}
		for _, name := range paths {
			if name != "" && !yield(name, state.Number) {
				return
			}
		}
	}
}

func (a *auditor) deleting(name string) {
	for needed, number := range a.needed {
		if needed == name {
			a.world.violate("%s is deleted, but snapshot %d needs it", name, number)
		}
	}
}

// checkSkipped wants the model, too, to refuse a job after a commit.
func (a *auditor) checkSkipped(j *job, after int64) {
	if j.op.Service {
		return
	}
	a.world.Counts["skipped"]++
	tried := a.history.Clone()
	tried.Record(table.Commit{Number: after}, j.op)
	if _, err := tried.At(after); err == nil {
		a.world.violate("skipped after commit %d with no reason: %s", after, j.text)
	}
}

// checkJobs runs once every request has landed.
func (a *auditor) checkJobs() error {
	for _, j := range a.jobs {
		if j.denied && j.landed != nil {
			return fmt.Errorf("commit %d was made, but its caller was told otherwise", j.landed.Number)
		}
	}
	return nil
}

// checkRetained opens the table afresh, verifies it, and reads the oldest snapshot and the pinned ones.
func (a *auditor) checkRetained(ctx context.Context) error {
	tbl, err := table.Open(ctx, "simulation", a.world.options(a.world.objects, table.Manual))
	if err != nil {
		return err
	}
	defer tbl.Close(ctx)
	head := a.head()
	for n := range head.Number + 1 {
		if !head.Retains(n) || n > head.Fence && n < head.Number {
			continue
		}
		s, err := tbl.Snapshot(ctx, &table.SnapshotOptions{Commit: table.Set(n)})
		if err == nil && n == head.Number {
			err = s.Verify(ctx)
		}
		if err == nil {
			err = a.history.Check(ctx, s)
		}
		if err != nil {
			return fmt.Errorf("snapshot %d: %w", n, err)
		}
	}
	return nil
}
