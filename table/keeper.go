package table

import (
	"context"
	"sync"
	"time"

	"github.com/tarn-table/tarn/filegroup"
	"github.com/tarn-table/tarn/internal/parallel"
	"github.com/tarn-table/tarn/timeline"
)

// keeper runs a Table's automatic maintenance, one round at a time.
type keeper struct {
	// busy is held by any round, automatic or not.
	busy chan struct{}
	// replaced, guarded by busy, is the time of commit agedFence, which replaced
	// the oldest snapshot.
	agedFence int64
	replaced  time.Time

	mu sync.Mutex
	// wanted says that a write has come since the current round began. round is
	// closed when that round ends, and is nil if none is running.
	wanted bool
	round  chan struct{}
	first  error
}

// afterWrite starts the upkeep that a commit may have made due.
func (t *Table) afterWrite(ctx context.Context) {
	k := &t.keeper
	switch t.opts.Maintenance {
	case Inline:
		t.automatically(ctx)
	case Background:
		k.mu.Lock()
		if k.wanted = true; k.round == nil {
			k.round = make(chan struct{})
			go t.keep()
		}
		k.mu.Unlock()
	}
}

// beforeWrite waits for the round in progress if writers have outrun maintenance.
func (t *Table) beforeWrite(ctx context.Context) {
	if round := t.keeper.running(); round != nil && overdrawn(t.timeline.Known()) {
		select {
		case <-round:
		case <-ctx.Done():
		}
	}
}

func (k *keeper) running() chan struct{} {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.round
}

func (t *Table) keep() {
	k := &t.keeper
	for more := true; more; {
		k.mu.Lock()
		k.wanted = false
		k.mu.Unlock()
		t.automatically(t.life)
		k.mu.Lock()
		close(k.round)
		if k.round, more = nil, k.wanted; more {
			k.round = make(chan struct{})
		}
		k.mu.Unlock()
	}
}

func (t *Table) automatically(ctx context.Context) {
	ctx, leave, err := t.enter(ctx)
	if err != nil {
		return
	}
	err = func() (err error) {
		defer parallel.Recover(&err)
		return t.maintain(ctx)
	}()
	cancelled := ctx.Err() != nil
	if leave(); err == nil || cancelled {
		return
	}
	failure := &MaintenanceError{err}
	t.observer.log.WarnContext(ctx, "maintenance failed", "error", err)
	if t.opts.OnMaintenanceError != nil {
		t.opts.OnMaintenanceError(failure)
		return
	}
	t.keeper.mu.Lock()
	defer t.keeper.mu.Unlock()
	if t.keeper.first == nil {
		t.keeper.first = failure
	}
}

// drain waits until no round is running or wanted.
func (k *keeper) drain(ctx context.Context) {
	for round := k.running(); round != nil && ctx.Err() == nil; round = k.running() {
		select {
		case <-round:
		case <-ctx.Done():
		}
	}
}

func (k *keeper) failure() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.first
}

// overdrawn reports whether writers have outrun maintenance so far that they
// should wait for it.
func overdrawn(state *timeline.State) bool {
	const mostLogs, mostRuns, leastDebt = 64, 64, 64 << 20
	var debt, stored int64
	logs := map[timeline.GroupID]int{}
	for _, log := range state.Logs {
		var rows int64
		for _, span := range log.Spans {
			if rows += span.Rows; len(state.Logs) > mostLogs {
				if logs[span.Group]++; logs[span.Group] > mostLogs {
					return true
				}
			}
		}
		debt += filegroup.LogSpan{File: log.File, Span: timeline.Span{Rows: rows}}.Bytes()
	}
	for _, g := range state.Groups {
		if g.Base != nil {
			stored += g.Base.Bytes
		}
	}
	return debt > leastDebt+stored*3/10 || len(state.Index) > mostRuns
}
