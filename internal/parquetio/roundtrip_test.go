package parquetio

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/tarn-table/tarn/internal/columns"
	"github.com/tarn-table/tarn/internal/columns/columnstest"
	"github.com/tarn-table/tarn/internal/storage"
)

const testName = "data/test.parquet"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A testFile is a file in memory, and a reader of it that records its requests.
type testFile struct {
	Summary
	data              []byte
	reads             int
	fetched, expected []extent
}

func (f *testFile) Read(_ context.Context, ranges ...storage.Range) error {
	if err := storage.CheckRanges(testName, int64(len(f.data)), ranges); err != nil {
		return err
	}
	f.reads, f.fetched = f.reads+1, f.fetched[:0]
	for _, r := range ranges {
		f.fetched = append(f.fetched, extent{r.Offset, int64(copy(r.Data, f.data[r.Offset:]))})
	}
	return nil
}

func (f *testFile) Prefetch(_ context.Context, offset, length int64) {
	f.expected = append(f.expected, extent{offset, length})
}

func (f *testFile) Close() error { return nil }

func (f *testFile) open() (*File, error) {
	return Open(context.Background(), f, testName, f.Size, f.FooterSize, f.FooterCRC)
}

func field(name string, id int, t arrow.DataType, nullable bool) arrow.Field {
	return arrow.Field{Name: name, Type: t, Nullable: nullable, Metadata: arrow.NewMetadata([]string{"PARQUET:field_id"}, []string{strconv.Itoa(id)})}
}

func batchOf(arrays ...arrow.Array) arrow.RecordBatch {
	fields := make([]arrow.Field, len(arrays))
	for i, a := range arrays {
		fields[i] = field(fmt.Sprint("c", i), i+1, a.DataType(), true)
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), arrays, int64(arrays[0].Len()))
}

// writeBatch cuts each row group into pieces of pieceRows.
func writeBatch(batch arrow.RecordBatch, groupRows, pieceRows, workers int) *testFile {
	var out bytes.Buffer
	w := must(NewWriter(&out, batch.Schema(), WriterOptions{Workers: workers}))
	for from, rows := 0, int(batch.NumRows()); from < rows; from += groupRows {
		to := min(from+groupRows, rows)
		must(0, w.WriteRowGroup(context.Background(), to-from, func(i int, _ *columns.Scratch) (pieces []arrow.Array, err error) {
			for at := from; at < to; at += pieceRows {
				pieces = append(pieces, columns.Slice(batch.Column(i), at, min(at+pieceRows, to)))
			}
			return pieces, nil
		}))
	}
	summary := must(w.Close(map[string]string{"owner": "tarn"}))
	return &testFile{Summary: summary, data: out.Bytes()}
}

func writeWhole(batch arrow.RecordBatch) *testFile { return writeBatch(batch, 1<<30, 1<<30, 1) }

func allColumns(f *File) []int {
	all := make([]int, f.Schema().NumFields())
	for i := range all {
		all[i] = i
	}
	return all
}

// shapes returns columns of one type that lead to every encoding and codec.
func shapes(r *rand.Rand, t arrow.DataType, rows int) []arrow.Array {
	const distinct = 1200
	mixed, solid := columnstest.ArrayWithNulls(r, t, distinct, 0.2), columnstest.ArrayWithNulls(r, t, distinct, 0)
	take := func(source arrow.Array, pick func(row int) int) arrow.Array {
		picks := make([]int32, rows)
		for i := range picks {
			picks[i] = int32(pick(i))
		}
		return must(columns.Take(source, picks))
	}
	return []arrow.Array{
		take(solid, func(row int) int { return row % distinct }),
		take(mixed, func(row int) int { return row % distinct }),
		take(mixed, func(int) int { return r.IntN(20) }),
		take(solid, func(row int) int { return row / 300 % distinct }),
		take(solid, func(row int) int { return max(-1, row-PageRows-10) % distinct }),
		take(solid, func(row int) int { return max(-1, PageRows/2-row) % distinct }),
		columns.Nulls(t, rows),
		take(columnstest.Array(r, t, distinct), func(row int) int { return row % distinct }),
	}
}

// randomRanges alternates wanted and unwanted runs of up to the given lengths.
func randomRanges(r *rand.Rand, rows int64, run, gap int64) (ranges []Range) {
	for from := r.Int64N(gap + 1); from < rows; {
		to := min(rows, from+r.Int64N(run+1))
		ranges, from = append(ranges, Range{from, to}), to+r.Int64N(gap+1)
	}
	return ranges
}

func checkRows(t *testing.T, got, want arrow.Array, ranges []Range) {
	t.Helper()
	if !arrow.TypeEqual(got.DataType(), want.DataType(), arrow.CheckMetadata()) {
		t.Fatalf("got type %s, want %s", got.DataType(), want.DataType())
	}
	at, nulls := 0, 0
	for _, r := range ranges {
		for row := int(r.From); row < int(r.To); row++ {
			if !columns.Equal(got, at, want, row) {
				t.Fatalf("row %d of %s: got %s, want %s", row, want.DataType(), got.ValueStr(at), want.ValueStr(row))
			}
			at, nulls = at+1, nulls+int(flag(want.IsNull(row)))
		}
	}
	if got.Len() != at || got.NullN() != nulls || nulls == 0 && got.Data().Buffers()[0] != nil {
		t.Fatalf("got %d rows with %d nulls, want %d with %d and no needless bitmap", got.Len(), got.NullN(), at, nulls)
	}
}

