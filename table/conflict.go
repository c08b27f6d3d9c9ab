package table

import (
	"bytes"
	"context"
	"slices"

	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/timeline"
)

// Logs for keys that stay in their groups commute, so most lost races cost a
// loser nothing. Its task is run again only if a winner
//
//   - brought one of the task's keys into a group or took one out;
//   - touched one of them, and the task relied on stored rows;
//   - deleted one of them, and the task relied on there being no tombstone; or
//   - removed a group that the task wrote to, or opened one in its way.

// invalidate drops the results that the winners' operations make wrong.
func (w *writeStep) invalidate(ctx context.Context, a *attempt) error {
	var taskOf []*writeTask // by chunk
	read, unburied := false, false
	bulk := anyBulk(a.winners)
	for _, task := range w.tasks {
		taskOf = append(taskOf, slices.Repeat([]*writeTask{task}, len(task.chunks))...)
		if task.result != nil && task.result.Read && bulk {
			task.result = nil
		} else if task.result != nil {
			read, unburied = read || task.result.Read, unburied || task.result.Unburied
		}
	}
	l := a.layout()
	if len(taskOf) == 0 || l.Bucketed {
		return nil // a key's bucket does not depend on what is stored
	}
	matters := (&writeResult{Read: read, Unburied: unburied}).minds
	return w.table.eachWritten(ctx, a.winners, l, nil, matters, func(b *ops.Batch) error {
		return w.sorter.Find(ctx, w.chunks, b, func(chunk, row int) {
			if task := taskOf[chunk]; task.result != nil && task.result.upsetBy(b.Op(row)) {
				task.result = nil
			}
		})
	})
}

// minds reports whether a winner's file can hold an operation that upsets the result.
func (r *writeResult) minds(f *timeline.File) bool {
	return r.Read || f.Placed > 0 || r.Unburied && f.Deletes > 0
}

// upsetBy reports whether a winner's operation on one of its keys makes the result wrong.
func (r *writeResult) upsetBy(op ops.Op) bool {
	return op.Is(ops.Placed) || r.Read || r.Unburied && op.Kind() == ops.Delete
}

// fits reports whether the groups that a result names are as it assumed.
func (r *writeResult) fits(a *attempt) bool {
	opened := map[timeline.GroupID]bool{}
	buckets := map[string][]*timeline.Group{}
	for _, g := range r.Opened {
		if opened[g.ID] = true; a.base.Used.Contains(g.ID) {
			return false
		}
		if g.Buckets > 0 {
			buckets[string(g.Partition)] = append(buckets[string(g.Partition)], g)
		}
		if other := a.draft.Group(g.ID); other != nil && !bytes.Equal(other.Partition, g.Partition) {
			return false
		}
	}
	for i := 0; len(buckets) > 0 && i < len(a.draft.Groups); i++ {
		other := a.draft.Groups[i]
		for _, g := range buckets[string(other.Partition)] {
			if g.Buckets != other.Buckets || g.Bucket == other.Bucket && g.ID != other.ID {
				return false
			}
		}
	}
	for _, log := range r.Logs {
		for _, span := range log.Spans {
			if !opened[span.Group] && a.draft.Group(span.Group) == nil {
				return false
			}
		}
	}
	return true
}

// eachWritten passes visit the operations of commits, in the order in which they
// apply, from the files that pass a test. The batches have the layout's Head and
// the given columns.
func (t *Table) eachWritten(ctx context.Context, entries []timeline.Entry, l *ops.Layout, columns []int, test func(*timeline.File) bool, visit func(*ops.Batch) error) error {
	return t.eachWrittenAt(ctx, entries, l, columns, test, func(b *ops.Batch, _ *timeline.File, _ int64) error { return visit(b) })
}

// eachWrittenAt also tells where each batch starts.
func (t *Table) eachWrittenAt(ctx context.Context, entries []timeline.Entry, l *ops.Layout, columns []int, test func(*timeline.File) bool, visit func(*ops.Batch, *timeline.File, int64) error) error {
	reader := t.files.NewReader(l, columns, t.budget.WindowBytes())
	defer reader.Close()
	reader.Workers = t.opts.Workers
	for _, entry := range entries {
		for _, file := range entry.Written {
			if test != nil && !test(file) {
				continue
			}
			err := reader.File(ctx, file, func(b *ops.Batch, start int64) error {
				// A base or tombstone file that a write made holds only new keys.
				if b.Uniform != nil {
					b.Uniform = ops.Op{b.Uniform[0] | ops.Placed}
				} else if file.Placed == file.Rows {
					for row := range b.Len {
						b.Op(row)[0] |= ops.Placed
					}
				}
				return visit(b, file, start)
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func anyBulk(entries []timeline.Entry) bool {
	return slices.ContainsFunc(entries, func(e timeline.Entry) bool { return e.Bulk })
}

// changesRows reports whether any of the commits can have changed a row.
func changesRows(entries []timeline.Entry) bool {
	return slices.ContainsFunc(entries, func(e timeline.Entry) bool { return e.Bulk || len(e.Written) > 0 })
}
