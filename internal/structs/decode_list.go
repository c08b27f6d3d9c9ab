package structs

import (
	"fmt"
	"reflect"
	"slices"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// offsetsOf returns the n+1 offsets of n rows of a list, map, string or binary.
func offsetsOf(column arrow.Array, start, n int) []int32 {
	return valuesOf[int32](column, start, n+1)
}

// decodeElements decodes into one new slice the elements of the rows that have
// a slot. Element k of the column lands at k-offsets[0].
func decodeElements(t reflect.Type, decode decoder, elements arrow.Array, offsets []int32, rows []unsafe.Pointer) (reflect.Value, *misfit) {
	first := offsets[0]
	slots := make([]unsafe.Pointer, offsets[len(rows)]-first)
	out := allocate(t, len(slots))
	if len(slots) == 0 {
		return out, nil
	}
	base, size := out.UnsafePointer(), t.Size()
	for i, p := range rows {
		for k := offsets[i] - first; p != nil && k < offsets[i+1]-first; k++ {
			slots[k] = unsafe.Add(base, uintptr(k)*size)
		}
	}
	bad := decode(elements, int(first), slots, 0)
	if bad != nil {
		bad.slot, _ = slices.BinarySearch(offsets[1:], first+int32(bad.slot)+1)
	}
	return out, bad
}

func listDecoder(s *shape, decode decoder, path string) decoder {
	var valid []unsafe.Pointer
	return func(column arrow.Array, start int, slots []unsafe.Pointer, offset uintptr) *misfit {
		valid = validSlots(valid, column, start, slots, offset)
		offsets := offsetsOf(column, start, len(slots))
		elements, bad := decodeElements(s.inner.goType, decode, column.(*array.List).ListValues(), offsets, valid)
		if bad != nil {
			return bad
		}
		base, size := elements.UnsafePointer(), s.inner.goType.Size()
		for i, p := range valid {
			switch from, n := int(offsets[i]-offsets[0]), int(offsets[i+1]-offsets[i]); {
			case p == nil:
			case s.kind == kindArray && n != s.goType.Len():
				return &misfit{i, path, fmt.Errorf("a list of %d does not fit Go type %s", n, s.goType)}
			case s.kind == kindArray:
				reflect.Copy(reflect.NewAt(s.goType, p).Elem(), elements.Slice(from, from+n))
			case n == 0: // its own position may lie past the allocation
				*(*sliceHeader)(p) = sliceHeader{data: base}
			default:
				*(*sliceHeader)(p) = sliceHeader{unsafe.Add(base, uintptr(from)*size), n, n}
			}
		}
		return nil
	}
}

func mapDecoder(s *shape, t *arrow.MapType, path string) (decoder, error) {
	decodeKeys, err := newDecoder(s.key, t.KeyType(), path)
	if err != nil {
		return nil, err
	}
	decodeItems, err := newDecoder(s.inner, t.ItemType(), path)
	var valid []unsafe.Pointer
	return func(column arrow.Array, start int, slots []unsafe.Pointer, offset uintptr) *misfit {
		valid = validSlots(valid, column, start, slots, offset)
		offsets, entries := offsetsOf(column, start, len(slots)), column.(*array.Map).ListValues().(*array.Struct)
		keys, bad := decodeElements(s.key.goType, decodeKeys, entries.Field(0), offsets, valid)
		if bad != nil {
			return bad
		}
		items, bad := decodeElements(s.inner.goType, decodeItems, entries.Field(1), offsets, valid)
		if bad != nil {
			return bad
		}
		for i, p := range valid {
			if p == nil {
				continue
			}
			from, to := int(offsets[i]-offsets[0]), int(offsets[i+1]-offsets[0])
			m := reflect.MakeMapWithSize(s.goType, to-from)
			for k := from; k < to; k++ {
				m.SetMapIndex(keys.Index(k), items.Index(k))
			}
			if m.Len() != to-from {
				return &misfit{i, path, fmt.Errorf("a map with a repeated key does not fit Go type %s", s.goType)}
			}
			reflect.NewAt(s.goType, p).Elem().Set(m)
		}
		return nil
	}, err
}
