package keys

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/tarn-table/tarn/internal/columns"
	"github.com/tarn-table/tarn/internal/parallel"
)

const (
	// insertionLimit is the most words that an insertion sort orders faster
	// than another radix pass.
	insertionLimit = 24
	// maxDigitBits keeps a pass's counters and write targets in the CPU's cache.
	maxDigitBits = 11
	// condenseLimit is the fewest words that repay the tables of condense.
	condenseLimit = 2048
)

// Means is what work on a long list may use. The zero value is one goroutine, on
// which nothing fails, and memory that lasts.
type Means struct {
	Workers int
	Scratch *columns.Scratch
}

// Sort returns the stable ascending order of a list: entry order[0] is least.
func Sort(l List) []int32 {
	order, _ := Means{}.Sort(l)
	return order
}

// Sort is the function of that name.
func (m Means) Sort(l List) ([]int32, error) {
	order := columns.Make[int32](m.Scratch, l.Len())
	for i := range order {
		order[i] = int32(i)
	}
	if l.ordered(false) {
		return order, nil
	}
	// The first pass moves only rows, and each of its buckets is then sorted in
	// space that stays in the CPU's cache. Fresh memory is the main cost here.
	words := columns.Make[uint64](m.Scratch, len(order))
	depth, ties := (&sorter{list: l}).load(order, words, 0)
	var counters [1 << maxDigitBits]int32
	next, least, shift := countDigits(words, &counters)
	for row, word := range words {
		at := &next[(word-least)>>(shift&63)]
		order[*at] = int32(row)
		*at++
	}
	if shift == 0 && !ties {
		return order, nil
	}
	ends := slices.Clone(next)
	return order, parallel.Split(m.Workers, len(order), func(from, to int) {
		s, start := sorter{list: l}, 0
		for _, end := range ends {
			if s.rows = order[start:end]; start >= from && start < to && len(s.rows) > 1 {
				s.gather(words)
				s.finish(0, len(s.rows), depth, ties)
			}
			start = int(end)
		}
	})
}

// ordered reports whether the entries never descend, nor repeat if strict.
func (l *List) ordered(strict bool) bool {
	n := l.Len()
	if width := l.Width; width >= 8 && n > 0 {
		last := binary.BigEndian.Uint64(l.Data)
		for at := width; at+width <= len(l.Data); at += width {
			word := binary.BigEndian.Uint64(l.Data[at:])
			if word <= last {
				if order := bytes.Compare(l.Data[at-width:at], l.Data[at:at+width]); order > 0 || order == 0 && strict {
					return false
				}
			}
			last = word
		}
		return true
	}
	for i := 1; i < n; i++ {
		if order := bytes.Compare(l.At(i-1), l.At(i)); order >= 0 && (strict || order > 0) {
			return false
		}
	}
	return true
}

// sorter orders keys without comparing them. A comparison sort follows two
// pointers for each of its n log n steps; this one reads the eight bytes after
// the keys' common prefix once, radix-sorts those words, and returns to the
// keys only for rows whose words tie. Every step is stable.
type sorter struct {
	list List
	// words[i] is the current word of key rows[i].
	rows, spareRows   []int32
	words, spareWords []uint64
}

// gather takes the words of the current rows from those of all rows.
func (s *sorter) gather(all []uint64) {
	if n := len(s.rows); n > len(s.words) {
		n = min(n+n/4, len(all))
		s.words, s.spareWords, s.spareRows = make([]uint64, n), make([]uint64, n), make([]int32, n)
	}
	for i, row := range s.rows {
		s.words[i] = all[row]
	}
}

// load reads the words of rows whose keys agree in their first depth bytes. It
// returns the depth of the words, and whether keys with equal words may differ.
func (s *sorter) load(rows []int32, words []uint64, depth int) (wordDepth int, ties bool) {
	if s.list.Width == 8 {
		for i, row := range rows {
			words[i] = binary.BigEndian.Uint64(s.list.Data[8*int(row):])
		}
		return 0, false
	}
	depth += s.commonPrefix(rows, depth)
	longest := 0
	for i, row := range rows {
		rest := s.list.At(int(row))[depth:]
		words[i], longest = Word(rest), max(longest, len(rest))
	}
	if len(words) >= condenseLimit {
		condense(words)
	}
	return depth, longest > 8 || longest > 0 && s.list.Width == 0
}

// finish orders rows[from:to], whose words are loaded.
func (s *sorter) finish(from, to, depth int, ties bool) {
	s.sortWords(from, to)
	if !ties {
		return
	}
	words := s.words[from:to]
	for i := 0; i < len(words); {
		end := i + 1
		for end < len(words) && words[end] == words[i] {
			end++
		}
		if end-i > 1 {
			s.breakTie(from+i, from+end, depth+8)
		}
		i = end
	}
}

