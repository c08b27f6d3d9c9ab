package table

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tarn-table/tarn/filegroup"
	"github.com/tarn-table/tarn/internal/parallel"
	"github.com/tarn-table/tarn/timeline"
)

// keeper runs a Table's maintenance in two lanes. Writers may have to wait for
// the one that pays their debt, so work that can take long has its own.
type keeper struct {
	debt, tidying lane
	// replaced, guarded by the tidying lane, is the time of commit agedFence,
	// which replaced the oldest snapshot.
	agedFence int64
	replaced  time.Time

	mu    sync.Mutex
	first error
}

// lane runs rounds of some services, one round at a time.
type lane struct {
	services []func(context.Context) error
	// then is woken after each round in the background.
	then *lane
	// busy is held by any round, automatic or not.
	busy chan struct{}

	mu sync.Mutex
	// wanted says that a write has come since the current round began. round is
	// closed when that round ends, and is nil if none is running.
	wanted bool
	round  chan struct{}
	// began is the state at the start of the latest round in the background.
	began atomic.Pointer[timeline.State]
}

func (k *keeper) init(t *Table) {
	k.debt.services, k.debt.then = []func(context.Context) error{t.mergeDueRuns, t.compactDue}, &k.tidying
	k.tidying.services = []func(context.Context) error{t.resizeDue, t.cleanDue}
	k.debt.busy, k.tidying.busy = make(chan struct{}, 1), make(chan struct{}, 1)
}

// run makes no request unless the newest known state has work due.
func (l *lane) run(ctx context.Context) (failures error) {
	select {
	case l.busy <- struct{}{}:
		defer func() { <-l.busy }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for _, service := range l.services {
		if ctx.Err() != nil {
			break
		}
		// Losing to another service is no failure: it has done the work.
		if err := service(ctx); !errors.Is(err, ErrConflict) {
			failures = errors.Join(failures, err)
		}
	}
	return cmp.Or(ctx.Err(), failures)
}

func (k *keeper) run(ctx context.Context) error {
	err := k.debt.run(ctx)
	if ctx.Err() != nil {
		return err
	}
	return errors.Join(err, k.tidying.run(ctx))
}

// afterWrite starts the upkeep that a commit may have made due.
func (t *Table) afterWrite(ctx context.Context) {
	switch t.opts.Maintenance {
	case Inline:
		t.automatically(ctx, t.keeper.run)
	case Background:
		t.wake(&t.keeper.debt)
	}
}

// beforeWrite waits for the round in progress if writers have outrun maintenance.
func (t *Table) beforeWrite(ctx context.Context) {
	if round := t.keeper.debt.running(); round != nil && overdrawn(t.keeper.debt.began.Load(), t.timeline.Known()) {
		select {
		case <-round:
		case <-ctx.Done():
		}
	}
}

func (l *lane) running() chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.round
}

func (t *Table) wake(l *lane) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.wanted = true; l.round == nil {
		l.round = make(chan struct{})
		l.began.Store(t.timeline.Known())
		go t.keep(l)
	}
}

func (t *Table) keep(l *lane) {
	for more := true; more; {
		l.mu.Lock()
		l.wanted = false
		l.mu.Unlock()
		if t.automatically(t.life, l.run); l.then != nil {
			t.wake(l.then)
		}
		l.mu.Lock()
		close(l.round)
		if l.round, more = nil, l.wanted; more {
			l.round = make(chan struct{})
			l.began.Store(t.timeline.Known())
		}
		l.mu.Unlock()
	}
}

func (t *Table) automatically(ctx context.Context, round func(context.Context) error) {
	ctx, leave, err := t.enter(ctx)
	if err != nil {
		return
	}
	err = func() (err error) {
		defer parallel.Recover(&err)
		return round(ctx)
	}()
	cancelled := ctx.Err() != nil
	if leave(); err == nil || cancelled {
		return
	}
	failure := &MaintenanceError{err}
	t.observer.log.WarnContext(ctx, "maintenance failed", "error", err)
	t.keeper.mu.Lock()
	defer t.keeper.mu.Unlock()
	if t.opts.OnMaintenanceError != nil {
		t.opts.OnMaintenanceError(failure)
	} else if t.keeper.first == nil {
		t.keeper.first = failure
	}
}

// drain waits until no round is running or wanted.
func (k *keeper) drain(ctx context.Context) {
	for _, l := range []*lane{&k.debt, &k.tidying} {
		for round := l.running(); round != nil && ctx.Err() == nil; round = l.running() {
			select {
			case <-round:
			case <-ctx.Done():
			}
		}
	}
}

func (k *keeper) failure() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.first
}

// overdrawn reports whether writers have outrun a round so far that they should
// wait for it. One large write has not: its debt is what the round is paying.
func overdrawn(began, now *timeline.State) bool {
	const mostLogs, mostRuns, leastDebt = 64, 64, 64 << 20
	if len(now.Logs) > mostLogs && slices.ContainsFunc(filegroup.Slices(now), func(s filegroup.Slice) bool { return len(s.Logs) > mostLogs }) {
		return true
	}
	var stored int64
	for _, g := range now.Groups {
		if g.Base != nil {
			stored += g.Base.Bytes
		}
	}
	debt := logBytes(now)
	return debt > max(leastDebt, stored/10) && debt-logBytes(began) > stored/50 || len(now.Index) > mostRuns
}

// logBytes returns the size in memory of the operations that a scan must merge.
func logBytes(state *timeline.State) (size int64) {
	for _, log := range state.Logs {
		var rows int64
		for _, span := range log.Spans {
			rows += span.Rows
		}
		size += filegroup.LogSpan{File: log.File, Span: timeline.Span{Rows: rows}}.Bytes()
	}
	return size
}
