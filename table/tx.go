package table

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/timeline"
)

// Tx is a list of changes that become one commit. They apply in the order of
// the calls, and each sees those before it. A Tx is not safe for concurrent
// use, and after any error it can only be aborted.
//
// Calls check and buffer their input; nothing reaches the table's storage until
// Commit, which plans against the newest state.
type Tx struct {
	x     *transaction
	begun *timeline.State
	// layout has the schema as the steps so far leave it.
	layout     *ops.Layout
	steps      []step
	reports    []report
	operations []string
	// err is why no more can be done.
	err error
}

// step is one change of a Tx.
type step interface {
	// apply changes the attempt's draft. It reuses the work of its last call if
	// that is still valid, and otherwise marks the attempt fresh, since later
	// steps were built on that work.
	apply(ctx context.Context, a *attempt) error
	close()
}

// stepFunc is a step that keeps nothing.
type stepFunc func(*attempt) error

func (f stepFunc) apply(_ context.Context, a *attempt) error { return f(a) }
func (stepFunc) close()                                      {}

// TxOptions configures a transaction.
type TxOptions struct {
	// PinTTL pins the table against cleaning while Commit runs, for at most so long.
	// It spares a long load on a table with a short Retention from starting over.
	PinTTL time.Duration
}

// WriteOptions configures an upsert or a delete.
type WriteOptions struct {
	// Evolve adds the input's unknown columns and struct fields to the table.
	Evolve bool
	// Replace makes each row replace the stored one whole, whatever the ordering
	// values. A copy that is fed by another table's changes needs it, and
	// [Table.Pull] sets it.
	Replace bool
	// Reject is called with each row that cannot be accepted, which is left out if
	// it returns nil. Without it, such a row fails the write.
	Reject func(Rejected) error
	// Progress is how far the sources of these rows have come.
	Progress []Progress
}

// Rejected is a row that a write cannot accept: row Index of Batch. For input from
// [Structs], Batch may be nil, and the struct is at Err.Row-1 in the slice.
type Rejected struct {
	Batch arrow.RecordBatch
	Index int
	Err   *InputError
}

// Begin starts a transaction, which must be committed or aborted.
func (t *Table) Begin(ctx context.Context, opts *TxOptions) (*Tx, error) {
	return call(ctx, t, "begin", func(ctx context.Context) (*Tx, error) {
		head, err := t.timeline.Head(ctx)
		if err != nil {
			return nil, err
		}
		tx := &Tx{x: t.newTransaction(""), begun: head, layout: t.layout(head.Config)}
		tx.x.hold = orZero(opts).PinTTL
		return tx, nil
	})
}

// Transact commits the changes that a function makes, unless it fails. The
// function is called once.
func (t *Table) Transact(ctx context.Context, change func(*Tx) error) (Commit, error) {
	tx, err := t.Begin(ctx, nil)
	if err != nil {
		return Commit{}, err
	}
	defer tx.Abort()
	if err := change(tx); err != nil {
		return Commit{}, err
	}
	return tx.Commit(ctx)
}

// Upsert is a transaction of one [Tx.Upsert].
func (t *Table) Upsert(ctx context.Context, rows array.RecordReader, opts *WriteOptions) (Commit, error) {
	return t.Transact(ctx, func(tx *Tx) error { return tx.Upsert(ctx, rows, opts) })
}

// Delete is a transaction of one [Tx.Delete].
func (t *Table) Delete(ctx context.Context, keys array.RecordReader, opts *WriteOptions) (Commit, error) {
	return t.Transact(ctx, func(tx *Tx) error { return tx.Delete(ctx, keys, opts) })
}

// Upsert puts rows. A column that a batch lacks keeps its stored value, as does
// one that a bool column named AbsentPrefix plus its name marks, row by row. A
// column named OpColumn mixes puts and deletes.
//
// It reads rows to the end, and retains their batches until the transaction
// ends. The caller releases the reader.
func (tx *Tx) Upsert(ctx context.Context, rows array.RecordReader, opts *WriteOptions) error {
	return tx.add(ctx, "upsert", func(ctx context.Context) error { return tx.write(ctx, rows, &intake{opts: orZero(opts)}) })
}

