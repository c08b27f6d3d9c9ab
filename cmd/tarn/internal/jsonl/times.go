package jsonl

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
)

const secondsPerDay = 24 * 60 * 60

// A moment is a date or a time in ISO 8601, as it was written. Package time is
// several times slower at the many spellings, and drops digits past the ninth.
type moment struct {
	seconds, nanos    int64
	hasClock, hasZone bool
}

// timeScanner consumes text, and remembers whether any step failed.
type timeScanner struct {
	rest   string
	failed bool
}

func (s *timeScanner) accept(b byte) bool {
	if s.rest == "" || s.rest[0] != b {
		return false
	}
	s.rest = s.rest[1:]
	return true
}

func (s *timeScanner) require(b byte) { s.failed = !s.accept(b) || s.failed }

// pair reads two digits that are at most highest.
func (s *timeScanner) pair(highest int64) int64 {
	if len(s.rest) < 2 || s.rest[0]-'0' > 9 || s.rest[1]-'0' > 9 {
		s.failed = true
		return 0
	}
	value := int64(s.rest[0]-'0')*10 + int64(s.rest[1]-'0')
	s.rest, s.failed = s.rest[2:], s.failed || value > highest
	return value
}

func (s *timeScanner) date() (seconds int64) {
	negative := s.accept('-')
	extended := negative || s.accept('+')
	year := s.pair(99)*100 + s.pair(99)
	for extended && s.rest != "" && s.rest[0]-'0' <= 9 && year < 1e9 {
		year, s.rest = year*10+int64(s.rest[0]-'0'), s.rest[1:]
	}
	if negative {
		year = -year
	}
	s.require('-')
	month := s.pair(12)
	s.require('-')
	day := s.pair(31)
	date := time.Date(int(year), time.Month(month), int(day), 0, 0, 0, 0, time.UTC)
	s.failed = s.failed || month == 0 || day == 0 || day > 28 && date.Day() != int(day)
	return date.Unix()
}

func (s *timeScanner) clock() (seconds, nanos int64) {
	seconds = s.pair(23) * 3600
	s.require(':')
	if seconds += s.pair(59) * 60; !s.accept(':') {
		return seconds, 0
	}
	if seconds += s.pair(59); !s.accept('.') {
		return seconds, 0
	}
	var digits string
	digits, s.rest = leadingDigits(s.rest)
	s.failed = s.failed || digits == "" || len(strings.TrimRight(digits, "0")) > 9
	for i := range 9 {
		if nanos *= 10; i < len(digits) {
			nanos += int64(digits[i] - '0')
		}
	}
	return seconds, nanos
}

// zone returns the seconds east of UTC.
func (s *timeScanner) zone() int64 {
	s.accept(' ')
	if s.rest == "Z" || s.rest == "z" || s.rest == "UTC" {
		s.rest = ""
		return 0
	}
	sign := int64(-1)
	if !s.accept('-') {
		s.require('+')
		sign = 1
	}
	offset := s.pair(23) * 3600
	if s.accept(':') || s.rest != "" {
		offset += s.pair(59) * 60
	}
	return sign * offset
}

func parseMoment(text string) (m moment, ok bool) {
	s := timeScanner{rest: text}
	m.seconds = s.date()
	if m.hasClock = s.accept('T') || s.accept(' ') || s.accept('t'); m.hasClock {
		seconds, nanos := s.clock()
		m.seconds, m.nanos = m.seconds+seconds, nanos
		if m.hasZone = s.rest != ""; m.hasZone {
			m.seconds -= s.zone()
		}
	}
	return m, !s.failed && s.rest == ""
}

// ParseTime reads a date, or a date and time, in ISO 8601. One that names no
// zone is in UTC.
func ParseTime(text string) (time.Time, bool) {
	m, ok := parseMoment(text)
	return time.Unix(m.seconds, m.nanos).UTC(), ok
}

func (m moment) ticks(text string, unit arrow.TimeUnit) (int64, *Error) {
	tick := int64(unit.Multiplier())
	if m.nanos%tick != 0 {
		return 0, refuse("%q is finer than the column's unit, %s", text, unit)
	}
	perSecond := int64(time.Second) / tick
	ticks := m.seconds*perSecond + m.nanos/tick
	// In the two outermost seconds, an overflow shows as a change of sign.
	if m.seconds < math.MinInt64/perSecond-1 || m.seconds > math.MaxInt64/perSecond || (ticks < 0) != (m.seconds < 0) {
		return 0, refuse("%q is outside the range of a timestamp in %s", text, unit)
	}
	return ticks, nil
}

func parseTimestamp(text string, t *arrow.TimestampType) (int64, *Error) {
	switch m, ok := parseMoment(text); {
	case !ok && t.TimeZone == "":
		return 0, refuse("%.60q is not a timestamp such as 2024-01-31T08:30:00", text)
	case !ok:
		return 0, refuse("%.60q is not a timestamp such as 2024-01-31T08:30:00Z", text)
	case m.hasZone && t.TimeZone == "":
		return 0, refuse("%q has a time zone, and the column holds times without one", text)
	case !m.hasZone && t.TimeZone != "":
		return 0, refuse("%q has no time zone, and the column needs one, as in 2024-01-31T08:30:00Z", text)
	default:
		return m.ticks(text, t.Unit)
	}
}

func parseDate(text string) (int64, *Error) {
	m, ok := parseMoment(text)
	days := m.seconds / secondsPerDay
	if !ok || m.hasZone || m.nanos != 0 || m.seconds%secondsPerDay != 0 || days != int64(int32(days)) {
		return 0, refuse("%.60q is not a date such as 2024-01-31", text)
	}
	return days, nil
}

func parseTimeOfDay(text string, unit arrow.TimeUnit) (int64, *Error) {
	s := timeScanner{rest: text}
	seconds, nanos := s.clock()
	if s.failed || s.rest != "" {
		return 0, refuse("%.60q is not a time of day such as 08:30:00", text)
	}
	return moment{seconds: seconds, nanos: nanos}.ticks(text, unit)
}

func appendDate(dst []byte, t time.Time) []byte {
	switch year, month, day := t.Date(); {
	case year > 9999:
		dst = strconv.AppendInt(append(dst, '+'), int64(year), 10)
		return t.AppendFormat(dst, "-01-02")
	case year < 0:
		return t.AppendFormat(dst, time.DateOnly)
	default:
		dst = append(appendPadded(dst, uint64(year), 4), '-')
		dst = append(appendPadded(dst, uint64(month), 2), '-')
		return appendPadded(dst, uint64(day), 2)
	}
}

// appendClock writes no fraction, or one of 3, 6 or 9 digits.
func appendClock(dst []byte, t time.Time) []byte {
	hour, minute, second := t.Clock()
	dst = append(appendPadded(dst, uint64(hour), 2), ':')
	dst = append(appendPadded(dst, uint64(minute), 2), ':')
	dst = appendPadded(dst, uint64(second), 2)
	fraction, width := uint64(t.Nanosecond()), 9
	if fraction == 0 {
		return dst
	}
	for fraction%1000 == 0 {
		fraction, width = fraction/1000, width-3
	}
	return appendPadded(append(dst, '.'), fraction, width)
}
