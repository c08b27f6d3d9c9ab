package parquetio

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/parquet-go/parquet-go/format"

	"github.com/tarn-table/tarn/internal/failure"
	"github.com/tarn-table/tarn/internal/storage"
)

// trailerSize covers the footer's length and the closing magic number.
const trailerSize = 8

var errFooter = errors.New("its footer is not one that Tarn writes")

// A File is the footer of a Parquet file: all that is needed to plan reads.
//
// It holds no reader and does not change, so it can be cached and shared between
// goroutines. The page indexes stay encoded until a column is first used. The
// caller vouches for the footer with its checksum, and the footer for the pages.
type File struct {
	*layout
	name   string
	schema *arrow.Schema
	rows   int64
	meta   []format.KeyValue

	pageStarts []int64
	groupPages []int         // the first page of each row group, then the total
	chunks     []storedChunk // by row group, then by leaf
	dataEnd    int64         // where the page indexes start
	indexBytes []byte
	indexes    []leafIndex
}

// A storedChunk is what reading needs of a chunk's metadata.
type storedChunk struct {
	dictionary, data         extent
	offsetIndex, columnIndex extent
	entries                  int64
	encoding                 format.Encoding
	codec                    format.CompressionCodec
}

// An extent is a range of a file's bytes.
type extent struct{ offset, size int64 }

func (e extent) end() int64 { return e.offset + e.size }

func (e extent) within(outer extent) bool {
	return e.offset >= outer.offset && e.offset <= outer.end() && e.size >= 0 && e.size <= outer.end()-e.offset
}

// Open reads a file's footer in one request. The sizes and the checksum are
// those of the file's Summary.
func Open(ctx context.Context, r storage.Reader, name string, size, footerSize int64, footerCRC uint32) (*File, error) {
	if footerSize < trailerSize || footerSize > maxPageSize || size < footerSize+int64(len(magic)) {
		return nil, failure.Corruptf(name, "a footer of %d bytes cannot end a file of %d", footerSize, size)
	}
	f := &File{name: name, dataEnd: size - footerSize}
	d := tailDecoders.Get().(*tailDecoder)
	defer tailDecoders.Put(d)
	tail := resize(&d.tail, int(footerSize))
	if err := f.fetch(ctx, r, storage.Range{Offset: f.dataEnd, Data: tail}); err != nil {
		return nil, err
	}
	if crc32.ChecksumIEEE(tail) != footerCRC {
		return nil, failure.Corruptf(name, "its footer does not match its checksum")
	}
	if err := f.parseTail(tail, d); err != nil {
		return nil, f.corrupt(err)
	}
	return f, nil
}

func (f *File) corrupt(err error) error { return &failure.Corrupt{File: f.name, Err: err} }

// fetch counts a missing or short file as damage.
func (f *File) fetch(ctx context.Context, r storage.Reader, ranges ...storage.Range) error {
	return storage.Blame(f.name, r.Read(ctx, ranges...))
}

func (f *File) parseTail(tail []byte, d *tailDecoder) error {
	end := len(tail) - trailerSize
	length := binary.LittleEndian.Uint32(tail[end:])
	if string(tail[end+4:]) != magic || int64(length) > int64(end) {
		return errFooter
	}
	start := end - int(length)
	footer := &d.footer
	if footer.Reset(); !d.decode(tail[start:end], footer) {
		return errFooter
	}
	var err error
	if f.schema, err = schemaOf(footer.Schema); err != nil {
		return err
	}
	if f.layout, err = newLayout(f.schema); err != nil {
		return errSchema
	}
	f.indexBytes, f.indexes = bytes.Clone(tail[:start]), make([]leafIndex, len(f.leaves))
	for _, pair := range footer.KeyValueMetadata {
		f.meta = append(f.meta, format.KeyValue{Key: strings.Clone(pair.Key), Value: strings.Clone(pair.Value)})
	}
	f.groupPages = make([]int, 1, len(footer.RowGroups)+1)
	for i := range footer.RowGroups {
		if !f.addRowGroup(&footer.RowGroups[i]) {
			return errFooter
		}
	}
	if f.rows != footer.NumRows {
		return errFooter
	}
	return nil
}

