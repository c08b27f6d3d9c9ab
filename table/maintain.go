package table

import (
	"context"
	"slices"

	"github.com/tarn-table/tarn/compaction"
	"github.com/tarn-table/tarn/metadata"
	"github.com/tarn-table/tarn/timeline"
)

// Maintain does the upkeep that is due: it merges the index and the statistics,
// compacts what Options.Strategy chooses, evens out file groups, and cleans. Any
// number of processes may run it beside writers, and be killed at any point.
func (t *Table) Maintain(ctx context.Context) error {
	return t.do(ctx, "maintain", func(ctx context.Context) error {
		if _, err := t.timeline.Head(ctx); err != nil {
			return err
		}
		return t.keeper.run(ctx)
	})
}

func (t *Table) compactDue(ctx context.Context) error {
	tasks, err := compaction.Plan(t.timeline.Known(), t.opts.Strategy, t.opts.Workers)
	if err != nil || len(tasks) == 0 {
		return err
	}
	// Services that race then mostly start on different groups.
	first := t.opts.random() % uint64(len(tasks))
	_, err = t.newCompactor(CompactOptions{BytesPerSecond: t.opts.MaintenanceBytesPerSecond}).commit(ctx, slices.Concat(tasks[first:], tasks[:first]))
	return err
}

func (t *Table) mergeDueRuns(ctx context.Context) error {
	state := t.timeline.Known()
	if metadata.Due(state.Index) == len(state.Index) && metadata.Due(state.Statistics) == len(state.Statistics) {
		return nil
	}
	_, err := t.mergeRuns(ctx, false)
	return err
}

// runMerge replaces consecutive runs by at most one.
type runMerge struct {
	inputs []*timeline.Run
	output *timeline.Run
}

// apply reports whether the inputs were still there.
func (m runMerge) apply(runs *[]*timeline.Run) bool {
	same := func(a, b *timeline.Run) bool { return a.Same(*b) }
	for at := 0; len(m.inputs) > 0 && at+len(m.inputs) <= len(*runs); at++ {
		if slices.EqualFunc((*runs)[at:at+len(m.inputs)], m.inputs, same) {
			if *runs = slices.Delete(*runs, at, at+len(m.inputs)); m.output != nil {
				*runs = slices.Insert(*runs, at, m.output.Blurred())
			}
			return true
		}
	}
	return false
}

// mergeRuns merges the runs that are due, or with rewrite set all of them.
func (t *Table) mergeRuns(ctx context.Context, rewrite bool) (Commit, error) {
	var index, statistics runMerge
	due := func(runs []*timeline.Run) []*timeline.Run {
		if rewrite {
			return runs
		}
		return runs[metadata.Due(runs):]
	}
	return t.newTransaction("merge-index").run(ctx, func(ctx context.Context, a *attempt) (err error) {
		if a.fresh {
			index, statistics = runMerge{inputs: due(a.base.Index)}, runMerge{inputs: due(a.base.Statistics)}
			if index.output, err = t.mergeIndex(ctx, a, index.inputs, rewrite); err != nil {
				return err
			}
			if statistics.output, err = t.mergeStatistics(ctx, a, statistics.inputs); err != nil {
				return err
			}
		}
		mergedIndex, mergedStatistics := index.apply(&a.draft.Index), statistics.apply(&a.draft.Statistics)
		if rewrite && (mergedIndex != (len(index.inputs) > 0) || mergedStatistics != (len(statistics.inputs) > 0)) {
			return errRestart
		} else if !mergedIndex && !mergedStatistics {
			return errNothing
		}
		return nil
	})
}

func (t *Table) mergeIndex(ctx context.Context, a *attempt, runs []*timeline.Run, rewrite bool) (*timeline.Run, error) {
	x, err := t.indexOf(a.base.Config)
	if err != nil || len(runs) == 0 {
		return nil, err
	}
	view := t.view(a.base, a.layout(), a.names)
	view.Rewrite = rewrite
	return x.Merge(ctx, view, runs)
}

func (t *Table) mergeStatistics(ctx context.Context, a *attempt, runs []*timeline.Run) (*timeline.Run, error) {
	if len(runs) == 0 {
		return nil, nil
	}
	live := map[string]bool{}
	for f := range a.base.DataFiles() {
		live[f.Path] = true
	}
	return t.metadata.MergeStatistics(ctx, runs, func(path string) bool { return live[path] }, a.names.MetadataPath)
}
