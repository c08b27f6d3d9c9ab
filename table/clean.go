package table

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/tarn-table/tarn/internal/parallel"
	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/timeline"
)

// CleanOptions configures a clean.
type CleanOptions struct {
	// Retain, unless zero, replaces the table's Retention for this clean.
	// Retention{Commits: 1} keeps only the newest snapshot and the pinned ones.
	Retain Retention
	// DryRun reports what would go, and changes nothing.
	DryRun bool
}

// CleanReport says what a clean removed.
type CleanReport struct {
	// Oldest is the oldest snapshot that is kept without a pin.
	Oldest int64    `json:"oldest"`
	Files  []string `json:"files"`
	Bytes  int64    `json:"bytes"`
}

// Clean removes the files that no kept snapshot needs, and those that crashed
// writers left. It never touches a file that this table's writers did not make.
//
// It first commits a fence, which stops any transaction that began before it from
// committing files that may be gone. So safety depends on no clock.
func (t *Table) Clean(ctx context.Context, opts *CleanOptions) (CleanReport, error) {
	return call(ctx, t, "clean", func(ctx context.Context) (CleanReport, error) {
		if _, err := t.timeline.Head(ctx); err != nil {
			return CleanReport{}, err
		}
		return t.clean(ctx, orZero(opts))
	})
}

func (t *Table) clean(ctx context.Context, opts CleanOptions) (CleanReport, error) {
	var fenced *timeline.State
	commit, err := t.newTransaction("clean").run(ctx, func(ctx context.Context, a *attempt) (err error) {
		retain := cmp.Or(opts.Retain, retentionOf(a.base.Config))
		if err := retain.check(); err != nil {
			return err
		}
		fenced = a.draft
		maps.DeleteFunc(fenced.Pins, func(_ string, pin timeline.Pin) bool { return expired(pin) })
		if fenced.Fence, err = t.fenceFor(ctx, fenced, retain); err != nil {
			return err
		}
		if opts.DryRun || fenced.Fence == a.base.Fence && len(fenced.Pins) == len(a.base.Pins) {
			return errNothing
		}
		return nil
	})
	if err != nil {
		return CleanReport{}, err
	}
	last := fenced.Number
	if !commit.Skipped {
		last = commit.Number
	}
	for tries := 0; ; tries++ {
		report, err := t.sweep(ctx, fenced, last, opts.DryRun)
		if tries == maxRestarts || !errors.Is(err, storage.ErrNotFound) && !errors.Is(err, ErrExpired) {
			return report, err
		}
		// Another clean may have gone further. Its fence then serves as ours.
		head, headErr := t.timeline.Head(ctx)
		if headErr != nil || head.Number == last {
			return report, cmp.Or(headErr, err)
		}
		fenced, last = head, head.Number
	}
}

// fenceFor returns the oldest snapshot that a retention and the holds keep.
func (t *Table) fenceFor(ctx context.Context, state *timeline.State, retain Retention) (int64, error) {
	fence := state.Number - max(retain.Commits-1, 0)
	for _, pin := range state.Pins {
		if pin.Hold && !expired(pin) {
			fence = min(fence, pin.Commit)
		}
	}
	if retain.Age > 0 && fence > state.Fence {
		// The snapshot that was current at the cutoff was replaced only after it.
		current, err := t.timeline.NumberAt(ctx, time.Now().Add(-retain.Age))
		if err != nil {
			return 0, err
		}
		fence = min(fence, current)
	}
	return max(fence, state.Fence), nil
}

// sweep deletes the files begun before a state's fence that no snapshot which it
// retains, up to commit last, refers to.
func (t *Table) sweep(ctx context.Context, fenced *timeline.State, last int64, dryRun bool) (CleanReport, error) {
	report := CleanReport{Oldest: fenced.Fence}
	if fenced.Fence == 0 {
		return report, nil
	}
	needed, err := t.neededFiles(ctx, fenced, last)
	if err != nil {
		return report, err
	}
	for object, err := range t.store.List(ctx, "") {
		if err != nil {
			return CleanReport{}, err
		}
		if begun, ours := timeline.Begun(fenced.Config.TableID, object.Name); ours && begun < fenced.Fence && !needed[object.Name] {
			report.Files, report.Bytes = append(report.Files, object.Name), report.Bytes+object.Size
		}
	}
	if slices.Sort(report.Files); dryRun || len(report.Files) == 0 {
		return report, nil
	}
	if err := t.timeline.Sync(ctx); err != nil {
		return CleanReport{}, err
	}
	return report, parallel.Each(ctx, t.readers(), len(report.Files), func(ctx context.Context, i int) error {
		return t.store.Delete(ctx, report.Files[i])
	})
}

func (t *Table) neededFiles(ctx context.Context, fenced *timeline.State, last int64) (map[string]bool, error) {
	needed := map[string]bool{}
	need := func(paths []string) {
		for _, path := range paths {
			needed[path] = true
		}
	}
	snapshots := []int64{fenced.Fence}
	for _, pin := range fenced.Pins {
		snapshots = append(snapshots, min(pin.Commit, fenced.Fence))
		if need(pin.Extra); pin.Folded > 0 {
			snapshots = append(snapshots, min(pin.Folded, fenced.Fence))
		}
	}
	slices.Sort(snapshots)
	for _, number := range slices.Compact(snapshots) {
		state, err := t.timeline.At(ctx, number)
		if err != nil {
			return nil, err
		}
		need(state.Paths())
	}
	const stride = 1024
	for after := fenced.Fence; after < last; after += stride {
		entries, err := t.timeline.Entries(ctx, after, min(after+stride, last))
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			need(entry.Paths())
		}
	}
	return needed, nil
}

// cleanDue cleans once history has outgrown its retention by a margin, since
// each clean lists the whole table.
func (t *Table) cleanDue(ctx context.Context) error {
	const leastCommits = 16
	state := t.timeline.Known()
	retain := retentionOf(state.Config)
	margin := Retention{Commits: retain.Commits + max(retain.Commits/8, leastCommits)}
	if retain.Age > 0 {
		margin.Commits = retain.Commits
	}
	if fence, _ := t.fenceFor(ctx, state, margin); fence == state.Fence {
		return nil
	}
	if retain.Age > 0 {
		if t.keeper.agedFence != state.Fence+1 {
			next, err := t.timeline.Commit(ctx, state.Fence+1)
			if err != nil {
				return err
			}
			t.keeper.agedFence, t.keeper.replaced = state.Fence+1, next.Time
		}
		if time.Since(t.keeper.replaced)-retain.Age < max(retain.Age/8, time.Second) {
			return nil
		}
	}
	_, err := t.clean(ctx, CleanOptions{})
	return err
}
