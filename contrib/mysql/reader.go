package mysql

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"

	"github.com/tarn-table/tarn/contrib/mysql/internal/binlog"
	"github.com/tarn-table/tarn/contrib/mysql/internal/ddl"
	"github.com/tarn-table/tarn/contrib/mysql/internal/gtid"
	"github.com/tarn-table/tarn/contrib/mysql/internal/source"
)

const (
	deliveryInterval = 100 * time.Millisecond
	// probeInterval is how often an idle server is asked for the time.
	probeInterval = 500 * time.Millisecond
)

// reader follows one server's binlog, once for all its tables.
//
// It starts from what all its feeds have, and passes over the transactions that
// a feed has already. It delivers only between transactions. After any failure
// it forgets what it has not delivered and asks again from there, so a lost
// connection needs no other care.
type reader struct {
	mirror    *Mirror
	server    *server
	log       *slog.Logger
	replica   uuid.UUID
	foldNames bool // the server stores names in lower case

	feeds  []*feed
	routes map[ddl.Table]*route
	// delivered is the position at the last delivery.
	delivered gtid.Set

	stream    *binlog.Stream
	position  gtid.Set
	watermark time.Time
	txn       transaction
	prepared  map[string]*preparedXA

	busy        []*route
	unsealed    int // bytes in builders
	undelivered int
	unpaid      int // bytes that the rate limit has not seen
	deliveredAt time.Time
	probedAt    time.Time
}

func (r *reader) run(ctx context.Context) {
	var pause backoff
	for refusals := 0; ; {
		before := r.deliveredAt
		err := r.follow(ctx)
		r.server.streaming.Store(false)
		r.discard()
		if ctx.Err() != nil {
			return
		}
		if r.deliveredAt != before {
			pause, refusals = backoff{}, 0
		}
		r.server.trouble.Store(&err)
		// The first refusal may be a purge that the next attempt will explain.
		if source.Code(err) == mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG {
			refusals++
		}
		if _, hopeless := errors.AsType[source.Unsupported](err); hopeless || refusals == 3 {
			err = stopf("the binlog of %s cannot be read further: %v; %s", r.server.config.Name, err, resyncAdvice)
			for _, f := range r.feeds {
				r.fail(f, err)
			}
			r.server.delivered.Store(&parcel{failure: err})
			return
		}
		r.log.Warn("lost the binlog, reconnecting", "error", err)
		if pause.wait(ctx) != nil {
			return
		}
	}
}

// follow reads the binlog until something fails.
func (r *reader) follow(ctx context.Context) (err error) {
	if r.position, err = r.start(ctx); err != nil {
		return err
	}
	if r.stream, err = binlog.Open(ctx, r.server.Server, r.position, r.replica); err != nil {
		return err
	}
	defer r.stream.Close()
	for {
		event, err := r.stream.Next()
		if err == nil {
			err = r.throttle(ctx, event.Bytes)
		}
		if err == nil {
			err = r.handle(ctx, event)
		}
		if err != nil {
			return err
		}
	}
}

// start fails the feeds that the server's binlog cannot continue, and returns where the others begin.
func (r *reader) start(ctx context.Context) (gtid.Set, error) {
	head, err := r.server.Head(ctx)
	if err != nil {
		return gtid.Set{}, err
	}
	from, name := r.delivered.Intersect(head.Logged), r.server.config.Name
	for _, f := range r.feeds {
		switch _, closed := f.load(); {
		case closed || f.failed:
		case !head.Logged.Contains(f.delivered):
			r.fail(f, stopf("it has transactions that %s lacks: that is another server, a replica that lags, or one whose binlog was reset "+
				"(the table is at %q, the server at %q); point the source at the right server, or %s", name, f.delivered, head.Logged, resyncAdvice))
		case !f.delivered.Contains(head.Purged):
			r.fail(f, fmt.Errorf("%w: the table is at %q, and %s has purged %q; raise binlog_expire_logs_seconds, and %s",
				ErrPurged, f.delivered, name, head.Purged, resyncAdvice))
		default:
			from = from.Intersect(f.delivered)
		}
	}
	return from.Union(head.Purged).Clone(), nil
}

