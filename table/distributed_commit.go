package table

import (
	"cmp"
	"context"
	"slices"

	"github.com/tarn-table/tarn/compaction"
	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/timeline"
)

// WriteCommitOptions configures the commit of a planned write.
type WriteCommitOptions struct {
	// Progress is as in WriteOptions.
	Progress []Progress
	// Rewritten holds results of the tasks from [Table.PlanRewrite].
	Rewritten []CompactionResult
	// Since is a commit from before any plan with this Token was made. Without it,
	// a commit that came before this plan is not found.
	Since Opt[int64]
}

// CommitWrite commits a plan, given at least one result for each task. If the plan
// or another with its Token has been committed, it returns that commit, so after
// any error it may be called again. Other writers may have committed meanwhile:
// it then runs again, in this process, only the tasks that they made wrong.
func (t *Table) CommitWrite(ctx context.Context, plan *WritePlan, results []WriteResult, opts *WriteCommitOptions) (Commit, error) {
	o, spec := orZero(opts), &plan.spec
	commit, err := call(ctx, t, "commit", func(ctx context.Context) (Commit, error) {
		var reports []report
		for _, p := range o.Progress {
			if err := p.check(); err != nil {
				return Commit{}, err
			}
			reports = append(reports, report{Progress: p})
		}
		var paths []string
		for _, r := range results {
			paths = append(paths, r.result.paths()...)
		}
		rewritten, rewrittenPaths, err := compactionResults(spec.planned, o.Rewritten)
		if err != nil {
			return Commit{}, err
		}
		var s plannedStep
		defer s.close()
		prepare := func(x *transaction) error {
			if err := s.take(ctx, t, plan, results); err != nil {
				return err
			}
			var counts rowCounts
			for _, r := range s.results {
				counts.add(r.Counts)
			}
			x.commit.Operation, x.commit.Puts, x.commit.Deletes, x.commit.Late = "upsert", counts.Puts, counts.Deletes, counts.Late
			if spec.Input.Delete {
				x.commit.Operation = "delete"
			}
			return nil
		}
		var compacted commitCompaction
		commit, err := t.commitPlan(ctx, spec.planned, o.Since, prepare, func(ctx context.Context, a *attempt) error {
			if err := applyReports(a.draft, reports); err != nil {
				return err
			}
			if err := s.apply(ctx, a); err != nil {
				return err
			}
			if !s.outdated(a) {
				applyResults(a, rewritten)
			}
			return compacted.apply(ctx, a)
		})
		if err == nil {
			t.discardUnused(ctx, spec.planned, commit, append(paths, rewrittenPaths...))
		}
		return commit, err
	})
	if err == nil {
		t.afterWrite(ctx)
	}
	return commit, err
}

// PlanRewrite returns the compaction that is part of a write's commit, as tasks
// for [Table.RunCompaction]: that of every touched group of a copy-on-write table,
// and that of new groups which several tasks filled. CommitWrite does whatever of
// it is left undone.
func (t *Table) PlanRewrite(ctx context.Context, plan *WritePlan, results []WriteResult) ([]CompactionTask, error) {
	return call(ctx, t, "plan", func(ctx context.Context) ([]CompactionTask, error) {
		var s plannedStep
		if err := s.take(ctx, t, plan, results); err != nil {
			return nil, err
		}
		x := &transaction{table: t, names: timeline.NewNamer(s.begun, t.opts.random())}
		a := &attempt{transaction: x, base: s.begun, draft: s.evolved.Draft()}
		s.applyFitting(a)
		tasks := compaction.Pack(compaction.Full, new(commitCompaction).due(a), s.Tasks)
		return compactionTasks(s.planned, s.evolved.Config, tasks, false), nil
	})
}

// plannedStep is a writeStep whose tasks ran elsewhere. It judges their results by
// the same rules, and hands the input of those that fail to ordinary writeSteps.
type plannedStep struct {
	*boundPlan
	// results is indexed by task. Dropped ones are nil.
	results []*taskResult
	// dropped holds the results whose input is still to be read.
	dropped []*taskResult
	redone  []*writeStep
}

