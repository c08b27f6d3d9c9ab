// Package columns rearranges Arrow arrays of Tarn's canonical types: it gathers,
// joins, slices, compares and spills them.
//
// Everything works on raw buffers. No function changes a reference count of its
// input, and results live in garbage-collected memory of their own unless their
// documentation says that they share it.
package columns

import (
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// maxSize bounds bytes and elements alike, since Arrow's offsets have 32 bits.
const maxSize = math.MaxInt32

// A layout is how a type lies in memory, which is all that the kernels care for.
type layout int

const (
	otherLayout layout = iota
	bitLayout
	fixedLayout
	bytesLayout
	listLayout // maps too: they are lists of structs
	structLayout
)

// layoutOf also returns the bytes of one value, for fixedLayout.
func layoutOf(t arrow.DataType) (layout, int) {
	switch t.ID() {
	case arrow.BOOL:
		return bitLayout, 0
	case arrow.STRING, arrow.BINARY:
		return bytesLayout, 0
	case arrow.LIST, arrow.MAP:
		return listLayout, 0
	case arrow.STRUCT:
		return structLayout, 0
	case arrow.DICTIONARY:
		return otherLayout, 0
	case arrow.EXTENSION:
		if kind, width := layoutOf(t.(arrow.ExtensionType).StorageType()); kind == fixedLayout {
			return kind, width
		}
	default:
		if fixed, ok := t.(arrow.FixedWidthDataType); ok {
			return fixedLayout, fixed.BitWidth() / 8
		}
	}
	return otherLayout, 0
}

func elementType(list arrow.DataType) arrow.DataType { return list.(arrow.ListLikeType).Elem() }

// A view is a range of an array's rows. Unlike an Arrow slice it allocates and
// retains nothing. The zero view stands for any number of nulls.
type view struct {
	data   arrow.ArrayData
	offset int // into the buffers, so it includes data.Offset()
	length int
}

func viewOf(column arrow.Array) view {
	if column == nil {
		return view{}
	}
	return whole(column.Data())
}

func whole(data arrow.ArrayData) view { return view{data, data.Offset(), data.Len()} }

func (v view) slice(from, to int) view { return view{v.data, v.offset + from, to - from} }

func (v view) buffer(i int) []byte {
	if v.data == nil {
		return nil
	}
	if buffers := v.data.Buffers(); i < len(buffers) && buffers[i] != nil {
		return buffers[i].Bytes()
	}
	return nil
}

// validity is empty if no row is null. It avoids Array.NullN, which caches its
// answer without a lock.
func (v view) validity() []byte {
	if v.data == nil || v.data.NullN() == 0 {
		return nil
	}
	return v.buffer(0)
}

func (v view) isNull(row int) bool {
	bits := v.validity()
	return len(bits) > 0 && bitutil.BitIsNotSet(bits, v.offset+row)
}

func (v view) nullCount() int {
	if bits := v.validity(); len(bits) > 0 {
		return v.length - bitutil.CountSetBits(bits, v.offset, v.length)
	}
	return 0
}

func (v view) fixed(width int) []byte {
	if v.length == 0 {
		return nil
	}
	return v.buffer(1)[v.offset*width : (v.offset+v.length)*width]
}

var noOffsets = []int32{0}

// offsets has one entry more than the view has rows.
func (v view) offsets() []int32 {
	if v.length == 0 {
		return noOffsets
	}
	return arrow.GetData[int32](v.buffer(1))[v.offset : v.offset+v.length+1]
}

// span is the range of bytes or elements that the rows cover.
func (v view) span() (from, to int) {
	offsets := v.offsets()
	return int(offsets[0]), int(offsets[v.length])
}

func (v view) bytes() []byte {
	from, to := v.span()
	return v.buffer(2)[from:to]
}

// allElements is what a list's offsets point into.
func (v view) allElements() view {
	if v.data == nil {
		return view{}
	}
	return whole(v.data.Children()[0])
}

func (v view) elements() view { return v.allElements().slice(v.span()) }

func (v view) field(i int) view {
	if v.data == nil {
		return view{}
	}
	return whole(v.data.Children()[i]).slice(v.offset, v.offset+v.length)
}

// newData wraps Go memory. The first buffer is the validity bitmap.
func newData(t arrow.DataType, length, nulls int, children []arrow.ArrayData, buffers ...[]byte) *array.Data {
	wrapped := make([]*memory.Buffer, len(buffers))
	for i, b := range buffers {
		if i > 0 || nulls > 0 {
			wrapped[i] = memory.NewBufferBytes(b)
		}
	}
	return array.NewData(t, length, wrapped, children, nulls, 0)
}
