package table_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
	"github.com/tarn-table/tarn/table"
)

type receipt struct {
	ID    int64
	Total string `tarn:"total,decimal(6,2)"`
	Tip   string `tarn:"tip,decimal(6,2)"`
	Note  table.Opt[string]
	Items []int32
}

func receipts(from, to int) (rows []receipt) {
	for id := from; id < to; id++ {
		rows = append(rows, receipt{ID: int64(id), Total: fmt.Sprint(id%1000, ".50"), Tip: "0.00", Items: []int32{int32(id)}})
	}
	return rows
}

func succeed(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// receiptTable returns an empty table that is closed when the test ends.
func receiptTable(t *testing.T, store storage.Store, opts table.Options, changes ...func(*table.Spec)) *table.Table {
	schema, err := table.SchemaOf[receipt]()
	succeed(t, err)
	spec := table.Spec{Schema: schema, Key: []string{"id"}}
	for _, change := range changes {
		change(&spec)
	}
	tbl, err := table.Create(t.Context(), "receipts", spec, table.OnStore(opts, store, nil))
	succeed(t, err)
	t.Cleanup(func() { tbl.Close(t.Context()) })
	return tbl
}

func newest(t testing.TB, tbl *table.Table) *table.Snapshot {
	t.Helper()
	s, err := tbl.Snapshot(t.Context(), nil)
	succeed(t, err)
	return s
}

func rowsText(t testing.TB, tbl *table.Table) string {
	t.Helper()
	text, err := sortedText(newest(t, tbl).Scan(t.Context(), nil))
	succeed(t, err)
	return text
}

func batchOfJSON(t testing.TB, rows string, fields ...arrow.Field) arrow.RecordBatch {
	t.Helper()
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, arrow.NewSchema(fields, nil), strings.NewReader(rows))
	succeed(t, err)
	return batch
}

var (
	idField = arrow.Field{Name: "id", Type: arrow.PrimitiveTypes.Int64, Nullable: true}
	manual  = table.Options{Maintenance: table.Manual}
)

func TestAStreamJoinsSmallWritesWithoutChangingThem(t *testing.T) {
	ctx, r := t.Context(), rand.New(rand.NewPCG(1, 2))
	streamed, direct := receiptTable(t, storagetest.NewMemory(), manual), receiptTable(t, storagetest.NewMemory(), manual)
	stream := streamed.NewStream(ctx, &table.StreamOptions{Interval: time.Hour})
	tx, err := direct.Begin(ctx, nil)
	succeed(t, err)
	note := func(as arrow.DataType) arrow.Field { return arrow.Field{Name: "note", Type: as, Nullable: true} }
	dictionary := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrow.BinaryTypes.String}
	for n, kind := 0, 0; n < 1500; n++ {
		if n > 600 && r.IntN(4) == 0 {
			kind = r.IntN(7)
		}
		id, opts := r.IntN(400), &table.WriteOptions{Replace: kind == 1}
		if kind == 2 {
			opts.Reject = func(table.Rejected) error { return nil }
		}
		input := func() array.RecordReader {
			switch noted := fmt.Sprintf(`{"id":%d,"note":"n%d"}`, id, n); kind {
			case 1, 3:
				return table.Batches(batchOfJSON(t, `[{"id":0},`+noted+`]`, idField, note(arrow.BinaryTypes.String)).NewSlice(1, 2))
			case 2:
				return table.Batches(batchOfJSON(t, `[{"id":null},`+noted+`]`, idField, note(arrow.BinaryTypes.String)))
			case 4:
				return table.Batches(batchOfJSON(t, `[`+noted+`]`, idField, note(dictionary)))
			case 5:
				return table.Batches(batchOfJSON(t, fmt.Sprintf(`[{"id":%d,"_op":"delete"}]`, id), idField, arrow.Field{Name: "_op", Type: arrow.BinaryTypes.String}))
			}
			rows := receipts(id, id+2)
			if rows[0].Tip = fmt.Sprint(n); kind == 6 {
				rows[1].Note = table.Set(fmt.Sprint(n))
			}
			return table.Structs(rows)
		}
		succeed(t, errorOf(stream.Write(ctx, input(), opts)))
		succeed(t, tx.Upsert(ctx, input(), opts))
	}
	succeed(t, stream.Close(ctx))
	succeed(t, errorOf(tx.Commit(ctx)))
	if got, want := rowsText(t, streamed), rowsText(t, direct); got != want || newest(t, streamed).Number() != 1 {
		t.Errorf("after %d commits the rows are\n%s\nwant\n%s", newest(t, streamed).Number(), got, want)
	}
}

func TestEachBadRowIsRejectedOnceAndInOrder(t *testing.T) {
	const n = 700
	wide := func(name string) arrow.Field {
		return arrow.Field{Name: name, Type: arrow.PrimitiveTypes.Int64, Nullable: true}
	}
	for _, oneIn := range []int{1, 2, 9, 300} {
		r := rand.New(rand.NewPCG(uint64(oneIn), 3))
		rows := receipts(0, n)
		var lines, want []string
		for i := range rows {
			total, tip := 1, 1
			// The later column may be at fault in an earlier row.
			if fault := r.IntN(2 * oneIn); fault == 0 {
				rows[i].Total, total, want = "x", 1e6, append(want, fmt.Sprint(i, i+1, "total"))
			} else if fault == 1 {
				rows[i].Tip, tip, want = "x", 1e6, append(want, fmt.Sprint(i, i+1, "tip"))
			}
			lines = append(lines, fmt.Sprintf(`{"id":%d,"total":%d,"tip":%d}`, i, total, tip))
		}
		batch := batchOfJSON(t, "["+strings.Join(lines, ",")+"]", idField, wide("total"), wide("tip"))
		for _, input := range []array.RecordReader{table.Structs(rows), table.Batches(batch)} {
			var got []string
			tbl := receiptTable(t, storagetest.NewMemory(), manual)
			succeed(t, errorOf(tbl.Upsert(t.Context(), input, &table.WriteOptions{Reject: func(bad table.Rejected) error {
				got = append(got, fmt.Sprint(bad.Index, bad.Err.Row, bad.Err.Column))
				return nil
			}})))
			if kept := newest(t, tbl).Info().Rows; !slices.Equal(got, want) || int(kept) != n-len(want) {
				t.Errorf("%T, one in %d: kept %d and rejected %v, want %v", input, oneIn, kept, got, want)
			}
		}
	}
}
