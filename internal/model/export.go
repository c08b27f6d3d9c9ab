package model

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/tarn-table/tarn/table"
)

// CheckExport reads an export as another engine would: each file with a plain
// Parquet reader, by field id, less its deleted positions.
func (m *Model) CheckExport(ctx context.Context, e *table.Export, get func(context.Context, string) ([]byte, error)) error {
	var live []record
	for _, file := range e.Files {
		data, err := get(ctx, file.Path)
		if err != nil {
			return err
		}
		rows, err := m.readFile(ctx, data, e.Snapshot.Schema())
		if err != nil {
			return fmt.Errorf("%s: %w", file.Path, err)
		}
		deleted, err := e.Deletions(ctx, file)
		if err != nil {
			return err
		}
		if int64(len(data)) != file.Size || int64(len(rows)) != file.Rows || int64(len(deleted)) != file.Deleted {
			return fmt.Errorf("%+v has %d bytes, %d rows and %d deletions", file, len(data), len(rows), len(deleted))
		}
		for i, row := range rows {
			if err := m.checkStatistics(row, file, e.Snapshot.Schema()); err != nil {
				return err
			}
			if _, gone := slices.BinarySearch(deleted, uint32(i)); !gone {
				live = append(live, row)
			}
		}
	}
	return m.compare(m.columns, live, m.live(nil))
}

func (m *Model) checkStatistics(row record, file table.ExportedFile, schema *arrow.Schema) error {
	for i, c := range m.columns {
		var id int
		_, _ = fmt.Sscan(fieldID(schema.Field(i)), &id)
		s, known := file.Columns[id]
		value, holds := row.at(c.id), true
		if f, _ := value.(float64); !known || c.flat == nil {
			continue
		} else if value == nil {
			holds = s.Nulls > 0
		} else if math.IsNaN(f) {
			holds = s.MaybeNaN
		} else if s.Bounds != nil {
			holds = compare(c.read(s.Bounds, 0), value) <= 0 && compare(value, c.read(s.Bounds, 1)) <= 0
		}
		if !holds {
			return fmt.Errorf("%s has %s=%s, outside its statistics %+v", file.Path, c.name, c.format(value), s)
		}
	}
	return nil
}

func (m *Model) readFile(ctx context.Context, data []byte, schema *arrow.Schema) (rows []record, _ error) {
	file, err := pqarrow.ReadTable(ctx, bytes.NewReader(data), nil, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator)
	if err != nil {
		return nil, err
	}
	stored := m.columns.named(schema.Fields(), file.Schema().Fields())
	for batches := array.NewTableReader(file, 0); batches.Next(); {
		rows = append(rows, stored.rows(batches.RecordBatch())...)
	}
	return rows, nil
}

func fieldID(f arrow.Field) string {
	id, _ := f.Metadata.GetValue("PARQUET:field_id")
	return id
}

// named gives columns the names that their fields had in a file.
func (cs columns) named(fields, inFile []arrow.Field) (renamed columns) {
	for i, c := range cs {
		if at := slices.IndexFunc(inFile, func(f arrow.Field) bool { return fieldID(f) == fieldID(fields[i]) }); at >= 0 {
			c = c.shapedAs(fields[i].Type, inFile[at].Type)
			c.name = inFile[at].Name
			renamed = append(renamed, c)
		}
	}
	return renamed
}

func (c column) shapedAs(t, inFile arrow.DataType) column {
	switch t := t.(type) {
	case *arrow.StructType:
		c.children = c.children.named(t.Fields(), inFile.(*arrow.StructType).Fields())
	case *arrow.MapType:
		c.children = columns{c.children[0], c.children[1].shapedAs(t.ItemType(), inFile.(*arrow.MapType).ItemType())}
	case *arrow.ListType:
		c.children = columns{c.children[0].shapedAs(t.Elem(), inFile.(*arrow.ListType).Elem())}
	}
	return c
}