// breakTie orders rows whose keys, padded with zeros, agree in depth bytes.
func (s *sorter) breakTie(from, to, depth int) {
	rows := s.rows[from:to]
	if len(rows) <= 4 {
		slices.SortStableFunc(rows, func(a, b int32) int {
			return bytes.Compare(s.list.At(int(a)), s.list.At(int(b)))
		})
		return
	}
	// A key that ends before depth is a prefix of every longer one here.
	words := s.words[from:to]
	for i, row := range rows {
		words[i] = uint64(min(len(s.list.At(int(row))), depth))
	}
	s.sortWords(from, to)
	if short, _ := slices.BinarySearch(words, uint64(depth)); len(rows)-short > 1 {
		depth, ties := s.load(rows[short:], words[short:], depth)
		s.finish(from+short, to, depth, ties)
	}
}

func (s *sorter) commonPrefix(rows []int32, depth int) int {
	prefix := s.list.At(int(rows[0]))[depth:]
	for i := len(rows) - 1; i > 0 && len(prefix) > 0; i-- {
		if key := s.list.At(int(rows[i]))[depth:]; !bytes.HasPrefix(key, prefix) {
			prefix = prefix[:CommonPrefix(prefix, key)]
		}
	}
	return len(prefix)
}

// condense renumbers words, keeping their order, by the byte values that occur
// at each position. Text uses few, so that a radix pass over its plain bytes
// would fill few buckets.
func condense(words []uint64) {
	var ranks [8][256]uint64
	for _, w := range words {
		ranks[0][byte(w)], ranks[1][byte(w>>8)], ranks[2][byte(w>>16)], ranks[3][byte(w>>24)] = 1, 1, 1, 1
		ranks[4][byte(w>>32)], ranks[5][byte(w>>40)], ranks[6][byte(w>>48)], ranks[7][w>>56] = 1, 1, 1, 1
	}
	step := uint64(1)
	for position := range ranks {
		var rank uint64
		for value, occurs := range &ranks[position] {
			ranks[position][value], rank = rank, rank+occurs*step
		}
		step = rank
	}
	for i, w := range words {
		words[i] = ranks[0][byte(w)] + ranks[1][byte(w>>8)] + ranks[2][byte(w>>16)] + ranks[3][byte(w>>24)] +
			ranks[4][byte(w>>32)] + ranks[5][byte(w>>40)] + ranks[6][byte(w>>48)] + ranks[7][w>>56]
	}
}

// sortWords orders words[from:to] and their rows, most significant digit first.
func (s *sorter) sortWords(from, to int) {
	rows, words := s.rows[from:to], s.words[from:to]
	if len(words) <= insertionLimit {
		insertionSort(words, rows)
		return
	}
	if slices.IsSorted(words) {
		return
	}
	var counters [1 << maxDigitBits]int32
	ends, least, shift := countDigits(words, &counters)
	spareRows, spareWords := s.spareRows[from:to], s.spareWords[from:to]
	copy(spareRows, rows)
	copy(spareWords, words)
	for i, word := range spareWords {
		next := &ends[(word-least)>>(shift&63)]
		words[*next], rows[*next] = word, spareRows[i]
		*next++
	}
	if shift == 0 {
		return
	}
	// One insertion sort for all small buckets mispredicts fewer branches than
	// one for each.
	start, unsorted := 0, 0
	for _, end := range ends {
		if int(end)-start > insertionLimit {
			insertionSort(words[unsorted:start], rows[unsorted:start])
			s.sortWords(from+start, from+int(end))
			unsorted = int(end)
		}
		start = int(end)
	}
	insertionSort(words[unsorted:], rows[unsorted:])
}

// countDigits chooses the digit (word-least)>>shift for a radix pass, and
// returns where the words with each digit start.
func countDigits(words []uint64, counters *[1 << maxDigitBits]int32) (starts []int32, least uint64, shift uint) {
	least, most := words[0], words[0]
	for _, word := range words {
		least, most = min(least, word), max(most, word)
	}
	digitBits := min(bits.Len(uint(len(words)))+1, maxDigitBits)
	shift = uint(max(bits.Len64(most-least)-digitBits, 0)) & 63

	starts = counters[:(most-least)>>shift+1]
	for _, word := range words {
		starts[(word-least)>>shift]++
	}
	var sum int32
	for digit, count := range starts {
		starts[digit], sum = sum, sum+count
	}
	return starts, least, shift
}

func insertionSort(words []uint64, rows []int32) {
	rows = rows[:len(words)]
	for i := 1; i < len(words); i++ {
		word, row, at := words[i], rows[i], i
		for ; at > 0 && words[at-1] > word; at-- {
			words[at], rows[at] = words[at-1], rows[at-1]
		}
		words[at], rows[at] = word, row
	}
}

// Word returns a key's first eight bytes, padded with zeros, as a number that
// orders as they do.
func Word(key []byte) uint64 {
	if len(key) >= 8 {
		return binary.BigEndian.Uint64(key)
	}
	var word uint64
	for i, b := range key {
		word |= uint64(b) << (56 - 8*i)
	}
	return word
}

// CommonPrefix returns the number of leading bytes in which a and b agree.
func CommonPrefix(a, b []byte) int {
	n, i := min(len(a), len(b)), 0
	for ; i+8 <= n; i += 8 {
		if diff := binary.BigEndian.Uint64(a[i:]) ^ binary.BigEndian.Uint64(b[i:]); diff != 0 {
			return i + bits.LeadingZeros64(diff)/8
		}
	}
	for i < n && a[i] == b[i] {
		i++
	}
	return i
}
