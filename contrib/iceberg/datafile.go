package iceberg

import (
	"fmt"
	"math"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	ice "github.com/apache/iceberg-go"

	"github.com/tarn-table/tarn/table"
)

// describe starts the description of a data file, or of a file of its deletes.
func (s *shape) describe(of table.ExportedFile, content ice.ManifestEntryContent, location string, format ice.FileFormat, rows, size int64) (*ice.DataFileBuilder, error) {
	partition := make(map[int]any, len(s.levels))
	for i, level := range s.levels {
		field := s.spec.Field(i)
		value, err := partitionValue(field, of.Partition[level])
		if err != nil {
			column, _ := s.schema.FindColumnName(field.SourceID())
			return nil, refuse(column, "%v", err)
		}
		partition[field.FieldID] = value
	}
	return ice.NewDataFileBuilder(s.spec, content, location, format, partition, nil, nil, rows, size)
}

func partitionValue(field ice.PartitionField, value arrow.Array) (any, error) {
	if value.IsNull(0) {
		return nil, nil
	}
	if field.Transform.Equals(ice.IdentityTransform{}) {
		l, err := literal(value, 0)
		if err != nil {
			return nil, err
		}
		return l.Any(), nil
	}
	units := value.(*array.Int64).Value(0)
	if units != int64(int32(units)) {
		return nil, fmt.Errorf("the partition %d %ss from 1970 is beyond Iceberg's range", units, field.Transform)
	}
	return int32(units), nil
}

// dataFile describes a base or a fold, with Tarn's statistics.
func (s *shape) dataFile(file table.ExportedFile, location string) (*ice.DataFileBuilder, error) {
	b, err := s.describe(file, ice.EntryContentData, location, ice.ParquetFile, file.Rows, file.Size)
	if err != nil {
		return nil, err
	}
	values, nulls, nans := map[int]int64{}, map[int]int64{}, map[int]int64{}
	lower, upper := map[int][]byte{}, map[int][]byte{}
	for _, field := range s.schema.Fields() {
		stats, known := file.Columns[field.ID]
		if _, flat := field.Type.(ice.PrimitiveType); !flat || !known {
			continue
		}
		values[field.ID], nulls[field.ID] = file.Rows, stats.Nulls
		if field.Type.Equals(ice.Float32Type{}) || field.Type.Equals(ice.Float64Type{}) {
			// Engines sort NaN above all, and would wrongly prune by bounds that leave it out.
			if stats.MaybeNaN {
				continue
			}
			nans[field.ID] = 0
		}
		// Spark compares UUIDs as signed numbers, and would wrongly prune by their bounds.
		if stats.Bounds == nil || field.Type.Equals(ice.UUIDType{}) {
			continue
		}
		for end, bounds := range []map[int][]byte{lower, upper} {
			encoded, ok, err := bound(stats.Bounds, end)
			if err != nil {
				return nil, refuse(field.Name, "%v", err)
			} else if ok {
				bounds[field.ID] = encoded
			}
		}
	}
	return b.ValueCounts(values).NullValueCounts(nulls).NaNValueCounts(nans).LowerBoundValues(lower).UpperBoundValues(upper), nil
}

// bound encodes the lower (0) or upper (1) of two bounds, if Iceberg can hold it.
func bound(bounds arrow.Array, end int) (encoded []byte, ok bool, err error) {
	l, err := literal(bounds, end)
	if err != nil {
		return nil, false, err
	}
	// Iceberg puts -0 below +0, and Tarn takes them as equal.
	zero := math.Copysign(0, float64(2*end-1))
	switch v := l.Any().(type) {
	case float32:
		if v == 0 {
			l = ice.Float32Literal(zero)
		}
	case float64:
		if v == 0 {
			l = ice.Float64Literal(zero)
		}
	case string:
		text, ok := wholeCharacters(v, end == 1)
		return []byte(text), ok, nil
	}
	encoded, err = l.MarshalBinary()
	return append([]byte{}, encoded...), true, err
}

// wholeCharacters loosens a bound that was cut inside a character into valid text.
func wholeCharacters(text string, upper bool) (string, bool) {
	if utf8.ValidString(text) {
		return text, true
	}
	for !utf8.ValidString(text) {
		text = text[:len(text)-1]
	}
	if !upper {
		return text, true
	}
	for text != "" {
		last, size := utf8.DecodeLastRuneInString(text)
		if text = text[:len(text)-size]; utf8.ValidRune(last + 1) {
			return text + string(last+1), true
		}
	}
	return "", false
}

// literal returns a value as one of the Iceberg type that its column maps to.
func literal(values arrow.Array, i int) (ice.Literal, error) {
	switch a := values.(type) {
	case *array.Boolean:
		return ice.BoolLiteral(a.Value(i)), nil
	case *array.Int8:
		return ice.Int32Literal(a.Value(i)), nil
	case *array.Int16:
		return ice.Int32Literal(a.Value(i)), nil
	case *array.Int32:
		return ice.Int32Literal(a.Value(i)), nil
	case *array.Int64:
		return ice.Int64Literal(a.Value(i)), nil
	case *array.Float32:
		return ice.Float32Literal(a.Value(i)), nil
	case *array.Float64:
		return ice.Float64Literal(a.Value(i)), nil
	case *array.Decimal128:
		return ice.DecimalLiteral{Val: a.Value(i), Scale: int(a.DataType().(*arrow.Decimal128Type).Scale)}, nil
	case *array.String:
		return ice.StringLiteral(a.Value(i)), nil
	case *array.Binary:
		return ice.BinaryLiteral(append([]byte{}, a.Value(i)...)), nil
	case *array.FixedSizeBinary:
		return ice.FixedLiteral(a.Value(i)), nil
	case *array.Date32:
		return ice.DateLiteral(a.Value(i)), nil
	case *array.Time64:
		return ice.TimeLiteral(a.Value(i)), nil
	case *array.Timestamp:
		if a.DataType().(*arrow.TimestampType).Unit == arrow.Nanosecond {
			return ice.TimestampNsLiteral(a.Value(i)), nil
		}
		return ice.TimestampLiteral(a.Value(i)), nil
	}
	return nil, fmt.Errorf("a value of type %s has no form in Iceberg", values.DataType())
}
