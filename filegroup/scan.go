package filegroup

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/tarn-table/tarn/internal/failure"
	"github.com/tarn-table/tarn/internal/filter"
	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/internal/parquetio"
	"github.com/tarn-table/tarn/timeline"
)

// Portion is part Index of Count of a slice. The zero value is all of it.
type Portion struct {
	Index int `json:"index,omitempty"`
	Count int `json:"count,omitempty"`
}

func (p Portion) pages(file *source) (from, to int) {
	count := max(p.Count, 1)
	return file.nextRowGroup(p.Index * file.pages() / count), file.nextRowGroup((p.Index + 1) * file.pages() / count)
}

// Scan passes visit the live rows of a slice that match a filter, in no
// particular order. The Reader's columns must include the filter's.
func (r *Reader) Scan(ctx context.Context, s Slice, portion Portion, where *filter.Bound, visit func(*ops.Batch) error) error {
	if len(s.Logs) == 0 {
		group := *s.Group
		group.Tombstones = nil
		s.Group = &group
	}
	p, err := r.openSlice(ctx, s)
	if err != nil {
		return err
	}
	emit := func(b *ops.Batch, err error) error {
		if err == nil {
			b, err = Matching(b, where)
		}
		if err != nil || b.Len == 0 {
			return err
		}
		return visit(b)
	}
	w := r.newWalk(p)
	if len(s.Logs) == 0 {
		if err := r.scanFile(ctx, p.base.source, portion, w.deleted, where, emit); err != nil {
			return err
		}
		return r.scanFile(ctx, p.fold.source, portion, nil, where, emit)
	}
	if w.base.source != nil {
		from, to := portion.pages(w.base.source)
		if from == to {
			return nil
		}
		w.restrict(from, to)
	} else if portion.Index > 0 {
		return nil
	}
	wanted, err := r.mayMatch(p.base.source, where)
	if err != nil {
		return err
	}
	later := w.postpone(emit)
	err = w.each(ctx, wanted, func(m *window) error {
		if err := later.take(ctx, m); err != nil {
			return err
		}
		if m.patchesBase {
			return emit(m.sorted(ctx))
		}
		if len(m.rows.Picks) > 0 {
			m.rows.BySource()
			if err := emit(m.changed(ctx)); err != nil {
				return err
			}
		}
		return emit(m.unchanged(ctx))
	})
	if err != nil {
		return err
	}
	return later.flush(ctx, true)
}

// Matching returns the rows of a batch that match a filter.
func Matching(b *ops.Batch, where *filter.Bound) (*ops.Batch, error) {
	if where == nil || b.Len == 0 {
		return b, nil
	}
	rows, err := Matches(b, where)
	if err != nil || len(rows) == b.Len {
		return b, err
	}
	return b.Take(rows)
}

// Matches returns the ascending rows of a batch that match a filter.
func Matches(b *ops.Batch, where *filter.Bound) ([]int32, error) {
	complete := ops.NewBatch(b.Layout, b.Len, nil)
	for _, at := range where.Columns() {
		complete.Columns[at] = b.Column(at)
	}
	return where.Match(complete.Columns, b.Len)
}

// scanFile reads a base or a fold as plain Parquet, with no need of its keys.
func (r *Reader) scanFile(ctx context.Context, file *source, portion Portion, deleted []uint32, where *filter.Bound, emit func(*ops.Batch, error) error) error {
	if file == nil {
		return nil
	}
	wanted, err := r.mayMatch(file, where)
	if err != nil {
		return err
	}
	var pages []int
	from, to := portion.pages(file)
	for page := from; page < to; page++ {
		if wanted(page) {
			pages = append(pages, page)
		}
	}
	r.Stats.PagesPruned += int64(to - from - len(pages))
	all := file.rowsOf(pages)
	for _, pages := range file.windows(pages) {
		file.readAhead(ctx, all, file.starts[pages[0]], r.columns)
		rows := file.rowsOf(pages)
		b := ops.NewBatch(r.layout, rows.count()-rows.countOf(deleted), ops.Row)
		if err := emit(b, file.fillWith(ctx, b, rows, r.columns, parquetio.ReadOptions{Holes: deleted})); err != nil {
			return err
		}
	}
	return nil
}

// mayMatch returns a test of whether a page can hold a row that matches.
func (r *Reader) mayMatch(file *source, where *filter.Bound) (func(page int) bool, error) {
	if where == nil || file == nil {
		return everyPage, nil
	}
	bounds := map[int][]keys.Bounds{}
	present, places := file.stored(where.Columns(), false)
	for i, at := range present {
		var err error
		if bounds[at], err = file.PageBounds(places[i]); err != nil {
			return nil, err
		}
	}
	return func(page int) bool {
		return where.MayMatch(func(at int) (keys.Bounds, bool) {
			if pages, ok := bounds[at]; ok {
				return pages[page], true
			}
			return keys.Bounds{}, false
		})
	}, nil
}

