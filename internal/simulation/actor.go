package simulation

import (
	"context"
	"errors"
	"strings"

	"github.com/tarn-table/tarn/internal/model"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
	"github.com/tarn-table/tarn/table"
)

// job is one call of the table by an actor.
type job struct {
	text string
	// op is its effect on the model, if it has any.
	op  *model.Op
	run func(context.Context, *table.Table) (table.Commit, error)
	// excuses reports whether a correct table may give an error with no fault to blame.
	excuses func(error) bool

	cancel context.CancelFunc
	// hurt says that a fault struck it.
	hurt bool
	// landed is its commit, if it has one. denied says that its caller was told
	// that it has none, and never will.
	landed *table.Commit
	denied bool
}

// actor does one job after another, and starts a new process when its last has died.
type actor struct {
	*scheduler
	name string
	next func(*actor) *job

	process *process
	ctx     context.Context
	table   *table.Table
	// failed is the last job, if it is not known to have committed.
	failed *job
}

// pause waits for the scheduler. From then until its next call of the table,
// the actor has the world to itself.
func (a *actor) pause() { _ = a.await(&request{caller: a.name}) }

func (a *actor) live(ctx context.Context, jobs int) {
	defer a.actors.Add(-1)
	a.pause()
	for done := 0; done < jobs && a.Err == nil; {
		if a.table == nil {
			a.start(ctx)
			continue
		}
		a.do(a.next(a))
		if done++; a.process.dead || a.chance(12) {
			a.stop()
		}
	}
	a.stop()
}

func (a *actor) start(ctx context.Context) {
	a.process = &process{actor: a}
	a.ctx, a.process.end = context.WithCancel(ctx)
	maintenance := oneOf(a.world, table.Manual, table.Manual, table.Inline, table.Background)
	tbl, err := table.Open(a.ctx, "simulation", a.options(a.process, maintenance))
	a.pause()
	if a.table = tbl; err != nil {
		a.judge("open", err, a.process.hurt && isFault(err))
		a.process.end()
	}
}

func (a *actor) stop() {
	if a.table == nil {
		return
	}
	err := a.table.Close(a.ctx)
	a.pause()
	a.judge("upkeep", err, a.process.hurt && isFault(err))
	a.process.end()
	a.table = nil
}

// isFault reports whether an error passes on a fault of the scheduler's.
func isFault(err error) bool {
	return errors.Is(err, storagetest.ErrInjected) || errors.Is(err, errDead) || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
}

// judge accepts an error only if there is an excuse for it. There is none for a
// claim that the table is damaged.
func (a *actor) judge(what string, err error, excused bool) {
	if err != nil && (!excused || errors.As(err, new(*table.CorruptError))) {
		a.violate("%s: %s: %w", a.name, what, err)
	}
}

// call runs part of a job, and returns with the world to itself again.
func (a *actor) call(j *job, run func(context.Context)) {
	ctx, cancel := context.WithCancel(context.WithValue(a.ctx, jobKey{}, j))
	defer cancel()
	j.cancel = cancel
	run(ctx)
	a.pause()
	j.hurt = j.hurt || a.process.dead
}

func (a *actor) do(j *job) {
	a.log("%s begins: %s", a.name, j.text)
	a.auditor.jobs = append(a.auditor.jobs, j)
	var commit table.Commit
	var err error
	a.call(j, func(ctx context.Context) { commit, err = j.run(ctx, a.table) })
	if a.failed = nil; err != nil {
		a.failed = j
	}
	a.log("%s returns: commit %d, skipped %t, %v", a.name, commit.Number, commit.Skipped, err)
	a.judge(strings.Fields(j.text)[0], err, j.hurt && isFault(err) || err != nil && j.excuses(err))
	unknown, isUnknown := errors.AsType[*table.UnknownOutcomeError](err)
	switch {
	case j.op == nil || a.process.dead:
	case isUnknown:
		a.settle(j, unknown.ID)
	case err != nil:
		j.denied = true
	case commit.Skipped:
		j.denied = true
		a.auditor.checkSkipped(j, commit.Number)
	case !j.op.Service && (j.landed == nil || j.landed.Number != commit.Number):
		a.violate("%s was told of commit %d, but made %+v", a.name, commit.Number, j.landed)
	}
}

// settle asks for the outcome of a job.
func (a *actor) settle(j *job, id string) {
	var commit table.Commit
	var committed bool
	var err error
	asking := &job{}
	a.call(asking, func(ctx context.Context) { commit, committed, err = a.table.Outcome(ctx, id) })
	a.log("%s asks for the outcome: commit %d, %t, %v", a.name, commit.Number, committed, err)
	if a.judge("outcome", err, asking.hurt || errors.Is(err, table.ErrConflict)); err != nil {
		return
	}
	a.Counts["outcome settled"]++
	if j.denied = !committed; committed && !j.op.Service && (j.landed == nil || j.landed.Number != commit.Number) {
		a.violate("%s was told that the outcome was commit %d, but made %+v", a.name, commit.Number, j.landed)
	}
}