func (r *reader) throttle(ctx context.Context, bytes int) error {
	limiter := r.server.binlogByte
	if limiter == nil {
		return nil
	}
	for r.unpaid += bytes; r.unpaid >= limiter.Burst(); r.unpaid -= limiter.Burst() {
		if err := limiter.WaitN(ctx, limiter.Burst()); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) handle(ctx context.Context, e *binlog.Event) error {
	switch e.Kind {
	case binlog.Begin:
		return r.begin(e)
	case binlog.Rows:
		return r.rows(e)
	case binlog.Statement:
		return r.statement(ctx, e)
	case binlog.Commit:
		return r.commit(ctx)
	case binlog.Prepare:
		return r.prepare(ctx)
	case binlog.Heartbeat:
		return r.heartbeat(ctx)
	case binlog.Incident:
		for _, f := range r.feeds {
			if r.wants(f) {
				r.fail(f, stopf("%s logged an incident, which means that its binlog lacks changes; %s", r.server.config.Name, resyncAdvice))
			}
		}
		return r.commit(ctx)
	}
	return nil
}

// heartbeat advances the watermark of an idle server. A heartbeat has no time,
// and may have waited in a buffer, so the server is asked where it stands.
func (r *reader) heartbeat(ctx context.Context) error {
	if r.txn.open {
		return nil
	}
	if time.Since(r.probedAt) >= min(probeInterval, r.mirror.config.IdleInterval) {
		head, err := r.server.Head(ctx)
		if err != nil {
			return err
		}
		if r.probedAt = time.Now(); r.seen(r.position).Contains(head.Visible) {
			r.advance(head.Time)
		}
	}
	return r.deliver(ctx)
}

func (r *reader) advance(watermark time.Time) {
	if watermark.After(r.watermark) {
		r.watermark = watermark
	}
}

// wants reports whether a feed still needs the current transaction.
func (r *reader) wants(f *feed) bool { return !f.failed && !f.delivered.Has(r.txn.id) }

func (r *reader) rows(e *binlog.Event) error {
	route := r.routes[e.Table.Name]
	if route == nil || !r.wants(route.feed) {
		return nil
	}
	err := e.Flaw
	if err == nil && route.tableMap != e.Table {
		err = r.redefine(route, e.Table)
	}
	if _, unsupported := errors.AsType[source.Unsupported](err); err != nil && !unsupported {
		return err
	}
	if err == nil {
		r.touch(route)
		var added int
		added, err = route.append(e)
		r.unsealed, r.undelivered = r.unsealed+added, r.undelivered+added
	}
	if err != nil {
		r.fail(route.feed, stopf("%s: %v; once that is put right, %s", route.name, err, resyncAdvice))
	}
	if r.unsealed >= r.mirror.sizes.batchBytes {
		return r.sealAll()
	}
	return nil
}

func (r *reader) redefine(route *route, m *binlog.TableMap) error {
	definition, err := r.stream.Define(m)
	if err == nil {
		err = route.seal()
	}
	if err == nil {
		route.define(m, definition)
	}
	return err
}

// touch notes that the current transaction changes a shard.
func (r *reader) touch(route *route) {
	if !route.listed {
		route.listed, r.busy = true, append(r.busy, route)
	}
	if route.transaction != r.txn.serial {
		route.transaction, route.start = r.txn.serial, route.count()
		r.txn.routes = append(r.txn.routes, route)
	}
}

func (r *reader) sealAll() error {
	for _, route := range r.busy {
		if err := route.seal(); err != nil {
			return err
		}
	}
	r.unsealed = 0
	return nil
}

// fail ends a feed at its last delivery.
func (r *reader) fail(f *feed, why error) {
	if f.failed {
		return
	}
	f.failed = true
	for _, route := range r.busy {
		if route.feed == f {
			route.discard()
		}
	}
	f.push(parcel{failure: why})
}

// deliver hands each feed what was gathered for it, and its new position.
func (r *reader) deliver(ctx context.Context) error {
	if err := r.sealAll(); err != nil {
		return err
	}
	for _, route := range r.busy {
		p := &route.feed.gathering
		for _, s := range route.steps {
			if p.steps = append(p.steps, s); s.rows != nil {
				p.bytes += s.rows.bytes
			} else {
				p.structural = true
			}
		}
		route.steps, route.sealed, route.listed = nil, 0, false
	}
	r.busy, r.undelivered, r.deliveredAt, r.delivered = r.busy[:0], 0, time.Now(), r.position.Clone()
	r.server.streaming.Store(true)
	r.server.trouble.Store(nil)
	for _, f := range r.feeds {
		if _, closed := f.load(); !f.failed {
			p := f.gathering
			f.delivered = r.delivered.Union(f.delivered)
			p.position, p.seen, p.watermark = f.delivered, r.seen(f.delivered), r.watermark
			f.push(p)
			f.gathering, f.failed = parcel{}, closed
		}
	}
	r.server.delivered.Store(&parcel{seen: r.seen(r.delivered)})
	return r.awaitRoom(ctx)
}

// awaitRoom holds the reader back while the backlog is full of what its writers could commit.
func (r *reader) awaitRoom(ctx context.Context) error {
	committable := func(f *feed) bool {
		bytes, _ := f.load()
		return bytes > 0 && !f.inRound.Load()
	}
	for r.mirror.backlog.full() && slices.ContainsFunc(r.feeds, committable) {
		if err := sleep(ctx, 5*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

// discard forgets all that has not been delivered.
func (r *reader) discard() {
	for _, route := range r.routes {
		route.discard()
	}
	for xid := range r.prepared {
		r.forgetPrepared(xid)
	}
	r.busy, r.unsealed, r.undelivered, r.txn = nil, 0, 0, transaction{serial: r.txn.serial}
	r.watermark = time.Time{} // it may speak of what was just discarded
}
