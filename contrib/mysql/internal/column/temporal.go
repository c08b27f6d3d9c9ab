package column

const microsPerDay = 86400e6

var monthDays = [...]int{1: 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31}

// epochDays counts the days since 1970. It fails for the zero date and for
// others that no calendar has, which MySQL stores in its lenient modes.
func epochDays(year, month, day int) (int, bool) {
	if month < 1 || month > 12 || day < 1 {
		return 0, false
	}
	if day > monthDays[month] && (month != 2 || day != 29 || year%4 != 0 || year%100 == 0 && year%400 != 0) {
		return 0, false
	}
	// Years begin in March, so that a leap day is last, and 400 years early, so that none is negative.
	year += 400
	if month -= 3; month < 0 {
		year, month = year-1, month+12
	}
	return year*365 + year/4 - year/100 + year/400 + (153*month+2)/5 + day - 1 - 719468 - 146097, true
}

func (v *vector) date(year, month, day int) bool {
	days, ok := epochDays(year, month, day)
	if ok {
		v.values = le.AppendUint32(v.values, uint32(days))
	}
	return ok
}

func (v *vector) dateTime(year, month, day int, micros int64) bool {
	days, ok := epochDays(year, month, day)
	if ok {
		v.values = le.AppendUint64(v.values, uint64(int64(days)*microsPerDay+micros))
	}
	return ok
}

func clock(hour, minute, second int) int64 { return int64(hour*3600+minute*60+second) * 1e6 }

// fractionUnit is the microseconds that a fraction of so many bytes counts in.
var fractionUnit = [...]int64{0, 1e4, 1e2, 1}

func storedMicros(fraction []byte) int64 {
	return int64(bigEndian(fraction)) * fractionUnit[len(fraction)]
}

// storedTime decodes a TIME, which is one biased number, fraction and all.
func storedTime(value []byte) int64 {
	fractionBytes := len(value) - 3
	n, sign := int64(bigEndian(value))-1<<(8*len(value)-1), int64(1)
	if n < 0 {
		n, sign = -n, -1
	}
	whole, fraction := int(n>>(8*fractionBytes)), n&(1<<(8*fractionBytes)-1)
	return sign * (clock(whole>>12&1023, whole>>6&63, whole&63) + fraction*fractionUnit[fractionBytes])
}
