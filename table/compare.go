package table

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/filegroup"
	"github.com/tarn-table/tarn/internal/columns"
	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/internal/schema"
	"github.com/tarn-table/tarn/timeline"
)

// earlierRow marks the rows of the earlier state among those being compared.
var earlierRow = ops.Op{ops.Row[0] | ops.Moved}

// compare finds the changes by comparing the rows of the slices that differ.
func (d *differ) compare(ctx context.Context, visit func(changed) error) error {
	t, l := d.table, d.layout
	if len(d.from.Groups) == 0 {
		return d.read(ctx, d.to, filegroup.Slices(d.to), d.tracked, func(b *ops.Batch) error {
			all := where(b.Len, func(int) bool { return true })
			return d.emit(changed{ops.NewBatch(l, 0, ops.Row), b, slices.Repeat([]int32{-1}, b.Len), all}, visit)
		})
	}
	opts := t.sortOptions()
	opts.KeepAll = true
	sorter := ops.NewSorter(opts)
	defer sorter.Close()
	// A restore can bring back a dropped column, whose values lie in files that both have.
	revived := hasNewFields(d.to.Config.Schema.Arrow().Fields(), d.from.Config.Schema.Arrow().Fields()) && d.to.Epoch != d.from.Epoch
	for _, side := range []struct {
		state, other *timeline.State
		op           ops.Op
	}{{d.from, d.to, earlierRow}, {d.to, d.from, ops.Row}} {
		others := map[timeline.GroupID]filegroup.Slice{}
		for _, s := range filegroup.Slices(side.other) {
			others[s.Group.ID] = s
		}
		differing := slices.DeleteFunc(filegroup.Slices(side.state), func(s filegroup.Slice) bool {
			other, ok := others[s.Group.ID]
			return ok && !revived && sameSlice(s, other)
		})
		err := d.read(ctx, side.state, differing, l.All, func(b *ops.Batch) error {
			b = b.Only(l.All, side.op)
			if err := b.EncodeKeys(); err != nil {
				return err
			}
			kept, err := b.Keep(func(row int) bool { return d.owned(b, row) })
			if err != nil {
				return err
			}
			return sorter.Add(ctx, kept, nil)
		})
		if err != nil {
			return err
		}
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
		case !slices.ContainsFunc(b.Columns, func(c arrow.Array) bool { return c != nil && !columns.Equal(c, int(was), c, int(is)) }):
			continue
		}
		c.was, c.is = append(c.was, was), append(c.is, is)
	}
	return c
}
