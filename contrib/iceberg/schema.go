package iceberg

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	ice "github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"

	"github.com/tarn-table/tarn/table"
)

// shape is a Tarn snapshot's columns and partitioning in Iceberg's terms, with
// the ids that they have in the view or will get there.
type shape struct {
	version int
	schema  *ice.Schema
	spec    ice.PartitionSpec
	// levels has, for each field of spec, its place in Tarn's partitioning.
	levels []int
}

// shapeOf describes a snapshot, or refuses a column that engines would misread.
// The partitioning depends on the files, and is left to setSpec.
func shapeOf(snap *table.Snapshot, view icetable.Metadata, o *Options) (*shape, error) {
	s := &shape{version: max(o.FormatVersion, view.Version())}
	if o.FormatVersion != 0 && o.FormatVersion < view.Version() {
		return nil, refuse("", "the view has Iceberg format version %d, and cannot go back to %d", view.Version(), o.FormatVersion)
	}
	return s, s.setSchema(snap, view, o.Omit)
}

// hasSchemaOf reports whether the view has this schema and format already.
func (s *shape) hasSchemaOf(view icetable.Metadata) bool {
	return s.version == view.Version() && s.schema.ID == view.CurrentSchema().ID
}

func (s *shape) setSchema(snap *table.Snapshot, view icetable.Metadata, omit []string) error {
	kept := slices.DeleteFunc(snap.Schema().Fields(), func(f arrow.Field) bool { return slices.Contains(omit, f.Name) })
	if len(kept) == 0 {
		return refuse("", "every column is omitted")
	}
	for _, name := range omit {
		if !snap.Schema().HasField(name) {
			return refuse(name, "there is no such column to omit")
		}
	}
	fields, err := s.fields("", kept)
	if err != nil {
		return err
	}
	var identifiers []int
	for _, f := range fields {
		if f.Required && slices.Contains(snap.KeyColumns(), f.Name) {
			identifiers = append(identifiers, f.ID)
		}
	}
	if slices.Sort(identifiers); len(identifiers) != len(snap.KeyColumns()) {
		identifiers = nil
	}
	s.schema = ice.NewSchemaWithIdentifiers(0, identifiers, fields...)
	for _, known := range view.Schemas() {
		if known.Equals(s.schema) {
			s.schema.ID = known.ID
			break
		}
		s.schema.ID = max(s.schema.ID, known.ID+1)
	}
	return nil
}

func (s *shape) fields(parent string, fields []arrow.Field) ([]ice.NestedField, error) {
	converted := make([]ice.NestedField, len(fields))
	for i, f := range fields {
		text, _ := f.Metadata.GetValue("PARQUET:field_id")
		id, err := strconv.Atoi(text)
		if err != nil {
			return nil, fmt.Errorf("column %s%s has no field id", parent, f.Name)
		}
		converted[i] = ice.NestedField{ID: id, Name: f.Name, Required: !f.Nullable}
		if converted[i].Type, err = s.typeOf(parent+f.Name, f.Type); err != nil {
			return nil, err
		}
	}
	return converted, nil
}

func (s *shape) typeOf(path string, t arrow.DataType) (ice.Type, error) {
	switch t := t.(type) {
	case *arrow.StructType:
		fields, err := s.fields(path+".", t.Fields())
		return &ice.StructType{FieldList: fields}, err
	case *arrow.ListType:
		f, err := s.fields(path+".", t.Fields())
		if err != nil {
			return nil, err
		}
		return &ice.ListType{ElementID: f[0].ID, Element: f[0].Type}, nil
	case *arrow.MapType:
		f, err := s.fields(path+".", []arrow.Field{t.KeyField(), t.ItemField()})
		if err != nil {
			return nil, err
		}
		return &ice.MapType{KeyID: f[0].ID, KeyType: f[0].Type, ValueID: f[1].ID, ValueType: f[1].Type}, nil
	case *arrow.Decimal128Type:
		return ice.DecimalTypeOf(int(t.Precision), int(t.Scale)), nil
	case *arrow.FixedSizeBinaryType:
		return ice.FixedTypeOf(t.ByteWidth), nil
	}
	const advice = "omit the column, or store it as another type"
	name := table.FormatType(t)
	if flat, ok := flatTypes[name]; ok {
		return flat, nil
	}
	flat, ok := flatTypesOfV3[name]
	switch {
	case !ok:
		return nil, refuse(path, "Iceberg has no type like %s: %s", name, advice)
	case s.version < 3:
		return nil, refuse(path, "Iceberg has %s only from format version 3: publish with that, %s", name, advice)
	}
	return flat, nil
}

// flatTypes lists the types whose Parquet form engines read exactly. Spark fails on
// unsigned integers and PyIceberg on time(ms). Spark's filters take the Parquet
// statistics of a timestamp(ms) as microseconds, and lose rows.
var flatTypes = map[string]ice.Type{
	"bool":              ice.BooleanType{},
	"int8":              ice.Int32Type{},
	"int16":             ice.Int32Type{},
	"int32":             ice.Int32Type{},
	"int64":             ice.Int64Type{},
	"float32":           ice.Float32Type{},
	"float64":           ice.Float64Type{},
	"string":            ice.StringType{},
	"binary":            ice.BinaryType{},
	"uuid":              ice.UUIDType{},
	"date":              ice.DateType{},
	"time(us)":          ice.TimeType{},
	"timestamp(us)":     ice.TimestampType{},
	"timestamp(us,utc)": ice.TimestampTzType{},
}

