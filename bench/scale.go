package main

import (
	"cmp"
	"os"
	"runtime/debug"
	"slices"

	"github.com/tarn-table/tarn/bench/workload"
	"github.com/tarn-table/tarn/table"
)

// residentLimitMiB bounds the memory of a whole large run.
const residentLimitMiB = 4096

// largeRun is one of the runs of the scale subcommand, with its default sizes.
type largeRun struct {
	keys          workload.Keys
	index         string
	rows, updates int64
	measure       func(*largeTable)
}

var largeRuns = map[string]largeRun{
	"record": {workload.Gapped, table.RecordIndex, 10e9, 10e6, func(t *largeTable) { t.coldUpsert(table.RecordIndex) }},
	"uuid": {workload.UUID, table.RecordIndex, 300e6, 10e6, func(t *largeTable) {
		t.coldUpsert(table.RecordIndex)
		t.coldUpsert(table.BloomIndex)
	}},
	"capture": {workload.Gapped, table.BucketIndex, 10e9, 100e6, (*largeTable).capture},
}

// scaleOptions are the flags of the scale subcommand.
type scaleOptions struct {
	rows, updates, commits, commitBytes, budget *int64
	keep                                        *bool
}

func runScale(s *session, args []string) {
	options := scaleOptions{
		rows:        s.countFlag("rows", 0, "the `number` of rows (default 10B, and 300M for uuid)"),
		updates:     s.countFlag("updates", 0, "the `number` of rows to update (default 10M, and 100M for capture; at most a tenth of the rows)"),
		commits:     s.countFlag("commits", 144, "the `number` of commits of change capture"),
		commitBytes: s.countFlag("commit-bytes", 250e6, "the `bytes` of memory that each commit of the load takes; over a quarter of the budget spills"),
		budget:      s.countFlag("budget", defaultBudgetMiB, "the memory budget in `MiB`"),
		keep:        s.flags.Bool("keep", false, "keep the table, so that the next run measures again without loading"),
	}
	defer s.start(args)()
	if s.flags.NArg() == 0 || slices.ContainsFunc(s.flags.Args(), func(name string) bool { return largeRuns[name].measure == nil }) {
		abortf("name one or more of record, uuid and capture, after the flags")
	}
	if *options.rows != 0 && *options.rows < 10_000 || *options.commits > 10_000 {
		abortf("scale takes at least 10k rows, and at most 10k commits")
	}
	for _, name := range s.flags.Args() {
		run := largeRuns[name]
		run.rows = cmp.Or(*options.rows, run.rows)
		run.updates = min(cmp.Or(*options.updates, run.updates), run.rows/10)
		s.measure("scale-"+name, run.rows, func() []figure { return s.runLarge(name, run, options) })
	}
}

func (s *session) runLarge(name string, run largeRun, options scaleOptions) []figure {
	t := s.openLarge(name, run, options)
	defer func() { t.abandon() }()
	t.load()
	run.measure(t)
	t.verify()
	t.save()
	rows, notes := float64(run.rows), t.notes
	figures := slices.Concat([]figure{
		seconds("load, with generating and maintenance", notes.LoadSeconds),
		measured("load rate", rows/notes.LoadSeconds/1e6, "M rows/s"),
		measured("size, index included", float64(notes.LoadedBytes)/rows, "B/row"),
	}, notes.Figures, []figure{mebibytes("peak resident memory throughout", notes.PeakBytes).atMost(residentLimitMiB)})

	t.notes.Figures, t.notes.Commits, t.notes.CaptureSeconds = nil, nil, 0
	t.save()
	if check(t.Close(t.ctx)); !*options.keep {
		check(os.RemoveAll(t.folder))
	}
	return figures
}

// coldUpsert updates uniformly random keys in one commit, with a new handle and
// none of the table in the page cache.
func (t *largeTable) coldUpsert(index string) {
	name := index + " index: cold upsert"
	if slices.ContainsFunc(t.notes.Figures, func(f figure) bool { return f.Name == name }) {
		return
	}
	var figures []figure
	if t.snapshot().Spec().Index != index {
		t.report("building the %s index", index)
		figures = append(figures, seconds(index+" index: building", timed(func() { must(t.Reindex(t.ctx, index)) })))
	}
	t.dropHistory()
	check(t.Close(t.ctx))
	batch, progress := t.nextRound(t.updates)
	plain := t.session.timePlain(batch).write

	cold := evict(t.dir)
	reading := timed(func() { readFiles(t.dir, indexFiles(t.dir)) })
	size := indexBytes(t.dir)
	cold = evict(t.dir) && cold
	t.save()
	debug.FreeOSMemory()
	resetPeak(os.Getpid())
	t.reopen()
	t.report("upserting %v keys with the %s index", count(t.updates), index)
	upsert := seconds(name, timedTarn(func() { must(t.Upsert(t.ctx, readerOf(batch), progress)) })).against("index read and plain write", reading+plain)
	if index == table.RecordIndex {
		upsert = upsert.atMost(3)
	}
	if !cold {
		upsert.Against += " (page cache not dropped)"
	}
	t.notes.Figures = slices.Concat(t.notes.Figures, figures, []figure{
		upsert,
		measured(index+" index: keys upserted", float64(t.updates), "keys"),
		mebibytes(index+" index: upsert's peak memory", usageOf(os.Getpid()).peak),
		seconds(index+" index: reading its files once", reading),
		measured(index+" index: size", float64(size)/float64(t.rows), "B/key"),
	})
	t.save()
}

// capture applies a day of changes, a commit for each ten minutes, as fast as
// the table takes them.
func (t *largeTable) capture() {
	commits, notes := *t.options.commits, &t.notes
	perCommit := (t.updates + commits - 1) / commits
	for done := int64(len(notes.Commits)); done < commits; done++ {
		notes.CaptureSeconds += timed(func() {
			batch, progress := t.nextRound(perCommit)
			notes.Commits = append(notes.Commits, timedTarn(func() { must(t.Upsert(t.ctx, readerOf(batch), progress)) }))
		})
		t.save()
		t.progress("capture", done+1, commits, notes.CaptureSeconds)
	}
	notes.CaptureSeconds += timed(func() { check(t.Close(t.ctx)) })
	t.reopen()
	notes.Figures = []figure{
		measured("updates", float64(perCommit*commits), "rows"),
		seconds("all commits, with maintenance", notes.CaptureSeconds),
		seconds("median commit", median(notes.Commits)),
		seconds("slowest commit", slices.Max(notes.Commits)),
	}
}
