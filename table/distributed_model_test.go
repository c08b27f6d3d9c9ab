package table_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/compaction"
	"github.com/tarn-table/tarn/internal/model"
	"github.com/tarn-table/tarn/table"
)

// Between any two steps of a planned write, other writers and services commit.
func TestPlannedWorkAgainstTheModel(t *testing.T) {
	seeds := uint64(24)
	if testing.Short() {
		seeds = 8
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			g := model.NewGenerator(seed)
			g.NoAlter, g.NoEvolve = true, true
			h := model.NewHistory(g.Table())
			r := modelFleet{newFleet(t, h.Latest().Spec(), seed), g, h}
			for range 6 {
				before := r.snapshot().Number()
				r.write()
				if r.rand.IntN(3) == 0 {
					r.compaction()
				}
				s := r.snapshot()
				r.ok(h.Check(r.ctx, s))
				r.ok(s.Verify(r.ctx))
				r.changes(s, before*int64(r.rand.IntN(4))/3)
			}
		})
	}
}

type modelFleet struct {
	*fleet
	g *model.Generator
	h *model.History
}

func (r modelFleet) interfere() {
	for r.rand.IntN(3) == 0 {
		op := r.g.Op(r.h.Latest())
		commit, err := op.Run(r.ctx, r.worker())
		if !model.Refusal(err) {
			r.ok(err)
			r.h.Record(commit, op)
		}
	}
}

func (r modelFleet) write() {
	in := r.g.Input(r.h.Latest(), r.rand.IntN(8) == 0)
	opts := table.WritePlanOptions{Input: table.InputOptions{Delete: in.Delete, Evolve: in.Evolve, Replace: in.Replace}, Tasks: r.rand.IntN(6)}
	samples, pieces := r.prepare(opts.Input, in.Batches...)
	if !in.Evolve && r.rand.IntN(4) == 0 {
		samples = samples[:1]
	}
	r.interfere()
	plan := r.planPrepared(opts, samples, pieces)
	r.interfere()
	results := r.run(plan)
	if r.rand.IntN(3) == 0 {
		results = append(results, r.run(plan)...)
	}
	var how table.WriteCommitOptions
	if r.rand.IntN(3) > 0 {
		tasks, err := r.worker().PlanRewrite(r.ctx, plan, results)
		r.ok(err)
		how.Rewritten = r.compact(tasks)
	}
	r.interfere()
	commit := r.commit(plan, results, &how)
	r.h.Record(commit, in.Op)
	r.interfere()
	if again, err := r.worker().CommitWrite(r.ctx, plan, results, &how); err != nil || again.Number != commit.Number {
		r.Fatalf("committing again gave %+v, %v; want commit %d", again, err, commit.Number)
	}
}

func (r modelFleet) compaction() {
	action := compaction.MergeLogs + compaction.Action(r.rand.IntN(3))
	plan, err := r.coordinator.PlanCompaction(r.ctx, &table.CompactionPlanOptions{Strategy: compaction.All(action)})
	r.ok(err)
	r.interfere()
	results := r.compact(plan.Tasks)
	r.interfere()
	_, err = r.worker().CommitCompaction(r.ctx, overWire(r.fleet, plan), results)
	r.ok(err)
}

// changes compares a planned change query with the plain one, which has tests of
// its own against the model.
func (r modelFleet) changes(s *table.Snapshot, after int64) {
	opts := &table.ChangeOptions{After: max(after, s.Info().Oldest), Before: r.rand.IntN(2) == 0}
	if r.rand.IntN(2) == 0 {
		opts.Where = table.NotNull(s.Schema().Field(r.rand.IntN(s.Schema().NumFields())).Name)
	}
	tasks, err := s.PlanChanges(r.ctx, opts, 1+r.rand.IntN(4))
	r.ok(err)
	var got []arrow.RecordBatch
	for _, task := range overWire(r.fleet, tasks) {
		got = append(got, r.drain(r.worker().RunChanges(r.ctx, task))...)
	}
	if got, want := rowBag(got), rowBag(r.drain(s.Changes(r.ctx, opts))); !maps.Equal(got, want) {
		r.Fatalf("%d tasks gave the changes after %d as\n%v, want\n%v", len(tasks), opts.After, got, want)
	}
}

func rowBag(batches []arrow.RecordBatch) map[string]int {
	bag := map[string]int{}
	for _, batch := range batches {
		for row := range int(batch.NumRows()) {
			var cells []any
			for _, column := range batch.Columns() {
				cells = append(cells, column.GetOneForMarshal(row))
			}
			text, err := json.Marshal(cells)
			bag[fmt.Sprint(string(text), err)]++
		}
	}
	return bag
}
