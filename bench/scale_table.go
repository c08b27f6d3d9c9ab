package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/bench/workload"
	"github.com/tarn-table/tarn/table"
)

// The sources whose offsets say how far a large run has come.
const (
	loadSource   = "load"   // the rows loaded
	updateSource = "update" // the rounds of updates applied
)

// reserveBytes of the disk are left free.
const reserveBytes = 2 << 30

// shortHistory lets maintenance delete replaced files at once, as the disk has
// no room for a week of them.
var shortHistory = table.Retention{Commits: 1}

// largeTable is a table too large for a model in memory. Its updates follow one
// random order of all its rows, a stretch for each round, so what it must hold
// follows from where the stretches end.
//
// The table's offsets say what is committed. The notes beside it keep only the
// plan and the measurements, so a run that stops at any point can go on.
type largeTable struct {
	subject
	largeRun
	session  *session
	options  scaleOptions
	folder   string
	shape    workload.Shape
	order    workload.Shuffle
	notes    largeNotes
	reported time.Time
}

type largeNotes struct {
	CommitRows int64   // in each commit of the load
	Rounds     []int64 // where each round's stretch ends
	Loaded     workload.Digest

	LoadSeconds    float64
	LoadedBytes    int64
	PeakBytes      int64
	Commits        []float64 // the seconds of each one of change capture
	CaptureSeconds float64
	Figures        []figure
}

func (s *session) openLarge(name string, run largeRun, options scaleOptions) *largeTable {
	t := &largeTable{largeRun: run, session: s, options: options, order: workload.Shuffle{Size: run.rows}}
	t.folder = filepath.Join(s.dir, fmt.Sprintf("%s-%v", name, count(run.rows)))
	t.ctx, t.dir, t.shape = s.ctx, filepath.Join(t.folder, "table"), workload.Shape{Keys: run.keys, Width: workload.Narrow}
	resetPeak(os.Getpid())

	// A write counts a row by its columns and its encoded key, or by the space to sort it.
	rowBytes := int64(48)
	if run.keys == workload.UUID {
		rowBytes = 90
	} else if run.index == table.BucketIndex {
		rowBytes = 62
	}
	t.notes.CommitRows = max(1000, *options.commitBytes/rowBytes)
	if text, err := os.ReadFile(filepath.Join(t.folder, "notes.json")); err == nil {
		check(json.Unmarshal(text, &t.notes))
	}
	if run.index == table.BucketIndex {
		t.shape.Span = t.notes.CommitRows // Each commit of the load fills a partition of its own.
	}
	t.save()
	if created, err := table.Create(t.ctx, t.dir, t.spec(), nil); !errors.Is(err, table.ErrTableExists) {
		check(must(created, err).Close(t.ctx))
	}
	t.reopen()
	t.notes.Rounds = t.notes.Rounds[:t.offset(updateSource)]
	return t
}

func (t *largeTable) spec() table.Spec {
	spec := layout{t.shape, t.rows, t.index, table.MergeOnRead}.spec()
	spec.Retain = shortHistory
	return spec
}

func (t *largeTable) reopen() {
	t.Table = must(table.Open(t.ctx, t.dir, &table.Options{Budget: table.NewBudget(*t.options.budget << 20)}))
}

func (t *largeTable) save() {
	t.notes.PeakBytes = max(t.notes.PeakBytes, usageOf(os.Getpid()).peak)
	saveJSON(place(t.folder, "notes.json"), t.notes)
}

func (t *largeTable) offset(source string) int64 {
	offset, _ := t.snapshot().Source(source).Offset.Get()
	return offset
}

func advance(source string, offset int64) *table.WriteOptions {
	return &table.WriteOptions{Progress: []table.Progress{{Source: source, Offset: table.Set(offset)}}}
}

func (t *largeTable) dropHistory() {
	must(t.Clean(t.ctx, &table.CleanOptions{Retain: shortHistory}))
}

func (t *largeTable) report(format string, args ...any) {
	t.reported = time.Now()
	fmt.Fprintf(os.Stderr, "%s: %s\n", filepath.Base(t.folder), fmt.Sprintf(format, args...))
}

// progress prints a line every few seconds, and stops the run before the disk is full.
func (t *largeTable) progress(phase string, done, total int64, seconds float64) {
	free, known := freeBytes(t.dir)
	if known && free < reserveBytes {
		abortf("the disk is nearly full; make room and run again to go on")
	}
	if time.Since(t.reported) > 10*time.Second {
		left := time.Duration(seconds*float64(total-done)/float64(done)) * time.Second
		t.report("%s %.1f%% in %.0f s, about %v left; peak %d MiB, %d GiB of disk free",
			phase, 100*float64(done)/float64(total), seconds, left, usageOf(os.Getpid()).peak>>20, free>>30)
	}
}

