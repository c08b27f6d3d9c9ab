package behaviour

import (
	"context"
	"iter"
	"time"

	"github.com/tarn-table/tarn/compaction"
	"github.com/tarn-table/tarn/table"
)

func hour(n int) time.Time { return time.Date(2024, 5, 1, n, 0, 0, 0, time.UTC) }

func (f *fixture) advance(progress ...table.Progress) (table.Commit, error) {
	return f.table.Transact(f.ctx, func(tx *table.Tx) error { return tx.Advance(progress...) })
}

func lastError[T any](all iter.Seq2[T, error]) (last error) {
	for _, err := range all {
		last = err
	}
	return last
}

var progressTests = []test{
	{"offsets apply once", defaults, func(f *fixture) {
		f.create()
		first := f.ok(f.table.Upsert(f.ctx, f.script("k@1"), offset(0)))
		f.ok(f.table.Upsert(f.ctx, f.script("k@2"), offset(5)))
		f.compact(compaction.Full)
		f.ok(f.table.Pin(f.ctx, "first", &table.PinOptions{Commit: table.Set(first.Number)}))
		f.clean()
		for _, n := range []int64{4, 5} {
			equal(f, "skipped", f.ok(f.open().Upsert(f.ctx, f.script("k@3"), offset(n))).Skipped, true)
		}
		_, err := f.advance(table.Progress{Offset: table.Set[int64](5)}, table.Progress{Source: "other", Offset: table.Set[int64](1)})
		equal(f, "stored offset", as[*table.PositionError](f, err).Stored.Offset, table.Set[int64](5))
		f.want("k@2")
		f.ok(f.table.Restore(f.ctx, first.Number))
		f.ok(f.table.Upsert(f.ctx, f.script("j@1"), offset(4)))
		f.want("k@1", "j@1")
	}},
	{"a position is checked on every attempt", defaults, func(f *fixture) {
		f.create()
		from := func(position table.Opt[string], to string) *table.WriteOptions {
			return &table.WriteOptions{Progress: []table.Progress{{FromPosition: position, Position: table.Set(to)}}}
		}
		loser := f.begin("k@2", from(table.Null[string](), "uuid:1-9"))
		f.ok(f.table.Upsert(f.ctx, f.script("k@1"), from(table.Null[string](), "uuid:1-5")))
		equal(f, "stored position", as[*table.PositionError](f, errorOf(loser.Commit(f.ctx))).Stored.Position, "uuid:1-5")
		f.ok(f.table.Upsert(f.ctx, f.script("j@1"), from(table.Set("uuid:1-5"), "uuid:1-9")))
		f.want("k@1", "j@1")
	}},
	{"the slowest source holds the watermark", defaults, func(f *fixture) {
		f.create(withColumns("at:timestamp(us,utc)"), func(s *table.Spec) { s.Sources, s.EventTime = []string{"fast", "slow"}, "at" })
		f.ok(f.advance(table.Progress{Source: "fast", Watermark: hour(9)}))
		equal(f, "watermark", f.snapshot().Watermark(), time.Time{})
		f.ok(f.advance(table.Progress{Source: "slow", Watermark: hour(5)}))
		f.ok(f.advance(table.Progress{Source: "slow", Watermark: hour(3)}))
		equal(f, "watermark", f.snapshot().Watermark(), hour(5))
		equal(f, "late rows", f.write("k@1 at=2024-05-01T04:00:00Z; j@1 at=2024-05-01T05:00:00Z; i@1").Late, 1)
		f.wantCount(3)
		f.transact(func(tx *table.Tx) error { return tx.Retire("slow") })
		equal(f, "watermark", f.snapshot().Watermark(), hour(9))
	}},
	{"a wait gives the first snapshot or the lagging source", defaults, func(f *fixture) {
		f.create()
		f.ok(f.advance(table.Progress{Source: "fast", Watermark: hour(9)}, table.Progress{Source: "slow", Watermark: hour(1)}))
		waiter := f.open()
		brief, cancel := context.WithTimeout(f.ctx, 20*time.Millisecond)
		defer cancel()
		_, err := waiter.Wait(brief, hour(5))
		equal(f, "lag", *as[*table.LagError](f, err), table.LagError{Source: "slow", Watermark: hour(1), Err: context.DeadlineExceeded})

		var reached *table.Snapshot
		done := make(chan error, 1)
		go func() {
			var err error
			reached, err = waiter.Wait(f.ctx, hour(5))
			done <- err
		}()
		first := f.ok(f.advance(table.Progress{Source: "slow", Watermark: hour(5)}))
		f.write("k@1", "k@2")
		check(f, <-done)
		equal(f, "commit", reached.Number(), first.Number)
		reached, err = waiter.Wait(f.ctx, hour(5))
		check(f, err)
		equal(f, "commit", reached.Number(), first.Number)
	}},
	{"a cursor survives a break and a clean", defaults, func(f *fixture) {
		f.create()
		f.write("k@1", "k@2", "delete k@3")
		follow := func(steps int) (seen []string) {
			for step, err := range f.open().Follow(f.ctx, &table.FollowOptions{Cursor: "job", EachCommit: true, StopAtHead: true}) {
				check(f, err)
				if seen = append(seen, f.lines(step.Snapshot.Changes(f.ctx, &table.ChangeOptions{After: step.After}))...); len(seen) == steps {
					break
				}
			}
			return seen
		}
		f.same(follow(2), "k@1", "k@2")
		f.compact(compaction.Full)
		equal(f, "oldest snapshot", f.clean().Oldest, 1)
		f.same(follow(-1), "k@2", "delete k")
		f.same(follow(-1))
	}},
	{"a follower keeps a replica equal", everywhere, replicate},
}

// replicate follows a table while it is written, into one of another kind.
func replicate(f *fixture) {
	f.create(partitioned)
	spec := f.snapshot().Spec()
	spec.Index, spec.Type = table.RecordIndex, table.MergeOnRead
	replica := f.keep(table.Create(f.ctx, "mem", spec, new(optionsOf(InMemory(f)))))
	scripts := []string{"k@5 a=1 p=x; j@5 p=x", "k@6 b=2 p=y", "delete j@7 p=x", "delete k p=y; k@1 p=y"}
	f.write(scripts[0])
	steps := 0
	for step, err := range f.open().Follow(f.ctx, &table.FollowOptions{Poll: time.Millisecond}) {
		check(f, err)
		changes, err := step.Snapshot.Changes(f.ctx, &table.ChangeOptions{After: step.After, Before: true})
		check(f, err)
		f.ok(replica.Upsert(f.ctx, changes, &table.WriteOptions{Replace: true}))
		changes.Release()
		copied, err := replica.Snapshot(f.ctx, nil)
		check(f, err)
		f.same(f.lines(copied.Scan(f.ctx, nil)), f.lines(step.Snapshot.Scan(f.ctx, nil))...)
		if steps++; steps < len(scripts) {
			f.write(scripts[steps])
		} else if steps == len(scripts) {
			f.ok(f.table.Restore(f.ctx, 1))
		} else {
			break
		}
	}
	equal(f, "steps", steps, len(scripts)+1)
}

func optionsOf(_ string, opts table.Options) table.Options { return opts }
