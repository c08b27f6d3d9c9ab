package parquetio

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/parquet-go/parquet-go/format"

	"github.com/tarn-table/tarn/internal/columns"
)

const (
	// Below minSample values, no encoding beats the plain one by enough to try it.
	minSample = 16
	// sampleValues of one page choose a chunk's encoding, and sampleProbes pages
	// are searched for that many.
	sampleValues = 1024
	sampleProbes = 8
	// trialBytes of a chunk's pages choose its codec.
	trialBytes = 16 << 10
	// A chunk under minCompressed bytes is not worth a codec.
	minCompressed = 128
)

// A chunk is one leaf of one row group, encoded. Its offsets count from its own
// start until the writer places it in the file.
type chunk struct {
	dictionaryPage []byte
	dataPages      *[]byte // from chunkBuffers, until written

	meta        format.ColumnMetaData
	offsetIndex format.OffsetIndex
	columnIndex format.ColumnIndex
	extremes    extremes
	nullRows    int64 // of the top-level column
}

var (
	encoders     = sync.Pool{New: func() any { return new(encoder) }}
	chunkBuffers = sync.Pool{New: func() any { return new([]byte) }}
)

// An encoder makes chunks, and keeps its scratch memory from one to the next.
//
// A chunk has one encoding, chosen from a sample. If its dictionary outgrows the
// limit after all, the chunk starts again without one. A leaf has one codec in
// the whole file, because parquet-go assumes so. Its first pages are held back,
// both raw and compressed, until they show whether Snappy pays.
type encoder struct {
	shredder
	chunk    *chunk
	first    *chunk // the leaf's chunk in the first row group, unless this is it
	encoding format.Encoding
	scratch  columns.Scratch

	onTrial      bool
	held         []heldPage
	heldRaw      []byte
	heldSnappy   []byte
	dictionary   dictionary
	body, snappy []byte
	indexes      []int32
	used         []byte
	block32      [deltaBlock]int32
	block64      [deltaBlock]int64
}

// A heldPage ends at these offsets of heldRaw and heldSnappy.
type heldPage struct{ entries, raw, snappy int }

// release returns the encoder to the pool, without the caller's arrays.
func (e *encoder) release() {
	clear(e.pieces)
	e.leaf, e.chunk, e.first, e.values = nil, nil, nil, values{}
	if cap(e.body)+cap(e.data)+e.scratch.Size() <= maxPooled {
		encoders.Put(e)
	}
}

func (e *encoder) encode(l *leaf, c, first *chunk) error {
	e.leaf, e.chunk, e.first, e.page = l, c, first, -1
	if err := e.loadSample(); err != nil {
		return err
	}
	encoding, bitsEach := e.chooseDirect()
	pages := chunkBuffers.Get().(*[]byte)
	if e.dictionaryPays(bitsEach) {
		if fits, err := e.encodeAs(format.RLEDictionary, pages); fits || err != nil {
			return err
		}
	}
	_, err := e.encodeAs(encoding, pages)
	return err
}

// loadSample loads a page with enough values, or the fullest that it finds.
func (e *encoder) loadSample() error {
	best, most := 0, -1
	for page := 0; page < e.pages() && most < sampleValues; page += (e.pages() + sampleProbes - 1) / sampleProbes {
		if err := e.load(page); err != nil {
			return err
		}
		if e.values.n > most {
			best, most = page, e.values.n
		}
	}
	return e.load(best)
}

// chooseDirect returns the best encoding without a dictionary, and its cost.
func (e *encoder) chooseDirect() (encoding format.Encoding, bitsEach float64) {
	l, n := e.leaf, min(e.values.n, sampleValues)
	switch {
	case l.kind == format.ByteArray && n < minSample:
		return format.DeltaLengthByteArray, 0
	case l.kind == format.ByteArray:
		return format.DeltaLengthByteArray, 8 + 8*float64(e.values.offsets[n]-e.values.offsets[0])/float64(n)
	case n < minSample || l.kind == format.Boolean:
		return format.Plain, 0
	case l.isInteger():
		e.body = e.appendDeltas(e.body[:0], e.values.data[:n*l.width])
		if len(e.body) < n*l.width*7/8 {
			return format.DeltaBinaryPacked, 8 * float64(len(e.body)) / float64(n)
		}
	}
	return format.Plain, 8 * float64(l.width)
}

// dictionaryPays asks for a clear gain, since hashing is the slowest encoding.
func (e *encoder) dictionaryPays(directBits float64) bool {
	const leastGain = 2 // bits a value
	if directBits <= leastGain {
		return false
	}
	d, n := &e.dictionary, min(e.values.n, sampleValues)
	d.reset(n)
	// So few repeats promise more distinct values than a dictionary may hold.
	d.limit = n * 9 / 10
	if !d.index(e.leaf.physical, &e.values, resize(&e.indexes, n)) {
		return false
	}
	e.body = appendHybrid(e.body[:0], e.indexes, d.indexWidth())
	expected := float64(e.values.n) * float64(e.rows()) / float64(min(e.rows(), PageRows))
	bitsEach := 8*float64(len(e.body))/float64(n) + 8*float64(d.size)/expected
	return bitsEach+leastGain < directBits && bitsEach < 0.8*directBits
}