// checkDisk loads a sample to learn the size of a row, and aborts if the rest of
// the table would not fit.
func (t *largeTable) checkDisk(loaded int64) {
	const headroom = 1.25 // for logs, and for files that await cleaning
	sample, dir := min(2_000_000, t.rows/10), must(os.MkdirTemp(t.session.scratch, "sample-"))
	defer os.RemoveAll(dir)
	trial := must(table.Create(t.ctx, dir, t.spec(), nil))
	must(trial.Upsert(t.ctx, t.shape.Reader(0, sample), nil))
	check(trial.Close(t.ctx))
	perRow := headroom * float64(folderBytes(dir)) / float64(sample)
	free, known := freeBytes(t.dir)
	need := perRow * float64(t.rows-loaded)
	t.report("%d rows are loaded; the rest need about %.1f GiB, and %d GiB are free", loaded, need/(1<<30), free>>30)
	if room := float64(free - reserveBytes); known && need > room {
		abortf("the disk is too small: about %.0fM rows would fit", (room/perRow+float64(loaded))/1e6)
	}
}

// load writes the rows that are missing. One commit's rows are generated while
// the commit before is written.
func (t *largeTable) load() {
	first := t.offset(loadSource)
	if first == t.rows && t.notes.LoadedBytes > 0 {
		return
	}
	t.checkDisk(first)
	generate := func(first int64) <-chan []arrow.RecordBatch {
		ready := make(chan []arrow.RecordBatch, 1)
		go func() { ready <- t.shape.Chunks(first, min(first+t.notes.CommitRows, t.rows)) }()
		return ready
	}
	for next := generate(first); first < t.rows; {
		end := min(first+t.notes.CommitRows, t.rows)
		t.notes.LoadSeconds += timed(func() {
			rows := readerOf(<-next...)
			next = generate(end)
			timedTarn(func() { must(t.Upsert(t.ctx, rows, advance(loadSource, end))) })
		})
		first = end
		t.save()
		t.progress("load", end, t.rows, t.notes.LoadSeconds)
	}
	t.notes.LoadSeconds += timed(func() { check(t.Close(t.ctx)) })
	t.reopen()
	t.dropHistory()
	t.notes.LoadedBytes = folderBytes(t.dir)
	t.save()
}

// stretch returns the places in the order of updates that a round covers. Round
// n writes version n, and the one after the last has the rows never updated.
func (t *largeTable) stretch(round int) (first, end int64) {
	ends := append(append([]int64{0}, t.notes.Rounds...), t.rows)
	return ends[round-1], ends[round]
}

// nextRound plans updates of rows that no earlier round touched.
func (t *largeTable) nextRound(rows int64) (arrow.RecordBatch, *table.WriteOptions) {
	round := len(t.notes.Rounds) + 1
	first, end := t.stretch(round)
	if first+rows > end {
		abortf("every row has been updated; remove %s to start again", t.folder)
	}
	t.notes.Rounds = append(t.notes.Rounds, first+rows)
	t.save()
	return t.shape.Rows(t.order.Range(first, first+rows), uint16(round)), advance(updateSource, int64(round))
}

// verify checks sampled keys, and the count and checksum of a full scan.
func (t *largeTable) verify() {
	t.report("computing the expected checksum")
	if t.notes.Loaded.Rows == 0 {
		t.notes.Loaded = t.shape.Loaded(t.rows)
		t.save()
	}
	snapshot, want, rounds := t.snapshot(), t.notes.Loaded, len(t.notes.Rounds)
	sample := func(round int, rows int64, version uint16) {
		first, end := t.stretch(round)
		checkRows(t.ctx, snapshot, t.shape.Rows(t.order.Range(first, min(end, first+rows)), version))
	}
	for round := 1; round <= rounds; round++ {
		start, end := t.stretch(round)
		want = want.Plus(workload.SumChunks(end-start, func(first, end int64) workload.Digest {
			ids := t.order.Range(start+first, start+end)
			return workload.DigestOf(t.shape.Rows(ids, uint16(round))).Minus(workload.DigestOf(t.shape.Rows(ids, 0)))
		}))
		sample(round, int64(1+250/rounds), uint16(round))
	}
	sample(rounds+1, 250, 0)
	absent := workload.Select(t.shape.Range(t.rows, t.rows+100), snapshot.KeyColumns()...)
	expect("rows of keys never written", getRows(t.ctx, snapshot, absent).NumRows(), 0)

	t.report("scanning")
	var got workload.Digest
	start := time.Now()
	each(must(snapshot.Scan(t.ctx, nil)), func(batch arrow.RecordBatch) {
		if got = got.Plus(workload.DigestOf(batch)); time.Since(t.reported) > 10*time.Second {
			t.progress("scan", max(1, got.Rows), t.rows, time.Since(start).Seconds())
		}
	})
	expect("table", got, want)
	t.report("checked: %v", got)
	t.notes.Figures = append(t.notes.Figures, seconds("full scan, with its checksum", time.Since(start).Seconds()))
}
