package table_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/internal/model"
	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
	"github.com/tarn-table/tarn/table"
)

// fleet is a coordinator and workers that share nothing but storage and JSON.
type fleet struct {
	*testing.T
	ctx         context.Context
	store       *storagetest.Memory
	coordinator *table.Table
	workers     []*table.Table
	rand        *rand.Rand
	// rerun counts the tasks that commits ran again.
	rerun atomic.Int64
	// prepared holds the pieces of each plan's batches.
	prepared map[*table.WritePlan][][]byte
}

func newFleet(t *testing.T, spec table.Spec, seed uint64) *fleet {
	f := &fleet{T: t, ctx: t.Context(), store: storagetest.NewMemory(), rand: rand.New(rand.NewPCG(seed, 1)), prepared: map[*table.WritePlan][][]byte{}}
	var err error
	f.coordinator, err = table.Create(f.ctx, "", spec, f.options(f.store, 64<<20))
	f.ok(err)
	t.Cleanup(func() { _ = f.coordinator.Close(f.ctx) })
	f.workers = []*table.Table{f.open(f.store, 64<<20), f.open(f.store, 1<<20)}
	return f
}

func (f *fleet) options(store storage.Store, budget int64) *table.Options {
	opts := table.Options{Maintenance: table.Manual, Budget: table.NewBudget(budget), Logger: slog.New(rerunCounter{slog.DiscardHandler, &f.rerun})}
	return model.WithIndex(table.OnStore(opts, store, nil))
}

func (f *fleet) open(store storage.Store, budget int64) *table.Table {
	t, err := table.Open(f.ctx, "", f.options(store, budget))
	f.ok(err)
	f.Cleanup(func() { _ = t.Close(f.ctx) })
	return t
}

type rerunCounter struct {
	slog.Handler
	count *atomic.Int64
}

func (rerunCounter) Enabled(context.Context, slog.Level) bool { return true }
func (c rerunCounter) WithAttrs([]slog.Attr) slog.Handler     { return c }

func (c rerunCounter) Handle(_ context.Context, r slog.Record) error {
	for a := range r.Attrs {
		if r.Message == "running tasks again" && a.Key == "tasks" {
			c.count.Add(a.Value.Int64())
		}
	}
	return nil
}

func (f *fleet) ok(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fleet) worker() *table.Table { return f.workers[f.rand.IntN(len(f.workers))] }

func overWire[T any](f *fleet, value T) T { return overWireAs[T](f, value) }

func overWireAs[T any](f *fleet, value any) (received T) {
	text, err := json.Marshal(value)
	f.ok(err)
	f.ok(json.Unmarshal(text, &received))
	return received
}

func shuffled[T any](f *fleet, items []T) []T {
	items = slices.Clone(items)
	f.rand.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}

// prepare returns a sample for each batch, and the pieces of all.
func (f *fleet) prepare(input table.InputOptions, batches ...arrow.RecordBatch) (samples []table.WriteSample, pieces [][]byte) {
	f.Helper()
	for i, batch := range batches {
		sample, err := f.worker().PrepareWrite(f.ctx, table.Batches(batch), &table.PrepareOptions{Input: input, Rank: []byte{byte(i)}}, func(piece []byte) error {
			pieces = append(pieces, piece)
			return nil
		})
		f.ok(err)
		samples = append(samples, overWire(f, sample))
	}
	return samples, pieces
}

func (f *fleet) planPrepared(opts table.WritePlanOptions, samples []table.WriteSample, pieces [][]byte) *table.WritePlan {
	f.Helper()
	var all table.WriteSample
	for _, sample := range samples {
		all.Merge(sample)
	}
	plan, err := f.coordinator.PlanWrite(f.ctx, all, &opts)
	f.ok(err)
	plan = overWire(f, plan)
	f.prepared[plan] = pieces
	return plan
}

func (f *fleet) plan(opts table.WritePlanOptions, batches ...arrow.RecordBatch) *table.WritePlan {
	f.Helper()
	samples, pieces := f.prepare(opts.Input, batches...)
	return f.planPrepared(opts, samples, pieces)
}

// split returns each task's pieces, the brief first.
func (f *fleet) split(plan *table.WritePlan) (pieces [][][]byte) {
	f.Helper()
	pieces = make([][][]byte, plan.Tasks())
	send := func(task int, piece []byte) error {
		pieces[task] = append(pieces[task], piece)
		return nil
	}
	f.ok(plan.Briefs(send))
	for _, prepared := range f.prepared[plan] {
		f.ok(f.worker().SplitWrite(f.ctx, plan, prepared, send))
	}
	return pieces
}

// run runs every task once.
func (f *fleet) run(plan *table.WritePlan) (results []table.WriteResult) {
	f.Helper()
	for _, pieces := range f.split(plan) {
		result, err := f.worker().RunWrite(f.ctx, slices.Values(shuffled(f, pieces)))
		f.ok(err)
		results = append(results, overWire(f, result))
	}
	return results
}

func (f *fleet) compact(tasks []table.CompactionTask) (results []table.CompactionResult) {
	f.Helper()
	for _, task := range overWire(f, tasks) {
		for range 1 + f.rand.IntN(2) {
			result, err := f.worker().RunCompaction(f.ctx, task)
			f.ok(err)
			results = append(results, overWire(f, result))
		}
	}
	return shuffled(f, results)
}

func (f *fleet) commit(plan *table.WritePlan, results []table.WriteResult, opts *table.WriteCommitOptions) table.Commit {
	f.Helper()
	commit, err := f.coordinator.CommitWrite(f.ctx, plan, shuffled(f, results), opts)
	f.ok(err)
	return commit
}

func (f *fleet) snapshot() *table.Snapshot {
	f.Helper()
	s, err := f.coordinator.Snapshot(f.ctx, nil)
	f.ok(err)
	return s
}

func (f *fleet) drain(rows *table.Rows, err error) (batches []arrow.RecordBatch) {
	f.Helper()
	f.ok(err)
	for batch, err := range rows.All() {
		f.ok(err)
		batches = append(batches, batch)
	}
	return batches
}

type parcel struct {
	ID      int64
	Version int64
	Depot   table.Opt[int64]
}

func parcelSpec(t *testing.T, change func(*table.Spec)) table.Spec {
	schema, err := table.SchemaOf[parcel]()
	if err != nil {
		t.Fatal(err)
	}
	spec := table.Spec{Schema: schema, Key: []string{schema.Field(0).Name}, OrderBy: schema.Field(1).Name}
	if change != nil {
		change(&spec)
	}
	return spec
}

// parcels returns a batch of so many rows, with the ids that a function gives.
func parcels(rows int, version int64, id func(row int) int64) arrow.RecordBatch {
	all := make([]parcel, rows)
	for row := range all {
		key := id(row)
		all[row] = parcel{key, version, table.Set(key % 3)}
	}
	reader := table.Structs(all)
	reader.Next()
	return reader.RecordBatch()
}

func idsFrom(first, step int64) func(int) int64 {
	return func(row int) int64 { return first + step*int64(row) }
}

// holds checks the table's files, and how many rows it has of each version.
func (f *fleet) holds(byVersion ...int) {
	f.Helper()
	s, got := f.snapshot(), make([]int, len(byVersion))
	f.ok(s.Verify(f.ctx))
	for p, err := range table.Scan[parcel](f.ctx, s, nil) {
		f.ok(err)
		got[p.Version]++
	}
	if !slices.Equal(got, byVersion) {
		f.Fatalf("the rows by version are %v, want %v", got, byVersion)
	}
}
