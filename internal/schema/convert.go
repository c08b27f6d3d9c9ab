package schema

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/tarn-table/tarn/internal/columns"
	"github.com/tarn-table/tarn/internal/failure"
)

// Convert turns a caller's column into the field's exact type, or names the
// first row that the type cannot hold exactly. It leaves the field's own
// nullability to the caller. The result shares what memory it can with the
// column, without retaining it, and is never released.
func Convert(column arrow.Array, to arrow.Field) (arrow.Array, error) {
	return byName.convert(column, to)
}

// Project turns a column that was stored as from into a field with the same id.
// Nested fields are matched by id, and those that from lacks are null.
func Project(column arrow.Array, from, to arrow.Field) (arrow.Array, error) {
	if column == nil || !identical(column.DataType(), from.Type) {
		var err error
		if column, err = Convert(column, from); err != nil {
			return nil, err
		}
	}
	if identical(from.Type, to.Type) {
		return column, nil
	}
	return byID.convert(column, to)
}

func identical(a, b arrow.DataType) bool {
	return a == b || arrow.TypeEqual(a, b, arrow.CheckMetadata())
}

func (m matching) convert(column arrow.Array, to arrow.Field) (converted arrow.Array, err error) {
	if column == nil {
		return nil, failure.Inputf(to.Name, "the column is nil")
	}
	if err := m.check(column.DataType(), to.Type, to.Name); err != nil {
		return nil, err
	}
	// Arrow's readers do not check that an array's buffers are as long as it claims.
	defer func() {
		if problem := recover(); problem != nil {
			converted, err = nil, failure.Inputf(to.Name, "the array is malformed: %v", problem)
		}
	}()
	c := &conversion{matching: m}
	data := source{c, column, to.Name, func(i int) int { return i }}.convert(to.Type)
	if c.refusal != nil {
		return nil, c.refusal
	}
	return array.MakeFromData(data), nil
}

// conversion is what the levels of one column share.
type conversion struct {
	matching matching
	refusal  *failure.Input
}

// A source is one level of a column on its way to another type.
//
// Arrow lets anything lie in a slot that no row shows: under a null, inside a
// null list or struct, or in an unused entry of a dictionary. Tracking those
// slots would tax every value for the sake of a rare one. So the kernels convert
// all slots blindly and report each that fails to reject, which only then asks
// whether a row shows it.
type source struct {
	*conversion
	array arrow.Array
	path  string
	// owner returns the first top-level row that reaches slot i, or -1.
	owner func(i int) int
}

// row returns the first top-level row that shows a value in slot i, or -1.
func (s source) row(i int) int {
	if s.array.IsNull(i) {
		return -1
	}
	return s.owner(i)
}

// reject refuses the value in slot i, unless no row shows it.
func (s source) reject(i int, reason string) { s.rejectRow(s.row(i), reason) }

func (s source) rejectRow(row int, reason string) {
	if row >= 0 && (s.refusal == nil || int64(row)+1 < s.refusal.Row) {
		s.refusal = &failure.Input{Column: s.path, Row: int64(row) + 1, Reason: reason}
	}
}

func (s source) rejectAll(reason string) { s.refusal = &failure.Input{Column: s.path, Reason: reason} }

// abandon refuses the whole array, and returns a stand-in for the result.
func (s source) abandon(to arrow.DataType, reason string) arrow.ArrayData {
	s.rejectAll(reason)
	return columns.Nulls(to, s.array.Len()).Data()
}

const (
	tooLarge   = "the column is larger than 2 GiB; write smaller batches"
	badOffsets = "the array is malformed: its offsets are out of order or range"
)

func inexact(to arrow.DataType) string {
	return fmt.Sprintf("type %s cannot hold the value exactly", FormatType(to))
}

// convert returns data with offset 0. The types have passed check.
func (s source) convert(to arrow.DataType) arrow.ArrayData {
	if s.array.Len() == 0 || s.array.DataType().ID() == arrow.NULL {
		return columns.Nulls(to, s.array.Len()).Data()
	}
	switch a := s.array.(type) {
	case array.ExtensionArray:
		s.array = a.Storage()
		return s.convert(to)
	case *array.Dictionary:
		return s.decodeDictionary(a, to)
	case *array.RunEndEncoded:
		return s.decodeRuns(a, to)
	}
	switch familyOf(to) {
	case booleans:
		return s.result(to, nil, s.bits(1))
	case integers, floats, decimals:
		return s.result(to, nil, s.numbers(to))
	case texts, binaries:
		return s.variableBytes(to)
	case fixedBinaries:
		return s.result(to, nil, s.fixedBytes(to))
	case lists, mappings:
		return s.list(to)
	case structs:
		return s.structure(to.(*arrow.StructType))
	default:
		return s.result(to, nil, s.times(to))
	}
}

// result puts the source's nulls over converted buffers.
func (s source) result(to arrow.DataType, nested []arrow.ArrayData, buffers ...[]byte) arrow.ArrayData {
	var valid []byte
	if s.array.Data().NullN() != 0 && len(s.buffer(0)) > 0 {
		valid = s.bits(0)
	}
	return newData(to, s.array.Len(), valid, nested, buffers...)
}

func newData(t arrow.DataType, n int, valid []byte, nested []arrow.ArrayData, buffers ...[]byte) arrow.ArrayData {
	wrapped, nulls := make([]*memory.Buffer, 1+len(buffers)), 0
	if valid != nil {
		nulls = n - bitutil.CountSetBits(valid, 0, n)
	}
	if nulls > 0 {
		wrapped[0] = memory.NewBufferBytes(valid)
	}
	for i, b := range buffers {
		wrapped[i+1] = memory.NewBufferBytes(b)
	}
	return array.NewData(t, n, wrapped, nested, nulls, 0)
}

func (s source) buffer(i int) []byte {
	if b := s.array.Data().Buffers()[i]; b != nil {
		return b.Bytes()[:b.Len():b.Len()]
	}
	return nil
}

// bits returns a bitmap buffer, shifted so that it starts at the first slot.
func (s source) bits(buffer int) []byte {
	offset, n := s.array.Data().Offset(), s.array.Len()
	bits := s.buffer(buffer)[offset/8 : (offset+n+7)/8]
	if offset%8 == 0 {
		return bits
	}
	shifted := make([]byte, (n+7)/8)
	bitutil.CopyBitmap(bits, offset%8, n, shifted, 0)
	return shifted
}

// fixed returns the bytes of the slots of a fixed-width array.
func (s source) fixed() []byte {
	offset, width := s.array.Data().Offset(), byteWidth(s.array.DataType())
	return s.buffer(1)[offset*width : (offset+s.array.Len())*width]
}

func slots[T arrow.FixedWidthType](s source) []T { return arrow.GetData[T](s.fixed()) }
