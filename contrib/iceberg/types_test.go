package iceberg_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/tarn-table/tarn/contrib/iceberg"
	"github.com/tarn-table/tarn/internal/columns/columnstest"
	"github.com/tarn-table/tarn/table"
)

var publishable = []string{
	"bool", "int8", "int16", "int32", "int64", "float32", "float64",
	"decimal(9,2)", "decimal(18,0)", "decimal(20,20)", "decimal(38,10)", "string", "binary", "fixed(5)", "fixed(16)", "uuid",
	"date", "time(us)", "timestamp(us)", "timestamp(us,utc)", "timestamp(ns)", "timestamp(ns,utc)",
}

func versionFor(kind string) int {
	if strings.Contains(kind, "timestamp(ns") {
		return 3
	}
	return 2
}

// lacking lists the Iceberg types for which an engine refuses the whole table.
var lacking = map[string][]string{
	"duckdb": {"timestamptz_ns"},
	"spark":  {`"time"`, "timestamp_ns", "timestamptz_ns"},
}

// newTyped makes a table with an id, and the columns a, b and so on of some types.
func newTyped(t *testing.T, location string, partitions []table.Partitioning, kinds ...string) *fixture {
	fields := []arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int64}}
	for i, kind := range kinds {
		fields = append(fields, arrow.Field{Name: string(rune('a' + i)), Type: must(table.ParseType(kind))(t), Nullable: true})
	}
	return newFixture(t, location, table.Spec{Schema: arrow.NewSchema(fields, nil), Key: []string{"id"}, PartitionBy: partitions})
}

// putRandom writes rows that draw on so many random values, extremes among them.
func (f *fixture) putRandom(first, count, distinct int) {
	random, schema := columnstest.Rand(first+count), f.head().Schema()
	ids := array.NewInt64Builder(memory.DefaultAllocator)
	for i := range count {
		ids.Append(int64(first + i))
	}
	columns := []arrow.Array{ids.NewArray()}
	for _, field := range schema.Fields()[1:] {
		values := columnstest.ArrayWithNulls(random, field.Type, distinct, 0.15)
		columns = append(columns, must(array.Concatenate(slices.Repeat([]arrow.Array{values}, count/distinct), memory.DefaultAllocator))(f.t))
	}
	must(f.table.Upsert(f.ctx, table.Batches(array.NewRecordBatch(schema, columns, int64(count))), nil))(f.t)
}

func TestEnginesReadEachType(t *testing.T) {
	for _, kind := range publishable {
		t.Run(kind, func(t *testing.T) {
			f := newTyped(t, onDisk(t), nil, kind, "list<"+kind+">", "struct<x:"+kind+",m:map<string,"+kind+">>")
			f.putRandom(0, 300, 300)
			f.putRandom(250, 200, 10) // These are few enough for a dictionary.
			published := f.publish(f.publisher(iceberg.Options{FormatVersion: versionFor(kind)}))
			f.probe(published)
		})
	}
}

func TestEnginesReadPartitionsOfEachType(t *testing.T) {
	for _, kind := range publishable {
		if strings.HasPrefix(kind, "float") {
			continue
		}
		t.Run(kind, func(t *testing.T) {
			f := newTyped(t, onDisk(t), []table.Partitioning{{Column: "a"}}, kind)
			p := f.publisher(iceberg.Options{FormatVersion: versionFor(kind)})
			f.putRandom(0, 24, 6)
			f.putRandom(20, 6, 2)
			f.publish(p)
			f.putRandom(17, 6, 1)
			published := f.publish(p)
			f.probe(published)
			spec, leftOut := f.metadata(published).PartitionSpec(), kind == "uuid" || strings.HasPrefix(kind, "fixed") || kind == "decimal(18,0)" || versionFor(kind) == 3
			if spec.IsUnpartitioned() != leftOut {
				t.Errorf("the partitioning is %v", spec)
			}
		})
	}
}

func TestEnginesReadTimePartitions(t *testing.T) {
	for _, c := range []struct {
		kind  string
		units []table.TimeUnit
	}{
		{"date", []table.TimeUnit{table.Year}},
		{"date", []table.TimeUnit{table.Day}},
		{"timestamp(us,utc)", []table.TimeUnit{table.Month}},
		{"timestamp(us)", []table.TimeUnit{table.Hour}},
		{"timestamp(us,utc)", []table.TimeUnit{table.Day}},
	} {
		t.Run(fmt.Sprint(c.kind, c.units), func(t *testing.T) {
			var levels []table.Partitioning
			for _, unit := range c.units {
				levels = append(levels, table.Partitioning{Column: "a", Unit: unit})
			}
			f := newTyped(t, onDisk(t), levels, c.kind)
			f.putRandom(0, 24, 12)
			p := f.publisher(iceberg.Options{})
			published := f.publish(p)
			f.probe(published)
			if spec := f.metadata(published).PartitionSpec(); !spec.IsUnpartitioned() {
				t.Errorf("with times before 1970, the partitioning is %v", spec)
			}
			f.change(func(tx *table.Tx) error { return tx.DeleteWhere(f.ctx, table.Lt("a", table.Text("1970-01-01"))) })
			f.scrape()
			published = f.publish(p)
			f.probe(published)
			if spec := f.metadata(published).PartitionSpec(); spec.NumFields() != 1 || spec.Field(0).Transform.String() != string(c.units[0]) {
				t.Errorf("the partitioning is %v", spec)
			}
		})
	}
}

func TestTypesThatIcebergLacksAreRefusedByName(t *testing.T) {
	for _, c := range []struct {
		kind, column, says string
		version            int
	}{
		{"uint8", "a", "uint8", 3},
		{"uint16", "a", "uint16", 3},
		{"timestamp(ms,utc)", "a", "timestamp(ms,utc)", 3},
		{"uint32", "a", "uint32", 3},
		{"uint64", "a", "uint64", 3},
		{"time(ms)", "a", "time(ms)", 3},
		{"time(ns)", "a", "time(ns)", 3},
		{"timestamp(ns,utc)", "a", "format version 3", 2},
		{"list<struct<n:uint64>>", "a.element.n", "uint64", 2},
		{"map<uint64,string>", "a.key", "uint64", 2},
	} {
		t.Run(c.kind, func(t *testing.T) {
			f := newTyped(t, onDisk(t), nil, c.kind, "string")
			f.putRandom(0, 10, 10)
			f.putRandom(5, 10, 10)
			before := f.files("")
			_, err := f.publisher(iceberg.Options{FormatVersion: c.version}).Publish(f.ctx)
			if refusal, ok := errors.AsType[*table.InputError](err); !ok || refusal.Column != c.column || !strings.Contains(refusal.Reason, c.says) {
				t.Fatalf("got %v, want a refusal of %s that says %q", err, c.column, c.says)
			}
			if !slices.Equal(before, f.files("")) {
				t.Error("a refusal wrote files")
			}
			f.spareEngines()
			published := f.publish(f.publisher(iceberg.Options{Omit: []string{"a"}}))
			f.compare(request{Metadata: published.Metadata, Expected: f.rowsAt(published.Commit, "id", "b")})
		})
	}
}
