// Package parquetio writes Arrow columns as Parquet files and reads them back.
//
// Any engine can read the files, but this package reads only its own. That
// lets it rely on their shape: pages hold PageRows rows in every column, a
// column chunk has one encoding, and the page indexes lie next to the footer.
// It assumes a little-endian machine, where Arrow and Parquet agree on numbers.
package parquetio

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/tarn-table/tarn/internal/failure"
	"github.com/tarn-table/tarn/internal/schema"
)

// maxDepth is well above what a table's schema may have.
const maxDepth = 100

var errSchema = errors.New("its schema is not one that Tarn writes")

// A layout relates an Arrow schema to Parquet's leaf columns.
//
// Parquet stores only leaves. Each has a sequence of entries, and each entry has
// a definition level, which says how far down the leaf's path things exist, and
// a repetition level, which says which list on the path it continues. A node
// knows the levels that concern its own Arrow array.
type layout struct {
	columns []*node
	leaves  []*leaf
}

// A node is one Arrow array of a column. A map's only child is its entries.
type node struct {
	field    arrow.Field
	children []*node
	// An entry opens a slot of the array if its repetition level is at most rep
	// and its definition level at least slotDef. From def up, the slot is not null.
	rep, slotDef, def int32
	// The leaves from firstLeaf up to endLeaf lie under the node.
	firstLeaf, endLeaf int
}

func (n *node) isList() bool {
	id := n.field.Type.ID()
	return id == arrow.LIST || id == arrow.MAP
}

func (n *node) opensSlot(rep, def int32) bool { return rep <= n.rep && def >= n.slotDef }

// A leaf is one Parquet column.
type leaf struct {
	*node
	physical
	path  []*node  // from the top-level column down to the leaf
	names []string // the path in Parquet's schema
}

func (l *leaf) nested() bool { return len(l.path) > 1 }

func (l *leaf) inputError(reason string) *failure.Input {
	return &failure.Input{Column: l.path[0].field.Name, Reason: reason}
}

func newLayout(s *arrow.Schema) (*layout, error) {
	if s == nil || s.NumFields() == 0 {
		return nil, failure.Inputf("", "a Parquet file needs at least one column")
	}
	l := &layout{columns: make([]*node, s.NumFields()), leaves: make([]*leaf, 0, s.NumFields())}
	for i := range l.columns {
		l.columns[i] = &node{field: s.Field(i)}
		if err := l.add(l.columns[i], nil, nil); err != nil {
			return nil, err
		}
	}
	return l, nil
}

// add completes a node that has its field and the levels that it inherits.
func (l *layout) add(n *node, path []*node, names []string) error {
	path, names = append(slices.Clip(path), n), append(slices.Clip(names), n.field.Name)
	if n.field.Nullable {
		n.def++
	}
	n.firstLeaf = len(l.leaves)
	inList := func(f arrow.Field) []*node {
		return []*node{{field: f, rep: n.rep + 1, slotDef: n.def + 1, def: n.def + 1}}
	}
	switch t := n.field.Type.(type) {
	case *arrow.StructType:
		for _, f := range t.Fields() {
			n.children = append(n.children, &node{field: f, rep: n.rep, slotDef: n.slotDef, def: n.def})
		}
	case *arrow.MapType:
		n.children = inList(arrow.Field{Name: "key_value", Type: t.Elem()})
	case *arrow.ListType:
		element := t.ElemField()
		element.Name = "element"
		n.children, names = inList(element), append(names, "list")
	}
	if len(path) > maxDepth || schema.FieldID(n.field) > math.MaxInt32 {
		return failure.Inputf(path[0].field.Name, "it is nested too deeply, or a field id is too large")
	}
	if len(n.children) == 0 {
		p, ok := physicalOf(n.field.Type)
		if !ok {
			return failure.Inputf(strings.Join(names, "."), "type %s cannot be stored", n.field.Type)
		}
		l.leaves = append(l.leaves, &leaf{n, p, path, names})
	}
	for _, child := range n.children {
		if err := l.add(child, path, names); err != nil {
			return err
		}
	}
	n.endLeaf = len(l.leaves)
	return nil
}

