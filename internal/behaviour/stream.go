package behaviour

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/table"
)

func (f *fixture) queue(s *table.Stream, script string, opts *table.WriteOptions) *table.Ack {
	f.Helper()
	ack, err := s.Write(f.ctx, f.script(script), opts)
	check(f, err)
	return ack
}

var streamTests = []test{
	{"a stream gathers many goroutines' writes", defaults, func(f *fixture) {
		const writers, each = 6, 40
		f.create()
		var puts, commits int64
		stream := f.table.NewStream(f.ctx, &table.StreamOptions{MaxRows: 50, Interval: time.Hour, OnCommit: func(c table.Commit) {
			puts, commits = puts+c.Puts, commits+1
		}})
		failures := make([]error, writers)
		var running sync.WaitGroup
		for w := range writers {
			running.Go(func() {
				// The versions tie, so only the order of the writes can decide.
				for n := range int64(each) {
					_, err := stream.Write(f.ctx, table.Structs([]item{{ID: scattered(w), A: n}}), nil)
					failures[w] = errors.Join(failures[w], err)
				}
			})
		}
		running.Wait()
		check(f, errors.Join(append(failures, stream.Close(f.ctx))...))
		equal(f, "puts and commits", [2]int64{puts, commits}, [2]int64{writers * each, 5})
		equal(f, "rows with their last value", len(f.lines(f.snapshot().Scan(f.ctx, &table.ScanOptions{Where: table.Eq("a", each-1)}))), writers)
		f.is(errorOf(stream.Write(f.ctx, f.script("k@1"), nil)), table.ErrClosed)
	}},
	{"a stream commits by interval", defaults, func(f *fixture) {
		f.create()
		stream := f.table.NewStream(f.ctx, &table.StreamOptions{Interval: time.Millisecond})
		f.ok(f.queue(stream, "k@1", nil).Wait(f.ctx))
		f.want("k@1")
		check(f, stream.Close(f.ctx))
	}},
	{"a stream skips only the writes applied before", defaults, func(f *fixture) {
		f.create()
		stream := f.table.NewStream(f.ctx, &table.StreamOptions{Interval: time.Hour})
		acks := []*table.Ack{f.queue(stream, "a@1", offset(1)), f.queue(stream, "b@1", offset(2)), f.queue(stream, "c@1", offset(2))}
		f.refused(errorOf(stream.Write(f.ctx, f.script("null@1"), offset(3))), "id", 1)
		f.ok(f.open().Upsert(f.ctx, f.script("a@0"), offset(1)))
		check(f, stream.Flush(f.ctx))
		for i, ack := range acks {
			equal(f, "skipped", f.ok(ack.Wait(f.ctx)).Skipped, i != 1)
		}
		check(f, errorOf(stream.Write(f.ctx, nil, offset(9))))
		check(f, stream.Close(f.ctx))
		f.want("a@0", "b@1")
		equal(f, "offset", f.snapshot().Source("").Offset, table.Set[int64](9))
	}},
	{"a stream keeps to its rate", defaults, func(f *fixture) {
		f.create()
		stream := f.table.NewStream(f.ctx, &table.StreamOptions{RowsPerSecond: 0.001})
		f.queue(stream, "k@1", nil)
		brief, cancel := context.WithTimeout(f.ctx, 20*time.Millisecond)
		defer cancel()
		f.is(errorOf(stream.Write(brief, f.script("j@1"), nil)), context.DeadlineExceeded)
		check(f, stream.Close(f.ctx))
		f.want("k@1")
	}},
	{"a stream takes a column that another writer added", defaults, func(f *fixture) {
		f.create()
		stream := f.open().NewStream(f.ctx, nil)
		f.transact(func(tx *table.Tx) error { return tx.Alter(f.ctx, table.AddColumn("c", arrow.BinaryTypes.String)) })
		f.queue(stream, "k@1 c=new", nil)
		check(f, stream.Close(f.ctx))
		f.want("k@1 c=new")
	}},
	{"a cancelled stream fails what is not durable", defaults, func(f *fixture) {
		f.create()
		ctx, cancel := context.WithCancel(f.ctx)
		defer cancel()
		ack := f.queue(f.table.NewStream(ctx, &table.StreamOptions{Interval: time.Hour}), "k@1", nil)
		cancel()
		f.is(errorOf(ack.Wait(f.ctx)), context.Canceled)
		f.want()
	}},
	{"a stream's failure is sticky", defaults, func(f *fixture) {
		f.create()
		stream := f.table.NewStream(f.ctx, &table.StreamOptions{Interval: time.Hour})
		misplaced := &table.WriteOptions{Progress: []table.Progress{{FromOffset: table.Set[int64](8), Offset: table.Set[int64](9)}}}
		good, bad, after := f.queue(stream, "a@1", offset(1)), f.queue(stream, "b@1", misplaced), f.queue(stream, "c@1", offset(10))
		failure := as[*table.PositionError](f, stream.Flush(f.ctx))
		f.ok(good.Wait(f.ctx))
		for _, err := range []error{errorOf(bad.Wait(f.ctx)), errorOf(after.Wait(f.ctx)), errorOf(stream.Write(f.ctx, nil, offset(11))), stream.Close(f.ctx)} {
			f.is(err, failure)
		}
		f.want("a@1")
	}},
}
