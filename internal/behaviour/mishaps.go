package behaviour

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
	"github.com/tarn-table/tarn/table"
)

// atFirstCommit gives the first attempt to commit the result of a function.
func (f *fixture) atFirstCommit(result func() error) {
	first := make(chan struct{}, 1)
	f.intercept(func(call storagetest.Call) error {
		if commits(call) {
			select {
			case first <- struct{}{}:
				return result()
			default:
			}
		}
		return nil
	})
}

// atEachLog lets a rival act whenever a writer other than itself starts a log.
func (f *fixture) atEachLog(rival func()) {
	var acting atomic.Bool
	f.intercept(func(call storagetest.Call) error {
		if call.Kind == storagetest.Create && strings.HasSuffix(call.Name, ".log.parquet") && acting.CompareAndSwap(false, true) {
			defer acting.Store(false)
			rival()
		}
		return nil
	})
}

var mishapTests = []test{
	{"a lost reply commits once", everywhere, func(f *fixture) {
		f.create()
		for i, reply := range []error{storagetest.ErrInjected, storage.ErrExists} {
			f.atFirstCommit(func() error { return storagetest.LoseReply(reply) })
			next := f.snapshot().Number() + 1
			equal(f, "commit", f.write([]string{"k@1", "k@2; j@2"}[i]).Number, next)
		}
		f.want("k@2", "j@2")
	}},
	{"a clean runs just before a commit", everywhere, func(f *fixture) {
		f.create()
		f.write("k@1")
		tx := f.begin("k@2; j@2", nil)
		var removed []string
		before := f.files()
		f.atFirstCommit(func() error {
			f.write("i@1")
			removed = f.clean().Files
			return nil
		})
		f.ok(tx.Commit(f.ctx))
		if !slices.ContainsFunc(removed, func(name string) bool { return !slices.Contains(before, name) }) {
			f.Errorf("the clean removed only %q, and none of the writer's files", removed)
		}
		f.want("k@2", "j@2", "i@1")
	}},
	{"a writer outlasts endless rivals and cleans", defaults, func(f *fixture) {
		f.create()
		f.write("j@0")
		tx := f.begin("k@1", nil)
		f.atEachLog(func() { f.write("j@1"); f.clean() })
		f.ok(tx.Commit(f.ctx))
		f.want("k@1", "j@1")
		equal(f, "pins left", len(f.snapshot().Pins()), 0)
	}},
	{"an update that keeps losing is a conflict", defaults, func(f *fixture) {
		f.create()
		f.write("k@1")
		tx, err := f.open().Begin(f.ctx, &table.TxOptions{PinTTL: time.Hour})
		check(f, err)
		check(f, tx.UpdateWhere(f.ctx, table.Filter{}, map[string]any{"a": 1}))
		f.atEachLog(func() { f.write("k@1 b=2") })
		f.is(errorOf(tx.Commit(f.ctx)), table.ErrConflict)
		f.want("k@1 b=2")
		equal(f, "pins left", len(f.snapshot().Pins()), 0)
	}},
	{"an unknown outcome can be settled", defaults, func(f *fixture) {
		f.create()
		for _, applied := range []bool{false, true} {
			tx := f.begin("k@1", nil)
			ctx, giveUp := context.WithCancel(f.ctx)
			f.intercept(func(call storagetest.Call) error {
				if commits(call) && applied {
					return storagetest.After(func(error) error { giveUp(); return storagetest.ErrInjected })
				} else if commits(call) || ctx.Err() != nil {
					giveUp()
					return storagetest.ErrInjected
				}
				return nil
			})
			unknown := as[*table.UnknownOutcomeError](f, errorOf(tx.Commit(ctx)))
			giveUp()
			f.hook.Store(nil)
			commit, committed, err := f.open().Outcome(f.ctx, unknown.ID)
			check(f, err)
			equal(f, "outcome", [2]bool{committed, commit.ID == tx.ID()}, [2]bool{applied, applied})
			equal(f, "a row is there", len(f.lines(f.snapshot().Scan(f.ctx, nil))) == 1, applied)
		}
	}},
	{"a full stream makes writers wait", defaults, func(f *fixture) {
		f.create()
		stalled, resumed := make(chan struct{}), make(chan struct{})
		resume := sync.OnceFunc(func() { close(resumed) })
		defer resume()
		f.atFirstCommit(func() error { close(stalled); <-resumed; return nil })
		stream := f.table.NewStream(f.ctx, &table.StreamOptions{MaxBytes: 1})
		first := f.queue(stream, "a@1", nil)
		<-stalled
		f.queue(stream, "b@1", nil)
		brief, cancel := context.WithTimeout(f.ctx, 20*time.Millisecond)
		defer cancel()
		f.is(errorOf(stream.Write(brief, f.script("c@1"), nil)), context.DeadlineExceeded)
		select {
		case <-first.Done():
			f.Fatal("a write was acknowledged before its commit")
		default:
		}
		resume()
		check(f, stream.Close(f.ctx))
		f.want("a@1", "b@1")
	}},
	{"a maintenance error reaches the caller and fails no write", defaults, func(f *fixture) {
		f.create()
		f.write("k@1")
		f.intercept(func(call storagetest.Call) error {
			if call.Kind == storagetest.Create && strings.HasPrefix(call.Name, "data/") {
				return storagetest.ErrInjected
			}
			return nil
		})
		for _, mode := range []table.Maintenance{table.Background, table.Inline} {
			var told error
			quiet, telling := f.open(eager(mode)), f.open(eager(mode), func(o *table.Options) { o.OnMaintenanceError = func(err error) { told = err } })
			f.ok(quiet.Upsert(f.ctx, f.script("k@2"), nil))
			f.is(as[*table.MaintenanceError](f, quiet.Close(f.ctx)), storagetest.ErrInjected)
			f.ok(telling.Upsert(f.ctx, f.script("k@3"), nil))
			check(f, telling.Close(f.ctx))
			f.is(as[*table.MaintenanceError](f, told), storagetest.ErrInjected)
		}
		manual := f.open(eager(table.Manual))
		f.is(manual.Maintain(f.ctx), storagetest.ErrInjected)
		f.hook.Store(nil)
		check(f, manual.Maintain(f.ctx))
		equal(f, "logs", f.snapshot().Info().Logs, 0)
		f.want("k@3")
	}},
}
