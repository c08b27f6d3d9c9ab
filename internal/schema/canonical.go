package schema

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/extensions"

	"github.com/tarn-table/tarn/internal/failure"
)

const (
	maxPrecision = 38
	// maxFixedWidth bounds what one null costs, since a null takes a full slot.
	maxFixedWidth = 1 << 20
)

var uuidType = extensions.NewUUIDType()

// Canonical returns the nullable field that New would make of f, without ids.
func Canonical(f arrow.Field) (arrow.Field, error) { return canonicalField(f, "", 1, new(int)) }

// canonicalField counts leaves as it goes, since a small type whose parts are
// shared can unfold into billions.
func canonicalField(f arrow.Field, parent string, depth int, leaves *int) (arrow.Field, error) {
	path := join(parent, f.Name)
	if depth > maxDepth {
		return arrow.Field{}, tooDeep(parent)
	}
	t := decodedType(f.Type)
	if t == nil {
		return arrow.Field{}, failure.Inputf(path, "the field has no type")
	}
	nested := children(t)
	if len(nested) == 0 {
		if *leaves++; *leaves > maxLeaves {
			return arrow.Field{}, tooManyLeaves(path)
		}
		scalar := canonicalScalar(t)
		if scalar == nil {
			return arrow.Field{}, failure.Inputf(path, "type %s is not supported", FormatType(t))
		}
		return arrow.Field{Name: f.Name, Type: scalar, Nullable: true}, nil
	}
	for i, child := range nested {
		var err error
		if nested[i], err = canonicalField(child, path, depth+1, leaves); err != nil {
			return arrow.Field{}, err
		}
	}
	return arrow.Field{Name: f.Name, Type: withChildren(t, nested), Nullable: true}, nil
}

// decodedType strips the wrappers that change how values are laid out or
// labelled, but not what they are.
func decodedType(t arrow.DataType) arrow.DataType {
	switch wrapper := t.(type) {
	case *arrow.DictionaryType:
		return decodedType(wrapper.ValueType)
	case *arrow.RunEndEncodedType:
		return decodedType(wrapper.Encoded())
	case arrow.ExtensionType:
		if !isUUID(t) {
			return decodedType(wrapper.StorageType())
		}
	}
	return t
}

func isUUID(t arrow.DataType) bool {
	extension, ok := t.(arrow.ExtensionType)
	return ok && extension.ExtensionName() == uuidType.ExtensionName()
}

// canonicalScalar returns nil for a type that no column can hold.
func canonicalScalar(t arrow.DataType) arrow.DataType {
	switch t := t.(type) {
	case *arrow.BooleanType, *arrow.Float32Type, *arrow.Float64Type:
		return t
	case *arrow.Float16Type:
		return arrow.PrimitiveTypes.Float32
	case *arrow.StringType, *arrow.LargeStringType, *arrow.StringViewType:
		return arrow.BinaryTypes.String
	case *arrow.BinaryType, *arrow.LargeBinaryType, *arrow.BinaryViewType:
		return arrow.BinaryTypes.Binary
	case *arrow.FixedSizeBinaryType:
		if t.ByteWidth >= 1 && t.ByteWidth <= maxFixedWidth {
			return &arrow.FixedSizeBinaryType{ByteWidth: t.ByteWidth}
		}
	case *arrow.Date32Type, *arrow.Date64Type:
		return arrow.FixedWidthTypes.Date32
	case *arrow.Time32Type:
		return timeOfDayType(t.Unit)
	case *arrow.Time64Type:
		return timeOfDayType(t.Unit)
	case *arrow.TimestampType:
		if t.Unit < arrow.Second || t.Unit > arrow.Nanosecond {
			return nil
		}
		canonical := &arrow.TimestampType{Unit: max(t.Unit, arrow.Millisecond)}
		if t.TimeZone != "" {
			canonical.TimeZone = "UTC"
		}
		return canonical
	case arrow.DecimalType:
		scale := max(int64(t.GetScale()), 0)
		wholeDigits := max(int64(t.GetPrecision())-int64(t.GetScale()), 0)
		if t.GetPrecision() >= 1 && wholeDigits+scale <= maxPrecision {
			return &arrow.Decimal128Type{Precision: int32(wholeDigits + scale), Scale: int32(scale)}
		}
	default:
		if isUUID(t) {
			return uuidType
		}
		if arrow.IsInteger(t.ID()) {
			return t
		}
	}
	return nil
}

func timeOfDayType(unit arrow.TimeUnit) arrow.DataType {
	switch unit {
	case arrow.Second, arrow.Millisecond:
		return arrow.FixedWidthTypes.Time32ms
	case arrow.Microsecond:
		return arrow.FixedWidthTypes.Time64us
	case arrow.Nanosecond:
		return arrow.FixedWidthTypes.Time64ns
	}
	return nil
}

// family groups the types that hold the same kind of value.
type family int

const (
	unsupported family = iota
	booleans
	integers
	floats
	decimals
	texts
	binaries
	fixedBinaries
	dates
	timesOfDay
	localTimestamps
	zonedTimestamps
	lists
	mappings
	structs
)

func familyOf(t arrow.DataType) family {
	switch id := t.ID(); id {
	case arrow.BOOL:
		return booleans
	case arrow.STRING, arrow.LARGE_STRING, arrow.STRING_VIEW:
		return texts
	case arrow.BINARY, arrow.LARGE_BINARY, arrow.BINARY_VIEW:
		return binaries
	case arrow.FLOAT16, arrow.FLOAT32, arrow.FLOAT64:
		return floats
	case arrow.DECIMAL32, arrow.DECIMAL64, arrow.DECIMAL128, arrow.DECIMAL256:
		return decimals
	case arrow.DATE32, arrow.DATE64:
		return dates
	case arrow.TIME32, arrow.TIME64:
		return timesOfDay
	case arrow.TIMESTAMP:
		if t.(*arrow.TimestampType).TimeZone == "" {
			return localTimestamps
		}
		return zonedTimestamps
	case arrow.LIST, arrow.LARGE_LIST, arrow.LIST_VIEW, arrow.LARGE_LIST_VIEW, arrow.FIXED_SIZE_LIST:
		return lists
	case arrow.MAP:
		return mappings
	case arrow.STRUCT:
		return structs
	default:
		if arrow.IsInteger(id) {
			return integers
		}
		if id == arrow.FIXED_SIZE_BINARY || isUUID(t) {
			return fixedBinaries
		}
	}
	return unsupported
}
