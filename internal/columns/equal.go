package columns

import (
	"bytes"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
)

// Equal reports whether row i of a equals row j of b, which has the same type.
// Null equals null, floats compare by their bits, and maps entry by entry, in
// order. It does not allocate.
func Equal(a arrow.Array, i int, b arrow.Array, j int) bool {
	switch a := a.(type) {
	case *array.String:
		if b, ok := b.(*array.String); ok && a.IsValid(i) && b.IsValid(j) {
			return a.Value(i) == b.Value(j)
		}
	case *array.Int64:
		if b, ok := b.(*array.Int64); ok && a.IsValid(i) && b.IsValid(j) {
			return a.Value(i) == b.Value(j)
		}
	}
	return equalRows(viewOf(a), i, viewOf(b), j)
}

func equalRows(a view, i int, b view, j int) bool {
	if aNull, bNull := a.isNull(i), b.isNull(j); aNull || bNull {
		return aNull == bNull
	}
	a, b = a.slice(i, i+1), b.slice(j, j+1)
	switch kind, width := layoutOf(a.data.DataType()); kind {
	case bitLayout:
		return bitutil.BitIsSet(a.buffer(1), a.offset) == bitutil.BitIsSet(b.buffer(1), b.offset)
	case fixedLayout:
		return bytes.Equal(a.fixed(width), b.fixed(width))
	case bytesLayout:
		return bytes.Equal(a.bytes(), b.bytes())
	case listLayout:
		a, b = a.elements(), b.elements()
		equal := a.length == b.length
		for k := 0; equal && k < a.length; k++ {
			equal = equalRows(a, k, b, k)
		}
		return equal
	case structLayout:
		for k := range a.data.Children() {
			if !equalRows(a.field(k), 0, b.field(k), 0) {
				return false
			}
		}
		return true
	default:
		return false
	}
}
