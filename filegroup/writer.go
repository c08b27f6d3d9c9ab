package filegroup

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/internal/columns"
	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/internal/parquetio"
	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/timeline"
)

// ExactOrderBytes is the length up to which an encoded ordering value can be
// compared with a file's MaxOrder.
const ExactOrderBytes = 48

var opField = arrow.Field{
	Name: opColumn, Type: arrow.BinaryTypes.Binary,
	Metadata: arrow.NewMetadata([]string{"PARQUET:field_id"}, []string{strconv.Itoa(opColumnID)}),
}

// Output says where and how a transaction writes files.
type Output struct {
	Files  *Files
	Layout *ops.Layout
	Names  *timeline.Namer
	// Workers encode the columns of each file.
	Workers int
	// WindowBytes is the size of a row group in memory.
	WindowBytes int64
}

// Writer writes one file of rows that come sorted by group and key. It creates
// the file on first use, and must be closed or aborted.
type Writer struct {
	out          Output
	folder, kind string
	columns      []int
	withOps      bool

	sink    storage.Writer
	encoder *parquetio.Writer
	// pending is the next row group.
	pending      []*ops.Batch
	pendingRows  int
	pendingBytes int64

	file     timeline.File
	spans    timeline.Spans
	pageKeys []byte
	deleted  *roaring.Bitmap
	bounds   map[int]keys.Bounds
}

// Log returns a Writer of operations that have at most the given columns.
func (o Output) Log(columns []int) *Writer {
	return &Writer{out: o, folder: timeline.LogFolder, kind: "log.parquet", columns: ops.Union(columns, o.Layout.Identity), withOps: true}
}

// Span says that the next rows to be written belong to a group, and bring so
// many keys into it.
func (w *Writer) Span(group timeline.GroupID, rows, added int64) {
	var last timeline.Span
	n := len(w.spans)
	if n > 0 {
		last = w.spans[n-1]
	}
	if last.Group == group {
		w.spans[n-1].Rows, w.spans[n-1].Added = last.Rows+rows, last.Added+added
	} else if rows > 0 {
		w.spans = append(w.spans, timeline.Span{Group: group, Start: last.Start + last.Rows, Rows: rows, Added: added})
	}
}

// Spans returns what Span was told.
func (w *Writer) Spans() timeline.Spans { return w.spans }

