package table

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/tarn-table/tarn/filegroup"
	"github.com/tarn-table/tarn/internal/columns"
	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/timeline"
)

// ChangeOptions chooses and narrows changes.
type ChangeOptions struct {
	// After is the commit whose snapshot is compared; 0 is the empty table.
	After int64
	// Columns lists what to return besides the key. Nil means all.
	Columns []string
	// Where gives the changes to the rows that match: a row that stops matching
	// shows as a delete.
	Where Filter
	// Before adds the earlier row, as a struct column named BeforeColumn.
	Before bool
}

// Changes returns the difference between an earlier snapshot and this one: for
// each key at most one whole row, or one delete that has only the key. The first
// column, OpColumn, says which. A put of identical values may appear. If the
// earlier snapshot has been cleaned, the error is ErrExpired.
func (s *Snapshot) Changes(ctx context.Context, opts *ChangeOptions) (*Rows, error) {
	d, err := call(ctx, s.table, "plan", func(ctx context.Context) (*differ, error) { return s.differ(ctx, orZero(opts)) })
	if err != nil {
		return nil, err
	}
	return d.changes(ctx), nil
}

func (s *Snapshot) differ(ctx context.Context, opts ChangeOptions) (*differ, error) {
	if opts.After > s.Number() {
		return nil, fmt.Errorf("%w: the changes cannot start after commit %d and end at %d", ErrNoCommit, opts.After, s.Number())
	}
	from, err := s.table.timeline.At(ctx, opts.After)
	if err != nil {
		return nil, err
	}
	return s.table.newDiffer(from, s.state, opts)
}

func (d *differ) changes(ctx context.Context) *Rows {
	t := d.table
	return t.produce(ctx, "changes", d.output, ScanStats{}, func(ctx context.Context, f *feed) error {
		err := d.run(ctx, func(c changed) error {
			batch, err := d.record(c)
			if err != nil {
				return err
			}
			return f.send(ctx, batch)
		})
		return t.explain(ctx, d.to.Number, t.explain(ctx, d.from.Number, err))
	})
}

// differ finds the changes between two states.
//
// It sorts the operations of the commits in between by key, and replays them
// over the earlier state. That state is read only for keys that need it, so the
// cost follows the changes. Where the commits do not tell the whole story, as
// after a restore, it compares the slices that differ instead.
type differ struct {
	// The scanner's layout has the earlier key encoding and the later columns.
	*scanner
	from, to *timeline.State
	before   bool
	tracked  []int
	output   *arrow.Schema
	// owns and reads, if set, narrow the work to some keys and to the files that
	// may have them.
	owns  func(key []byte) bool
	reads func(*timeline.File) bool
}

// changed is some keys' changes.
type changed struct {
	earlier, later *ops.Batch
	// was and is give each change's matching rows in the two, or -1.
	was, is []int32
}

// withKey puts the key columns that a list lacks in front of it. Nil stays all.
func withKey(l *ops.Layout, names []string) []string {
	names = slices.Clone(names)
	for _, at := range slices.Backward(keyColumns(l)) {
		if name := l.Schema.Field(at).Name; names != nil && !slices.Contains(names, name) {
			names = slices.Insert(names, 0, name)
		}
	}
	return names
}

func (t *Table) newDiffer(from, to *timeline.State, opts ChangeOptions) (*differ, error) {
	l := ops.LayoutIn(from.Config, to.Config.Schema.Widest(from.Config.Schema))
	scan, err := t.newScanner(l, withKey(l, opts.Columns), opts.Where)
	if err != nil {
		return nil, err
	}
	fields := append([]arrow.Field{{Name: OpColumn, Type: arrow.BinaryTypes.String}}, scan.schema.Fields()...)
	if opts.Before {
		fields = append(fields, arrow.Field{Name: BeforeColumn, Type: arrow.StructOf(withoutIDs(scan.schema.Fields())...), Nullable: true})
	}
	return &differ{
		scanner: scan, from: from, to: to, before: opts.Before,
		tracked: ops.Union(scan.positions, scan.where.Columns(), l.Head), output: arrow.NewSchema(fields, nil),
	}, nil
}

func withoutIDs(fields []arrow.Field) []arrow.Field {
	for i := range fields {
		fields[i].Metadata, fields[i].Nullable = arrow.Metadata{}, true
	}
	return fields
}

