package structs

import (
	"fmt"
	"reflect"
	"time"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/google/uuid"

	"github.com/tarn-table/tarn/internal/schema"
)

type integer interface {
	int | int8 | int16 | int32 | int64 | uint | uint8 | uint16 | uint32 | uint64
}

// nullBits tests the rows of a column from some row on.
type nullBits struct {
	valid []byte
	first int
}

func nullsOf(column arrow.Array, start int) nullBits {
	if column.NullN() == 0 {
		return nullBits{}
	}
	return nullBits{column.NullBitmapBytes(), column.Data().Offset() + start}
}

func (n nullBits) at(i int) bool {
	return n.valid != nil && n.valid[(n.first+i)>>3]&(1<<((n.first+i)&7)) == 0
}

// valuesOf views n values of a column's second buffer.
func valuesOf[V any](column arrow.Array, start, n int) []V {
	var v V
	raw := column.Data().Buffers()[1].Bytes()
	all := unsafe.Slice((*V)(unsafe.Pointer(unsafe.SliceData(raw))), len(raw)/int(unsafe.Sizeof(v)))
	return all[column.Data().Offset()+start:][:n]
}

// scalarDecoder returns nil if the Go type cannot hold the column's.
func scalarDecoder(s *shape, t arrow.DataType, path string) decoder {
	switch t := t.(type) {
	case *arrow.BooleanType:
		if s.kind == kindBool {
			return decodeBools
		}
	case *arrow.StringType, *arrow.BinaryType:
		if s.kind == kindString || s.kind == kindBytes {
			return bytesDecoder(s.kind == kindBytes)
		}
	case *arrow.Decimal128Type:
		if s.kind == kindString {
			return decimalDecoder(int(t.Scale))
		}
	case *arrow.Date32Type:
		if s.kind == kindTime {
			return mapping(func(days int32) time.Time { return time.Unix(int64(days)*secondsPerDay, 0).UTC() })
		}
	case *arrow.TimestampType:
		if s.kind == kindTime {
			return mapping(func(ticks arrow.Timestamp) time.Time { return ticks.ToTime(t.Unit) })
		}
	case *arrow.Time32Type:
		if s.kind == kindDuration {
			return mapping(func(ticks int32) time.Duration { return time.Duration(ticks) * t.Unit.Multiplier() })
		}
	case *arrow.Time64Type:
		if s.kind == kindDuration {
			return mapping(func(ticks time.Duration) time.Duration { return ticks * t.Unit.Multiplier() })
		}
	}
	switch width := fixedWidth(t); {
	case s.kind == kindString && isUUID(t):
		return mapping(uuid.UUID.String)
	case s.kind == kindBytes && width > 0, s.kind == kindByteArray && width == s.goType.Len():
		return fixedDecoder(width, s.kind == kindBytes)
	case s.kind == kindNumber, s.kind == kindDuration:
		return numberDecoder(s.goType, t, path)
	}
	return nil
}

func mapping[V, G any](convert func(V) G) decoder {
	return func(column arrow.Array, start int, slots []unsafe.Pointer, offset uintptr) *misfit {
		nulls := nullsOf(column, start)
		for i, v := range valuesOf[V](column, start, len(slots)) {
			if p := slots[i]; p != nil && !nulls.at(i) {
				*(*G)(unsafe.Add(p, offset)) = convert(v)
			}
		}
		return nil
	}
}

func decodeBools(column arrow.Array, start int, slots []unsafe.Pointer, offset uintptr) *misfit {
	nulls, values := nullsOf(column, start), column.(*array.Boolean)
	for i, p := range slots {
		if p != nil && !nulls.at(i) {
			*(*bool)(unsafe.Add(p, offset)) = values.Value(start + i)
		}
	}
	return nil
}

// decimalDecoder writes the texts of a block end to end, and hands out parts of that.
func decimalDecoder(scale int) decoder {
	return func(column arrow.Array, start int, slots []unsafe.Pointer, offset uintptr) *misfit {
		nulls, block := nullsOf(column, start), make([]byte, 0, 8*len(slots))
		for i, v := range valuesOf[decimal128.Num](column, start, len(slots)) {
			if p := slots[i]; p != nil && !nulls.at(i) {
				from := len(block)
				block = schema.AppendDecimal(block, v, scale)
				*(*string)(unsafe.Add(p, offset)) = unsafe.String(&block[from], len(block)-from)
			}
		}
		return nil
	}
}

