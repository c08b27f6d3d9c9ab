package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/runners/prism"

	"github.com/tarn-table/tarn/bench/workload"
	tarnbeam "github.com/tarn-table/tarn/contrib/beam"
	"github.com/tarn-table/tarn/table"
)

// input is where both upserts start from. Prism's workers are in this process.
var input []arrow.RecordBatch

func init() { beam.RegisterFunction(emitInput) }

func emitInput(_ []byte, emit func(tarnbeam.Batch)) error {
	for _, rows := range input {
		batch, err := tarnbeam.NewBatch(rows)
		if err != nil {
			return err
		}
		emit(batch)
	}
	return nil
}

func cut(all arrow.RecordBatch) (batches []arrow.RecordBatch) {
	for from := int64(0); from < all.NumRows(); from += batchRows {
		batches = append(batches, all.NewSlice(from, min(from+batchRows, all.NumRows())))
	}
	return batches
}

func onPrism(ctx context.Context, location string) error {
	t, err := tarnbeam.Open(ctx, location, nil)
	if err != nil {
		return err
	}
	defer t.Close(ctx)
	p, s := beam.NewPipelineWithRoot()
	if _, err := tarnbeam.Upsert(ctx, s, t, beam.ParDo(s, emitInput, beam.Impulse(s)), nil); err != nil {
		return err
	}
	_, err = prism.Execute(ctx, p)
	return err
}

// compareUpserts takes turns, restoring the loaded table before each upsert.
func compareUpserts(ctx context.Context, location string, rows int64, runs int) error {
	shape := workload.Reference
	t, err := load(ctx, location, shape, rows)
	if err != nil {
		return err
	}
	defer t.Close(ctx)
	model := workload.NewModel(shape, rows)
	input = cut(model.Next(workload.Mix{Op: workload.Upsert, Pick: workload.Uniform, Rows: rows / 10}))
	defer func() { input = nil }()
	want := model.Digest(shape.Loaded(rows))
	ways := []func() error{
		func() error { _, err := t.Upsert(ctx, table.Batches(input...), nil); return err },
		func() error { return onPrism(ctx, location) },
	}
	var times [2][]float64
	for run := range runs {
		for way, upsert := range ways {
			if _, err := t.Restore(ctx, 1); err != nil {
				return err
			}
			runtime.GC()
			start := time.Now()
			if err := upsert(); err != nil {
				return err
			}
			if times[way] = append(times[way], time.Since(start).Seconds()); run == 0 {
				if err := check(ctx, t, want); err != nil {
					return err
				}
			}
		}
	}
	median := func(way int) float64 { return slices.Sorted(slices.Values(times[way]))[runs/2] }
	fmt.Printf("upsert of %d rows into %d: in process %.2f s %.2f, on Prism %.2f s %.2f, ratio %.2f (target: at most 3)\n",
		rows/10, rows, median(0), times[0], median(1), times[1], median(1)/median(0))
	return nil
}

func check(ctx context.Context, t *table.Table, want workload.Digest) error {
	snapshot, err := t.Snapshot(ctx, nil)
	if err != nil {
		return err
	}
	rows, err := snapshot.Scan(ctx, nil)
	if err != nil {
		return err
	}
	got, err := workload.DigestAll(rows)
	if err == nil && got != want {
		err = fmt.Errorf("the table holds %v, want %v", got, want)
	}
	return err
}
