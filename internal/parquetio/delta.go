package parquetio

import (
	"encoding/binary"
	"math/bits"
	"unsafe"

	"github.com/parquet-go/bitpack"
)

// The shape of DELTA_BINARY_PACKED blocks. parquet-go's encoder is not used
// because it lets the padding of a page's last block widen that block.
const (
	deltaBlock = 256
	deltaParts = 4
	deltaPart  = deltaBlock / deltaParts
)

func appendDeltaHeader(dst []byte, count int) []byte {
	return binary.AppendUvarint(append(binary.AppendUvarint(dst, deltaBlock), deltaParts), uint64(count))
}

func appendDeltas[T int32 | int64](dst []byte, src []T, block *[deltaBlock]T) []byte {
	dst = appendDeltaHeader(dst, len(src))
	if len(src) == 0 {
		return append(dst, 0)
	}
	last := src[0]
	mask := ^uint64(0) >> (64 - 8*unsafe.Sizeof(last))
	dst = binary.AppendVarint(dst, int64(last))
	for src = src[1:]; len(src) > 0; {
		n := min(len(src), deltaBlock)
		least := src[0] - last
		for i, v := range src[:n] {
			block[i], least, last = v-last, min(least, v-last), v
		}
		src = src[n:]
		fill(block[n:], least)
		dst = binary.AppendVarint(dst, int64(least))
		widths := len(dst)
		dst = append(dst, make([]byte, deltaParts)...)
		for p := 0; p*deltaPart < n; p++ {
			part := (*[deltaPart]T)(block[p*deltaPart:])
			var union T
			for i := 0; i < deltaPart-3; i += 4 {
				a, b, c, d := part[i]-least, part[i+1]-least, part[i+2]-least, part[i+3]-least
				part[i], part[i+1], part[i+2], part[i+3] = a, b, c, d
				union |= a | b | c | d
			}
			if width := bits.Len64(uint64(union) & mask); width > 0 {
				dst[widths+p] = byte(width)
				bitpack.Pack(extend(&dst, deltaPart/8*width), part[:], uint(width))
			}
		}
	}
	return dst
}

// decodeDeltas fills dst with the first of the count values in src. If that is
// all of them, rest is what follows.
func decodeDeltas[T int32 | int64](dst []T, src []byte, count int) (rest []byte, ok bool) {
	var buffer [16]byte
	header := appendDeltaHeader(buffer[:0], count)
	if len(src) < len(header) || string(src[:len(header)]) != string(header) {
		return nil, false
	}
	first, n := binary.Varint(src[len(header):])
	if n <= 0 || len(dst) == 0 {
		return nil, n > 0
	}
	last := T(first)
	dst[0], dst, src = last, dst[1:], src[len(header)+n:]
	for len(dst) > 0 {
		least, n := binary.Varint(src)
		if n <= 0 || len(src) < n+deltaParts {
			return nil, false
		}
		widths := src[n : n+deltaParts]
		src = src[n+deltaParts:]
		block := dst[:min(len(dst), deltaBlock)]
		for p := 0; p*deltaPart < len(block); {
			// Parts of one width are unpacked together.
			from, width := p, int(widths[p])
			for p++; p*deltaPart < len(block) && int(widths[p]) == width; {
				p++
			}
			size := (p - from) * deltaPart / 8 * width
			if width > 8*int(unsafe.Sizeof(last)) || size > len(src) {
				return nil, false
			}
			if parts := block[from*deltaPart : min(p*deltaPart, len(block))]; width == 0 {
				clear(parts)
			} else {
				bitpack.Unpack(parts, src, uint(width))
			}
			src = src[size:]
		}
		last = accumulate(block, last, T(least))
		dst = dst[len(block):]
	}
	return src, true
}

func accumulate[T int32 | int64](block []T, last, least T) T {
	for ; len(block) >= 4; block = block[4:] {
		a := last + (block[0] + least)
		b := a + (block[1] + least)
		c := b + (block[2] + least)
		last = c + (block[3] + least)
		block[0], block[1], block[2], block[3] = a, b, c, last
	}
	for i, v := range block {
		last += v + least
		block[i] = last
	}
	return last
}
