package columns

import (
	"bytes"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// Slice returns the rows from from up to to, of an array of any type. It shares
// the column's memory without retaining it, so it needs no Release, and is valid
// only as long as the column is.
func Slice(column arrow.Array, from, to int) arrow.Array {
	return array.MakeFromData(borrow(viewOf(column).slice(from, to)))
}

// borrow wraps the same bytes in buffers that count no references.
func borrow(v view) *array.Data {
	t := v.data.DataType()
	buffers := make([]*memory.Buffer, len(v.data.Buffers()))
	for i, b := range v.data.Buffers() {
		if b != nil {
			buffers[i] = memory.NewBufferBytes(b.Bytes())
		}
	}
	nulls := v.data.NullN()
	if nulls < 0 || v.length != v.data.Len() {
		nulls = v.nullCount()
	}
	if t.ID() == arrow.NULL {
		nulls = v.length
	}
	if dictionary, _ := v.data.Dictionary().(*array.Data); dictionary != nil {
		return array.NewDataWithDictionary(t, v.length, buffers, nulls, v.offset, borrow(whole(dictionary)))
	}
	var children []arrow.ArrayData
	for _, child := range v.data.Children() {
		children = append(children, borrow(whole(child)))
	}
	return array.NewData(t, v.length, buffers, children, nulls, v.offset)
}

// Nulls returns n nulls of type t.
func Nulls(t arrow.DataType, n int) arrow.Array { return array.MakeFromData(nullData(t, n)) }

func nullData(t arrow.DataType, n int) arrow.ArrayData {
	valid := make([]byte, (n+7)/8)
	switch kind, width := layoutOf(t); kind {
	case bitLayout:
		return newData(t, n, n, nil, valid, valid)
	case fixedLayout:
		return newData(t, n, n, nil, valid, make([]byte, n*width))
	case bytesLayout:
		return newData(t, n, n, nil, valid, make([]byte, 4*(n+1)), nil)
	case listLayout:
		return newData(t, n, n, []arrow.ArrayData{nullData(elementType(t), 0)}, valid, make([]byte, 4*(n+1)))
	case structLayout:
		var children []arrow.ArrayData
		for _, field := range t.(*arrow.StructType).Fields() {
			children = append(children, nullData(field.Type, n))
		}
		return newData(t, n, n, children, valid)
	default:
		return array.MakeArrayOfNull(memory.DefaultAllocator, t, n).Data()
	}
}

// RepeatBytes returns n copies of value, which must total less than 2 GiB.
func RepeatBytes(value []byte, n int) *array.Binary {
	offsets := make([]int32, n+1)
	for i := range offsets {
		offsets[i] = int32(i * len(value))
	}
	return array.NewBinaryData(newData(arrow.BinaryTypes.Binary, n, 0, nil, nil, arrow.GetBytes(offsets), bytes.Repeat(value, n)))
}

// Size returns the bytes of the rows in view, without reading them; 0 for nil.
// For a type that is not canonical it counts whole buffers.
func Size(column arrow.Array) int64 { return viewOf(column).size() }

func (v view) size() (size int64) {
	if v.length == 0 {
		return 0
	}
	n, t := int64(v.length), v.data.DataType()
	if len(v.validity()) > 0 {
		size = (n + 7) / 8
	}
	switch kind, width := layoutOf(t); kind {
	case bitLayout:
		return size + (n+7)/8
	case fixedLayout:
		return size + n*int64(width)
	case bytesLayout:
		return size + 4*n + int64(len(v.bytes()))
	case listLayout:
		return size + 4*n + v.elements().size()
	case structLayout:
		for i := range v.data.Children() {
			size += v.field(i).size()
		}
		return size
	default:
		return int64(v.data.SizeInBytes())
	}
}
