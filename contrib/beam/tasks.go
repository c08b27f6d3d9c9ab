package tarnbeam

import (
	"bytes"
	"context"
	"encoding/gob"
	"fmt"
	"reflect"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/zeebo/xxh3"

	"github.com/tarn-table/tarn/table"
)

func init() {
	beam.RegisterType(reflect.TypeFor[Rejected]())
	beam.RegisterCoder(reflect.TypeFor[summary](), encodeSummary, decodeSummary)
	beam.RegisterFunction(emptySummary)
	beam.RegisterFunction(mergeSummaries)
	beam.RegisterType(reflect.TypeFor[prepareFn]())
	beam.RegisterType(reflect.TypeFor[planFn]())
	beam.RegisterType(reflect.TypeFor[splitFn]())
	beam.RegisterType(reflect.TypeFor[runFn]())
	beam.RegisterType(reflect.TypeFor[planRewriteFn]())
}

var (
	taskRows     = beam.NewDistribution("tarn", "task_rows")
	rejectedRows = beam.NewCounter("tarn", "rejected_rows")
)

// summary is what a plan needs to know of some batches.
type summary struct {
	Sample  table.WriteSample
	Offsets map[string]int64
	// Herald is the greatest mark of their pieces, or zero if there are none.
	Herald uint64
}

func markOf(piece []byte) uint64 { return xxh3.Hash(piece) | 1 }

func encodeSummary(s summary) ([]byte, error) {
	var out bytes.Buffer
	err := gob.NewEncoder(&out).Encode(s)
	return out.Bytes(), err
}

func decodeSummary(data []byte) (s summary, err error) {
	err = gob.NewDecoder(bytes.NewReader(data)).Decode(&s)
	return s, err
}

func emptySummary([]byte) summary { return summary{} }

func mergeSummaries(all, more summary) summary {
	all.Sample.Merge(more.Sample)
	all.Herald = max(all.Herald, more.Herald)
	if all.Offsets == nil {
		all.Offsets = map[string]int64{}
	}
	for source, offset := range more.Offsets {
		if known, ok := all.Offsets[source]; !ok || offset > known {
			all.Offsets[source] = offset
		}
	}
	return all
}

type prepareFn struct {
	Job string
	w   worker[writeSettings]
}

func (f *prepareFn) Setup(ctx context.Context) error { return f.w.setUp(ctx, f.Job) }

func (f *prepareFn) ProcessElement(ctx context.Context, b Batch, summaries func(summary), pieces func([]byte), rejected func(Rejected)) error {
	rows, err := b.Rows()
	if err != nil {
		return err
	}
	defer rows.Release()
	opts := &table.PrepareOptions{Input: f.w.settings.Input, Rank: b.rank()}
	if f.w.settings.KeepRejected {
		opts.Reject = func(r table.Rejected) error {
			row, err := NewBatch(r.Batch.NewSlice(int64(r.Index), int64(r.Index)+1))
			if err == nil {
				rejectedRows.Inc(ctx, 1)
				rejected(Rejected{Batch{row.Arrow, b.Sequence, b.Source, b.Offset}, r.Err.Column, r.Err.Reason})
			}
			return err
		}
	}
	var s summary
	if b.Source != "" && len(b.Arrow) > 0 {
		s.Offsets = map[string]int64{b.Source: b.Offset}
	}
	s.Sample, err = f.w.table.PrepareWrite(ctx, rows, opts, func(piece []byte) error {
		s.Herald = max(s.Herald, markOf(piece))
		pieces(piece)
		return nil
	})
	if err == nil {
		summaries(s)
	}
	return err
}

// planFn plans a window, and sees to it that each task gets its brief.
//
// In the global window the briefs go out with the pieces of one prepared piece, the
// herald, which spares a Flatten: Prism copies all that passes through one. A fixed
// window cannot rely on a herald, since Beam may drop that as late.
type planFn struct {
	Job    string
	Global bool
	w      worker[writeSettings]
}

