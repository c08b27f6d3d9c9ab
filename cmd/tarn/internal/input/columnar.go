package input

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	parquetfile "github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"golang.org/x/sync/errgroup"
)

const (
	batchRows      = 64 << 10
	mostBatchBytes = 8 << 20
	// maxMessage bounds what a damaged length in an Arrow stream can allocate.
	maxMessage = 2 << 30
)

// A columnar is an open Parquet or Arrow input. Its batches are never released,
// which leaves their memory to the garbage collector.
type columnar struct {
	schema *arrow.Schema
	// next returns nil at the end.
	next func() (arrow.RecordBatch, error)
}

// guarded turns a panic into an error: the decoders panic on some damaged input.
func guarded(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	return work()
}

func (in *file) columnar(ctx context.Context) (columnar, error) {
	label, open := "Arrow", in.openArrowStream
	switch in.format {
	case parquetFile:
		label, open = "Parquet", func() (columnar, error) { return in.openParquet(ctx) }
	case arrowFile:
		open = in.openArrowFile
	}
	var inner columnar
	if err := guarded(func() (err error) { inner, err = open(); return err }); err != nil {
		return inner, damaged(label, err)
	}
	return columnar{inner.schema, func() (batch arrow.RecordBatch, err error) {
		if err := guarded(func() error { batch, err = inner.next(); return err }); err != nil {
			return nil, damaged(label, err)
		}
		return batch, nil
	}}, nil
}

func (in *file) openParquet(ctx context.Context) (columnar, error) {
	properties := parquet.NewReaderProperties(memory.DefaultAllocator)
	properties.BufferedStreamEnabled, properties.BufferSize = true, 64<<10
	opened, err := parquetfile.NewParquetReader(io.NewSectionReader(in.disk, 0, in.size), parquetfile.WithReadProps(properties))
	if err != nil {
		return columnar{}, err
	}
	metadata := opened.MetaData()
	var total, rowBytes int64
	groups, leaves := make([]int, metadata.NumRowGroups()), make([]int, metadata.Schema.NumColumns())
	for i := range groups {
		group := metadata.RowGroup(i)
		groups[i], total, rowBytes = i, total+group.NumRows(), max(rowBytes, group.TotalByteSize()/max(group.NumRows(), 1))
	}
	for i := range leaves {
		leaves[i] = i
	}
	reader, err := pqarrow.NewFileReader(opened, pqarrow.ArrowReadProperties{BatchSize: batchRows}, memory.DefaultAllocator)
	if err != nil {
		return columnar{}, err
	}
	columns, schema, err := reader.GetFieldReaders(ctx, leaves, groups)
	batchBytes := int64(mostBatchBytes)
	if in.files.Memory > 0 {
		batchBytes = min(batchBytes, in.files.Memory/64)
	}
	// Encoded sizes say little of dictionary columns, so the first batch is small
	// and each sizes the next.
	done, rows := int64(0), min(max(batchBytes/max(rowBytes, 1), 1), 256)
	return columnar{schema, func() (arrow.RecordBatch, error) {
		if rows = min(rows, total-done); rows <= 0 {
			return nil, nil
		}
		arrays, err := readColumns(columns, rows)
		if err != nil {
			return nil, err
		}
		batch, size := array.NewRecordBatch(schema, arrays, rows), int64(1)
		for _, column := range arrays {
			size += int64(column.Data().SizeInBytes())
		}
		done, rows = done+rows, min(max(batchBytes*rows/size, 1), max(batchBytes/max(rowBytes, 1), 1), batchRows)
		in.reach(int64(float64(in.size) * float64(done) / float64(total)))
		return batch, nil
	}}, err
}

// readColumns decodes the next rows of all columns in parallel. The parallel
// reader of pqarrow would let a panic escape, and a short column pass as the end.
func readColumns(columns []*pqarrow.ColumnReader, rows int64) ([]arrow.Array, error) {
	arrays := make([]arrow.Array, len(columns))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, column := range columns {
		group.Go(func() error {
			return guarded(func() error {
				chunked, err := column.NextBatch(rows)
				switch {
				case err != nil:
				case int64(chunked.Len()) != rows:
					err = fmt.Errorf("column %q has too few rows", column.Field().Name)
				case len(chunked.Chunks()) == 1:
					arrays[i] = chunked.Chunk(0)
				default:
					arrays[i], err = array.Concatenate(chunked.Chunks(), memory.DefaultAllocator)
				}
				return err
			})
		})
	}
	return arrays, group.Wait()
}

func (in *file) arrowOptions() []ipc.Option {
	return []ipc.Option{ipc.WithBodySizeLimit(max(in.size, maxMessage))}
}

// validate checks offsets and lengths, which the Arrow readers take on trust.
func validate(batch arrow.RecordBatch) error {
	for i, column := range batch.Columns() {
		giveNullsABuffer(column.Data())
		if err := array.ValidateFull(column); err != nil {
			return fmt.Errorf("column %q: %w", batch.ColumnName(i), err)
		}
	}
	return nil
}

// giveNullsABuffer mends the arrays of the null type, which the readers make
// with no buffers, and the validator wants with an empty one.
func giveNullsABuffer(data arrow.ArrayData) {
	if raw, ok := data.(*array.Data); ok && data.DataType().ID() == arrow.NULL {
		raw.Reset(arrow.Null, data.Len(), []*memory.Buffer{nil}, nil, data.Len(), 0)
	}
	for _, child := range data.Children() {
		giveNullsABuffer(child)
	}
}

func (in *file) openArrowFile() (columnar, error) {
	reader, err := ipc.NewFileReader(io.NewSectionReader(in.disk, 0, in.size), in.arrowOptions()...)
	if err != nil {
		return columnar{}, err
	}
	done, total := 0, reader.NumRecords()
	return columnar{reader.Schema(), func() (arrow.RecordBatch, error) {
		if done == total {
			return nil, nil
		}
		batch, err := reader.RecordBatchAt(done)
		if done++; err != nil {
			return nil, err
		}
		in.reach(in.size / int64(total) * int64(done))
		return batch, validate(batch)
	}}, nil
}

// openArrowStream reads streams, one after another. Each must have its end
// marker: without it, a writer that died between two batches would go unnoticed.
func (in *file) openArrowStream() (columnar, error) {
	source := strictEOF{in.stream, true}
	reader, err := ipc.NewReader(source, in.arrowOptions()...)
	if err != nil {
		return columnar{}, err
	}
	return columnar{reader.Schema(), func() (arrow.RecordBatch, error) {
		for !reader.Next() {
			if reader.Err() != nil {
				return nil, reader.Err()
			}
			if _, err := in.stream.Peek(1); errors.Is(err, io.EOF) {
				return nil, nil
			}
			if reader, err = ipc.NewReader(source, in.arrowOptions()...); err != nil {
				return nil, err
			}
		}
		batch := reader.RecordBatch()
		batch.Retain()
		return batch, validate(batch)
	}}, nil
}
