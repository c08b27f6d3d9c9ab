package structs

import (
	"reflect"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarn-table/tarn/internal/failure"
)

// Schema returns the columns of a table whose rows are T.
func Schema[T any]() (*arrow.Schema, error) {
	s, err := rowShape(reflect.TypeFor[T]())
	if err != nil {
		return nil, err
	}
	return s.columns, nil
}

func naturalColumns(row *shape) *arrow.Schema {
	var fields []arrow.Field
	for _, f := range row.fields {
		if f.name != opColumn {
			fields = append(fields, nullable(f.name, f.shape.natural))
		}
	}
	return arrow.NewSchema(fields, nil)
}

// Encode turns rows into a batch that shares no memory with them. The table's
// schema, which may be nil, settles the column types of times, durations,
// strings and byte arrays; other fields keep their natural type.
//
// A column that is absent in every row is left out. One that is absent in some
// is followed by a bool column "_absent.<name>" that marks them.
func Encode[T any](rows []T, table *arrow.Schema) (arrow.RecordBatch, error) {
	t := reflect.TypeFor[T]()
	s, err := rowShape(t)
	if err != nil {
		return nil, err
	}
	var wanted []arrow.Field
	if table != nil {
		wanted = table.Fields()
	}
	columns := make([]columnEncoder, len(s.fields))
	for i, f := range s.fields {
		columns[i] = columnEncoder{field: f, values: newEncoder(f.shape, typeNamed(wanted, f.name), f.name, len(rows))}
	}
	var block [blockRows]unsafe.Pointer
	for start := 0; start < len(rows); start += blockRows {
		slots := block[:min(blockRows, len(rows)-start)]
		for i := range slots {
			slots[i] = unsafe.Pointer(&rows[start+i])
		}
		if t.Kind() == reflect.Pointer {
			for i, p := range slots {
				if slots[i] = *(*unsafe.Pointer)(p); slots[i] == nil {
					return nil, &failure.Input{Row: int64(start + i + 1), Reason: "the row is a nil pointer"}
				}
			}
		}
		for i := range columns {
			if bad := columns[i].add(slots); bad != nil {
				return nil, bad.inBlock(start)
			}
		}
	}
	return s.assemble(columns, len(rows)), nil
}

// columnEncoder builds one top-level column, and notes where it is absent.
type columnEncoder struct {
	field
	values  encoder
	present validity
}

func (c *columnEncoder) add(rows []unsafe.Pointer) *misfit {
	if c.shape.canBeAbsent() {
		first := c.present.extend(len(rows))
		for i, p := range rows {
			if c.shape.isAbsent(unsafe.Add(p, c.offset)) {
				c.present.clear(first + i)
			}
		}
	}
	return c.values.add(rows, c.offset)
}

func (s *shape) assemble(columns []columnEncoder, rows int) arrow.RecordBatch {
	fields, arrays := make([]arrow.Field, 0, len(columns)), make([]arrow.Array, 0, len(columns))
	emit := func(name string, data arrow.ArrayData) {
		fields = append(fields, nullable(name, data.DataType()))
		arrays = append(arrays, array.MakeFromData(data))
	}
	for _, c := range columns {
		if rows > 0 && c.present.nulls == rows {
			continue
		}
		emit(c.name, c.values.finish())
		if c.present.nulls > 0 {
			for i := range c.present.bits {
				c.present.bits[i] ^= 0xff
			}
			allValid := validity{rows: rows}
			emit(absentPrefix+c.name, allValid.data(arrow.FixedWidthTypes.Boolean, nil, c.present.bits))
		}
	}
	schema := s.lastBatch.Load()
	if schema == nil || !hasFields(schema, fields) {
		schema = arrow.NewSchema(fields, nil)
		s.lastBatch.Store(schema)
	}
	return array.NewRecordBatch(schema, arrays, int64(rows))
}

func hasFields(schema *arrow.Schema, fields []arrow.Field) bool {
	same := schema.NumFields() == len(fields)
	for i := 0; same && i < len(fields); i++ {
		f := schema.Field(i)
		same = f.Name == fields[i].Name && (f.Type == fields[i].Type || arrow.TypeEqual(f.Type, fields[i].Type))
	}
	return same
}

func typeNamed(fields []arrow.Field, name string) arrow.DataType {
	for _, f := range fields {
		if f.Name == name {
			return f.Type
		}
	}
	return nil
}

// A misfit is a value that cannot be converted.
type misfit struct {
	slot   int
	column string
	err    error
}

func (m *misfit) inBlock(start int) error {
	return &failure.Input{Column: m.column, Row: int64(start + m.slot + 1), Reason: m.err.Error()}
}
