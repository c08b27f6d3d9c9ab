package mysql

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/contrib/mysql/internal/column"
)

// storedType returns the type in which a table keeps a column.
func storedType(t column.Type, how seal) arrow.DataType {
	if how != unsealed {
		return arrow.BinaryTypes.Binary
	}
	return t.Arrow()
}

var (
	signedTypes   = map[int]arrow.DataType{16: arrow.PrimitiveTypes.Int16, 32: arrow.PrimitiveTypes.Int32, 64: arrow.PrimitiveTypes.Int64}
	unsignedTypes = map[int]arrow.DataType{16: arrow.PrimitiveTypes.Uint16, 32: arrow.PrimitiveTypes.Uint32, 64: arrow.PrimitiveTypes.Uint64}
)

// join returns the narrowest type that holds every value of two others, or nil.
func join(a, b arrow.DataType) arrow.DataType {
	switch {
	case arrow.TypeEqual(a, b):
		return a
	case arrow.IsFloating(a.ID()) && arrow.IsFloating(b.ID()):
		return arrow.PrimitiveTypes.Float64
	case arrow.IsInteger(a.ID()) && arrow.IsInteger(b.ID()):
		signed := arrow.IsSignedInteger(a.ID()) || arrow.IsSignedInteger(b.ID())
		width := func(t arrow.DataType) int {
			bits := t.(arrow.FixedWidthDataType).BitWidth()
			if signed && arrow.IsUnsignedInteger(t.ID()) {
				return 2 * bits
			}
			return bits
		}
		if signed {
			return signedTypes[max(width(a), width(b))]
		}
		return unsignedTypes[max(width(a), width(b))]
	case a.ID() == arrow.DECIMAL128 && b.ID() == arrow.DECIMAL128:
		a, b := a.(*arrow.Decimal128Type), b.(*arrow.Decimal128Type)
		scale := max(a.Scale, b.Scale)
		if precision := max(a.Precision-a.Scale, b.Precision-b.Scale) + scale; precision <= 38 {
			return &arrow.Decimal128Type{Precision: precision, Scale: scale}
		}
	}
	return nil
}

// widensInPlace reports whether Tarn can give a column a type that join returned.
func widensInPlace(from, to arrow.DataType) bool {
	if from, ok := from.(*arrow.Decimal128Type); ok {
		return from.Scale == to.(*arrow.Decimal128Type).Scale
	}
	return to.ID() != arrow.UINT64
}
