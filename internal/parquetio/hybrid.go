package parquetio

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/parquet-go/bitpack"
)

// minRun is the shortest repetition that is worth interrupting bit packing for.
const minRun = 24

// appendHybrid encodes levels or dictionary indexes as Parquet's mix of runs and
// bit-packed groups of eight. It never pads a group, so the result also tells
// exactly how many values there are.
func appendHybrid(dst []byte, src []int32, width int) []byte {
	packed, i := 0, 0
	for i+8 <= len(src) {
		if src[i] == src[i+7] {
			if n := runLength(src[i:]); n >= minRun {
				dst = appendRun(appendGroups(dst, src[packed:i], width), src[i], n, width)
				i += n
				packed = i
				continue
			}
		}
		i += 8
	}
	dst = appendGroups(dst, src[packed:i], width)
	for i < len(src) {
		n := runLength(src[i:])
		dst = appendRun(dst, src[i], n, width)
		i += n
	}
	return dst
}

func runLength(src []int32) int {
	for i, v := range src {
		if v != src[0] {
			return i
		}
	}
	return len(src)
}

func appendRun(dst []byte, value int32, n, width int) []byte {
	dst = binary.AppendUvarint(dst, uint64(n)<<1)
	for shift := 0; shift < width; shift += 8 {
		dst = append(dst, byte(value>>shift))
	}
	return dst
}

func appendGroupsHeader(dst []byte, groups int) []byte {
	return binary.AppendUvarint(dst, uint64(groups)<<1|1)
}

func appendGroups(dst []byte, src []int32, width int) []byte {
	if len(src) == 0 {
		return dst
	}
	dst = appendGroupsHeader(dst, len(src)/8)
	bitpack.Pack(extend(&dst, len(src)/8*width), src, uint(width))
	return dst
}

// decodeHybrid reports whether src holds exactly len(dst) values.
func decodeHybrid(dst []int32, src []byte, width int) bool {
	if width < 1 || width > 16 {
		return false
	}
	for len(src) > 0 {
		header, n := binary.Uvarint(src)
		if n <= 0 || header < 2 || header>>1 > uint64(len(dst)) {
			return false
		}
		count, size := runShape(header, width)
		if src = src[n:]; count > len(dst) || size > len(src) {
			return false
		}
		switch {
		case header&1 == 1:
			bitpack.Unpack(dst[:count], src, uint(width))
		case size == 1:
			fill(dst[:count], int32(src[0]))
		default:
			fill(dst[:count], int32(binary.LittleEndian.Uint16(src)))
		}
		dst, src = dst[count:], src[size:]
	}
	return len(dst) == 0
}

// countHybrid returns the number of values in src without decoding them, or -1.
func countHybrid(src []byte, width int) int {
	total := 0
	for len(src) > 0 {
		header, n := binary.Uvarint(src)
		if n <= 0 || header > math.MaxUint32 {
			return -1
		}
		count, size := runShape(header, width)
		total, src = total+count, src[min(n+size, len(src)):]
	}
	return total
}

// runShape returns the values and the bytes that follow a run's header.
func runShape(header uint64, width int) (count, size int) {
	if count = int(header >> 1); header&1 == 1 {
		return count * 8, count * width
	}
	return count, (width + 7) / 8
}

func levelWidth(maxLevel int32) int { return bits.Len32(uint32(maxLevel)) }

// appendSection prefixes what encode appends with its length, as levels are.
func appendSection(dst []byte, encode func(dst []byte) []byte) []byte {
	at := len(dst)
	dst = encode(append(dst, 0, 0, 0, 0))
	binary.LittleEndian.PutUint32(dst[at:], uint32(len(dst)-at-4))
	return dst
}

func cutSection(src []byte) (section, rest []byte, ok bool) {
	if len(src) < 4 || uint64(binary.LittleEndian.Uint32(src)) > uint64(len(src)-4) {
		return nil, nil, false
	}
	end := 4 + int(binary.LittleEndian.Uint32(src))
	return src[4:end], src[end:], true
}

func appendLevels(dst []byte, levels []int32, maxLevel int32) []byte {
	if maxLevel == 0 {
		return dst
	}
	return appendSection(dst, func(dst []byte) []byte { return appendHybrid(dst, levels, levelWidth(maxLevel)) })
}

func decodeLevels(levels []int32, src []byte, maxLevel int32) (rest []byte, ok bool) {
	if maxLevel == 0 {
		clear(levels)
		return src, true
	}
	section, rest, ok := cutSection(src)
	return rest, ok && decodeHybrid(levels, section, levelWidth(maxLevel))
}