func (d *differ) run(ctx context.Context, visit func(changed) error) error {
	t := d.table
	if d.from.Number < t.timeline.Known().Fence || len(d.from.Groups) == 0 {
		return d.compare(ctx, visit)
	}
	sorter := ops.NewSorter(t.sortOptions())
	defer sorter.Close()
	// If cleaning takes the commits' files meanwhile, a pin may still keep both ends.
	if err := d.gather(ctx, sorter); errors.Is(err, errBulk) || errors.Is(t.timeline.Explain(ctx, d.from.Number, err), ErrExpired) {
		sorter.Close()
		return d.compare(ctx, visit)
	} else if err != nil {
		return err
	}
	maxOrder := d.from.MaxOrder()
	if plain, err := d.plainPuts(ctx, sorter, maxOrder); err != nil || plain != nil {
		for i := 0; err == nil && i < len(plain); i++ {
			err = visit(d.appeared(plain[i]))
		}
		return err
	}
	return t.drain(ctx, sorter, d.layout, d.tracked, func(b *ops.Batch) error { return d.replay(ctx, b, maxOrder, visit) })
}

// plainPuts returns the operations as they were read, if each is its key's only
// one and is the change itself. They then need no copy in order of key.
func (d *differ) plainPuts(ctx context.Context, sorter *ops.Sorter, maxOrder []byte) ([]*ops.Batch, error) {
	if sorter.Spilled() {
		return nil, nil
	}
	s, err := sorter.Load(ctx, ops.Chunk{}, d.layout)
	if err != nil || !s.Unique {
		return nil, err
	}
	var rows int
	for _, b := range s.Sources {
		decides, err := d.decider(b, maxOrder)
		for row := range b.Len {
			if err != nil || !decides(row) {
				return nil, err
			}
		}
		rows += b.Len
	}
	if rows != len(s.Picks) {
		return nil, nil
	}
	return s.Sources, nil
}

// decider returns a test of whether an operation is a put that leaves the same
// change, whatever the earlier state has.
func (d *differ) decider(b *ops.Batch, maxOrder []byte) (func(row int) bool, error) {
	l := d.layout
	var tracked ops.Mask
	for _, at := range d.tracked {
		tracked = tracked.With(l.Schema.ID(at))
	}
	orders, err := ops.NewOrders([]*ops.Batch{b}, l.Order())
	return func(row int) bool {
		op := b.Op(row)
		return !d.before && d.where == nil && op.Kind() == ops.Put &&
			(op.Resets() || surelyWins(l, op, tracked, orders.At(ops.Pick{Row: int32(row)}), maxOrder))
	}, err
}

// appeared gives every row of a batch as a change with no earlier row.
func (d *differ) appeared(b *ops.Batch) changed {
	return changed{ops.NewBatch(d.layout, 0, ops.Row), b, slices.Repeat([]int32{-1}, b.Len), where(b.Len, func(int) bool { return true })}
}

var errBulk = errors.New("a commit changed rows that its files do not show")

// gather adds the operations of the commits between the two states.
func (d *differ) gather(ctx context.Context, sorter *ops.Sorter) error {
	entries, err := d.table.timeline.Entries(ctx, d.from.Number, d.to.Number)
	if err != nil {
		return err
	}
	if anyBulk(entries) {
		return errBulk
	}
	return d.table.eachWritten(ctx, entries, d.layout, d.tracked, d.reads, func(b *ops.Batch) error {
		kept, err := b.Keep(func(row int) bool { return !b.Op(row).Is(ops.Moved) && d.owned(b, row) })
		if err != nil {
			return err
		}
		return sorter.Add(ctx, kept, nil)
	})
}

func (d *differ) owned(b *ops.Batch, row int) bool { return d.owns == nil || d.owns(b.Keys.At(row)) }

// drain ends a sorter's input, and is then eachWindow.
func (t *Table) drain(ctx context.Context, sorter *ops.Sorter, l *ops.Layout, columns []int, visit func(*ops.Batch) error) error {
	chunks, err := sorter.Finish(ctx)
	if err != nil {
		return err
	}
	return t.eachWindow(ctx, sorter, chunks, l, columns, visit)
}

