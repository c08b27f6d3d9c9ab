package table

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/time/rate"

	"github.com/tarn-table/tarn/compaction"
	"github.com/tarn-table/tarn/filegroup"
	"github.com/tarn-table/tarn/internal/parallel"
	"github.com/tarn-table/tarn/internal/schema"
	"github.com/tarn-table/tarn/timeline"
)

// CompactOptions configures a compaction.
type CompactOptions struct {
	// Strategy chooses what to do. The default is compaction.All(compaction.Full).
	Strategy compaction.Strategy
	// BytesPerSecond limits the rate, in bytes of rows in memory.
	BytesPerSecond int64
	// OnProgress is told, one call at a time, how many bytes of files are done.
	OnProgress func(done, total int64)
	// Scrub rewrites every file, index and statistics too, in place of Strategy.
	// A Clean that keeps no history then leaves no trace of erased rows.
	Scrub bool
}

// Compact pays off the table's logs now, while writers go on. It commits in
// stages, and returns the last commit. A group that another service changes
// meanwhile is left to that service.
func (t *Table) Compact(ctx context.Context, opts *CompactOptions) (Commit, error) {
	o := orZero(opts)
	if o.Strategy == nil {
		o.Strategy = compaction.All(compaction.Full)
	}
	return call(ctx, t, "compact", func(ctx context.Context) (Commit, error) {
		head, err := t.timeline.Head(ctx)
		if err != nil {
			return Commit{}, err
		}
		if o.Scrub {
			return t.scrub(ctx, o)
		}
		tasks, err := compaction.Plan(head, o.Strategy, t.opts.Workers)
		if err != nil {
			return Commit{}, err
		}
		return t.newCompactor(o).commit(ctx, tasks)
	})
}

// scrub rewrites every group and run, again if another service gets in the way.
func (t *Table) scrub(ctx context.Context, opts CompactOptions) (Commit, error) {
	start, c := t.timeline.Known(), t.newCompactor(opts)
	c.applied = map[timeline.GroupID]bool{}
	for tries := 0; ; tries++ {
		// A group opened since holds only rows that were live after the start.
		left := slices.DeleteFunc(filegroup.Slices(t.timeline.Known()), func(s filegroup.Slice) bool {
			return c.applied[s.Group.ID] || start.Group(s.Group.ID) == nil
		})
		if len(left) == 0 {
			break
		} else if tries == maxRestarts {
			return Commit{}, fmt.Errorf("scrub: %w", ErrConflict)
		}
		if _, err := c.commit(ctx, compaction.Pack(compaction.Full, left, t.opts.Workers)); err != nil {
			return Commit{}, err
		}
	}
	if _, err := t.mergeRuns(ctx, true); err != nil {
		return Commit{}, err
	}
	// Older checkpoints and manifests hold the bounds of the old index files.
	return t.newTransaction("scrub").run(ctx, func(_ context.Context, a *attempt) error {
		a.change.Checkpoint = true
		return nil
	})
}

// compactor runs compaction tasks within the table's budget.
type compactor struct {
	table   *Table
	opts    CompactOptions
	limiter *rate.Limiter

	mu          sync.Mutex
	done, total int64
	// applied, if set, gathers the groups whose results were committed.
	applied map[timeline.GroupID]bool
}

func (t *Table) newCompactor(opts CompactOptions) *compactor {
	return &compactor{table: t, opts: opts, limiter: newLimiter(float64(opts.BytesPerSecond))}
}

// newLimiter returns nil for no limit.
func newLimiter(perSecond float64) *rate.Limiter {
	if perSecond <= 0 {
		return nil
	}
	return rate.NewLimiter(rate.Limit(perSecond), int(max(min(perSecond/4, 1<<30), 1)))
}

func pace(ctx context.Context, limiter *rate.Limiter, n int64) error {
	for ; limiter != nil && n > 0; n -= int64(limiter.Burst()) {
		if err := limiter.WaitN(ctx, int(min(n, int64(limiter.Burst())))); err != nil {
			return cmp.Or(ctx.Err(), context.DeadlineExceeded) // it foresees a deadline
		}
	}
	return nil
}

// stageTasks is how many tasks' work a crash can lose.
const stageTasks = 64