// Contents passes visit the live rows and the tombstones of a slice, each
// sorted by key, for one range of keys after another. The batches have no Keys.
func (r *Reader) Contents(ctx context.Context, s Slice, visit func(rows, tombstones *ops.Batch) error) error {
	p, err := r.openSlice(ctx, s)
	if err != nil {
		return err
	}
	return r.newWalk(p).each(ctx, everyPage, func(m *window) error { return m.finish(ctx, m.sorted, visit) })
}

// Rewrite writes what Contents gives, and tells wrote the size of each window.
func (r *Reader) Rewrite(ctx context.Context, s Slice, w *GroupWriter, wrote func(bytes int64) error) error {
	p, err := r.openSlice(ctx, s)
	if err != nil {
		return err
	}
	return r.newWalk(p).each(ctx, everyPage, func(m *window) error {
		rows, err := m.interleaved(ctx)
		if err == nil {
			err = w.writeSelections(ctx, rows, m.tombstones)
		}
		if err != nil {
			return err
		}
		return wrote(int64(len(rows.Picks)+len(m.tombstones.Picks)) * rows.RowBytes())
	})
}

func (m *window) finish(ctx context.Context, gather func(context.Context) (*ops.Batch, error), visit func(rows, tombstones *ops.Batch) error) error {
	tombstones, err := m.tombstones.Batch(m.reader.layout.Head)
	if err != nil {
		return err
	}
	rows, err := gather(ctx)
	if err != nil {
		return err
	}
	return visit(rows, tombstones)
}

// Differences is like Contents, but leaves out the rows of the base that still
// stand, and returns the positions of those that do not. It reads only the
// pages of the base that the logs' keys fall in.
func (r *Reader) Differences(ctx context.Context, s Slice, visit func(rows, tombstones *ops.Batch) error) (*roaring.Bitmap, error) {
	p, err := r.openSlice(ctx, s)
	if err != nil {
		return nil, err
	}
	w := r.newWalk(p)
	deleted := roaring.BitmapOf(w.deleted...)
	return deleted, w.each(ctx, noPage, func(m *window) error {
		deleted.AddMany(m.replaced)
		return m.finish(ctx, m.changed, visit)
	})
}

// Deleted returns the positions of the base rows that a fold supersedes.
func (r *Reader) Deleted(ctx context.Context, fold *timeline.File) ([]uint32, error) {
	p, err := r.openFile(ctx, fold)
	if err != nil {
		return nil, err
	}
	return slices.Clone(p.deleted), nil
}

// Operations passes visit the operations of some spans of one group, sorted,
// for one range of keys after another.
func (r *Reader) Operations(ctx context.Context, logs []LogSpan, visit func(*ops.Sequence) error) error {
	p, err := r.openSlice(ctx, Slice{Group: &timeline.Group{}, Logs: logs})
	if err != nil {
		return err
	}
	for w := r.newWalk(p); ; {
		s, err := w.next(ctx)
		if s == nil {
			return err
		}
		if err := visit(s); err != nil {
			return err
		}
	}
}

// File passes visit the rows of one file of any kind, with their keys, as they
// are stored. The first of each batch is row start of the file.
func (r *Reader) File(ctx context.Context, file *timeline.File, visit func(b *ops.Batch, start int64) error) error {
	p, err := r.openFile(ctx, file)
	if err != nil {
		return err
	}
	pages := make([]int, p.pages())
	for page := range pages {
		pages[page] = page
	}
	for _, pages := range p.windows(pages) {
		rows := p.rowsOf(pages)
		p.readAhead(ctx, ranges{p.Range}, rows[0].From, r.tracked)
		b, err := p.read(ctx, rows, r.tracked)
		if err == nil {
			err = visit(b, rows[0].From)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Spans returns the groups that the rows of a file were written for.
func (r *Reader) Spans(ctx context.Context, file *timeline.File) (spans timeline.Spans, err error) {
	p, err := r.openFile(ctx, file)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal([]byte(p.Meta(spansMeta)), &spans); err != nil {
		return nil, &failure.Corrupt{File: file.Path, Err: err}
	}
	return spans, nil
}

// Bounds returns a file's statistics by column id, as its pages give them.
func (r *Reader) Bounds(ctx context.Context, file *timeline.File) (map[int]keys.Bounds, error) {
	p, err := r.openFile(ctx, file)
	if err != nil {
		return nil, err
	}
	all := map[int]keys.Bounds{}
	for id, place := range p.columns {
		pages, err := p.PageBounds(place)
		if err != nil {
			return nil, err
		}
		var sum keys.Bounds
		unknown := false
		for _, page := range pages {
			if page.Known && (!sum.Known || bytes.Compare(page.Min, sum.Min) < 0) {
				sum.Min = page.Min
			}
			if page.Known && (!sum.Known || bytes.Compare(page.Max, sum.Max) > 0) {
				sum.Max = page.Max
			}
			sum.Known, unknown = sum.Known || page.Known, unknown || !page.Known && page.Nulls < page.Rows
			sum.Rows, sum.Nulls, sum.MaybeNaN = sum.Rows+page.Rows, sum.Nulls+page.Nulls, sum.MaybeNaN || page.MaybeNaN
		}
		sum.Known = sum.Known && !unknown
		all[id] = sum
	}
	return all, nil
}
