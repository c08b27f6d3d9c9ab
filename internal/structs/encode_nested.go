package structs

import (
	"bytes"
	"cmp"
	"math"
	"reflect"
	"slices"
	"time"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// sliceHeader is the layout of a slice of any type.
type sliceHeader struct {
	data     unsafe.Pointer
	len, cap int
}

func newNestedEncoder(s *shape, wanted arrow.DataType, path string, rows int) encoder {
	var children []arrow.Field
	if nested, ok := wanted.(arrow.NestedType); ok {
		children = nested.Fields()
	}
	var key, element arrow.DataType
	switch t := wanted.(type) {
	case *arrow.MapType:
		key, element = t.KeyType(), t.ItemType()
	case *arrow.ListType:
		element = t.Elem()
	}
	switch s.kind {
	case kindStruct:
		e := &structEncoder{fields: s.fields}
		for _, f := range s.fields {
			e.children = append(e.children, newEncoder(f.shape, typeNamed(children, f.name), join(path, f.name), rows))
		}
		return e
	case kindSlice, kindArray, kindMap:
		e := &listEncoder{shape: s, path: path, offsets: make([]int32, 1, rows+1), elements: newEncoder(s.inner, element, path, 0)}
		if s.kind == kindMap {
			e.keys = newEncoder(s.key, key, path, 0)
		}
		return e
	}
	return &indirectEncoder{shape: s, encoder: newEncoder(s.inner, wanted, path, rows)}
}

// indirectEncoder looks through a pointer or an Opt.
type indirectEncoder struct {
	encoder
	shape *shape
	inner []unsafe.Pointer
}

func (e *indirectEncoder) add(slots []unsafe.Pointer, offset uintptr) *misfit {
	e.inner = e.inner[:0]
	inner, isOpt := grow(&e.inner, len(slots)), e.shape.kind == kindOpt
	for i, p := range slots {
		if p != nil {
			if p = unsafe.Add(p, offset); !isOpt {
				p = *(*unsafe.Pointer)(p)
			} else if *(*presence)(p) != set {
				p = nil
			}
		}
		inner[i] = p
	}
	return e.encoder.add(inner, e.shape.innerOffset)
}

type structEncoder struct {
	validity
	fields   []field
	children []encoder
}

func (e *structEncoder) add(slots []unsafe.Pointer, offset uintptr) *misfit {
	first := e.extend(len(slots))
	for i, p := range slots {
		if p == nil {
			e.clear(first + i)
		}
	}
	for i, child := range e.children {
		if bad := child.add(slots, offset+e.fields[i].offset); bad != nil {
			return bad
		}
	}
	return nil
}

func (e *structEncoder) finish() arrow.ArrayData {
	fields, children := make([]arrow.Field, len(e.fields)), make([]arrow.ArrayData, len(e.fields))
	for i, child := range e.children {
		children[i] = child.finish()
		fields[i] = nullable(e.fields[i].name, children[i].DataType())
	}
	return e.data(arrow.StructOf(fields...), children)
}

// listEncoder takes slices, arrays and maps.
type listEncoder struct {
	validity
	shape                  *shape
	path                   string
	offsets                []int32
	keys, elements         encoder
	keySlots, elementSlots []unsafe.Pointer
}

func (e *listEncoder) add(slots []unsafe.Pointer, offset uintptr) *misfit {
	first, ends := e.extend(len(slots)), grow(&e.offsets, len(slots))
	before := int64(e.offsets[first])
	e.keySlots, e.elementSlots = e.keySlots[:0], e.elementSlots[:0]
	for i, p := range slots {
		if p == nil || !e.collect(unsafe.Add(p, offset)) {
			e.clear(first + i)
		}
		end := before + int64(len(e.elementSlots))
		if end > math.MaxInt32 {
			return &misfit{i, e.path, errTooLarge}
		}
		ends[i] = int32(end)
	}
	bad := e.elements.add(e.elementSlots, 0)
	if bad == nil && e.keys != nil {
		bad = e.keys.add(e.keySlots, 0)
	}
	if bad != nil {
		bad.slot, _ = slices.BinarySearch(ends, int32(before)+int32(bad.slot)+1)
	}
	return bad
}

// collect notes the slots of the elements at p, or reports false for nil.
func (e *listEncoder) collect(p unsafe.Pointer) bool {
	var n int
	switch e.shape.kind {
	case kindMap:
		return e.collectEntries(reflect.NewAt(e.shape.goType, p).Elem())
	case kindArray:
		n = e.shape.goType.Len()
	default:
		header := (*sliceHeader)(p)
		p, n = header.data, header.len
	}
	size := e.shape.inner.goType.Size()
	for i := range uintptr(n) {
		e.elementSlots = append(e.elementSlots, unsafe.Add(p, i*size))
	}
	return p != nil
}

// collectEntries copies a map's entries out, since they have no address, and
// orders them by key, so that equal maps are stored alike.
func (e *listEncoder) collectEntries(m reflect.Value) bool {
	n := m.Len()
	if n == 0 {
		return !m.IsNil()
	}
	keys := reflect.MakeSlice(reflect.SliceOf(e.shape.key.goType), n, n)
	values := reflect.MakeSlice(reflect.SliceOf(e.shape.inner.goType), n, n)
	order := make([]int, n)
	for i, entry := 0, m.MapRange(); i < n && entry.Next(); i++ {
		keys.Index(i).SetIterKey(entry)
		values.Index(i).SetIterValue(entry)
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return compareKeys(keys.Index(a), keys.Index(b)) })
	for _, i := range order {
		e.keySlots = append(e.keySlots, keys.Index(i).Addr().UnsafePointer())
		e.elementSlots = append(e.elementSlots, values.Index(i).Addr().UnsafePointer())
	}
	return true
}

func compareKeys(a, b reflect.Value) int {
	switch {
	case a.Kind() == reflect.String:
		return cmp.Compare(a.String(), b.String())
	case a.CanInt():
		return cmp.Compare(a.Int(), b.Int())
	case a.CanUint():
		return cmp.Compare(a.Uint(), b.Uint())
	case a.CanFloat():
		return cmp.Compare(a.Float(), b.Float())
	case a.Kind() == reflect.Array:
		return bytes.Compare(a.Bytes(), b.Bytes())
	case a.Kind() == reflect.Bool:
		return cmp.Compare(*(*byte)(a.Addr().UnsafePointer()), *(*byte)(b.Addr().UnsafePointer()))
	}
	return (*time.Time)(a.Addr().UnsafePointer()).Compare(*(*time.Time)(b.Addr().UnsafePointer()))
}

func (e *listEncoder) finish() arrow.ArrayData {
	elements := e.elements.finish()
	if e.keys == nil {
		return e.data(listOf(elements.DataType()), []arrow.ArrayData{elements}, bytesOf(e.offsets))
	}
	keys := e.keys.finish()
	t := arrow.MapOf(keys.DataType(), elements.DataType())
	entries := array.NewData(t.Elem(), keys.Len(), []*memory.Buffer{nil}, []arrow.ArrayData{keys, elements}, 0, 0)
	return e.data(t, []arrow.ArrayData{entries}, bytesOf(e.offsets))
}
