package mysql

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/table"
)

// ShardColumn is the first key column of a merged table. It holds
// "source/database.table", so that equal keys of two shards are two rows.
const ShardColumn = "_shard"

// writer is the one goroutine that changes a table.
//
// It makes each commit from an edit: a transaction together with copies of the
// feeds' progress. Until the commit succeeds nothing else has changed, so after
// any passing failure it simply makes the edit again.
type writer struct {
	mirror *Mirror
	name   string
	merged bool
	log    *slog.Logger
	woken  chan struct{}

	// table is nil until the first round creates it.
	table *table.Table
	key   []int // the ids of its key columns, without ShardColumn
	// stored is each source's progress when the table was opened.
	stored map[string]*progress
	// unretired and wipe are settled by the first commit: the sources that may have
	// left the config, and whether a resync must remove rows that no shard answers for.
	unretired                   []string
	wipe                        bool
	expectedRows, expectedBytes int64

	roundTime   time.Duration
	roundPause  backoff
	committedAt time.Time
	// doubtful are the edits that failed since the last commit. One may have landed nonetheless.
	doubtful []*edit

	mu      sync.Mutex // guards the fields below
	feeds   []*feed
	failure error
	trouble error
}

func (w *writer) wake() {
	select {
	case w.woken <- struct{}{}:
	default:
	}
}

func (w *writer) currentFeeds() []*feed {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clip(w.feeds)
}

func (w *writer) stopped() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.failure
}

func (w *writer) stop(why error) {
	w.mu.Lock()
	first := w.failure == nil
	if first {
		w.failure = &TableError{w.name, why}
	}
	w.mu.Unlock()
	if first {
		w.log.Error("stopped", "reason", why)
	}
}

func (w *writer) setTrouble(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.trouble = err
}

func (w *writer) setKey(schema *arrow.Schema, names []string) {
	w.key = nil
	for _, name := range names {
		if !w.merged || name != ShardColumn {
			w.key = append(w.key, fieldID(schema.Field(schema.FieldIndices(name)[0])))
		}
	}
}

func (w *writer) run(ctx context.Context) {
	defer func() {
		for _, f := range w.currentFeeds() {
			f.close()
		}
	}()
	var pause backoff
	for w.stopped() == nil {
		worked, err := w.turn(ctx)
		switch {
		case ctx.Err() != nil:
			return
		case permanent(err):
			w.stop(err)
		case err != nil:
			w.log.Warn("a commit failed, trying again", "error", err)
			w.setTrouble(err)
			_ = pause.wait(ctx) // the next turn sees ctx
		case worked:
			pause = backoff{}
		default:
			w.rest(ctx)
		}
	}
}

// rest waits for a parcel, or for time to pass.
func (w *writer) rest(ctx context.Context) {
	select {
	case <-w.woken:
	case <-time.After(deliveryInterval):
	case <-ctx.Done():
	}
}

// turn makes at most one commit.
func (w *writer) turn(ctx context.Context) (worked bool, err error) {
	if err := w.settle(ctx); err != nil {
		return false, err
	}
	feeds := w.currentFeeds()
	if ready := w.readyForRound(ctx, feeds); len(ready) > 0 {
		select {
		case w.mirror.roundSlots <- struct{}{}:
			if committed, err := w.round(ctx, feeds, ready); committed || err != nil {
				return true, err
			}
		default:
		}
	}
	return w.follow(ctx, feeds)
}

// follow commits what the feeds hold, if that is due.
func (w *writer) follow(ctx context.Context, feeds []*feed) (worked bool, err error) {
	taken, due := map[*feed][]parcel{}, false
	for _, f := range feeds {
		parcels, bytes := f.peek()
		if len(parcels) == 0 {
			continue
		}
		if parcels[0].failure != nil {
			return false, parcels[0].failure
		}
		// DDL goes alone, so that if the table must stop there it has all that came before.
		if parcels[0].structural {
			taken, due = map[*feed][]parcel{f: parcels[:1]}, true
			break
		}
		n := firstSpecial(parcels)
		taken[f] = parcels[:n]
		due = due || n < len(parcels) || w.due(f, parcels[n-1], bytes)
	}
	if !due {
		return false, nil
	}
	e := w.newEdit(ctx, feeds)
	defer e.abort()
	return true, e.commit(taken)
}

// firstSpecial counts the parcels before the first that has more than rows.
func firstSpecial(parcels []parcel) int {
	if i := slices.IndexFunc(parcels, func(p parcel) bool { return p.structural || p.failure != nil }); i >= 0 {
		return i
	}
	return len(parcels)
}

func (w *writer) due(f *feed, last parcel, bytes int64) bool {
	config, since := w.mirror.config, time.Since(w.committedAt)
	if head := f.server.awaited.Load(); head != nil && last.seen.Contains(head.Visible) && !f.committed.Load().seen.Contains(head.Visible) {
		return true
	}
	if bytes == 0 {
		return since >= config.IdleInterval
	}
	return since >= config.CommitInterval || w.mirror.backlog.crowded()
}

// settle learns whether a commit that failed has landed after all. One that has
// not may yet land; the next attempt is then refused, and finds it here.
func (w *writer) settle(ctx context.Context) error {
	if len(w.doubtful) == 0 {
		return nil
	}
	snapshot, err := w.table.Snapshot(ctx, nil)
	if err != nil {
		return err
	}
	sources := snapshot.Sources()
	tableHas := func(e *edit, progressOf func(*feed) *progress) bool {
		return !slices.ContainsFunc(e.feeds, func(f *feed) bool { return sources[f.server.progressName()].Position != progressOf(f).stored })
	}
	if tableHas(w.doubtful[len(w.doubtful)-1], func(f *feed) *progress { return f.committed.Load() }) {
		return nil
	}
	for _, e := range w.doubtful {
		if tableHas(e, func(f *feed) *progress { return e.progress[f] }) {
			e.adopt()
			return nil
		}
	}
	return stopf("its progress was changed from outside: another mirror writes to it, or it was restored; start again once only one runs")
}
