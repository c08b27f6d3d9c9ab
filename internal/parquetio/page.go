package parquetio

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/klauspost/compress/s2"
	"github.com/parquet-go/parquet-go/format"
)

// PageRows is the number of rows in a page. In every column, pages start at
// its multiples from the start of their row group.
const PageRows = 4096

const (
	maxHeaderSize = 48
	// maxPageSize keeps a page within Parquet's 32-bit sizes, even if Snappy expands it.
	maxPageSize = 1<<31 - 1<<20
	// maxSnappyRatio follows from Snappy's longest copy: 64 bytes for 3.
	maxSnappyRatio = 22
)

var (
	errHeader   = errors.New("a page's header is wrong")
	errChecksum = errors.New("a page does not match its checksum")
	errPage     = errors.New("a page cannot be decoded")
)

// A pageHeader is Parquet's, in the one shape that Tarn writes.
//
// The page's checksum does not cover its header, so the reader trusts none of
// it. The type and encoding must be those of the footer, the stored size that of
// the offset index, and the raw size and the count those that the body implies.
type pageHeader struct {
	dictionary  bool
	encoding    format.Encoding
	raw, stored int
	crc         uint32
	entries     int
}

// Field headers of Thrift's compact protocol: the step in id, then the type.
const (
	nextInt32       = 1<<4 | 5
	nextStruct      = 1<<4 | 12
	thirdNextStruct = 3<<4 | 12
	endOfStruct     = 0
)

func appendInt32Field(dst []byte, v int32) []byte {
	return binary.AppendVarint(append(dst, nextInt32), int64(v))
}

func (h *pageHeader) append(dst []byte) []byte {
	kind, details := format.DataPage, byte(nextStruct)
	if h.dictionary {
		kind, details = format.DictionaryPage, thirdNextStruct
	}
	for _, v := range [...]int32{int32(kind), int32(h.raw), int32(h.stored), int32(h.crc)} {
		dst = appendInt32Field(dst, v)
	}
	dst = appendInt32Field(append(dst, details), int32(h.entries))
	dst = appendInt32Field(dst, int32(h.encoding))
	if !h.dictionary {
		dst = appendInt32Field(appendInt32Field(dst, int32(format.RLE)), int32(format.RLE))
	}
	return append(dst, endOfStruct, endOfStruct)
}

// parse fills in the numbers of a header whose type and encoding are set, and
// returns the page's stored body.
func (h *pageHeader) parse(page []byte) ([]byte, error) {
	var numbers [5]int64
	at := 0
	for i := range numbers {
		at += 1 + i/4 // The last one is inside a struct.
		v, n := binary.Varint(page[min(at, len(page)):])
		if n <= 0 {
			return nil, errHeader
		}
		numbers[i], at = v, at+n
	}
	h.raw, h.stored, h.crc, h.entries = int(numbers[1]), int(numbers[2]), uint32(numbers[3]), int(numbers[4])
	var buffer [maxHeaderSize]byte
	body, ok := bytes.CutPrefix(page, h.append(buffer[:0]))
	if !ok || h.stored != len(body) || h.entries < 0 {
		return nil, errHeader
	}
	if crc32.ChecksumIEEE(body) != h.crc {
		return nil, errChecksum
	}
	return body, nil
}

// open verifies a page and returns its raw body, which lies in page or in scratch.
func (h *pageHeader) open(page []byte, codec format.CompressionCodec, scratch *[]byte) ([]byte, error) {
	body, err := h.parse(page)
	if err != nil {
		return nil, err
	}
	if codec == format.Uncompressed {
		if h.raw != len(body) {
			return nil, errHeader
		}
		return body, nil
	}
	if n, err := s2.DecodedLen(body); err != nil || n != h.raw || n/maxSnappyRatio > len(body) {
		return nil, errHeader
	}
	if body, err = s2.Decode(resize(scratch, h.raw), body); err != nil {
		return nil, errPage
	}
	return body, nil
}

func compress(scratch *[]byte, raw []byte) []byte {
	return s2.EncodeSnappy(resize(scratch, s2.MaxEncodedLen(len(raw))), raw)
}
