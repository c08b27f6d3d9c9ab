package workload

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"math/bits"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// Customers is the number of distinct values in the customer column.
const Customers = 5_000_000

var (
	cities  = vocabulary(1000, func(i int) string { return fmt.Sprintf("city-%03d", i) })
	depots  = vocabulary(1000, func(i int) string { return fmt.Sprintf("depot-%03d", i) })
	states  = []string{"created", "picked", "sorting", "flying", "delivering", "signed"}
	streets = vocabulary(50_000, func(i int) string {
		return fmt.Sprintf("%d Road %d, Block %d, District %d", i*7%997, i%89, i%31, i%17)
	})
)

func vocabulary(size int, word func(int) string) []string {
	words := make([]string, size)
	for i := range words {
		words[i] = word(i)
	}
	return words
}

// mix is the finalizer of SplitMix64, a bijection.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xBF58476D1CE4E5B9
	x = (x ^ x>>27) * 0x94D049BB133111EB
	return x ^ x>>31
}

// below maps a random word evenly to a number under limit.
func below(word, limit uint64) uint64 {
	high, _ := bits.Mul64(word, limit)
	return high
}

// cells is what one column of a batch is drawn from.
type cells struct {
	ids      []int64
	versions []uint16 // nil if all are 0
	salt     uint64   // differs for each column
}

func saltOf(column int) uint64 { return mix(uint64(column) + 1) }

func (c *cells) version(i int) uint64 {
	if c.versions == nil {
		return 0
	}
	return uint64(c.versions[i])
}

// random returns a word that changes with each version of row i.
func (c *cells) random(i int) uint64 {
	return mix(uint64(c.ids[i]) + c.version(i)<<48 + c.salt)
}

// fixed returns a word that all versions of row i share.
func (c *cells) fixed(i int) uint64 { return mix(uint64(c.ids[i]) + c.salt) }

type column struct {
	name string
	draw func(cells) arrow.Array
}

func (s Shape) columns() []column {
	var all []column
	switch s.Keys {
	case UUID, TimeOrdered:
		all = []column{{"id", func(c cells) arrow.Array { return uuids(c, s.Keys == TimeOrdered) }}}
	case Ascending:
		all = []column{{"id", rowNumbers}}
	case Gapped:
		all = []column{{"id", gapped}}
	case Composite:
		all = []column{{"depot", words(depots, (*cells).fixed)}, {"id", rowNumbers}}
	}
	all = append(all, column{OrderBy, versions})
	if s.Span > 0 {
		all = append(all, column{"span", spans(s.Span)})
	}
	if s.Width == Narrow {
		return append(all, column{"value", uniform[int32](0, 16)})
	}
	city := words(cities[:400], (*cells).random)
	origin := city
	if s.Origins > 0 {
		origin = words(cities[:s.Origins], (*cells).fixed)
	}
	all = append(all, []column{
		{"updated_at", updateTimes},
		{"customer", uniform[int64](0, Customers)},
		{"origin", origin},
		{"destination", city},
		{"state", words(states, (*cells).random)},
		{"address", words(streets, (*cells).random)},
		{"weight", weights},
		{"fee_cents", uniform[int64](800, 50_000)},
		{"pieces", uniform[int32](1, 9)},
		{"insured", insured},
	}...)
	extras := []func(cells) arrow.Array{uniform[int64](0, 1_000_000), weights, city, uniform[int32](0, 100)}
	for s.Width == Wide && len(all) < 100 {
		all = append(all, column{fmt.Sprintf("extra_%d", len(all)), extras[len(all)%len(extras)]})
	}
	return all
}

func wrap(kind arrow.DataType, rows int, data ...[]byte) arrow.Array {
	buffers := []*memory.Buffer{nil}
	for _, bytes := range data {
		buffers = append(buffers, memory.NewBufferBytes(bytes))
	}
	return array.MakeFromData(array.NewData(kind, rows, buffers, nil, 0, 0))
}

func numbers[T int32 | int64 | float64](values []T) arrow.Array {
	return wrap(arrow.GetDataType[T](), len(values), arrow.GetBytes(values))
}

func rowNumbers(c cells) arrow.Array { return numbers(append([]int64(nil), c.ids...)) }

