package parquetio

import (
	"bytes"
	"cmp"
	"math"
	"math/bits"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/parquet-go/parquet-go/format"

	"github.com/tarn-table/tarn/internal/keys"
)

// maxBoundBytes is the length to which the bounds of strings are loosened.
const maxBoundBytes = 64

// extremes encloses the values that are not NaN. Its bounds are in Parquet's
// plain encoding, own their memory, and are nil if there is no such value.
type extremes struct {
	min, max []byte
	nan      bool
}

func newExtremes(least, greatest []byte) extremes {
	both := append(append(make([]byte, 0, len(least)+len(greatest)), least...), greatest...)
	return extremes{min: both[:len(least):len(least)], max: both[len(least):]}
}

func (e *extremes) include(l *leaf, other extremes) {
	e.nan = e.nan || other.nan
	if other.min == nil {
		return
	}
	if e.min == nil || l.compare(other.min, e.min) < 0 {
		e.min = other.min
	}
	if e.max == nil || l.compare(other.max, e.max) > 0 {
		e.max = other.max
	}
}

func compareAs[T cmp.Ordered](a, b []byte) int { return cmp.Compare(as[T](a)[0], as[T](b)[0]) }

// compare orders two plain values.
func (p physical) compare(a, b []byte) int {
	switch {
	case p.kind == format.Int32 && p.unsigned:
		return compareAs[uint32](a, b)
	case p.kind == format.Int32:
		return compareAs[int32](a, b)
	case p.kind == format.Int64 && p.unsigned:
		return compareAs[uint64](a, b)
	case p.kind == format.Int64:
		return compareAs[int64](a, b)
	case p.kind == format.Float:
		return compareAs[float32](a, b)
	case p.kind == format.Double:
		return compareAs[float64](a, b)
	case p.kind == format.FixedLenByteArray && p.converted && a[0] != b[0]:
		return compareAs[int8](a, b) // the sign of a decimal
	}
	return bytes.Compare(a, b)
}

func (l *leaf) extremesOf(v *values) extremes {
	switch {
	case v.n == 0:
		return extremes{}
	case l.kind == format.Boolean:
		return newExtremes([]byte{1 - flag(bytes.IndexByte(v.data, 0) >= 0)}, []byte{flag(bytes.IndexByte(v.data, 1) >= 0)})
	case l.kind == format.Int32 && l.unsigned:
		return integerExtremes(as[uint32](v.data))
	case l.kind == format.Int32:
		return integerExtremes(as[int32](v.data))
	case l.kind == format.Int64 && l.unsigned:
		return integerExtremes(as[uint64](v.data))
	case l.kind == format.Int64:
		return integerExtremes(as[int64](v.data))
	case l.kind == format.Float:
		return floatExtremes(as[float32](v.data))
	case l.kind == format.Double:
		return floatExtremes(as[float64](v.data))
	case l.converted:
		return l.extremesAmong(v, nil)
	}
	return l.loosen(stringExtremes(v))
}

func flag(b bool) byte {
	if b {
		return 1
	}
	return 0
}

func numberExtremes[T any](least, greatest T) extremes {
	both := bytesOf([]T{least, greatest})
	half := len(both) / 2
	return extremes{min: both[:half:half], max: both[half:]}
}

func integerExtremes[T int32 | int64 | uint32 | uint64](src []T) extremes {
	last := src[len(src)-1]
	least, greatest := last, last
	for ; len(src) >= 4; src = src[4:] {
		least = min(least, min(min(src[0], src[1]), min(src[2], src[3])))
		greatest = max(greatest, max(max(src[0], src[1]), max(src[2], src[3])))
	}
	for _, v := range src {
		least, greatest = min(least, v), max(greatest, v)
	}
	return numberExtremes(least, greatest)
}

