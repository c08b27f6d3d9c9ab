package parquetio

import (
	"encoding/binary"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/parquet-go/parquet-go/format"
)

// values holds a leaf's values, without nulls, in their physical type.
type values struct {
	n    int
	data []byte
	// offsets delimits strings in data. The writer also sets it for fixed binary.
	offsets []int32
}

func (v *values) at(i int) []byte { return v.data[v.offsets[i]:v.offsets[i+1]] }

func convertAll[To, From int8 | int16 | int32 | uint8 | uint16](dst []To, src []From) []To {
	for i, v := range src {
		dst[i] = To(v)
	}
	return dst
}

// toPhysical converts narrow integers and decimals, and reports whether they fit.
func (l *leaf) toPhysical(dst, src []byte) bool {
	switch l.field.Type.ID() {
	case arrow.INT8:
		convertAll(as[int32](dst), as[int8](src))
	case arrow.INT16:
		convertAll(as[int32](dst), as[int16](src))
	case arrow.UINT8:
		convertAll(as[int32](dst), src)
	case arrow.UINT16:
		convertAll(as[int32](dst), as[uint16](src))
	default:
		for i, v := range as[decimal128.Num](src) {
			if out := dst[i*l.width:][:l.width]; l.putDecimal(out, v) != v {
				return false
			}
		}
	}
	return true
}

// putDecimal returns the value that out then holds.
func (p physical) putDecimal(out []byte, v decimal128.Num) decimal128.Num {
	switch p.kind {
	case format.Int32:
		binary.LittleEndian.PutUint32(out, uint32(v.LowBits()))
	case format.Int64:
		binary.LittleEndian.PutUint64(out, v.LowBits())
	default:
		binary.BigEndian.PutUint64(out, uint64(v.HighBits())<<(128-8*len(out)))
		binary.BigEndian.PutUint64(out[len(out)-8:], v.LowBits())
	}
	return p.decimal(out)
}

func (p physical) decimal(b []byte) decimal128.Num {
	switch p.kind {
	case format.Int32:
		return decimal128.FromI64(int64(int32(binary.LittleEndian.Uint32(b))))
	case format.Int64:
		return decimal128.FromI64(int64(binary.LittleEndian.Uint64(b)))
	}
	return decimal128.New(int64(binary.BigEndian.Uint64(b))>>(128-8*len(b)), binary.BigEndian.Uint64(b[len(b)-8:]))
}

// fromPhysical returns Arrow's buffer for values: a new one if the leaf is
// converted, and otherwise their own.
func (l *leaf) fromPhysical(v values) []byte {
	if !l.converted {
		return v.data
	}
	switch l.field.Type.ID() {
	case arrow.BOOL:
		return appendBits(nil, v.data)
	case arrow.INT8, arrow.UINT8:
		return convertAll(allocate(nil, v.n)[:v.n], as[int32](v.data))
	case arrow.INT16, arrow.UINT16:
		return bytesOf(convertAll(as[uint16](allocate(nil, 2*v.n)[:2*v.n]), as[int32](v.data)))
	}
	out := as[decimal128.Num](allocate(nil, 16*v.n)[:16*v.n])
	for i := range out {
		out[i] = l.decimal(v.data[i*l.width:][:l.width])
	}
	return bytesOf(out)
}

// arrayData wraps values that have a slot for every null.
func (l *leaf) arrayData(v values, validity *memory.Buffer, nulls int) *array.Data {
	buffers := append(make([]*memory.Buffer, 0, 3), validity)
	if l.kind == format.ByteArray {
		buffers = append(buffers, memory.NewBufferBytes(bytesOf(v.offsets)))
	}
	data := l.fromPhysical(v)
	buffers = append(buffers, memory.NewBufferBytes(data[:len(data):len(data)]))
	return array.NewData(l.field.Type, v.n, buffers, nil, nulls, 0)
}
