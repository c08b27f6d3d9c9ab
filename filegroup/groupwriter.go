package filegroup

import (
	"context"
	"path"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/timeline"
)

// GroupWriter writes a group's tombstones, and its base or its fold, from rows
// that come sorted by key. It must be closed or aborted.
type GroupWriter struct {
	// Deleted is, for a fold, the positions of the base rows that it supersedes.
	Deleted *roaring.Bitmap

	group            timeline.Group
	fold             bool
	rows, tombstones *Writer
}

// Group returns a writer of new files for a group.
func (o Output) Group(g *timeline.Group, fold bool) (*GroupWriter, error) {
	name, err := o.Layout.PartitionName(g.Partition)
	w := &GroupWriter{
		group: *g, fold: fold, tombstones: o.Log(o.Layout.Head),
		rows: &Writer{out: o, folder: path.Join(timeline.DataFolder, name), kind: "parquet", columns: o.Layout.All},
	}
	if w.tombstones.kind = "tombstones.parquet"; fold {
		w.rows.kind = "fold.parquet"
	}
	return w, err
}

// Write writes the next rows and tombstones.
func (w *GroupWriter) Write(ctx context.Context, rows, tombstones *ops.Batch) error {
	w.rows.Span(w.group.ID, int64(rows.Len), 0)
	w.tombstones.Span(w.group.ID, int64(tombstones.Len), 0)
	if err := w.rows.Write(ctx, rows); err != nil {
		return err
	}
	return w.tombstones.Write(ctx, tombstones)
}

// WriteStates writes the next keys, each given as one operation that resets it.
func (w *GroupWriter) WriteStates(ctx context.Context, s *ops.Selection) error {
	rows, tombstones := *s, *s
	rows.Op, tombstones.Op, tombstones.Picks = ops.Row, ops.Tombstone, nil
	allPuts := true
	for _, source := range s.Sources {
		allPuts = allPuts && source.Uniform != nil && source.Uniform.Kind() == ops.Put
	}
	if !allPuts {
		rows.Picks = make([]ops.Pick, 0, len(s.Picks))
		for _, p := range s.Picks {
			switch s.OpOf(p).Kind() {
			case ops.Put:
				rows.Picks = append(rows.Picks, p)
			case ops.Delete:
				tombstones.Picks = append(tombstones.Picks, p)
			}
		}
	}
	return w.writeSelections(ctx, &rows, &tombstones)
}

func (w *GroupWriter) writeSelections(ctx context.Context, rows, tombstones *ops.Selection) error {
	w.rows.Span(w.group.ID, int64(len(rows.Picks)), 0)
	w.tombstones.Span(w.group.ID, int64(len(tombstones.Picks)), 0)
	if err := w.rows.WriteSelection(ctx, rows); err != nil {
		return err
	}
	return w.tombstones.WriteSelection(ctx, tombstones)
}

// Close returns the group with its new files.
func (w *GroupWriter) Close(ctx context.Context) (*timeline.Group, error) {
	defer w.Abort()
	w.rows.deleted = w.Deleted
	rows, err := w.rows.Close(ctx)
	if err != nil {
		return nil, err
	}
	g := w.group
	if w.fold {
		g.Fold, g.Deleted = rows, int64(w.Deleted.GetCardinality())
	} else {
		g.Base, g.Fold, g.Deleted = rows, nil, 0
	}
	g.Tombstones, err = w.tombstones.Close(ctx)
	return &g, err
}

// Bounds returns the path of the closed base or fold, or "" if it had no rows,
// and its statistics by column id.
func (w *GroupWriter) Bounds() (path string, bounds map[int]keys.Bounds) {
	return w.rows.file.Path, w.rows.bounds
}

// Abort discards the files, unless they were closed.
func (w *GroupWriter) Abort() {
	w.rows.Abort()
	w.tombstones.Abort()
}
