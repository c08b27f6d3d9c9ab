package behaviour

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/compaction"
	"github.com/tarn-table/tarn/table"
)

// onLoss is a log handler that lets a test act while a writer, having made its
// files and lost a race, has yet to try again.
type onLoss struct {
	slog.Handler
	act func()
}

func (onLoss) Enabled(context.Context, slog.Level) bool { return true }
func (h onLoss) WithAttrs([]slog.Attr) slog.Handler     { return h }

func (h onLoss) Handle(_ context.Context, r slog.Record) error {
	if r.Level == slog.LevelDebug {
		h.act()
	}
	return nil
}

// rewrite rewrites every group, and calls meanwhile once before it commits.
func (f *fixture) rewrite(t *table.Table, meanwhile func()) error {
	meanwhile = sync.OnceFunc(meanwhile)
	return errorOf(t.Compact(f.ctx, &table.CompactOptions{Scrub: true, OnProgress: func(int64, int64) { meanwhile() }}))
}

func offset(n int64) *table.WriteOptions {
	return &table.WriteOptions{Progress: []table.Progress{{Offset: table.Set(n)}}}
}

var raceTests = []test{
	{"two writers insert one key", everywhere, func(f *fixture) {
		f.create()
		tx := f.begin("k@1 a=1", nil)
		f.write("k@1 a=2 b=2")
		f.ok(tx.Commit(f.ctx))
		f.want("k@1 a=1 b=2")
	}},
	{"a move races an update", moving, func(f *fixture) {
		f.create(partitioned)
		f.write("k@1 a=0 p=x")
		update := f.begin("k@2 a=1", nil)
		f.write("k@2 p=y")
		f.ok(update.Commit(f.ctx))
		f.want("k@2 a=1 p=y")
		move := f.begin("k@3 p=z", nil)
		f.write("k@3 a=2")
		f.ok(move.Commit(f.ctx))
		f.want("k@3 a=2 p=z")
	}},
	{"a partial put races a delete", moving, func(f *fixture) {
		f.create(partitioned)
		f.write("k@1 a=0 p=x")
		revival := f.begin("k@3 a=1", nil)
		f.write("delete k@2")
		f.ok(revival.Commit(f.ctx))
		f.want("k@3 a=1")
	}},
	{"a write races a compaction", everywhere, func(f *fixture) {
		f.create()
		f.write("k@1; j@1", "k@2")
		first, second := f.begin("k@3", nil), f.begin("j@3", nil)
		var failure error
		check(f, f.rewrite(f.table, func() { _, failure = first.Commit(f.ctx) }))
		check(f, failure)
		f.ok(second.Commit(f.ctx))
		f.want("k@3", "j@3")
	}},
	{"an update by filter is serializable", everywhere, func(f *fixture) {
		f.create()
		f.write("k@1 a=1; j@1 a=2")
		tx, err := f.open().Begin(f.ctx, nil)
		check(f, err)
		check(f, tx.UpdateWhere(f.ctx, table.Eq("a", 1), map[string]any{"b": 9}))
		f.write("k@2 a=2; j@2 a=1; i@1 a=1")
		equal(f, "puts", f.ok(tx.Commit(f.ctx)).Puts, 2)
		f.want("k@2 a=2", "j@2 a=1 b=9", "i@1 a=1 b=9")
	}},
	{"a new column races one that comes and goes", everywhere, func(f *fixture) {
		f.create()
		tx, err := f.open().Begin(f.ctx, nil)
		check(f, err)
		rows := f.json(`{"id":"k","version":1,"mine":5}`, "id:string", "version:int64", "mine:int64")
		check(f, tx.Upsert(f.ctx, table.Batches(rows), &table.WriteOptions{Evolve: true}))
		f.transact(func(tx *table.Tx) error { return tx.Alter(f.ctx, table.AddColumn("theirs", arrow.BinaryTypes.String)) })
		f.write("j@1 theirs=x")
		f.transact(func(tx *table.Tx) error { return tx.Alter(f.ctx, table.DropColumn("theirs")) })
		f.ok(tx.Commit(f.ctx))
		f.want("j@1", "k@1 mine=5")
	}},
	{"age counts from when a file was replaced", everywhere, func(f *fixture) {
		f.create()
		f.write("k@1")
		reader := f.snapshot()
		f.write("k@2")
		f.compact(compaction.Full)
		kept := f.snapshot().Number() - reader.Number() + 1
		for _, retain := range []table.Retention{{}, {Commits: kept}} {
			check(f, errorOf(f.table.Clean(f.ctx, &table.CleanOptions{Retain: retain})))
			f.same(f.lines(reader.Scan(f.ctx, nil)), "k@1")
		}
	}},
	{"a paused writer meets a clean", everywhere, func(f *fixture) {
		f.create()
		f.write("k@1")
		tx := f.begin("k@2; j@2", nil, func(o *table.Options) {
			o.Logger = slog.New(onLoss{act: sync.OnceFunc(func() { f.clean() })})
		})
		f.write("i@1")
		f.ok(tx.Commit(f.ctx))
		f.want("k@2", "j@2", "i@1")
	}},
	{"a killed compaction blocks nothing", uncompacted, killedCompaction},
	{"a consumer sees each change once", everywhere, func(f *fixture) {
		f.create()
		poll := func() (seen []string) {
			for step, err := range f.table.Follow(f.ctx, &table.FollowOptions{Cursor: "consumer", StopAtHead: true}) {
				check(f, err)
				seen = append(seen, f.lines(step.Snapshot.Changes(f.ctx, &table.ChangeOptions{After: step.After}))...)
			}
			return seen
		}
		slow := f.begin("a@1", nil)
		f.write("b@1")
		f.same(poll(), "b@1")
		f.ok(slow.Commit(f.ctx))
		f.same(poll(), "a@1")
		f.same(poll())
	}},
	{"a consumer's start has been cleaned", everywhere, func(f *fixture) {
		f.create()
		start := f.write("k@1").Number
		f.write("k@2", "k@3")
		f.clean()
		f.is(errorOf(f.snapshot().Changes(f.ctx, &table.ChangeOptions{After: start})), table.ErrExpired)
		f.is(errorOf(f.open().Snapshot(f.ctx, &table.SnapshotOptions{Commit: table.Set(start)})), table.ErrExpired)
		f.is(errorOf(f.table.Restore(f.ctx, start)), table.ErrExpired)
		f.is(lastError(f.table.Follow(f.ctx, &table.FollowOptions{After: start, StopAtHead: true})), table.ErrExpired)
	}},
	{"a stalled writer and its replacement hold one offset", everywhere, func(f *fixture) {
		f.create()
		stalled := f.begin("k@1 a=1", offset(7))
		f.ok(f.table.Upsert(f.ctx, f.script("k@1 a=1"), offset(7)))
		f.write("k@1 a=2")
		equal(f, "skipped", f.ok(stalled.Commit(f.ctx)).Skipped, true)
		f.want("k@1 a=2")
	}},
}

