package mysql

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/tarn-table/tarn/contrib/mysql/internal/binlog"
	"github.com/tarn-table/tarn/contrib/mysql/internal/ddl"
	"github.com/tarn-table/tarn/contrib/mysql/internal/gtid"
)

// transaction is the source transaction that a reader is in.
type transaction struct {
	serial int64 // counts the reader's transactions
	id     gtid.ID
	time   time.Time
	open   bool
	// block says that it began with BEGIN or XA START. Otherwise it is one statement.
	block      bool
	xid        string
	structural bool
	routes     []*route
	savepoints map[string]map[*route]int64 // the rows gathered at each
}

// preparedXA holds the rows of an XA transaction until its outcome. Its GTID
// stays out of every position until then, so after a restart it is sent again.
type preparedXA struct {
	id    gtid.ID
	steps map[*route][]step
}

// seen adds the prepared transactions to a position.
func (r *reader) seen(position gtid.Set) gtid.Set {
	if len(r.prepared) > 0 {
		position = position.Clone()
		for _, xa := range r.prepared {
			position.Add(xa.id)
		}
	}
	return position
}

func (r *reader) begin(e *binlog.Event) error {
	if r.txn.open { // a replica that crashed can leave one unfinished, and logs it again
		if err := r.rollBack(nil); err != nil {
			return err
		}
	}
	r.txn = transaction{serial: r.txn.serial + 1, id: e.ID, time: e.Time, open: true, routes: r.txn.routes[:0]}
	return nil
}

func (r *reader) commit(ctx context.Context) error {
	if r.txn.open {
		r.position.Add(r.txn.id)
		r.advance(r.txn.time)
	}
	return r.end(ctx)
}

func (r *reader) end(ctx context.Context) error {
	r.txn.open = false
	if r.txn.structural || r.undelivered >= r.mirror.sizes.batchBytes || time.Since(r.deliveredAt) >= deliveryInterval {
		return r.deliver(ctx)
	}
	return nil
}

// rollBack drops the transaction's rows since a savepoint, or all for nil. MySQL
// logs rows that it then undoes if the transaction also wrote a table that cannot roll back.
func (r *reader) rollBack(savepoint map[*route]int64) error {
	for _, route := range r.txn.routes {
		taken, err := route.takeBack(max(route.start, savepoint[route]))
		if err != nil {
			return err
		}
		r.mirror.backlog.releaseSteps(taken)
	}
	return nil
}

func (r *reader) prepare(ctx context.Context) (err error) {
	xa := &preparedXA{r.txn.id, map[*route][]step{}}
	r.prepared[r.txn.xid] = xa
	for _, route := range r.txn.routes {
		if xa.steps[route], err = route.takeBack(route.start); err != nil {
			return err
		}
	}
	return r.end(ctx)
}

func (r *reader) forgetPrepared(xid string) {
	if xa := r.prepared[xid]; xa != nil {
		for _, steps := range xa.steps {
			r.mirror.backlog.releaseSteps(steps)
		}
		r.position.Add(xa.id)
		delete(r.prepared, xid)
	}
}

// commitPrepared applies an XA transaction. A feed that began between its two
// phases has seen the rows neither in the binlog nor, perhaps, in its snapshot.
func (r *reader) commitPrepared(xid string) error {
	xa := r.prepared[xid]
	for _, route := range r.routes {
		switch {
		case !r.wants(route.feed):
		case xa == nil || route.feed.delivered.Has(xa.id):
			r.affect(route, ddl.Effect{Table: route.name, Action: ddl.Replace})
		case xa.steps[route] != nil:
			if err := route.seal(); err != nil {
				return err
			}
			r.touch(route)
			route.add(xa.steps[route]...)
			delete(xa.steps, route)
		}
	}
	r.forgetPrepared(xid)
	return nil
}

func (r *reader) statement(ctx context.Context, e *binlog.Event) (err error) {
	var argument string
	is := func(prefix string) (ok bool) {
		argument, ok = strings.CutPrefix(e.SQL, prefix)
		return ok
	}
	switch {
	case e.SQL == "BEGIN":
		r.txn.block = true
	case e.SQL == "COMMIT":
		r.txn.block = false
	case e.SQL == "ROLLBACK":
		r.txn.block, err = false, r.rollBack(nil)
	case is("SAVEPOINT "):
		r.setSavepoint(strings.ToLower(argument))
	case is("ROLLBACK TO "):
		err = r.rollBack(r.txn.savepoints[strings.ToLower(argument)])
	case is("XA START "):
		r.txn.block, r.txn.xid = true, argument
	case is("XA COMMIT "):
		err = r.commitPrepared(argument)
	case is("XA ROLLBACK "):
		r.forgetPrepared(argument)
	default:
		err = r.effects(ctx, ddl.Parse(e.SQL, e.Session))
	}
	if err != nil || r.txn.block {
		return err
	}
	return r.commit(ctx)
}

func (r *reader) setSavepoint(name string) {
	counts := make(map[*route]int64, len(r.txn.routes))
	for _, route := range r.txn.routes {
		counts[route] = route.count()
	}
	if r.txn.savepoints == nil {
		r.txn.savepoints = map[string]map[*route]int64{}
	}
	r.txn.savepoints[name] = counts
}

// effects passes on what a statement does. What came before is delivered first,
// so that a table which must stop at the statement has everything up to it.
func (r *reader) effects(ctx context.Context, effects []ddl.Effect) error {
	if len(effects) > 0 && len(r.txn.routes) == 0 {
		if err := r.deliver(ctx); err != nil {
			return err
		}
	}
	for _, e := range effects {
		if r.foldNames {
			e.Table = ddl.Table{Database: strings.ToLower(e.Table.Database), Name: strings.ToLower(e.Table.Name)}
		}
		switch route := r.routes[e.Table]; {
		case e.Action == ddl.DropDatabase:
			for name, route := range r.routes {
				if name.Database == e.Table.Database {
					r.affect(route, ddl.Effect{Table: name, Action: ddl.Drop})
				}
			}
		case route != nil:
			r.affect(route, e)
		case e.Action == ddl.Write || !r.server.config.selects(e.Table):
		case e.Action == ddl.Drop:
			r.log.Warn("a source table is gone; any mirror of it stays as it is", "table", e.Table.String())
		default:
			if err := r.adopt(ctx, e.Table); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *reader) affect(route *route, e ddl.Effect) {
	switch {
	case !r.wants(route.feed):
	case e.Action == ddl.Write:
		r.fail(route.feed, stopf("%s: a change was logged as a statement, without its rows; binlog_format must be ROW in every session, and then %s",
			route.name, resyncAdvice))
	default:
		r.touch(route)
		route.add(step{Effect: e})
		r.txn.structural = true
	}
}

// adopt begins to mirror a table that the current statement brought about.
func (r *reader) adopt(ctx context.Context, name ddl.Table) error {
	f, err := r.mirror.attach(ctx, r, name)
	if errors.Is(err, errNameTaken) {
		r.log.Error("a new table is refused", "table", name.String(), "error", err)
		return nil
	}
	if err != nil {
		return err
	}
	r.affect(r.route(f, name), ddl.Effect{Table: name, Action: ddl.Replace})
	return nil
}

// route sends a shard's changes to a feed.
func (r *reader) route(f *feed, name ddl.Table) *route {
	r.routes[name] = &route{name: name, feed: f, backlog: r.mirror.backlog}
	return r.routes[name]
}
