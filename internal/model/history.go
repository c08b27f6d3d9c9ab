package model

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/tarn-table/tarn/table"
)

// Op is a transaction or a service: one call of a table, and its effect on a model.
type Op struct {
	// Service says that no row changes.
	Service bool

	text    string
	run     func(context.Context, *table.Table) (table.Commit, error)
	steps   []step
	reports []report
	effect  func(*Model, *History) error
}

// step is one call of a Tx.
type step struct {
	text  string
	stage func(context.Context, *table.Tx) error
	apply func(*Model)
}

func (op *Op) String() string { return op.text }

// Run does the operation. For a service it may return a zero Commit.
func (op *Op) Run(ctx context.Context, t *table.Table) (table.Commit, error) {
	if op.run != nil {
		return op.run(ctx, t)
	}
	return t.Transact(ctx, func(tx *table.Tx) error { return op.Stage(ctx, tx) })
}

// Stage adds the changes of a [Generator.Change] or [Generator.Write] to a
// transaction, which the caller commits.
func (op *Op) Stage(ctx context.Context, tx *table.Tx) error {
	for _, s := range op.steps {
		if err := s.stage(ctx, tx); err != nil {
			return err
		}
	}
	return nil
}

func transaction(steps []step, reports []report) *Op {
	op := &Op{steps: steps, reports: reports, effect: func(m *Model, _ *History) error {
		err := m.advance(reports)
		for _, s := range steps {
			s.apply(m)
		}
		return err
	}}
	for _, r := range reports {
		op.steps = append(op.steps, step{text: r.String(), stage: r.stage})
	}
	var texts []string
	for _, s := range op.steps {
		texts = append(texts, s.text)
	}
	op.text = strings.Join(texts, "\n  then ")
	return op
}

// Restore returns the operation that restores a commit.
func Restore(commit int64) *Op {
	return &Op{
		text: fmt.Sprint("restore ", commit),
		run:  func(ctx context.Context, t *table.Table) (table.Commit, error) { return t.Restore(ctx, commit) },
		effect: func(m *Model, h *History) error {
			earlier, err := h.at(commit)
			if err == nil {
				*m = *earlier
			}
			return err
		},
	}
}

// History is the operations that a table has committed, by number. It is safe
// for concurrent use, and they may be recorded in any order. A commit that is not
// recorded is taken to change nothing.
type History struct {
	mu      sync.Mutex
	entries []entry
}

type entry struct {
	number int64
	op     *Op
	after  *Model // worked out when first needed
}

// NewHistory starts from a model of commit 0.
func NewHistory(first *Model) *History { return &History{entries: []entry{{after: first}}} }

// Record notes the commit that an operation became, unless that was Skipped.
func (h *History) Record(commit table.Commit, op *Op) {
	if commit.Skipped || commit.Number == 0 || op.effect == nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	at := h.count(commit.Number)
	h.entries = slices.Insert(h.entries, at, entry{number: commit.Number, op: op})
	for i := at; i < len(h.entries); i++ {
		h.entries[i].after = nil
	}
}

// Clone returns a history that goes its own way from here.
func (h *History) Clone() *History {
	h.mu.Lock()
	defer h.mu.Unlock()
	return &History{entries: slices.Clone(h.entries)}
}

// count returns how many entries there are up to a commit.
func (h *History) count(number int64) (n int) {
	for n < len(h.entries) && h.entries[n].number <= number {
		n++
	}
	return n
}

// At returns the model after a commit. It fails if the table has committed an
// operation that it had to skip or refuse.
func (h *History) At(number int64) (*Model, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.at(number)
}

func (h *History) at(number int64) (*Model, error) {
	n := h.count(number)
	for i := 1; i < n; i++ {
		if e := &h.entries[i]; e.after == nil {
			m := h.entries[i-1].after.clone()
			if err := e.op.effect(m, h); err != nil {
				return h.entries[i-1].after, fmt.Errorf("commit %d should not have been made: %w", e.number, err)
			}
			e.after = m
		}
	}
	return h.entries[n-1].after, nil
}

// Latest returns the model after all that is recorded, as far as that is valid.
func (h *History) Latest() *Model {
	m, _ := h.At(1 << 62)
	return m
}

// Check compares a snapshot with the model of its commit.
func (h *History) Check(ctx context.Context, s *table.Snapshot) error {
	m, err := h.At(s.Number())
	if err != nil {
		return err
	}
	return m.Check(ctx, s)
}

// Refusal reports whether an error is one that a correct table may give to a
// generated operation with nothing committed: its position was not the table's,
// or since it was made another commit took a column, a partitioning or a snapshot
// that it names, or kept undoing its work.
func Refusal(err error) bool {
	return errors.As(err, new(*table.PositionError)) || errors.As(err, new(*table.InputError)) ||
		errors.Is(err, table.ErrConflict) || errors.Is(err, table.ErrExpired)
}

// Expect reports whether the outcome of an operation that raced with none is the
// right one. It must be called before the operation is recorded.
func (h *History) Expect(op *Op, commit table.Commit, err error) error {
	var want error
	if len(op.reports) > 0 {
		want = (&Model{sources: maps.Clone(h.Latest().sources)}).advance(op.reports)
	}
	switch {
	case errors.Is(want, errPosition) && errors.As(err, new(*table.PositionError)):
		return nil
	case err == nil && !errors.Is(want, errPosition) && (op.Service || commit.Skipped == errors.Is(want, errSkipped)):
		return nil
	}
	return errors.Join(fmt.Errorf("the outcome was %+v", commit), err, want)
}
