package tarnbeam

import (
	"cmp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/window"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/window/trigger"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/testing/teststream"

	"github.com/tarn-table/tarn/compaction"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
	"github.com/tarn-table/tarn/table"
)

func init() {
	beam.RegisterFunction(batchAtOffset)
	beam.RegisterFunction(emptyBatch)
	beam.RegisterFunction(foldAll)
}

// Prism fails a job with its first failed bundle, so the retry is of the whole job.
func TestFailedJobChangesNothingAndItsRetryCommitsOnce(t *testing.T) {
	for _, c := range []struct {
		stage, file string
		// passed is how many such files are written before the failures begin.
		passed int64
	}{
		{"task", ".parquet", 2}, {"index", ".sst", 1}, {"rewrite", "data/", 0}, {"commit", ".commit", 1},
	} {
		t.Run(c.stage, func(t *testing.T) {
			f := newParcelFixture(t, table.CopyOnWrite)
			_, err := f.table.Upsert(f.ctx, table.Batches(parcels(0, 50, 0)), nil)
			f.must(err)
			p := f.pipeline(f.upserting(f.inOrder(parcels(0, 100, 1), parcels(90, 100, 2)), &WriteOptions{Tasks: 4}))
			var seen atomic.Int64
			bucket.SetHook(func(method, key string) error {
				if method == "PUT" && strings.Contains(key, c.file) && seen.Add(1) > c.passed {
					return storagetest.ErrInjected
				}
				return nil
			})
			if _, err := attempt[table.Commit](f, p); err == nil {
				t.Fatal("the job did not fail")
			}
			bucket.SetHook(nil)
			f.equal("rows after the failure", f.rounds(), map[int64]int{0: 50})

			first, err := attempt[table.Commit](f, p)
			f.must(err)
			second, err := attempt[table.Commit](f, p)
			f.must(err)
			f.equal("the commit of a third run", second[0].Number, first[0].Number)
			f.equal("rows", f.rounds(), map[int64]int{1: 90, 2: 10})
			f.equal("upserts", f.upserts(), 2)
			f.checkNoLeftovers()
		})
	}
}

func (f fixture) checkNoLeftovers() {
	f.Helper()
	f.equal("pins", len(f.snapshot().Pins()), 0)
	_, err := f.table.Clean(f.ctx, &table.CleanOptions{Retain: table.Retention{Commits: 1}})
	f.must(err)
	info := f.snapshot().Info()
	files := slices.DeleteFunc(bucket.Objects.Names(), func(name string) bool { return !strings.HasSuffix(name, ".parquet") })
	f.equal("files after cleaning", len(files), info.Bases+info.Folds+info.Logs)
}

func TestDuplicatedAndAbandonedBundlesChangeNothing(t *testing.T) {
	f := newParcelFixture(t, table.CopyOnWrite)
	commits := execute[table.Commit](f, func(s beam.Scope) (beam.PCollection, error) {
		batches := beam.CreateList(s, f.inOrder(parcels(0, 100, 1), parcels(90, 100, 2)))
		w, err := newWriter(f.ctx, f.table, batches, &WriteOptions{Tasks: 4}, false)
		if err != nil {
			return beam.PCollection{}, err
		}
		var commits []beam.PCollection
		for range 2 {
			summaries, prepared, _ := beam.ParDo3(s, &prepareFn{Job: w.job}, batches)
			plans, briefs := w.plan(s, summaries)
			pieces := w.split(s, prepared, plans)
			w.run(s, briefs, pieces) // abandoned
			results := beam.Flatten(s, w.run(s, briefs, pieces), w.run(s, briefs, pieces))
			first, second := w.rewrite(s, plans, results), w.rewrite(s, plans, results)
			commits = append(commits, w.commit(s, plans, results, first, second), w.commit(s, plans, results, first, second))
		}
		return beam.Flatten(s, commits...), nil
	})
	f.equal("commit calls", len(commits), 4)
	for _, commit := range commits {
		f.equal("commit", []int64{commit.Number, commit.Puts}, []int64{commits[0].Number, 110})
	}
	f.equal("rows", f.rounds(), map[int64]int{1: 90, 2: 10})
	f.equal("upserts", f.upserts(), 1)
	f.checkNoLeftovers()
}

