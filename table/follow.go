package table

import (
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/tarn-table/tarn/timeline"
)

// FollowOptions says where to follow a table from, and how.
type FollowOptions struct {
	// Cursor names a pin that records how far the follower has come, and keeps
	// all later history. Unpin it when the follower is gone for good.
	Cursor string
	// After is the commit to start after, unless the cursor exists. If it has been
	// cleaned, as commit 0 of an old table has, the error is ErrExpired.
	After int64
	// EachCommit gives a step for each commit, not one for all that are new.
	EachCommit bool
	// StopAtHead ends the sequence instead of waiting for new commits.
	StopAtHead bool
	// Poll is the longest time between looks for new commits: by default 50 ms on
	// a disk and a second on an object store.
	Poll time.Duration
}

// Step is a stretch of history in which rows, columns or sources changed. Its
// changes are Snapshot.Changes with this After.
type Step struct {
	After    int64
	Snapshot *Snapshot
}

// Follow yields consecutive steps as commits arrive, until ctx ends or the loop
// does. The cursor passes a step when the loop's body has finished with it and
// asks for the next, so a step that a crash or a break cuts short comes again.
func (t *Table) Follow(ctx context.Context, opts *FollowOptions) iter.Seq2[Step, error] {
	return func(yield func(Step, error) bool) {
		f := follower{table: t, FollowOptions: orZero(opts)}
		err := t.do(ctx, "follow", f.start)
		for err == nil {
			var step Step
			if step, err = call(ctx, t, "follow", f.next); err != nil {
				break
			}
			if step.Snapshot == nil || !yield(step, nil) {
				return
			}
			f.After, err = step.Snapshot.Number(), f.moveCursor(ctx, step.Snapshot.Number())
		}
		yield(Step{}, err)
	}
}

type follower struct {
	table *Table
	FollowOptions
	// seen is the last state that was looked at, and stop the commit to end at.
	seen *timeline.State
	stop int64
}

func (f *follower) start(ctx context.Context) error {
	head, err := f.table.timeline.Head(ctx)
	if err != nil {
		return err
	}
	pin, resumed := head.Pins[f.Cursor]
	if f.stop = head.Number; resumed {
		f.After = pin.Commit
	}
	if f.seen, err = f.table.timeline.At(ctx, f.After); err != nil || pin.Hold {
		return err
	}
	return f.moveCursor(ctx, f.After)
}

func (f *follower) moveCursor(ctx context.Context, to int64) (err error) {
	if f.Cursor != "" {
		_, err = f.table.Pin(ctx, f.Cursor, &PinOptions{Commit: Set(to), Hold: true})
	}
	return err
}

// next returns a step with no snapshot at the end.
func (f *follower) next(ctx context.Context) (Step, error) {
	t := f.table
	for !f.StopAtHead || f.seen.Number < f.stop {
		head, err := t.await(ctx, f.Poll, func(s *timeline.State) bool { return s.Number > f.seen.Number })
		if err != nil {
			return Step{}, err
		}
		to := head
		if f.EachCommit {
			if to, err = t.timeline.At(ctx, f.seen.Number+1); err != nil {
				return Step{}, err
			}
		}
		changed, err := t.changedSince(ctx, f.seen, to)
		if err != nil {
			return Step{}, err
		}
		if f.seen = to; changed {
			return Step{f.After, t.snapshot(to)}, nil
		}
		// Nothing differs, so a follower with no cursor to hold history can start here.
		if f.Cursor == "" {
			f.After = to.Number
		}
	}
	return Step{}, nil
}

// changedSince reports whether rows, columns, partitioning or sources may differ.
func (t *Table) changedSince(ctx context.Context, from, to *timeline.State) (bool, error) {
	if !maps.Equal(from.Sources, to.Sources) || !from.Config.Schema.Equal(to.Config.Schema) ||
		!slices.Equal(from.Config.Partition, to.Config.Partition) || from.Number < t.timeline.Known().Fence && from.Number < to.Number {
		return true, nil
	}
	entries, err := t.timeline.Entries(ctx, from.Number, to.Number)
	if err != nil {
		return false, t.timeline.Explain(ctx, from.Number, err)
	}
	return changesRows(entries), nil
}
