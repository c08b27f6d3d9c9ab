package schema

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/internal/failure"
)

// Check reports whether a column of type from could be converted to the field,
// given the right values. Convert checks the same, even for no rows.
func Check(from arrow.DataType, to arrow.Field) error { return byName.check(from, to.Type, to.Name) }

// matching is how the fields of two structs are paired.
type matching int

const (
	// byName suits a caller's column, which may have no field that the table lacks.
	byName matching = iota
	// byID suits a stored column, whose dropped fields are left out.
	byID
)

// pair returns, for each wanted field, the position of its source or -1.
func (m matching) pair(from, to *arrow.StructType, path string) ([]int, error) {
	sources := make([]int, to.NumFields())
	if m == byID {
		positions := make(map[int]int, from.NumFields())
		for i := range from.NumFields() {
			positions[FieldID(from.Field(i))] = i + 1
		}
		for i := range sources {
			sources[i] = positions[FieldID(to.Field(i))] - 1
		}
		return sources, nil
	}
	for i := range sources {
		sources[i] = -1
	}
	for i := range from.NumFields() {
		name := from.Field(i).Name
		switch at, ok := to.FieldIdx(name); {
		case !ok:
			return nil, failure.Inputf(join(path, name), noSuchField)
		case sources[at] >= 0:
			return nil, failure.Inputf(join(path, name), repeatedField)
		default:
			sources[at] = i
		}
	}
	return sources, nil
}

const (
	noSuchField   = "the table has no such field"
	repeatedField = "the field is given twice"
)

func (m matching) check(from, to arrow.DataType, path string) error {
	if from = decodedType(from); from == nil || to == nil {
		return failure.Inputf(path, "the field has no type")
	}
	if from.ID() == arrow.NULL {
		return nil
	}
	if !convertible(from, to) {
		hint := ""
		if from.ID() == arrow.TIMESTAMP && to.ID() == arrow.TIMESTAMP {
			hint = ": one has a time zone and the other has none"
		}
		return failure.Inputf(path, "type %s does not convert to %s%s", FormatType(from), FormatType(to), hint)
	}
	offered, sources := children(from), []int{0, 1}
	if to, ok := to.(*arrow.StructType); ok {
		var err error
		if sources, err = m.pair(from.(*arrow.StructType), to, path); err != nil {
			return err
		}
	}
	for i, f := range children(to) {
		if sources[i] < 0 {
			continue
		}
		if err := m.check(offered[sources[i]].Type, f.Type, join(path, f.Name)); err != nil {
			return err
		}
	}
	return nil
}

// convertible looks at the outermost level of two types.
func convertible(from, to arrow.DataType) bool {
	have := familyOf(from)
	switch want := familyOf(to); want {
	case unsupported:
		return false
	case floats, decimals:
		return have == want || have == integers
	case binaries:
		return have == want || have == fixedBinaries
	case fixedBinaries:
		return have == want && byteWidth(from) == byteWidth(to) || have == binaries || have == texts && isUUID(to)
	default:
		return have == want
	}
}
