package main

import (
	"fmt"
	"os"
	"runtime"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarn-table/tarn/bench/workload"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
	"github.com/tarn-table/tarn/table"
)

type benchmark struct {
	name  string
	core  bool
	about string
	run   func(*suite) []figure
}

var benchmarks = []benchmark{
	{"load", true, "a first load, index included", (*suite).load},
	{"upsert", true, "the upsert of a batch, with its durable commit", (*suite).upsert},
	{"scan", true, "a scan when compacted, and with 5 batches unmerged", (*suite).scan},
	{"index-size", true, "the record index's bytes for each key", (*suite).indexSize},
	{"memory", true, "peak resident memory against the budget", (*suite).memory},
	{"bucket", false, "an upsert with the bucket index", (*suite).bucketUpsert},
	{"bloom", false, "an upsert of recent, time-ordered keys with the bloom index", (*suite).bloomUpsert},
	{"partial", false, "a two-column put into 100 columns, at a tenth of the rows", (*suite).partial},
	{"structs", false, "Go structs against Arrow as the input", (*suite).structs},
	{"cow", false, "a copy-on-write upsert", (*suite).copyOnWrite},
	{"partitions", false, "an upsert into 1,000 partitions", (*suite).partitions},
	{"choose-index", false, "each index with random and with time-ordered keys", (*suite).chooseIndex},
	{"choose-type", false, "merge-on-read against copy-on-write", (*suite).chooseType},
	{"changes", false, "the changes of one batch", (*suite).changes},
	{"get", false, "a warm point get of a whole row", (*suite).get},
	{"commit", false, "a one-row commit", (*suite).commit},
	{"history", false, "committing and opening after 100,000 commits", (*suite).history},
	{"pruning", false, "the bytes that a filter on a clustered column reads", (*suite).pruning},
	{"compact", false, "a full compaction, and the fold of one batch", (*suite).compaction},
	{"scan-folded", false, "a scan of folded slices", (*suite).scanFolded},
	{"sustained", false, "300 batches with default maintenance", (*suite).sustained},
	{"requests", false, "the requests made of an object store", (*suite).requests},
	{"latency", false, "a commit and a scan with 20 ms added to each request", (*suite).latency},
	{"growth", false, "the same upsert and change query at ten times the rows", (*suite).growth},
}

func runTargets(s *session, args []string) {
	rows := s.countFlag("rows", 10e6, "the `number` of rows in the table; a batch has a hundredth")
	list := s.flags.Bool("list", false, "list the benchmarks")
	defer s.start(args)()
	if *list {
		for _, b := range benchmarks {
			fmt.Fprintf(s.out, "%-14s %-5s %s\n", b.name, map[bool]string{true: "core"}[b.core], b.about)
		}
		return
	}
	if *rows < 1000 {
		abortf("-rows must be at least 1000")
	}
	chosen := chooseBenchmarks(s.flags.Args())
	suite := &suite{
		session:   s,
		reference: layout{workload.Reference, *rows, table.RecordIndex, table.MergeOnRead},
		batch:     workload.Mix{Op: workload.Upsert, Pick: workload.Uniform, Rows: *rows / 100},
		kept:      map[string]any{},
	}
	s.printRow(figureHeader)
	for _, b := range chosen {
		s.measure(b.name, *rows, func() []figure {
			defer suite.cleanUp()
			return b.run(suite)
		})
	}
}

func chooseBenchmarks(names []string) (chosen []benchmark) {
	if len(names) == 0 {
		names = []string{"core"}
	}
	for _, name := range names {
		before := len(chosen)
		for _, b := range benchmarks {
			if name == b.name || name == "all" || name == "core" && b.core {
				chosen = append(chosen, b)
			}
		}
		if len(chosen) == before {
			abortf("no benchmark is named %q; -list shows them, and flags go before names", name)
		}
	}
	return chosen
}

// suite runs the benchmarks of the speed targets. Each table is loaded once, and
// every benchmark gets its own copy of it, so none sees another's writes.
type suite struct {
	*session
	reference layout
	batch     workload.Mix
	kept      map[string]any
	cleanups  []func()
}

// once keeps a result for the rest of the run.
func once[T any](s *suite, key []any, compute func() T) T {
	name := fmt.Sprint(key)
	if _, ok := s.kept[name]; !ok {
		s.kept[name] = compute()
	}
	return s.kept[name].(T)
}

func (s *suite) cleanUp() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
	s.cleanups = nil
	runtime.GC()
}

// folder returns an empty folder that lasts until the benchmark ends.
func (s *suite) folder() string {
	dir := must(os.MkdirTemp(s.scratch, "work-"))
	s.cleanups = append(s.cleanups, func() { os.RemoveAll(dir) })
	return dir
}

// loadInto creates a table, and returns the seconds of its first write.
func (s *suite) loadInto(dir string, l layout, rows array.RecordReader) float64 {
	t := must(table.Create(s.ctx, dir, l.spec(), nil))
	defer t.Close(s.ctx)
	return timedTarn(func() { must(t.Upsert(s.ctx, rows, nil)) })
}

// pristine is a table just after its load.
type pristine struct {
	dir     string
	seconds float64
}

// loaded loads a table from rows in memory, so that its time is Tarn's alone.
func (s *suite) loaded(l layout) pristine {
	return once(s, []any{"loaded", l}, func() pristine {
		dir := must(os.MkdirTemp(s.scratch, "loaded-"))
		defer runtime.GC()
		return pristine{dir, s.loadInto(dir, l, readerOf(l.shape.Chunks(0, l.rows)...))}
	})
}

// manual keeps the logs as they were written, for benchmarks of a given state.
var manual = &table.Options{Maintenance: table.Manual}

// fresh opens a new copy of a loaded table.
func (s *suite) fresh(l layout, options *table.Options) *subject {
	dir := s.folder()
	linkFolder(dir, s.loaded(l).dir)
	settle(dir)
	readFiles(dir, fileSizes(dir)) // The system may have dropped them since the load.
	return s.open(dir, l, workload.NewModel(l.shape, l.rows), options)
}

func (s *suite) open(dir string, l layout, model *workload.Model, options *table.Options) *subject {
	loaded := once(s, []any{"digest", l.shape, l.rows}, func() workload.Digest { return l.shape.Loaded(l.rows) })
	t := &subject{Table: must(table.Open(s.ctx, dir, options)), ctx: s.ctx, dir: dir, model: model, loaded: loaded}
	s.cleanups = append(s.cleanups, t.abandon)
	return t
}

// openInBucket opens a table with a cache folder that starts empty.
func (s *suite) openInBucket(bucket *storagetest.Bucket, model *workload.Model, options table.Options) *subject {
	options.Bucket, options.CacheDir = bucket.Bucket, s.folder()
	return s.open(inBucket, s.reference, model, &options)
}

// plainTable returns the baselines for the reference table's rows.
func (s *suite) plainTable() plainTimes {
	return once(s, []any{"plain table"}, func() plainTimes {
		defer runtime.GC()
		return s.timePlain(s.reference.shape.Chunks(0, s.reference.rows)...)
	})
}

// plainBatch returns the baselines for a table's first batch.
func (s *suite) plainBatch(l layout, mix workload.Mix) plainTimes {
	return once(s, []any{"plain batch", l.shape, mix}, func() plainTimes { return s.timePlain(firstBatch(l, mix)) })
}

func firstBatch(l layout, mix workload.Mix) arrow.RecordBatch {
	return l.shape.Rows(workload.Choose(mix, l.rows, 1), 1)
}
