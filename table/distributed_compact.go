package table

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/tarn-table/tarn/compaction"
	"github.com/tarn-table/tarn/timeline"
)

// CompactionPlanOptions configures the plan of a compaction.
type CompactionPlanOptions struct {
	PlanOptions
	// Strategy chooses what to do. The default is compaction.All(compaction.Full).
	Strategy compaction.Strategy
	// Workers is how many will run the tasks, of which each gets a few. The default
	// is Options.Workers.
	Workers int
}

// CompactionPlan is a compaction cut into tasks, which may run anywhere, in any
// order and any number of times. It survives JSON, which leaves out its Tasks.
type CompactionPlan struct {
	Tasks []CompactionTask
	plan  planned
}

// MarshalJSON implements json.Marshaler.
func (p CompactionPlan) MarshalJSON() ([]byte, error) { return json.Marshal(p.plan) }

// UnmarshalJSON implements json.Unmarshaler.
func (p *CompactionPlan) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &p.plan) }

// CompactionTask is some file groups to compact, for [Table.RunCompaction]. It
// survives JSON.
type CompactionTask struct{ task compactionTask }

type compactionTask struct {
	Nonce  uint64           `json:"nonce"`
	Begun  int64            `json:"begun"`
	Config *timeline.Config `json:"config"`
	Work   compaction.Task  `json:"work"`
	// Yield skips the slices that another service has changed since.
	Yield bool `json:"yield,omitempty"`
}

// Size returns the bytes of the task's files in storage.
func (c CompactionTask) Size() int64 { return c.task.Work.Size() }

// MarshalJSON implements json.Marshaler.
func (c CompactionTask) MarshalJSON() ([]byte, error) { return json.Marshal(c.task) }

// UnmarshalJSON implements json.Unmarshaler.
func (c *CompactionTask) UnmarshalJSON(data []byte) error {
	c.task = compactionTask{}
	return json.Unmarshal(data, &c.task)
}

// CompactionResult is what one run of a CompactionTask wrote. It survives JSON.
type CompactionResult struct{ result compactionResult }

type compactionResult struct {
	Nonce uint64             `json:"nonce"`
	Wrote *compaction.Result `json:"wrote"`
}

// MarshalJSON implements json.Marshaler.
func (c CompactionResult) MarshalJSON() ([]byte, error) { return json.Marshal(c.result) }

// UnmarshalJSON implements json.Unmarshaler.
func (c *CompactionResult) UnmarshalJSON(data []byte) error {
	c.result = compactionResult{}
	return json.Unmarshal(data, &c.result)
}

func compactionTasks(p planned, c *timeline.Config, work []compaction.Task, yield bool) (tasks []CompactionTask) {
	for _, w := range work {
		tasks = append(tasks, CompactionTask{compactionTask{p.Nonce, p.Begun, c, w, yield}})
	}
	return tasks
}

// compactionResults also returns the files that the tasks made.
func compactionResults(p planned, results []CompactionResult) (wrote []*compaction.Result, paths []string, err error) {
	for _, r := range results {
		w := r.result.Wrote
		if r.result.Nonce != p.Nonce || w == nil || len(w.Groups) > len(w.Task.Slices) {
			return nil, nil, inputf("", "a result belongs to another plan")
		}
		if wrote = append(wrote, w); w.Log != nil {
			paths = append(paths, w.Log.File.Path)
		}
		for i, g := range w.Groups {
			had := w.Task.Slices[i].Group.Files()
			for _, f := range g.Files() {
				if !slices.ContainsFunc(had, func(old *timeline.File) bool { return old.Path == f.Path }) {
					paths = append(paths, f.Path)
				}
			}
		}
	}
	return wrote, paths, nil
}

// PlanCompaction plans what [Table.Compact] would do, for other processes to run.
// It opens no data file. The plan must end in [Table.CommitCompaction], with no
// results to give it up, or its pin stays until it expires.
func (t *Table) PlanCompaction(ctx context.Context, opts *CompactionPlanOptions) (*CompactionPlan, error) {
	o := orZero(opts)
	if o.Strategy == nil {
		o.Strategy = compaction.All(compaction.Full)
	}
	return call(ctx, t, "plan", func(ctx context.Context) (*CompactionPlan, error) {
		plan := func(state *timeline.State) ([]compaction.Task, error) {
			return compaction.Plan(state, o.Strategy, cmp.Or(max(o.Workers, 0), t.opts.Workers))
		}
		head, err := t.timeline.Head(ctx)
		if err != nil {
			return nil, err
		}
		work, err := plan(head)
		if err != nil {
			return nil, err
		}
		if len(work) == 0 {
			o.PinTTL = -1
		}
		// Tasks skip what has changed between the two states, and the commit checks.
		begun, state, err := t.beginPlan(ctx, o.PlanOptions)
		if err != nil {
			return nil, err
		}
		if state.Epoch != head.Epoch {
			work = nil
		}
		for i := range work {
			work[i] = work[i].Current(state)
		}
		return &CompactionPlan{compactionTasks(begun, state.Config, work, true), begun}, nil
	})
}

// RunCompaction runs one task, which any process may have planned.
func (t *Table) RunCompaction(ctx context.Context, task CompactionTask) (CompactionResult, error) {
	c := task.task
	return call(ctx, t, "task", func(ctx context.Context) (CompactionResult, error) {
		if err := t.checkPlannedHere(orZero(c.Config).TableID); err != nil {
			return CompactionResult{}, err
		}
		if c.Yield {
			head, err := t.timeline.Head(ctx)
			if err != nil {
				return CompactionResult{}, err
			}
			c.Work = c.Work.Current(head)
		}
		from := &timeline.State{Number: c.Begun, Config: c.Config}
		a := &attempt{transaction: &transaction{table: t, names: timeline.NewNamer(from, t.opts.random())}, draft: from}
		results, err := t.newCompactor(CompactOptions{BytesPerSecond: t.opts.MaintenanceBytesPerSecond}).run(ctx, a, []compaction.Task{c.Work}, false)
		if err != nil {
			a.names.Discard(ctx, t.store, nil)
			return CompactionResult{}, t.explain(ctx, c.Begun, err)
		}
		return CompactionResult{compactionResult{c.Nonce, results[0]}}, nil
	})
}

// CommitCompaction commits results, of which a task may have any number. A group
// that another service has changed meanwhile is left as it is. If the plan has
// been committed, it returns that commit.
func (t *Table) CommitCompaction(ctx context.Context, plan *CompactionPlan, results []CompactionResult) (Commit, error) {
	return call(ctx, t, "commit", func(ctx context.Context) (Commit, error) {
		wrote, paths, err := compactionResults(plan.plan, results)
		if err != nil {
			return Commit{}, err
		}
		prepare := func(x *transaction) error {
			greatest := compaction.MergeLogs
			for _, w := range wrote {
				greatest = max(greatest, w.Task.Action)
			}
			x.commit.Operation = compactionOperations[greatest]
			return nil
		}
		commit, err := t.commitPlan(ctx, plan.plan, Opt[int64]{}, prepare, func(_ context.Context, a *attempt) error {
			if a.base.Epoch != a.begun.Epoch || len(applyResults(a, wrote)) == 0 {
				return errNothing
			}
			return nil
		})
		if err == nil {
			t.discardUnused(ctx, plan.plan, commit, paths)
		}
		return commit, err
	})
}
