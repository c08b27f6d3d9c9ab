package tarnbeam

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tarn-table/tarn/compaction"
	"github.com/tarn-table/tarn/table"
)

func init() {
	beam.RegisterFunction(signal)
	beam.RegisterType(reflect.TypeFor[planCompactionFn]())
	beam.RegisterType(reflect.TypeFor[runCompactionFn]())
	beam.RegisterType(reflect.TypeFor[commitCompactionFn]())
	beam.RegisterType(reflect.TypeFor[maintainFn]())
}

// CompactOptions configures [Compact].
type CompactOptions struct {
	// Action is taken on every file group that has logs: compaction.Full by default,
	// or compaction.Fold or compaction.MergeLogs.
	Action compaction.Action
	// Strategy chooses in place of Action. It must be a top-level function that is
	// registered with beam.RegisterFunction.
	Strategy func() compaction.Strategy
	// Workers is how many the runner has. Each gets a few tasks.
	Workers int
	// PinTTL is as in WriteOptions.
	PinTTL time.Duration
	// After, if set, makes the compaction run once for each window of a collection,
	// such as a write's Commits, when that window is complete.
	After beam.PCollection
}

type compactSettings struct {
	Action   compaction.Action
	Strategy maker[compaction.Strategy]
	Workers  int
	PinTTL   time.Duration
	Name     string
}

// Compact compacts or folds the table as it is when the pipeline gets there, while
// writers go on. It returns a collection with each compaction's table.Commit.
func Compact(ctx context.Context, s beam.Scope, t *Table, opts *CompactOptions) (beam.PCollection, error) {
	if opts == nil {
		opts = new(CompactOptions)
	}
	if opts.Action < 0 || opts.Action > compaction.Full || opts.Action != 0 && opts.Strategy != nil {
		return beam.PCollection{}, errors.New("a compaction takes one of the actions of package compaction, or a strategy")
	}
	settings := compactSettings{cmp.Or(opts.Action, compaction.Full), makerOf(opts.Strategy), opts.Workers, opts.PinTTL, rand.Text()}
	if _, err := settings.Strategy.make(); err != nil {
		return beam.PCollection{}, err
	}
	job, err := describe(ctx, t, settings)
	if err != nil {
		return beam.PCollection{}, err
	}
	s = s.Scope("tarn.Compact")
	starts, err := oncePerWindow(s, opts.After)
	if err != nil {
		return beam.PCollection{}, err
	}
	plans, tasks := beam.ParDo2(s, &planCompactionFn{Job: job}, starts)
	return beam.ParDo(s, &commitCompactionFn{Job: job}, gather(s, plans, runCompactions(s, job, tasks))), nil
}

// Maintain runs table.Table.Maintain on one worker, which merges the index,
// compacts what is due and cleans. After is as in CompactOptions, and may be zero.
func Maintain(ctx context.Context, s beam.Scope, t *Table, after beam.PCollection) error {
	job, err := describe(ctx, t, struct{}{})
	if err != nil {
		return err
	}
	s = s.Scope("tarn.Maintain")
	starts, err := oncePerWindow(s, after)
	if err == nil {
		beam.ParDo0(s, &maintainFn{Job: job}, starts)
	}
	return err
}

func oncePerWindow(s beam.Scope, after beam.PCollection) (beam.PCollection, error) {
	if !after.IsValid() {
		after = beam.Impulse(s)
	}
	if _, err := windowsOf(after); err != nil {
		return beam.PCollection{}, err
	}
	signals, err := beam.TryParDo(s, signal, after)
	if err != nil {
		return beam.PCollection{}, fmt.Errorf("the collection to wait for must have plain elements, not pairs: %w", err)
	}
	return beam.GroupByKey(s, signals[0]), nil
}

func signal(beam.T) (int, []byte) { return 0, nil }

type planCompactionFn struct {
	Job string
	w   worker[compactSettings]
}

func (f *planCompactionFn) Setup(ctx context.Context) error { return f.w.setUp(ctx, f.Job) }

func (f *planCompactionFn) ProcessElement(ctx context.Context, window beam.Window, _ int, _ func(*[]byte) bool, plans, tasks func([]byte)) error {
	settings := f.w.settings
	strategy, err := settings.Strategy.make()
	if err != nil {
		return err
	} else if strategy == nil {
		strategy = compaction.All(settings.Action)
	}
	opts := &table.CompactionPlanOptions{
		PlanOptions: table.PlanOptions{Token: fmt.Sprint(settings.Name, " ", window.MaxTimestamp().Milliseconds()), PinTTL: settings.PinTTL},
		Strategy:    strategy, Workers: settings.Workers,
	}
	plan, err := f.w.table.PlanCompaction(ctx, opts)
	if err != nil {
		return err
	}
	return cmp.Or(send(plans, dossier{Compaction: plan}), send(tasks, plan.Tasks...))
}

func runCompactions(s beam.Scope, job string, tasks beam.PCollection) beam.PCollection {
	return beam.ParDo(s, &runCompactionFn{Job: job}, beam.Reshuffle(s, tasks))
}

type runCompactionFn struct {
	Job string
	w   worker[struct{}]
}

func (f *runCompactionFn) Setup(ctx context.Context) error { return f.w.setUp(ctx, f.Job) }

func (f *runCompactionFn) ProcessElement(ctx context.Context, task []byte, results func([]byte)) error {
	result, err := runTask(ctx, task, f.w.table.RunCompaction)
	if err != nil {
		return err
	}
	return send(results, dossier{Compacted: []table.CompactionResult{result}})
}

type commitCompactionFn struct {
	Job string
	w   worker[struct{}]
}

func (f *commitCompactionFn) Setup(ctx context.Context) error { return f.w.setUp(ctx, f.Job) }

func (f *commitCompactionFn) ProcessElement(ctx context.Context, _ int, parts func(*[]byte) bool) (table.Commit, error) {
	d, err := readDossier(parts)
	if err != nil {
		return table.Commit{}, err
	}
	return f.w.table.CommitCompaction(ctx, d.Compaction, d.Compacted)
}

type maintainFn struct {
	Job string
	w   worker[struct{}]
}

func (f *maintainFn) Setup(ctx context.Context) error { return f.w.setUp(ctx, f.Job) }

func (f *maintainFn) ProcessElement(ctx context.Context, _ int, _ func(*[]byte) bool) error {
	return f.w.table.Maintain(ctx)
}
