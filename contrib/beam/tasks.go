package tarnbeam

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/klauspost/compress/s2"

	"github.com/tarn-table/tarn/table"
)

func init() {
	beam.RegisterType(reflect.TypeFor[Rejected]())
	beam.RegisterCoder(reflect.TypeFor[summary](), encodeSummary, decodeSummary)
	beam.RegisterFunction(emptySummary)
	beam.RegisterFunction(mergeSummaries)
	beam.RegisterType(reflect.TypeFor[sampleFn]())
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
	sample  table.WriteSample
	offsets map[string]int64
	batches int64
}

func encodeSummary(s summary) ([]byte, error) {
	return json.Marshal([]any{s.sample, s.offsets, s.batches})
}

func decodeSummary(data []byte) (s summary, err error) {
	err = json.Unmarshal(data, &[]any{&s.sample, &s.offsets, &s.batches})
	return s, err
}

func emptySummary([]byte) summary { return summary{} }

func mergeSummaries(all, more summary) summary {
	all.sample.Merge(more.sample)
	all.batches += more.batches
	if all.offsets == nil {
		all.offsets = map[string]int64{}
	}
	for source, offset := range more.offsets {
		if known, ok := all.offsets[source]; !ok || offset > known {
			all.offsets[source] = offset
		}
	}
	return all
}

type sampleFn struct {
	Job string
	w   worker[writeSettings]
}

func (f *sampleFn) Setup(ctx context.Context) error { return f.w.setUp(ctx, f.Job) }

func (f *sampleFn) ProcessElement(ctx context.Context, b Batch) (s summary, err error) {
	rows, err := b.Rows()
	if err != nil {
		return s, err
	}
	defer rows.Release()
	var reject func(table.Rejected) error
	if f.w.settings.KeepRejected {
		reject = func(table.Rejected) error { return nil } // the split passes them on
	}
	if b.Source != "" && len(b.Arrow) > 0 {
		s.offsets = map[string]int64{b.Source: b.Offset}
	}
	s.batches = 1
	s.sample, err = f.w.table.SampleWrite(ctx, rows, &table.SampleOptions{Input: f.w.settings.Input, Reject: reject})
	return s, err
}

type planFn struct {
	Job string
	w   worker[writeSettings]
}

func (f *planFn) Setup(ctx context.Context) error { return f.w.setUp(ctx, f.Job) }

func (f *planFn) ProcessElement(ctx context.Context, window beam.Window, s summary, plans func([]byte)) error {
	settings, end := f.w.settings, window.MaxTimestamp().Milliseconds()
	plan, err := f.w.table.PlanWrite(ctx, s.sample, &table.WritePlanOptions{
		PlanOptions: table.PlanOptions{Token: fmt.Sprint(settings.Name, " ", end), PinTTL: settings.PinTTL},
		Input:       settings.Input, Tasks: settings.Tasks,
	})
	if err != nil {
		return err
	}
	d := dossier{Write: plan, Offsets: s.offsets, End: end}
	// With no batch to split, nothing would start the tasks.
	for task := 0; s.batches == 0 && task < plan.Tasks(); task++ {
		result, err := f.w.table.RunWrite(ctx, plan, task, func(func([]byte) bool) {})
		if err != nil {
			return err
		}
		d.Results = append(d.Results, result)
	}
	return send(plans, d)
}

// planCache keeps the plan of the latest window for one bundle. It must not keep
// it longer, since a runner may go back and plan that window again.
type planCache struct {
	window beam.Window
	plan   *table.WritePlan
}

func (c *planCache) get(window beam.Window, plans func(*[]byte) bool) (*table.WritePlan, error) {
	if c.plan == nil || !c.window.Equals(window) {
		d, err := readDossier(plans)
		if err != nil {
			return nil, err
		}
		c.window, c.plan = window, d.Write
	}
	return c.plan, nil
}

type splitFn struct {
	Job   string
	w     worker[writeSettings]
	cache planCache
}

func (f *splitFn) Setup(ctx context.Context) error { return f.w.setUp(ctx, f.Job) }

func (f *splitFn) StartBundle(func(*[]byte) bool, func(int, []byte), func(Rejected)) {
	f.cache = planCache{}
}

func (f *splitFn) ProcessElement(ctx context.Context, window beam.Window, b Batch, plans func(*[]byte) bool, pieces func(int, []byte), rejected func(Rejected)) error {
	last := f.cache.plan
	plan, err := f.cache.get(window, plans)
	if err != nil {
		return err
	}
	// An empty piece starts a task that may get no rows.
	for task := 0; plan != last && task < plan.Tasks(); task++ {
		pieces(task, nil)
	}
	rows, err := b.Rows()
	if err != nil {
		return err
	}
	defer rows.Release()
	opts := &table.SplitOptions{Rank: b.rank()}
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
	return f.w.table.SplitWrite(ctx, plan, rows, opts, func(task int, piece []byte) error {
		pieces(task, s2.Encode(nil, piece))
		return nil
	})
}

type runFn struct {
	Job   string
	w     worker[writeSettings]
	cache planCache
}

func (f *runFn) Setup(ctx context.Context) error { return f.w.setUp(ctx, f.Job) }

func (f *runFn) StartBundle(func(*[]byte) bool, func([]byte)) { f.cache = planCache{} }

func (f *runFn) ProcessElement(ctx context.Context, window beam.Window, task int, pieces, plans func(*[]byte) bool, results func([]byte)) error {
	plan, err := f.cache.get(window, plans)
	if err != nil {
		return err
	}
	result, err := f.w.table.RunWrite(ctx, plan, task, func(yield func([]byte) bool) {
		for packed := []byte(nil); pieces(&packed); {
			// One that does not unpack is nil, which the task refuses as damaged.
			if piece, _ := s2.Decode(nil, packed); len(packed) > 0 && !yield(piece) {
				return
			}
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
