package keys

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

const (
	signBit = 1 << 63
	// nanWord stands for every NaN: the encoding of the usual quiet one.
	nanWord = 0xFFF8 << 48
)

var errBadValue = errors.New("bytes do not encode a value of the column's type")

type integer interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
}

// Values encodes one column so that bytes.Compare orders as the values do. The
// entry of a null slot is arbitrary. Widening a column's type changes no entry,
// and strings and binary values share the column's memory.
func Values(column arrow.Array) (List, error) {
	data := column.Data()
	t := storageType(data.DataType())
	width, err := encodedWidth(t)
	if err != nil || data.Len() == 0 {
		return List{Width: width}, err
	}
	switch t.ID() {
	case arrow.BOOL:
		return encodeBools(array.NewBooleanData(data)), nil
	case arrow.INT8:
		return encodeIntegers(arrow.GetValues[int8](data, 1), signBit), nil
	case arrow.INT16:
		return encodeIntegers(arrow.GetValues[int16](data, 1), signBit), nil
	case arrow.INT32, arrow.DATE32, arrow.TIME32:
		return encodeIntegers(arrow.GetValues[int32](data, 1), signBit), nil
	case arrow.INT64, arrow.TIME64, arrow.TIMESTAMP:
		return encodeIntegers(arrow.GetValues[int64](data, 1), signBit), nil
	case arrow.UINT8:
		return encodeIntegers(arrow.GetValues[uint8](data, 1), signBit), nil
	case arrow.UINT16:
		return encodeIntegers(arrow.GetValues[uint16](data, 1), signBit), nil
	case arrow.UINT32:
		return encodeIntegers(arrow.GetValues[uint32](data, 1), signBit), nil
	case arrow.UINT64:
		return encodeIntegers(arrow.GetValues[uint64](data, 1), 0), nil
	case arrow.FLOAT32:
		return encodeFloats(arrow.GetValues[float32](data, 1)), nil
	case arrow.FLOAT64:
		return encodeFloats(arrow.GetValues[float64](data, 1)), nil
	case arrow.DECIMAL128:
		return encodeDecimals(arrow.GetValues[decimal128.Num](data, 1)), nil
	case arrow.FIXED_SIZE_BINARY:
		from, to := data.Offset()*width, (data.Offset()+data.Len())*width
		return List{Data: data.Buffers()[1].Bytes()[from:to], Width: width}, nil
	default:
		l := List{Offsets: arrow.GetOffsets[int32](data, 1)}
		if bytes := data.Buffers()[2]; bytes != nil {
			l.Data = bytes.Bytes()
		}
		return l, nil
	}
}

func storageType(t arrow.DataType) arrow.DataType {
	if extension, ok := t.(arrow.ExtensionType); ok {
		return extension.StorageType()
	}
	return t
}

// encodedWidth returns the length of a type's encoding, or 0 if it varies.
func encodedWidth(t arrow.DataType) (int, error) {
	switch t = storageType(t); t.ID() {
	case arrow.BOOL:
		return 1, nil
	case arrow.INT8, arrow.INT16, arrow.INT32, arrow.INT64,
		arrow.UINT8, arrow.UINT16, arrow.UINT32, arrow.UINT64,
		arrow.FLOAT32, arrow.FLOAT64,
		arrow.DATE32, arrow.TIME32, arrow.TIME64, arrow.TIMESTAMP:
		return 8, nil
	case arrow.DECIMAL128:
		return 16, nil
	case arrow.STRING, arrow.BINARY:
		return 0, nil
	case arrow.FIXED_SIZE_BINARY:
		if width := t.(*arrow.FixedSizeBinaryType).ByteWidth; width > 0 {
			return width, nil
		}
	}
	return 0, fmt.Errorf("values of type %s have no order", t)
}

func encodeBools(column *array.Boolean) List {
	defer column.Release()
	out := make([]byte, column.Len())
	for i := range out {
		if column.Value(i) {
			out[i] = 1
		}
	}
	return List{Data: out, Width: 1}
}

func encodeIntegers[T integer](values []T, flip uint64) List {
	out := make([]byte, 8*len(values))
	for i, v := range values {
		binary.BigEndian.PutUint64(out[8*i:], uint64(v)^flip)
	}
	return List{Data: out, Width: 8}
}

func encodeFloats[T float32 | float64](values []T) List {
	out := make([]byte, 8*len(values))
	for i, v := range values {
		binary.BigEndian.PutUint64(out[8*i:], floatWord(float64(v)))
	}
	return List{Data: out, Width: 8}
}

