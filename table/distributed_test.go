package table_test

import (
	"errors"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/internal/storage/storagetest"
	"github.com/tarn-table/tarn/table"
)

func TestPlannedWriteRunsAgainOnlyTheTasksMadeWrong(t *testing.T) {
	for _, c := range []struct {
		name   string
		winner arrow.RecordBatch
		rerun  int64
		want   []int
	}{
		{"an update of one of its keys", parcels(1, 2, idsFrom(0, 1)), 0, []int{0, 799, 1}},
		{"an insert among its keys", parcels(1, 2, idsFrom(1, 1)), 0, []int{0, 800, 1}},
		{"an insert of one of its keys", parcels(1, 2, idsFrom(2, 1)), 1, []int{0, 799, 1}},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFleet(t, parcelSpec(t, nil), 1)
			_, err := f.coordinator.Upsert(f.ctx, table.Batches(parcels(400, 0, idsFrom(0, 4))), nil)
			f.ok(err)
			batch := parcels(800, 1, idsFrom(0, 2))
			plan := f.plan(table.WritePlanOptions{Tasks: 8}, batch)
			results := f.run(plan)
			_, err = f.worker().Upsert(f.ctx, table.Batches(c.winner), nil)
			f.ok(err)
			if commit := f.commit(plan, results, nil); commit.Puts != 800 || commit.ID != plan.ID() || f.rerun.Load() != c.rerun {
				t.Errorf("%+v ran %d tasks again, want %d", commit, f.rerun.Load(), c.rerun)
			}
			f.holds(c.want...)
		})
	}
}

func TestRacingCoordinatorsCommitOnce(t *testing.T) {
	f := newFleet(t, parcelSpec(t, nil), 1)
	batch := parcels(100, 0, idsFrom(0, 1))
	opts := table.WritePlanOptions{PlanOptions: table.PlanOptions{Token: "job"}, Tasks: 4}
	first, second := f.plan(opts, batch), f.plan(opts, batch)
	results := map[*table.WritePlan][]table.WriteResult{first: f.run(first), second: f.run(second)}
	var wait sync.WaitGroup
	commits, failures := make([]table.Commit, 4), make([]error, 4)
	for i, plan := range []*table.WritePlan{first, first, second, second} {
		coordinator := f.open(f.store, 64<<20)
		wait.Go(func() { commits[i], failures[i] = coordinator.CommitWrite(f.ctx, plan, results[plan], nil) })
	}
	wait.Wait()
	f.ok(errors.Join(failures...))

	// A plan made afterwards, when cleaning has passed the commit, finds it too.
	late := f.plan(opts, batch)
	f.clean()
	commits = append(commits, f.commit(late, f.run(late), &table.WriteCommitOptions{Since: table.Set[int64](0)}))
	f.clean()
	commits = append(commits, f.commit(first, results[first], nil))
	for _, commit := range commits {
		if commit.Number != commits[0].Number || commit.Skipped {
			t.Fatalf("got the commits %+v", commits)
		}
	}
	if pins := f.snapshot().Pins(); len(pins) > 0 {
		t.Errorf("pins are left: %v", pins)
	}
	f.holds(100)
}

func (f *fleet) clean() {
	f.Helper()
	_, err := f.coordinator.Transact(f.ctx, func(tx *table.Tx) error { return tx.Advance(table.Progress{Source: "clock", Watermark: time.Now()}) })
	f.ok(err)
	_, err = f.coordinator.Clean(f.ctx, &table.CleanOptions{Retain: table.Retention{Commits: 1}})
	f.ok(err)
}

func (f *fleet) dataFiles() int {
	return len(slices.DeleteFunc(f.store.Names(), func(name string) bool { return !strings.HasSuffix(name, ".parquet") }))
}

