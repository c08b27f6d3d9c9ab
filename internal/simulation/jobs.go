package simulation

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tarn-table/tarn/compaction"
	"github.com/tarn-table/tarn/internal/model"
	"github.com/tarn-table/tarn/table"
)

// eager finds upkeep due even in tables this small.
var eager = compaction.Each(func(s compaction.Slice) compaction.Action {
	if s.Logs < 2 {
		return 0
	}
	return compaction.MergeLogs + compaction.Action(s.LogRows%3)
})

func isInput(err error) bool { return errors.As(err, new(*table.InputError)) }

// isRefusal leaves out ErrExpired, which only a call that names a snapshot may give.
func isRefusal(err error) bool { return model.Refusal(err) && !errors.Is(err, table.ErrExpired) }

func jobOf(op *model.Op, excuses func(error) bool) *job {
	return &job{text: op.String(), op: op, run: op.Run, excuses: excuses}
}

// recent returns one of the last few commits, which cleaning may have taken.
func (a *actor) recent() int64 { return max(a.auditor.head().Number-a.rand.Int64N(6), 0) }

// orExpired also excuses ErrExpired, once any of some snapshots is no longer retained.
func (a *actor) orExpired(excuses func(error) bool, numbers ...*int64) func(error) bool {
	return func(err error) bool {
		gone := slices.ContainsFunc(numbers, func(n *int64) bool { return !a.auditor.head().Retains(*n) })
		return excuses(err) || gone && errors.Is(err, table.ErrExpired)
	}
}

// repeatable leaves out what may add a column, which the model cannot do twice.
func (a *actor) repeatable(op *model.Op) bool {
	return a.generator.NoEvolve && !strings.Contains(op.String(), "add ")
}

func (a *actor) write() *job {
	m := a.auditor.history.Latest()
	switch n := a.rand.IntN(20); {
	case a.failed != nil && (a.failed.denied || a.repeatable(a.failed.op)) && a.chance(2):
		again := jobOf(a.failed.op, a.failed.excuses)
		a.failed = nil
		return again
	case a.sourced != nil && a.repeatable(a.sourced) && a.chance(3):
		return jobOf(a.sourced, isRefusal)
	case n == 0:
		number := a.recent()
		return jobOf(model.Restore(number), a.orExpired(isRefusal, &number))
	case n < 10:
		op := a.generator.Change(m)
		if strings.Contains(op.String(), "progress") {
			a.sourced = op
		}
		return jobOf(op, isRefusal)
	}
	// A plain write never fails for a race, unless that took one of its columns.
	j := jobOf(a.generator.Write(m), isInput)
	if a.chance(8) {
		j.run = func(ctx context.Context, t *table.Table) (table.Commit, error) {
			tx, err := t.Begin(ctx, &table.TxOptions{PinTTL: time.Minute})
			if err != nil {
				return table.Commit{}, err
			}
			defer tx.Abort()
			if err := j.op.Stage(ctx, tx); err != nil {
				return table.Commit{}, err
			}
			return tx.Commit(ctx)
		}
	}
	return j
}

func (a *actor) serve() *job {
	pin := oneOf(a.world, "first", "second")
	switch n := a.rand.IntN(20); {
	case n < 7:
		return jobOf(model.Clean(oneOf[int64](a.world, 0, 0, 0, 3)), isRefusal)
	case n < 9:
		number := a.recent()
		opts := &table.PinOptions{Commit: table.Set(number), Hold: a.chance(4), TTL: oneOf(a.world, 0, time.Minute)}
		return &job{
			text: fmt.Sprintf("pin %d as %s", number, pin), excuses: a.orExpired(isRefusal, &number),
			run: func(ctx context.Context, t *table.Table) (table.Commit, error) { return t.Pin(ctx, pin, opts) },
		}
	case n < 10:
		return &job{
			text: "unpin " + pin, excuses: func(err error) bool { return isRefusal(err) || errors.Is(err, table.ErrNoPin) },
			run: func(ctx context.Context, t *table.Table) (table.Commit, error) { return t.Unpin(ctx, pin) },
		}
	case n < 11:
		return &job{text: "export", excuses: isRefusal, run: a.export}
	case n < 12:
		// A scrub writes a checkpoint, so cleaning can take the last from under a process that is opening.
		return &job{text: "scrub", excuses: isRefusal, run: func(ctx context.Context, t *table.Table) (table.Commit, error) {
			return t.Compact(ctx, &table.CompactOptions{Scrub: true})
		}}
	}
	return jobOf(a.generator.Service(a.auditor.history.Latest()), isRefusal)
}

func (a *actor) export(ctx context.Context, t *table.Table) (none table.Commit, err error) {
	e, err := t.Export(ctx, a.name)
	if err != nil {
		return none, err
	}
	m, _ := a.auditor.history.At(e.Snapshot.Number())
	return none, m.CheckExport(ctx, e, a.process.Get)
}

func (a *actor) read() *job {
	head := a.auditor.head()
	number, opts := head.Number, &table.SnapshotOptions{}
	pins := slices.DeleteFunc(slices.Sorted(maps.Keys(head.Pins)), func(name string) bool { return strings.HasPrefix(name, "_") })
	if len(pins) > 0 && a.chance(2) {
		number = head.Pins[oneOf(a.world, pins...)].Commit
		opts.Commit = table.Set(number)
	} else if a.chance(3) {
		number = a.recent()
		opts.Commit = table.Set(number)
	}
	after := min(a.recent(), number)
	if len(pins) > 0 && a.chance(2) {
		after = min(head.Pins[oneOf(a.world, pins...)].Commit, number)
	}
	// The shared generator is out of bounds while the job runs.
	way, probes, history := oneOf(a.world, "scan", "probe", "changes", "changes", "verify"), model.NewGenerator(a.rand.Uint64()), a.auditor.history
	probes.Keys, probes.Rows = a.generator.Keys, a.generator.Rows
	run := func(ctx context.Context, t *table.Table) (none table.Commit, err error) {
		s, err := t.Snapshot(ctx, opts)
		if err != nil {
			return none, err
		}
		if s.Number() < number {
			return none, fmt.Errorf("got snapshot %d, after commit %d was made", s.Number(), number)
		}
		number = s.Number()
		// The auditor has failed the run if there are no such models.
		earlier, _ := history.At(after)
		m, _ := history.At(number)
		switch way {
		case "scan":
			return none, m.Check(ctx, s)
		case "probe":
			return none, probes.Probe(ctx, t, s, m)
		case "changes":
			return none, probes.ProbeChanges(ctx, history, after, s, !earlier.SameColumns(m))
		}
		return none, s.Verify(ctx)
	}
	needs := []*int64{&number}
	if way == "changes" {
		needs = append(needs, &after)
	}
	return &job{text: fmt.Sprintf("%s from %d, after %d", way, number, after), run: run, excuses: a.orExpired(func(error) bool { return false }, needs...)}
}