// encodeAs encodes the whole chunk, unless its dictionary does not fit.
func (e *encoder) encodeAs(encoding format.Encoding, pages *[]byte) (fits bool, err error) {
	e.begin(encoding, pages)
	for page := range e.pages() {
		if err := e.load(page); err != nil {
			return false, err
		}
		e.body = e.appendLevels(e.body[:0])
		switch encoding {
		case format.RLEDictionary:
			if !e.dictionary.index(e.leaf.physical, &e.values, resize(&e.indexes, e.values.n)) {
				return false, nil
			}
			width := e.dictionary.indexWidth()
			e.body = appendHybrid(append(e.body, byte(width)), e.indexes, width)
		case format.DeltaBinaryPacked:
			e.body = e.appendDeltas(e.body, e.values.data)
		case format.DeltaLengthByteArray:
			e.body = e.appendLengthsAndText(e.body)
		default:
			e.body = appendPlain(e.body, e.leaf.kind, &e.values)
		}
		if len(e.body) > maxPageSize {
			return false, e.leaf.inputError(pageTooLarge)
		}
		e.describePage()
		e.addPage()
	}
	e.finish()
	return true, nil
}

var encodingLists = map[format.Encoding][]format.Encoding{
	format.Plain:                {format.RLE, format.Plain},
	format.DeltaBinaryPacked:    {format.RLE, format.DeltaBinaryPacked},
	format.DeltaLengthByteArray: {format.RLE, format.DeltaLengthByteArray},
	format.RLEDictionary:        {format.RLE, format.Plain, format.RLEDictionary},
}

func (e *encoder) begin(encoding format.Encoding, pages *[]byte) {
	*pages = (*pages)[:0]
	n := e.pages()
	bounds, counts := make([][]byte, 2*n), make([]int64, 2*n)
	*e.chunk = chunk{
		dataPages:   pages,
		meta:        format.ColumnMetaData{Type: e.leaf.kind, Encoding: encodingLists[encoding], PathInSchema: e.leaf.names},
		offsetIndex: format.OffsetIndex{PageLocations: make([]format.PageLocation, 0, n)},
		columnIndex: format.ColumnIndex{NullPages: make([]bool, n), MinValues: bounds[:n], MaxValues: bounds[n:], NullCounts: counts[:n]},
	}
	if e.leaf.kind == format.ByteArray {
		e.chunk.offsetIndex.UnencodedByteArrayDataBytes = counts[n:]
	}
	if e.encoding, e.onTrial = encoding, e.first == nil; !e.onTrial {
		e.chunk.meta.Codec = e.first.meta.Codec
	}
	e.held, e.heldRaw, e.heldSnappy = e.held[:0], e.heldRaw[:0], e.heldSnappy[:0]
	if encoding == format.RLEDictionary {
		e.dictionary.reset(max(e.rows(), n*e.values.n))
	}
}

func (e *encoder) appendDeltas(dst, src []byte) []byte {
	if e.leaf.kind == format.Int32 {
		return appendDeltas(dst, as[int32](src), &e.block32)
	}
	return appendDeltas(dst, as[int64](src), &e.block64)
}

// appendLengthsAndText keeps strings end to end, as Arrow has them, so that
// writing and reading them is one copy.
func (e *encoder) appendLengthsAndText(dst []byte) []byte {
	v, lengths := &e.values, resize(&e.indexes, e.values.n)
	for i := range lengths {
		lengths[i] = v.offsets[i+1] - v.offsets[i]
	}
	return append(appendDeltas(dst, lengths, &e.block32), v.data[v.offsets[0]:v.offsets[v.n]]...)
}

func appendPlain(dst []byte, kind format.Type, v *values) []byte {
	if kind == format.Boolean {
		return appendBits(dst, v.data)
	}
	if kind != format.ByteArray {
		return append(dst, v.data...)
	}
	from := v.offsets[0]
	out, at := extend(&dst, 4*v.n+int(v.offsets[v.n]-from)), 0
	for _, end := range v.offsets[1 : v.n+1] {
		binary.LittleEndian.PutUint32(out[at:], uint32(end-from))
		at += 4 + copy(out[at+4:], v.data[from:end])
		from = end
	}
	return dst
}

// describePage enters the loaded page in the chunk's statistics and indexes.
func (e *encoder) describePage() {
	l, c, v := e.leaf, e.chunk, &e.values
	bounds := e.pageExtremes()
	c.extremes.include(l, bounds)
	if bounds.nan {
		bounds = l.unbounded()
	}
	index, nulls := &c.columnIndex, int64(e.entries-v.n)
	index.NullPages[e.page], index.NullCounts[e.page] = v.n == 0, nulls
	index.MinValues[e.page], index.MaxValues[e.page] = bounds.min, bounds.max
	c.meta.NumValues += int64(e.entries)
	c.meta.Statistics.NullCount += nulls
	if l.kind == format.ByteArray {
		c.offsetIndex.UnencodedByteArrayDataBytes[e.page] = int64(v.offsets[v.n] - v.offsets[0])
	}
	if !l.nested() {
		c.nullRows += nulls
		return
	}
	at := len(index.DefinitionLevelHistogram)
	index.DefinitionLevelHistogram = append(index.DefinitionLevelHistogram, make([]int64, l.def+1)...)
	histogram := index.DefinitionLevelHistogram[at:]
	for _, def := range e.defs {
		histogram[def]++
	}
	if l.path[0].field.Nullable {
		c.nullRows += histogram[0]
	}
}