func TestLeftoversOfPlansAreRemoved(t *testing.T) {
	f := newFleet(t, parcelSpec(t, nil), 1)
	// Partial puts of new keys have their input staged.
	reader := table.Structs([]parcel{{ID: 1}, {ID: 2}})
	reader.Next()
	batch := reader.RecordBatch()
	plan, abandoned := f.plan(table.WritePlanOptions{Tasks: 2}, batch), f.plan(table.WritePlanOptions{Tasks: 2}, batch)
	results := slices.Concat(f.run(plan), f.run(plan))
	f.run(plan) // its results are lost
	f.run(abandoned)
	if f.clean(); f.dataFiles() != 16 {
		t.Fatalf("under the plans' pins, cleaning left %d files of 16", f.dataFiles())
	}
	if f.commit(plan, results, nil); f.dataFiles() != 10 {
		t.Fatalf("the commit left %d files, want its own 2 and the 8 that it knows nothing of", f.dataFiles())
	}
	f.ok(f.worker().AbandonWrite(f.ctx, abandoned))
	if f.clean(); f.dataFiles() != 2 {
		t.Fatalf("cleaning left %v", f.store.Names())
	}
	f.holds(2)
}

func TestUnpinnedPlanCannotCommitAfterCleaning(t *testing.T) {
	f := newFleet(t, parcelSpec(t, nil), 1)
	batch := parcels(10, 0, idsFrom(0, 1))
	plan := f.plan(table.WritePlanOptions{PlanOptions: table.PlanOptions{PinTTL: -1}}, batch)
	results := f.run(plan)
	f.clean()
	if _, err := f.coordinator.CommitWrite(f.ctx, plan, results, nil); !errors.Is(err, table.ErrExpired) {
		t.Fatalf("got %v, want ErrExpired", err)
	}
	f.holds(0)
}

func TestPlannedStepsSurviveEachFailedRequest(t *testing.T) {
	batch := parcels(40, 1, idsFrom(0, 1))
	for n, failed := int64(1), true; failed; n++ {
		for _, failure := range []error{storagetest.ErrInjected, storagetest.LoseReply(storagetest.ErrInjected)} {
			f := newFleet(t, parcelSpec(t, func(s *table.Spec) { s.Type = table.CopyOnWrite }), 1)
			var left atomic.Int64
			flaky := f.open(storagetest.Intercept(f.store, func(storagetest.Call) error {
				if left.Add(-1) == 0 {
					return failure
				}
				return nil
			}), 64<<20)
			plan := f.plan(table.WritePlanOptions{Tasks: 2}, batch)
			_, err := f.coordinator.Upsert(f.ctx, table.Batches(parcels(1, 2, idsFrom(0, 1))), nil)
			f.ok(err)
			left.Store(n)
			var results []table.WriteResult
			for _, pieces := range f.split(plan) {
				result, err := flaky.RunWrite(f.ctx, slices.Values(pieces))
				if err != nil {
					result, err = flaky.RunWrite(f.ctx, slices.Values(pieces))
				}
				f.ok(err)
				results = append(results, result)
			}
			first, err := flaky.CommitWrite(f.ctx, plan, results, nil)
			if second := f.commit(plan, results, nil); second.Number != 3 || err == nil && first.Number != 3 {
				t.Fatalf("with request %d failed, the commits are %+v and %+v", n, first, second)
			}
			f.holds(0, 39, 1)
			failed = left.Load() <= 0
		}
	}
}

func TestPlannedWriteCarriesProgress(t *testing.T) {
	f := newFleet(t, parcelSpec(t, nil), 1)
	at := time.Unix(1e9, 0)
	opts := &table.WriteCommitOptions{Progress: []table.Progress{{Source: "a", Offset: table.Set[int64](7), Watermark: at}}}
	for version := range int64(2) {
		batch := parcels(10, version, idsFrom(0, 1))
		plan := f.plan(table.WritePlanOptions{Tasks: 3}, batch)
		if commit := f.commit(plan, f.run(plan), opts); commit.Skipped != (version == 1) {
			t.Errorf("write %d gave %+v", version, commit)
		}
	}
	if s := f.snapshot(); s.Source("a").Offset != table.Set[int64](7) || !s.Watermark().Equal(at) || len(s.Pins()) > 0 {
		t.Errorf("got the sources %v and pins %v", s.Sources(), s.Pins())
	}
	f.holds(10, 0)
}

