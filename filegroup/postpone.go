package filegroup

import (
	"context"

	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/internal/parquetio"
)

// postponer spares a scan the copy of each row of its logs and its fold.
//
// The walk reads only the Head of a long span. Most keys end as one whole row of
// some file, and a scan has no order to keep, so those rows are listed and later
// decoded straight into a batch of their own. Short spans share their pages with
// other groups, and remote files are fetched in one pass, so those are read whole.
type postponer struct {
	*walk
	emit func(*ops.Batch, error) error
	// won and counts hold, for each cursor, the rows that are yet to be read.
	won    []ranges
	counts []int
}

// origin says where a source of a window's operations was read.
type origin struct {
	cursor int
	start  int64
}

func (w *walk) postpone(emit func(*ops.Batch, error) error) *postponer {
	w.headOnly = make([]bool, len(w.cursors))
	for i, c := range w.cursors {
		w.headOnly[i] = c.To-c.From >= parquetio.PageRows && !w.reader.files.store.Remote()
	}
	return &postponer{w, emit, make([]ranges, len(w.cursors)), make([]int, len(w.cursors))}
}

// take leaves a window with the changed rows that it has the columns for.
func (p *postponer) take(ctx context.Context, m *window) error {
	if m.patchesBase || m.rows.Patches != nil {
		return p.complete(ctx, m)
	}
	kept := m.rows.Picks[:0]
	for _, pick := range m.rows.Picks {
		if pick.Source < 0 || !p.headOnly[p.origins[pick.Source].cursor] {
			kept = append(kept, pick)
			continue
		}
		from := p.origins[pick.Source]
		row := from.start + int64(pick.Row)
		p.won[from.cursor] = p.won[from.cursor].with(row, row+1)
		p.counts[from.cursor]++
	}
	m.rows.Picks = kept
	return p.flush(ctx, false)
}

// complete reads the other columns of a window's operations.
func (p *postponer) complete(ctx context.Context, m *window) error {
	for i, from := range p.origins {
		b := m.rows.Sources[i]
		if err := p.cursors[from.cursor].fill(ctx, b, ranges{}.with(from.start, from.start+int64(b.Len)), p.reader.tracked); err != nil {
			return err
		}
	}
	return nil
}

// flush emits the rows of each file that fill a window, or at the end all.
func (p *postponer) flush(ctx context.Context, end bool) error {
	for i, c := range p.cursors {
		if p.counts[i] == 0 || !end && int64(p.counts[i]) < c.windowRows()/2 {
			continue
		}
		b := ops.NewBatch(p.reader.layout, p.counts[i], ops.Row)
		if err := p.emit(b, c.fill(ctx, b, p.won[i], p.reader.columns)); err != nil {
			return err
		}
		p.won[i], p.counts[i] = p.won[i][:0], 0
	}
	return nil
}