func gapped(c cells) arrow.Array {
	values := make([]int64, len(c.ids))
	for i, id := range c.ids {
		values[i] = id<<2 | int64(c.fixed(i)>>62)
	}
	return numbers(values)
}

var zeros = make([]int64, chunkRows)

func versions(c cells) arrow.Array {
	if c.versions == nil && len(c.ids) <= len(zeros) {
		return numbers(zeros[:len(c.ids)])
	}
	values := make([]int64, len(c.ids))
	for i, version := range c.versions {
		values[i] = int64(version)
	}
	return numbers(values)
}

func spans(span int64) func(cells) arrow.Array {
	return func(c cells) arrow.Array {
		values := make([]int32, len(c.ids))
		var current int64 // Rows in order rarely need the division.
		for i, id := range c.ids {
			if uint64(id-current*span) >= uint64(span) {
				current = id / span
			}
			values[i] = int32(current)
		}
		return numbers(values)
	}
}

func uniform[T int32 | int64](low, high T) func(cells) arrow.Array {
	return func(c cells) arrow.Array {
		values := make([]T, len(c.ids))
		for i := range values {
			values[i] = low + T(below(c.random(i), uint64(high-low)))
		}
		return numbers(values)
	}
}

// updateTimes gives each version ten minutes of its own.
func updateTimes(c cells) arrow.Array {
	const epoch, window = 1_700_000_000_000_000, 600_000_000
	values := make([]int64, len(c.ids))
	for i := range values {
		values[i] = epoch + int64(c.version(i))*window + int64(below(c.random(i), window))
	}
	return wrap(&arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: "UTC"}, len(values), arrow.GetBytes(values))
}

// weights follows a gamma distribution of shape 2 and scale 1.5, which is the
// sum of two exponentials, to two decimal places.
func weights(c cells) arrow.Array {
	values := make([]float64, len(c.ids))
	for i := range values {
		word := c.random(i)
		product := (float64(word>>32) + 0.5) * (float64(uint32(word)) + 0.5) / (1 << 64)
		values[i] = math.Floor(-150*math.Log(product)+0.5) / 100
	}
	return numbers(values)
}

func insured(c cells) arrow.Array {
	set := make([]byte, (len(c.ids)+7)/8)
	for i := range c.ids {
		if below(c.random(i), 5) == 0 {
			set[i/8] |= 1 << (i % 8)
		}
	}
	return wrap(arrow.FixedWidthTypes.Boolean, len(c.ids), set)
}

func words(choices []string, word func(*cells, int) uint64) func(cells) arrow.Array {
	return func(c cells) arrow.Array {
		picks, offsets := make([]uint16, len(c.ids)), make([]int32, len(c.ids)+1)
		for i := range picks {
			picks[i] = uint16(below(word(&c, i), uint64(len(choices))))
			offsets[i+1] = offsets[i] + int32(len(choices[picks[i]]))
		}
		text := make([]byte, offsets[len(picks)])
		for i, pick := range picks {
			copy(text[offsets[i]:], choices[pick])
		}
		return wrap(arrow.BinaryTypes.String, len(picks), arrow.GetBytes(offsets), text)
	}
}

func uuids(c cells, ordered bool) arrow.Array {
	const size = 36
	text, offsets := make([]byte, size*len(c.ids)), make([]int32, len(c.ids)+1)
	for i, id := range c.ids {
		high := c.fixed(i)
		low := mix(^high)
		if ordered {
			high = uint64(id)<<16 | high>>48
		}
		var raw [16]byte
		var digits [32]byte
		binary.BigEndian.PutUint64(raw[:], high)
		binary.BigEndian.PutUint64(raw[8:], low)
		hex.Encode(digits[:], raw[:])
		out := text[size*i : size*(i+1)]
		out[8], out[13], out[18], out[23] = '-', '-', '-', '-'
		copy(out, digits[:8])
		copy(out[9:], digits[8:12])
		copy(out[14:], digits[12:16])
		copy(out[19:], digits[16:20])
		copy(out[24:], digits[20:])
		offsets[i+1] = int32(size * (i + 1))
	}
	return wrap(arrow.BinaryTypes.String, len(c.ids), arrow.GetBytes(offsets), text)
}
