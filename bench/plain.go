package main

import (
	"bufio"
	"context"
	"os"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
)

// writePlain writes rows as one Parquet file with arrow-go: Snappy, a dictionary
// on the repetitive strings alone, and no sync.
func writePlain(path string, rows array.RecordReader) {
	defer rows.Release()
	properties := []parquet.WriterProperty{
		parquet.WithCompression(compress.Codecs.Snappy),
		parquet.WithDictionaryDefault(false),
		parquet.WithMaxRowGroupLength(1 << 20),
	}
	for _, field := range rows.Schema().Fields() {
		if field.Type.ID() == arrow.STRING && field.Name != "id" {
			properties = append(properties, parquet.WithDictionaryFor(field.Name, true))
		}
	}
	sink := must(os.Create(path))
	defer sink.Close()
	buffered := bufio.NewWriterSize(sink, 1<<20)
	writer := must(pqarrow.NewFileWriter(rows.Schema(), buffered, parquet.NewWriterProperties(properties...), pqarrow.DefaultWriterProps()))
	for rows.Next() {
		check(writer.WriteBuffered(rows.RecordBatch()))
	}
	check(rows.Err())
	check(writer.Close())
	check(buffered.Flush())
}

// readPlain reads a Parquet file with arrow-go. A batch is valid only during visit.
func readPlain(ctx context.Context, path string, visit func(arrow.RecordBatch)) {
	source := must(file.OpenParquetFile(path, false))
	defer source.Close()
	reader := must(pqarrow.NewFileReader(source, pqarrow.ArrowReadProperties{BatchSize: 1 << 16}, memory.DefaultAllocator))
	each(must(reader.GetRecordReader(ctx, nil, nil)), visit)
}

// readAll returns the batches of a Parquet file.
func readAll(ctx context.Context, path string) (batches []arrow.RecordBatch) {
	readPlain(ctx, path, func(batch arrow.RecordBatch) {
		batch.Retain()
		batches = append(batches, batch)
	})
	return batches
}

// each visits the batches of a reader, and returns the number of rows.
func each(rows array.RecordReader, visit func(arrow.RecordBatch)) (total int64) {
	defer rows.Release()
	for rows.Next() {
		total += rows.RecordBatch().NumRows()
		visit(rows.RecordBatch())
	}
	check(rows.Err())
	return total
}

func discard(arrow.RecordBatch) {}

func readerOf(batches ...arrow.RecordBatch) array.RecordReader {
	return must(array.NewRecordReader(batches[0].Schema(), slices.Clone(batches)))
}

// plainTimes are the baselines for one set of rows, each on one core.
type plainTimes struct {
	write, read float64 // seconds
	bytes       int64
}

func (s *session) timePlain(batches ...arrow.RecordBatch) (p plainTimes) {
	path := place(s.scratch, "plain.parquet")
	defer os.Remove(path)
	p.write = repeated(func() float64 {
		os.Remove(path) // Truncating a file would start its writeback.
		return timedOnOneCore(func() { writePlain(path, readerOf(batches...)) })
	})
	p.read = repeated(func() float64 { return timedOnOneCore(func() { readPlain(s.ctx, path, discard) }) })
	p.bytes = must(os.Stat(path)).Size()
	return p
}
