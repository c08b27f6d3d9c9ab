package structs

import (
	"reflect"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarn-table/tarn/internal/failure"
	"github.com/tarn-table/tarn/internal/schema"
)

// A decoder stores the rows of column from start on into slots, which hold zero
// values. It leaves a slot alone for a null.
type decoder func(column arrow.Array, start int, slots []unsafe.Pointer, offset uintptr) *misfit

// Columns returns the names of the table's columns that T reads. A field with
// no column, or with one that it can never hold, is an error.
func Columns[T any](table *arrow.Schema) ([]string, error) {
	s, err := rowShape(reflect.TypeFor[T]())
	if err != nil {
		return nil, err
	}
	var names []string
	columns := table.Fields()
	for _, f := range s.fields {
		if f.name == opColumn {
			continue
		}
		if _, err := newDecoder(f.shape, typeNamed(columns, f.name), f.name); err != nil {
			return nil, err
		}
		names = append(names, f.name)
	}
	return names, nil
}

// Decode turns a batch into rows that share no memory with it. Fields take the
// columns of their name; a field with none keeps its zero value.
func Decode[T any](batch arrow.RecordBatch) ([]T, error) {
	t := reflect.TypeFor[T]()
	s, err := rowShape(t)
	if err != nil {
		return nil, err
	}
	type step struct {
		decode decoder
		column arrow.Array
		offset uintptr
	}
	var steps []step
	for _, f := range s.fields {
		if found := batch.Schema().FieldIndices(f.name); len(found) > 0 {
			column := batch.Column(found[0])
			decode, err := newDecoder(f.shape, column.DataType(), f.name)
			if err != nil {
				return nil, err
			}
			steps = append(steps, step{decode, column, f.offset})
		}
	}
	rows := make([]T, batch.NumRows())
	block := make([]unsafe.Pointer, min(blockRows, len(rows)))
	for start := 0; start < len(rows); start += blockRows {
		slots := block[:min(blockRows, len(rows)-start)]
		for i := range slots {
			slots[i] = unsafe.Pointer(&rows[start+i])
		}
		if t.Kind() == reflect.Pointer {
			allocatePointees(t.Elem(), slots)
		}
		for _, step := range steps {
			if bad := step.decode(step.column, start, slots, step.offset); bad != nil {
				return nil, bad.inBlock(start)
			}
		}
	}
	return rows, nil
}

func newDecoder(s *shape, t arrow.DataType, path string) (decoder, error) {
	if t == nil {
		return nil, failure.Inputf(path, "the struct has this field, and the table has no such column")
	}
	switch s.kind {
	case kindPointer, kindEmbedded, kindOpt:
		inner, err := newDecoder(s.inner, t, path)
		return indirectDecoder(s, inner), err
	case kindStruct:
		if t, ok := t.(*arrow.StructType); ok {
			return structDecoder(s, t, path)
		}
	case kindSlice, kindArray:
		if t, ok := t.(*arrow.ListType); ok {
			elements, err := newDecoder(s.inner, t.Elem(), path)
			return listDecoder(s, elements, path), err
		}
	case kindMap:
		if t, ok := t.(*arrow.MapType); ok {
			return mapDecoder(s, t, path)
		}
	default:
		if decode := scalarDecoder(s, t, path); decode != nil {
			return decode, nil
		}
	}
	return nil, failure.Inputf(path, "Go type %s cannot hold a column of type %s", s.goType, schema.FormatType(t))
}

func allocate(t reflect.Type, n int) reflect.Value {
	return reflect.MakeSlice(reflect.SliceOf(t), n, n)
}

// allocatePointees replaces each slot, which holds a pointer to t, by the
// pointer's target. Nil pointers get new targets, all from one allocation.
func allocatePointees(t reflect.Type, slots []unsafe.Pointer) {
	var targets unsafe.Pointer
	for i, p := range slots {
		if p == nil {
			continue
		}
		pointer := (*unsafe.Pointer)(p)
		if *pointer == nil {
			if targets == nil {
				targets = allocate(t, len(slots)).UnsafePointer()
			}
			*pointer = unsafe.Add(targets, uintptr(i)*t.Size())
		}
		slots[i] = *pointer
	}
}

// validSlots returns, in reused memory, the addresses of the slots whose row is
// not null.
func validSlots(reuse []unsafe.Pointer, column arrow.Array, start int, slots []unsafe.Pointer, offset uintptr) []unsafe.Pointer {
	nulls := nullsOf(column, start)
	reuse = reuse[:0]
	for i, p := range slots {
		if p == nil || nulls.at(i) {
			reuse = append(reuse, nil)
		} else {
			reuse = append(reuse, unsafe.Add(p, offset))
		}
	}
	return reuse
}

func indirectDecoder(s *shape, inner decoder) decoder {
	var valid []unsafe.Pointer
	return func(column arrow.Array, start int, slots []unsafe.Pointer, offset uintptr) *misfit {
		valid = validSlots(valid, column, start, slots, offset)
		if s.kind != kindOpt {
			allocatePointees(s.goType.Elem(), valid)
			return inner(column, start, valid, s.innerOffset)
		}
		for i, p := range slots {
			if valid[i] != nil {
				*(*presence)(valid[i]) = set
			} else if p != nil {
				*(*presence)(unsafe.Add(p, offset)) = null
			}
		}
		return inner(column, start, valid, s.innerOffset)
	}
}

func structDecoder(s *shape, t *arrow.StructType, path string) (decoder, error) {
	children, positions := make([]decoder, len(s.fields)), make([]int, len(s.fields))
	for i, f := range s.fields {
		var err error
		if children[i], err = newDecoder(f.shape, typeNamed(t.Fields(), f.name), join(path, f.name)); err != nil {
			return nil, err
		}
		positions[i], _ = t.FieldIdx(f.name)
	}
	var valid []unsafe.Pointer
	return func(column arrow.Array, start int, slots []unsafe.Pointer, offset uintptr) *misfit {
		valid = validSlots(valid, column, start, slots, offset)
		for i, decode := range children {
			if bad := decode(column.(*array.Struct).Field(positions[i]), start, valid, s.fields[i].offset); bad != nil {
				return bad
			}
		}
		return nil
	}, nil
}