func TestTasksShareSkewedInputEvenly(t *testing.T) {
	f := newFleet(t, parcelSpec(t, nil), 1)
	var batches []arrow.RecordBatch
	for range 16 {
		batches = append(batches, parcels(8000, 0, func(int) int64 { return int64(math.Pow(1e9, f.rand.Float64())) }))
	}
	plan := f.plan(table.WritePlanOptions{Tasks: 16}, batches...)
	var most, all int64
	for _, result := range f.run(plan) {
		most, all = max(most, result.Rows()), all+result.Rows()
	}
	if plan.Tasks() != 16 || most*16 > all*5/4 {
		t.Errorf("the busiest of %d tasks has %d rows of %d", plan.Tasks(), most, all)
	}
}

func TestBucketsAreDealtEvenlyAndOpenedOnce(t *testing.T) {
	f := newFleet(t, parcelSpec(t, func(s *table.Spec) {
		s.Index, s.Buckets, s.KeyScope = table.BucketIndex, 7, table.PartitionScope
		s.PartitionBy = []table.Partitioning{{Column: s.Schema.Field(2).Name}}
	}), 1)
	batch := parcels(3000, 0, idsFrom(0, 1))
	plan := f.plan(table.WritePlanOptions{Tasks: 4}, batch)
	dealt := make([]int, plan.Tasks())
	for _, partition := range overWireAs[struct{ Partitions []struct{ Owners []int } }](f, plan).Partitions {
		for _, task := range partition.Owners {
			dealt[task]++
		}
	}
	if slices.Sort(dealt); !slices.Equal(dealt, []int{5, 5, 5, 6}) {
		t.Errorf("the tasks have %v buckets", dealt)
	}
	f.commit(plan, f.run(plan), nil)
	if info := f.snapshot().Info(); info.Groups != 21 || f.rerun.Load() > 0 {
		t.Errorf("got %d groups, and %d tasks ran again", info.Groups, f.rerun.Load())
	}
	f.holds(3000)
}

func TestTasksNeitherScatterNorOverfillGroups(t *testing.T) {
	const rowsInGroup = 1000
	f := newFleet(t, parcelSpec(t, func(s *table.Spec) { s.GroupBytes = 24 * rowsInGroup }), 1)
	rows := 0
	for i, more := range []int{100, 100, 3000, 100, 30000} {
		batch := parcels(more, 0, idsFrom(int64(i), 8))
		plan := f.plan(table.WritePlanOptions{Tasks: 16}, batch)
		f.commit(plan, f.run(plan), nil)
		rows += int(batch.NumRows())
		export, err := f.coordinator.Export(f.ctx, "sizes")
		f.ok(err)
		for _, file := range export.Files {
			if file.Rows > rowsInGroup*3/2 {
				t.Errorf("after write %d a file has %d rows", i, file.Rows)
			}
		}
		if groups := f.snapshot().Info().Groups; groups > 2*rows/rowsInGroup+1 || f.rerun.Load() > 0 {
			t.Errorf("%d rows lie in %d groups, and %d tasks ran again", rows, groups, f.rerun.Load())
		}
	}
	f.holds(rows)
}

func TestTaskBeyondItsBudgetKeepsTheOrderOfRanks(t *testing.T) {
	f := newFleet(t, parcelSpec(t, func(s *table.Spec) { s.OrderBy = "" }), 1)
	f.workers = f.workers[1:]
	var batches []arrow.RecordBatch
	for version := range int64(4) {
		batches = append(batches, parcels(20000-1000*int(version), version, idsFrom(0, 1)))
	}
	plan := f.plan(table.WritePlanOptions{Tasks: 1}, batches...)
	results := f.run(plan)
	_, err := f.coordinator.Upsert(f.ctx, table.Batches(parcels(20000, 0, idsFrom(10000, 1))), nil)
	f.ok(err)
	_, err = f.worker().CommitWrite(f.ctx, plan, results, nil)
	f.ok(err)
	f.holds(11000, 1000, 1000, 17000)
}