func checkRead(t *testing.T, file *testFile, batch arrow.RecordBatch, ranges []Range) {
	t.Helper()
	f := must(file.open())
	got, err := f.Read(t.Context(), file, allColumns(f), ranges)
	if err != nil {
		t.Fatal(err)
	}
	for i := range got {
		checkRows(t, got[i], batch.Column(i), ranges)
	}
}

// checkHoles leaves out a share of the rows. A column of row numbers tells
// the order that the others must have.
func checkHoles(t *testing.T, r *rand.Rand, batch arrow.RecordBatch, share float64) {
	t.Helper()
	var holes []uint32
	var all, kept []int64
	for row := range batch.NumRows() {
		if all = append(all, row); r.Float64() < share {
			holes = append(holes, uint32(row))
		} else {
			kept = append(kept, row)
		}
	}
	numbers := array.NewInt64Builder(memory.DefaultAllocator)
	numbers.AppendValues(all, nil)
	file := writeWhole(batchOf(append([]arrow.Array{numbers.NewArray()}, batch.Columns()...)...))
	f := must(file.open())
	got := must(f.ReadWith(t.Context(), file, allColumns(f), []Range{{0, f.Rows()}}, ReadOptions{Holes: holes, Scratch: new(columns.Scratch)}))
	order := got[0].(*array.Int64).Int64Values()
	if !slices.Equal(slices.Sorted(slices.Values(order)), kept) {
		t.Fatalf("got %d rows, which are not the %d that are no holes", len(order), len(kept))
	}
	var ranges []Range
	for _, row := range order {
		ranges = append(ranges, Range{row, row + 1})
	}
	for i, column := range got[1:] {
		checkRows(t, column, batch.Column(i), ranges)
	}
}

func TestEveryTypeComesBackForAnyRanges(t *testing.T) {
	for seed, typ := range columnstest.Types()[:42] {
		t.Run(fmt.Sprint(seed, typ.Name()), func(t *testing.T) {
			t.Parallel()
			r := columnstest.Rand(seed)
			rows := PageRows + 100 + r.IntN(2000)
			batch := batchOf(shapes(r, typ, rows)...)
			file := writeBatch(batch, rows-r.IntN(100), []int{7, 1000, rows}[seed%3], 1)
			f := must(file.open())
			if !f.Schema().Equal(batch.Schema()) || f.Rows() != int64(rows) || file.Size != int64(len(file.data)) {
				t.Fatalf("got %d rows of %s, want %d of %s", f.Rows(), f.Schema(), rows, batch.Schema())
			}
			n := int64(rows)
			for _, ranges := range [][]Range{nil, {{0, n}}, {{n - 1, n}}, {{PageRows - 3, PageRows + 30}}, randomRanges(r, n, 40, 30), randomRanges(r, n, 1, 200)} {
				checkRead(t, file, batch, ranges)
			}
			for _, share := range []float64{0.001, 0.3, 0.999, 1} {
				checkHoles(t, r, batch, share)
			}
			checkBounds(t, file, batch)
			checkWithArrow(t, file, batch)
			checkWithParquetGo(t, file)
		})
	}
}

func TestSmallFilesOfRandomSchemas(t *testing.T) {
	for seed := range 150 {
		r := columnstest.Rand(seed)
		fields := make([]arrow.Field, 1+r.IntN(5))
		for i := range fields {
			fields[i] = field(fmt.Sprint("c", i), i+1, columnstest.Type(r, 3), r.IntN(3) > 0)
		}
		batch := columnstest.Batch(r, arrow.NewSchema(fields, nil), r.IntN(1<<r.IntN(8)))
		file := writeBatch(batch, 1+r.IntN(100), 1+r.IntN(100), 1)
		if got := must(file.open()).Schema(); !got.Equal(batch.Schema()) {
			t.Fatalf("seed %d: got %s, want %s", seed, got, batch.Schema())
		}
		checkRead(t, file, batch, []Range{{0, batch.NumRows()}})
		checkRead(t, file, batch, randomRanges(r, batch.NumRows(), 3, 3))
		checkBounds(t, file, batch)
		checkWithArrow(t, file, batch)
	}
}

func TestBytesDependOnNeitherWorkersNorPieces(t *testing.T) {
	r := columnstest.Rand(1)
	batch := batchOf(slices.Concat(waybills(10_000).Columns(), shapes(r, columnstest.Types()[35], 10_000))...)
	want := writeBatch(batch, 9000, 9000, 1)
	if got := writeBatch(batch, 9000, 333, 4); !bytes.Equal(got.data, want.data) {
		t.Fatal("the files differ")
	}
}
