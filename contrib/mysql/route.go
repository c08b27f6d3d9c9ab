package mysql

import (
	"slices"

	"github.com/tarn-table/tarn/contrib/mysql/internal/binlog"
	"github.com/tarn-table/tarn/contrib/mysql/internal/column"
	"github.com/tarn-table/tarn/contrib/mysql/internal/ddl"
)

const largeBatch = 64 << 10

// route gathers one shard's changes until the reader's next delivery.
type route struct {
	name    ddl.Table
	feed    *feed
	backlog *backlog

	tableMap   *binlog.TableMap
	definition *column.Definition
	builder    *column.Builder
	last       *column.Shape // of the last batch, if it was large

	steps  []step
	sealed int64 // rows in steps
	listed bool  // among the reader's busy routes

	// The last transaction to change the shard, and the rows gathered before it.
	transaction int64
	start       int64
}

// count returns the rows gathered since the last delivery.
func (r *route) count() int64 {
	if r.builder == nil {
		return r.sealed
	}
	return r.sealed + int64(r.builder.Len())
}

// seal moves the builder's rows into the backlog.
func (r *route) seal() error {
	if r.builder == nil || r.builder.Len() == 0 {
		return nil
	}
	size := r.builder.Bytes()
	if r.last = nil; size >= largeBatch {
		r.last = r.builder.Shape()
	}
	s, err := r.hold(r.builder.Finish(), int64(size+size/8), r.definition) // with the slack that growing left
	if err == nil {
		r.add(s)
	}
	return err
}

func (r *route) hold(rows column.Rows, size int64, d *column.Definition) (step, error) {
	held, err := r.backlog.hold(rows, size, r.feed.inRound.Load())
	return step{Effect: ddl.Effect{Table: r.name}, rows: held, definition: d}, err
}

func (r *route) add(steps ...step) {
	for _, s := range steps {
		if r.steps = append(r.steps, s); s.rows != nil {
			r.sealed += s.rows.count
		}
	}
}

// takeBack removes and returns the rows after the first keep.
func (r *route) takeBack(keep int64) (taken []step, err error) {
	if err := r.seal(); err != nil {
		return nil, err
	}
	for r.sealed > keep && r.steps[len(r.steps)-1].rows != nil {
		last := r.steps[len(r.steps)-1]
		r.steps, r.sealed = r.steps[:len(r.steps)-1], r.sealed-last.rows.count
		if r.sealed < keep {
			if last, err = r.keepFirst(last, keep-r.sealed); err != nil {
				r.backlog.releaseSteps(taken)
				return nil, err
			}
		}
		taken = append(taken, last)
	}
	slices.Reverse(taken)
	return taken, nil
}

// keepFirst adds the first n rows of a step to the route, and returns the others.
func (r *route) keepFirst(s step, n int64) (step, error) {
	rows, err := r.backlog.load(s.rows)
	r.backlog.release(s.rows)
	if err != nil {
		return step{}, err
	}
	at, _ := slices.BinarySearch(rows.Deletes, int32(n))
	later := slices.Clone(rows.Deletes[at:])
	for i := range later {
		later[i] -= int32(n)
	}
	first, err := r.hold(column.Rows{Batch: rows.Batch.NewSlice(0, n), Deletes: rows.Deletes[:at]}, s.rows.bytes, s.definition)
	if err != nil {
		return step{}, err
	}
	r.add(first)
	return r.hold(column.Rows{Batch: rows.Batch.NewSlice(n, s.rows.count), Deletes: later}, s.rows.bytes, s.definition)
}

// discard drops all that was gathered.
func (r *route) discard() {
	r.backlog.releaseSteps(r.steps)
	*r = route{name: r.name, feed: r.feed, backlog: r.backlog}
}

func (r *route) define(m *binlog.TableMap, d *column.Definition) {
	r.tableMap, r.definition, r.builder, r.last = m, d, column.NewBuilder(d), nil
}

// append decodes an event's rows, and returns their size.
func (r *route) append(e *binlog.Event) (bytes int, err error) {
	if r.last != nil && r.builder.Len() == 0 {
		r.builder.Reserve(r.last, r.last.Rows)
	}
	before := r.builder.Bytes()
	err = r.builder.AppendImages(e.Change, e.Images)
	return r.builder.Bytes() - before, err
}
