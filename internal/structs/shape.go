// Package structs converts slices of Go structs to and from Arrow batches.
//
// Reflection runs once for each Go type, and yields its shape: a tree of field
// offsets. A conversion pairs that tree with Arrow types, and then takes the
// rows a block at a time, running one typed loop for each column. A block stays
// in the processor's cache while all its columns are visited.
//
// Every loop works on slots: a list of addresses and an offset to add to each.
// A nil address is a null on the way in, and a row to skip on the way out.
// Pointers, Opts, slices and maps only compute the slots of their contents, so
// the loops over scalars are the same at any depth.
package structs

import (
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/extensions"

	"github.com/tarn-table/tarn/internal/failure"
)

const (
	opColumn     = "_op"
	absentPrefix = "_absent."
	blockRows    = 256
)

type kind uint8

const (
	kindBool kind = iota
	kindNumber
	kindString
	kindBytes
	kindByteArray
	kindTime
	kindDuration
	kindPointer
	kindEmbedded // a pointer to an embedded struct, seen from one of its fields
	kindOpt
	kindSlice
	kindArray
	kindMap
	kindStruct
)

// A shape says where a Go type keeps its values, and which column type they
// have if no table says otherwise.
type shape struct {
	kind    kind
	goType  reflect.Type
	natural arrow.DataType
	// inner is what a pointer, Opt, slice, array or map holds. For an Opt and
	// an embedded pointer it lies at innerOffset.
	inner       *shape
	innerOffset uintptr
	key         *shape
	fields      []field
	// Only a row has columns, and lastBatch, the schema that Encode last gave it.
	// Small batches mostly share one, which is dear to build and to compare.
	columns   *arrow.Schema
	lastBatch atomic.Pointer[arrow.Schema]
}

type field struct {
	name   string
	offset uintptr
	depth  int // of embedding
	shape  *shape
}

var (
	timeType     = reflect.TypeFor[time.Time]()
	durationType = reflect.TypeFor[time.Duration]()
	optPackage   = reflect.TypeFor[Opt[int]]().PkgPath()
	uuidType     = extensions.NewUUIDType()

	numberTypes = map[reflect.Kind]arrow.DataType{
		reflect.Int8: arrow.PrimitiveTypes.Int8, reflect.Uint8: arrow.PrimitiveTypes.Uint8,
		reflect.Int16: arrow.PrimitiveTypes.Int16, reflect.Uint16: arrow.PrimitiveTypes.Uint16,
		reflect.Int32: arrow.PrimitiveTypes.Int32, reflect.Uint32: arrow.PrimitiveTypes.Uint32,
		reflect.Int64: arrow.PrimitiveTypes.Int64, reflect.Uint64: arrow.PrimitiveTypes.Uint64,
		reflect.Int: arrow.PrimitiveTypes.Int64, reflect.Uint: arrow.PrimitiveTypes.Uint64,
		reflect.Float32: arrow.PrimitiveTypes.Float32, reflect.Float64: arrow.PrimitiveTypes.Float64,
	}

	rowShapes sync.Map // reflect.Type to *shape
)

// rowShape returns the shape of a struct, given its type or a pointer to it.
func rowShape(t reflect.Type) (*shape, error) {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if known, ok := rowShapes.Load(t); ok {
		return known.(*shape), nil
	}
	if !isPlainStruct(t) {
		return nil, failure.Inputf("", "a row must be a struct, not %s", t)
	}
	s, err := shapeOf(t, "", "", nil)
	if err != nil {
		return nil, err
	}
	s.columns = naturalColumns(s)
	rowShapes.Store(t, s)
	return s, nil
}

func isOpt(t reflect.Type) bool {
	return t.PkgPath() == optPackage && strings.HasPrefix(t.Name(), "Opt[")
}

func isTime(t reflect.Type) bool { return t.Kind() == reflect.Struct && t.ConvertibleTo(timeType) }

func isPlainStruct(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && !isOpt(t) && !isTime(t)
}

// shapeOf compiles t. The tag's options pass down to the scalar that t holds.
func shapeOf(t reflect.Type, path, options string, ancestors []reflect.Type) (*shape, error) {
	if slices.Contains(ancestors, t) {
		return nil, failure.Inputf(path, "Go type %s is recursive", t)
	}
	ancestors = append(ancestors, t)
	s := &shape{goType: t}
	var err error
	switch k := t.Kind(); {
	case isTime(t):
		s.kind, s.natural = kindTime, arrow.FixedWidthTypes.Timestamp_us
	case t == durationType:
		s.kind, s.natural = kindDuration, arrow.FixedWidthTypes.Time64us
	case k == reflect.Bool:
		s.kind, s.natural = kindBool, arrow.FixedWidthTypes.Boolean
	case numberTypes[k] != nil:
		s.kind, s.natural = kindNumber, numberTypes[k]
	case k == reflect.String:
		s.kind, s.natural = kindString, arrow.BinaryTypes.String
	case k == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		s.kind, s.natural = kindBytes, arrow.BinaryTypes.Binary
	case k == reflect.Array && t.Elem().Kind() == reflect.Uint8 && t.Len() > 0:
		s.kind, s.natural = kindByteArray, &arrow.FixedSizeBinaryType{ByteWidth: t.Len()}
		if t.Len() == 16 && t.Name() == "UUID" {
			s.natural = uuidType
		}
	case isPlainStruct(t):
		err = s.compileStruct(path, ancestors)
	default:
		return s, s.compileContainer(path, options, ancestors)
	}
	if err == nil && options != "" {
		s.natural, err = s.taggedType(path, options)
	}
	return s, err
}

