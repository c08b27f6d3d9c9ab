package schema

import (
	"encoding/json"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/internal/failure"
)

// storedSchema is the JSON form that docs/format/schema.md describes.
type storedSchema struct {
	LastID int           `json:"last_id"`
	Fields []storedField `json:"fields"`
}

type storedField struct {
	ID       int           `json:"id"`
	Name     string        `json:"name"`
	Type     string        `json:"type"`
	Required bool          `json:"required,omitempty"`
	Fields   []storedField `json:"fields,omitempty"`
}

// MarshalJSON implements json.Marshaler.
func (s *Schema) MarshalJSON() ([]byte, error) {
	if s.arrow == nil {
		return nil, failure.Inputf("", "the schema is empty")
	}
	return json.Marshal(storedSchema{LastID: s.lastID, Fields: storeFields(s.arrow.Fields())})
}

func storeFields(fields []arrow.Field) []storedField {
	stored := make([]storedField, len(fields))
	for i, f := range fields {
		stored[i] = storedField{ID: FieldID(f), Name: f.Name, Required: !f.Nullable, Fields: storeFields(children(f.Type))}
		if len(stored[i].Fields) > 0 {
			stored[i].Type = f.Type.Name()
		} else {
			stored[i].Type = FormatType(f.Type)
		}
	}
	return stored
}

// UnmarshalJSON implements json.Unmarshaler. It accepts only a schema that
// keeps every rule that New and Apply keep.
func (s *Schema) UnmarshalJSON(data []byte) error {
	var stored storedSchema
	if err := json.Unmarshal(data, &stored); err != nil {
		return err
	}
	fields, err := loadFields(stored.Fields, "", 1)
	if err != nil {
		return err
	}
	loaded, err := build(fields, stored.LastID)
	if err != nil {
		return err
	}
	*s = *loaded
	return nil
}

func loadFields(stored []storedField, parent string, depth int) ([]arrow.Field, error) {
	if depth > maxDepth && len(stored) > 0 {
		return nil, tooDeep(parent)
	}
	fields := make([]arrow.Field, len(stored))
	for i, f := range stored {
		path := join(parent, f.Name)
		nested, err := loadFields(f.Fields, path, depth+1)
		if err != nil {
			return nil, err
		}
		t := loadType(f.Type, nested)
		if t == nil {
			return nil, failure.Inputf(path, "type %.40q is unknown or has the wrong fields", f.Type)
		}
		fields[i] = arrow.Field{Name: f.Name, Type: t, Nullable: !f.Required, Metadata: idMetadata(f.ID)}
	}
	return fields, nil
}

// loadType returns nil unless the name and the fields make a canonical type.
func loadType(name string, fields []arrow.Field) arrow.DataType {
	for i, f := range fields {
		if isKey := name == "map" && i == 0; f.Nullable == isKey {
			return nil
		}
	}
	switch {
	case len(fields) == 0:
		if t, err := ParseType(name); err == nil && children(t) == nil {
			return t
		}
	case name == "struct":
		return arrow.StructOf(fields...)
	case name == "list" && len(fields) == 1 && fields[0].Name == "element":
		return arrow.ListOfField(fields[0])
	case name == "map" && len(fields) == 2 && fields[0].Name == "key" && fields[1].Name == "value":
		return mapOf(fields[0], fields[1])
	}
	return nil
}
