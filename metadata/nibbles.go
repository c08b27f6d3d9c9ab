package metadata

import (
	"bytes"
	"encoding/binary"
	"sort"
)

const (
	maxNibbleWidth = 128
	eachByte       = 0x0101010101010101
)

// shape describes text of one length, more than 8, in which each position holds
// either a hex digit or always the same byte: UUIDs, digests, long serial
// numbers. Such text packs into four bits a position, in the same order. The
// conversion works on eight bytes at a time.
type shape struct {
	width int
	// letters is the distance from the byte after '9' to the digit for ten.
	letters uint64
	// zeros is the text with every digit 0, and digits has 0x0F for each digit.
	zeros, digits [maxNibbleWidth / 8]uint64
}

// wordAt returns eight bytes of a text of at least that many, padded with zeros.
func wordAt(text []byte, at int) uint64 {
	if at+8 <= len(text) {
		return binary.BigEndian.Uint64(text[at:])
	}
	return binary.BigEndian.Uint64(text[len(text)-8:]) << (uint(at+8-len(text)) * 8 & 63)
}

func (s *shape) set(zeros []byte, ten byte) {
	s.width, s.letters = len(zeros), uint64(ten-'9'-1)
	for i := 0; 8*i < len(zeros); i++ {
		const low = 0x7F * eachByte
		s.zeros[i] = wordAt(zeros, 8*i)
		other := s.zeros[i] ^ '0'*eachByte
		s.digits[i] = ^((other&low + low) | other | low) >> 7 * 0x0F
	}
}

func (s *shape) packedSize() int { return (s.width + 1) / 2 }

// spell returns what to add to zeros to spell these digits, one in each byte.
func spell(digits, letters uint64) uint64 {
	return digits + (digits+6*eachByte)>>4&eachByte*letters
}

// pack converts n texts, which start stride bytes apart, and reports whether
// they all have the shape. It may write 3 bytes too many. It takes one word of
// every text at a time, the last first, whose excess the others overwrite.
func (s *shape) pack(out, texts []byte, n, stride int) bool {
	var wrong uint64
	size, letters := s.packedSize(), s.letters
	for i := (s.width - 1) / 8; i >= 0 && wrong == 0; i-- {
		zeros, digits := s.zeros[i], s.digits[i]
		from := min(8*i, s.width-8)
		shift := uint(8*i-from) * 8
		for to := 4 * i; to < n*size; from, to = from+stride, to+size {
			word := binary.BigEndian.Uint64(texts[from:from+8:from+8]) << (shift & 63)
			x := (word&digits + word>>6&eachByte*9) & digits
			wrong |= word ^ (zeros + spell(x, letters))
			x = (x | x>>4) & 0x00FF00FF00FF00FF
			x = (x | x>>8) & 0x0000FFFF0000FFFF
			binary.BigEndian.PutUint32(out[to:to+4:to+4], uint32(x|x>>16))
		}
	}
	return wrong == 0
}

// unpack is the inverse of pack. It may write 7 bytes past each text.
func (s *shape) unpack(out, packed []byte, stride int) {
	size, letters := s.packedSize(), s.letters
	for i := (s.width - 1) / 8; i >= 0; i-- {
		zeros, digits := s.zeros[i], s.digits[i]
		from := min(4*i, size-4)
		shift := uint(4*i-from) * 8
		for to := 8 * i; from < len(packed); from, to = from+size, to+stride {
			x := uint64(binary.BigEndian.Uint32(packed[from:from+4:from+4]) << (shift & 31))
			x = (x | x<<16) & 0x0000FFFF0000FFFF
			x = (x | x<<8) & 0x00FF00FF00FF00FF
			binary.BigEndian.PutUint64(out[to:to+8:to+8], zeros+spell((x|x<<4)&digits, letters))
		}
	}
}

// nibbles is keys of one shape, packed end to end.
type nibbles struct {
	shape
	count  int
	packed []byte
}

// appendNibbles fails unless all keys have the shape of the first.
func appendNibbles(out, flat []byte, width, shared int, ten byte) ([]byte, bool) {
	out = appendSized(append(out, ten), flat[shared:width])
	zeros := out[len(out)-(width-shared):]
	for i, b := range zeros {
		if b-'0' < 10 || b-ten < 6 {
			zeros[i] = '0'
		}
	}
	var s shape
	s.set(zeros, ten)
	n := len(flat) / width
	out, room := extend(out, n*s.packedSize())
	return out, s.pack(room, flat[shared:], n, width)
}

func (n *nibbles) parse(in *scanner, count int) {
	ten, zeros := in.byte(), in.sized()
	if ten != 'a' && ten != 'A' || len(zeros) <= 8 || len(zeros) > maxNibbleWidth {
		in.fail()
		return
	}
	n.set(zeros, ten)
	n.count, n.packed = count, in.bytes(count*n.packedSize())
}

func (n *nibbles) find(suffix []byte) int {
	var buffer [maxNibbleWidth / 2]byte
	if len(suffix) != n.width || !n.pack(buffer[:], suffix, 1, 0) {
		return -1
	}
	size, want := n.packedSize(), buffer[:n.packedSize()]
	// A bisection of the first four bytes, with no branch to mispredict.
	lead, low := int64(binary.BigEndian.Uint32(want)), 0
	for count := n.count; count > 1; count -= count / 2 {
		half := count / 2
		low += half & int((int64(binary.BigEndian.Uint32(n.packed[(low+half-1)*size:]))-lead)>>63)
	}
	compare := func(i int) int { return bytes.Compare(want, n.packed[(low+i)*size:][:size]) }
	if order := compare(0); order == 0 {
		return low
	} else if order < 0 {
		return -1
	}
	if i, found := sort.Find(n.count-low, compare); found {
		return low + i
	}
	return -1
}

func (n *nibbles) decode(into *Keys, prefix []byte, limit int) bool {
	width := len(prefix) + n.width
	if width > limit/n.count {
		return false
	}
	var room []byte
	into.Data, room = extend(into.Data, width*n.count)
	into.Width = width
	n.unpack(room[len(prefix):], n.packed, width)
	for i := range n.count {
		copy(room[i*width:], prefix)
	}
	return true
}