func (f *planFn) Setup(ctx context.Context) error { return f.w.setUp(ctx, f.Job) }

func (f *planFn) ProcessElement(ctx context.Context, window beam.Window, s summary, plans func([]byte), briefs func(int, []byte)) error {
	settings, end := f.w.settings, window.MaxTimestamp().Milliseconds()
	plan, err := f.w.table.PlanWrite(ctx, s.Sample, &table.WritePlanOptions{
		PlanOptions: table.PlanOptions{Token: fmt.Sprint(settings.Name, " ", end), PinTTL: settings.PinTTL},
		Input:       settings.Input, Tasks: settings.Tasks,
	})
	if err != nil {
		return err
	}
	d := dossier{Write: plan, Offsets: s.Offsets, End: end}
	switch {
	case !f.Global:
		err = plan.Briefs(byTask(briefs))
	case s.Herald != 0:
		d.Herald = s.Herald
	default:
		d.Results, err = f.runWithoutRows(ctx, plan)
	}
	if err != nil {
		return err
	}
	return send(plans, d)
}

func (f *planFn) runWithoutRows(ctx context.Context, plan *table.WritePlan) (results []table.WriteResult, err error) {
	err = plan.Briefs(func(_ int, brief []byte) error {
		result, err := f.w.table.RunWrite(ctx, slices.Values([][]byte{brief}))
		results = append(results, result)
		return err
	})
	return results, err
}

func byTask(emit func(int, []byte)) func(int, []byte) error {
	return func(task int, piece []byte) error {
		emit(task, piece)
		return nil
	}
}

type splitFn struct {
	Job string
	w   worker[writeSettings]
	// The plan of the latest window is kept for one bundle. It must not be kept
	// longer, since a runner may go back and plan that window again.
	window beam.Window
	plan   *dossier
}

func (f *splitFn) Setup(ctx context.Context) error { return f.w.setUp(ctx, f.Job) }

func (f *splitFn) StartBundle(func(*[]byte) bool, func(int, []byte)) { f.plan = nil }

func (f *splitFn) ProcessElement(ctx context.Context, window beam.Window, piece []byte, plans func(*[]byte) bool, pieces func(int, []byte)) error {
	if f.plan == nil || !f.window.Equals(window) {
		d, err := readDossier(plans)
		if err != nil {
			return err
		}
		f.window, f.plan = window, d
	}
	if f.plan.Herald == markOf(piece) {
		if err := f.plan.Write.Briefs(byTask(pieces)); err != nil {
			return err
		}
	}
	return f.w.table.SplitWrite(ctx, f.plan.Write, piece, byTask(pieces))
}

// runFn gets the plan as a brief among its pieces. A side input would send every
// worker the whole plan, and Prism's scheduler spins while a stage with one runs.
type runFn struct {
	Job string
	w   worker[writeSettings]
}

func (f *runFn) Setup(ctx context.Context) error { return f.w.setUp(ctx, f.Job) }

func (f *runFn) ProcessElement(ctx context.Context, _ int, pieces func(*[]byte) bool, results func([]byte)) error {
	result, err := f.w.table.RunWrite(ctx, func(yield func([]byte) bool) {
		for piece := []byte(nil); pieces(&piece) && yield(piece); {
		}
	})
	if err != nil {
		return err
	}
	taskRows.Update(ctx, result.Rows())
	return send(results, dossier{Results: []table.WriteResult{result}})
}

type planRewriteFn struct {
	Job string
	w   worker[writeSettings]
}

func (f *planRewriteFn) Setup(ctx context.Context) error { return f.w.setUp(ctx, f.Job) }

func (f *planRewriteFn) ProcessElement(ctx context.Context, _ int, parts func(*[]byte) bool, emit func([]byte)) error {
	d, err := readDossier(parts)
	if err != nil {
		return err
	}
	tasks, err := f.w.table.PlanRewrite(ctx, d.Write, d.Results)
	if err != nil {
		return err
	}
	return send(emit, tasks...)
}
