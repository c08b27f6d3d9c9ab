package metadata

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"math/bits"
	"slices"

	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/block"
	"github.com/cockroachdb/pebble/v2/sstable/colblk"
)

// This file is all that we assume about pebble's format. Its writer makes the
// files and its column decoders read the blocks, but we fetch the blocks
// ourselves: its iterators read one block at a time, and a sweep must know all
// its blocks in advance to ask for them together.
const (
	// The older, row-wise formats have no checksum on the footer.
	tableFormat = sstable.TableFormatPebblev7
	footerSize  = 61
	footerCRCAt = 45
	// footerEnd is the format's version and pebble's magic number.
	footerEnd = "\x07\x00\x00\x00\xf0\x9f\xaa\xb3\xf0\x9f\xaa\xb3"

	dataHeaderSize = 4
	keyColumn      = 0
	valueColumn    = 4

	separatorColumn = 0
	offsetColumn    = 1
	lengthColumn    = 2
)

// The first byte of every key in a file says what its entry is.
const (
	factTag     = 'f'
	locationTag = 'l'
	filterTag   = 'm'
)

var (
	errChecksum  = errors.New("a checksum does not match")
	errFooter    = errors.New("the footer is not that of a known SSTable format")
	errOnlyValue = errors.New("a block of locations does not have exactly one entry")
	errIndex     = errors.New("the index does not describe the file's blocks")
)

// exactComparer orders bytewise like pebble's default, but does not shorten the
// keys in the index, so that the index tells each block's last key.
var exactComparer = func() *sstable.Comparer {
	c := *sstable.DefaultComparer
	c.Separator = func(dst, a, _ []byte) []byte { return append(dst, a...) }
	c.Successor = func(dst, a []byte) []byte { return append(dst, a...) }
	return &c
}()

var keySchema = colblk.DefaultKeySchema(exactComparer, 16)

func writerOptions(tag byte) sstable.WriterOptions {
	blockSize := 16 << 10
	if tag == locationTag {
		blockSize = 1 // An entry of locations is a block's worth already.
	}
	return sstable.WriterOptions{
		TableFormat:        tableFormat,
		Comparer:           exactComparer,
		KeySchema:          &keySchema,
		BlockSize:          blockSize,
		IndexBlockSize:     math.MaxInt32 / 128, // one level
		Compression:        sstable.NoCompression,
		Checksum:           block.ChecksumTypeCRC32c,
		DisableValueBlocks: true,
	}
}

func checksumMatches(crc uint32, stored []byte) bool {
	return bits.RotateLeft32(crc, 17)+0xa282ead8 == binary.LittleEndian.Uint32(stored)
}

// indexExtent returns where the index block lies, with its trailer.
func indexExtent(footer []byte, fileSize int64) (from, to int64, err error) {
	crc := crc32.Update(crc32.Checksum(footer[:footerCRCAt], castagnoli), castagnoli, footer[footerCRCAt+4:])
	if !checksumMatches(crc, footer[footerCRCAt:]) || string(footer[footerCRCAt+4:]) != footerEnd {
		return 0, 0, errFooter
	}
	_, skip := block.DecodeHandle(footer[1:])
	index, n := block.DecodeHandle(footer[1+skip:])
	end := uint64(fileSize - footerSize)
	if n == 0 || index.Offset > end || index.Length > end || index.Offset+index.Length+block.TrailerLen > end {
		return 0, 0, errFooter
	}
	return int64(index.Offset), int64(index.Offset + index.Length + block.TrailerLen), nil
}

// checkBlock verifies a stored block and returns it without its trailer.
func checkBlock(stored []byte) ([]byte, error) {
	n := len(stored) - block.TrailerLen
	if !checksumMatches(crc32.Checksum(stored[:n+1], castagnoli), stored[n+1:]) {
		return nil, errChecksum
	}
	if stored[n] != byte(block.NoCompressionIndicator) {
		return nil, errors.New("a block is compressed")
	}
	return stored[:n], nil
}

// aligned copies a block to the start of an allocation, as pebble's decoders
// need. They also form pointers just past their data, hence the spare bytes.
func aligned(buffer, data []byte) []byte {
	return append(slices.Grow(buffer[:0], len(data)+16), data...)
}

