package structs

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/google/uuid"
)

const secondsPerDay = 24 * 60 * 60

var unitNames = [...]string{arrow.Second: "Second", arrow.Millisecond: "Millisecond", arrow.Microsecond: "Microsecond", arrow.Nanosecond: "Nanosecond"}

func tooFine(value any, unit arrow.TimeUnit) error {
	return fmt.Errorf("%v is finer than the column's unit; call Truncate(time.%s) on it", value, unitNames[unit])
}

// wallSeconds reads t's own clock and calendar as if they were UTC's, which is
// what a column without a zone holds.
func wallSeconds(t time.Time) int64 {
	_, offset := t.Zone()
	return t.Unix() + int64(offset)
}

func timestampEncoding(to *arrow.TimestampType) func(time.Time) (int64, error) {
	tick := uint32(to.Unit.Multiplier())
	perSecond := int64(time.Second) / int64(tick)
	lowest, highest, zoned := math.MinInt64/perSecond, math.MaxInt64/perSecond, to.TimeZone != ""
	return func(t time.Time) (int64, error) {
		seconds, nanos := t.Unix(), uint32(t.Nanosecond())
		if !zoned {
			seconds = wallSeconds(t)
		}
		if nanos%tick != 0 {
			return 0, tooFine(t.Round(0), to.Unit)
		}
		ticks := seconds*perSecond + int64(nanos/tick)
		// In the two outermost seconds, an overflow shows as a change of sign.
		if seconds < lowest-1 || seconds > highest || (ticks < 0) != (seconds < 0) {
			return 0, fmt.Errorf("%v is outside the range of a timestamp in %s", t.Round(0), to.Unit)
		}
		return ticks, nil
	}
}

func encodeDate(t time.Time) (int32, error) {
	seconds := wallSeconds(t)
	if seconds%secondsPerDay != 0 || t.Nanosecond() != 0 {
		return 0, fmt.Errorf("%v has a time of day, and the column holds dates; truncate it with time.Date(year, month, day, 0, 0, 0, 0, time.UTC)", t.Round(0))
	}
	days := seconds / secondsPerDay
	if days != int64(int32(days)) {
		return 0, fmt.Errorf("%v is outside the range of a date", t)
	}
	return int32(days), nil
}

func timeOfDayEncoding[V int32 | int64](unit arrow.TimeUnit) func(time.Duration) (V, error) {
	tick := unit.Multiplier()
	return func(d time.Duration) (V, error) {
		if d < 0 || d >= 24*time.Hour {
			return 0, fmt.Errorf("%v is not a time of day; keep a length of time in an int64", d)
		}
		if d%tick != 0 {
			return 0, tooFine(d, unit)
		}
		return V(d / tick), nil
	}
}

func parseUUID(text string) (uuid.UUID, error) {
	id, err := uuid.Parse(text)
	if err != nil {
		return id, fmt.Errorf("%.60q is not a UUID", text)
	}
	return id, nil
}

// parseDecimal reads digits with an optional sign and point, without rounding.
func parseDecimal(text string, to *arrow.Decimal128Type) (n decimal128.Num, err error) {
	digits, negative := strings.CutPrefix(text, "-")
	if !negative {
		digits = strings.TrimPrefix(digits, "+")
	}
	whole, fraction, _ := strings.Cut(digits, ".")
	notDigit := func(r rune) bool { return r < '0' || r > '9' }
	if len(whole)+len(fraction) == 0 || strings.ContainsFunc(whole, notDigit) || strings.ContainsFunc(fraction, notDigit) {
		return n, fmt.Errorf("%.60q is not a decimal number", text)
	}
	whole, fraction = strings.TrimLeft(whole, "0"), strings.TrimRight(fraction, "0")
	if len(whole) > int(to.Precision-to.Scale) || len(fraction) > int(to.Scale) {
		return n, fmt.Errorf("%.60q does not fit decimal(%d,%d)", text, to.Precision, to.Scale)
	}
	for _, part := range [...]string{whole, fraction} {
		for _, digit := range []byte(part) {
			n = n.Mul(decimal128.FromU64(10)).Add(decimal128.FromU64(uint64(digit - '0')))
		}
	}
	if n = n.IncreaseScaleBy(to.Scale - int32(len(fraction))); negative {
		n = n.Negate()
	}
	return n, nil
}