func (e *encoder) pageExtremes() extremes {
	if e.encoding != format.RLEDictionary || !e.leaf.isBytes() {
		return e.leaf.extremesOf(&e.values)
	}
	used := resize(&e.used, e.dictionary.n)
	clear(used)
	for _, i := range e.indexes {
		used[i] = 1
	}
	return e.leaf.extremesAmong(&e.dictionary.values, used)
}

func (e *encoder) addPage() {
	if !e.onTrial {
		e.frameData(e.entries, len(e.body), e.stored(e.body))
		return
	}
	if e.rows() < PageRows && len(e.body) < minCompressed && e.encoding != format.RLEDictionary {
		e.onTrial = false
		e.frameData(e.entries, len(e.body), e.body)
		return
	}
	e.heldRaw, e.heldSnappy = append(e.heldRaw, e.body...), append(e.heldSnappy, compress(&e.snappy, e.body)...)
	e.held = append(e.held, heldPage{e.entries, len(e.heldRaw), len(e.heldSnappy)})
	if len(e.heldRaw) >= trialBytes {
		e.endTrial(nil)
	}
}

func (e *encoder) stored(raw []byte) []byte {
	if e.chunk.meta.Codec == format.Snappy {
		return compress(&e.snappy, raw)
	}
	return raw
}

// endTrial keeps Snappy if it saves an eighth of the held pages and the
// dictionary. Whole pages of next to nothing say little about later row groups,
// so they keep it too.
func (e *encoder) endTrial(dictionary []byte) {
	raw, snappy := len(e.heldRaw)+len(dictionary), len(e.heldSnappy)
	if len(dictionary) > 0 {
		snappy += len(compress(&e.snappy, dictionary))
	}
	if snappy < raw-raw/8 || e.rows() >= PageRows && raw < minCompressed*len(e.held) {
		e.chunk.meta.Codec = format.Snappy
	}
	var previous heldPage
	for _, page := range e.held {
		stored := e.heldRaw[previous.raw:page.raw]
		if e.chunk.meta.Codec == format.Snappy {
			stored = e.heldSnappy[previous.snappy:page.snappy]
		}
		e.frameData(page.entries, page.raw-previous.raw, stored)
		previous = page
	}
	e.onTrial = false
}

func (e *encoder) frameData(entries, raw int, stored []byte) {
	pages, index := e.chunk.dataPages, &e.chunk.offsetIndex
	at := len(*pages)
	e.frame(pages, pageHeader{encoding: e.encoding, entries: entries, raw: raw}, stored)
	index.PageLocations = append(index.PageLocations, format.PageLocation{
		Offset:             int64(at),
		CompressedPageSize: int32(len(*pages) - at),
		FirstRowIndex:      int64(len(index.PageLocations)) * PageRows,
	})
}

func (e *encoder) frame(dst *[]byte, h pageHeader, stored []byte) {
	h.stored, h.crc = len(stored), crc32.ChecksumIEEE(stored)
	var buffer [maxHeaderSize]byte
	header := h.append(buffer[:0])
	out := extend(dst, len(header)+len(stored))
	copy(out[copy(out, header):], stored)
	e.chunk.meta.TotalCompressedSize += int64(len(out))
	e.chunk.meta.TotalUncompressedSize += int64(len(header) + h.raw)
}

func (e *encoder) finish() {
	c := e.chunk
	e.body = e.body[:0]
	if e.encoding == format.RLEDictionary {
		e.body = appendPlain(e.body, e.leaf.kind, &e.dictionary.values)
	}
	if e.onTrial {
		e.endTrial(e.body)
	}
	if e.encoding == format.RLEDictionary {
		header := pageHeader{dictionary: true, encoding: format.Plain, entries: e.dictionary.n, raw: len(e.body)}
		e.frame(&c.dictionaryPage, header, e.stored(e.body))
	}
	// Engines that sort NaN above all numbers would skip it by such bounds, and
	// Iceberg's Java reader would skip UUIDs, which it compares as signed numbers.
	if _, isUUID := e.leaf.field.Type.(*extensions.UUIDType); !c.extremes.nan && !isUUID {
		c.meta.Statistics.MinValue, c.meta.Statistics.MaxValue = c.extremes.min, c.extremes.max
	}
	index := &c.columnIndex
	if !slices.Contains(index.NullPages, true) && slices.IsSortedFunc(index.MinValues, e.leaf.compare) && slices.IsSortedFunc(index.MaxValues, e.leaf.compare) {
		index.BoundaryOrder = format.Ascending
	}
}
