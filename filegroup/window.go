package filegroup

import (
	"bytes"
	"context"
	"math"

	"github.com/tarn-table/tarn/internal/columns"
	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/internal/ops"
)

// walk cuts a slice into windows: ranges of keys of which no file holds more
// than fits in memory. The footers alone decide where a window ends.
type walk struct {
	reader  *Reader
	base    part
	deleted []uint32
	// cursors holds what is left of each part that applies over the base.
	cursors []part
	// headOnly, if set, marks the cursors of which only the layout's Head is read.
	headOnly []bool
	// origins has an entry for each source of the current window's operations.
	origins []origin
	// from and to bound the current window; nil is open.
	from, to []byte
	started  bool
	// end is where the walk stops, or nil.
	end []byte
}

func (r *Reader) newWalk(p *parts) *walk {
	w := &walk{reader: r, base: p.base, cursors: p.operations()}
	if p.fold.source != nil {
		w.deleted = p.fold.deleted
	}
	if p.base.source != nil && p.base.pages() == 0 {
		w.base = part{}
	}
	return w
}

// restrict limits a new walk to the keys of some of the base's pages.
func (w *walk) restrict(from, to int) {
	if w.base.To = w.base.starts[to]; to < w.base.pages() {
		w.end = w.base.pageKeys.At(to)
	}
	if from == 0 {
		return
	}
	w.to = w.base.pageKeys.At(from)
	for i, c := range w.cursors {
		if c.From < c.To {
			page := c.firstPage(c.pageOf(c.From)+1, c.pageOf(c.To-1)+1, w.to) - 1
			w.cursors[i].From = max(c.From, c.starts[page])
		}
	}
}