// Delete deletes keys. A row with an ordering value leaves a tombstone, if that
// value is at least the stored one. A row without erases its key, tombstone and
// all. The table's other columns are ignored.
func (tx *Tx) Delete(ctx context.Context, keys array.RecordReader, opts *WriteOptions) error {
	return tx.add(ctx, "delete", func(ctx context.Context) error {
		return tx.write(ctx, keys, &intake{opts: orZero(opts), deleting: true})
	})
}

// add runs a call that adds to the transaction.
func (tx *Tx) add(ctx context.Context, operation string, work func(context.Context) error) error {
	if tx.err == nil {
		tx.err = tx.x.table.do(ctx, operation, work)
	}
	if !slices.Contains(tx.operations, operation) {
		tx.operations = append(tx.operations, operation)
	}
	return tx.err
}

func (tx *Tx) write(ctx context.Context, rows array.RecordReader, in *intake) error {
	if err := tx.Advance(in.opts.Progress...); err != nil {
		return err
	}
	in.watermark, _ = watermark(tx.begun)
	var w *writeStep
	if n := len(tx.steps); n > 0 {
		w, _ = tx.steps[n-1].(*writeStep)
	}
	if w == nil {
		w = tx.x.table.newWriteStep(tx.begun, tx.layout)
		tx.steps = append(tx.steps, w)
	}
	in.evolved = w.evolved
	in.layout = tx.layout
	err := in.read(ctx, rows, func(b *ops.Batch, from arrow.RecordBatch) error {
		from.Retain()
		return w.add(ctx, b, from.Release)
	})
	tx.layout = in.layout
	c := &tx.x.commit
	c.Puts, c.Deletes, c.Late = c.Puts+in.puts, c.Deletes+in.deletes, c.Late+in.late
	return err
}

// Schema returns the table's columns as the transaction's changes so far leave them.
func (tx *Tx) Schema() *arrow.Schema { return tx.layout.Schema.Arrow() }

// ID returns the id that the commit will have.
func (tx *Tx) ID() string { return tx.x.commit.ID }

// Commit makes the changes durable and visible, all or none, and ends the
// transaction. Races with other writers and services are resolved inside.
func (tx *Tx) Commit(ctx context.Context) (Commit, error) {
	if tx.err != nil {
		return Commit{}, tx.err
	}
	t := tx.x.table
	tx.x.commit.Operation = cmp.Or(strings.Join(tx.operations, "+"), "progress")
	commit, err := call(ctx, t, "commit", func(ctx context.Context) (Commit, error) {
		defer tx.Abort()
		if t.beforeWrite(ctx); time.Since(tx.x.started) > time.Second {
			if _, err := t.timeline.Head(ctx); err != nil {
				return Commit{}, err
			}
		}
		var compacted commitCompaction
		commit, err := tx.x.run(ctx, func(ctx context.Context, a *attempt) error {
			if err := applyReports(a.draft, tx.reports); err != nil {
				return err
			}
			for _, s := range tx.steps {
				if err := s.apply(ctx, a); err != nil {
					return err
				}
			}
			return compacted.apply(ctx, a)
		})
		if commit.Skipped {
			err = t.timeline.Sync(ctx) // the caller will drop its input
		}
		return commit, err
	})
	if err == nil {
		t.afterWrite(ctx)
	}
	return commit, err
}

// Abort ends the transaction with no commit, and frees its input. It does
// nothing after Commit, so it may be deferred.
func (tx *Tx) Abort() {
	for _, s := range tx.steps {
		s.close()
	}
	tx.steps, tx.err = nil, fmt.Errorf("transaction %w", ErrClosed)
}
