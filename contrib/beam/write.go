package tarnbeam

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/window"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/window/trigger"

	"github.com/tarn-table/tarn/table"
)

// WriteOptions configures [Upsert] and [Delete].
type WriteOptions struct {
	// Evolve and Replace are as in table.WriteOptions.
	Evolve, Replace bool
	// Tasks is the most tasks that a commit is cut into: a few times the workers'
	// number is good. By default there is one for each file group's worth of input.
	Tasks int
	// PinTTL is the longest that one commit may take, from its plan on, with cleaning
	// held off; by default a day. If negative, cleaning is not held off.
	PinTTL time.Duration
	// KeepRejected passes on the rows that the table cannot accept, in place of
	// failing the job.
	KeepRejected bool

	// Progress is stored with the commit of input in the global window.
	Progress []table.Progress
	// Watermark says that the batches' timestamps are event times, so that the end
	// of each fixed window is a watermark. It is stored for Sources and for every
	// source that a batch has named, or if there are none for the default source.
	Watermark bool
	Sources   []string
}

// Written is the output of a write.
type Written struct {
	// Commits has a table.Commit for each window.
	Commits beam.PCollection
	// Rejected has elements of that type, if KeepRejected is set.
	Rejected beam.PCollection
}

// Rejected is a row that a table could not accept.
type Rejected struct {
	// Row has the one row, and its batch's other fields.
	Row            Batch
	Column, Reason string
}

// Upsert puts a collection of [Batch], whose rows are as for table.Tx.Upsert.
//
// Input in the global window becomes one commit. Input in fixed windows, which
// may be unbounded, becomes one commit for each window that has a batch, in the
// windows' order. Each is made once, however often bundles or the whole pipeline
// are run.
func Upsert(ctx context.Context, s beam.Scope, t *Table, batches beam.PCollection, opts *WriteOptions) (Written, error) {
	w, err := newWriter(ctx, t, batches, opts, false)
	if err != nil {
		return Written{}, err
	}
	return w.write(s.Scope("tarn.Upsert"), batches), nil
}

// Delete is [Upsert] for keys to delete, as for table.Tx.Delete.
func Delete(ctx context.Context, s beam.Scope, t *Table, keys beam.PCollection, opts *WriteOptions) (Written, error) {
	w, err := newWriter(ctx, t, keys, opts, true)
	if err != nil {
		return Written{}, err
	}
	return w.write(s.Scope("tarn.Delete"), keys), nil
}

// writeSettings is what the workers of a write are told.
type writeSettings struct {
	Input        table.InputOptions
	Tasks        int
	PinTTL       time.Duration
	KeepRejected bool
	Progress     []progress
	Watermark    bool
	Sources      []string
	// Name is drawn when the pipeline is built, after commit Since. With a window it
	// names a commit, which a second plan for that window will then find.
	Name  string
	Since int64
}

// progress is a table.Progress whose JSON keeps absent apart from null.
type progress struct {
	Source       string
	Offset       table.Opt[int64]  `json:",omitzero"`
	Position     table.Opt[string] `json:",omitzero"`
	FromOffset   table.Opt[int64]  `json:",omitzero"`
	FromPosition table.Opt[string] `json:",omitzero"`
	Watermark    time.Time
}

// writer builds the stages of a write.
type writer struct {
	job     string
	windows *window.Fn
}

func newWriter(ctx context.Context, t *Table, batches beam.PCollection, opts *WriteOptions, deleting bool) (*writer, error) {
	if opts == nil {
		opts = new(WriteOptions)
	}
	if !batches.IsValid() || batches.Type().Type() != reflect.TypeFor[Batch]() {
		return nil, errors.New("the input of a write must be a collection of tarnbeam.Batch")
	}
	windows, err := windowsOf(batches)
	switch {
	case err != nil:
		return nil, err
	case opts.Tasks < 0:
		return nil, errors.New("the number of tasks cannot be negative")
	case windows.Kind == window.GlobalWindows && opts.Watermark:
		return nil, errors.New("a watermark needs fixed windows; for the global window set Progress")
	case windows.Kind != window.GlobalWindows && len(opts.Progress) > 0:
		return nil, errors.New("one Progress cannot serve many windows; set each batch's Source and Offset")
	}
	newest, err := t.Snapshot(ctx, nil)
	if err != nil {
		return nil, err
	}
	settings := writeSettings{
		Input: table.InputOptions{Delete: deleting, Evolve: opts.Evolve, Replace: opts.Replace},
		Tasks: opts.Tasks, PinTTL: opts.PinTTL, KeepRejected: opts.KeepRejected, Watermark: opts.Watermark, Sources: opts.Sources,
		Name: rand.Text(), Since: newest.Number(),
	}
	for _, p := range opts.Progress {
		settings.Progress = append(settings.Progress, progress(p))
	}
	job, err := describe(ctx, t, settings)
	return &writer{job, windows}, err
}

