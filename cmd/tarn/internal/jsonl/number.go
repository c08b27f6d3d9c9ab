package jsonl

import (
	"math"
	"math/bits"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
)

const maxPrecision = 38

// A number is a JSON number, taken apart without loss.
type number struct {
	negative        bool
	whole, fraction string
	exponent        int
}

func leadingDigits(text string) (digits, rest string) {
	n := 0
	for n < len(text) && text[n]-'0' <= 9 {
		n++
	}
	return text[:n], text[n:]
}

func parseNumber(text string) (n number, ok bool) {
	text, n.negative = strings.CutPrefix(text, "-")
	if n.whole, text = leadingDigits(text); n.whole == "" || len(n.whole) > 1 && n.whole[0] == '0' {
		return n, false
	}
	if text != "" && text[0] == '.' {
		if n.fraction, text = leadingDigits(text[1:]); n.fraction == "" {
			return n, false
		}
	}
	if text == "" {
		return n, true
	}
	exponent, err := strconv.ParseInt(text[1:], 10, 24)
	n.exponent = int(exponent)
	return n, text[0]|0x20 == 'e' && err == nil
}

// scaled returns the number times ten to the scale, if that is whole and has at
// most precision digits.
func (n number) scaled(precision, scale int) (value decimal128.Num, ok bool) {
	whole, fraction := n.whole, strings.TrimRight(n.fraction, "0")
	if fraction == "" {
		whole = strings.TrimRight(whole, "0")
	}
	zeros := n.exponent + scale + len(n.whole) - len(whole) - len(fraction)
	if whole == "0" {
		whole, fraction = "", strings.TrimLeft(fraction, "0")
	}
	digits := len(whole) + len(fraction)
	if digits == 0 || zeros < 0 || digits+zeros > precision {
		return value, digits == 0
	}
	var high, low uint64
	for _, part := range [...]string{whole, fraction} {
		for i := range len(part) {
			over, product := bits.Mul64(low, 10)
			sum, carry := bits.Add64(product, uint64(part[i]-'0'), 0)
			high, low = high*10+over+carry, sum
		}
	}
	if value = decimal128.New(int64(high), low); zeros > 0 {
		value = value.IncreaseScaleBy(int32(zeros))
	}
	if n.negative {
		value = value.Negate()
	}
	return value, true
}

// integer returns the number in two's complement, if it is whole and fits.
func (n number) integer(signed bool, width int) (value uint64, ok bool) {
	if len(n.whole) <= 19 && n.fraction == "" && n.exponent == 0 {
		for i := range len(n.whole) {
			value = value*10 + uint64(n.whole[i]-'0')
		}
	} else {
		wide, ok := n.scaled(20, 0)
		if wide = wide.Abs(); !ok || wide.HighBits() != 0 {
			return 0, false
		}
		value = wide.LowBits()
	}
	highest := uint64(math.MaxUint64) >> (64 - width)
	switch {
	case signed && n.negative:
		return -value, value <= highest/2+1
	case signed:
		return value, value <= highest/2
	}
	return value, value <= highest && (!n.negative || value == 0)
}

var notFinite = map[string]float64{"NaN": math.NaN(), "Infinity": math.Inf(1), "-Infinity": math.Inf(-1)}

// parseFloat takes the nearest float, except that an integer must be kept.
func parseFloat(text string, width int) (float64, bool) {
	n, ok := parseNumber(text)
	if !ok {
		value, ok := notFinite[text]
		return value, ok
	}
	value, err := strconv.ParseFloat(text, width)
	if err == nil && n.fraction == "" && len(n.whole) > 7 && !strings.ContainsAny(text, "eE") {
		var buffer [32]byte
		return value, string(strconv.AppendFloat(buffer[:0], value, 'f', -1, width)) == text ||
			string(strconv.AppendFloat(buffer[:0], value, 'f', 0, width)) == text
	}
	return value, err == nil
}

// appendFloat always writes a point or an exponent, so that a reader that
// guesses types sees a float.
func appendFloat(dst []byte, value float64, width int) []byte {
	switch size := math.Abs(value); {
	case math.IsNaN(value):
		return append(dst, `"NaN"`...)
	case math.IsInf(value, 1):
		return append(dst, `"Infinity"`...)
	case math.IsInf(value, -1):
		return append(dst, `"-Infinity"`...)
	case size >= 1e15 || size < 1e-5 && size != 0:
		return strconv.AppendFloat(dst, value, 'e', -1, width)
	case size == math.Trunc(size):
		return append(strconv.AppendFloat(dst, value, 'f', -1, width), ".0"...)
	}
	return strconv.AppendFloat(dst, value, 'f', -1, width)
}

func appendDecimal(dst []byte, value decimal128.Num, scale int) []byte {
	if value.Sign() < 0 {
		dst, value = append(dst, '-'), value.Negate()
	}
	var buffer [maxPrecision + 2]byte
	digits := buffer[:0]
	if value.HighBits() == 0 {
		digits = strconv.AppendUint(digits, value.LowBits(), 10)
	} else {
		upper, lower := bits.Div64(uint64(value.HighBits()), value.LowBits(), 1e19)
		digits = appendPadded(strconv.AppendUint(digits, upper, 10), lower, 19)
	}
	whole := len(digits) - scale
	switch {
	case scale == 0:
		return append(dst, digits...)
	case whole <= 0:
		return append(appendPadded(append(dst, "0."...), 0, -whole), digits...)
	}
	return append(append(append(dst, digits[:whole]...), '.'), digits[whole:]...)
}

// appendPadded writes exactly width digits.
func appendPadded(dst []byte, value uint64, width int) []byte {
	dst = append(dst, make([]byte, width)...)
	for i := len(dst) - 1; i >= len(dst)-width; i-- {
		dst[i], value = '0'+byte(value%10), value/10
	}
	return dst
}
