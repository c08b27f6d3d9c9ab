package parquetio

import (
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	arrowcompress "github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/tarn-table/tarn/internal/columns"
	"github.com/tarn-table/tarn/internal/columns/columnstest"
	"github.com/tarn-table/tarn/internal/storage"
)

func numbers[T any](t arrow.DataType, rows int, value func(row int) T) arrow.Array {
	all := make([]T, rows)
	for i := range all {
		all[i] = value(i)
	}
	return array.MakeFromData(array.NewData(t, rows, []*memory.Buffer{nil, memory.NewBufferBytes(bytesOf(all))}, nil, 0, 0))
}

func texts(rows int, value func(row int) string) arrow.Array {
	b := array.NewStringBuilder(memory.DefaultAllocator)
	for i := range rows {
		b.Append(value(i))
	}
	return b.NewArray()
}

// waybills is a typical wide table: a UUID, five integers, four more strings, a
// float and a boolean.
func waybills(rows int) arrow.RecordBatch {
	r, p := columnstest.Rand(1), arrow.PrimitiveTypes
	states := []string{"created", "picked", "sorting", "flying", "delivering", "signed"}
	city := func(int) string { return fmt.Sprintf("city-%03d", r.IntN(400)) }
	insured := array.NewBooleanBuilder(memory.DefaultAllocator)
	for range rows {
		insured.Append(r.IntN(5) == 0)
	}
	return batchOf(
		texts(rows, func(int) string {
			return fmt.Sprintf("%08x-%04x-%04x-%04x-%012x", r.Uint32(), r.IntN(1<<16), r.IntN(1<<16), r.IntN(1<<16), r.Int64N(1<<48))
		}),
		numbers(p.Int64, rows, func(int) int64 { return 0 }),
		numbers(arrow.FixedWidthTypes.Timestamp_us, rows, func(int) int64 { return 1.7e15 + r.Int64N(6e8) }),
		numbers(p.Int64, rows, func(int) int64 { return r.Int64N(5e6) }),
		texts(rows, city),
		texts(rows, city),
		texts(rows, func(int) string { return states[r.IntN(6)] }),
		texts(rows, func(int) string {
			i := r.IntN(50_000)
			return fmt.Sprintf("%d Road %d, Block %d, District %d", i*7%997, i%89, i%31, i%17)
		}),
		numbers(p.Float64, rows, func(int) float64 { return math.Round(150*(r.ExpFloat64()+r.ExpFloat64())) / 100 }),
		numbers(p.Int64, rows, func(int) int64 { return 800 + r.Int64N(49_200) }),
		numbers(p.Int32, rows, func(int) int32 { return 1 + r.Int32N(8) }),
		insured.NewArray(),
	)
}

// narrow has an ascending key, a nearly constant version and a small number.
func narrow(rows int) arrow.RecordBatch {
	r, p, key := columnstest.Rand(1), arrow.PrimitiveTypes, int64(1e12)
	return batchOf(
		numbers(p.Int64, rows, func(int) int64 { key += 1 + r.Int64N(8); return key }),
		numbers(p.Int64, rows, func(int) int64 { return 1e9 + int64(flag(r.IntN(100) == 0)) }),
		numbers(p.Int32, rows, func(int) int32 { return r.Int32N(100) }),
	)
}

const (
	benchRows   = 1 << 19
	benchGroup  = 1 << 17
	benchWindow = 1 << 15
)

func reportRate(b *testing.B, rows int64) {
	b.ReportMetric(float64(rows)*float64(b.N)/b.Elapsed().Seconds()/1e6, "Mrows/s")
}

