package parquetio

import (
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

var uuidType = extensions.NewUUIDType()

// physical says how a leaf's values are stored.
type physical struct {
	kind format.Type
	// width is the bytes of a value: 0 for strings, and 1 for booleans, which
	// are unpacked while this package works on them.
	width int
	// converted is set if Arrow lays the values out differently.
	converted bool
	unsigned  bool
}

func (p physical) isInteger() bool { return p.kind == format.Int32 || p.kind == format.Int64 }
func (p physical) isFloat() bool   { return p.kind == format.Float || p.kind == format.Double }
func (p physical) isBytes() bool {
	return p.kind == format.ByteArray || p.kind == format.FixedLenByteArray
}

func physicalOf(t arrow.DataType) (p physical, ok bool) {
	p.unsigned = arrow.IsUnsignedInteger(t.ID())
	switch t := t.(type) {
	case *arrow.BooleanType:
		p.kind, p.width, p.converted = format.Boolean, 1, true
	case *arrow.Int8Type, *arrow.Int16Type, *arrow.Uint8Type, *arrow.Uint16Type:
		p.kind, p.width, p.converted = format.Int32, 4, true
	case *arrow.Int32Type, *arrow.Uint32Type, *arrow.Date32Type:
		p.kind, p.width = format.Int32, 4
	case *arrow.Int64Type, *arrow.Uint64Type:
		p.kind, p.width = format.Int64, 8
	case *arrow.Time32Type:
		return physical{kind: format.Int32, width: 4}, t.Unit == arrow.Millisecond
	case *arrow.Time64Type:
		return physical{kind: format.Int64, width: 8}, t.Unit == arrow.Microsecond || t.Unit == arrow.Nanosecond
	case *arrow.TimestampType:
		return physical{kind: format.Int64, width: 8}, timeUnits[t.Unit] != nil && (t.TimeZone == "" || t.TimeZone == "UTC")
	case *arrow.Float32Type:
		p.kind, p.width = format.Float, 4
	case *arrow.Float64Type:
		p.kind, p.width = format.Double, 8
	case *arrow.StringType, *arrow.BinaryType:
		p.kind = format.ByteArray
	case *arrow.FixedSizeBinaryType:
		return physical{kind: format.FixedLenByteArray, width: t.ByteWidth}, t.ByteWidth > 0
	case *extensions.UUIDType:
		p.kind, p.width = format.FixedLenByteArray, 16
	case *arrow.Decimal128Type:
		return decimalPhysical(t.Precision), t.Precision >= 1 && t.Precision <= 38 && t.Scale >= 0 && t.Scale <= t.Precision
	default:
		return p, false
	}
	return p, true
}

// decimalPhysical picks the narrowest storage, as Iceberg requires.
func decimalPhysical(precision int32) physical {
	switch {
	case precision <= 9:
		return physical{kind: format.Int32, width: 4, converted: true}
	case precision <= 18:
		return physical{kind: format.Int64, width: 8, converted: true}
	}
	width := int(math.Ceil((float64(precision)*math.Log2(10) + 1) / 8))
	return physical{kind: format.FixedLenByteArray, width: width, converted: true}
}

var timeUnits = map[arrow.TimeUnit]format.TimeUnitValue{
	arrow.Millisecond: &format.MilliSeconds{},
	arrow.Microsecond: &format.MicroSeconds{},
	arrow.Nanosecond:  &format.NanoSeconds{},
}

// annotatedIntegers are those that a bare INT32 or INT64 does not stand for.
var annotatedIntegers = []struct {
	arrow     arrow.DataType
	logical   format.IntType
	converted deprecated.ConvertedType
}{
	{arrow.PrimitiveTypes.Int8, format.IntType{BitWidth: 8, IsSigned: true}, deprecated.Int8},
	{arrow.PrimitiveTypes.Int16, format.IntType{BitWidth: 16, IsSigned: true}, deprecated.Int16},
	{arrow.PrimitiveTypes.Uint8, format.IntType{BitWidth: 8}, deprecated.Uint8},
	{arrow.PrimitiveTypes.Uint16, format.IntType{BitWidth: 16}, deprecated.Uint16},
	{arrow.PrimitiveTypes.Uint32, format.IntType{BitWidth: 32}, deprecated.Uint32},
	{arrow.PrimitiveTypes.Uint64, format.IntType{BitWidth: 64}, deprecated.Uint64},
}

// describe sets the physical, logical and legacy types of the leaf's element.
func (l *leaf) describe(e *format.SchemaElement) {
	e.Type = thrift.New(l.kind)
	if l.kind == format.FixedLenByteArray {
		e.TypeLength = thrift.New(int32(l.width))
	}
	logical := &e.LogicalType.Value
	switch t := l.field.Type.(type) {
	case *arrow.StringType:
		*logical, e.ConvertedType = &format.StringType{}, thrift.New(deprecated.UTF8)
	case *extensions.UUIDType:
		*logical = &format.UUIDType{}
	case *arrow.Date32Type:
		*logical, e.ConvertedType = &format.DateType{}, thrift.New(deprecated.Date)
	case *arrow.Decimal128Type:
		*logical, e.ConvertedType = &format.DecimalType{Scale: t.Scale, Precision: t.Precision}, thrift.New(deprecated.Decimal)
		e.Scale, e.Precision = thrift.New(t.Scale), thrift.New(t.Precision)
	case *arrow.TimestampType:
		utc := t.TimeZone != ""
		*logical = &format.TimestampType{IsAdjustedToUTC: utc, Unit: format.TimeUnit{Value: timeUnits[t.Unit]}}
		if utc && t.Unit == arrow.Millisecond {
			e.ConvertedType = thrift.New(deprecated.TimestampMillis)
		} else if utc && t.Unit == arrow.Microsecond {
			e.ConvertedType = thrift.New(deprecated.TimestampMicros)
		}
	case arrow.TemporalWithUnit:
		*logical = &format.TimeType{Unit: format.TimeUnit{Value: timeUnits[t.TimeUnit()]}}
	default:
		for i := range annotatedIntegers {
			if integer := &annotatedIntegers[i]; integer.arrow.ID() == t.ID() {
				*logical, e.ConvertedType = &integer.logical, thrift.New(integer.converted)
			}
		}
	}
}

var bareTypes = map[format.Type]arrow.DataType{
	format.Boolean:   arrow.FixedWidthTypes.Boolean,
	format.Int32:     arrow.PrimitiveTypes.Int32,
	format.Int64:     arrow.PrimitiveTypes.Int64,
	format.Float:     arrow.PrimitiveTypes.Float32,
	format.Double:    arrow.PrimitiveTypes.Float64,
	format.ByteArray: arrow.BinaryTypes.Binary,
}

// arrowType is the inverse of describe. It returns nil for a foreign type.
func arrowType(e *format.SchemaElement) arrow.DataType {
	switch t := e.LogicalType.Value.(type) {
	case nil:
		if e.Type.V == format.FixedLenByteArray {
			return &arrow.FixedSizeBinaryType{ByteWidth: int(e.TypeLength.V)}
		}
		return bareTypes[e.Type.V]
	case *format.StringType:
		return arrow.BinaryTypes.String
	case *format.UUIDType:
		return uuidType
	case *format.DateType:
		return arrow.FixedWidthTypes.Date32
	case *format.DecimalType:
		return &arrow.Decimal128Type{Precision: t.Precision, Scale: t.Scale}
	case *format.TimestampType:
		if t.IsAdjustedToUTC {
			return &arrow.TimestampType{Unit: arrowUnit(t.Unit), TimeZone: "UTC"}
		}
		return &arrow.TimestampType{Unit: arrowUnit(t.Unit)}
	case *format.TimeType:
		if unit := arrowUnit(t.Unit); unit != arrow.Millisecond {
			return &arrow.Time64Type{Unit: unit}
		}
		return arrow.FixedWidthTypes.Time32ms
	case *format.IntType:
		for _, integer := range annotatedIntegers {
			if integer.logical == *t {
				return integer.arrow
			}
		}
	}
	return nil
}

func arrowUnit(unit format.TimeUnit) arrow.TimeUnit {
	switch unit.Value.(type) {
	case *format.MilliSeconds:
		return arrow.Millisecond
	case *format.MicroSeconds:
		return arrow.Microsecond
	case *format.NanoSeconds:
		return arrow.Nanosecond
	}
	return arrow.Second // which no layout accepts
}