// recoverMalformed, when deferred, catches the panic by which pebble's decoders
// refuse a block.
func recoverMalformed(err *error) {
	if r := recover(); r != nil {
		*err = fmt.Errorf("a block is malformed: %v", r)
	}
}

// directory says which block of a file holds which keys.
type directory struct {
	tag byte
	// separators has the last key, less its tag, of each block but the filter.
	separators Keys
	// Block i lies between offsets i and i+1. The filter, if any, is the last.
	offsets []uint32
}

func (d *directory) start(block int32) int64 { return int64(d.offsets[block]) }

func (d *directory) blocks() int     { return len(d.offsets) - 1 }
func (d *directory) hasFilter() bool { return d.blocks() > d.separators.Len() }

// decodeDirectory reads an aligned index block that starts at dataEnd.
func decodeDirectory(index []byte, dataEnd int64) (d directory, err error) {
	defer recoverMalformed(&err)
	decoder := colblk.DecodeBlock(index, 0)
	n := decoder.Rows()
	if n == 0 || n > len(index) || dataEnd > math.MaxUint32 {
		return d, errIndex
	}
	separators := decoder.RawBytes(separatorColumn)
	offsets, lengths := decoder.Uints(offsetColumn), decoder.Uints(lengthColumn)
	d.tag, d.offsets = separators.At(0)[0], make([]uint32, n+1)
	size := 0
	for i := range n {
		size += len(separators.At(i)) - 1
	}
	d.separators = Keys{Data: make([]byte, 0, min(max(size, 0), len(index))), Offsets: make([]int32, 1, n+1)}
	for i := range n {
		if offsets.At(i) != uint64(d.offsets[i]) || lengths.At(i) > uint64(dataEnd) || offsets.At(i)+lengths.At(i)+block.TrailerLen > uint64(dataEnd) {
			return d, errIndex
		}
		d.offsets[i+1] = d.offsets[i] + uint32(lengths.At(i)) + block.TrailerLen
		if key := separators.At(i); key[0] == d.tag {
			d.separators.Append(key[1:])
		} else if key[0] != filterTag || i != n-1 {
			return d, errIndex
		}
	}
	if int64(d.offsets[n]) != dataEnd || d.tag == locationTag && len(d.separators.At(0)) > 0 {
		return d, errIndex
	}
	return d, nil
}

// onlyValue returns the value of a block that has one entry. A sweep meets a new
// block for almost every key, and pebble's decoder, with the aligned copy that it
// needs, would cost more than the search. The value ends where the next column
// starts. Before it lie a byte with a width, padding to that width, and its two
// offsets, of which the first is 0.
func onlyValue(data []byte) ([]byte, error) {
	const rowsAt, columnsAt, columnSize = dataHeaderSize + 3, dataHeaderSize + 7, 5
	if len(data) < columnsAt+columnSize*(valueColumn+2) || binary.LittleEndian.Uint32(data[rowsAt:]) != 1 {
		return nil, errOnlyValue
	}
	start := func(column int) int64 { return int64(binary.LittleEndian.Uint32(data[columnsAt+columnSize*column+1:])) }
	from, to := start(valueColumn), start(valueColumn+1)
	if from >= to || to > int64(len(data)) {
		return nil, errOnlyValue
	}
	width := int64(data[from])
	if from = (from+width)&-width + 2*width; width != 1 && width != 2 && width != 4 || from > to {
		return nil, errOnlyValue
	}
	return data[from:to], nil
}

// decodeFacts adds the entries of an aligned block to an empty batch, from one
// key up to another, where nil is no bound. The values share the block's memory.
func decodeFacts(data, from, to []byte, into *batch) (err error) {
	defer recoverMalformed(&err)
	decoder := colblk.DecodeBlock(data, dataHeaderSize)
	names, values := decoder.PrefixBytes(keyColumn), decoder.RawBytes(valueColumn)
	shared := names.SharedPrefix()[1:]
	row := func(key []byte, unbounded int) int {
		if key == nil {
			return unbounded
		}
		i, _ := names.Search(append([]byte{factTag}, key...))
		return i
	}
	for i, end := row(from, 0), row(to, decoder.Rows()); i < end; i++ {
		into.keys.Data = append(append(into.keys.Data, shared...), names.RowBundlePrefix(i)...)
		into.keys.Append(names.RowSuffix(i))
		into.values = append(into.values, values.At(i))
	}
	return nil
}