func floatExtremes[T float32 | float64](src []T) (e extremes) {
	least, greatest, nan := T(math.Inf(1)), T(math.Inf(-1)), false
	for _, v := range src {
		if v >= least && v <= greatest {
			continue
		}
		if math.IsNaN(float64(v)) {
			nan = true
		} else {
			least, greatest = min(least, v), max(greatest, v)
		}
	}
	// Parquet asks that a bound of zero enclose both zeros.
	if least == 0 {
		least = T(math.Copysign(0, -1))
	}
	if greatest == 0 {
		greatest = 0
	}
	if least <= greatest {
		e = numberExtremes(least, greatest)
	}
	e.nan = nan
	return e
}

// unbounded is what the column index says of a page with a NaN.
func (p physical) unbounded() extremes {
	if p.kind == format.Float {
		return numberExtremes(float32(math.Inf(-1)), float32(math.Inf(1)))
	}
	return numberExtremes(math.Inf(-1), math.Inf(1))
}

// stringExtremes rules most strings out by their first eight bytes.
func stringExtremes(v *values) (least, greatest []byte) {
	least, greatest = v.at(0), v.at(0)
	low, high := keys.Word(least), keys.Word(least)
	from := v.offsets[0]
	for _, end := range v.offsets[1 : v.n+1] {
		word := bits.ReverseBytes64(headWord(v.data, int(from), int(end-from)))
		if word > high || word == high && bytes.Compare(v.data[from:end], greatest) > 0 {
			greatest, high = v.data[from:end], word
		} else if word < low || word == low && bytes.Compare(v.data[from:end], least) < 0 {
			least, low = v.data[from:end], word
		}
		from = end
	}
	return least, greatest
}

// extremesAmong covers the byte strings whose flag is set, or all if flags is nil.
func (l *leaf) extremesAmong(v *values, flags []byte) extremes {
	least, greatest := -1, -1
	for i := range v.n {
		switch {
		case flags != nil && flags[i] == 0:
		case least < 0:
			least, greatest = i, i
		case l.compare(v.at(i), v.at(greatest)) > 0:
			greatest = i
		case l.compare(v.at(i), v.at(least)) < 0:
			least = i
		}
	}
	if least < 0 {
		return extremes{}
	}
	return l.loosen(v.at(least), v.at(greatest))
}

// loosen shortens the bounds of strings, keeping text valid. Fixed binary stays
// whole, since readers expect its full width.
func (l *leaf) loosen(least, greatest []byte) extremes {
	if l.kind != format.ByteArray {
		return newExtremes(least, greatest)
	}
	text := l.field.Type.ID() == arrow.STRING
	if len(least) > maxBoundBytes {
		least = prefix(least, text)
	}
	if len(greatest) > maxBoundBytes {
		if above := successor(prefix(greatest, text), text); above != nil {
			greatest = above
		}
	}
	return newExtremes(least, greatest)
}

func prefix(long []byte, text bool) []byte {
	n := maxBoundBytes
	for text && n > 0 && !utf8.RuneStart(long[n]) {
		n--
	}
	return long[:n]
}

// successor returns a string above all that begin with start, or nil if none is.
func successor(start []byte, text bool) []byte {
	for len(start) > 0 {
		last, size := rune(start[len(start)-1]), 1
		if text {
			last, size = utf8.DecodeLastRune(start)
		}
		start = start[: len(start)-size : len(start)-size]
		if !text && last < 0xFF {
			return append(start, byte(last+1))
		}
		if text && utf8.RuneLen(last) == size && utf8.ValidRune(last+1) {
			return utf8.AppendRune(start, last+1)
		}
	}
	return nil
}

// encodeKeys encodes plain values of the leaf's width as keys.Values does.
func (l *leaf) encodeKeys(plain ...[]byte) ([][]byte, error) {
	if l.kind == format.Boolean || l.isBytes() && !l.converted {
		return plain, nil
	}
	v := values{n: len(plain), data: bytes.Join(plain, nil)}
	list, err := keys.Values(array.MakeFromData(l.arrayData(v, nil, 0)))
	if err != nil {
		return nil, err
	}
	out := make([][]byte, len(plain))
	for i := range out {
		out[i] = list.At(i)
	}
	return out, nil
}