func floatWord(v float64) uint64 {
	switch {
	case v == 0:
		return signBit
	case math.IsNaN(v):
		return nanWord
	}
	word := math.Float64bits(v)
	return word ^ (uint64(int64(word)>>63) | signBit)
}

func encodeDecimals(values []decimal128.Num) List {
	out := make([]byte, 16*len(values))
	for i, v := range values {
		binary.BigEndian.PutUint64(out[16*i:], uint64(v.HighBits())^signBit)
		binary.BigEndian.PutUint64(out[16*i+8:], v.LowBits())
	}
	return List{Data: out, Width: 16}
}

// FromValues is the inverse of Values. It copies, and is meant for small lists.
func FromValues(t arrow.DataType, l List) (arrow.Array, error) {
	width, err := encodedWidth(t)
	if err != nil {
		return nil, err
	}
	var flat List
	for i := range l.Len() {
		if width > 0 && len(l.At(i)) != width {
			return nil, fmt.Errorf("decode %s: %w", t, errBadValue)
		}
		flat.Append(l.At(i))
	}
	buffers := []*memory.Buffer{nil}
	if width == 0 {
		if l.Len() == 0 {
			flat.Offsets = []int32{0}
		}
		buffers = append(buffers, memory.NewBufferBytes(arrow.GetBytes(flat.Offsets)))
	}
	values, ok := decodeValues(storageType(t).ID(), flat.Data)
	if !ok {
		return nil, fmt.Errorf("decode %s: %w", t, errBadValue)
	}
	buffers = append(buffers, memory.NewBufferBytes(values))
	return array.MakeFromData(array.NewData(t, l.Len(), buffers, nil, 0, 0)), nil
}

// decodeValues turns encoded values, end to end, into an Arrow value buffer.
func decodeValues(id arrow.Type, data []byte) ([]byte, bool) {
	switch id {
	case arrow.BOOL:
		return decodeBools(data)
	case arrow.INT8:
		return decodeIntegers[int8](data, signBit)
	case arrow.INT16:
		return decodeIntegers[int16](data, signBit)
	case arrow.INT32, arrow.DATE32, arrow.TIME32:
		return decodeIntegers[int32](data, signBit)
	case arrow.INT64, arrow.TIME64, arrow.TIMESTAMP:
		return decodeIntegers[int64](data, signBit)
	case arrow.UINT8:
		return decodeIntegers[uint8](data, signBit)
	case arrow.UINT16:
		return decodeIntegers[uint16](data, signBit)
	case arrow.UINT32:
		return decodeIntegers[uint32](data, signBit)
	case arrow.UINT64:
		return decodeIntegers[uint64](data, 0)
	case arrow.FLOAT32:
		return decodeFloats[float32](data)
	case arrow.FLOAT64:
		return decodeFloats[float64](data)
	case arrow.DECIMAL128:
		return decodeDecimals(data), true
	default:
		return data, true
	}
}

func decodeBools(data []byte) ([]byte, bool) {
	out := make([]byte, (len(data)+7)/8)
	for i, b := range data {
		if b > 1 {
			return nil, false
		}
		out[i/8] |= b << (i % 8)
	}
	return out, true
}

func decodeIntegers[T integer](data []byte, flip uint64) ([]byte, bool) {
	out := make([]T, len(data)/8)
	for i := range out {
		word := binary.BigEndian.Uint64(data[8*i:]) ^ flip
		if out[i] = T(word); uint64(out[i]) != word {
			return nil, false
		}
	}
	return arrow.GetBytes(out), true
}

func decodeFloats[T float32 | float64](data []byte) ([]byte, bool) {
	out := make([]T, len(data)/8)
	for i := range out {
		word := binary.BigEndian.Uint64(data[8*i:])
		out[i] = T(math.Float64frombits(word ^ (uint64(int64(^word)>>63) | signBit)))
		if floatWord(float64(out[i])) != word {
			return nil, false
		}
	}
	return arrow.GetBytes(out), true
}

func decodeDecimals(data []byte) []byte {
	out := make([]decimal128.Num, len(data)/16)
	for i := range out {
		high := binary.BigEndian.Uint64(data[16*i:]) ^ signBit
		out[i] = decimal128.New(int64(high), binary.BigEndian.Uint64(data[16*i+8:]))
	}
	return arrow.GetBytes(out)
}