// commit runs tasks, and commits after each stage.
func (c *compactor) commit(ctx context.Context, tasks []compaction.Task) (Commit, error) {
	t := c.table
	for _, task := range tasks {
		c.total += task.Size()
	}
	last := Commit{Number: t.timeline.Known().Number, Skipped: true}
	for stage := range slices.Chunk(tasks, stageTasks) {
		greatest := slices.MaxFunc(stage, func(a, b compaction.Task) int { return int(a.Action - b.Action) })
		var results []*compaction.Result
		var applied map[timeline.GroupID]bool
		commit, err := t.newTransaction(compactionOperations[greatest.Action]).run(ctx, func(ctx context.Context, a *attempt) (err error) {
			if a.fresh {
				if results, err = c.run(ctx, a, stage, true); err != nil {
					return err
				}
			}
			if applied = applyResults(a, results); len(applied) == 0 {
				return errNothing
			}
			return nil
		})
		if err != nil {
			return Commit{}, err
		}
		if c.applied != nil {
			maps.Copy(c.applied, applied)
		}
		if !commit.Skipped || last.Skipped {
			last = commit
		}
	}
	return last, nil
}

func applyResults(a *attempt, results []*compaction.Result) map[timeline.GroupID]bool {
	for _, result := range results {
		a.bounds = append(a.bounds, result.Bounds...)
	}
	return compaction.Apply(a.draft, results...)
}

// run executes tasks on the attempt's draft. With yield set it leaves room for
// writers, and skips the slices that another service has changed since they were planned.
func (c *compactor) run(ctx context.Context, a *attempt, tasks []compaction.Task, yield bool) ([]*compaction.Result, error) {
	t := c.table
	memory := 4 * t.budget.WindowBytes()
	at := max(min(len(tasks), t.opts.Workers, int(t.budget.ServiceBytes()/memory)), 1)
	executor := compaction.Executor{
		Output: t.output(a.layout(), a.names, (t.opts.Workers+at-1)/at),
		Pace:   func(ctx context.Context, bytes int64) error { return pace(ctx, c.limiter, bytes) },
	}
	results := make([]*compaction.Result, len(tasks))
	return results, parallel.Each(ctx, at, len(tasks), func(ctx context.Context, i int) error {
		acquire := t.budget.Acquire
		if yield {
			acquire = t.budget.AcquireForService
		}
		release, err := acquire(ctx, memory)
		if err != nil {
			return err
		}
		defer release()
		task := tasks[i]
		if yield {
			head, err := t.timeline.Head(ctx)
			if err != nil {
				return err
			}
			task = task.Current(a.draft).Current(head)
		}
		if results[i], err = executor.Run(ctx, task); err != nil {
			return err
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.done += tasks[i].Size(); c.opts.OnProgress != nil {
			c.opts.OnProgress(min(c.done, c.total), c.total)
		}
		return nil
	})
}

// commitCompaction is the compaction that a write does within its own commit:
// of every group that it touched in a copy-on-write table, and otherwise of the
// new groups that a large write filled piece by piece.
type commitCompaction struct {
	// always compacts every new group, however small.
	always  bool
	results []*compaction.Result
	// schema is what the results were written under. After a lost race, a column
	// that this transaction adds may have another id, and its old one another type.
	schema *schema.Schema
}

// compactionTries is how often a write compacts before it commits its logs alone.
const compactionTries = 3

func (c *commitCompaction) apply(ctx context.Context, a *attempt) error {
	config := a.draft.Config
	if a.fresh || c.schema != nil && !c.schema.Equal(config.Schema) {
		c.results = nil
	}
	c.schema = config.Schema
	if len(a.change.Written) == 0 || !config.CopyOnWrite && !c.always && len(a.draft.Groups) == len(a.base.Groups) && !a.change.Bulk {
		return nil
	}
	applyResults(a, c.results)
	if a.tries >= compactionTries {
		return nil
	}
	due := c.due(a)
	if len(due) == 0 {
		return nil
	}
	results, err := a.table.newCompactor(CompactOptions{}).run(ctx, a, compaction.Pack(compaction.Full, due, a.table.opts.Workers), false)
	if err == nil {
		applyResults(a, results)
		c.results = append(c.results, results...)
	}
	return err
}

func (c *commitCompaction) due(a *attempt) []filegroup.Slice {
	config := a.draft.Config
	return slices.DeleteFunc(filegroup.Slices(a.draft), func(s filegroup.Slice) bool {
		var written int64
		for _, log := range s.Logs {
			if a.names.Made(log.File.Path) {
				written += log.Bytes() + 1
			}
		}
		large := a.base.Group(s.Group.ID) == nil && (c.always || written > worthABase(config))
		return written == 0 || !config.CopyOnWrite && !large
	})
}

var compactionOperations = [...]string{compaction.MergeLogs: "merge-logs", compaction.Fold: "fold", compaction.Full: "compact"}
