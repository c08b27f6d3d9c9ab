package schema

import (
	"math"
	"math/bits"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/decimal256"
)

type integer interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
}

// numbers returns the value buffer of an integer, float or decimal column.
func (s source) numbers(to arrow.DataType) []byte {
	from := s.array.DataType()
	if from.ID() == to.ID() && to.ID() != arrow.DECIMAL128 {
		return s.fixed()
	}
	switch from.ID() {
	case arrow.INT8:
		return fromIntegers[int8](s, to)
	case arrow.INT16:
		return fromIntegers[int16](s, to)
	case arrow.INT32, arrow.DECIMAL32:
		return fromIntegers[int32](s, to)
	case arrow.INT64, arrow.DECIMAL64:
		return fromIntegers[int64](s, to)
	case arrow.UINT8:
		return fromIntegers[uint8](s, to)
	case arrow.UINT16:
		return fromIntegers[uint16](s, to)
	case arrow.UINT32:
		return fromIntegers[uint32](s, to)
	case arrow.UINT64:
		return fromIntegers[uint64](s, to)
	case arrow.FLOAT16:
		if to.ID() == arrow.FLOAT32 {
			return fromHalves[float32](s)
		}
		return fromHalves[float64](s)
	case arrow.FLOAT32:
		return castFloats[float32, float64](s, to)
	case arrow.FLOAT64:
		return castFloats[float64, float32](s, to)
	case arrow.DECIMAL128:
		return s.fromDecimal128(to)
	default:
		return toDecimals(s, to, slots[decimal256.Num](s), func(n decimal256.Num) wide { return n.Array() })
	}
}

func fromIntegers[F integer](s source, to arrow.DataType) []byte {
	switch to.ID() {
	case arrow.INT8:
		return castIntegers[F, int8](s, to)
	case arrow.INT16:
		return castIntegers[F, int16](s, to)
	case arrow.INT32:
		return castIntegers[F, int32](s, to)
	case arrow.INT64:
		return castIntegers[F, int64](s, to)
	case arrow.UINT8:
		return castIntegers[F, uint8](s, to)
	case arrow.UINT16:
		return castIntegers[F, uint16](s, to)
	case arrow.UINT32:
		return castIntegers[F, uint32](s, to)
	case arrow.UINT64:
		return castIntegers[F, uint64](s, to)
	case arrow.FLOAT32:
		return integersToFloats[F, float32](s, to, 24)
	case arrow.FLOAT64:
		return integersToFloats[F, float64](s, to, 53)
	default:
		return toDecimals(s, to, slots[F](s), func(v F) wide {
			if v < 0 {
				return wideOf(decimal128.FromI64(int64(v)))
			}
			return wide{uint64(v)}
		})
	}
}

func castIntegers[F, T integer](s source, to arrow.DataType) []byte {
	values, reason := slots[F](s), inexact(to)
	out := make([]T, len(values))
	for i, v := range values {
		if out[i] = T(v); F(T(v)) != v || (v < 0) != (T(v) < 0) {
			s.reject(i, reason)
		}
	}
	return arrow.GetBytes(out)
}

// integersToFloats counts bits, since casting back is undefined past the integer's range.
func integersToFloats[F integer, T float32 | float64](s source, to arrow.DataType, mantissa int) []byte {
	values, reason := slots[F](s), inexact(to)
	out := make([]T, len(values))
	for i, v := range values {
		magnitude := uint64(v)
		if v < 0 {
			magnitude = -magnitude
		}
		if out[i] = T(v); bits.Len64(magnitude)-bits.TrailingZeros64(magnitude) > mantissa {
			s.reject(i, reason)
		}
	}
	return arrow.GetBytes(out)
}

func castFloats[F, T float32 | float64](s source, to arrow.DataType) []byte {
	values, reason := slots[F](s), inexact(to)
	out := make([]T, len(values))
	for i, v := range values {
		if out[i] = T(v); F(out[i]) != v && !math.IsNaN(float64(v)) {
			s.reject(i, reason)
		}
	}
	return arrow.GetBytes(out)
}

func fromHalves[T float32 | float64](s source) []byte {
	values := slots[uint16](s)
	out := make([]T, len(values))
	for i, v := range values {
		out[i] = T(halfToFloat(v))
	}
	return arrow.GetBytes(out)
}

// halfToFloat stands in for Arrow's float16.Num.Float32, which misreads subnormal values.
func halfToFloat(half uint16) float32 {
	sign, rest := uint32(half>>15)<<31, uint32(half&0x7FFF)<<13
	if half&0x7C00 == 0x7C00 {
		return math.Float32frombits(sign | 0x7F800000 | rest)
	}
	return math.Float32frombits(sign|rest) * 0x1p112
}

func scaleOf(t arrow.DataType) int {
	if decimal, ok := t.(arrow.DecimalType); ok {
		return int(decimal.GetScale())
	}
	return 0
}

func (s source) fromDecimal128(to arrow.DataType) []byte {
	values := slots[decimal128.Num](s)
	if scaleOf(s.array.DataType()) != scaleOf(to) {
		return toDecimals(s, to, values, wideOf)
	}
	span, reason := spanOf(to), inexact(to)
	for i, v := range values {
		if !span.holds(v) {
			s.reject(i, reason)
		}
	}
	return s.fixed()
}

func toDecimals[F any](s source, to arrow.DataType, values []F, widen func(F) wide) []byte {
	shift, span, reason := scaleOf(to)-scaleOf(s.array.DataType()), spanOf(to), inexact(to)
	out := make([]decimal128.Num, len(values))
	for i, v := range values {
		var ok bool
		if out[i], ok = widen(v).shifted(shift); !ok || !span.holds(out[i]) {
			s.reject(i, reason)
		}
	}
	return arrow.GetBytes(out)
}

// times returns the value buffer of a date, time or timestamp column.
func (s source) times(to arrow.DataType) []byte {
	from := s.array.DataType()
	if tick(from) == tick(to) && familyOf(to) != timesOfDay {
		return s.fixed()
	}
	switch narrowIn, narrowOut := byteWidth(from) == 4, byteWidth(to) == 4; {
	case narrowIn && narrowOut:
		return castTicks[int32, int32](s, to)
	case narrowIn:
		return castTicks[int32, int64](s, to)
	case narrowOut:
		return castTicks[int64, int32](s, to)
	default:
		return castTicks[int64, int64](s, to)
	}
}

func castTicks[F, T int32 | int64](s source, to arrow.DataType) []byte {
	values, span, reason := slots[F](s), spanOf(to), inexact(to)
	low, high := int64(span.low.LowBits()), int64(span.high.LowBits())
	have, want := tick(s.array.DataType()), tick(to)
	if have == want && byteWidth(s.array.DataType()) == byteWidth(to) {
		for i, v := range values {
			if int64(v) < low || int64(v) > high {
				s.reject(i, reason)
			}
		}
		return s.fixed()
	}
	out := make([]T, len(values))
	if have >= want {
		factor := have / want
		low, high = low/factor, high/factor
		for i, v := range values {
			if out[i] = T(int64(v) * factor); int64(v) < low || int64(v) > high {
				s.reject(i, reason)
			}
		}
		return arrow.GetBytes(out)
	}
	divisor := want / have
	for i, v := range values {
		whole := int64(v) / divisor
		if out[i] = T(whole); whole*divisor != int64(v) || whole < low || whole > high {
			s.reject(i, reason)
		}
	}
	return arrow.GetBytes(out)
}