func BenchmarkWrite(b *testing.B) {
	wide := waybills(benchRows)
	for _, c := range []struct {
		name  string
		batch arrow.RecordBatch
	}{
		{"waybills", wide},
		{"narrow", narrow(benchRows)},
		{"1x12", waybills(1)},
		{"10x12", waybills(10)},
		{"1x100", batchOf(slices.Repeat(waybills(1).Columns(), 9)[:100]...)},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			var groups []arrow.RecordBatch
			for from := int64(0); from < c.batch.NumRows(); from += benchGroup {
				groups = append(groups, c.batch.NewSlice(from, min(from+benchGroup, c.batch.NumRows())))
			}
			var s Summary
			for b.Loop() {
				w := must(NewWriter(io.Discard, c.batch.Schema(), WriterOptions{}))
				for _, g := range groups {
					must(0, w.WriteRowGroup(b.Context(), int(g.NumRows()), func(i int, _ *columns.Scratch) ([]arrow.Array, error) { return g.Columns()[i : i+1], nil }))
				}
				s = must(w.Close(nil))
			}
			reportRate(b, s.Rows)
			b.ReportMetric(float64(s.Size)/float64(s.Rows), "B/row")
		})
	}
	b.Run("pqarrow", func(b *testing.B) {
		for b.Loop() {
			writeWithArrow(io.Discard, wide)
		}
		reportRate(b, benchRows)
	})
}

// writeWithArrow uses arrow-go's fastest settings for waybills.
func writeWithArrow(out io.Writer, batch arrow.RecordBatch) {
	properties := parquet.NewWriterProperties(parquet.WithCompression(arrowcompress.Codecs.Snappy), parquet.WithDictionaryDefault(false),
		parquet.WithDictionaryFor("c4", true), parquet.WithDictionaryFor("c5", true), parquet.WithDictionaryFor("c6", true))
	table := array.NewTableFromRecords(batch.Schema(), []arrow.RecordBatch{batch})
	must(0, pqarrow.WriteTable(table, out, benchGroup, properties, pqarrow.DefaultWriterProps()))
}

func onDisk(b *testing.B, file *testFile) storage.Reader {
	dir := b.TempDir()
	must(0, os.WriteFile(filepath.Join(dir, "file"), file.data, 0o600))
	reader := must(must(storage.NewLocal(dir)).Open(b.Context(), "file", file.Size))
	b.Cleanup(func() { reader.Close() })
	return reader
}

// windows keeps each row with a given chance, and groups the rest for a scan.
func windows(keep float64) (all [][]Range) {
	r := columnstest.Rand(2)
	for from := int64(0); from < benchRows; from += benchWindow {
		var ranges []Range
		for row := from; row < from+benchWindow; row++ {
			switch last := len(ranges) - 1; {
			case r.Float64() >= keep:
			case last >= 0 && ranges[last].To == row:
				ranges[last].To++
			default:
				ranges = append(ranges, Range{row, row + 1})
			}
		}
		all = append(all, ranges)
	}
	return all
}

func BenchmarkRead(b *testing.B) {
	batch := waybills(benchRows)
	wide, slim := writeBatch(batch, benchGroup, benchGroup, 1), writeBatch(narrow(benchRows), benchGroup, benchGroup, 1)
	all := allColumns(must(wide.open()))
	for _, c := range []struct {
		name    string
		file    *testFile
		columns []int
		reads   [][]Range
	}{
		{"scan", wide, all, windows(1)},
		{"without1%", wide, all, windows(0.99)},
		{"without10%", wide, all, windows(0.9)},
		{"without30%", wide, all, windows(0.7)},
		{"pick1%", wide, all[:2], windows(0.01)},
		{"row", wide, all, [][]Range{{{200_000, 200_001}}}},
		{"narrow", slim, all[:3], windows(1)},
	} {
		b.Run(c.name, func(b *testing.B) {
			f, reader := must(c.file.open()), onDisk(b, c.file)
			for b.Loop() {
				for _, ranges := range c.reads {
					must(f.Read(b.Context(), reader, c.columns, ranges))
				}
			}
			if len(c.reads) > 1 {
				reportRate(b, benchRows)
			}
		})
	}
	b.Run("pqarrow", func(b *testing.B) {
		path := filepath.Join(b.TempDir(), "file")
		writeWithArrow(must(os.Create(path)), batch)
		data := must(os.ReadFile(path))
		for b.Loop() {
			records := must(arrowReader(data).GetRecordReader(b.Context(), nil, nil))
			for records.Next() {
			}
			records.Release()
		}
		reportRate(b, benchRows)
	})
}

func BenchmarkTinyFile(b *testing.B) {
	file := writeWhole(waybills(10))
	b.Run("open", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			must(file.open())
		}
	})
	b.Run("open+read", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			f := must(file.open())
			must(f.Read(b.Context(), file, allColumns(f), []Range{{0, 10}}))
		}
	})
}
