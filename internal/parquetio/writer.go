package parquetio

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"math"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/parquet-go/parquet-go/format"

	"github.com/tarn-table/tarn/internal/columns"
	"github.com/tarn-table/tarn/internal/failure"
	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/internal/parallel"
)

const (
	magic = "PAR1"
	// Smaller pieces of output are joined before they are written.
	minWrite = 256 << 10
	// Fixed binary cannot be loosened, so beyond this width a Summary omits its bounds.
	maxSummaryWidth = 256
)

var errClosed = errors.New("the Parquet writer is closed")

// WriterOptions tunes a Writer.
type WriterOptions struct {
	// Workers is how many columns are encoded at once. Up to 1, no goroutine is
	// started. The file's bytes do not depend on it.
	Workers int
}

// Summary describes a finished file.
type Summary struct {
	Size, Rows int64
	// FooterSize and FooterCRC cover all that Open reads: the page indexes, the
	// footer, its length and the closing magic number.
	FooterSize int64
	FooterCRC  uint32
	// Bounds has an entry for each top-level column. Those of nested columns
	// are not Known.
	Bounds []keys.Bounds
}

// A Writer writes one Parquet file, a row group at a time.
//
// Workers take the columns in order, and whoever completes the next one that
// the file needs writes it, so few encoded columns wait in memory. After any
// error the file is incomplete, and every later call fails. A Writer is not safe
// for concurrent use.
type Writer struct {
	*layout
	out     io.Writer
	workers int
	groups  []rowGroup
	rows    int64
	err     error

	mutex  sync.Mutex // guards the rest while workers run
	tail   *tailEncoder
	offset int64 // in the file, including what waits in tail.pending
}

type rowGroup struct {
	rows   int64
	chunks []chunk
}

// NewWriter starts a file whose columns have canonical types. Of the schema's
// metadata it keeps only field ids.
func NewWriter(out io.Writer, schema *arrow.Schema, opts WriterOptions) (*Writer, error) {
	l, err := newLayout(schema)
	if err != nil {
		return nil, err
	}
	w := &Writer{layout: l, out: out, workers: opts.Workers, tail: tailEncoders.Get().(*tailEncoder)}
	return w, w.write([]byte(magic))
}

// Column gives top-level column i of a row group in pieces, which may lie in
// scratch. It is called once for each column, on the workers' goroutines.
type Column func(i int, scratch *columns.Scratch) ([]arrow.Array, error)

// WriteRowGroup adds a row group, unless rows is 0.
func (w *Writer) WriteRowGroup(ctx context.Context, rows int, column Column) error {
	if w.err != nil || rows == 0 {
		return w.err
	}
	chunks := make([]chunk, len(w.leaves))
	encoded, next := make([]bool, len(w.columns)), 0
	var writeErr error
	w.err = parallel.Each(ctx, w.workers, len(w.columns), func(_ context.Context, i int) error {
		if err := w.encodeColumn(i, rows, column, chunks); err != nil {
			return err
		}
		w.mutex.Lock()
		defer w.mutex.Unlock()
		for encoded[i] = true; writeErr == nil && next < len(encoded) && encoded[next]; next++ {
			writeErr = w.writeChunks(chunks[w.columns[next].firstLeaf:w.columns[next].endLeaf])
		}
		return writeErr
	})
	w.groups, w.rows = append(w.groups, rowGroup{int64(rows), chunks}), w.rows+int64(rows)
	return w.err
}

func (w *Writer) encodeColumn(at, rows int, column Column, chunks []chunk) error {
	n, e := w.columns[at], encoders.Get().(*encoder)
	defer e.release()
	e.scratch.Reset()
	pieces, err := column(at, &e.scratch)
	if err != nil {
		return err
	}
	e.pieces, e.starts, e.firstRow = e.pieces[:0], append(e.starts[:0], 0), w.rows
	for _, piece := range pieces {
		if piece == nil || piece.Len() == 0 {
			continue
		}
		if !n.accepts(piece.DataType()) {
			return failure.Inputf(n.field.Name, "got %s, want %s", piece.DataType(), n.field.Type)
		}
		e.pieces, e.starts = append(e.pieces, piece.Data()), append(e.starts, e.rows()+piece.Len())
	}
	if e.rows() != rows {
		return failure.Inputf(n.field.Name, "got %d rows, want %d", e.rows(), rows)
	}
	for i := n.firstLeaf; i < n.endLeaf; i++ {
		var first *chunk
		if len(w.groups) > 0 {
			first = &w.groups[0].chunks[i]
		}
		if err := e.encode(w.leaves[i], &chunks[i], first); err != nil {
			return err
		}
	}
	return nil
}

// accepts compares types, but not the names, ids and nullability inside them.
func (n *node) accepts(t arrow.DataType) bool {
	if t == n.field.Type {
		return true
	}
	if len(n.children) == 0 {
		return arrow.TypeEqual(t, n.field.Type)
	}
	return t.ID() == n.field.Type.ID() && slices.EqualFunc(n.children, t.(arrow.NestedType).Fields(),
		func(child *node, f arrow.Field) bool { return child.accepts(f.Type) })
}