func killedCompaction(f *fixture) {
	f.create()
	f.write("k@1", "k@2")
	before, victim := f.files(), f.open()
	stalled, revived, ended := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	revive := sync.OnceFunc(func() { close(revived) })
	defer revive()
	go func() { ended <- f.rewrite(victim, func() { close(stalled); <-revived }) }()
	select {
	case <-stalled:
	case err := <-ended:
		f.Fatalf("the compaction did no work: %v", err)
	}
	orphans := slices.DeleteFunc(f.files(), func(name string) bool { return slices.Contains(before, name) })
	f.transact(func(tx *table.Tx) error { return tx.SetRetention(f.ctx, table.Retention{Commits: 2}) })
	f.table = f.open(func(o *table.Options) { o.Maintenance = table.Inline })
	commits := size(40, 1000)
	for n := range commits {
		f.upsert(table.Structs(items(n, n+1, 1)))
	}
	left := strings.Join(f.files(), " ")
	if info := f.snapshot().Info(); info.Logs > 25 || len(orphans) == 0 || strings.Contains(left, orphans[0]) {
		f.Fatalf("upkeep has left %+v, and of the killed compaction's files %q: %s", info, orphans, left)
	}
	revive()
	check(f, <-ended)
	f.wantCount(commits + 1)
	check(f, f.snapshot().Verify(f.ctx))
}
