package table

import (
	"bytes"
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/internal/parallel"
	"github.com/tarn-table/tarn/internal/schema"
	"github.com/tarn-table/tarn/metadata"
	"github.com/tarn-table/tarn/timeline"
)

// writeStep is the one write path. It sorts operations into tasks with disjoint
// keys. Each task finds its keys' groups and writes logs, bases and index runs.
// The input is kept until the commit, so that after a lost race just the tasks
// that a winner has made wrong can be run again.
type writeStep struct {
	table *Table
	// layout is that of the newest input, and from the state that it was read
	// against. evolutions holds the input schemas that may add columns, and grows
	// says that some did.
	layout     *ops.Layout
	from       *timeline.State
	evolutions []*arrow.Schema
	grows      bool
	// offered holds the name and type of each column of the evolutions.
	offered map[[2]string]bool
	// clusterBy, if set, divides new keys among groups by these columns.
	clusterBy []string
	// volumes holds each partition's bytes, where they decide a bucket count.
	volumes map[string]int64

	sorter *ops.Sorter
	chunks []ops.Chunk
	tasks  []*writeTask
	sealed bool
}

// writeTask is consecutive chunks, about a file group's worth.
type writeTask struct {
	chunks []ops.Chunk
	result *writeResult
}

// writeResult is what a task wrote. It survives JSON.
type writeResult struct {
	// Opened holds the groups that the task needs and the table lacked, with any
	// bases that it wrote for them.
	Opened []*timeline.Group     `json:"opened,omitempty"`
	Logs   []*timeline.Log       `json:"logs,omitempty"`
	Index  []*timeline.Run       `json:"index,omitempty"`
	Bounds []metadata.FileBounds `json:"bounds,omitempty"`
	// Read says that the task relied on a stored row, and Unburied on a key not
	// being a tombstone.
	Read     bool `json:"read,omitempty"`
	Unburied bool `json:"unburied,omitempty"`
}

func (t *Table) newWriteStep(from *timeline.State, l *ops.Layout) *writeStep {
	w := &writeStep{table: t, layout: l, from: from, offered: map[[2]string]bool{}}
	opts := t.sortOptions()
	if l.Bucketed {
		opts.Order = bucketOrder(from, l.Config)
		if l.Config.Buckets == 0 {
			w.volumes = map[string]int64{}
		}
	}
	w.sorter = ops.NewSorter(opts)
	return w
}

// add takes a batch with keys; release is as for Sorter.Add.
func (w *writeStep) add(ctx context.Context, b *ops.Batch, release func()) error {
	if w.volumes != nil {
		if err := addVolumes(w.volumes, b); err != nil {
			return err
		}
	}
	return w.sorter.Add(ctx, b, release)
}

// evolved notes an input schema that may add columns, and the layout after it.
// One that adds none now may have to after a restore.
func (w *writeStep) evolved(input *arrow.Schema, l *ops.Layout) {
	known := len(w.offered)
	for _, f := range input.Fields() {
		w.offered[[2]string{f.Name, f.Type.String()}] = true
	}
	if len(w.offered) > known || l != w.layout {
		w.evolutions = append(w.evolutions, input)
	}
	w.grows, w.layout = w.grows || l != w.layout, l
}

func addVolumes(volumes map[string]int64, b *ops.Batch) error {
	if b.Len == 0 {
		return nil
	}
	partitions, err := b.Layout.Partitions(b.Columns, b.Len)
	rowBytes := b.Size()/int64(b.Len) + 1
	for from, to := 0, 0; err == nil && from < b.Len; from = to {
		if to = b.Len; partitions.Data != nil {
			to = partitions.RunEnd(from)
		}
		volumes[string(partitionAt(partitions, from))] += rowBytes * int64(to-from)
	}
	return err
}

// partitionAt allows for the empty list of an unpartitioned table.
func partitionAt(partitions keys.List, row int) []byte {
	if partitions.Data == nil {
		return nil
	}
	return partitions.At(row)
}

func (w *writeStep) close() { w.sorter.Close() }

// seal ends the input and cuts it into tasks.
func (w *writeStep) seal(ctx context.Context) (err error) {
	if w.sealed {
		return nil
	}
	if w.chunks, err = w.sorter.Finish(ctx); err != nil {
		return err
	}
	w.sealed = true
	target := w.layout.Config.GroupBytes
	for rest := w.chunks; len(rest) > 0; {
		n, size := 1, rest[0].Bytes
		for ; n < len(rest) && w.clusterBy == nil && (size < target*3/4 || n == len(rest)-1 && rest[n].Bytes < target/4); n++ {
			size += rest[n].Bytes
		}
		w.tasks, rest = append(w.tasks, &writeTask{chunks: rest[:n]}), rest[n:]
	}
	return nil
}

