package schema

import (
	"encoding/binary"
	"errors"
	"math"
	"math/big"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
)

// decimalText leaves out the fractions and other bases that math/big would read,
// and exponents that would take long to expand.
var decimalText = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,4})?$`)

const maxNumberText = 2000

// beyond is a number of ticks that no type holds.
var beyond = decimal128.New(math.MaxInt64, 0)

// numberTicks returns the ticks of an integer or decimal at or just under a value.
func (b *builder) numberTicks(value any) (decimal128.Num, Side, error) {
	switch v := reflect.ValueOf(value); {
	case v.CanInt():
		return b.scaled(decimal128.FromI64(v.Int()), 0)
	case v.CanUint():
		return b.scaled(decimal128.FromU64(v.Uint()), 0)
	case v.CanFloat():
		return b.floatTicks(v.Float(), v.Type().Bits())
	case v.Kind() == reflect.String:
		return b.textTicks(v.String())
	}
	if ticks, ok := value.(decimal128.Num); ok && b.family == decimals {
		return ticks, Exact, nil
	}
	if r := ratOf(value); r != nil {
		return b.ratTicks(r)
	}
	return decimal128.Num{}, Exact, errWrongKind
}

// ratOf returns a big.Int or big.Rat, not to be changed, and nil for any other value.
func ratOf(value any) *big.Rat {
	switch v := value.(type) {
	case big.Int:
		return new(big.Rat).SetInt(&v)
	case big.Rat:
		return &v
	}
	return nil
}

// scaled takes the value n divided by 10 to the power of scale.
func (b *builder) scaled(n decimal128.Num, scale int) (decimal128.Num, Side, error) {
	if scaleOf(b.t) == scale {
		return n, Exact, nil
	}
	if ticks, ok := wideOf(n).shifted(scaleOf(b.t) - scale); ok {
		return ticks, Exact, nil
	}
	return b.ratTicks(new(big.Rat).SetFrac(n.BigInt(), decimal128.GetScaleMultiplier(scale).BigInt()))
}

func (b *builder) ratTicks(r *big.Rat) (decimal128.Num, Side, error) {
	ticks := new(big.Int).Mul(r.Num(), decimal128.GetScaleMultiplier(scaleOf(b.t)).BigInt())
	_, remainder := ticks.DivMod(ticks, r.Denom(), new(big.Int))
	switch {
	case ticks.BitLen() > 127:
		return b.floatTicks(math.Inf(ticks.Sign()), 64)
	case remainder.Sign() != 0:
		return decimal128.FromBigInt(ticks), Above, nil
	}
	return decimal128.FromBigInt(ticks), Exact, nil
}

// floatTicks takes a fraction for the shortest decimal that prints it, so that
// 19.99 in a program means 19.99, and not the binary fraction nearest to it.
func (b *builder) floatTicks(f float64, size int) (decimal128.Num, Side, error) {
	switch {
	case math.IsNaN(f):
		return decimal128.Num{}, Unordered, nil
	case math.IsInf(f, 1):
		return beyond, Above, nil
	case math.IsInf(f, -1):
		return beyond.Negate(), Below, nil
	case f != math.Trunc(f):
		return b.textTicks(strconv.FormatFloat(f, 'f', -1, size))
	case math.Abs(f) < 1<<63:
		return b.scaled(decimal128.FromI64(int64(f)), 0)
	}
	return b.ratTicks(new(big.Rat).SetFloat64(f))
}

func (b *builder) textTicks(text string) (decimal128.Num, Side, error) {
	if n, scale, ok := parseShortDecimal(text); ok {
		return b.scaled(n, scale)
	}
	if len(text) <= maxNumberText && decimalText.MatchString(text) {
		if r, ok := new(big.Rat).SetString(text); ok {
			return b.ratTicks(r)
		}
	}
	if f, err := strconv.ParseFloat(text, 64); err == nil && (math.IsNaN(f) || math.IsInf(f, 0)) {
		return b.floatTicks(f, 64)
	}
	return decimal128.Num{}, Exact, unreadable(text, b.t)
}

// parseShortDecimal reads up to 38 digits with a point and no exponent, without allocating.
func parseShortDecimal(text string) (n decimal128.Num, scale int, ok bool) {
	text, negative := strings.CutPrefix(text, "-")
	whole, fraction, _ := strings.Cut(text, ".")
	if count := len(whole) + len(fraction); count == 0 || count > maxPrecision {
		return n, 0, false
	}
	for _, part := range [...]string{whole, fraction} {
		for i := range len(part) {
			digit := part[i] - '0'
			if digit > 9 {
				return n, 0, false
			}
			n = n.Mul(decimal128.FromU64(10)).Add(decimal128.FromU64(uint64(digit)))
		}
	}
	if negative {
		n = n.Negate()
	}
	return n, len(fraction), true
}

func (b *builder) storeFloat(value any) (Side, error) {
	f, side, err := b.floatNear(value)
	if math.IsNaN(f) {
		side = Unordered
	}
	if b.t.ID() == arrow.FLOAT64 {
		b.values = binary.NativeEndian.AppendUint64(b.values, math.Float64bits(f))
		return side, err
	}
	narrow := float32(f)
	if f < float64(narrow) {
		side = Below
	} else if f > float64(narrow) {
		side = Above
	}
	b.values = binary.NativeEndian.AppendUint32(b.values, math.Float32bits(narrow))
	return side, err
}

// floatNear returns a float64 next to a value. Text means the float nearest to
// it, since few decimal fractions are floats.
func (b *builder) floatNear(value any) (float64, Side, error) {
	const exactIntegers = 1 << 53
	r := ratOf(value)
	switch v := reflect.ValueOf(value); {
	case v.CanFloat():
		return v.Float(), Exact, nil
	case v.CanInt() && -exactIntegers <= v.Int() && v.Int() <= exactIntegers:
		return float64(v.Int()), Exact, nil
	case v.CanUint() && v.Uint() <= exactIntegers:
		return float64(v.Uint()), Exact, nil
	case v.CanInt():
		r = new(big.Rat).SetInt64(v.Int())
	case v.CanUint():
		r = new(big.Rat).SetUint64(v.Uint())
	case v.Kind() == reflect.String:
		f, err := strconv.ParseFloat(v.String(), 8*b.width)
		if errors.Is(err, strconv.ErrRange) {
			return f, sideOfInfinity(f), nil
		} else if err != nil {
			return 0, Exact, unreadable(v.String(), b.t)
		}
		return f, Exact, nil
	case r == nil:
		return 0, Exact, errWrongKind
	}
	f, _ := r.Float64() // it would call an underflow to 0 exact
	if math.IsInf(f, 0) {
		return f, sideOfInfinity(f), nil
	}
	return f, [...]Side{Below, Exact, Above}[1+r.Cmp(new(big.Rat).SetFloat64(f))], nil
}

// sideOfInfinity says where the finite numbers lie.
func sideOfInfinity(infinity float64) Side {
	if infinity > 0 {
		return Below
	}
	return Above
}
