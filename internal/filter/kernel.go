package filter

import (
	"bytes"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/internal/keys"
)

// A kernel adds to out the rows whose slots pass a test, null or not.
type kernel func(column arrow.Array, out rowSet) error

// maxScans is the longest list for which a pass for each value beats a hash set.
const maxScans = 8

type number interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 | float32 | float64
}

func newKernel(n *node) (kernel, error) {
	switch n.field.Type.ID() {
	case arrow.INT8:
		return numberKernel[int8](n)
	case arrow.INT16:
		return numberKernel[int16](n)
	case arrow.INT32, arrow.DATE32, arrow.TIME32:
		return numberKernel[int32](n)
	case arrow.INT64, arrow.TIME64, arrow.TIMESTAMP:
		return numberKernel[int64](n)
	case arrow.UINT8:
		return numberKernel[uint8](n)
	case arrow.UINT16:
		return numberKernel[uint16](n)
	case arrow.UINT32:
		return numberKernel[uint32](n)
	case arrow.UINT64:
		return numberKernel[uint64](n)
	case arrow.FLOAT32:
		return numberKernel[float32](n)
	case arrow.FLOAT64:
		return numberKernel[float64](n)
	default:
		return encodedKernel(n), nil
	}
}

// bit compiles to no branch.
func bit(truth bool) uint64 {
	if truth {
		return 1
	}
	return 0
}

func setOf[T comparable](values []T) map[T]bool {
	set := make(map[T]bool, len(values))
	for _, v := range values {
		set[v] = true
	}
	return set
}

// numberKernel relies on Go's operators and maps, which treat NaN and -0 as IEEE 754 does.
func numberKernel[T number](n *node) (kernel, error) {
	decoded, err := decode(n.field.Type, n.values)
	if err != nil {
		return nil, err
	}
	values := arrow.GetValues[T](decoded.Data(), 1)
	if len(values) > maxScans {
		set, low, high := setOf(values), values[0], values[len(values)-1]
		return func(column arrow.Array, out rowSet) error {
			for i, v := range arrow.GetValues[T](column.Data(), 1) {
				out[i/64] |= bit(low <= v && v <= high && set[v]) << (i & 63)
			}
			return nil
		}, nil
	}
	return func(column arrow.Array, out rowSet) error {
		slots := arrow.GetValues[T](column.Data(), 1)
		for i := range out {
			for _, value := range values {
				out[i] |= compareNumbers(slots[64*i:min(64*i+64, len(slots))], n.op, value)
			}
		}
		return nil
	}, nil
}

// compareNumbers tests up to 64 slots.
func compareNumbers[T number](slots []T, op operator, value T) (word uint64) {
	switch op {
	case opLt:
		for i := len(slots) - 1; i >= 0; i-- {
			word = 2*word + bit(slots[i] < value)
		}
	case opLe:
		for i := len(slots) - 1; i >= 0; i-- {
			word = 2*word + bit(slots[i] <= value)
		}
	case opGt:
		for i := len(slots) - 1; i >= 0; i-- {
			word = 2*word + bit(slots[i] > value)
		}
	case opGe:
		for i := len(slots) - 1; i >= 0; i-- {
			word = 2*word + bit(slots[i] >= value)
		}
	default:
		for i := len(slots) - 1; i >= 0; i-- {
			word = 2*word + bit(slots[i] == value)
		}
	}
	return word
}

// encodedKernel compares encodings, which for strings and binary values are their own bytes.
func encodedKernel(n *node) kernel {
	passes := encodedTest(n.op, n.values)
	return func(column arrow.Array, out rowSet) error {
		slots, err := keys.Values(column)
		for i := range slots.Len() {
			out[i/64] |= bit(passes(slots.At(i))) << (i & 63)
		}
		return err
	}
}

func encodedTest(op operator, values []string) func([]byte) bool {
	if len(values) != 1 {
		set := setOf(values)
		return func(slot []byte) bool { return set[string(slot)] }
	}
	switch value := []byte(values[0]); op {
	case opLt:
		return func(slot []byte) bool { return bytes.Compare(slot, value) < 0 }
	case opLe:
		return func(slot []byte) bool { return bytes.Compare(slot, value) <= 0 }
	case opGt:
		return func(slot []byte) bool { return bytes.Compare(slot, value) > 0 }
	case opGe:
		return func(slot []byte) bool { return bytes.Compare(slot, value) >= 0 }
	case opPrefix:
		return func(slot []byte) bool { return bytes.HasPrefix(slot, value) }
	default:
		return func(slot []byte) bool { return bytes.Equal(slot, value) }
	}
}
