package table

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/filegroup"
	"github.com/tarn-table/tarn/internal/columns"
	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/internal/parallel"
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
	sameColumns := d.to.Config.Schema.Equal(d.from.Config.Schema)
	for _, side := range []struct {
		state, other *timeline.State
		op           ops.Op
	}{{d.from, d.to, earlierRow}, {d.to, d.from, ops.Row}} {
		others := map[timeline.GroupID]filegroup.Slice{}
		for _, s := range filegroup.Slices(side.other) {
			others[s.Group.ID] = s
		}
		var whole []filegroup.Slice
		var related []relatedSlice
		for _, s := range filegroup.Slices(side.state) {
			other, ok := others[s.Group.ID]
			switch {
			case ok && !revived && sameSlice(s, other):
			case ok && sameColumns && s.Extends(filegroup.Slice{Group: other.Group}):
				related = append(related, relatedSlice{s, unsharedLogs(s.Logs, other.Logs)})
			default:
				whole = append(whole, s)
			}
		}
		add := func(b *ops.Batch) error {
			b = b.Only(l.All, side.op)
			if err := b.EncodeKeys(); err != nil {
				return err
			}
			kept, err := b.Keep(func(row int) bool { return d.owned(b, row) })
			if err != nil {
				return err
			}
			return sorter.Add(ctx, kept, nil)
		}
		if err := d.read(ctx, side.state, whole, l.All, add); err != nil {
			return err
		}
		if err := d.readTouched(ctx, related, add); err != nil {
			return err
		}
	}
	return t.drain(ctx, sorter, l, l.All, func(b *ops.Batch) error { return d.emit(differences(b), visit) })
}

func sameSlice(a, b filegroup.Slice) bool { return len(a.Logs) == len(b.Logs) && a.Extends(b) }

// relatedSlice is a slice that differs from its counterpart only in logs, as
// after a restore that undoes a recent write. Only the keys in those can differ.
type relatedSlice struct {
	filegroup.Slice
	unshared []filegroup.LogSpan
}

// unsharedLogs returns what follows the common start of two lists, each log once.
func unsharedLogs(a, b []filegroup.LogSpan) []filegroup.LogSpan {
	for len(a) > 0 && len(b) > 0 && a[0].File.Path == b[0].File.Path {
		a, b = a[1:], b[1:]
	}
	all := slices.Concat(a, b)
	slices.SortFunc(all, func(x, y filegroup.LogSpan) int { return strings.Compare(x.File.Path, y.File.Path) })
	return slices.CompactFunc(all, func(x, y filegroup.LogSpan) bool { return x.File.Path == y.File.Path })
}

// readTouched passes visit, one batch at a time, the rows that slices have for
// the keys in their unshared logs.
func (d *differ) readTouched(ctx context.Context, some []relatedSlice, visit func(*ops.Batch) error) error {
	t, l := d.table, d.layout
	// A log of deletes is narrow, and the rows that it names need not be.
	mostKeys := int(max(t.budget.WindowBytes()/max(t.sortOptions().StoredBytes, 256), 1))
	var turn sync.Mutex
	tasks := min(len(some), 2*t.readers())
	return parallel.Each(ctx, t.readers(), tasks, func(ctx context.Context, i int) error {
		logs, rows := t.newReader(l, nil), t.newReader(l, l.All)
		defer logs.Close()
		defer rows.Close()
		pass := func(s filegroup.Slice, probes keys.List) error {
			b, err := rows.Lookup(ctx, s, probes)
			if err == nil {
				b, err = liveRows(b)
			}
			if err != nil || b.Len == 0 {
				return err
			}
			turn.Lock()
			defer turn.Unlock()
			return visit(b)
		}
		for _, s := range some[i*len(some)/tasks : (i+1)*len(some)/tasks] {
			err := logs.Operations(ctx, s.unshared, func(window *ops.Sequence) (err error) {
				touched, _ := window.Distinct()
				for from := 0; err == nil && from < touched.Len(); from += mostKeys {
					err = pass(s.Slice, touched.Slice(from, min(from+mostKeys, touched.Len())))
				}
				return err
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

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