// bytesDecoder copies the bytes of a block once, and hands out parts of the copy.
func bytesDecoder(asSlices bool) decoder {
	return func(column arrow.Array, start int, slots []unsafe.Pointer, offset uintptr) *misfit {
		nulls, offsets := nullsOf(column, start), offsetsOf(column, start, len(slots))
		first, block := offsets[0], []byte{}
		if last := offsets[len(slots)]; last > first {
			block = append(block, column.Data().Buffers()[2].Bytes()[first:last]...)
		}
		text := unsafe.String(unsafe.SliceData(block), len(block))
		for i, p := range slots {
			switch from, to := offsets[i]-first, offsets[i+1]-first; {
			case p == nil || nulls.at(i):
			case asSlices:
				*(*[]byte)(unsafe.Add(p, offset)) = block[from:to:to]
			default:
				*(*string)(unsafe.Add(p, offset)) = text[from:to]
			}
		}
		return nil
	}
}

func fixedDecoder(width int, asSlices bool) decoder {
	return func(column arrow.Array, start int, slots []unsafe.Pointer, offset uintptr) *misfit {
		nulls := nullsOf(column, start)
		block := column.Data().Buffers()[1].Bytes()[(column.Data().Offset()+start)*width:][:len(slots)*width]
		if asSlices {
			block = append([]byte{}, block...)
		}
		for i, p := range slots {
			switch value := block[i*width:][:width:width]; {
			case p == nil || nulls.at(i):
			case asSlices:
				*(*[]byte)(unsafe.Add(p, offset)) = value
			default:
				copy(unsafe.Slice((*byte)(unsafe.Add(p, offset)), width), value)
			}
		}
		return nil
	}
}

func numberDecoder(goType reflect.Type, t arrow.DataType, path string) decoder {
	switch t.ID() {
	case arrow.INT8:
		return integerDecoder[int8](goType, path)
	case arrow.INT16:
		return integerDecoder[int16](goType, path)
	case arrow.INT32:
		return integerDecoder[int32](goType, path)
	case arrow.INT64:
		return integerDecoder[int64](goType, path)
	case arrow.UINT8:
		return integerDecoder[uint8](goType, path)
	case arrow.UINT16:
		return integerDecoder[uint16](goType, path)
	case arrow.UINT32:
		return integerDecoder[uint32](goType, path)
	case arrow.UINT64:
		return integerDecoder[uint64](goType, path)
	case arrow.FLOAT32:
		return floatDecoder[float32](goType, path)
	case arrow.FLOAT64:
		return floatDecoder[float64](goType, path)
	}
	return nil
}

func floatDecoder[V float32 | float64](goType reflect.Type, path string) decoder {
	switch goType.Kind() {
	case reflect.Float32:
		return casting[V, float32](goType, path)
	case reflect.Float64:
		return casting[V, float64](goType, path)
	}
	return nil
}

func integerDecoder[V integer](goType reflect.Type, path string) decoder {
	switch goType.Kind() {
	case reflect.Int:
		return casting[V, int](goType, path)
	case reflect.Int8:
		return casting[V, int8](goType, path)
	case reflect.Int16:
		return casting[V, int16](goType, path)
	case reflect.Int32:
		return casting[V, int32](goType, path)
	case reflect.Int64:
		return casting[V, int64](goType, path)
	case reflect.Uint:
		return casting[V, uint](goType, path)
	case reflect.Uint8:
		return casting[V, uint8](goType, path)
	case reflect.Uint16:
		return casting[V, uint16](goType, path)
	case reflect.Uint32:
		return casting[V, uint32](goType, path)
	case reflect.Uint64:
		return casting[V, uint64](goType, path)
	}
	return nil
}

// casting stores each V as a G, if that keeps its value.
func casting[V, G integer | float32 | float64](goType reflect.Type, path string) decoder {
	return func(column arrow.Array, start int, slots []unsafe.Pointer, offset uintptr) *misfit {
		nulls := nullsOf(column, start)
		for i, v := range valuesOf[V](column, start, len(slots)) {
			if p := slots[i]; p != nil && !nulls.at(i) {
				g := G(v)
				if isNumber := v <= 0 || v > 0; (V(g) != v || (g < 0) != (v < 0)) && isNumber {
					return &misfit{i, path, fmt.Errorf("%v does not fit Go type %s", v, goType)}
				}
				*(*G)(unsafe.Add(p, offset)) = g
			}
		}
		return nil
	}
}
