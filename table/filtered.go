package table

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/filegroup"
	"github.com/tarn-table/tarn/internal/columns"
	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/internal/schema"
)

// maxReruns bounds how often a change that reads rows is worked out anew.
const maxReruns = 16

// derivedStep is a write whose operations are worked out from stored rows. It
// stays serializable by working them out again if a winner has changed what it read.
type derivedStep struct {
	derive func(ctx context.Context, a *attempt, add func(*ops.Batch) error) error
	// stale reports whether the winners have changed what derive would do.
	stale func(ctx context.Context, a *attempt, last *writeStep) (bool, error)

	write         *writeStep
	runs          int
	puts, deletes int64
}

func (d *derivedStep) apply(ctx context.Context, a *attempt) (err error) {
	stale := a.fresh || !a.base.Config.Schema.Equal(a.previous.Config.Schema)
	if !stale {
		if stale, err = d.stale(ctx, a, d.write); err != nil {
			return err
		}
	}
	if stale {
		if d.runs++; d.runs > maxReruns {
			return fmt.Errorf("%s: %w", a.commit.Operation, ErrConflict)
		}
		d.close()
		a.commit.Puts, a.commit.Deletes, d.puts, d.deletes = a.commit.Puts-d.puts, a.commit.Deletes-d.deletes, 0, 0
		a.fresh, d.write = true, a.table.newWriteStep(a.base, a.layout())
		err := d.derive(ctx, a, func(b *ops.Batch) error {
			if b.Uniform.Kind() == ops.Put {
				d.puts += int64(b.Len)
			} else if b.Uniform.Kind() == ops.Erase {
				d.deletes += int64(b.Len)
			}
			if err := b.EncodeKeys(); err != nil {
				return err
			}
			return d.write.add(ctx, b, nil)
		})
		if a.commit.Puts, a.commit.Deletes = a.commit.Puts+d.puts, a.commit.Deletes+d.deletes; err != nil {
			return err
		}
	}
	return d.write.apply(ctx, a)
}

func (d *derivedStep) close() {
	if d.write != nil {
		d.write.close()
	}
}

// UpdateWhere sets columns in the rows that match a filter, whatever their
// ordering values. The values may be of the types that a Filter takes, or nil.
// It is serializable: if another commit changes a matching row it runs again,
// and after many such it fails with ErrConflict.
func (tx *Tx) UpdateWhere(ctx context.Context, where Filter, set map[string]any) error {
	set = maps.Clone(set)
	return tx.addFiltered(ctx, "update", where, func(l *ops.Layout) ([]int, func(*ops.Batch) (*ops.Batch, error), error) {
		values, err := literals(l, set)
		return l.All, func(b *ops.Batch) (_ *ops.Batch, err error) {
			b = b.Only(l.All, ops.Row)
			for at, value := range values {
				if b.Columns[at], err = columns.Take(value, make([]int32, b.Len)); err != nil {
					return nil, err
				}
			}
			return b, nil
		}, err
	})
}

func literals(l *ops.Layout, set map[string]any) (values map[int]arrow.Array, err error) {
	if len(set) == 0 {
		return nil, inputf("", "the update sets no column")
	}
	values = map[int]arrow.Array{}
	for _, name := range slices.Sorted(maps.Keys(set)) {
		at := l.Schema.Index(name)
		if at < 0 {
			return nil, inputf(name, "the table has no such column")
		}
		if slices.Contains(l.Identity, at) {
			return nil, inputf(name, "an update cannot change a key: delete the row and put it again")
		}
		if values[at], err = schema.Literal(set[name], l.Schema.Field(at)); err != nil {
			return nil, err
		}
		if slices.Contains(l.Head, at) && (values[at].IsNull(0) || values[at].ValueStr(0) == "NaN" && arrow.IsFloating(values[at].DataType().ID())) {
			return nil, inputf(name, "an ordering value cannot be null or NaN")
		}
	}
	return values, nil
}

// DeleteWhere erases the rows that match a filter, and leaves no tombstones. It
// is serializable, as UpdateWhere is. It refuses the zero Filter, which is what
// And makes of no conditions.
func (tx *Tx) DeleteWhere(ctx context.Context, where Filter) error {
	if where.IsZero() && tx.err == nil {
		tx.err = inputf("", "the filter has no condition: use Truncate to empty the table")
	}
	return tx.addFiltered(ctx, "delete", where, func(l *ops.Layout) ([]int, func(*ops.Batch) (*ops.Batch, error), error) {
		return l.Identity, func(b *ops.Batch) (*ops.Batch, error) { return b.Only(l.Identity, ops.Nothing), nil }, nil
	})
}

