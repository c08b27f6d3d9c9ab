package table

import (
	"bytes"
	"context"
	"encoding/json"
	"iter"

	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/timeline"
)

// WriteResult is what one run of a task wrote. It survives JSON.
type WriteResult struct{ result taskResult }

// MarshalJSON implements json.Marshaler.
func (r WriteResult) MarshalJSON() ([]byte, error) { return json.Marshal(r.result) }

// UnmarshalJSON implements json.Unmarshaler.
func (r *WriteResult) UnmarshalJSON(data []byte) error {
	r.result = taskResult{}
	return json.Unmarshal(data, &r.result)
}

type taskResult struct {
	Nonce uint64 `json:"nonce"`
	Task  int    `json:"task"`
	// Rows counts the operations that reached the task.
	Rows   int64       `json:"rows,omitempty"`
	Counts rowCounts   `json:"counts,omitzero"`
	Wrote  writeResult `json:"wrote"`
	// The commit may have to run the task again. Its input is in Staged or, if that
	// is empty, in the files that it wrote, and then has the header Uniform if set.
	Staged  []*timeline.File `json:"staged,omitempty"`
	Uniform ops.Op           `json:"uniform,omitempty"`
}

// Rows returns how many operations the task had, once those that others in
// their batch supersede were dropped.
func (r WriteResult) Rows() int64 { return r.result.Rows }

// RunWrite runs one task on all of its pieces, which may come in any order and
// which it keeps until it returns. Nothing shows in the table before
// [Table.CommitWrite], and a task may be run any number of times.
func (t *Table) RunWrite(ctx context.Context, plan *WritePlan, task int, pieces iter.Seq[[]byte]) (WriteResult, error) {
	return call(ctx, t, "task", func(ctx context.Context) (WriteResult, error) {
		b, err := t.bind(ctx, plan)
		if err != nil {
			return WriteResult{}, err
		}
		if task < 0 || task >= b.Tasks {
			return WriteResult{}, inputf("", "the plan has no task %d", task)
		}
		w, r := t.newWriteStep(b.begun, b.layout), taskResult{Nonce: b.Nonce, Task: task}
		defer w.close()
		if err := b.receive(ctx, w, &r, pieces); err != nil || r.Rows == 0 {
			return WriteResult{r}, err
		}
		names := timeline.NewNamer(b.begun, t.opts.random())
		if err := b.run(ctx, w, &r, names); err != nil {
			names.Discard(ctx, t.store, nil)
			return WriteResult{}, t.explain(ctx, b.Begun, err)
		}
		return WriteResult{r}, nil
	})
}

// receive sorts a task's input.
func (b *boundPlan) receive(ctx context.Context, w *writeStep, r *taskResult, pieces iter.Seq[[]byte]) error {
	waiting := &spool{table: b.table}
	defer waiting.close()
	for piece := range pieces {
		header, _, err := openPiece(piece)
		if err != nil {
			return err
		}
		if header.Nonce != b.Nonce || header.Task != r.Task {
			return inputf("", "task %d was given a piece of another task or plan", r.Task)
		}
		r.Counts.add(header.Counts)
		if err := waiting.add(header, piece); err != nil {
			return err
		}
	}
	err := waiting.drain(func(piece []byte) error {
		batch, err := decodePiece(piece, b.layout)
		if err != nil {
			return err
		}
		if r.Rows == 0 {
			r.Uniform = batch.Uniform
		} else if !bytes.Equal(r.Uniform, batch.Uniform) {
			r.Uniform = nil
		}
		r.Rows += int64(batch.Len)
		return w.add(ctx, batch, nil)
	})
	if err != nil {
		return err
	}
	return w.seal(ctx)
}

func (b *boundPlan) run(ctx context.Context, w *writeStep, r *taskResult, names *timeline.Namer) error {
	t, l := b.table, b.layout
	planner, err := t.newPlanner(b.evolved, l, names, t.opts.Workers)
	if err != nil {
		return err
	}
	b.confine(planner.placer, r.Task)
	wrote, err := planner.run(ctx, w.sorter, w.chunks)
	if err != nil {
		return err
	}
	r.Wrote = *wrote
	// Whole puts that met no stored row are written as they came, flags aside.
	if op := r.Uniform; op != nil && op.Kind() == ops.Put && op.Columns().Covers(l.Whole) && !l.Grouped() && !wrote.Read {
		return nil
	}
	// So are any operations, if all of them went to the groups that hold their keys.
	var passed int64
	for _, log := range wrote.Logs {
		if log.File.Placed == 0 {
			passed += log.File.Rows
		}
	}
	if r.Uniform = nil; passed == r.Rows && !wrote.Read {
		return nil
	}
	for _, chunk := range w.chunks {
		staged, err := b.stage(ctx, planner, w.sorter, chunk)
		if err != nil {
			return err
		}
		if staged != nil {
			r.Staged = append(r.Staged, staged.File)
		}
	}
	return nil
}

// stage writes a chunk as a log that no commit will name.
func (b *boundPlan) stage(ctx context.Context, p *planner, sorter *ops.Sorter, chunk ops.Chunk) (*timeline.Log, error) {
	release, err := b.table.budget.Acquire(ctx, chunk.Memory)
	if err != nil {
		return nil, err
	}
	defer release()
	sorted, err := sorter.Load(ctx, chunk, b.layout)
	if err != nil {
		return nil, err
	}
	return (&taskWriter{planner: p}).writeLog(ctx, &sorted.Selection, timeline.Spans{{Group: 1, Rows: int64(len(sorted.Picks))}})
}

// files returns the data files that a task wrote for the table.
func (r *taskResult) files() (files []*timeline.File) {
	for _, g := range r.Wrote.Opened {
		files = append(files, g.Files()...)
	}
	for _, log := range r.Wrote.Logs {
		files = append(files, log.File)
	}
	return files
}

// paths returns every file that a task wrote.
func (r *taskResult) paths() []string {
	paths := (&timeline.State{Groups: r.Wrote.Opened, Logs: r.Wrote.Logs, Index: r.Wrote.Index}).Paths()
	for _, f := range r.Staged {
		paths = append(paths, f.Path)
	}
	return paths
}

// eachInput passes visit a task's input again, with the layout's Head and the
// given columns.
func (b *boundPlan) eachInput(ctx context.Context, r *taskResult, columns []int, visit func(*ops.Batch) error) error {
	files := r.Staged
	if len(files) == 0 {
		files = r.files()
	}
	reader := b.table.files.NewReader(b.layout, columns, b.table.budget.WindowBytes())
	defer reader.Close()
	for _, file := range files {
		err := reader.File(ctx, file, func(batch *ops.Batch, _ int64) error {
			kept, err := batch.Keep(func(row int) bool { return !batch.Op(row).Is(ops.Moved) })
			if err != nil || kept.Len == 0 {
				return err
			}
			if r.Uniform != nil {
				kept = kept.Only(b.layout.All, r.Uniform)
			}
			return visit(kept)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
