package table

import (
	"context"
	"errors"
	"fmt"
)

// PullOptions configures [Table.Pull]. Give the same Source, Columns and Where
// each time.
type PullOptions struct {
	// Source is the name under which the copy stores how far it has come, as in
	// Progress. Each table that it pulls from needs its own.
	Source string
	// Columns and Where are as in ChangeOptions.
	Columns []string
	Where   Filter
	// Evolve is as in WriteOptions. It adds columns; make other alterations yourself.
	Evolve bool
}

// Pull brings this table up to a snapshot of another, by applying in one commit
// what has changed there since the last pull, or at first all of its rows. Rows
// are replaced whole, whatever their ordering values, so the copy also follows
// erasures and restores.
//
// The commit stores the snapshot's number as the source's offset, and its
// watermark. So Pull may be repeated, raced or killed, and is Skipped if the copy
// has come that far. It fails with ErrExpired if the other table has cleaned the
// snapshot that was pulled last; a cursor of [Table.Follow] prevents that.
func (t *Table) Pull(ctx context.Context, from *Snapshot, opts *PullOptions) (Commit, error) {
	if from == nil {
		return Commit{}, inputf("", "there is no snapshot to pull from")
	}
	for range maxReruns {
		commit, err := t.Transact(ctx, func(tx *Tx) error { return tx.pull(ctx, from, orZero(opts)) })
		if !errors.As(err, new(*PositionError)) {
			return commit, err
		}
	}
	return Commit{}, fmt.Errorf("pull: %w", ErrConflict)
}

func (tx *Tx) pull(ctx context.Context, from *Snapshot, opts PullOptions) error {
	name, origin := sourceName(opts.Source), from.state.Config.TableID
	stored := sourceOf(tx.begun.Sources[name])
	after, pulled := stored.Offset.Get()
	if pulled && stored.Position != origin {
		return inputf("", "source %q counts something other than the commits of %s: name another", name, from.table.location)
	}
	// A difference is right only over the snapshot that it starts from, hence FromOffset.
	progress := Progress{Source: name, FromOffset: stored.Offset, Offset: Set(from.Number()), Position: Set(origin), Watermark: from.Watermark()}
	if after >= from.Number() {
		return tx.Advance(progress)
	}
	changes, err := from.since(ctx, after, opts)
	if err != nil {
		return err
	}
	defer changes.Release()
	return tx.Upsert(ctx, changes, &WriteOptions{Replace: true, Evolve: opts.Evolve, Progress: []Progress{progress}})
}

// since returns what to write to a copy of an earlier commit. For the empty table
// that is a scan, which works even after commit 0 has been cleaned.
func (s *Snapshot) since(ctx context.Context, after int64, opts PullOptions) (*Rows, error) {
	if after > 0 {
		return s.Changes(ctx, &ChangeOptions{After: after, Columns: opts.Columns, Where: opts.Where})
	}
	return s.Scan(ctx, &ScanOptions{Columns: withKey(s.layout, opts.Columns), Where: opts.Where})
}