// rowChange says, for a layout, which columns to read and what to make of them.
type rowChange func(*ops.Layout) (columns []int, change func(*ops.Batch) (*ops.Batch, error), err error)

func (tx *Tx) addFiltered(ctx context.Context, operation string, where Filter, plan rowChange) error {
	t, first := tx.x.table, len(tx.steps) == 0
	derive := func(ctx context.Context, a *attempt, add func(*ops.Batch) error) error {
		scan, err := t.newScanner(a.layout(), nil, where)
		if err != nil {
			return err
		}
		var change func(*ops.Batch) (*ops.Batch, error)
		if scan.positions, change, err = plan(scan.layout); err != nil {
			return err
		}
		parts, _, err := scan.plan(ctx, a.draft, false)
		if err != nil {
			return err
		}
		return scan.each(ctx, parts, func(b *ops.Batch) (err error) {
			if b, err = change(b); err != nil {
				return err
			}
			return add(b)
		})
	}
	stale := func(ctx context.Context, a *attempt, _ *writeStep) (bool, error) {
		// After other steps, the rows that were read are in no snapshot to compare.
		if changes := changesRows(a.winners); !changes || !first {
			return changes, nil
		}
		d, err := t.newDiffer(a.previous, a.base, ChangeOptions{Columns: []string{}, Where: where})
		if err != nil {
			return false, err
		}
		return stopped(d.run(ctx, func(changed) error { return errStopped }))
	}
	return tx.add(ctx, operation, func(context.Context) error {
		tx.steps = append(tx.steps, &derivedStep{derive: derive, stale: stale})
		_, _, err := plan(tx.layout)
		if err == nil {
			_, err = t.newScanner(tx.layout, nil, where)
		}
		return err
	})
}

// stopped reports whether a search ended early, having found something.
func stopped(err error) (bool, error) {
	if errors.Is(err, errStopped) {
		return true, nil
	}
	return false, err
}

// Purge erases the tombstones whose ordering value is below the given one. A
// late put for such a key will then apply.
func (tx *Tx) Purge(ctx context.Context, below any) error {
	t, first := tx.x.table, len(tx.steps) == 0
	var limit []byte
	isOld := func(b *ops.Batch) (func(row int) bool, error) {
		orders, err := ops.NewOrders([]*ops.Batch{b}, b.Layout.Order())
		return func(row int) bool {
			return b.Op(row).Kind() == ops.Delete && bytes.Compare(orders.At(ops.Pick{Row: int32(row)}), limit) < 0
		}, err
	}
	derive := func(ctx context.Context, a *attempt, add func(*ops.Batch) error) error {
		l := a.layout()
		return t.eachTombstone(ctx, l, filegroup.Slices(a.draft), func(b *ops.Batch) error {
			old, err := isOld(b)
			if err == nil {
				b, err = b.Keep(old)
			}
			if err != nil {
				return err
			}
			return add(b.Only(l.Identity, ops.Nothing))
		})
	}
	stale := func(ctx context.Context, a *attempt, last *writeStep) (bool, error) {
		if !first && changesRows(a.winners) || anyBulk(a.winners) {
			return true, nil
		}
		return stopped(t.eachWritten(ctx, a.winners, a.layout(), nil, nil, func(b *ops.Batch) error {
			old, err := isOld(b)
			if err != nil {
				return err
			}
			touched := len(where(b.Len, old)) > 0
			if err := last.sorter.Find(ctx, last.chunks, b, func(int, int) { touched = true }); err != nil || !touched {
				return err
			}
			return errStopped
		}))
	}
	return tx.add(ctx, "purge", func(context.Context) error {
		l := tx.layout
		if l.Order() < 0 {
			return inputf("", "a table with no ordering column has no tombstones")
		}
		value, err := schema.Literal(below, l.Schema.Field(l.Order()))
		if err != nil {
			return err
		}
		if value.IsNull(0) {
			return inputf(l.Schema.Field(l.Order()).Name, "a purge needs an ordering value")
		}
		encoded, err := keys.Values(value)
		if err == nil {
			limit, tx.steps = encoded.At(0), append(tx.steps, &derivedStep{derive: derive, stale: stale})
		}
		return err
	})
}

// eachTombstone passes visit the tombstones of some slices.
func (t *Table) eachTombstone(ctx context.Context, l *ops.Layout, some []filegroup.Slice, visit func(*ops.Batch) error) error {
	reader := t.newReader(l, nil)
	defer reader.Close()
	for _, s := range some {
		if !s.MayHoldTombstones() {
			continue
		}
		_, err := reader.Differences(ctx, s, func(_, tombstones *ops.Batch) error {
			if tombstones.Len == 0 {
				return nil
			}
			return visit(tombstones)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
