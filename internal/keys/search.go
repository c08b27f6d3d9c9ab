package keys

import "bytes"

// Search returns the first i at or after from whose entry is at least key, or
// Len if there is none. The list is sorted. The cost grows with the logarithm
// of the distance from from, so a sweep of ascending keys is cheap.
func (l *List) Search(from int, key []byte) int {
	n := l.Len()
	low, high := min(from, n), from
	for step := 1; high < n && bytes.Compare(l.At(high), key) < 0; step *= 2 {
		low, high = high+1, high+step
	}
	for high = min(high, n); low < high; {
		if middle := int(uint(low+high) >> 1); bytes.Compare(l.At(middle), key) < 0 {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low
}

// Ascending reports whether each entry is greater than the one before it.
func (l *List) Ascending() bool { return l.ordered(true) }
