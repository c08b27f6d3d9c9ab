package simulation

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/compaction"
	"github.com/tarn-table/tarn/internal/model"
	"github.com/tarn-table/tarn/table"
)

var errWrong = errors.New("a wrong answer")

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

func (a *actor) write() *job {
	m := a.auditor.history.Latest()
	switch n := a.rand.IntN(20); {
	case a.failed != nil && a.chance(2):
		return jobOf(a.failed.op, a.failed.excuses)
	case n == 0:
		number := a.recent()
		return jobOf(model.Restore(number), a.orExpired(isRefusal, &number))
	case n < 10:
		return jobOf(a.generator.Change(m), isRefusal)
	}
	// A plain write never fails for a race, unless that took one of its columns.
	j := jobOf(a.generator.Write(m), isInput)
	if a.chance(8) {
		j.run = func(ctx context.Context, t *table.Table) (table.Commit, error) {
			tx, err := t.Begin(ctx, &table.TxOptions{Hold: time.Minute})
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
		var exported int64
		return &job{text: "export as " + pin, excuses: a.orExpired(isRefusal, &exported), run: func(ctx context.Context, t *table.Table) (table.Commit, error) {
			_, err := t.Export(ctx, pin)
			return table.Commit{}, err
		}}
	}
	return jobOf(a.generator.Service(a.auditor.history.Latest()), isRefusal)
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
	verify := a.chance(6)
	run := func(ctx context.Context, t *table.Table) (table.Commit, error) {
		s, err := t.Snapshot(ctx, opts)
		if err != nil {
			return table.Commit{}, err
		}
		if s.Number() < number {
			return table.Commit{}, fmt.Errorf("%w: snapshot %d, after commit %d was made", errWrong, s.Number(), number)
		}
		if number = s.Number(); verify {
			return table.Commit{}, s.Verify(ctx)
		}
		return table.Commit{}, a.scan(ctx, s)
	}
	return &job{text: fmt.Sprintf("read %+v", opts.Commit), run: run, excuses: a.orExpired(func(error) bool { return false }, &number)}
}

func (a *actor) scan(ctx context.Context, s *table.Snapshot) error {
	rows, err := s.Scan(ctx, nil)
	if err != nil {
		return err
	}
	var batches []arrow.RecordBatch
	for batch, err := range rows.All() {
		if err != nil {
			return err
		}
		batches = append(batches, batch)
	}
	m, err := a.auditor.history.At(s.Number())
	if err == nil {
		err = m.CheckRows(batches...)
	}
	if err != nil {
		return fmt.Errorf("%w: snapshot %d: %w", errWrong, s.Number(), err)
	}
	return nil
}
