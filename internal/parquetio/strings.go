package parquetio

import (
	"encoding/binary"
	"unsafe"
)

// A span is where a string lies in a page.
type span struct{ from, length uint32 }

// findSpans locates the first plain strings of src, and returns where they end.
func findSpans(spans []span, src []byte) (end int, ok bool) {
	for i := range spans {
		if end+4 > len(src) {
			return 0, false
		}
		length := binary.LittleEndian.Uint32(src[end : end+4])
		spans[i] = span{uint32(end + 4), length}
		end += 4 + int(length)
	}
	return end, end <= len(src)
}

// layOutSpans puts strings end to end, and reports whether they fit in size.
func layOutSpans(spans []span, lengths []int32, size int) bool {
	var end uint64
	for i, length := range lengths[:len(spans)] {
		spans[i] = span{uint32(end), uint32(length)}
		end += uint64(uint32(length))
	}
	return end <= uint64(size)
}

// appendText copies strings that lie end to end in src, but for the first few.
func appendText(out *values, src []byte, lengths []int32, skip int) error {
	var from uint64
	for _, length := range lengths[:skip] {
		from += uint64(uint32(length))
	}
	lengths = lengths[skip:]
	ends, start := extend(&out.offsets, len(lengths))[:len(lengths)], uint64(len(out.data))
	total := start
	for i, length := range lengths {
		total += uint64(uint32(length))
		ends[i] = int32(total)
	}
	if from+total-start > uint64(len(src)) {
		return errPage
	}
	if err := out.grow(int(total)); err != nil {
		return err
	}
	copy(out.data[start:], src[from:])
	return nil
}

// grow lengthens the data, and leaves it slack.
func (v *values) grow(size int) error {
	if size > maxArraySize {
		return errTooLarge
	}
	if size+slack > cap(v.data) {
		v.data = append(allocate(nil, size+size/4), v.data...)
	}
	v.data = v.data[:size]
	return nil
}

// appendStrings copies picked strings. Their spans lie within src, which has
// slack. With inRuns set they lie end to end, and most picks follow one another.
func appendStrings(out *values, src []byte, spans []span, picks []int32, inRuns bool) error {
	ends, start := extend(&out.offsets, len(picks))[:len(picks)], len(out.data)
	total := start
	for i, pick := range picks {
		if uint(pick) >= uint(len(spans)) {
			return errPage
		}
		total += int(spans[pick].length)
		ends[i] = int32(total)
	}
	if err := out.grow(total); err != nil {
		return err
	}
	// The block is somewhat above the mean length, so that it holds most strings.
	switch dst, mean := out.data[start:], (total-start)/len(picks); {
	case total == start:
	case inRuns:
		copyRuns(dst, src, spans, picks)
	case mean <= 12:
		copyStrings[[16]byte](dst, src, spans, picks)
	case mean <= 24:
		copyStrings[[32]byte](dst, src, spans, picks)
	default:
		copyStrings[[slack]byte](dst, src, spans, picks)
	}
	return nil
}

func copyRuns(dst, src []byte, spans []span, picks []int32) {
	for i := 0; i < len(picks); {
		first, last := picks[i], picks[i]
		for i++; i < len(picks) && picks[i] == last+1; i++ {
			last++
		}
		dst = dst[copy(dst, src[spans[first].from:spans[last].from+spans[last].length]):]
	}
}

// copyStrings moves a whole block for each string that fits in one. The next
// string overwrites the excess, and that of the last lands in dst's slack.
func copyStrings[Block [16]byte | [32]byte | [slack]byte](dst, src []byte, spans []span, picks []int32) {
	to := unsafe.Pointer(unsafe.SliceData(dst[:len(dst)+slack]))
	base := unsafe.Pointer(unsafe.SliceData(src[:len(src)+slack]))
	for _, pick := range picks {
		s := spans[pick]
		if from := unsafe.Add(base, s.from); uintptr(s.length) <= unsafe.Sizeof(*new(Block)) {
			block := *(*Block)(from)
			*(*Block)(to) = block
		} else {
			copy(unsafe.Slice((*byte)(to), s.length), unsafe.Slice((*byte)(from), s.length))
		}
		to = unsafe.Add(to, s.length)
	}
}