// take chooses one result for each task, whatever order they come in.
func (s *plannedStep) take(ctx context.Context, t *Table, plan *WritePlan, results []WriteResult) (err error) {
	if s.boundPlan, err = t.bind(ctx, plan); err != nil {
		return err
	}
	s.results = make([]*taskResult, s.Tasks)
	for i := range results {
		r := &results[i].result
		if r.Nonce != s.Nonce || r.Task < 0 || r.Task >= s.Tasks {
			return inputf("", "a result belongs to another plan")
		}
		switch chosen := s.results[r.Task]; {
		case chosen != nil && (chosen.Rows != r.Rows || chosen.Counts != r.Counts):
			return inputf("", "two runs of task %d were given different pieces", r.Task)
		case chosen == nil || slices.Compare(r.paths(), chosen.paths()) < 0:
			s.results[r.Task] = r
		}
	}
	if task := slices.Index(s.results, nil); task >= 0 {
		return inputf("", "there is no result for task %d", task)
	}
	return nil
}

func (s *plannedStep) close() {
	for _, w := range s.redone {
		w.close()
	}
}

func (s *plannedStep) outdated(a *attempt) bool {
	return (&writeStep{layout: s.layout, from: s.begun}).outdated(a)
}

func (s *plannedStep) drop(wrong func(*taskResult) bool) {
	for task, r := range s.results {
		if r != nil && wrong(r) {
			s.results[task], s.dropped = nil, append(s.dropped, r)
		}
	}
}

func (s *plannedStep) apply(ctx context.Context, a *attempt) error {
	if err := s.evolve(a.draft); err != nil {
		return err
	}
	if s.outdated(a) {
		s.drop(func(*taskResult) bool { return true })
	} else if err := s.invalidate(ctx, a); err != nil {
		return err
	}
	if s.applyFitting(a); len(s.dropped) > 0 {
		a.table.observer.log.InfoContext(ctx, "running tasks again", "id", s.ID, "tasks", len(s.dropped), "of", s.Tasks)
		w := s.table.newWriteStep(s.begun, s.layout)
		s.redone, a.fresh = append(s.redone, w), true
		for _, r := range s.dropped {
			if err := s.eachInput(ctx, r, s.layout.All, func(b *ops.Batch) error { return w.add(ctx, b, nil) }); err != nil {
				return err
			}
		}
		s.dropped = nil
	}
	for _, w := range s.redone {
		if err := w.apply(ctx, a); err != nil {
			return err
		}
	}
	return nil
}

// applyFitting adds to the draft the results that fit it, and drops the others.
func (s *plannedStep) applyFitting(a *attempt) {
	var runs []*timeline.Run
	s.drop(func(r *taskResult) bool {
		// Tasks draw ids on their own. They may share a group only through logs.
		collides := slices.ContainsFunc(r.Wrote.Opened, func(g *timeline.Group) bool {
			other := a.draft.Group(g.ID)
			return other != nil && cmp.Or(g.Buckets, len(g.Files()), len(other.Files())) > 0
		})
		if collides || !r.Wrote.fits(a) {
			return true
		}
		a.names.Adopt(r.paths())
		runs = append(runs, r.Wrote.applyTo(a)...)
		return false
	})
	addIndexRuns(a.draft, runs)
}

// invalidate drops the results that the winners' operations make wrong. It reads
// the winners once, and a task's keys only if some operation in its range matters.
func (s *plannedStep) invalidate(ctx context.Context, a *attempt) error {
	if anyBulk(a.winners) {
		s.drop(func(r *taskResult) bool { return r.Wrote.Read })
	}
	if s.layout.Bucketed {
		return nil
	}
	t, l := s.table, a.layout()
	opts := t.sortOptions()
	opts.KeepAll = true
	upsetting, suspect := ops.NewSorter(opts), make([]bool, s.Tasks)
	defer upsetting.Close()
	matters := func(f *timeline.File) bool {
		return slices.ContainsFunc(s.results, func(r *taskResult) bool { return r != nil && r.Wrote.minds(f) })
	}
	err := t.eachWritten(ctx, a.winners, l, nil, matters, func(b *ops.Batch) error {
		kept, err := b.Keep(func(row int) bool {
			task := s.Ranges.of(b.Keys.At(row))
			upsets := s.results[task] != nil && s.results[task].Wrote.upsetBy(b.Op(row))
			suspect[task] = suspect[task] || upsets
			return upsets
		})
		if err != nil {
			return err
		}
		return upsetting.Add(ctx, kept, nil)
	})
	if err != nil {
		return err
	}
	chunks, err := upsetting.Finish(ctx)
	if err == nil && len(chunks) > 0 && !upsetting.Spilled() {
		_, err = upsetting.Load(ctx, chunks[0], l)
	}
	s.drop(func(r *taskResult) (wrong bool) {
		if err == nil && suspect[r.Task] {
			err = s.eachInput(ctx, r, nil, func(b *ops.Batch) error {
				return upsetting.Find(ctx, chunks, b, func(int, int) { wrong = true })
			})
		}
		return wrong
	})
	return err
}
