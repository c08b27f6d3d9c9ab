package schema

import (
	"math/bits"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
)

// Integers, decimals, dates, times and timestamps all store a whole number of
// ticks: ones, hundredths, days, microseconds. 128 bits hold any of them.

const nanosPerDay = int64(24 * time.Hour)

// tick returns the nanoseconds in one tick of a date, time or timestamp.
func tick(t arrow.DataType) int64 {
	switch t.ID() {
	case arrow.DATE32:
		return nanosPerDay
	case arrow.DATE64:
		return int64(time.Millisecond)
	default:
		return int64(t.(arrow.TemporalWithUnit).TimeUnit().Multiplier())
	}
}

// span is the lowest and the highest number of ticks that a type holds.
type span struct{ low, high decimal128.Num }

func spanOf(t arrow.DataType) span {
	switch {
	case t.ID() == arrow.DECIMAL128:
		high := decimal128.GetMaxValue(t.(*arrow.Decimal128Type).Precision)
		return span{high.Negate(), high}
	case familyOf(t) == timesOfDay:
		return span{high: decimal128.FromI64(nanosPerDay/tick(t) - 1)}
	case arrow.IsUnsignedInteger(t.ID()):
		return span{high: decimal128.FromU64(^uint64(0) >> (64 - 8*byteWidth(t)))}
	default:
		low := int64(-1) << (8*byteWidth(t) - 1)
		return span{decimal128.FromI64(low), decimal128.FromI64(^low)}
	}
}

func (s span) holds(n decimal128.Num) bool { return !n.Less(s.low) && !s.high.Less(n) }

// wide is a 256-bit integer in two's complement, lowest word first.
type wide [4]uint64

func wideOf(n decimal128.Num) wide {
	sign := uint64(n.HighBits() >> 63)
	return wide{n.LowBits(), uint64(n.HighBits()), sign, sign}
}

// wordDigits is the most decimal digits by which one word can multiply or divide.
const wordDigits = 19

// shifted returns w times 10 to the power of digits, if that is a whole number
// of 128 bits. Arrow's Rescale allocates for each value, and misses overflows.
func (w wide) shifted(digits int) (decimal128.Num, bool) {
	if w == (wide{}) {
		return decimal128.Num{}, true
	}
	negative := int64(w[3]) < 0
	if negative {
		var borrow uint64
		for i := range w {
			w[i], borrow = bits.Sub64(0, w[i], borrow)
		}
	}
	for ; digits < 0; digits = min(digits+wordDigits, 0) {
		divisor := powerOfTen(min(-digits, wordDigits))
		var remainder uint64
		for i := 3; i >= 0; i-- {
			if w[i]|remainder != 0 {
				w[i], remainder = bits.Div64(remainder, w[i], divisor)
			}
		}
		if remainder != 0 {
			return decimal128.Num{}, false
		}
	}
	low, high, overflow := w[0], w[1], w[2]|w[3]
	for ; digits > 0 && overflow == 0; digits -= wordDigits {
		factor := powerOfTen(min(digits, wordDigits))
		var carry uint64
		carry, low = bits.Mul64(low, factor)
		overflow, high = bits.Mul64(high, factor)
		high, carry = bits.Add64(high, carry, 0)
		overflow |= carry
	}
	n := decimal128.New(int64(high), low)
	if negative {
		n = n.Negate()
	}
	return n, overflow == 0 && int64(high) >= 0
}

func powerOfTen(digits int) uint64 { return decimal128.GetScaleMultiplier(digits).LowBits() }
