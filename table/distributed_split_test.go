package table_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/tarn-table/tarn/table"
)

// A batch of this size has blocks that lie within a task, and others that are cut.
func TestBlocksReachTheirTasks(t *testing.T) {
	for name, change := range map[string]func(*table.Spec){
		"key ranges": nil,
		"buckets":    func(s *table.Spec) { s.Index, s.Buckets = table.BucketIndex, 4 },
	} {
		t.Run(name, func(t *testing.T) {
			const rows = 32_000
			f := newFleet(t, parcelSpec(t, change), 1)
			f.workers = f.workers[:1]
			scattered := func(row int) int64 { return int64(row) * 7919 % rows }
			plan := f.plan(table.WritePlanOptions{Tasks: 2}, parcels(rows, 0, scattered), parcels(rows/4, 1, idsFrom(0, 4)))
			results := f.run(plan)
			if commit := f.commit(plan, results, nil); commit.Puts != rows+rows/4 || len(results) != 2 || f.rerun.Load() > 0 {
				t.Errorf("%d tasks gave %+v, and %d ran again", len(results), commit, f.rerun.Load())
			}
			f.holds(rows-rows/4, rows/4)
		})
	}
}

type weighed struct{ ID, Version, Weight int64 }

type priced struct{ ID, Version, Price int64 }

func TestPreparedRowsAreFittedToThePlan(t *testing.T) {
	f := newFleet(t, parcelSpec(t, nil), 1)
	opts := table.WritePlanOptions{Input: table.InputOptions{Evolve: true}, Tasks: 2}
	rows := table.Structs([]weighed{{1, 0, 10}, {2, 0, 20}})
	rows.Next()
	samples, pieces := f.prepare(opts.Input, rows.RecordBatch())
	// This takes the column id that the rows were prepared with.
	_, err := f.coordinator.Upsert(f.ctx, table.Structs([]priced{{1, 0, 7}}), &table.WriteOptions{Evolve: true})
	f.ok(err)

	err = f.worker().SplitWrite(f.ctx, f.planPrepared(opts, nil, nil), pieces[0], func(int, []byte) error { return nil })
	if bad, ok := errors.AsType[*table.InputError](err); !ok || bad.Column != rows.Schema().Field(2).Name {
		t.Errorf("a plan whose sample lacked the column gave %v", err)
	}

	plan := f.planPrepared(opts, samples, pieces)
	f.commit(plan, f.run(plan), nil)
	type both struct {
		ID, Weight int64
		Price      *int64
	}
	var got []string
	for row, err := range table.Scan[both](f.ctx, f.snapshot(), nil) {
		f.ok(err)
		got = append(got, fmt.Sprint(row.ID, row.Weight, row.Price != nil && *row.Price == 7))
	}
	if slices.Sort(got); !slices.Equal(got, []string{"1 10 true", "2 20 false"}) {
		t.Errorf("got the rows %q", got)
	}
}

func TestEvolvingPlanAddsAgainWhatARestoreTook(t *testing.T) {
	f := newFleet(t, parcelSpec(t, nil), 1)
	_, err := f.coordinator.Upsert(f.ctx, table.Structs([]weighed{{1, 0, 10}}), &table.WriteOptions{Evolve: true})
	f.ok(err)
	opts := table.WritePlanOptions{Input: table.InputOptions{Evolve: true}}
	rows := table.Structs([]weighed{{2, 1, 20}})
	rows.Next()
	samples, pieces := f.prepare(opts.Input, rows.RecordBatch())
	_, err = f.coordinator.Restore(f.ctx, 0)
	f.ok(err)
	plan := f.planPrepared(opts, samples, pieces)
	f.commit(plan, f.run(plan), nil)
	f.holds(0, 1)
	if got, _, err := table.Get[weighed](f.ctx, f.snapshot(), int64(2)); err != nil || got.Weight != 20 {
		t.Errorf("got %+v, %v", got, err)
	}
}