// WriteSelection writes rows, and keeps none of their sources.
func (w *Writer) WriteSelection(ctx context.Context, s *ops.Selection) error {
	if len(s.Picks) == 0 {
		return nil
	}
	rowBytes := s.RowBytes()
	most := int(min(w.out.WindowBytes/rowBytes+1, maxWindowRows)) * 5 / 4 // a merged window stays whole
	pieces := (len(s.Picks) + most - 1) / most
	for i := range pieces {
		from, to := i*len(s.Picks)/pieces, (i+1)*len(s.Picks)/pieces
		var err error
		var b *ops.Batch
		if w.fills(to-from, int64(to-from)*rowBytes) {
			err = w.flush(ctx, s.Part(from, to))
		} else if b, err = s.Gather(ctx, w.out.Workers, w.columns, from, to); err == nil {
			err = w.Write(ctx, b)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Write writes rows, which need no Keys, and which it may keep until Close.
func (w *Writer) Write(ctx context.Context, b *ops.Batch) error {
	if b.Len == 0 {
		return nil
	}
	w.pending, w.pendingRows, w.pendingBytes = append(w.pending, b), w.pendingRows+b.Len, w.pendingBytes+b.Size()
	if !w.fills(0, 0) && len(w.pending) < 1024 {
		return nil
	}
	return w.flush(ctx, nil)
}

// fills reports whether so much more makes the pending rows a row group.
func (w *Writer) fills(rows int, bytes int64) bool {
	return w.pendingBytes+bytes >= w.out.WindowBytes/2 || w.pendingRows+rows >= maxWindowRows/2
}

func (w *Writer) start(ctx context.Context, small bool) (err error) {
	if w.sink != nil {
		return nil
	}
	fields := make([]arrow.Field, len(w.columns), len(w.columns)+1)
	for i, at := range w.columns {
		fields[i] = w.out.Layout.Schema.Field(at)
	}
	if w.withOps {
		fields = append(fields, opField)
	}
	w.file.Path = w.out.Names.Path(w.folder, w.kind)
	if w.sink, err = w.out.Files.store.Create(ctx, w.file.Path); err != nil {
		return err
	}
	workers := w.out.Workers
	if small {
		workers = 1
	}
	w.encoder, err = parquetio.NewWriter(w.sink, arrow.NewSchema(fields, nil), parquetio.WriterOptions{Workers: workers})
	return err
}

// flush writes the pending rows, and then those of last if it is set, as a row
// group. Each column of last is copied just before it is encoded.
func (w *Writer) flush(ctx context.Context, last *ops.Part) error {
	const fewRows = 1024
	rows := w.pendingRows
	if last != nil {
		rows += last.Len()
	}
	if err := w.start(ctx, last == nil && rows < fewRows && !w.fills(0, 0)); err != nil || rows == 0 {
		return err
	}
	if err := w.notePageKeys(last); err != nil {
		return err
	}
	var copied atomic.Int64
	err := w.encoder.WriteRowGroup(ctx, rows, func(i int, scratch *columns.Scratch) (pieces []arrow.Array, _ error) {
		if i == len(w.columns) {
			return w.headers(last), nil
		}
		at := w.columns[i]
		for _, b := range w.pending {
			pieces = append(pieces, b.Column(at))
		}
		if last == nil {
			return pieces, nil
		}
		column, err := last.Column(at, scratch)
		if copied.Add(columns.Size(column)); column == nil {
			column = columns.Nulls(w.out.Layout.Schema.Field(at).Type, last.Len())
		}
		return append(pieces, column), err
	})
	w.file.Bytes += w.pendingBytes + copied.Load()
	w.pending, w.pendingRows, w.pendingBytes = nil, 0, 0
	return err
}

// headers returns the pieces of the column of operations, and counts their kinds.
func (w *Writer) headers(last *ops.Part) (pieces []arrow.Array) {
	batches := slices.Clip(w.pending)
	if last != nil {
		b := &ops.Batch{Len: last.Len()}
		b.Ops, b.Uniform = last.Headers()
		batches = append(batches, b)
	}
	for _, b := range batches {
		for row := range b.Len {
			op := b.Op(row)
			if op.Is(ops.Placed) {
				w.file.Placed++
			}
			if op.Kind() == ops.Delete {
				w.file.Deletes++
			}
		}
		pieces = append(pieces, b.OpColumn())
	}
	return pieces
}

// notePageKeys records the first key of each page of the next row group.
func (w *Writer) notePageKeys(last *ops.Part) error {
	s := &ops.Selection{Layout: w.out.Layout, Sources: w.pending, Op: ops.Row}
	row := 0
	for i, b := range w.pending {
		for ; row < b.Len; row += parquetio.PageRows {
			s.Picks = append(s.Picks, ops.Pick{Source: int32(i), Row: int32(row)})
		}
		row -= b.Len
	}
	firsts := []*ops.Selection{s}
	if last != nil {
		firsts = append(firsts, last.Every(row, parquetio.PageRows))
	}
	for _, s := range firsts {
		b, err := s.Batch(s.Layout.Identity)
		if err == nil {
			err = b.EncodeKeys()
		}
		if err != nil {
			return err
		}
		for i := range b.Len {
			w.pageKeys = append(binary.AppendUvarint(w.pageKeys, uint64(len(b.Keys.At(i)))), b.Keys.At(i)...)
		}
	}
	return nil
}

// Close makes the file durable. It returns nil if there was nothing to write.
func (w *Writer) Close(ctx context.Context) (*timeline.File, error) {
	defer w.Abort()
	deletes := w.deleted != nil && !w.deleted.IsEmpty()
	if w.sink == nil && w.pendingRows == 0 && !deletes {
		return nil, nil
	}
	if err := w.flush(ctx, nil); err != nil {
		return nil, err
	}
	spans, err := json.Marshal(w.spans)
	if err != nil {
		return nil, err
	}
	meta := map[string]string{pageKeysMeta: base64.StdEncoding.EncodeToString(w.pageKeys), spansMeta: string(spans)}
	if deletes {
		w.deleted.RunOptimize()
		if meta[deletedMeta], err = w.deleted.ToBase64(); err != nil {
			return nil, err
		}
	}
	summary, err := w.encoder.Close(meta)
	if err != nil {
		return nil, err
	}
	file := w.file
	file.Size, file.Rows, file.FooterSize, file.FooterCRC = summary.Size, summary.Rows, summary.FooterSize, summary.FooterCRC
	file.Written = time.Now().Unix()
	w.bounds = make(map[int]keys.Bounds, len(w.columns))
	for i, at := range w.columns {
		w.bounds[w.out.Layout.Schema.ID(at)] = summary.Bounds[i]
	}
	if order := w.bounds[w.out.Layout.Config.OrderBy]; order.Known {
		file.MaxOrder = order.Max
	} else if order.Nulls < order.Rows {
		file.MaxOrder = slices.Repeat([]byte{0xff}, ExactOrderBytes+1)
	}
	return &file, w.sink.Commit()
}

// Abort discards the file, unless it was closed.
func (w *Writer) Abort() {
	if w.sink != nil {
		w.sink.Abort()
	}
}
