package columns

import (
	"encoding/binary"
	"errors"
	"slices"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
)

// Encode appends a raw image of the rows in view, for spill files. The image is
// a row count and a null count of 4 bytes each, then the array's buffers, each
// padded to 8 bytes, then the images of its children. It holds no type, and is
// in the machine's byte order.
func Encode(dst []byte, column arrow.Array) []byte {
	return viewOf(column).encode(slices.Grow(dst, int(Size(column))+40))
}

func (v view) encode(dst []byte) []byte {
	nulls := v.nullCount()
	dst = binary.NativeEndian.AppendUint32(dst, uint32(v.length))
	dst = binary.NativeEndian.AppendUint32(dst, uint32(nulls))
	if nulls > 0 {
		dst = v.appendBits(dst, v.validity())
	}
	switch kind, width := layoutOf(v.data.DataType()); kind {
	case bitLayout:
		dst = v.appendBits(dst, v.buffer(1))
	case fixedLayout:
		dst = appendPadded(dst, v.fixed(width))
	case bytesLayout:
		dst = appendPadded(v.appendOffsets(dst), v.bytes())
	case listLayout:
		dst = v.elements().encode(v.appendOffsets(dst))
	case structLayout:
		for i := range v.data.Children() {
			dst = v.field(i).encode(dst)
		}
	}
	return dst
}

func appendPadded(dst, buffer []byte) []byte {
	return append(append(dst, buffer...), make([]byte, -len(buffer)&7)...)
}

func (v view) appendBits(dst, bits []byte) []byte {
	all := Plan{length: v.length, runs: []run{{length: int32(v.length)}}}
	return appendPadded(dst, all.gatherBits([]bitSource{{bits: bits, offset: v.offset}}))
}

func (v view) appendOffsets(dst []byte) []byte {
	offsets := v.offsets()
	if offsets[0] != 0 {
		offsets = slices.Clone(offsets)
		addTo(offsets, offsets, -offsets[0])
	}
	return appendPadded(dst, arrow.GetBytes(offsets))
}

var errBadImage = errors.New("the lengths in a column image do not agree")

// Decode rebuilds the array whose image begins data, and returns what follows
// the image. The array shares data's memory if that is aligned to 8 bytes.
func Decode(t arrow.DataType, data []byte) (column arrow.Array, rest []byte, err error) {
	d := decoder{rest: data}
	if uintptr(unsafe.Pointer(unsafe.SliceData(data)))%8 != 0 {
		d.rest = arrow.GetBytes(make([]uint64, len(data)/8))
		copy(d.rest, data)
	}
	size := len(d.rest)
	decoded := d.array(t)
	if d.err != nil {
		return nil, nil, d.err
	}
	return array.MakeFromData(decoded), data[size-len(d.rest):], nil
}

// A decoder's results mean nothing once err is set.
type decoder struct {
	rest []byte
	err  error
}

func (d *decoder) require(ok bool) bool {
	if !ok && d.err == nil {
		d.err = errBadImage
	}
	return d.err == nil
}

func (d *decoder) buffer(size int64) []byte {
	padded := (size + 7) &^ 7
	if !d.require(padded <= int64(len(d.rest))) {
		return nil
	}
	buffer := d.rest[:size:size]
	d.rest = d.rest[padded:]
	return buffer
}

func (d *decoder) offsets(n int64) (buffer []byte, end int64) {
	buffer = d.buffer(4 * (n + 1))
	offsets := arrow.GetData[int32](buffer)
	if d.err != nil || !d.require(offsets[0] == 0 && slices.IsSorted(offsets)) {
		return nil, 0
	}
	return buffer, int64(offsets[n])
}

func (d *decoder) children(fields []arrow.Field, length int64) []arrow.ArrayData {
	children := make([]arrow.ArrayData, len(fields))
	for i, field := range fields {
		children[i] = d.array(field.Type)
		if d.err != nil || !d.require(int64(children[i].Len()) == length) {
			return nil
		}
	}
	return children
}

func (d *decoder) array(t arrow.DataType) arrow.ArrayData {
	header := arrow.GetData[int32](d.buffer(8))
	if d.err != nil || !d.require(0 <= header[1] && header[1] <= header[0]) {
		return nil
	}
	n, nulls := int64(header[0]), int(header[1])
	buffers := make([][]byte, 1, 3)
	if nulls > 0 {
		buffers[0] = d.buffer((n + 7) / 8)
		if d.err != nil || !d.require(bitutil.CountSetBits(buffers[0], 0, int(n)) == int(n)-nulls) {
			return nil
		}
	}
	var children []arrow.ArrayData
	switch kind, width := layoutOf(t); kind {
	case bitLayout:
		buffers = append(buffers, d.buffer((n+7)/8))
	case fixedLayout:
		buffers = append(buffers, d.buffer(n*int64(width)))
	case bytesLayout:
		offsets, end := d.offsets(n)
		buffers = append(buffers, offsets, d.buffer(end))
	case listLayout:
		offsets, end := d.offsets(n)
		buffers = append(buffers, offsets)
		children = d.children(t.(arrow.NestedType).Fields(), end)
		if d.err == nil && t.ID() == arrow.MAP {
			d.require(children[0].NullN() == 0 && children[0].Children()[0].NullN() == 0)
		}
	case structLayout:
		children = d.children(t.(arrow.NestedType).Fields(), n)
	default:
		d.err = errUnsupported(t)
	}
	return newData(t, int(n), nulls, children, buffers...)
}