var flatTypesOfV3 = map[string]ice.Type{
	"timestamp(ns)":     ice.TimestampNsType{},
	"timestamp(ns,utc)": ice.TimestampTzNsType{},
}

var transforms = map[table.TimeUnit]ice.Transform{
	"":          ice.IdentityTransform{},
	table.Year:  ice.YearTransform{},
	table.Month: ice.MonthTransform{},
	table.Day:   ice.DayTransform{},
	table.Hour:  ice.HourTransform{},
}

// setSpec leaves out the levels that a view cannot have: those of omitted columns,
// all but the finest of a column's time levels, and those that engines misread.
// Column bounds prune the same files.
func (s *shape) setSpec(export *table.Export, view icetable.Metadata) {
	levels := export.Snapshot.Spec().PartitionBy
	lastID := ice.PartitionDataIDStart - 1
	if last := view.LastPartitionSpecID(); last != nil {
		lastID = max(lastID, *last)
	}
	var fields []ice.PartitionField
	for i, level := range levels {
		at := slices.IndexFunc(s.schema.Fields(), func(f ice.NestedField) bool { return f.Name == level.Column })
		if at < 0 || hasFiner(levels, level) || level.Unit == "" && !readableAsPartition(s.schema.Field(at).Type) ||
			level.Unit != "" && startsEarly(export.Files, i) {
			continue
		}
		field := ice.PartitionField{SourceIDs: []int{s.schema.Field(at).ID}, Transform: transforms[level.Unit]}
		field.Name = s.partitionName(level, fields)
		if field.FieldID = partitionFieldID(view, field); field.FieldID == 0 {
			lastID++
			field.FieldID = lastID
		}
		fields, s.levels = append(fields, field), append(s.levels, i)
	}
	id := 0
	for _, known := range view.PartitionSpecs() {
		if s.spec = ice.NewPartitionSpecID(known.ID(), fields...); s.spec.Equals(known) {
			return
		}
		id = max(id, known.ID()+1)
	}
	s.spec = ice.NewPartitionSpecID(id, fields...)
}

func readableAsPartition(t ice.Type) bool {
	switch t := t.(type) {
	case ice.DecimalType:
		// iceberg-go leaves a scale of 0 out of the Avro schema, and engines demand it.
		return t.Scale() > 0
	case ice.UUIDType, ice.TimestampNsType, ice.TimestampTzNsType:
		// PyIceberg matches no UUID partition, and cannot parse one of nanoseconds.
		return false
	case ice.FixedType:
		// Iceberg's Java library fails on a manifest with such a partition.
		return false
	}
	return true
}

// startsEarly reports whether a time level has a partition before 1970. DuckDB
// rounds such times the wrong way, and its filters would lose rows.
func startsEarly(files []table.ExportedFile, level int) bool {
	return slices.ContainsFunc(files, func(f table.ExportedFile) bool {
		units := f.Partition[level].(*array.Int64)
		return units.IsValid(0) && units.Value(0) < 0
	})
}

func hasFiner(levels []table.Partitioning, level table.Partitioning) bool {
	units := []table.TimeUnit{table.Year, table.Month, table.Day, table.Hour}
	return level.Unit != "" && slices.ContainsFunc(levels, func(other table.Partitioning) bool {
		return other.Column == level.Column && slices.Index(units, other.Unit) > slices.Index(units, level.Unit)
	})
}

// partitionName returns a name that no other column or level has.
func (s *shape) partitionName(level table.Partitioning, earlier []ice.PartitionField) string {
	name := plainName(level.Column)
	if level.Unit != "" {
		name += "_" + string(level.Unit)
	}
	for ; ; name += "_" {
		_, isColumn := s.schema.FindFieldByName(name)
		isLevel := slices.ContainsFunc(earlier, func(f ice.PartitionField) bool { return f.Name == name })
		if !isLevel && (!isColumn || name == level.Column) {
			return name
		}
	}
}

// partitionFieldID returns the id that the view has given a level, or 0.
func partitionFieldID(view icetable.Metadata, field ice.PartitionField) int {
	for _, spec := range view.PartitionSpecs() {
		for _, known := range spec.Fields() {
			if known.SourceID() == field.SourceID() && known.Transform.Equals(field.Transform) {
				return known.FieldID
			}
		}
	}
	return 0
}

// updates returns what gives the view this shape.
func (s *shape) updates(view icetable.Metadata) (updates []icetable.Update) {
	// Catalogs choose the id of what is added; this stands for it.
	const lastAdded = -1
	if s.version != view.Version() {
		updates = append(updates, icetable.NewUpgradeFormatVersionUpdate(s.version))
	}
	if !slices.ContainsFunc(view.Schemas(), func(known *ice.Schema) bool { return known.ID == s.schema.ID }) {
		updates = append(updates, icetable.NewAddSchemaUpdate(s.schema), icetable.NewSetCurrentSchemaUpdate(lastAdded))
	} else if s.schema.ID != view.CurrentSchema().ID {
		updates = append(updates, icetable.NewSetCurrentSchemaUpdate(s.schema.ID))
	}
	if view.PartitionSpecByID(s.spec.ID()) == nil {
		updates = append(updates, icetable.NewAddPartitionSpecUpdate(&s.spec, false), icetable.NewSetDefaultSpecUpdate(lastAdded))
	} else if s.spec.ID() != view.DefaultPartitionSpec() {
		updates = append(updates, icetable.NewSetDefaultSpecUpdate(s.spec.ID()))
	}
	return updates
}
