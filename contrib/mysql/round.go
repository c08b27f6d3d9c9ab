package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/contrib/mysql/internal/source"
	"github.com/tarn-table/tarn/table"
)

const (
	maxRoundShards = 64
	// streamPatience is how long a round waits for a binlog that arrives but does not catch up.
	streamPatience = 10 * time.Minute
)

// readyForRound returns the feeds that need a round, and whose binlog has caught
// up, so that the definitions in the catalog are likely to be those it has shown.
func (w *writer) readyForRound(ctx context.Context, feeds []*feed) (ready []*feed) {
	for _, f := range feeds {
		p := f.committed.Load()
		if !p.any(shard.needsRound) || !f.server.streaming.Load() {
			f.roundAfter = nil
			continue
		}
		if time.Now().Before(f.roundAt) {
			continue
		}
		if f.roundAfter == nil {
			head, err := f.server.Head(ctx)
			if err != nil {
				f.roundAt = time.Now().Add(time.Second) // the reader reports the trouble
				continue
			}
			f.roundAfter = &head
		}
		parcels, _ := f.peek()
		seen := p.seen
		if len(parcels) > 0 {
			seen = parcels[len(parcels)-1].seen
		}
		if firstSpecial(parcels) == len(parcels) && seen.Contains(f.roundAfter.Visible) {
			ready = append(ready, f)
		}
	}
	return ready
}

// round reads some chunks of the source and commits them with the binlog.
//
// Let the table be at position S. Once all of S is visible, the chunks are read,
// each at a moment of its own and with no lock; then the server's head H is
// noted. The commit holds the chunks, and after them every change from S to H.
// A row that changed in between ends as its last full image, or is deleted, and
// any other is the same whenever it was read. So each commit shows all the
// ranges read so far exactly as they were at one position, and no key is ever
// compared on this side.
//
// That needs one definition from S to H. If DDL turns up there the round is
// abandoned, with whatever error the DDL caused, and made again after it.
func (w *writer) round(ctx context.Context, feeds, ready []*feed) (committed bool, err error) {
	e := w.newEdit(ctx, feeds)
	defer e.abort()
	for _, f := range feeds {
		f.inRound.Store(true)
		defer f.inRound.Store(false)
		defer f.reading.Store(0)
	}
	err = e.readSources(ready)
	<-w.mirror.roundSlots
	taken := map[*feed][]parcel{}
	for _, f := range ready {
		var lost error
		if taken[f], lost = w.awaitStream(ctx, f); lost != nil {
			err = lost
			break
		}
	}
	switch {
	case err == nil:
	case permanent(err) || ctx.Err() != nil:
		return false, err
	case errors.Is(err, errOvertaken):
		w.roundTime = max(w.roundTime/2, time.Millisecond) // to fit between statements
		return false, nil
	default:
		w.log.Warn("a round of the snapshot failed, trying again", "error", err)
		w.setTrouble(err)
		retryAt := time.Now().Add(w.roundPause.next())
		for _, f := range ready {
			f.roundAt = retryAt
		}
		return false, nil
	}
	for _, f := range feeds {
		if parcels, _ := f.peek(); taken[f] == nil {
			taken[f] = parcels[:firstSpecial(parcels)]
		}
	}
	w.roundTime, w.roundPause = min(2*w.roundTime, w.mirror.config.SnapshotInterval), backoff{}
	return true, e.commit(taken)
}

var errOvertaken = errors.New("DDL came during the round")

// awaitStream returns a feed's parcels up to the server's head, at least.
func (w *writer) awaitStream(ctx context.Context, f *feed) ([]parcel, error) {
	head, err := f.server.Head(ctx)
	if err != nil {
		return nil, err
	}
	for start := time.Now(); ; w.rest(ctx) {
		parcels, _ := f.peek()
		switch n := firstSpecial(parcels); {
		case n > 0 && parcels[n-1].seen.Contains(head.Logged):
			return parcels[:n], nil
		case n < len(parcels):
			return nil, errOvertaken
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case time.Since(start) > streamPatience || !f.server.streaming.Load() && time.Since(start) > 5*time.Second:
			return nil, fmt.Errorf("the binlog of %s has not caught up with the chunks", f.server.config.Name)
		}
	}
}

// readSources brings the definitions of some shards up to date, and reads their next chunks.
func (e *edit) readSources(ready []*feed) error {
	var described []*pass
	for _, f := range ready {
		progress := e.progress[f]
		if err := f.server.AwaitVisible(e.ctx, progress.position); err != nil {
			return err
		}
		count, bytes := 0, int64(0)
		for _, name := range progress.names() {
			if !progress.shards[name].needsRound() || count == maxRoundShards || bytes > e.mirror.sizes.roundBytes {
				continue
			}
			at := place{f, name}
			t, err := f.server.describe(e.ctx, name)
			if err != nil {
				return fmt.Errorf("%s: %w", at, err)
			}
			if err := e.redefine(at, t); err != nil {
				return err
			}
			if count++; e.shard(at).incomplete() {
				described, bytes = append(described, &pass{at: at, table: t}), bytes+t.Bytes
			}
		}
	}
	return e.readChunks(described)
}

// redefine applies a definition from the catalog, and begins a load if one is due.
func (e *edit) redefine(at place, t *source.Table) error {
	if err := e.create(at, t); err != nil {
		return err
	}
	if err := e.begin(); err != nil {
		return err
	}
	if err := e.reconcile(at, &t.Definition); err != nil {
		return err
	}
	s := e.shard(at)
	if s.Clear {
		if err := e.clear(at); err != nil {
			return err
		}
	}
	s.Clear, s.Inspect = false, false
	e.setShard(at, s)
	return nil
}

// create makes the table, if there is none, after its first shard.
func (e *edit) create(at place, t *source.Table) error {
	if e.table != nil {
		return nil
	}
	var spec table.Spec
	var fields []arrow.Field
	for i, c := range t.Columns {
		how := e.mirror.config.Sensitive.sealFor(at.name, c.Name, slices.Contains(t.Key, i))
		fields = append(fields, arrow.Field{Name: c.Name, Type: storedType(c.Type, how), Nullable: !slices.Contains(t.Key, i)})
	}
	var keyTypes []arrow.DataType
	for _, i := range t.Key {
		spec.Key, keyTypes = append(spec.Key, fields[i].Name), append(keyTypes, fields[i].Type)
	}
	if e.merged {
		spec.Key, fields = slices.Insert(spec.Key, 0, ShardColumn), slices.Insert(fields, 0, arrow.Field{Name: ShardColumn, Type: arrow.BinaryTypes.String})
	}
	for _, f := range e.feeds {
		spec.Sources = append(spec.Sources, f.server.progressName())
	}
	spec.Schema = arrow.NewSchema(fields, nil)
	spec.Index, spec.Buckets = chooseIndex(keyTypes, max(e.expectedRows, t.Rows), max(e.expectedBytes, t.Bytes))
	location := e.mirror.config.Location(e.name)
	created, err := table.Create(e.ctx, location, spec, e.mirror.tableOptions)
	if errors.Is(err, table.ErrTableExists) { // an earlier attempt's, or else the commit will be refused
		created, err = table.Open(e.ctx, location, e.mirror.tableOptions)
	}
	if err != nil {
		return err
	}
	snapshot, err := created.Snapshot(e.ctx, nil)
	if err != nil {
		return errors.Join(err, created.Close(e.ctx))
	}
	e.table = created
	e.setKey(snapshot.Schema(), snapshot.KeyColumns())
	e.log.Info("created", "location", created.Location(), "index", spec.Index, "buckets", spec.Buckets)
	return nil
}