func (w *writeStep) apply(ctx context.Context, a *attempt) (err error) {
	// Input that is still matched by id must not add again a column that has gone.
	outdated, before := w.outdated(a), a.draft.Config
	for i := 0; i < len(w.evolutions) && (w.grows || outdated); i++ {
		if a.draft.Config, err = evolve(a.draft.Config, w.evolutions[i]); err != nil {
			return err
		}
	}
	if err := w.seal(ctx); err != nil {
		return err
	}
	if outdated {
		if err := w.adapt(ctx, a); err != nil {
			return err
		}
		a.fresh, w.grows = true, a.draft.Config != before
	}
	if a.fresh {
		for _, task := range w.tasks {
			task.result = nil
		}
	} else if err := w.invalidate(ctx, a); err != nil {
		return err
	}
	var pending []*writeTask
	var runs []*timeline.Run
	for _, task := range w.tasks {
		if task.result != nil && task.result.fits(a) {
			runs = append(runs, task.result.applyTo(a)...)
		} else {
			pending, a.fresh = append(pending, task), true
		}
	}
	if err := w.run(ctx, a, pending); err != nil {
		return err
	}
	for _, task := range pending {
		runs = append(runs, task.result.applyTo(a)...)
	}
	addIndexRuns(a.draft, runs)
	return nil
}

// addIndexRuns adds runs that share no key.
func addIndexRuns(draft *timeline.State, runs []*timeline.Run) {
	for _, run := range metadata.Join(runs) {
		draft.Index = append(draft.Index, run.Blurred())
	}
}

func (w *writeStep) run(ctx context.Context, a *attempt, tasks []*writeTask) error {
	if len(tasks) == 0 {
		return nil
	}
	t, l := w.table, a.layout()
	at := min(len(tasks), t.opts.Workers, 8)
	planner, err := t.newPlanner(a.draft, l, a.names, (t.opts.Workers+at-1)/at)
	if err != nil {
		return err
	}
	planner.placer.volumes = w.volumes
	if w.clusterBy != nil {
		planner.placer.target = clusteredSize(w.chunks, l.Config)
	}
	for _, name := range w.clusterBy {
		planner.placer.clusterBy = append(planner.placer.clusterBy, l.Schema.Index(name))
	}
	return parallel.Each(ctx, at, len(tasks), func(ctx context.Context, i int) (err error) {
		tasks[i].result, err = planner.run(ctx, w.sorter, tasks[i].chunks)
		return err
	})
}

// outdated reports whether the input's column ids or key encoding may mean
// something else in the draft. Changes that others made to the schema alone do
// not matter, since stored files are read by id too.
func (w *writeStep) outdated(a *attempt) bool {
	if a.base.Epoch != w.from.Epoch {
		return true
	}
	mine, theirs := !w.layout.Schema.Equal(w.from.Config.Schema), !a.base.Config.Schema.Equal(w.from.Config.Schema)
	return mine && theirs
}

// adapt sorts the input again under the draft's layout, matching columns by name.
func (w *writeStep) adapt(ctx context.Context, a *attempt) error {
	next := w.table.newWriteStep(a.base, a.layout())
	next.evolutions = w.evolutions
	err := w.table.eachWindow(ctx, w.sorter, w.chunks, w.layout, w.layout.All, func(b *ops.Batch) error {
		adapted, err := byName(b, next.layout)
		if err != nil {
			return err
		}
		return next.add(ctx, adapted, nil)
	})
	w.close()
	*w = *next
	if err != nil {
		return err
	}
	return w.seal(ctx)
}

// eachWindow passes visit a sorter's operations, in sorted windows that each
// hold all the operations of their keys.
func (t *Table) eachWindow(ctx context.Context, sorter *ops.Sorter, chunks []ops.Chunk, l *ops.Layout, columns []int, visit func(*ops.Batch) error) error {
	for _, chunk := range chunks {
		s, err := sorter.Load(ctx, chunk, l)
		if err != nil {
			return err
		}
		for from := 0; from < len(s.Picks); {
			b, err := s.Window(ctx, t.opts.Workers, columns, from, 2*t.budget.WindowBytes(), sorter.StoredBytes())
			if err == nil {
				err = visit(b)
			}
			if err != nil {
				return err
			}
			from += b.Len
		}
	}
	return nil
}

func byName(b *ops.Batch, to *ops.Layout) (*ops.Batch, error) {
	from := b.Layout.Schema
	out := ops.NewBatch(to, b.Len, nil)
	ids := map[int]int{}
	for at, column := range b.Columns {
		if column == nil {
			continue
		}
		into := to.Schema.Index(from.Field(at).Name)
		if into < 0 {
			return nil, inputf(from.Field(at).Name, "another commit has taken this column from the table")
		}
		var err error
		if out.Columns[into], err = schema.Convert(column, to.Schema.Field(into)); err != nil {
			return nil, err
		}
		ids[from.ID(at)] = to.Schema.ID(into)
	}
	var last, renumbered ops.Op
	for row := range b.Len {
		if op := b.Op(row); !bytes.Equal(op, last) {
			var carried ops.Mask
			for old, id := range ids {
				if op.Columns().Has(old) {
					carried = carried.With(id)
				}
			}
			last, renumbered = op, append(ops.Op{op[0]}, carried...)
		}
		out.Ops.Append(renumbered)
	}
	return out, out.EncodeKeys()
}

// applyTo adds the result to the draft, except for its index runs, which it returns.
func (r *writeResult) applyTo(a *attempt) []*timeline.Run {
	for _, g := range r.Opened {
		if files := g.Files(); len(files) > 0 || a.draft.Group(g.ID) == nil {
			a.draft.PutGroup(g)
			a.change.Written = append(a.change.Written, files...)
		}
	}
	for _, log := range r.Logs {
		a.draft.Logs, a.change.Written = append(a.draft.Logs, log), append(a.change.Written, log.File)
	}
	a.bounds = append(a.bounds, r.Bounds...)
	return slices.Clone(r.Index)
}
