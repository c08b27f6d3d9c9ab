package behaviour

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/tarn-table/tarn/table"
)

// schemaOf reads columns written as "name:type". It gives a type that it cannot
// read as null, which no table takes.
func schemaOf(columns ...string) *arrow.Schema {
	var fields []arrow.Field
	for _, column := range columns {
		name, text, _ := strings.Cut(column, ":")
		t, err := table.ParseType(text)
		if err != nil {
			t = arrow.Null
		}
		fields = append(fields, arrow.Field{Name: name, Type: t, Nullable: true})
	}
	return arrow.NewSchema(fields, nil)
}

// json makes a batch of JSON objects.
func (f *fixture) json(rows string, columns ...string) arrow.RecordBatch {
	f.Helper()
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, schemaOf(columns...), strings.NewReader("["+rows+"]"))
	check(f, err)
	return batch
}

// script makes one batch of operations such as "k@5 a=1 b=null; delete j@3": key
// k with ordering value 5, and so on. A row lacks the columns that it does not name.
func (f *fixture) script(text string) array.RecordReader {
	f.Helper()
	var rows []map[string]string
	var fields []arrow.Field
	for op := range strings.SplitSeq(text, ";") {
		words, row := strings.Fields(op), map[string]string{table.OpColumn: "upsert"}
		if words[0] == "delete" {
			words, row[table.OpColumn] = words[1:], "delete"
		}
		id, version, ordered := strings.Cut(words[0], "@")
		if row["id"] = id; ordered {
			row["version"] = version
		}
		for _, word := range words[1:] {
			name, value, _ := strings.Cut(word, "=")
			row[name] = value
		}
		rows = append(rows, row)
	}
	for _, field := range append(f.snapshot().Schema().Fields(), schemaOf(table.OpColumn+":string").Field(0)) {
		if slices.ContainsFunc(rows, func(row map[string]string) bool { _, has := row[field.Name]; return has }) {
			fields = append(fields, schemaOf(field.Name+":"+table.FormatType(field.Type), table.AbsentPrefix+field.Name+":bool").Fields()...)
		}
	}
	// The last field would mark OpColumn.
	b := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema(fields[:len(fields)-1], nil))
	for _, row := range rows {
		for i, field := range b.Schema().Fields() {
			name, marks := strings.CutPrefix(field.Name, table.AbsentPrefix)
			switch value, has := row[name]; {
			case marks:
				b.Field(i).(*array.BooleanBuilder).Append(!has)
			case !has || value == "null":
				b.Field(i).AppendNull()
			default:
				check(f, b.Field(i).AppendValueFromString(value))
			}
		}
	}
	return table.Batches(b.NewRecordBatch())
}

// lines writes rows as a script does, with no nulls.
func (f *fixture) lines(rows *table.Rows, err error) (lines []string) {
	f.Helper()
	check(f, err)
	for batch, err := range rows.All() {
		check(f, err)
		lines = append(lines, linesOf(batch)...)
	}
	return lines
}

func linesOf(batch arrow.RecordBatch) (lines []string) {
	for row := range int(batch.NumRows()) {
		var line string
		for i, column := range batch.Columns() {
			name := batch.ColumnName(i)
			if value := column.ValueStr(row); column.IsValid(row) && value != "upsert" {
				line += cmp.Or(map[string]string{table.OpColumn: " ", "id": " ", "version": "@"}[name], " "+name+"=") + value
			}
		}
		lines = append(lines, strings.TrimSpace(line))
	}
	return lines
}

// item is a whole row of plainSpec.
type item struct {
	ID      string
	Version int64
	A, B    int64
	P       string
}

// scattered gives distinct keys in no order.
func scattered(n int) string { return fmt.Sprintf("%016x", uint64(n)*0x9e3779b97f4a7c15) }

func items(from, to int, version int64) []item {
	rows := make([]item, 0, to-from)
	for n := from; n < to; n++ {
		rows = append(rows, item{ID: scattered(n), Version: version, A: int64(n), P: "p"})
	}
	return rows
}
