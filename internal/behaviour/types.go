package behaviour

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/tarn-table/tarn/compaction"
	"github.com/tarn-table/tarn/internal/columns"
	"github.com/tarn-table/tarn/internal/columns/columnstest"
	"github.com/tarn-table/tarn/table"
)

var typeTests = []test{
	{"every type comes back exactly", defaults, everyType},
	{"every exact type can be a key and a partition", defaults, everyKeyType},
	{"equivalent types are converted", defaults, func(f *fixture) {
		f.create(withColumns("at:timestamp(us,utc)"))
		schema := arrow.NewSchema([]arrow.Field{
			{Name: "at", Type: &arrow.TimestampType{Unit: arrow.Second, TimeZone: "Asia/Tokyo"}},
			{Name: "p", Type: arrow.BinaryTypes.StringView},
			{Name: "version", Type: arrow.PrimitiveTypes.Uint8},
			{Name: "id", Type: &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrow.BinaryTypes.String}},
		}, nil)
		b := array.NewRecordBuilder(memory.DefaultAllocator, schema)
		check(f, b.UnmarshalJSON([]byte(`{"id":"k","version":200,"p":"longer than a view holds","at":60}`)))
		f.write("k@1 a=1")
		f.upsert(table.Batches(b.NewRecordBatch()))
		f.want("k@200 a=1 p=longer than a view holds at=1970-01-01T00:01:00Z")
	}},
}

// everyType reads rows from a base, a log, a fold and a compacted base.
func everyType(f *fixture) {
	const rows = 120
	fields, random := schemaOf("id:int64").Fields(), columnstest.Rand(1)
	for i, t := range columnstest.Types() {
		fields = append(fields, arrow.Field{Name: fmt.Sprint("c", i), Type: t, Nullable: true})
	}
	f.create(func(s *table.Spec) { s.Schema, s.OrderBy = arrow.NewSchema(fields, nil), "" })
	schema := f.snapshot().Schema()
	type origin struct {
		batch arrow.RecordBatch
		row   int
	}
	newest := map[int64]origin{}
	put := func(step int64) {
		ids := array.NewInt64Builder(memory.DefaultAllocator)
		for id := int64(rows - 1); id >= 0; id -= step {
			ids.Append(id)
		}
		n := ids.Len()
		batch := array.NewRecordBatch(schema, append([]arrow.Array{ids.NewArray()}, columnstest.Batch(random, schema, n).Columns()[1:]...), int64(n))
		for row, id := range batch.Column(0).(*array.Int64).Int64Values() {
			newest[id] = origin{batch, row}
		}
		f.upsert(table.Batches(batch))
	}
	for _, step := range []func(){
		func() { put(1) }, func() { put(3) }, func() { f.compact(compaction.Fold) }, func() { put(2) }, func() { f.compact(compaction.Full) },
	} {
		step()
		got, err := f.snapshot().Scan(f.ctx, nil)
		check(f, err)
		for batch, err := range got.All() {
			check(f, err)
			for row, id := range batch.Column(0).(*array.Int64).Int64Values() {
				for i, column := range batch.Columns() {
					if want := newest[id]; !columns.Equal(column, row, want.batch.Column(i), want.row) {
						f.Fatalf("%s: got %s, want %s", column.DataType(), column.ValueStr(row), want.batch.Column(i).ValueStr(want.row))
					}
				}
			}
		}
		equal(f, "rows", got.Stats().Rows, rows)
	}
}

func everyKeyType(f *fixture) {
	spec := table.Spec{}
	var fields []arrow.Field
	for i, t := range slices.DeleteFunc(columnstest.FlatTypes(), func(t arrow.DataType) bool { return arrow.IsFloating(t.ID()) }) {
		name := fmt.Sprint("c", i)
		fields, spec.Key = append(fields, arrow.Field{Name: name, Type: t}), append(spec.Key, name)
	}
	spec.Schema = arrow.NewSchema(fields, nil)
	f.create(func(s *table.Spec) { *s = spec })
	batch := columnstest.Batch(columnstest.Rand(2), spec.Schema, 5)
	for _, name := range spec.Key {
		f.ok(f.table.Repartition(f.ctx, []table.Partitioning{{Column: name}}))
		f.upsert(table.Batches(batch))
		f.want(linesOf(batch)...)
	}
	got, _, err := f.snapshot().Get(f.ctx, batch, nil)
	check(f, err)
	f.same(linesOf(got), linesOf(batch)...)
}
