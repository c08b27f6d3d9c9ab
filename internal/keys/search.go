package keys

import (
	"encoding/binary"
)

// Search returns the first i at or after from whose entry is at least key, or
// Len if there is none. The list is sorted. The cost grows with the logarithm
// of the distance from from, so a sweep of ascending keys is cheap.
func (l *List) Search(from int, key []byte) int {
	word := Word(key)
	// A merge's next key is mostly near, and a walk mispredicts only one branch.
	if width := l.Width; width >= 8 {
		const near = 24
		for at, stop := from*width, min(len(l.Data), (from+near)*width); at < stop; at, from = at+width, from+1 {
			if other := binary.BigEndian.Uint64(l.Data[at:]); other < word {
				continue
			} else if other > word || string(l.Data[at:at+width]) >= string(key) {
				return from
			}
			break // first words do not tell these keys apart
		}
	}
	n := l.Len()
	low, high := min(from, n), from
	for step := 1; high < n && less(l.At(high), key, word); step *= 2 {
		low, high = high+1, high+step
	}
	for high = min(high, n); low < high; {
		if middle := int(uint(low+high) >> 1); less(l.At(middle), key, word) {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low
}

// less settles most comparisons by the key's Word, with no call.
func less(entry, key []byte, word uint64) bool {
	if len(entry) >= 8 && binary.BigEndian.Uint64(entry) != word {
		return binary.BigEndian.Uint64(entry) < word
	}
	return string(entry) < string(key)
}

// Ascending reports whether each entry is greater than the one before it.
func (l *List) Ascending() bool { return l.ordered(true) }

// RunEnd returns the first i after from whose entry differs from that one, or Len.
func (l *List) RunEnd(from int) int {
	if width := l.Width; width > 0 {
		rest := l.Data[from*width:]
		return from + 1 + CommonPrefix(rest, rest[width:])/width
	}
	end := from + 1
	for end < l.Len() && string(l.At(end)) == string(l.At(from)) {
		end++
	}
	return end
}
