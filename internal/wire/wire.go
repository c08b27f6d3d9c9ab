// Package wire packs Arrow arrays for a shuffle between processes.
//
// A runner copies each byte some dozens of times on its way, so size is worth more
// here than in a spill file, and speed more than in a table's. Numbers and string
// lengths lose the bytes that their range leaves unused, and each buffer is then
// compressed on its own. The packed form holds no type and no checksum, and is for
// machines of one byte order.
package wire

import (
	"encoding/binary"
	"errors"
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/tarn-table/tarn/internal/columns"
)

var errDamaged = errors.New("a packed column is damaged")

type form int

const (
	image form = iota // as columns.Encode gives it
	numbers32
	numbers64
	text
)

func formOf(t arrow.DataType) form {
	switch t.ID() {
	case arrow.INT32, arrow.UINT32, arrow.FLOAT32, arrow.DATE32, arrow.TIME32:
		return numbers32
	case arrow.INT64, arrow.UINT64, arrow.FLOAT64, arrow.TIME64, arrow.TIMESTAMP:
		return numbers64
	case arrow.STRING, arrow.BINARY:
		return text
	}
	return image
}

// Pack returns columns, each of which has at least one row, in their packed form.
func Pack(all []arrow.Array) []byte {
	c := coders.Get().(*coder)
	defer coders.Put(c)
	c.out = c.out[:0]
	for _, column := range all {
		c.pack(column)
	}
	return slices.Clone(c.out)
}

func (c *coder) pack(column arrow.Array) {
	data, f := column.Data(), formOf(column.DataType())
	if f == image {
		c.scratch = columns.Encode(c.scratch[:0], column)
		c.compress(c.scratch)
		return
	}
	from, rows := data.Offset(), data.Len()
	var validity []byte
	if column.NullN() > 0 {
		validity = make([]byte, (rows+7)/8)
		bitutil.CopyBitmap(column.NullBitmapBytes(), from, rows, validity, 0)
	}
	c.compress(validity)
	switch values := data.Buffers()[1].Bytes(); f {
	case numbers32:
		packNumbers(c, arrow.GetData[int32](values)[from:from+rows])
	case numbers64:
		packNumbers(c, arrow.GetData[int64](values)[from:from+rows])
	default:
		offsets := arrow.GetData[int32](values)[from : from+rows+1]
		c.lengths = slices.Grow(c.lengths[:0], rows)[:rows]
		for i := range c.lengths {
			c.lengths[i] = offsets[i+1] - offsets[i]
		}
		packNumbers(c, c.lengths)
		if offsets[0] == offsets[rows] {
			c.compress(nil) // there may be no buffer
		} else {
			c.compress(data.Buffers()[2].Bytes()[offsets[0]:offsets[rows]])
		}
	}
}

// packNumbers stores the least value, and each one's excess in as few bytes as all need.
func packNumbers[T int32 | int64](c *coder, values []T) {
	least, most := int64(values[0]), int64(values[0])
	for _, v := range values {
		least, most = min(least, int64(v)), max(most, int64(v))
	}
	width := (bits.Len64(uint64(most-least)) + 7) / 8
	size := width * len(values)
	narrow := slices.Grow(c.scratch[:0], size+8)[:size+8]
	for i, v := range values {
		binary.LittleEndian.PutUint64(narrow[i*width:], uint64(int64(v)-least))
	}
	c.out, c.scratch = binary.LittleEndian.AppendUint64(c.out, uint64(least)), narrow
	c.compress(narrow[:size])
}

// Unpack is the inverse of Pack. The arrays share no memory with packed, whose
// checksum the caller must have verified: the sizes in it are trusted.
func Unpack(packed []byte, types []arrow.DataType, rows int) ([]arrow.Array, error) {
	c := coders.Get().(*coder)
	defer coders.Put(c)
	c.in, c.err = packed, nil
	all := make([]arrow.Array, len(types))
	for i := 0; c.require(rows > 0) && i < len(all); i++ {
		all[i] = c.unpack(types[i], rows)
	}
	c.require(len(c.in) == 0)
	c.in = nil
	return all, c.err
}

func (c *coder) unpack(t arrow.DataType, rows int) arrow.Array {
	f, first := formOf(t), c.expand(nil)
	if f == image {
		column, _, err := columns.Decode(t, first)
		c.require(err == nil && column.Len() == rows)
		return column
	}
	buffers, nulls := []*memory.Buffer{nil}, 0
	if len(first) > 0 && c.require(len(first) == (rows+7)/8) {
		buffers[0], nulls = memory.NewBufferBytes(first), rows-bitutil.CountSetBits(first, 0, rows)
	}
	switch f {
	case numbers32:
		buffers = append(buffers, unpackNumbers(c, make([]int32, rows)))
	case numbers64:
		buffers = append(buffers, unpackNumbers(c, make([]int64, rows)))
	default:
		offsets := make([]int32, rows+1)
		unpackNumbers(c, offsets[1:])
		for i := range rows {
			offsets[i+1] += offsets[i]
		}
		bytes := c.expand(nil)
		c.require(int(offsets[rows]) == len(bytes) && slices.IsSorted(offsets))
		buffers = append(buffers, memory.NewBufferBytes(arrow.GetBytes(offsets)), memory.NewBufferBytes(bytes))
	}
	if c.err != nil {
		return nil
	}
	return array.MakeFromData(array.NewData(t, rows, buffers, nil, nulls, 0))
}

func unpackNumbers[T int32 | int64](c *coder, values []T) *memory.Buffer {
	least := c.take(8)
	c.scratch = c.expand(c.scratch)
	width := len(c.scratch) / len(values)
	if !c.require(width <= 8 && width*len(values) == len(c.scratch)) {
		return nil
	}
	c.scratch = append(c.scratch, make([]byte, 8)...)
	narrow, base, mask := c.scratch, binary.LittleEndian.Uint64(least), uint64(1)<<(8*width)-1
	for i := range values {
		values[i] = T(base + binary.LittleEndian.Uint64(narrow[i*width:])&mask)
	}
	return memory.NewBufferBytes(arrow.GetBytes(values))
}
