package filegroup

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/internal/failure"
	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/internal/parallel"
	"github.com/tarn-table/tarn/internal/parquetio"
	"github.com/tarn-table/tarn/internal/schema"
	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/timeline"
)

const (
	// idleLogs is how many logs a Reader keeps that its last slice did not use.
	idleLogs = 64
	// remoteReads is how many of a slice's files are opened at once.
	remoteReads = 32
	// maxWindowRows bounds the merge's scratch memory when rows are narrow.
	maxWindowRows = 256 << 10
)

// Reader reads slices for one task, on one goroutine. It keeps the last decoded
// pages of each log, so that groups read in order of id decode a log once.
type Reader struct {
	files  *Files
	layout *ops.Layout
	// columns is what the caller wants, and tracked that and what the merge needs.
	columns, tracked []int
	windowBytes      int64
	open             map[string]*source

	// Workers, if above 1, share the columns of a long read of a local file.
	Workers int
	// Stats grows as the Reader is used.
	Stats Stats
}

// Stats counts the work of a Reader.
type Stats struct {
	Files, Bytes int64
	// PagesPruned counts pages of bases and folds, each across its columns.
	PagesPruned int64
}

// NewReader returns a Reader of some columns, by position, that holds about
// windowBytes of a file at a time. It must be closed.
func (f *Files) NewReader(l *ops.Layout, columns []int, windowBytes int64) *Reader {
	return &Reader{
		files: f, layout: l, columns: ops.Union(columns), tracked: ops.Union(columns, l.Head),
		windowBytes: windowBytes, open: map[string]*source{},
	}
}

// Close releases the Reader's files.
func (r *Reader) Close() {
	for _, s := range r.open {
		s.close()
	}
	clear(r.open)
}

// source is one open file.
type source struct {
	*footer
	owner *Reader
	file  *timeline.File
	// reader is nil while a local file is idle, as a slice can have thousands.
	reader storage.Reader
	// block is decoded whole pages, from row blockStart.
	block      *ops.Batch
	blockStart int64
	// fetched is the row up to which a remote file has been asked for.
	fetched int64
}

// part is the rows of one file that belong to a slice.
type part struct {
	*source
	parquetio.Range
}

// parts is an opened slice. The source of a file that it lacks is nil.
type parts struct {
	base, fold, tombstones part
	logs                   []part
}

// openSlice opens the files of a slice, and closes those of earlier ones.
func (r *Reader) openSlice(ctx context.Context, s Slice) (*parts, error) {
	var fresh []*source
	used := map[*source]bool{}
	open := func(file *timeline.File, from, rows int64) part {
		if file == nil {
			return part{}
		}
		src := r.open[file.Path]
		if src == nil {
			src = &source{owner: r, file: file}
			r.open[file.Path] = src
		}
		if src.footer == nil {
			fresh = append(fresh, src)
		}
		used[src] = true
		return part{src, parquetio.Range{From: from, To: min(from+rows, file.Rows)}}
	}
	const all = 1 << 62
	p := &parts{base: open(s.Group.Base, 0, all), fold: open(s.Group.Fold, 0, all), tombstones: open(s.Group.Tombstones, 0, all)}
	for _, log := range s.Logs {
		p.logs = append(p.logs, open(log.File, log.Span.Start, log.Span.Rows))
	}
	crowded := len(r.open) > len(used)+idleLogs
	for path, src := range r.open {
		if !used[src] && (crowded || src.footer == nil || !src.isLog()) {
			src.close()
			delete(r.open, path)
		}
	}
	workers := 1
	if r.files.store.Remote() {
		workers = remoteReads
	}
	r.Stats.Files += int64(len(fresh))
	return p, parallel.Each(ctx, workers, len(fresh), func(ctx context.Context, i int) error {
		return fresh[i].use(ctx, func(reader storage.Reader) (err error) {
			fresh[i].footer, err = r.files.footer(ctx, reader, fresh[i].file)
			return err
		})
	})
}

// openFile opens one file of any kind.
func (r *Reader) openFile(ctx context.Context, file *timeline.File) (part, error) {
	p, err := r.openSlice(ctx, Slice{Group: &timeline.Group{Base: file}})
	return p.base, err
}

// operations returns the parts that apply over the base, in order.
func (p *parts) operations() []part {
	return slices.DeleteFunc(append([]part{p.tombstones, p.fold}, p.logs...), func(p part) bool { return p.source == nil })
}

func (s *source) isLog() bool {
	_, ok := s.columns[opColumnID]
	return ok
}

func (s *source) use(ctx context.Context, do func(storage.Reader) error) (err error) {
	store := s.owner.files.store
	if s.reader == nil {
		if s.reader, err = store.Open(ctx, s.file.Path, s.file.Size); err != nil {
			return storage.Blame(s.file.Path, err)
		}
	}
	if !store.Remote() {
		defer s.close()
	}
	return do(s.reader)
}

func (s *source) close() {
	if s.reader != nil {
		s.reader.Close()
		s.reader = nil
	}
}

// stored returns those of the positions that the file has, and their places in
// it, followed by that of the headers if withOps is set and it has them.
func (s *source) stored(positions []int, withOps bool) (present, places []int) {
	for _, at := range positions {
		if place, ok := s.columns[s.owner.layout.Schema.ID(at)]; ok {
			present, places = append(present, at), append(places, place)
		}
	}
	if place, ok := s.columns[opColumnID]; ok && withOps {
		places = append(places, place)
	}
	return present, places
}

