package metadata

import (
	"encoding/binary"
	"slices"
	"sort"

	"github.com/tarn-table/tarn/internal/keys"
)

const (
	frameKeys = 128
	// A frame's header is its first number and the sum of the widths so far.
	frameHeaderSize = 10
)

// numbers packs keys of one length that differ only in their last eight bytes,
// as integer keys do. Those bytes are a number, and each frame of 128 numbers
// stores the gaps between them in as few bits as its largest gap needs: none
// for dense keys. A lookup finds its frame by bisection and sums gaps.
type numbers struct {
	count, width  int
	headers, gaps []byte

	// A lookup resumes where the one before it stopped, unless frame is -1.
	frame, position int
	value           uint64
}

// tail returns a key's last eight bytes, or all of a shorter one, as a number.
func tail(key []byte) uint64 {
	if len(key) >= 8 {
		return binary.BigEndian.Uint64(key[len(key)-8:])
	}
	return keys.Word(key) >> (64 - 8*len(key))
}

func tails(out []uint64, flat []byte, width, count int) []uint64 {
	out = slices.Grow(out[:0], count)[:count]
	for i := range out {
		if width >= 8 {
			out[i] = binary.BigEndian.Uint64(flat[(i+1)*width-8:])
		} else {
			out[i] = tail(flat[i*width : (i+1)*width])
		}
	}
	return out
}

func frames(count int) int { return (count + frameKeys - 1) / frameKeys }

// appendNumbers overwrites the values.
func appendNumbers(out []byte, values []uint64, width int) []byte {
	out = append(out, byte(width))
	header, widths := len(out), 0
	out, _ = extend(out, frames(len(values))*frameHeaderSize)
	for frame := range slices.Chunk(values, frameKeys) {
		first, last, most := frame[0], frame[0], uint64(0)
		for i, value := range frame[1:] {
			frame[i], last = value-last-1, value
			most |= frame[i]
		}
		// A full frame gets one gap too many, so that it ends on a byte.
		gaps := frame[:len(frame)-1]
		if len(frame) == frameKeys {
			gaps = append(gaps, 0)
		}
		out = appendPacked(out, gaps, packedWidth(most))
		widths += packedWidth(most)
		binary.LittleEndian.PutUint64(out[header:], first)
		binary.LittleEndian.PutUint16(out[header+8:], uint16(widths))
		header += frameHeaderSize
	}
	return out
}

func (n *numbers) parse(in *scanner, count int) {
	n.count, n.width, n.frame = count, in.number(8), -1
	n.headers = in.bytes(frames(count) * frameHeaderSize)
	n.gaps = in.rest
}

func (n *numbers) first(frame int) uint64 {
	return binary.LittleEndian.Uint64(n.headers[frame*frameHeaderSize:])
}

// extent returns the bit at which a frame's gaps start, and the bits of each.
func (n *numbers) extent(frame int) (start, width uint) {
	header := frame * frameHeaderSize
	if frame > 0 {
		start = uint(binary.LittleEndian.Uint16(n.headers[header-2:]))
	}
	return start * frameKeys, min(uint(binary.LittleEndian.Uint16(n.headers[header+8:]))-start, 64)
}

func (n *numbers) find(suffix []byte) int {
	if len(suffix) != n.width {
		return -1
	}
	want, last := tail(suffix), frames(n.count)-1
	if from := n.frame + 1; from <= last && n.first(from) <= want {
		n.frame = from + sort.Search(last-from, func(i int) bool { return n.first(from+1+i) > want })
		n.position, n.value = 0, n.first(n.frame)
	}
	if n.frame < 0 || want < n.value {
		return -1
	}
	start, width := n.extent(n.frame)
	position, value, end := n.position, n.value, min(frameKeys, n.count-n.frame*frameKeys)-1
	if width == 0 {
		step := min(want-value, uint64(end-position))
		position, value = position+int(step), value+step
	} else {
		mask, perLoad := uint64(1)<<width-1, max(56/int(width), 1)
		for value < want && position < end {
			word := bitsAt(n.gaps, start+uint(position)*width)
			for stop := min(position+perLoad, end); value < want && position < stop; position++ {
				value += word&mask + 1
				word >>= width & 63
			}
		}
	}
	if n.position, n.value = position, value; value != want {
		return -1
	}
	return n.frame*frameKeys + position
}

func (n *numbers) decode(into *Keys, prefix []byte, limit int) bool {
	size := len(prefix) + n.width
	if size > limit/n.count {
		return false
	}
	if size == 0 {
		into.Append(nil)
		return n.count == 1
	}
	var room []byte
	into.Data, room = extend(into.Data, size*n.count)
	into.Width = size
	for frame := range frames(n.count) {
		value := n.first(frame)
		position, width := n.extent(frame)
		mask := uint64(1)<<width - 1
		for range min(frameKeys, n.count-frame*frameKeys) {
			if len(prefix) > 0 {
				copy(room, prefix)
			}
			binary.BigEndian.PutUint64(room[len(prefix):], value<<(64-8*n.width))
			value += bitsAt(n.gaps, position)&mask + 1
			room, position = room[size:], position+width
		}
	}
	return true
}
