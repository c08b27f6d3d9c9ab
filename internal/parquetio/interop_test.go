package parquetio

import (
	"bytes"
	"errors"
	"io"
	"math"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/parquet-go/parquet-go"

	"github.com/tarn-table/tarn/internal/columns"
	"github.com/tarn-table/tarn/internal/schema"
)

func arrowReader(data []byte) *pqarrow.FileReader {
	reader := must(file.NewParquetReader(bytes.NewReader(data)))
	return must(pqarrow.NewFileReader(reader, pqarrow.ArrowReadProperties{BatchSize: 1 << 16}, memory.DefaultAllocator))
}

// checkWithArrow reads the file with arrow-go's own Parquet reader.
func checkWithArrow(t *testing.T, f *testFile, want arrow.RecordBatch) {
	t.Helper()
	table, err := arrowReader(f.data).ReadTable(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for i, column := range want.Columns() {
		checkField(t, table.Schema().Field(i), want.Schema().Field(i))
		row := 0
		for _, got := range table.Column(i).Data().Chunks() {
			if extension, ok := column.(array.ExtensionArray); ok && got.DataType().ID() != arrow.EXTENSION {
				column = extension.Storage()
			}
			for at := range got.Len() {
				if !columns.Equal(column, row, got, at) {
					t.Fatalf("column %d, row %d: arrow-go reads %s, want %s", i, row, got.ValueStr(at), column.ValueStr(row))
				}
				row++
			}
		}
		if row != column.Len() {
			t.Fatalf("arrow-go reads %d rows, want %d", row, column.Len())
		}
	}
}

func fieldsInside(t arrow.DataType) []arrow.Field {
	switch t := t.(type) {
	case *arrow.MapType:
		return []arrow.Field{t.KeyField(), t.ItemField()}
	case *arrow.ListType:
		return t.Fields()
	case *arrow.StructType:
		return t.Fields()
	}
	return nil
}

func checkField(t *testing.T, got, want arrow.Field) {
	t.Helper()
	inside := fieldsInside(want.Type)
	sameType := got.Type.ID() == want.Type.ID() && (inside != nil || arrow.TypeEqual(got.Type, want.Type))
	if !sameType || got.Nullable != want.Nullable || schema.FieldID(got) != schema.FieldID(want) {
		t.Fatalf("arrow-go reads the field %s, want %s", got, want)
	}
	for i := range inside {
		checkField(t, fieldsInside(got.Type)[i], inside[i])
	}
}

// checkWithParquetGo has it verify checksums, and the page indexes by its own order of values.
func checkWithParquetGo(t *testing.T, f *testFile) {
	for _, group := range must(parquet.OpenFile(bytes.NewReader(f.data), f.Size)).RowGroups() {
		for _, c := range group.ColumnChunks() {
			checkChunkIndexes(t, c)
		}
	}
}

func checkChunkIndexes(t *testing.T, c parquet.ColumnChunk) {
	index, offsets, pages := must(c.ColumnIndex()), must(c.OffsetIndex()), c.Pages()
	defer pages.Close()
	for i := range offsets.NumPages() {
		page := must(pages.ReadPage())
		if offsets.FirstRowIndex(i) != int64(i)*PageRows || page.NumNulls() != index.NullCount(i) || index.NullPage(i) != (page.NumNulls() == page.NumValues()) {
			t.Fatalf("%s: page %d has the wrong first row or null count", c.Type(), i)
		}
		values := make([]parquet.Value, page.NumValues())
		if _, err := page.Values().ReadValues(values); err != nil && !errors.Is(err, io.EOF) {
			t.Fatal(err)
		}
		if index.NullPage(i) {
			continue
		}
		least, greatest, order := index.MinValue(i), index.MaxValue(i), c.Type()
		for _, v := range values {
			if !v.IsNull() && !isNaN(v) && (order.Compare(v, least) < 0 || order.Compare(v, greatest) > 0) {
				t.Fatalf("%s: %v is outside %v to %v", c.Type(), v, least, greatest)
			}
		}
	}
}

func isNaN(v parquet.Value) bool {
	return v.Kind() == parquet.Float && math.IsNaN(float64(v.Float())) || v.Kind() == parquet.Double && math.IsNaN(v.Double())
}
