package metadata

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"sort"

	"github.com/tarn-table/tarn/timeline"
)

// stretchSize is the bytes of a stretch: its last position and its group.
const stretchSize = 6

// groupColumn is the groups of an entry's keys, in the smaller of two forms.
// Keys that were loaded in order come in long stretches of one group. Keys that
// arrived over time do not, and get an index into a palette of groups.
type groupColumn struct {
	// width is the bits of an index, or 0 if table lists stretches.
	width          int
	table, indexes []byte
}

type groupEncoder struct {
	palette []timeline.GroupID
	indexes []uint64
	// slots is a hash table of positions in the palette, counted from 1.
	slots []uint16
}

func (e *groupEncoder) append(out []byte, groups []timeline.GroupID) []byte {
	stretches := 1
	for i := 1; i < len(groups); i++ {
		if groups[i] != groups[i-1] {
			stretches++
		}
	}
	if stretches*stretchSize > 8+len(groups)/8 {
		e.makePalette(groups, stretches)
		width := packedWidth(uint64(len(e.palette) - 1))
		if 4*len(e.palette)+packedSize(len(groups), width) < stretches*stretchSize {
			out = binary.AppendUvarint(append(out, byte(width)), uint64(len(e.palette)))
			for _, group := range e.palette {
				out = binary.LittleEndian.AppendUint32(out, uint32(group))
			}
			return appendPacked(out, e.indexes, width)
		}
	}
	out = binary.AppendUvarint(append(out, 0), uint64(stretches))
	for i := 0; i < len(groups); i++ {
		if stretches--; stretches == 0 {
			i = len(groups) - 1
		}
		for i+1 < len(groups) && groups[i+1] == groups[i] {
			i++
		}
		out = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint16(out, uint16(i)), uint32(groups[i]))
	}
	return out
}

func (e *groupEncoder) makePalette(groups []timeline.GroupID, most int) {
	slotBits := bits.Len(uint(most)) + 1
	e.slots = append(e.slots[:0], make([]uint16, 1<<slotBits)...)
	e.palette, e.indexes = e.palette[:0], e.indexes[:0]
	for _, group := range groups {
		slot := uint32(group) * 0x9E3779B1 >> (32 - slotBits)
		for e.slots[slot] != 0 && e.palette[e.slots[slot]-1] != group {
			slot = (slot + 1) & (1<<slotBits - 1)
		}
		if e.slots[slot] == 0 {
			e.palette = append(e.palette, group)
			e.slots[slot] = uint16(len(e.palette))
		}
		e.indexes = append(e.indexes, uint64(e.slots[slot]-1))
	}
}

func (c *groupColumn) parse(in *scanner, count int) {
	c.width = in.number(16)
	n := in.number(count)
	if c.width > 0 {
		c.table, c.indexes = in.bytes(4*n), in.bytes(packedSize(count, c.width))
	} else {
		c.table = in.bytes(stretchSize * n)
	}
	if len(c.table) == 0 || c.width == 0 && c.stretchEnd(n-1) != count {
		in.fail()
	}
}

func (c *groupColumn) stretchEnd(i int) int {
	return int(binary.LittleEndian.Uint16(c.table[stretchSize*i:])) + 1
}

func (c *groupColumn) groupAt(offset int) timeline.GroupID {
	return timeline.GroupID(binary.LittleEndian.Uint32(c.table[offset:]))
}

func (c *groupColumn) at(i int) timeline.GroupID {
	if c.width > 0 {
		index := int(bitsAt(c.indexes, uint(i*c.width)) & (1<<c.width - 1))
		return c.groupAt(min(4*index, len(c.table)-4))
	}
	stretch := sort.Search(len(c.table)/stretchSize-1, func(s int) bool { return c.stretchEnd(s) > i })
	return c.groupAt(stretchSize*stretch + 2)
}

func (c *groupColumn) decode(out []timeline.GroupID, count int) []timeline.GroupID {
	out = slices.Grow(out[:0], count)[:count]
	if c.width > 0 {
		for i := range out {
			out[i] = c.at(i)
		}
		return out
	}
	i := 0
	for stretch := range len(c.table) / stretchSize {
		group := c.groupAt(stretchSize*stretch + 2)
		for end := min(c.stretchEnd(stretch), count); i < end; i++ {
			out[i] = group
		}
	}
	return out
}
