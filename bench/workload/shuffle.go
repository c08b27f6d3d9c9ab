package workload

import "math/bits"

// Shuffle is a random order of the numbers below Size that takes no memory: a
// Feistel network over the next power of four, applied again until the result
// is in range. Its first n places are a uniform sample without repeats.
type Shuffle struct {
	Size int64
	Seed uint64
}

// At returns the number in the given place.
func (s Shuffle) At(place int64) int64 {
	half := (bits.Len64(uint64(s.Size)) + 1) / 2
	mask, x := uint64(1)<<half-1, uint64(place)
	for {
		left, right := x>>half, x&mask
		for round := range uint64(4) {
			left, right = right, left^mix(right+(s.Seed*4+round+1)<<32)&mask
		}
		if x = left<<half | right; x < uint64(s.Size) {
			return int64(x)
		}
	}
}

// Range returns the numbers in the places from first up to end.
func (s Shuffle) Range(first, end int64) []int64 {
	picked := make([]int64, end-first)
	for i := range picked {
		picked[i] = s.At(first + int64(i))
	}
	return picked
}
