package table_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/tarn-table/tarn/internal/storage/storagetest"
	"github.com/tarn-table/tarn/table"
)

// refusalBytes is what a refusal may allocate. It bounds the work too, and
// unlike a time limit it holds on any machine.
const refusalBytes = 32 << 20

func textColumn(values ...string) arrow.Array {
	b := array.NewStringBuilder(memory.DefaultAllocator)
	size := 0
	for _, value := range values {
		size += len(value)
	}
	b.ReserveData(size)
	b.AppendValues(values, nil)
	return b.NewArray()
}

func idAndText(ids, texts arrow.Array) arrow.RecordBatch {
	fields := []arrow.Field{{Name: "id", Type: ids.DataType()}, {Name: "text", Type: texts.DataType(), Nullable: true}}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), []arrow.Array{ids, texts}, int64(ids.Len()))
}

func textSpec(more ...arrow.Field) table.Spec {
	fields := idAndText(textColumn(), textColumn()).Schema().Fields()
	return table.Spec{Schema: arrow.NewSchema(append(fields, more...), nil), Key: []string{"id"}}
}

func manyFields(n int) (fields []arrow.Field) {
	for i := range n {
		fields = append(fields, arrow.Field{Name: fmt.Sprint("c", i), Type: arrow.PrimitiveTypes.Int8})
	}
	return fields
}

func nestedField(depth int) arrow.Field {
	t := arrow.PrimitiveTypes.Int8
	for range depth {
		t = arrow.ListOf(t)
	}
	return arrow.Field{Name: "nested", Type: t}
}

// repeatedText returns a dictionary column that is tiny until it is decoded.
func repeatedText(value string, rows int) arrow.Array {
	indices := array.NewInt8Builder(memory.DefaultAllocator)
	indices.AppendValues(make([]int8, rows), nil)
	return array.NewDictionaryArray(&arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrow.BinaryTypes.String}, indices.NewArray(), textColumn(value))
}

func TestLimitsAreRefusedCheaply(t *testing.T) {
	ctx, store := t.Context(), storagetest.NewMemory()
	tbl, err := table.Create(ctx, "limits", textSpec(), serialOn(store, 1))
	if err != nil {
		t.Fatal(err)
	}
	defer tbl.Close(ctx)
	create := func(fields ...arrow.Field) func() error {
		spec := textSpec(fields...)
		return func() error {
			return errorOf(table.Create(ctx, "limits", spec, serialOn(storagetest.NewMemory(), 1)))
		}
	}
	upsert := func(ids, texts arrow.Array, progress ...table.Progress) func() error {
		return func() error {
			return errorOf(tbl.Upsert(ctx, table.Batches(idAndText(ids, texts)), &table.WriteOptions{Progress: progress}))
		}
	}
	one, two, long := textColumn("a"), textColumn("a", "b"), strings.Repeat("x", 64<<20+1)
	huge, deep := textColumn("a", long), table.Eq("id", "a")
	for range 10_000 {
		deep = table.Not(table.Or(deep, table.IsNull("text")))
	}
	wideSpec := textSpec(manyFields(10_000)...)
	before := store.Names()
	for _, c := range []struct {
		name    string
		refuse  func() error
		mention string
		row     int64
	}{
		{"key", upsert(textColumn("a", long[:16<<10+1]), two), "16 KiB", 2},
		{"huge key", upsert(textColumn("a", long[:33<<20]), two), "16 KiB", 2},
		{"row", upsert(two, huge), "64 MiB", 2},
		{"key before 1 GiB in a dictionary", upsert(textColumn(append([]string{long[:17<<10]}, make([]string, 4095)...)...), repeatedText(long[:256<<10], 4096)), "16 KiB", 1},
		{"columns", create(manyFields(9_999)...), "10", 0},
		{"far too many columns", create(manyFields(50_000)...), "10", 0},
		{"columns by evolution", func() error {
			rows, _ := array.NewRecordReader(wideSpec.Schema, nil) // It fails only on batches.
			return errorOf(tbl.Upsert(ctx, rows, &table.WriteOptions{Evolve: true}))
		}, "10", 0},
		{"nesting", create(nestedField(33)), "32", 0},
		{"endless nesting", create(nestedField(10_000)), "32", 0},
		{"fixed width", create(arrow.Field{Name: "wide", Type: &arrow.FixedSizeBinaryType{ByteWidth: 1 << 30}}), "wide", 0},
		{"source name", upsert(one, one, table.Progress{Source: long}), "1024", 0},
		{"position", upsert(one, one, table.Progress{Position: table.Set(long)}), "1 MiB", 0},
		{"pin name", func() error { return errorOf(tbl.Pin(ctx, long, nil)) }, "1024", 0},
		{"filter depth", func() error {
			return errorOf(tbl.Transact(ctx, func(tx *table.Tx) error { return tx.DeleteWhere(ctx, deep) }))
		}, "1000", 0},
	} {
		var err error
		allocated := allocatedBy(func() { err = c.refuse() })
		if bad, ok := errors.AsType[*table.InputError](err); !ok || bad.Row != c.row || !strings.Contains(err.Error(), c.mention) || len(err.Error()) > 1000 {
			t.Errorf("%s: got %.300v", c.name, err)
		}
		if allocated > refusalBytes {
			t.Errorf("%s: the refusal allocated %d MiB", c.name, allocated>>20)
		}
	}
	if after := store.Names(); !slices.Equal(after, before) {
		t.Errorf("the store has gone from %v to %v", before, after)
	}
}

func TestWhatIsJustWithinTheLimitsWorks(t *testing.T) {
	long := strings.Repeat("x", 63<<20/stride(8))
	for name, c := range map[string]struct {
		spec     table.Spec
		id, text string
	}{
		"key":     {textSpec(), long[:16<<10-2], "a"},
		"row":     {textSpec(), "a", long},
		"columns": {textSpec(manyFields(9_998 / stride(8))...), "a", "b"},
		"nesting": {textSpec(nestedField(31)), "a", "b"},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, store := t.Context(), storagetest.NewMemory()
			tbl, err := table.Create(ctx, "limits", c.spec, serialOn(store, 1))
			if err != nil {
				t.Fatal(err)
			}
			defer tbl.Close(ctx)
			for _, text := range []string{"first", c.text} {
				if _, err := tbl.Upsert(ctx, table.Batches(idAndText(textColumn(c.id), textColumn(text))), nil); err != nil {
					t.Fatal(err)
				}
			}
			if _, err := tbl.Compact(ctx, nil); err != nil {
				t.Fatal(err)
			}
			if got := mustVerifiedText(t, store); !strings.Contains(got, "\n"+c.id+" | "+c.text) {
				t.Errorf("got %.200s", got)
			}
		})
	}
}
