package mysql

import (
	"context"
	"slices"
	"time"

	"github.com/tarn-table/tarn/contrib/mysql/internal/ddl"
	"github.com/tarn-table/tarn/table"
)

// edit is one attempt at a commit.
type edit struct {
	*writer
	ctx      context.Context
	feeds    []*feed
	progress map[*feed]*progress
	taken    map[*feed]int
	// tx is nil until it is needed, and while there is no table.
	tx *table.Tx
	// pending are steps with rows, which go to the table in one call.
	pending []pendingRows
	// notes are logged once the commit has succeeded.
	notes []func()
}

type pendingRows struct {
	rows       *heldRows
	projection *projection
}

// place names a shard within an edit.
type place struct {
	feed *feed
	name ddl.Table
}

// String returns the shard's value of ShardColumn.
func (at place) String() string { return at.feed.server.config.Name + "/" + escapeTable(at.name) }

func (w *writer) newEdit(ctx context.Context, feeds []*feed) *edit {
	e := &edit{writer: w, ctx: ctx, feeds: feeds, progress: map[*feed]*progress{}, taken: map[*feed]int{}}
	for _, f := range feeds {
		e.progress[f] = f.committed.Load().clone()
	}
	return e
}

func (e *edit) shard(at place) shard       { return e.progress[at.feed].shards[at.name] }
func (e *edit) setShard(at place, s shard) { e.progress[at.feed].shards[at.name] = s }

func (e *edit) note(message string, at place, args ...any) {
	e.notes = append(e.notes, func() { e.log.Info(message, append([]any{"shard", at.String()}, args...)...) })
}

func (e *edit) begin() (err error) {
	if e.tx != nil || e.table == nil {
		return nil
	}
	if e.tx, err = e.table.Begin(e.ctx, nil); err == nil && e.wipe {
		err = e.tx.Truncate(e.ctx)
	}
	return err
}

func (e *edit) abort() {
	if e.tx != nil {
		e.tx.Abort()
	}
	e.tx, e.pending = nil, nil
}

// commit applies some parcels from the front of each feed, and commits.
func (e *edit) commit(taken map[*feed][]parcel) error {
	if err := e.begin(); err != nil {
		return err
	}
	for f, parcels := range taken {
		for _, p := range parcels {
			if err := e.apply(f, p); err != nil {
				return err
			}
		}
		e.taken[f] = len(parcels)
	}
	if e.tx != nil {
		if err := e.flush(); err != nil {
			return err
		}
		if err := e.record(); err != nil {
			return err
		}
		if _, err := e.tx.Commit(e.ctx); err != nil {
			e.doubtful = append(e.doubtful, e)
			return err
		}
		e.tx = nil
	}
	e.adopt()
	return nil
}

// record puts the progress into the transaction, on condition that no one else has changed it.
func (e *edit) record() (err error) {
	for f, p := range e.progress {
		from := table.Null[string]()
		if p.stored != "" {
			from = table.Set(p.stored)
		}
		if p.any(func(s shard) bool {
			return slices.ContainsFunc(s.Columns, func(b binding) bool { return b.Seal != unsealed })
		}) {
			if p.fingerprint, err = e.mirror.options.Keys.fingerprint(); err != nil {
				return err
			}
		}
		if p.stored, err = p.encode(); err != nil {
			return err
		}
		err = e.tx.Advance(table.Progress{Source: f.server.progressName(), Position: table.Set(p.stored), FromPosition: from, Watermark: p.watermark})
		if err != nil {
			return err
		}
	}
	return e.retireDeparted()
}

// serves reports whether the source of a stored progress still feeds the table.
func (e *edit) serves(name string) bool {
	return slices.ContainsFunc(e.feeds, func(f *feed) bool { return f.server.progressName() == name })
}