// next moves to the next window and returns its operations, or nil at the end.
func (w *walk) next(ctx context.Context) (*ops.Sequence, error) {
	if w.started && bytes.Equal(w.to, w.end) {
		return nil, nil
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	w.started, w.from, w.to = true, w.to, w.end
	for _, c := range w.cursors {
		c.readAhead(ctx, ranges{c.Range}, c.From, w.reader.tracked)
		w.limit(c, w.reach(c))
	}
	if base := w.base; base.source != nil {
		w.limit(base, base.starts[base.windowEnd(w.firstBasePage())]-1)
		// A window of whole base pages reads none of them twice.
		if _, end := w.basePages(); w.to != nil && end > 0 && !w.beginsPage(w.to) && bytes.Compare(base.pageKeys.At(end-1), w.from) > 0 {
			w.to = base.pageKeys.At(end - 1)
		}
	}
	var stretches []ops.Stretch
	w.origins = w.origins[:0]
	for i := range w.cursors {
		taken, err := w.advance(ctx, i)
		if err != nil {
			return nil, err
		}
		stretches = append(stretches, taken...)
	}
	return ops.SortStretches(w.reader.layout, stretches), nil
}

// reach returns the row up to which a cursor has its share of a window.
func (w *walk) reach(c part) int64 { return c.From + c.windowRows()/int64(len(w.cursors)) }

// limit ends the window no later than the first page of a part that begins
// after a row and has a greater key than the window's first.
func (w *walk) limit(p part, row int64) {
	for page := p.pageOf(row) + 1; page < p.pages() && p.starts[page] < p.To; page++ {
		if key := p.pageKeys.At(page); bytes.Compare(key, w.from) > 0 {
			if w.to == nil || bytes.Compare(key, w.to) < 0 {
				w.to = key
			}
			return
		}
	}
}

// advance takes a cursor's rows that are in the window.
func (w *walk) advance(ctx context.Context, cursor int) (stretches []ops.Stretch, _ error) {
	c, columns := &w.cursors[cursor], w.reader.tracked
	if w.headOnly != nil && w.headOnly[cursor] {
		columns = w.reader.layout.Head
	}
	end := c.To
	if w.to != nil && c.From < c.To {
		page := c.pageOf(c.From)
		if c.starts[page] < c.From {
			page++ // its first key may be another group's
		}
		end = min(end, c.starts[c.firstPage(page, c.pageOf(c.To-1)+1, w.to)])
	}
	for c.From < end {
		if err := c.load(ctx, c.From, max(end, min(w.reach(*c), c.To)), columns); err != nil {
			return nil, err
		}
		first, last := int(c.From-c.blockStart), min(int(end-c.blockStart), c.block.Len)
		from, to := w.within(c.block.Keys.Slice(first, last))
		if from < to {
			stretches = append(stretches, ops.Stretch{Batch: c.block, From: first + from, To: first + to})
			w.origins = append(w.origins, origin{cursor, c.blockStart})
		}
		if c.From += int64(to); first+to < last {
			break
		}
		if last == c.block.Len {
			c.block = nil // used up, and a slice can have very many logs
		}
	}
	return stretches, nil
}

// within returns which of some sorted keys are in the window.
func (w *walk) within(sorted keys.List) (from, to int) {
	if from, to = sorted.Search(0, w.from), sorted.Len(); w.to != nil {
		to = sorted.Search(from, w.to)
	}
	return from, to
}

func (w *walk) firstBasePage() int {
	page := w.base.firstPage(0, w.base.pages(), w.from)
	if w.beginsPage(w.from) {
		return page
	}
	return max(page-1, 0)
}

// basePages returns the base's pages that overlap the window.
func (w *walk) basePages() (from, to int) {
	if to = w.base.pages(); w.to != nil {
		to = w.base.firstPage(0, to, w.to)
	}
	return min(w.firstBasePage(), to), to
}

// beginsPage reports whether a window's bound cuts no page of the base.
func (w *walk) beginsPage(key []byte) bool {
	page := w.base.firstPage(0, w.base.pages(), key)
	return key == nil || page < w.base.pages() && bytes.Equal(w.base.pageKeys.At(page), key)
}

// window is the merge of one range of keys.
type window struct {
	reader *Reader
	file   *source
	// base holds the live base rows in view, but only the columns read so far.
	base *ops.Batch
	view ranges
	// survivors is the wanted base rows that no operation changed, and replaced
	// the rows that one did.
	survivors ranges
	replaced  []uint32
	// rows and tombstones are what the operations left. Their last source is base.
	rows, tombstones *ops.Selection
	// before gives, for each of rows, how many rows in view have lower keys.
	before []int32
	// patchesBase says that rows takes values from the base.
	patchesBase bool
}

// merge replays a window's operations. It reads the base's keys in the pages
// that wanted accepts and in those that the operations need.
func (w *walk) merge(ctx context.Context, s *ops.Sequence, wanted func(page int) bool) (*window, error) {
	l := w.reader.layout
	m := &window{reader: w.reader, file: w.base.source, base: ops.NewBatch(l, 0, ops.Row)}
	if m.file != nil {
		if err := w.readBase(ctx, m, s, wanted); err != nil {
			return nil, err
		}
	}
	s.Sources = append(s.Sources, m.base)
	m.rows = &ops.Selection{Layout: l, Sources: s.Sources, Op: ops.Row}
	m.tombstones = &ops.Selection{Layout: l, Sources: s.Sources, Op: ops.Tombstone}
	if len(s.Picks) == 0 {
		return m, nil
	}
	r, err := newReplayer(&s.Selection, w.reader.tracked)
	if err != nil {
		return nil, err
	}
	m.rows.Picks, m.before = make([]ops.Pick, 0, len(s.Picks)), make([]int32, 0, len(s.Picks))
	replaced := make([]int32, 0, len(s.Picks))
	baseSource := int32(len(s.Sources) - 1)
	for _, k := range match(s, m.base.Keys) {
		at, inBase, changed := k.at, k.inBase, false
		if inBase {
			r.reset(ops.Put, ops.Pick{Source: baseSource, Row: at})
		} else {
			r.reset(ops.Erase, ops.Null)
		}
		for _, pick := range s.Picks[k.from:k.to] {
			changed = r.apply(pick) || changed
		}
		if !changed {
			continue
		}
		if inBase {
			replaced = append(replaced, at)
		}
		switch r.kind {
		case ops.Put:
			r.emit(m.rows)
			m.before, m.patchesBase = append(m.before, at), m.patchesBase || r.whole.Source == baseSource
		case ops.Delete:
			r.emit(m.tombstones)
		}
	}
	m.replaced = m.view.fileRows(replaced)
	m.survivors = m.survivors.without(m.replaced)
	return m, nil
}

// matched is the operations of one key, and the first base row that is not lower.
type matched struct {
	from, to, at int32
	inBase       bool
}

// match is a pass of its own. Its branches are unpredictable, and would keep the
// replay from waiting for several cache misses at once.
func match(s *ops.Sequence, base keys.List) []matched {
	all, at, rows := make([]matched, 0, len(s.Picks)), 0, base.Len()
	for from, to := 0, 0; from < len(s.Picks); from = to {
		key := s.Keys.At(from)
		at, to = base.Search(at, key), s.End(from)
		all = append(all, matched{int32(from), int32(to), int32(at), at < rows && bytes.Equal(base.At(at), key)})
	}
	return all
}

func (w *walk) readBase(ctx context.Context, m *window, s *ops.Sequence, wanted func(page int) bool) (err error) {
	first, end := w.basePages()
	var pages []int
	for page := first; page < end; page++ {
		if wanted(page) {
			pages = append(pages, page)
		}
	}
	m.survivors = m.file.rowsOf(pages).without(w.deleted)
	m.view = m.survivors
	if len(pages) < end-first {
		needed := m.file.holding(ranges{}.with(m.file.starts[first], m.file.starts[end])[0], s.Keys, true)
		pages = ops.Union(pages, needed)
		m.view = m.file.rowsOf(pages).without(w.deleted)
		w.reader.Stats.PagesPruned += int64(end - first - len(pages))
	}
	if len(pages) == end-first {
		m.file.readAhead(ctx, ranges{w.base.Range}, m.file.starts[first], w.reader.tracked)
	}
	if len(m.view) == 0 || len(s.Picks) == 0 && w.beginsPage(w.from) && w.beginsPage(w.to) {
		m.base.Len = m.view.count()
		return nil
	}
	if m.base, err = m.file.read(ctx, m.view, w.reader.layout.Head); err != nil {
		return err
	}
	if from, to := w.within(m.base.Keys); from == to {
		m.base, m.view, m.survivors = ops.NewBatch(w.reader.layout, 0, ops.Row), nil, nil
	} else if to-from < m.base.Len {
		ends := m.view.fileRows([]int32{int32(from), int32(to - 1)})
		m.base = m.base.Slice(from, to)
		m.view, m.survivors = m.view.clip(int64(ends[0]), int64(ends[1])+1), m.survivors.clip(int64(ends[0]), int64(ends[1])+1)
	}
	return nil
}

// fillBase reads the rest of the wanted columns of the rows in view.
func (m *window) fillBase(ctx context.Context) error {
	if m.file == nil {
		return nil
	}
	return m.file.fill(ctx, m.base, m.view, m.reader.columns)
}

// changed returns the rows that the operations left.
func (m *window) changed(ctx context.Context) (*ops.Batch, error) {
	if m.patchesBase {
		if err := m.fillBase(ctx); err != nil {
			return nil, err
		}
	}
	return m.rows.Batch(m.reader.columns)
}

// unchanged returns the survivors. Columns that the merge did not need are
// decoded straight into place, around the replaced rows. It uses up the window.
func (m *window) unchanged(ctx context.Context) (*ops.Batch, error) {
	out := ops.NewBatch(m.reader.layout, m.survivors.count(), ops.Row)
	if out.Len == 0 {
		return out, nil
	}
	if out.Len == m.base.Len {
		out = m.base
	} else if m.base.Keys.Len() > 0 {
		kept := m.view.local(m.survivors)
		for _, at := range m.reader.columns {
			if column := m.base.Columns[at]; column != nil {
				var err error
				if out.Columns[at], err = columns.Squeeze(column, kept); err != nil {
					return nil, err
				}
			}
		}
	}
	return out, m.file.fill(ctx, out, m.survivors, m.reader.columns)
}

// sorted returns the survivors and the changed rows together, by key. It uses
// up the window.
func (m *window) sorted(ctx context.Context) (*ops.Batch, error) {
	if len(m.rows.Picks) == 0 {
		return m.unchanged(ctx)
	}
	all, err := m.interleaved(ctx)
	if err != nil {
		return nil, err
	}
	return all.Batch(m.reader.columns)
}

// interleaved describes the rows that sorted copies.
func (m *window) interleaved(ctx context.Context) (*ops.Selection, error) {
	if err := m.fillBase(ctx); err != nil {
		return nil, err
	}
	all := *m.rows
	all.Picks = make([]ops.Pick, 0, m.survivors.count()+len(m.rows.Picks))
	places, base := make([]int32, 0, len(m.rows.Picks)), int32(len(all.Sources)-1)
	changedUpTo := func(row int32) {
		for i := len(places); i < len(m.before) && m.before[i] <= row; i++ {
			places, all.Picks = append(places, int32(len(all.Picks))), append(all.Picks, m.rows.Picks[i])
		}
	}
	for _, span := range m.view.local(m.survivors) {
		for row := span.From; row < span.To; row++ {
			changedUpTo(row)
			all.Picks = append(all.Picks, ops.Pick{Source: base, Row: row})
		}
	}
	changedUpTo(math.MaxInt32)
	for _, patches := range all.Patches {
		for i := range patches {
			patches[i].At = places[patches[i].At]
		}
	}
	return &all, nil
}

// each calls visit with each window.
func (w *walk) each(ctx context.Context, wanted func(page int) bool, visit func(*window) error) error {
	for {
		s, err := w.next(ctx)
		if s == nil {
			return err
		}
		m, err := w.merge(ctx, s, wanted)
		if err == nil {
			err = visit(m)
		}
		if err != nil {
			return err
		}
	}
}

func everyPage(int) bool { return true }
func noPage(int) bool    { return false }
