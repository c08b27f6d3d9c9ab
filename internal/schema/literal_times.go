package schema

import (
	"errors"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
)

// moment is a time since the epoch, or since midnight.
type moment struct {
	seconds, nanos int64
	// finer is set if digits past the nanoseconds put it a little later.
	finer bool
}

// timeTicks returns the ticks of a date, time or timestamp at or just before a value.
func (b *builder) timeTicks(value any) (decimal128.Num, Side, error) {
	if ticks, ok := b.arrowTicks(value); ok {
		return decimal128.FromI64(ticks), Exact, nil
	}
	m, err := b.momentOf(value)
	var ticks decimal128.Num
	var rest int64
	if b.family == dates {
		days, seconds := floorDivide(m.seconds, 24*60*60)
		ticks, rest = decimal128.FromI64(days), seconds+m.nanos
	} else {
		size := tick(b.t)
		ticks = decimal128.FromI64(m.seconds).Mul(decimal128.FromI64(int64(time.Second) / size))
		ticks, rest = ticks.Add(decimal128.FromI64(m.nanos/size)), m.nanos%size
	}
	if rest != 0 || m.finer {
		return ticks, Above, err
	}
	return ticks, Exact, err
}

// arrowTicks takes the Go type in which Arrow gives out the column's values.
func (b *builder) arrowTicks(value any) (int64, bool) {
	switch v := value.(type) {
	case arrow.Date32:
		return int64(v), b.t.ID() == arrow.DATE32
	case arrow.Time32:
		return int64(v), b.t.ID() == arrow.TIME32
	case arrow.Time64:
		return int64(v), b.t.ID() == arrow.TIME64
	case arrow.Timestamp:
		return int64(v), b.t.ID() == arrow.TIMESTAMP
	}
	return 0, false
}

func floorDivide(n, divisor int64) (quotient, remainder int64) {
	if n%divisor < 0 {
		return n/divisor - 1, n%divisor + divisor
	}
	return n / divisor, n % divisor
}

func (b *builder) momentOf(value any) (moment, error) {
	if d, ok := value.(time.Duration); ok && b.family == timesOfDay {
		seconds, nanos := floorDivide(int64(d), int64(time.Second))
		return moment{seconds: seconds, nanos: nanos}, nil
	}
	if t, ok := value.(time.Time); ok && b.family != timesOfDay {
		m := moment{seconds: t.Unix(), nanos: int64(t.Nanosecond())}
		if b.family != zonedTimestamps {
			_, offset := t.Zone()
			m.seconds += int64(offset)
		}
		return m, nil
	}
	text, ok := textOf(value)
	if !ok || isJSONNumber(value) {
		return moment{}, errWrongKind
	}
	p := timeParser{rest: text}
	var m moment
	var offset int64
	if b.family == timesOfDay {
		m = p.clock()
	} else {
		m, offset = p.dateTime()
	}
	switch {
	case p.failed || p.rest != "":
		return m, unreadable(text, b.t)
	case offset != 0 && b.family != zonedTimestamps:
		return m, errors.New("the value has a time zone and the column has none")
	}
	m.seconds -= offset
	return m, nil
}

// timeParser reads RFC 3339 and its shorter forms. Package time would drop
// digits past the ninth, and cannot read the years past 9999 that a column holds.
type timeParser struct {
	rest   string
	failed bool
}

// accept takes one byte, if it is among those given.
func (p *timeParser) accept(among string) bool {
	if p.rest == "" || strings.IndexByte(among, p.rest[0]) < 0 {
		return false
	}
	p.rest = p.rest[1:]
	return true
}

func (p *timeParser) require(among string) { p.failed = !p.accept(among) || p.failed }

func (p *timeParser) atDigit() bool { return p.rest != "" && p.rest[0]-'0' <= 9 }

// number reads from fewest to most digits, with a value up to limit.
func (p *timeParser) number(fewest, most int, limit int64) (n int64) {
	count := 0
	for ; count < most && p.atDigit(); count++ {
		n, p.rest = n*10+int64(p.rest[0]-'0'), p.rest[1:]
	}
	p.failed = p.failed || count < fewest || n > limit
	return n
}

func (p *timeParser) clock() (m moment) {
	m.seconds = p.number(2, 2, 23) * 3600
	p.require(":")
	m.seconds += p.number(2, 2, 59) * 60
	if !p.accept(":") {
		return m
	}
	m.seconds += p.number(2, 2, 59)
	if !p.accept(".") {
		return m
	}
	before := len(p.rest)
	m.nanos = p.number(1, 9, 1e9)
	m.nanos *= int64(powerOfTen(9 - (before - len(p.rest))))
	for p.atDigit() {
		m.finer = p.number(1, 1, 9) != 0 || m.finer
	}
	return m
}

// dateTime returns what the clock showed, and its offset from UTC in seconds.
func (p *timeParser) dateTime() (m moment, offset int64) {
	sign := int64(1)
	if p.accept("-") {
		sign = -1
	}
	year := sign * p.number(4, 9, 1e9)
	p.require("-")
	month := time.Month(p.number(2, 2, 12))
	p.require("-")
	midnight := time.Date(int(year), month, int(p.number(2, 2, 31)), 0, 0, 0, 0, time.UTC)
	p.failed = p.failed || midnight.Month() != month
	if p.accept("Tt ") {
		m = p.clock()
		offset = p.zone()
	}
	m.seconds += midnight.Unix()
	return m, offset
}

func (p *timeParser) zone() int64 {
	west := strings.HasPrefix(p.rest, "-")
	if p.accept("Zz") || !p.accept("+-") {
		return 0
	}
	offset := p.number(2, 2, 23) * 3600
	if p.accept(":") || p.atDigit() {
		offset += p.number(2, 2, 59) * 60
	}
	if west {
		return -offset
	}
	return offset
}
