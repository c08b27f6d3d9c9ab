package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/bench/workload"
	"github.com/tarn-table/tarn/table"
)

const tasks = 64

// prepare makes a call for each batch, as a pipeline does.
func prepare(ctx context.Context, t *table.Table, batches []arrow.RecordBatch) (all table.WriteSample, pieces [][]byte, err error) {
	for _, batch := range batches {
		sample, err := t.PrepareWrite(ctx, table.Batches(batch), nil, func(piece []byte) error {
			pieces = append(pieces, piece)
			return nil
		})
		if err != nil {
			return all, nil, err
		}
		all.Merge(sample)
	}
	return all, pieces, nil
}

func runTasks(ctx context.Context, t *table.Table, plan *table.WritePlan, prepared [][]byte) ([]table.WriteResult, error) {
	pieces, results := make([][][]byte, plan.Tasks()), make([]table.WriteResult, plan.Tasks())
	send := func(task int, piece []byte) error {
		pieces[task] = append(pieces[task], piece)
		return nil
	}
	err := plan.Briefs(send)
	for i := 0; err == nil && i < len(prepared); i++ {
		err = t.SplitWrite(ctx, plan, prepared[i], send)
	}
	for task := 0; err == nil && task < len(pieces); task++ {
		results[task], err = t.RunWrite(ctx, slices.Values(pieces[task]))
	}
	return results, err
}

// measureSkew draws keys by Zipf's law with exponent 1 from a range that ascends,
// so that the hot keys both repeat and lie together.
func measureSkew(ctx context.Context, location string, rows int64) error {
	shape, random := workload.Shape{Keys: workload.Ascending, Width: workload.Waybill}, rand.New(rand.NewPCG(1, 2))
	t, err := load(ctx, location, shape, rows)
	if err != nil {
		return err
	}
	defer t.Close(ctx)
	ids, evenRanges := make([]int64, rows), make([]int64, tasks)
	for i := range ids {
		ids[i] = int64(math.Pow(float64(10*rows), random.Float64()))
		evenRanges[min(ids[i]*tasks/(10*rows), tasks-1)]++
	}
	sample, pieces, err := prepare(ctx, t, cut(shape.Rows(ids, 1)))
	if err != nil {
		return err
	}
	plan, err := t.PlanWrite(ctx, sample, &table.WritePlanOptions{Tasks: tasks})
	if err != nil {
		return err
	}
	results, err := runTasks(ctx, t, plan, pieces)
	if err != nil {
		return err
	}
	var shares []int64
	var all int64
	for _, result := range results {
		shares, all = append(shares, result.Rows()), all+result.Rows()
	}
	mean := float64(all) / tasks
	fmt.Printf("%d skewed rows in %d tasks: the busiest has %.2f times the mean and the idlest %.2f (ranges of equal width: %.1f)\n",
		rows, len(shares), float64(slices.Max(shares))/mean, float64(slices.Min(shares))/mean, float64(slices.Max(evenRanges)*tasks)/float64(rows))
	return nil
}

// measured prints a step's time, all that it allocated, which bounds its peak, and
// the size of its result as JSON.
func measured[T any](name string, step func() (T, error)) (T, error) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	start := time.Now()
	value, err := step()
	if err != nil {
		return value, err
	}
	text, err := json.Marshal(value)
	took := time.Since(start)
	runtime.ReadMemStats(&after)
	fmt.Printf("  %-18s %6d ms, %6.1f MiB allocated, %6d KiB as JSON\n", name, took.Milliseconds(), float64(after.TotalAlloc-before.TotalAlloc)/(1<<20), len(text)>>10)
	return value, err
}

// measureCoordinator writes to every group of a table, and then compacts them all.
func measureCoordinator(ctx context.Context, location string, groups int64) error {
	const span = 10
	shape := workload.Shape{Keys: workload.Ascending, Width: workload.Waybill, Span: span}
	worker, err := load(ctx, location, shape, span*groups)
	if err != nil {
		return err
	}
	defer worker.Close(ctx)
	if _, err := worker.Compact(ctx, nil); err != nil {
		return err
	}
	sample, pieces, err := prepare(ctx, worker, shape.Chunks(0, span*groups))
	if err != nil {
		return err
	}
	fmt.Printf("coordinator of %d file groups:\n", groups)
	coordinator, err := measured("open", func() (*table.Table, error) { return table.Open(ctx, location, manual()) })
	if err != nil {
		return err
	}
	defer coordinator.Close(ctx)
	plan, err := measured("plan a write", func() (*table.WritePlan, error) {
		plan, err := coordinator.PlanWrite(ctx, sample, &table.WritePlanOptions{Tasks: tasks})
		if err != nil {
			return nil, err
		}
		return plan, plan.Briefs(func(int, []byte) error { return nil })
	})
	if err != nil {
		return err
	}
	results, err := runTasks(ctx, worker, plan, pieces)
	if err != nil {
		return err
	}
	if _, err := measured("commit it", func() (table.Commit, error) { return coordinator.CommitWrite(ctx, plan, results, nil) }); err != nil {
		return err
	}
	return measureCompaction(ctx, coordinator, worker)
}

func measureCompaction(ctx context.Context, coordinator, worker *table.Table) error {
	var plan *table.CompactionPlan
	work, err := measured("plan a compaction", func() (_ []table.CompactionTask, err error) {
		if plan, err = coordinator.PlanCompaction(ctx, &table.CompactionPlanOptions{Workers: tasks}); err != nil {
			return nil, err
		}
		return plan.Tasks, nil
	})
	results := make([]table.CompactionResult, len(work))
	for i := 0; err == nil && i < len(work); i++ {
		results[i], err = worker.RunCompaction(ctx, work[i])
	}
	if err == nil {
		_, err = measured("commit it", func() (table.Commit, error) { return coordinator.CommitCompaction(ctx, plan, results) })
	}
	return err
}
