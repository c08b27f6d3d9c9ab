package parquetio

import (
	"encoding/binary"
	"slices"
	"unsafe"

	"github.com/tarn-table/tarn/internal/columns"
)

// slack is the spare capacity that lets kernels move whole blocks at the end of
// a buffer. Every page that is being decoded has it.
const slack = 64

// maxPooled keeps one huge page or read from holding its scratch memory for good.
const maxPooled = 32 << 20

// as views bytes as numbers, which need not be aligned.
func as[T any](b []byte) []T {
	var zero T
	if len(b) < int(unsafe.Sizeof(zero)) {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/int(unsafe.Sizeof(zero)))
}

func bytesOf[T any](s []T) []byte {
	var zero T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(zero)))
}

// resize gives a scratch buffer n arbitrary elements, and slack beyond them.
func resize[T any](s *[]T, n int) []T {
	if cap(*s) < n+slack {
		*s = make([]T, n+n/8+slack)
	}
	*s = (*s)[:n]
	return *s
}

// extend adds n arbitrary elements to a buffer and returns them.
func extend[T any](s *[]T, n int) []T {
	at := len(*s)
	if cap(*s)-at < n+slack {
		*s = slices.Grow(*s, max(n+slack, at))
	}
	*s = (*s)[:at+n]
	return (*s)[at:]
}

// allocate returns an empty buffer with room for n bytes and slack.
func allocate(scratch *columns.Scratch, n int) []byte {
	return columns.Make[byte](scratch, n+slack)[:0]
}

func fill[T any](s []T, v T) {
	if len(s) == 0 {
		return
	}
	s[0] = v
	for done := 1; done < len(s); done *= 2 {
		copy(s[done:], s[:done])
	}
}

// countFrom fills s with first, first+1 and so on.
func countFrom(s []int32, first int) []int32 {
	for i := range s {
		s[i] = int32(first + i)
	}
	return s
}

// unpackBits sets each flag to 0 or 1, from the bits at an offset on.
func unpackBits(flags, bits []byte, offset int) {
	for ; len(flags) > 0 && offset%8 != 0; offset++ {
		flags[0], flags = bits[offset/8]>>(offset%8)&1, flags[1:]
	}
	bits = bits[offset/8:]
	for ; len(flags) >= 8; flags, bits = flags[8:], bits[1:] {
		spread := uint64(bits[0]) * 0x0101010101010101 & 0x8040201008040201
		binary.LittleEndian.PutUint64(flags, (spread+0x7f7f7f7f7f7f7f7f)>>7&0x0101010101010101)
	}
	for i := range flags {
		flags[i] = bits[0] >> i & 1
	}
}

// appendBits is the inverse of unpackBits.
func appendBits(dst, flags []byte) []byte {
	dst = slices.Grow(dst, (len(flags)+7)/8)
	for ; len(flags) >= 8; flags = flags[8:] {
		dst = append(dst, byte(binary.LittleEndian.Uint64(flags)*0x0102040810204080>>56))
	}
	if len(flags) == 0 {
		return dst
	}
	var last byte
	for i, flag := range flags {
		last |= flag << i
	}
	return append(dst, last)
}

// gather sets dst[i] to src[picks[i]], and reports whether all picks exist.
func gather[T any](dst, src []T, picks []int32) bool {
	dst = dst[:len(picks)]
	for len(picks) >= 4 && len(dst) >= 4 {
		a, b, c, d := uint(uint32(picks[0])), uint(uint32(picks[1])), uint(uint32(picks[2])), uint(uint32(picks[3]))
		if n := uint(len(src)); a >= n || b >= n || c >= n || d >= n {
			return false
		}
		dst[0], dst[1], dst[2], dst[3] = src[a], src[b], src[c], src[d]
		picks, dst = picks[4:], dst[4:]
	}
	for i, pick := range picks {
		if uint(pick) >= uint(len(src)) {
			return false
		}
		dst[i] = src[pick]
	}
	return true
}

// gatherFixed is gather for values of any width.
func gatherFixed(dst, src []byte, width int, picks []int32) bool {
	switch width {
	case 1:
		return gather(dst, src, picks)
	case 2:
		return gather(as[uint16](dst), as[uint16](src), picks)
	case 4:
		return gather(as[uint32](dst), as[uint32](src), picks)
	case 8:
		return gather(as[uint64](dst), as[uint64](src), picks)
	case 16:
		return gather(as[[2]uint64](dst), as[[2]uint64](src), picks)
	}
	for i, pick := range picks {
		at := int(pick) * width
		if at < 0 || at+width > len(src) {
			return false
		}
		copy(dst[i*width:], src[at:at+width])
	}
	return true
}
