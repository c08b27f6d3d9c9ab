package structs

import (
	"errors"
	"math"
	"reflect"
	"slices"
	"time"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

var errTooLarge = errors.New("the column passes 2 GiB; write fewer rows at a time")

// An encoder builds one array from successive blocks of slots.
type encoder interface {
	add(slots []unsafe.Pointer, offset uintptr) *misfit
	finish() arrow.ArrayData
}

// newEncoder returns an encoder for about rows values. The table's type for
// them, wanted, may be nil.
func newEncoder(s *shape, wanted arrow.DataType, path string, rows int) encoder {
	t := s.natural
	if s.adapts(wanted) {
		t = wanted
	}
	switch s.kind {
	case kindBool:
		return &boolEncoder{}
	case kindNumber:
		return newNumberEncoder(s, rows)
	case kindByteArray:
		return &fixedEncoder{t: t, width: s.goType.Len(), values: make([]byte, 0, rows*s.goType.Len())}
	case kindTime:
		if stamp, ok := t.(*arrow.TimestampType); ok {
			return converting(t, path, rows, timestampEncoding(stamp))
		}
		return converting(t, path, rows, encodeDate)
	case kindDuration:
		switch clock := t.(type) {
		case *arrow.Time32Type:
			return converting(t, path, rows, timeOfDayEncoding[int32](clock.Unit))
		case *arrow.Time64Type:
			return converting(t, path, rows, timeOfDayEncoding[int64](clock.Unit))
		}
		return converting(t, path, rows, func(d time.Duration) (int64, error) { return int64(d), nil })
	case kindString, kindBytes:
		if decimal, ok := t.(*arrow.Decimal128Type); ok {
			return converting(t, path, rows, func(text string) (decimal128.Num, error) { return parseDecimal(text, decimal) })
		}
		if isUUID(t) {
			return converting(t, path, rows, parseUUID)
		}
		return &bytesEncoder{t: t, path: path, nilIsNull: s.kind == kindBytes, offsets: make([]int32, 1, rows+1)}
	}
	return newNestedEncoder(s, wanted, path, rows)
}

// validity is a growing bitmap whose bits start out set.
type validity struct {
	bits        []byte
	rows, nulls int
}

// extend adds n rows and returns the number of the first.
func (v *validity) extend(n int) int {
	v.rows += n
	for len(v.bits)*8 < v.rows {
		v.bits = append(v.bits, 0xff)
	}
	return v.rows - n
}

func (v *validity) clear(row int) {
	v.bits[row>>3] &^= 1 << (row & 7)
	v.nulls++
}

func (v *validity) data(t arrow.DataType, children []arrow.ArrayData, buffers ...[]byte) arrow.ArrayData {
	all := make([]*memory.Buffer, 1, 3)
	if v.nulls > 0 {
		all[0] = memory.NewBufferBytes(v.bits)
	}
	for _, b := range buffers {
		all = append(all, memory.NewBufferBytes(b))
	}
	return array.NewData(t, v.rows, all, children, v.nulls, 0)
}

// grow lengthens values by n and returns the new part.
func grow[V any](values *[]V, n int) []V {
	old := len(*values)
	*values = slices.Grow(*values, n)[:old+n]
	return (*values)[old:]
}

func bytesOf[V any](values []V) []byte {
	var v V
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(v)))
}

type boolEncoder struct {
	validity
	values validity
}

func (e *boolEncoder) add(slots []unsafe.Pointer, offset uintptr) *misfit {
	first := e.extend(len(slots))
	e.values.extend(len(slots))
	for i, p := range slots {
		var value byte
		if p == nil {
			e.clear(first + i)
		} else {
			value = *(*byte)(unsafe.Add(p, offset))
		}
		e.values.bits[(first+i)>>3] &^= (value ^ 1) << ((first + i) & 7)
	}
	return nil
}

func (e *boolEncoder) finish() arrow.ArrayData {
	return e.data(arrow.FixedWidthTypes.Boolean, nil, e.values.bits[:bitutil.BytesForBits(int64(e.rows))])
}

// numberEncoder copies Go integers of type G, or floats of their width.
type numberEncoder[G, V integer] struct {
	validity
	t      arrow.DataType
	values []V
}