func (f *File) addRowGroup(g *format.RowGroup) bool {
	// Every page takes bytes in the indexes, which bounds the number of rows.
	if len(g.Columns) != len(f.leaves) || g.NumRows < 1 || g.NumRows/PageRows > int64(len(f.indexBytes)-len(f.pageStarts)) {
		return false
	}
	for row := int64(0); row < g.NumRows; row += PageRows {
		f.pageStarts = append(f.pageStarts, f.rows+row)
	}
	f.rows += g.NumRows
	f.groupPages = append(f.groupPages, len(f.pageStarts))
	f.chunks = slices.Grow(f.chunks, len(g.Columns))
	data, indexes := extent{0, f.dataEnd}, extent{f.dataEnd, int64(len(f.indexBytes))}
	for i := range g.Columns {
		column, meta := &g.Columns[i], &g.Columns[i].MetaData
		if len(meta.Encoding) == 0 {
			return false
		}
		c := storedChunk{
			offsetIndex: extent{column.OffsetIndexOffset, int64(column.OffsetIndexLength)},
			columnIndex: extent{column.ColumnIndexOffset, int64(column.ColumnIndexLength)},
			entries:     meta.NumValues,
			encoding:    meta.Encoding[len(meta.Encoding)-1],
			codec:       meta.Codec,
		}
		if c.encoding == format.RLEDictionary {
			c.dictionary = extent{meta.DictionaryPageOffset, meta.DataPageOffset - meta.DictionaryPageOffset}
		}
		c.data = extent{meta.DataPageOffset, meta.TotalCompressedSize - c.dictionary.size}
		placed := c.dictionary.within(data) && c.data.within(data) && c.offsetIndex.within(indexes) && c.columnIndex.within(indexes)
		if !placed || meta.Type != f.leaves[i].kind || !c.readable(f.leaves[i]) {
			return false
		}
		f.chunks = append(f.chunks, c)
	}
	return true
}

func (c *storedChunk) readable(l *leaf) bool {
	known := c.encoding == format.Plain && l.kind != format.ByteArray ||
		c.encoding == format.DeltaLengthByteArray && l.kind == format.ByteArray ||
		c.encoding == format.DeltaBinaryPacked && l.isInteger() ||
		c.encoding == format.RLEDictionary && l.kind != format.Boolean
	return known && (c.codec == format.Uncompressed || c.codec == format.Snappy)
}

func (f *File) chunk(group, leaf int) *storedChunk { return &f.chunks[group*len(f.leaves)+leaf] }

// Schema returns the schema that was written, with field ids and nullability.
func (f *File) Schema() *arrow.Schema { return f.schema }

// Rows returns the number of rows in the file.
func (f *File) Rows() int64 { return f.rows }

// Meta returns a value of the key-value metadata, or "" if there is none.
func (f *File) Meta(key string) string {
	for _, pair := range f.meta {
		if pair.Key == key {
			return pair.Value
		}
	}
	return ""
}

// MemorySize estimates the bytes that the File holds once its indexes are decoded.
func (f *File) MemorySize() int64 {
	const perFile, perLeaf, perChunk, perPage = 512, 640, 96, 64
	size := perFile + 2*len(f.indexBytes) + perChunk*len(f.chunks) + len(f.leaves)*(perLeaf+perPage*len(f.pageStarts))
	for _, pair := range f.meta {
		size += len(pair.Key) + len(pair.Value)
	}
	return int64(size)
}

// PageStarts returns the first row of each page, which is the same in all
// columns. The caller must not change the result.
func (f *File) PageStarts() []int64 { return slices.Clip(f.pageStarts) }

// RowGroupPages returns the first page of each row group, and then the number
// of pages. The result must not be changed.
func (f *File) RowGroupPages() []int { return slices.Clip(f.groupPages) }

func (f *File) pageEnd(page int) int64 {
	if page+1 < len(f.pageStarts) {
		return f.pageStarts[page+1]
	}
	return f.rows
}