func TestTiesHaveOneOrder(t *testing.T) {
	var outcomes []map[int64]int
	for _, tasks := range []int{1, 5} {
		f := newParcelFixture(t, table.MergeOnRead)
		batches := f.inOrder(parcels(0, 10, 1), parcels(0, 20, 2), parcels(0, 30, 3), parcels(0, 30, 4))
		for i := range batches {
			batches[i].Sequence = 0
		}
		batches[3].Sequence, batches[2].Offset = 1, 1
		if tasks > 1 {
			slices.Reverse(batches)
		}
		execute[table.Commit](f, f.upserting(batches, &WriteOptions{Tasks: tasks}))
		rounds := f.rounds()
		f.equal("rows by sequence, offset and hash", []int{rounds[1], rounds[2], max(rounds[3], rounds[4])}, []int{10, 10, 10})
		outcomes = append(outcomes, rounds)
		f.equal("rows in another arrangement", rounds, outcomes[0])
	}
}

// batchAtOffset overwrites the first ten keys, and adds one of its own.
func batchAtOffset(offset int64) (Batch, error) {
	b, err := NewBatch(parcels(0, 10+offset, offset))
	b.Source, b.Offset = []string{"even", "odd"}[offset%2], offset
	return b, err
}

func emptyBatch(int64) Batch { return Batch{} }

func foldAll() compaction.Strategy { return compaction.All(compaction.Fold) }

func TestEachWindowOfAStreamIsOneCommitInOrder(t *testing.T) {
	f := newParcelFixture(t, table.MergeOnRead)
	stream := teststream.NewConfig()
	f.must(cmp.Or(
		stream.AddElements(100, int64(1), int64(2)),
		stream.AdvanceWatermark(1000),
		// These three windows close together.
		stream.AddElements(3500, int64(7)),
		stream.AddElements(2500, int64(5)),
		stream.AddElements(1500, int64(4), int64(3)),
		stream.AdvanceWatermark(5000),
		stream.AdvanceWatermarkToInfinity(),
	))
	p := f.pipeline(func(s beam.Scope) (beam.PCollection, error) {
		batches := beam.WindowInto(s, window.NewFixedWindows(time.Second), beam.ParDo(s, batchAtOffset, teststream.Create(s, stream)))
		written, err := Upsert(f.ctx, s, f.table, batches, &WriteOptions{Tasks: 2, Watermark: true})
		if err == nil {
			_, err = Compact(f.ctx, s, f.table, &CompactOptions{Strategy: foldAll, After: beam.WindowInto(s, window.NewFixedWindows(time.Minute), written.Commits)})
		}
		return written.Commits, err
	})
	// The second run is a runner going back to the start.
	for range 2 {
		commits, err := attempt[table.Commit](f, p)
		f.must(err)
		slices.SortFunc(commits, func(a, b table.Commit) int { return cmp.Compare(a.Number, b.Number) })
		var got [][4]int64
		for _, commit := range commits {
			s, err := f.table.Snapshot(f.ctx, &table.SnapshotOptions{Commit: table.Set(commit.Number)})
			f.must(err)
			even, _ := s.Source("even").Offset.Get()
			odd, _ := s.Source("odd").Offset.Get()
			got = append(got, [4]int64{commit.Puts, even, odd, s.Watermark().UnixMilli()})
		}
		f.equal("puts, offsets and watermark", got, [][4]int64{{23, 2, 1, 1000}, {27, 4, 3, 2000}, {15, 4, 5, 3000}, {17, 4, 7, 4000}})
		f.equal("rows", f.rounds(), map[int64]int{7: 17})
		f.equal("upserts", f.upserts(), 4)
		f.equal("logs", f.snapshot().Info().Logs, 0)
	}
}