// retireDeparted keeps the servers that have left the config from holding the watermark.
func (e *edit) retireDeparted() error {
	for name := range e.stored {
		if !e.wipe && !slices.Contains(e.unretired, name) || e.serves(name) {
			continue
		}
		if e.wipe { // its rows are gone, so if it returns it must start over
			if err := e.tx.Advance(table.Progress{Source: name, Position: table.Set("")}); err != nil {
				return err
			}
		} else {
			e.notes = append(e.notes, func() { e.log.Warn("a source has left the config; its rows stay as they are", "source", name) })
		}
		if err := e.tx.Retire(name); err != nil {
			return err
		}
	}
	return nil
}

// adopt makes the edit's progress the writer's own.
func (e *edit) adopt() {
	for f, p := range e.progress {
		f.committed.Store(p)
		f.drop(e.taken[f])
	}
	for _, note := range e.notes {
		note()
	}
	e.committedAt, e.doubtful, e.unretired, e.wipe = time.Now(), nil, nil, false
	e.setTrouble(nil)
}

func (e *edit) apply(f *feed, p parcel) error {
	for _, s := range p.steps {
		at := place{f, s.Table}
		var err error
		if s.rows != nil {
			err = e.applyRows(at, s)
		} else {
			err = e.applyEffect(at, s.Effect)
		}
		if err != nil {
			return err
		}
	}
	progress := e.progress[f]
	progress.position, progress.seen = p.position, p.seen
	if p.watermark.After(progress.watermark) && !progress.any(shard.incomplete) {
		progress.watermark = p.watermark
	}
	return nil
}

// applyRows drops the changes of a shard whose load has not begun, since the load will see them.
func (e *edit) applyRows(at place, s step) error {
	if !e.shard(at).live() {
		return nil
	}
	if err := e.reconcile(at, s.definition); err != nil || !e.shard(at).live() {
		return err
	}
	e.pending = append(e.pending, pendingRows{s.rows, e.project(at, e.shard(at).Columns)})
	return nil
}

func (e *edit) flush() error {
	pending := e.pending
	if e.pending = nil; len(pending) == 0 {
		return nil
	}
	return e.upsert(func(yield func(batch, error) bool) {
		for _, p := range pending {
			var out batch
			rows, err := e.mirror.backlog.load(p.rows)
			if err == nil {
				out, err = p.projection.apply(rows)
			}
			if !yield(out, err) {
				return
			}
		}
	})
}

func (e *edit) applyEffect(at place, effect ddl.Effect) error {
	s, known := e.progress[at.feed].shards[at.name]
	switch {
	case effect.Action == ddl.Drop:
		return e.dropShard(at)
	case !known || effect.Action == ddl.Replace:
		s.reload()
		e.note("the source table is new or was replaced, and will be read", at)
	case s.Columns == nil:
	case effect.Action == ddl.Alter:
		return e.alter(at, effect)
	case effect.Action == ddl.Truncate && !s.Clear:
		if err := e.clear(at); err != nil {
			return err
		}
		s.Load = false // the binlog has every row from here on
		s.restartPass()
		s.clearStale()
		e.note("followed a TRUNCATE", at)
	}
	e.setShard(at, s)
	return nil
}

func (e *edit) dropShard(at place) error {
	s := e.shard(at)
	if delete(e.progress[at.feed].shards, at.name); s.Columns == nil {
		return nil
	}
	if !e.merged {
		return stopf("%s was dropped or renamed; the mirror keeps its rows; if the source has such a table again, %s", at.name, resyncAdvice)
	}
	e.note("the shard was dropped or renamed, and its rows are deleted", at)
	if err := e.clear(at); err != nil {
		return err
	}
	return e.dropUnused()
}

// clear deletes a shard's rows.
func (e *edit) clear(at place) error {
	if err := e.flush(); err != nil {
		return err
	}
	if e.merged {
		return e.tx.DeleteWhere(e.ctx, table.Eq(ShardColumn, at.String()))
	}
	return e.tx.Truncate(e.ctx)
}
