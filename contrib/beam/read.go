package tarnbeam

import (
	"context"
	"encoding/json"
	"reflect"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tarn-table/tarn/table"
)

func init() {
	beam.RegisterType(reflect.TypeFor[readFn]())
}

// Scan reads a snapshot of t as a collection of [Batch]. It plans at once, so every
// worker and retry reads that snapshot. Pin it if the job may outlast its retention.
func Scan(ctx context.Context, s beam.Scope, t *Table, snapshot *table.Snapshot, opts *table.ScanOptions) (beam.PCollection, error) {
	plan, err := snapshot.PlanScan(ctx, opts)
	if err != nil {
		return beam.PCollection{}, err
	}
	return read(ctx, s.Scope("tarn.Scan"), t, plan.Tasks, false)
}

// Changes reads the changes up to a snapshot of t, in at most so many tasks, as a
// collection of [Batch] with the columns of table.Snapshot.Changes. It plans at once.
func Changes(ctx context.Context, s beam.Scope, t *Table, snapshot *table.Snapshot, opts *table.ChangeOptions, tasks int) (beam.PCollection, error) {
	planned, err := snapshot.PlanChanges(ctx, opts, tasks)
	if err != nil {
		return beam.PCollection{}, err
	}
	return read(ctx, s.Scope("tarn.Changes"), t, planned, true)
}

func read[Task any](ctx context.Context, s beam.Scope, t *Table, tasks []Task, changes bool) (beam.PCollection, error) {
	job, err := describe(ctx, t, struct{}{})
	if err != nil {
		return beam.PCollection{}, err
	}
	var encoded [][]byte
	if err := send(func(text []byte) { encoded = append(encoded, text) }, tasks...); err != nil {
		return beam.PCollection{}, err
	}
	return beam.ParDo(s, &readFn{Job: job, Changes: changes}, beam.Reshuffle(s, beam.CreateList(s, encoded))), nil
}

type readFn struct {
	Job     string
	Changes bool
	w       worker[struct{}]
}

func (f *readFn) Setup(ctx context.Context) error { return f.w.setUp(ctx, f.Job) }

func (f *readFn) ProcessElement(ctx context.Context, task []byte, emit func(Batch)) (err error) {
	var rows *table.Rows
	if f.Changes {
		rows, err = runTask(ctx, task, f.w.table.RunChanges)
	} else {
		rows, err = runTask(ctx, task, f.w.table.RunScan)
	}
	if err != nil {
		return err
	}
	for batch, err := range rows.All() {
		if err != nil {
			return err
		}
		encoded, err := NewBatch(batch)
		if err != nil {
			return err
		}
		emit(encoded)
	}
	return nil
}

func runTask[Task, Result any](ctx context.Context, text []byte, run func(context.Context, Task) (Result, error)) (result Result, err error) {
	var task Task
	if err := json.Unmarshal(text, &task); err != nil {
		return result, err
	}
	return run(ctx, task)
}