func TestEmptyBatchMovesTheWatermarkOfAnIdleStream(t *testing.T) {
	f := newParcelFixture(t, table.MergeOnRead)
	stream := teststream.NewConfig()
	f.must(cmp.Or(stream.AddElements(2500, int64(0)), stream.AdvanceWatermarkToInfinity()))
	commits := execute[table.Commit](f, func(s beam.Scope) (beam.PCollection, error) {
		batches := beam.WindowInto(s, window.NewFixedWindows(time.Second), beam.ParDo(s, emptyBatch, teststream.Create(s, stream)))
		written, err := Upsert(f.ctx, s, f.table, batches, &WriteOptions{Tasks: 4, Watermark: true, Sources: []string{"idle"}})
		return written.Commits, err
	})
	f.equal("commits", len(commits), 1)
	f.equal("watermark", f.snapshot().Watermark().UnixMilli(), int64(3000))
}

func TestProgressOfBoundedInput(t *testing.T) {
	f := newParcelFixture(t, table.MergeOnRead)
	at := func(offset int64) *WriteOptions {
		return &WriteOptions{Progress: []table.Progress{{Source: "files", Offset: table.Set(offset)}}}
	}
	execute[table.Commit](f, f.upserting(nil, &WriteOptions{Tasks: 4, Progress: at(1).Progress}))
	execute[table.Commit](f, f.upserting(f.inOrder(parcels(0, 5, 2)), at(2)))
	f.equal("skipped", execute[table.Commit](f, f.upserting(f.inOrder(parcels(0, 5, 3)), at(2)))[0].Skipped, true)
	f.equal("rows", f.rounds(), map[int64]int{2: 5})
	f.equal("upserts", f.upserts(), 2)
}

func TestBadRows(t *testing.T) {
	f := newParcelFixture(t, table.MergeOnRead)
	batches := f.inOrder(batchOf(parcel{table.Set[int64](1), 1}, parcel{table.Null[int64](), 2}))
	for reason, input := range map[string][]Batch{"row 2": batches, "not an Arrow IPC stream": {{Arrow: []byte("rows")}}} {
		if _, err := attempt[table.Commit](f, f.pipeline(f.upserting(input, nil))); err == nil || !strings.Contains(err.Error(), reason) {
			t.Fatalf("got %v, want %q", err, reason)
		}
	}
	f.equal("the newest commit", f.snapshot().Number(), int64(0))
	rejected := execute[Rejected](f, func(s beam.Scope) (beam.PCollection, error) {
		written, err := Upsert(f.ctx, s, f.table, beam.CreateList(s, batches), &WriteOptions{KeepRejected: true})
		return written.Rejected, err
	})
	f.equal("rejected", len(rejected), 1)
	f.equal("its column", rejected[0].Column, f.snapshot().KeyColumns()[0])
	f.equal("its round", f.decode([]Batch{rejected[0].Row})[0].Column(1).ValueStr(0), "2")
	f.equal("rows", f.rounds(), map[int64]int{1: 1})
}

func TestUnfitCollectionsAreRefused(t *testing.T) {
	f := newParcelFixture(t, table.MergeOnRead)
	_, s := beam.NewPipelineWithRoot()
	batches, fixed := beam.Create(s, Batch{}), window.NewFixedWindows(time.Second)
	stream := teststream.NewConfig()
	f.must(stream.AddElements(0, int64(1)))
	for name, c := range map[string]struct {
		input beam.PCollection
		opts  *WriteOptions
	}{
		"other elements":            {beam.Create(s, 1), nil},
		"sessions":                  {beam.WindowInto(s, window.NewSessions(time.Second), batches), nil},
		"a trigger":                 {beam.WindowInto(s, fixed, batches, beam.Trigger(trigger.Always())), nil},
		"lateness":                  {beam.WindowInto(s, fixed, batches, beam.AllowedLateness(time.Second)), nil},
		"unbounded with no windows": {beam.ParDo(s, batchAtOffset, teststream.Create(s, stream)), nil},
		"watermark with no windows": {batches, &WriteOptions{Watermark: true}},
		"progress with windows":     {beam.WindowInto(s, fixed, batches), &WriteOptions{Progress: []table.Progress{{}}}},
	} {
		if _, err := Upsert(f.ctx, s, f.table, c.input, c.opts); err == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}
