package schema

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/internal/failure"
)

type changeKind int

const (
	addField changeKind = iota + 1
	renameField
	dropField
	moveField
	widenField
)

// Change is one alteration of a schema that needs no data file rewritten. Its
// path names a field from the top, and passes through a list by "element" and
// through a map by "value".
type Change struct {
	kind changeKind
	path []string
	name string
	to   arrow.DataType
}

// Add appends a nullable field, named by the end of path, to the table or to a struct.
func Add(path []string, t arrow.DataType) Change {
	return Change{kind: addField, path: slices.Clone(path), to: t}
}

// Rename gives a field another name. It keeps its id, and so its values.
func Rename(path []string, name string) Change {
	return Change{kind: renameField, path: slices.Clone(path), name: name}
}

// Drop removes a field. One added later under its name starts out null.
func Drop(path []string) Change { return Change{kind: dropField, path: slices.Clone(path)} }

// Move places a field after a sibling, or first if after is empty.
func Move(path []string, after string) Change {
	return Change{kind: moveField, path: slices.Clone(path), name: after}
}

// Widen gives a field a type that holds all of its values with the same key bytes.
func Widen(path []string, to arrow.DataType) Change {
	return Change{kind: widenField, path: slices.Clone(path), to: to}
}

// Apply returns the schema after the changes, in order, or refuses them all.
func (s *Schema) Apply(changes ...Change) (*Schema, error) {
	if len(changes) == 0 {
		return s, nil
	}
	fields, lastID := s.arrow.Fields(), s.lastID
	for _, c := range changes {
		if len(c.path) == 0 {
			return nil, failure.Inputf("", "a schema change names no column")
		}
		var err error
		if fields, err = c.descend(fields, arrow.STRUCT, c.path, &lastID); err != nil {
			if _, named := errors.AsType[*failure.Input](err); !named {
				err = failure.Inputf(strings.Join(c.path, "."), "%v", err)
			}
			return nil, err
		}
	}
	return build(fields, lastID)
}

var errNoColumn = errors.New("the table has no such column")

// descend follows path through fields, which are the children of a type of the
// given kind, and returns them as changed.
func (c Change) descend(fields []arrow.Field, kind arrow.Type, path []string, lastID *int) ([]arrow.Field, error) {
	i := indexOfName(fields, path[0])
	last := len(path) == 1
	switch {
	case kind == arrow.MAP && i == 0:
		return nil, errors.New("a map's key cannot change")
	case last && kind != arrow.STRUCT && c.kind != widenField:
		return nil, errors.New("only the fields of a struct can be added, renamed, dropped or moved")
	case last && c.kind == addField:
		if i >= 0 {
			return nil, errors.New("the column exists already")
		}
		return c.add(fields, lastID)
	case i < 0:
		return nil, errNoColumn
	case last:
		return c.alter(fields, i)
	}
	t := fields[i].Type
	nested, err := c.descend(children(t), t.ID(), path[1:], lastID)
	if err != nil {
		return nil, err
	}
	fields[i].Type = withChildren(t, nested)
	return fields, nil
}

func (c Change) add(fields []arrow.Field, lastID *int) ([]arrow.Field, error) {
	depth := len(c.path)
	f, err := canonicalField(arrow.Field{Name: c.path[depth-1], Type: c.to}, strings.Join(c.path[:depth-1], "."), depth, new(int))
	if err != nil {
		return nil, err
	}
	fields = append(fields, f)
	giveIDs(fields[len(fields)-1:], lastID)
	return fields, nil
}

func (c Change) alter(fields []arrow.Field, i int) ([]arrow.Field, error) {
	f := fields[i]
	switch c.kind {
	case renameField:
		if other := indexOfName(fields, c.name); other >= 0 && other != i {
			return nil, fmt.Errorf("the name %q is taken", c.name)
		}
		fields[i].Name = c.name
	case dropField:
		if !f.Nullable {
			return nil, errors.New("a required column cannot be dropped")
		}
		if len(fields) == 1 {
			return nil, errors.New("the only field of a table or struct cannot be dropped")
		}
		fields = slices.Delete(fields, i, i+1)
	case moveField:
		fields = slices.Delete(fields, i, i+1)
		after := indexOfName(fields, c.name)
		if after < 0 && c.name != "" {
			return nil, fmt.Errorf("there is no other field %q to follow", c.name)
		}
		fields = slices.Insert(fields, after+1, f)
	case widenField:
		to, err := Canonical(arrow.Field{Name: strings.Join(c.path, "."), Type: c.to})
		if err != nil {
			return nil, err
		}
		if reason := whyNotWider(f.Type, to.Type); reason != "" {
			return nil, fmt.Errorf("cannot widen %s to %s: %s", FormatType(f.Type), FormatType(to.Type), reason)
		}
		fields[i].Type = to.Type
	}
	return fields, nil
}