// windowsOf refuses a collection that does not fall into windows which each fire once.
func windowsOf(c beam.PCollection) (*window.Fn, error) {
	strategy := c.WindowingStrategy()
	if kind := strategy.Fn.Kind; kind != window.GlobalWindows && kind != window.FixedWindows {
		return nil, fmt.Errorf("the input must be in the global window or in fixed windows, not %v", strategy.Fn)
	}
	once := false
	switch strategy.Trigger.(type) {
	case nil, trigger.DefaultTrigger, *trigger.DefaultTrigger:
		once = strategy.AllowedLateness == 0
	}
	if !once {
		return nil, errors.New("the input's windows must fire once: with the default trigger and no allowed lateness")
	}
	// Only its description tells whether a collection is bounded.
	if strategy.Fn.Kind == window.GlobalWindows && strings.Contains(c.String(), ":unbounded") {
		return nil, errors.New("unbounded input needs fixed windows")
	}
	return strategy.Fn, nil
}

func (w *writer) global() bool { return w.windows.Kind == window.GlobalWindows }

func (w *writer) write(s beam.Scope, batches beam.PCollection) Written {
	summaries, pieces, rejected := beam.ParDo3(s.Scope("Prepare"), &prepareFn{Job: w.job}, batches)
	plans, briefs := w.plan(s, summaries)
	results := w.run(s, briefs, w.split(s, pieces, plans))
	return Written{w.commit(s, plans, results, w.rewrite(s, plans, results)), rejected}
}

func (w *writer) plan(s beam.Scope, summaries beam.PCollection) (plans, briefs beam.PCollection) {
	s = s.Scope("Plan")
	if w.global() {
		// Input with no rows may still have progress to commit.
		summaries = beam.Flatten(s, summaries, beam.ParDo(s, emptySummary, beam.Impulse(s)))
	}
	return beam.ParDo2(s, &planFn{Job: w.job, Global: w.global()}, beam.Combine(s, mergeSummaries, summaries))
}

func (w *writer) split(s beam.Scope, pieces, plans beam.PCollection) beam.PCollection {
	return beam.ParDo(s.Scope("Split"), &splitFn{Job: w.job}, pieces, beam.SideInput{Input: plans})
}

func (w *writer) run(s beam.Scope, briefs, pieces beam.PCollection) beam.PCollection {
	s = s.Scope("Run")
	if !w.global() {
		pieces = beam.Flatten(s, briefs, pieces)
	}
	return beam.ParDo(s, &runFn{Job: w.job}, beam.GroupByKey(s, pieces))
}

func (w *writer) rewrite(s beam.Scope, plans, results beam.PCollection) beam.PCollection {
	s = s.Scope("Rewrite")
	return runCompactions(s, w.job, beam.ParDo(s, &planRewriteFn{Job: w.job}, gather(s, plans, results)))
}

func (w *writer) commit(s beam.Scope, parts ...beam.PCollection) beam.PCollection {
	s = s.Scope("Commit")
	if w.global() {
		return beam.ParDo(s, &commitFn{Job: w.job}, gather(s, parts...))
	}
	ready := beam.WindowInto(s, window.NewGlobalWindows(), beam.ParDo(s, joinFn, gather(s, parts...)))
	return beam.WindowInto(s, w.windows, beam.ParDo(s, newOrderedCommitFn(w.job), beam.AddFixedKey(s, ready)))
}
