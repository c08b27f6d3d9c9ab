package compaction

import (
	"context"

	"github.com/tarn-table/tarn/filegroup"
	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/metadata"
	"github.com/tarn-table/tarn/timeline"
)

// Executor runs tasks.
type Executor struct {
	Output filegroup.Output
	// Pace is told the size in memory of each window of rows, and may wait.
	Pace func(ctx context.Context, bytes int64) error
}

// Result is the files that a task wrote. It survives JSON.
type Result struct {
	Task Task `json:"task"`
	// Groups holds what each slice became, or Log the merged logs.
	Groups []*timeline.Group     `json:"groups,omitempty"`
	Log    *timeline.Log         `json:"log,omitempty"`
	Bounds []metadata.FileBounds `json:"bounds,omitempty"`
}

// Run writes a task's files. They become part of the table only by Apply.
func (e Executor) Run(ctx context.Context, task Task) (*Result, error) {
	out := e.Output
	reader := out.Files.NewReader(out.Layout, out.Layout.All, out.WindowBytes)
	defer reader.Close()
	reader.Workers = out.Workers
	result := &Result{Task: task}
	if task.Action == MergeLogs {
		return result, e.mergeLogs(ctx, reader, result)
	}
	for _, s := range task.Slices {
		if err := e.rewrite(ctx, reader, s, result); err != nil {
			return nil, err
		}
	}
	return result, nil
}

func (e Executor) pace(ctx context.Context, bytes int64) error {
	if e.Pace == nil {
		return nil
	}
	return e.Pace(ctx, bytes)
}

func (e Executor) rewrite(ctx context.Context, reader *filegroup.Reader, s filegroup.Slice, result *Result) error {
	fold := result.Task.Action == Fold
	w, err := e.Output.Group(s.Group, fold)
	if err != nil {
		return err
	}
	defer w.Abort()
	write := func(rows, tombstones *ops.Batch) error {
		if err := w.Write(ctx, rows, tombstones); err != nil {
			return err
		}
		return e.pace(ctx, rows.Size()+tombstones.Size())
	}
	if fold {
		w.Deleted, err = reader.Differences(ctx, s, write)
	} else {
		err = reader.Rewrite(ctx, s, w, func(bytes int64) error { return e.pace(ctx, bytes) })
	}
	if err != nil {
		return err
	}
	group, err := w.Close(ctx)
	if err != nil {
		return err
	}
	result.Groups = append(result.Groups, group)
	if path, bounds := w.Bounds(); path != "" {
		result.Bounds = append(result.Bounds, metadata.FileBounds{Path: path, Columns: bounds})
	}
	return nil
}

func (e Executor) mergeLogs(ctx context.Context, reader *filegroup.Reader, result *Result) error {
	w := e.Output.Log(e.Output.Layout.All)
	defer w.Abort()
	var oldest int64
	for _, s := range result.Task.Slices {
		err := reader.Operations(ctx, s.Logs, func(window *ops.Sequence) error {
			if err := window.Collapse(); err != nil {
				return err
			}
			w.Span(s.Group.ID, int64(len(window.Picks)), 0)
			if err := w.WriteSelection(ctx, &window.Selection); err != nil {
				return err
			}
			return e.pace(ctx, int64(len(window.Picks))*window.RowBytes())
		})
		if err != nil {
			return err
		}
		for _, log := range s.Logs {
			w.Span(s.Group.ID, 0, log.Span.Added)
			if oldest == 0 || log.File.Written < oldest {
				oldest = log.File.Written
			}
		}
	}
	file, err := w.Close(ctx)
	if file != nil {
		file.Written = oldest // a merge does not make the debt any younger
		result.Log = &timeline.Log{File: file, Spans: w.Spans()}
	}
	return err
}