func TestWorkersDoACopyOnWriteTablesCompaction(t *testing.T) {
	f := newFleet(t, parcelSpec(t, func(s *table.Spec) { s.Type, s.GroupBytes = table.CopyOnWrite, 4000 }), 1)
	var written atomic.Int64
	f.coordinator = f.open(storagetest.Intercept(f.store, func(c storagetest.Call) error {
		if strings.HasSuffix(c.Name, ".parquet") && c.Kind == storagetest.Create {
			written.Add(1)
		}
		return nil
	}), 64<<20)
	for version := range int64(2) {
		batch := parcels(1000, version, idsFrom(0, 1))
		plan := f.plan(table.WritePlanOptions{Tasks: 4}, batch)
		results := f.run(plan)
		tasks, err := f.coordinator.PlanRewrite(f.ctx, plan, results)
		f.ok(err)
		f.commit(plan, results, &table.WriteCommitOptions{Rewritten: f.compact(tasks)})
	}
	if info := f.snapshot().Info(); info.Logs > 0 || written.Load() > 0 {
		t.Errorf("%d logs are left, and the coordinator wrote %d files", info.Logs, written.Load())
	}
	f.holds(0, 1000)
}

func TestPlannedStepsRefuseWhatIsNotTheirs(t *testing.T) {
	f, strangers := newFleet(t, parcelSpec(t, nil), 1), newFleet(t, parcelSpec(t, nil), 1)
	stranger := strangers.coordinator
	batch := parcels(100, 0, idsFrom(0, 1))
	plan, other := f.plan(table.WritePlanOptions{Tasks: 2}, batch), f.plan(table.WritePlanOptions{Tasks: 2}, batch)
	pieces, results := f.split(plan), f.run(plan)
	damaged := slices.Clone(pieces[0][1])
	damaged[len(damaged)/2]++
	run := func(t *table.Table, pieces ...[]byte) error {
		_, err := t.RunWrite(f.ctx, slices.Values(pieces))
		return err
	}
	split := func(piece []byte) error {
		return f.worker().SplitWrite(f.ctx, plan, piece, func(int, []byte) error { return nil })
	}
	_, foreign := strangers.prepare(table.InputOptions{}, batch)
	commit := func(plan *table.WritePlan, results ...table.WriteResult) error {
		_, err := f.coordinator.CommitWrite(f.ctx, plan, results, nil)
		return err
	}
	starved, err := f.worker().RunWrite(f.ctx, slices.Values(pieces[0][:1]))
	f.ok(err)
	_, compactionErr := stranger.RunCompaction(f.ctx, table.CompactionTask{})
	_, changesErr := stranger.RunChanges(f.ctx, table.ChangeTask{})
	for name, err := range map[string]error{
		"another table":             run(stranger, pieces[0]...),
		"no brief":                  run(f.worker(), pieces[0][1:]...),
		"another task's piece":      run(f.worker(), pieces[1][0], pieces[0][1]),
		"another plan's piece":      run(f.worker(), f.split(other)[0][0], pieces[0][1]),
		"a piece that is not split": run(f.worker(), pieces[0][0], f.prepared[plan][0]),
		"a damaged piece":           run(f.worker(), pieces[0][0], damaged),
		"splitting twice":           split(pieces[0][1]),
		"splitting another table's": split(foreign[0]),
		"splitting nothing":         split(nil),
		"a missing result":          commit(plan, results[0], results[0]),
		"another plan's results":    commit(other, results...),
		"runs on different input":   commit(plan, results[0], results[1], starved),
		"an empty plan":             commit(new(table.WritePlan)),
		"an empty compaction":       compactionErr,
		"an empty change query":     changesErr,
	} {
		if !errors.As(err, new(*table.InputError)) {
			t.Errorf("%s: got %v, want an InputError", name, err)
		}
	}
	f.commit(plan, results, nil)
	f.holds(100)
}
