package schema

import (
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
)

const fieldIDKey = "PARQUET:field_id"

// FieldID returns the id in a field's metadata, or 0 if it has none.
func FieldID(f arrow.Field) int {
	text, _ := f.Metadata.GetValue(fieldIDKey)
	id, err := strconv.Atoi(text)
	if err != nil || id < 0 {
		return 0
	}
	return id
}

func idMetadata(id int) arrow.Metadata {
	return arrow.NewMetadata([]string{fieldIDKey}, []string{strconv.Itoa(id)})
}

// giveIDs numbers fields in place: all of them first, then the children of each.
func giveIDs(fields []arrow.Field, lastID *int) {
	for i := range fields {
		*lastID++
		fields[i].Metadata = idMetadata(*lastID)
	}
	for i, f := range fields {
		nested := children(f.Type)
		giveIDs(nested, lastID)
		fields[i].Type = withChildren(f.Type, nested)
	}
}

// children returns a copy of the fields inside a type: a struct's own, a map's
// "key" and "value", or the "element" of any kind of list.
func children(t arrow.DataType) []arrow.Field {
	switch t := t.(type) {
	case *arrow.StructType:
		return t.Fields()
	case *arrow.MapType:
		key, value := t.KeyField(), t.ItemField()
		key.Name, value.Name = "key", "value"
		return []arrow.Field{key, value}
	case arrow.ListLikeType:
		element := t.ElemField()
		element.Name = "element"
		return []arrow.Field{element}
	}
	return nil
}

// withChildren is the inverse of children. Every kind of list becomes a plain one.
func withChildren(t arrow.DataType, fields []arrow.Field) arrow.DataType {
	switch t.(type) {
	case *arrow.StructType:
		return arrow.StructOf(fields...)
	case *arrow.MapType:
		return mapOf(fields[0], fields[1])
	case arrow.ListLikeType:
		return arrow.ListOfField(fields[0])
	}
	return t
}

func mapOf(key, value arrow.Field) arrow.DataType {
	key.Nullable = false
	return arrow.MapOfFields(key, value)
}

func indexOfName(fields []arrow.Field, name string) int {
	return slices.IndexFunc(fields, func(f arrow.Field) bool { return f.Name == name })
}

func join(parent, name string) string {
	if parent == "" {
		return name
	}
	return parent + "." + name
}
