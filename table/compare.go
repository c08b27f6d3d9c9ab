package table

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/filegroup"
	"github.com/tarn-table/tarn/internal/columns"
	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/internal/parallel"
	"github.com/tarn-table/tarn/internal/schema"
	"github.com/tarn-table/tarn/timeline"
)

// sideMarks tells apart the rows of the earlier and the later state while they are compared.
var sideMarks = [2]ops.Op{{ops.Row[0] | ops.Moved}, ops.Row}

// compare finds the changes by comparing the rows of the slices that differ.
func (d *differ) compare(ctx context.Context, visit func(changed) error) error {
	t, l := d.table, d.layout
	if len(d.from.Groups) == 0 {
		return d.read(ctx, d.to, filegroup.Slices(d.to), d.tracked, func(b *ops.Batch) error {
			return d.emit(d.appeared(b), visit)
		})
	}
	opts := t.sortOptions()
	opts.KeepAll = true
	sorter := ops.NewSorter(opts)
	defer sorter.Close()
	// A restore can bring back a dropped column, whose values lie in files that both have.
	revived := hasNewFields(d.to.Config.Schema.Arrow().Fields(), d.from.Config.Schema.Arrow().Fields()) && d.to.Epoch != d.from.Epoch
	sameColumns := d.to.Config.Schema.Equal(d.from.Config.Schema)
	add := parallel.Serial(func(b *ops.Batch) error {
		kept, err := b.Keep(func(row int) bool { return d.owned(b, row) })
		if err != nil {
			return err
		}
		return sorter.Add(ctx, kept, nil)
	})
	var pairs []slicePair
	var whole [2][]filegroup.Slice
	later := map[timeline.GroupID]filegroup.Slice{}
	for _, s := range filegroup.Slices(d.to) {
		if later[s.Group.ID] = s; d.from.Group(s.Group.ID) == nil {
			whole[1] = append(whole[1], s)
		}
	}
	for _, s := range filegroup.Slices(d.from) {
		switch other, ok := later[s.Group.ID]; {
		case !ok:
			whole[0] = append(whole[0], s)
		case !revived && sameSlice(s, other):
		case sameColumns:
			pairs = append(pairs, slicePair{s, other})
		default:
			whole[0], whole[1] = append(whole[0], s), append(whole[1], other)
		}
	}
	for side, state := range []*timeline.State{d.from, d.to} {
		err := d.read(ctx, state, whole[side], l.All, func(b *ops.Batch) error {
			b = b.Only(l.All, sideMarks[side])
			if err := b.EncodeKeys(); err != nil {
				return err
			}
			return add(b)
		})
		if err != nil {
			return err
		}
	}
	if err := t.eachUnmatched(ctx, l, pairs, add); err != nil {
		return err
	}
	return t.drain(ctx, sorter, l, l.All, func(b *ops.Batch) error { return d.emit(differences(b), visit) })
}

func sameSlice(a, b filegroup.Slice) bool { return len(a.Logs) == len(b.Logs) && a.Extends(b) }

// hasNewFields reports whether there is a field, at any depth, that others lacks.
func hasNewFields(fields, others []arrow.Field) bool {
	return slices.ContainsFunc(fields, func(f arrow.Field) bool {
		i := slices.IndexFunc(others, func(other arrow.Field) bool { return schema.FieldID(other) == schema.FieldID(f) })
		if i >= 0 && arrow.IsNested(f.Type.ID()) {
			return hasNewFields(f.Type.(arrow.NestedType).Fields(), others[i].Type.(arrow.NestedType).Fields())
		}
		return i < 0
	})
}

// read passes visit the rows of some of a state's slices, under the differ's layout.
func (d *differ) read(ctx context.Context, state *timeline.State, some []filegroup.Slice, columns []int, visit func(*ops.Batch) error) error {
	scan := &scanner{table: d.table, layout: ops.NewLayout(state.Config)}
	for _, at := range columns {
		if own := scan.layout.Schema.IndexOfID(d.layout.Schema.ID(at)); own >= 0 {
			scan.positions = append(scan.positions, own)
		}
	}
	return scan.each(ctx, scan.pack(some), func(b *ops.Batch) error {
		projected, err := b.Project(d.layout)
		if err != nil {
			return err
		}
		return visit(projected)
	})
}

// differences pairs the earlier and later row of each key, unless they are equal.
func differences(b *ops.Batch) changed {
	c := changed{earlier: b, later: b}
	_, starts := ops.Sort(b.Layout, []*ops.Batch{b}).Distinct()
	for k, first := range starts[:len(starts)-1] {
		was, is := first, starts[k+1]-1
		switch {
		case was == is && b.Op(int(first)).Is(ops.Moved):
			is = -1
		case was == is:
			was = -1
		case equalRows(b, int(was), b, int(is)):
			continue
		case !b.Op(int(was)).Is(ops.Moved):
			was, is = is, was
		}
		c.was, c.is = append(c.was, was), append(c.is, is)
	}
	return c
}

// equalRows may miss an equality if only one of the batches has some column.
func equalRows(a *ops.Batch, i int, b *ops.Batch, j int) bool {
	for at, x := range a.Columns {
		if y := b.Columns[at]; (x == nil) != (y == nil) || x != nil && !columns.Equal(x, i, y, j) {
			return false
		}
	}
	return true
}
