package metadata

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
)

// scanner takes fields from the front of a value. After a field that does not
// fit, it stays failed and gives zeros.
type scanner struct {
	rest   []byte
	failed bool
}

func (s *scanner) fail() { s.rest, s.failed = nil, true }

func (s *scanner) bytes(n int) []byte {
	if n > len(s.rest) {
		s.fail()
		return nil
	}
	field := s.rest[:n:n]
	s.rest = s.rest[n:]
	return field
}

func (s *scanner) byte() byte {
	if field := s.bytes(1); field != nil {
		return field[0]
	}
	return 0
}

func (s *scanner) uvarint(most uint64) uint64 {
	value, n := binary.Uvarint(s.rest)
	if n <= 0 || value > most {
		s.fail()
		return 0
	}
	s.rest = s.rest[n:]
	return value
}

func (s *scanner) number(most int) int { return int(s.uvarint(uint64(most))) }

func (s *scanner) sized() []byte { return s.bytes(s.number(math.MaxInt32)) }

func appendSized(out, field []byte) []byte {
	return append(binary.AppendUvarint(out, uint64(len(field))), field...)
}

// extend lengthens out by n bytes, and returns them too, with 8 more that may
// be overwritten, so that whole words can be stored up to the end.
func extend(out []byte, n int) (extended, room []byte) {
	out = slices.Grow(out, n+8)
	return out[:len(out)+n], out[len(out) : len(out)+n+8]
}

// packedWidth returns the bits that packing gives to values up to most. Widths
// from 57 to 63 are left out, so that any value can be read by one load.
func packedWidth(most uint64) int {
	if width := bits.Len64(most); width <= 56 {
		return width
	}
	return 64
}

func packedSize(count, width int) int { return (count*width + 7) / 8 }

// appendPacked adds values of width bits each, the lowest bit first.
func appendPacked(out []byte, values []uint64, width int) []byte {
	if width == 0 {
		return out
	}
	out, room := extend(out, packedSize(len(values), width))
	var word uint64
	var used uint
	for _, value := range values {
		word |= value << (used & 63)
		if used += uint(width); used >= 64 {
			binary.LittleEndian.PutUint64(room, word)
			room, used = room[8:], used-64
			word = value >> (uint(width) - used)
		}
	}
	binary.LittleEndian.PutUint64(room, word)
	return out
}

// bitsAt returns at least 56 bits from a bit position on, with zeros past the
// end, and 64 if the position starts a byte.
func bitsAt(data []byte, position uint) uint64 {
	at := position / 8
	if at+8 <= uint(len(data)) {
		return binary.LittleEndian.Uint64(data[at:]) >> (position % 8)
	}
	var word [8]byte
	copy(word[:], data[min(at, uint(len(data))):])
	return binary.LittleEndian.Uint64(word[:]) >> (position % 8)
}