func (s *shape) compileContainer(path, options string, ancestors []reflect.Type) (err error) {
	t := s.goType
	if isOpt(t) {
		value := t.Field(1)
		s.kind, s.innerOffset = kindOpt, value.Offset
		if s.inner, err = shapeOf(value.Type, path, options, ancestors); err == nil {
			s.natural = s.inner.natural
		}
		return err
	}
	var ok bool
	kinds := map[reflect.Kind]kind{reflect.Pointer: kindPointer, reflect.Slice: kindSlice, reflect.Array: kindArray, reflect.Map: kindMap}
	if s.kind, ok = kinds[t.Kind()]; !ok {
		return failure.Inputf(path, "Go type %s has no column type; tag the field `tarn:\"-\"` to skip it", t)
	}
	if s.inner, err = shapeOf(t.Elem(), path, options, ancestors); err != nil {
		return err
	}
	switch s.kind {
	case kindPointer:
		s.natural = s.inner.natural
	case kindMap:
		if s.key, err = shapeOf(t.Key(), path, "", ancestors); err != nil {
			return err
		}
		if s.key.kind >= kindPointer {
			return failure.Inputf(path, "the key of a map must be a scalar, not Go type %s", t.Key())
		}
		s.natural = arrow.MapOf(s.key.natural, s.inner.natural)
	default:
		s.natural = listOf(s.inner.natural)
	}
	return nil
}

func (s *shape) compileStruct(path string, ancestors []reflect.Type) error {
	all, err := flatFields(s.goType, path, ancestors)
	if err != nil {
		return err
	}
	var columns []arrow.Field
	for i, f := range all {
		// As in Go, a field hides a more deeply embedded one of the same name.
		if slices.ContainsFunc(all, func(g field) bool { return g.name == f.name && g.depth < f.depth }) {
			continue
		}
		if slices.ContainsFunc(all[:i], func(g field) bool { return g.name == f.name && g.depth == f.depth }) {
			return failure.Inputf(join(path, f.name), "two fields of %s have this name", s.goType)
		}
		s.fields = append(s.fields, f)
		columns = append(columns, nullable(f.name, f.shape.natural))
	}
	if len(columns) == 0 {
		return failure.Inputf(path, "Go type %s has no exported fields", s.goType)
	}
	s.kind, s.natural = kindStruct, arrow.StructOf(columns...)
	return nil
}

// flatFields lists the fields of a struct and of those that it embeds.
func flatFields(t reflect.Type, path string, ancestors []reflect.Type) ([]field, error) {
	var fields []field
	for f := range t.Fields() {
		tag := f.Tag.Get("tarn")
		name, options, _ := strings.Cut(tag, ",")
		target := f.Type
		if target.Kind() == reflect.Pointer {
			target = target.Elem()
		}
		switch embedded := f.Anonymous && isPlainStruct(target); {
		case tag == "-", !f.IsExported() && !embedded:
		case embedded && tag == "":
			if slices.Contains(ancestors, target) {
				return nil, failure.Inputf(path, "Go type %s is recursive", target)
			}
			promoted, err := flatFields(target, path, append(ancestors, target))
			if err != nil {
				return nil, err
			}
			for _, p := range promoted {
				if target != f.Type {
					p.shape = &shape{kind: kindEmbedded, goType: f.Type, natural: p.shape.natural, inner: p.shape, innerOffset: p.offset}
					p.offset = 0
				}
				fields = append(fields, field{p.name, f.Offset + p.offset, p.depth + 1, p.shape})
			}
		default:
			if name == "" {
				name = snakeCase(f.Name)
			}
			s, err := shapeOf(f.Type, join(path, name), options, ancestors)
			if err != nil {
				return nil, err
			}
			fields = append(fields, field{name: name, offset: f.Offset, shape: s})
		}
	}
	return fields, nil
}

// canBeAbsent reports whether isAbsent can ever hold.
func (s *shape) canBeAbsent() bool { return s.kind == kindOpt || s.kind == kindEmbedded }

// isAbsent reports whether the value at p is an absent Opt, or lies behind an
// embedded pointer that is nil.
func (s *shape) isAbsent(p unsafe.Pointer) bool {
	for s.kind == kindEmbedded {
		if p = *(*unsafe.Pointer)(p); p == nil {
			return true
		}
		s, p = s.inner, unsafe.Add(p, s.innerOffset)
	}
	return s.kind == kindOpt && *(*presence)(p) == absent
}

func nullable(name string, t arrow.DataType) arrow.Field {
	return arrow.Field{Name: name, Type: t, Nullable: true}
}

func listOf(element arrow.DataType) arrow.DataType {
	return arrow.ListOfField(nullable("element", element))
}

func join(parent, name string) string {
	if parent == "" {
		return name
	}
	return parent + "." + name
}