// replay finds the changes that sorted operations make to the earlier state.
func (d *differ) replay(ctx context.Context, b *ops.Batch, maxOrder []byte, visit func(changed) error) error {
	l := d.layout
	decides, err := d.decider(b, maxOrder)
	if err != nil {
		return err
	}
	distinct, starts := ops.Sort(l, []*ops.Batch{b}).Distinct()
	needed := where(distinct.Len(), func(k int) bool {
		needs := !decides(int(starts[k]))
		for row := starts[k]; row < starts[k+1] && !needs; row++ {
			needs = b.Op(int(row)).Kind() != ops.Put // a delete shows only if there was a row
		}
		return needs
	})
	earlier, err := d.table.lookup(ctx, d.from, l, d.tracked, distinct.Take(needed))
	if err != nil {
		return err
	}
	if len(needed) > 0 || distinct.Len() < b.Len {
		if b, err = filegroup.Replay(ops.Sort(l, []*ops.Batch{earlier, b}), 1, d.tracked); err != nil {
			return err
		}
	}
	was, at := make([]int32, b.Len), 0
	for row := range was {
		if at = earlier.Keys.Search(at, b.Keys.At(row)); at < earlier.Len && bytes.Equal(earlier.Keys.At(at), b.Keys.At(row)) {
			was[row] = int32(at)
		} else {
			was[row] = -1
		}
	}
	return d.emit(changed{earlier, b, was, where(b.Len, func(int) bool { return true })}, visit)
}

// emit passes on the changes of keys that have a matching live row on either side.
func (d *differ) emit(c changed, visit func(changed) error) error {
	keepMatching := func(b *ops.Batch, rows []int32) error {
		matches, err := filegroup.Matches(b, d.where)
		shows := make([]bool, b.Len)
		for _, row := range matches {
			shows[row] = b.Op(int(row)).Kind() == ops.Put
		}
		for i, row := range rows {
			if row >= 0 && !shows[row] {
				rows[i] = -1
			}
		}
		return err
	}
	if err := errors.Join(keepMatching(c.earlier, c.was), keepMatching(c.later, c.is)); err != nil {
		return err
	}
	n := 0
	for i := range c.is {
		if c.was[i] >= 0 || c.is[i] >= 0 {
			c.was[n], c.is[n] = c.was[i], c.is[i]
			n++
		}
	}
	if c.was, c.is = c.was[:n], c.is[:n]; n == 0 {
		return nil
	}
	return visit(c)
}

// record gives changes their public form.
func (d *differ) record(c changed) (arrow.RecordBatch, error) {
	rows := &ops.Selection{Layout: d.layout, Sources: []*ops.Batch{c.later, c.earlier}, Op: ops.Row}
	rows.Picks = make([]ops.Pick, 0, len(c.is))
	const upsert, remove = "upsert", "delete" // of one length
	verbs := columns.RepeatBytes([]byte(upsert), len(c.is))
	for i, row := range c.is {
		if rows.Picks = append(rows.Picks, ops.Pick{Source: row >> 31, Row: row}); row >= 0 {
			continue
		}
		copy(verbs.Value(i), remove)
		for _, at := range d.layout.Identity {
			rows.Patch(at, ops.Pick{Source: 1, Row: c.was[i]})
		}
	}
	b, err := c.later, error(nil)
	if len(c.is) != b.Len || rows.Patches != nil {
		if b, err = rows.Batch(d.positions); err != nil {
			return nil, err
		}
	}
	all := append([]arrow.Array{array.NewStringData(array.NewData(arrow.BinaryTypes.String, verbs.Len(), verbs.Data().Buffers(), nil, 0, 0))}, d.columns(b)...)
	if d.before {
		before, err := d.earlierRows(c)
		if err != nil {
			return nil, err
		}
		all = append(all, before)
	}
	return array.NewRecordBatch(d.output, all, int64(len(c.is))), nil
}

func (d *differ) earlierRows(c changed) (arrow.Array, error) {
	valid, nulls := make([]byte, bitutil.BytesForBits(int64(len(c.was)))), 0
	for i, row := range c.was {
		if bitutil.SetBitTo(valid, i, row >= 0); row < 0 {
			nulls++
		}
	}
	var fields []arrow.ArrayData
	for _, column := range d.columns(c.earlier) {
		taken, err := columns.Take(column, c.was)
		if err != nil {
			return nil, err
		}
		fields = append(fields, taken.Data())
	}
	t := d.output.Field(d.output.NumFields() - 1).Type
	return array.MakeFromData(array.NewData(t, len(c.was), []*memory.Buffer{memory.NewBufferBytes(valid)}, fields, nulls, 0)), nil
}