func newNumberEncoder(s *shape, rows int) encoder {
	switch k, size := s.goType.Kind(), s.goType.Size(); {
	case k == reflect.Int:
		return copying[int, int64](s.natural, rows)
	case k == reflect.Uint:
		return copying[uint, uint64](s.natural, rows)
	case size == 1:
		return copying[uint8, uint8](s.natural, rows)
	case size == 2:
		return copying[uint16, uint16](s.natural, rows)
	case size == 4:
		return copying[uint32, uint32](s.natural, rows)
	}
	return copying[uint64, uint64](s.natural, rows)
}

func copying[G, V integer](t arrow.DataType, rows int) encoder {
	return &numberEncoder[G, V]{t: t, values: make([]V, 0, rows)}
}

func (e *numberEncoder[G, V]) add(slots []unsafe.Pointer, offset uintptr) *misfit {
	first, out := e.extend(len(slots)), grow(&e.values, len(slots))
	for i, p := range slots {
		if p == nil {
			e.clear(first + i)
		} else {
			out[i] = V(*(*G)(unsafe.Add(p, offset)))
		}
	}
	return nil
}

func (e *numberEncoder[G, V]) finish() arrow.ArrayData { return e.data(e.t, nil, bytesOf(e.values)) }

// convertingEncoder stores each G as a V, or refuses it.
type convertingEncoder[G, V any] struct {
	validity
	t       arrow.DataType
	path    string
	convert func(G) (V, error)
	values  []V
}

func converting[G, V any](t arrow.DataType, path string, rows int, convert func(G) (V, error)) encoder {
	return &convertingEncoder[G, V]{t: t, path: path, convert: convert, values: make([]V, 0, rows)}
}

func (e *convertingEncoder[G, V]) add(slots []unsafe.Pointer, offset uintptr) *misfit {
	first, out := e.extend(len(slots)), grow(&e.values, len(slots))
	for i, p := range slots {
		if p == nil {
			e.clear(first + i)
			continue
		}
		var err error
		if out[i], err = e.convert(*(*G)(unsafe.Add(p, offset))); err != nil {
			return &misfit{i, e.path, err}
		}
	}
	return nil
}

func (e *convertingEncoder[G, V]) finish() arrow.ArrayData {
	return e.data(e.t, nil, bytesOf(e.values))
}

type fixedEncoder struct {
	validity
	t      arrow.DataType
	width  int
	values []byte
}

func (e *fixedEncoder) add(slots []unsafe.Pointer, offset uintptr) *misfit {
	first, out := e.extend(len(slots)), grow(&e.values, len(slots)*e.width)
	for i, p := range slots {
		if p == nil {
			e.clear(first + i)
		} else {
			copy(out[i*e.width:], unsafe.Slice((*byte)(unsafe.Add(p, offset)), e.width))
		}
	}
	return nil
}

func (e *fixedEncoder) finish() arrow.ArrayData { return e.data(e.t, nil, e.values) }

// bytesEncoder takes strings and byte slices, whose headers begin alike.
type bytesEncoder struct {
	validity
	t         arrow.DataType
	path      string
	nilIsNull bool
	offsets   []int32
	values    []byte
}

func (e *bytesEncoder) add(slots []unsafe.Pointer, offset uintptr) *misfit {
	first, ends := e.extend(len(slots)), grow(&e.offsets, len(slots))
	end := int64(len(e.values))
	for i, p := range slots {
		if p == nil || e.nilIsNull && *(*[]byte)(unsafe.Add(p, offset)) == nil {
			e.clear(first + i)
		} else if end += int64(len(*(*string)(unsafe.Add(p, offset)))); end > math.MaxInt32 {
			return &misfit{i, e.path, errTooLarge}
		}
		ends[i] = int32(end)
	}
	if end > int64(cap(e.values)) {
		// Expect the remaining rows to be like those so far, within reason.
		expected := end * int64(cap(e.offsets)) / int64(len(e.offsets))
		room := min(max(expected+expected/16, end+end/4), 2*end+16<<20, math.MaxInt32)
		e.values = append(make([]byte, 0, room), e.values...)
	}
	starts, values := e.offsets[first:], e.values[:end]
	for i, p := range slots {
		if p != nil {
			copy(values[starts[i]:], *(*string)(unsafe.Add(p, offset)))
		}
	}
	e.values = values
	return nil
}

func (e *bytesEncoder) finish() arrow.ArrayData {
	return e.data(e.t, nil, bytesOf(e.offsets), e.values)
}