func (w *Writer) writeChunks(chunks []chunk) error {
	for i := range chunks {
		c := &chunks[i]
		if c.dictionaryPage != nil {
			c.meta.DictionaryPageOffset = w.offset
			if err := w.write(c.dictionaryPage); err != nil {
				return err
			}
		}
		c.meta.DataPageOffset = w.offset
		for p := range c.offsetIndex.PageLocations {
			c.offsetIndex.PageLocations[p].Offset += w.offset
		}
		if err := w.write(*c.dataPages); err != nil {
			return err
		}
		if cap(*c.dataPages) <= maxPooled {
			chunkBuffers.Put(c.dataPages)
		}
		c.dictionaryPage, c.dataPages = nil, nil
	}
	return nil
}

func (w *Writer) write(data []byte) error {
	w.offset += int64(len(data))
	if len(data) < minWrite {
		w.tail.pending.Write(data)
		if w.tail.pending.Len() < minWrite {
			return nil
		}
		return w.flush()
	}
	if err := w.flush(); err != nil {
		return err
	}
	_, err := w.out.Write(data)
	return err
}

func (w *Writer) flush() error {
	_, err := w.tail.pending.WriteTo(w.out)
	return err
}

// Close writes the page indexes and the footer, with meta as its key-value
// metadata. It does not close the output.
func (w *Writer) Close(meta map[string]string) (Summary, error) {
	if w.err != nil {
		return Summary{}, w.err
	}
	w.err = errClosed
	start := w.tail.pending.Len()
	if err := w.appendTail(meta); err != nil {
		return Summary{}, err
	}
	tail := w.tail.pending.Bytes()[start:]
	s := Summary{Size: w.offset + int64(len(tail)), Rows: w.rows, FooterSize: int64(len(tail)), FooterCRC: crc32.ChecksumIEEE(tail)}
	var err error
	if s.Bounds, err = w.bounds(); err == nil {
		err = w.flush()
	}
	if err != nil {
		return Summary{}, err
	}
	clear(w.tail.columns)
	tailEncoders.Put(w.tail)
	w.tail, w.groups = nil, nil
	return s, nil
}

var typeDefinedOrder = format.ColumnOrder{Value: &format.TypeDefinedOrder{}}

func (w *Writer) appendTail(meta map[string]string) error {
	footer := format.FileMetaData{
		Version:      2,
		Schema:       w.elements(),
		NumRows:      w.rows,
		RowGroups:    make([]format.RowGroup, len(w.groups)),
		CreatedBy:    "tarn version 1.0.0 (build parquetio)",
		ColumnOrders: slices.Repeat([]format.ColumnOrder{typeDefinedOrder}, len(w.leaves)),
	}
	for _, key := range slices.Sorted(maps.Keys(meta)) {
		if !utf8.ValidString(key) || !utf8.ValidString(meta[key]) {
			return fmt.Errorf("the Parquet metadata %q is not valid UTF-8", key)
		}
		footer.KeyValueMetadata = append(footer.KeyValueMetadata, format.KeyValue{Key: key, Value: meta[key]})
	}
	pending := &w.tail.pending
	base := w.offset - int64(pending.Len())
	var err error
	encode := func(v any) (offset int64, length int32) {
		at := pending.Len()
		if err == nil {
			err = w.tail.thrift.Encode(v)
		}
		return base + int64(at), int32(pending.Len() - at)
	}
	leaves := len(w.leaves)
	w.tail.columns = slices.Grow(w.tail.columns[:0], len(w.groups)*leaves)[:len(w.groups)*leaves]
	columns := w.tail.columns
	for i := range columns {
		c := &w.groups[i/leaves].chunks[i%leaves]
		columns[i] = format.ColumnChunk{MetaData: c.meta}
		columns[i].ColumnIndexOffset, columns[i].ColumnIndexLength = encode(&c.columnIndex)
	}
	for i := range columns {
		columns[i].OffsetIndexOffset, columns[i].OffsetIndexLength = encode(&w.groups[i/leaves].chunks[i%leaves].offsetIndex)
	}
	offset := int64(len(magic))
	for i, group := range w.groups {
		g := &footer.RowGroups[i]
		*g = format.RowGroup{Columns: columns[i*leaves:][:leaves], NumRows: group.rows, FileOffset: offset, Ordinal: int16(min(i, math.MaxInt16))}
		for j := range g.Columns {
			g.TotalByteSize += g.Columns[j].MetaData.TotalUncompressedSize
			g.TotalCompressedSize += g.Columns[j].MetaData.TotalCompressedSize
		}
		offset += g.TotalCompressedSize
	}
	_, length := encode(&footer)
	pending.Write(append(binary.LittleEndian.AppendUint32(pending.AvailableBuffer(), uint32(length)), magic...))
	return err
}

func (w *Writer) bounds() ([]keys.Bounds, error) {
	out := make([]keys.Bounds, len(w.columns))
	for i, n := range w.columns {
		b, l := &out[i], w.leaves[n.firstLeaf]
		var all extremes
		for _, group := range w.groups {
			b.Nulls += group.chunks[n.firstLeaf].nullRows
			all.include(l, group.chunks[n.firstLeaf].extremes)
		}
		b.Rows, b.MaybeNaN = w.rows, all.nan || w.nestsFloats(n)
		if l.nested() || all.min == nil || l.width > maxSummaryWidth {
			continue
		}
		encoded, err := l.encodeKeys(all.min, all.max)
		if err != nil {
			return nil, err
		}
		b.Min, b.Max, b.Known = encoded[0], encoded[1], true
	}
	return out, nil
}

func (l *layout) nestsFloats(n *node) bool {
	return len(n.children) > 0 && slices.ContainsFunc(l.leaves[n.firstLeaf:n.endLeaf], (*leaf).isFloat)
}