// fill reads those of the columns that a batch of these rows lacks, and its
// headers if it has none.
func (s *source) fill(ctx context.Context, b *ops.Batch, rows ranges, positions []int) error {
	return s.fillWith(ctx, b, rows, positions, parquetio.ReadOptions{})
}

func (s *source) fillWith(ctx context.Context, b *ops.Batch, rows ranges, positions []int, opts parquetio.ReadOptions) error {
	withOps := b.Uniform == nil && b.Ops.Len() == 0
	if withOps && (!s.isLog() || b.Len == 0) {
		b.Uniform = ops.Row
	}
	if !withOps && !slices.ContainsFunc(positions, func(at int) bool { return b.Columns[at] == nil }) {
		return nil
	}
	lacking := slices.DeleteFunc(slices.Clone(positions), func(at int) bool { return b.Columns[at] != nil })
	present, places := s.stored(lacking, withOps)
	if len(places) == 0 || b.Len == 0 {
		return nil
	}
	return s.use(ctx, func(reader storage.Reader) error {
		arrays, err := s.decode(ctx, countingReader{reader, &s.owner.Stats.Bytes}, places, rows, opts)
		if err != nil {
			return err
		}
		for i, at := range present {
			if b.Columns[at], err = schema.Project(arrays[i], s.Schema().Field(places[i]), b.Layout.Schema.Field(at)); err != nil {
				return &failure.Corrupt{File: s.file.Path, Err: err}
			}
		}
		if len(places) > len(present) {
			return b.SetOpColumn(arrays[len(present)])
		}
		return nil
	})
}

func (s *source) decode(ctx context.Context, reader storage.Reader, places []int, rows ranges, opts parquetio.ReadOptions) ([]arrow.Array, error) {
	const fewRows = 4 * parquetio.PageRows
	if s.owner.Workers <= 1 || len(opts.Holes) > 0 || opts.Scratch != nil || s.owner.files.store.Remote() || rows.count() < fewRows {
		return s.ReadWith(ctx, reader, places, rows, opts)
	}
	arrays := make([]arrow.Array, len(places))
	return arrays, parallel.Each(ctx, s.owner.Workers, len(places), func(ctx context.Context, i int) error {
		column, err := s.Read(ctx, reader, places[i:i+1], rows)
		copy(arrays[i:], column)
		return err
	})
}

type countingReader struct {
	storage.Reader
	bytes *int64
}

func (r countingReader) Read(ctx context.Context, ranges ...storage.Range) error {
	for _, part := range ranges {
		atomic.AddInt64(r.bytes, int64(len(part.Data)))
	}
	return r.Reader.Read(ctx, ranges...)
}

// read returns rows with their headers and keys. The positions must include
// the layout's Identity.
func (s *source) read(ctx context.Context, rows ranges, positions []int) (*ops.Batch, error) {
	b := ops.NewBatch(s.owner.layout, rows.count(), nil)
	if err := s.fill(ctx, b, rows, positions); err != nil {
		return nil, err
	}
	return b, b.EncodeKeys()
}

// load makes the block hold a row, with some columns. A new block goes on to row ahead.
func (s *source) load(ctx context.Context, row, ahead int64, positions []int) (err error) {
	if s.block != nil && row >= s.blockStart && row < s.blockStart+int64(s.block.Len) {
		return s.fill(ctx, s.block, ranges{}.with(s.blockStart, s.blockStart+int64(s.block.Len)), positions)
	}
	pages := ranges{}.with(s.starts[s.pageOf(row)], s.starts[s.pageOf(ahead-1)+1])
	s.blockStart = pages[0].From
	if s.block, err = s.read(ctx, pages, positions); err != nil {
		s.block = nil
		return err
	}
	s.block.Unify()
	return nil
}

// windowRows returns how many of the file's rows fill a window.
func (s *source) windowRows() int64 {
	return min(s.owner.windowBytes/max(s.file.Bytes/max(s.file.Rows, 1), 1)+1, maxWindowRows)
}

// windowEnd returns the page after a window that begins at a page. A remote
// window ends with a row group, whose columns lie together and share dictionaries.
func (s *source) windowEnd(page int) int {
	end := min(s.pageOf(s.starts[page]+s.windowRows()-1)+1, s.pages())
	if s.owner.files.store.Remote() {
		return s.nextRowGroup(end)
	}
	return end
}

// windows cuts ascending pages into lists that each fill a window.
func (s *source) windows(pages []int) (windows [][]int) {
	for len(pages) > 0 {
		n := min(s.windowEnd(pages[0])-pages[0], len(pages))
		windows, pages = append(windows, pages[:n]), pages[n:]
	}
	return windows
}

// readAhead tells a remote store which of the wanted rows come after row at.
func (s *source) readAhead(ctx context.Context, wanted ranges, at int64, positions []int) {
	const windowsAhead = 2
	if !s.owner.files.store.Remote() {
		return
	}
	page := s.pageOf(at)
	for range windowsAhead {
		page = s.windowEnd(page)
	}
	_, places := s.stored(positions, true)
	if rows := wanted.clip(max(at, s.fetched), s.starts[page]); len(rows) > 0 && len(places) > 0 {
		s.Prefetch(ctx, s.reader, places, rows)
		s.fetched = s.starts[s.pageOf(rows[len(rows)-1].To-1)+1]
	}
}