// whyNotWider returns "" if a field of one type may be widened to the other.
func whyNotWider(from, to arrow.DataType) string {
	const narrower = "it does not hold every value"
	switch {
	case children(from) != nil:
		return "widen the fields inside it one by one"
	case arrow.TypeEqual(from, to), from.ID() == arrow.FLOAT32 && to.ID() == arrow.FLOAT64:
		return ""
	case arrow.IsInteger(from.ID()) && arrow.IsInteger(to.ID()):
		if byteWidth(to) <= byteWidth(from) || arrow.IsSignedInteger(from.ID()) && arrow.IsUnsignedInteger(to.ID()) {
			return narrower
		}
		if to.ID() == arrow.UINT64 {
			return "stored keys and statistics encode uint64 differently; use int64"
		}
		return ""
	case from.ID() == arrow.DECIMAL128 && to.ID() == arrow.DECIMAL128:
		from, to := from.(*arrow.Decimal128Type), to.(*arrow.Decimal128Type)
		if from.Scale != to.Scale {
			return "the scale cannot change"
		}
		if to.Precision < from.Precision {
			return narrower
		}
		return ""
	}
	return "only an integer's or a float's width and a decimal's precision can grow"
}

func byteWidth(t arrow.DataType) int {
	if extension, ok := t.(arrow.ExtensionType); ok {
		t = extension.StorageType()
	}
	return t.(arrow.FixedWidthDataType).BitWidth() / 8
}

// Additions returns the changes that add the columns and struct fields that
// input has and s lacks. It skips reserved names, and fields of the null type,
// which say nothing about the type to come.
func (s *Schema) Additions(input *arrow.Schema) []Change {
	if input == nil {
		return nil
	}
	offered := slices.DeleteFunc(input.Fields(), func(f arrow.Field) bool { return IsReserved(f.Name) })
	return additions(s.arrow.Fields(), offered, nil)
}

func additions(have, offered []arrow.Field, parent []string) []Change {
	var changes []Change
	for _, f := range offered {
		path, t := append(slices.Clip(parent), f.Name), decodedType(f.Type)
		i := indexOfName(have, f.Name)
		if i < 0 {
			if t = withoutNullFields(t); t != nil {
				changes = append(changes, Add(path, t))
			}
		} else if t != nil && familyOf(t) == familyOf(have[i].Type) {
			changes = append(changes, additions(children(have[i].Type), children(t), path)...)
		}
	}
	return changes
}

// withoutNullFields returns t less the parts whose type is null, or nil if no
// typed part is left.
func withoutNullFields(t arrow.DataType) arrow.DataType {
	if t = decodedType(t); t == nil || t.ID() == arrow.NULL {
		return nil
	}
	var kept []arrow.Field
	nested := children(t)
	for _, f := range nested {
		if f.Type = withoutNullFields(f.Type); f.Type != nil {
			kept = append(kept, f)
		}
	}
	if len(kept) < len(nested) && (len(kept) == 0 || t.ID() != arrow.STRUCT) {
		return nil
	}
	return withChildren(t, kept)
}

// Restored returns earlier's columns, with every id that s has given still used up.
func (s *Schema) Restored(earlier *Schema) *Schema {
	restored := *earlier
	restored.lastID = max(s.lastID, earlier.lastID)
	return &restored
}

// Widest returns s's columns, each with a type that also holds the values of
// the field with the same id in other.
func (s *Schema) Widest(other *Schema) *Schema {
	widest := *s
	widest.arrow = arrow.NewSchema(widestFields(s.arrow.Fields(), other.arrow.Fields()), nil)
	return &widest
}

func widestFields(fields, others []arrow.Field) []arrow.Field {
	types := make(map[int]arrow.DataType, len(others))
	for _, f := range others {
		types[FieldID(f)] = f.Type
	}
	for i, f := range fields {
		if other, ok := types[FieldID(f)]; ok {
			fields[i].Type = widestType(f.Type, other)
		}
	}
	return fields
}

func widestType(t, other arrow.DataType) arrow.DataType {
	if nested := children(t); nested != nil {
		return withChildren(t, widestFields(nested, children(other)))
	}
	// After a restore, a field may have been widened two ways, such as to int16 and to uint16.
	p := arrow.PrimitiveTypes
	for _, candidate := range []arrow.DataType{t, other, p.Int16, p.Int32, p.Int64} {
		if whyNotWider(t, candidate) == "" && whyNotWider(other, candidate) == "" {
			return candidate
		}
	}
	return t
}