// elements returns Parquet's schema, which lists the tree depth first.
func (l *layout) elements() []format.SchemaElement {
	out := make([]format.SchemaElement, 1, 1+len(l.leaves))
	out[0] = format.SchemaElement{Name: "schema", NumChildren: thrift.New(int32(len(l.columns)))}
	for _, n := range l.columns {
		out = l.appendElements(out, n, false)
	}
	return out
}

func (l *layout) appendElements(out []format.SchemaElement, n *node, repeated bool) []format.SchemaElement {
	e := format.SchemaElement{Name: n.field.Name, FieldID: int32(schema.FieldID(n.field)), RepetitionType: thrift.New(format.Required)}
	if repeated {
		e.RepetitionType.V = format.Repeated
	} else if n.field.Nullable {
		e.RepetitionType.V = format.Optional
	}
	if len(n.children) == 0 {
		l.leaves[n.firstLeaf].describe(&e)
		return append(out, e)
	}
	e.NumChildren = thrift.New(int32(len(n.children)))
	switch n.field.Type.ID() {
	case arrow.LIST:
		e.LogicalType.Value, e.ConvertedType = &format.ListType{}, thrift.New(deprecated.List)
		out = append(out, e)
		e = format.SchemaElement{Name: "list", RepetitionType: thrift.New(format.Repeated), NumChildren: e.NumChildren}
	case arrow.MAP:
		e.LogicalType.Value, e.ConvertedType = &format.MapType{}, thrift.New(deprecated.Map)
	}
	out = append(out, e)
	for _, child := range n.children {
		out = l.appendElements(out, child, n.field.Type.ID() == arrow.MAP)
	}
	return out
}

// schemaOf is the inverse of layout.elements. It keeps no memory of elements.
func schemaOf(elements []format.SchemaElement) (*arrow.Schema, error) {
	if len(elements) == 0 {
		return nil, errSchema
	}
	fields, rest, ok := parseChildren(elements, 0)
	if !ok || len(rest) > 0 {
		return nil, errSchema
	}
	return arrow.NewSchema(fields, nil), nil
}

// parseChildren returns the fields of the group that elements starts with.
func parseChildren(elements []format.SchemaElement, depth int) (fields []arrow.Field, rest []format.SchemaElement, ok bool) {
	count, rest := int(elements[0].NumChildren.V), elements[1:]
	if count < 1 || count > len(rest) || depth > 2*maxDepth {
		return nil, nil, false
	}
	fields = make([]arrow.Field, count)
	for i := range fields {
		if len(rest) == 0 {
			return nil, nil, false
		}
		e, f := &rest[0], &fields[i]
		f.Name, f.Nullable = strings.Clone(e.Name), e.RepetitionType.V == format.Optional
		if e.FieldID > 0 {
			f.Metadata = arrow.NewMetadata([]string{"PARQUET:field_id"}, []string{strconv.Itoa(int(e.FieldID))})
		}
		if e.Type.Valid {
			f.Type, rest = arrowType(e), rest[1:]
		} else if children, after, ok := parseChildren(rest, depth+1); ok {
			f.Type, rest = groupType(e, children), after
		}
		if f.Type == nil {
			return nil, nil, false
		}
	}
	return fields, rest, true
}

func groupType(e *format.SchemaElement, children []arrow.Field) arrow.DataType {
	if e.LogicalType.Value == nil {
		return arrow.StructOf(children...)
	}
	repeated, ok := children[0].Type.(*arrow.StructType)
	if !ok || len(children) != 1 {
		return nil
	}
	switch e.LogicalType.Value.(type) {
	case *format.ListType:
		if repeated.NumFields() == 1 {
			return arrow.ListOfField(repeated.Field(0))
		}
	case *format.MapType:
		if repeated.NumFields() == 2 && !repeated.Field(0).Nullable {
			return arrow.MapOfFields(repeated.Field(0), repeated.Field(1))
		}
	}
	return nil
}
