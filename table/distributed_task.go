package table

import (
	"bytes"
	"context"
	"encoding/json"
	"iter"

	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/internal/scratch"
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

// RunWrite runs one task on all of its pieces: one from [WritePlan.Briefs], and those
// from [Table.SplitWrite]. They may come in any order, and it keeps them until it
// returns. Nothing shows in the table before [Table.CommitWrite], and a task may be
// run any number of times.
func (t *Table) RunWrite(ctx context.Context, pieces iter.Seq[[]byte]) (WriteResult, error) {
	return call(ctx, t, "task", func(ctx context.Context) (WriteResult, error) {
		waiting := &spool{table: t, file: scratch.File{Dir: t.opts.SpillDir}}
		defer waiting.close()
		var r taskResult
		brief, err := r.receive(pieces, waiting)
		if err != nil {
			return WriteResult{}, err
		}
		b, err := t.bindSpec(ctx, &writeSpec{planned: brief.planned, Evolutions: brief.Evolutions})
		if err != nil {
			return WriteResult{}, err
		}
		w := t.newWriteStep(b.begun, b.layout)
		defer w.close()
		if err := b.sort(ctx, w, &r, waiting); err != nil || r.Rows == 0 {
			return WriteResult{r}, err
		}
		names := timeline.NewNamer(b.begun, t.opts.random())
		if err := b.run(ctx, w, &r, brief, names); err != nil {
			names.Discard(ctx, t.store, nil)
			return WriteResult{}, t.explain(ctx, b.Begun, err)
		}
		return WriteResult{r}, nil
	})
}

// receive learns which task it is from the pieces, and spools those with rows.
func (r *taskResult) receive(pieces iter.Seq[[]byte], waiting *spool) (brief *taskBrief, err error) {
	for piece := range pieces {
		h, err := openPiece(piece)
		if err != nil {
			return nil, err
		}
		if brief == nil && len(waiting.pieces) == 0 {
			r.Nonce, r.Task = h.Nonce, h.Task
		}
		if h.Config != nil || h.Nonce != r.Nonce || h.Task != r.Task {
			return nil, inputf("", "the pieces were not all split for one task of one plan")
		}
		if r.Counts.add(h.Counts); h.Brief != nil {
			brief, err = h.openBrief()
		} else {
			err = waiting.add(&h, piece)
		}
		if err != nil {
			return nil, err
		}
	}
	if brief == nil {
		return nil, inputf("", "the task's brief is not among its pieces")
	}
	return brief, nil
}

func (b *boundPlan) sort(ctx context.Context, w *writeStep, r *taskResult, waiting *spool) error {
	err := waiting.drain(func(piece []byte) error {
		h, err := openPiece(piece)
		if err != nil {
			return err
		}
		if r.Rows == 0 {
			r.Uniform = h.Uniform
		} else if !bytes.Equal(r.Uniform, h.Uniform) {
			r.Uniform = nil
		}
		batches, err := b.table.unpackBlocks(ctx, &h, b.layout)
		for i := 0; err == nil && i < len(batches); i++ {
			r.Rows += int64(batches[i].Len)
			err = w.add(ctx, batches[i], nil)
		}
		return err
	})
	if err != nil {
		return err
	}
	return w.seal(ctx)
}

func (b *boundPlan) run(ctx context.Context, w *writeStep, r *taskResult, brief *taskBrief, names *timeline.Namer) error {
	t, l := b.table, b.layout
	planner, err := t.newPlanner(b.evolved, l, names, t.opts.Workers)
	if err != nil {
		return err
	}
	brief.confine(planner.placer)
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
