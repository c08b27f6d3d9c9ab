// Load upserts Parquet files into a Tarn table with Beam, as one commit.
//
//	go run ./examples/load -input file:///data/waybills -table /lake/waybills
//
// Among rows that tie, the one from the file with the later name wins. Beam's own
// flags choose the runner; the default is Prism, in this process.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"reflect"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	_ "github.com/apache/beam/sdks/v2/go/pkg/beam/runners/prism" // with "universal", for Flink and Spark
	"gocloud.dev/blob"
	_ "gocloud.dev/blob/fileblob"
	_ "gocloud.dev/blob/s3blob"

	tarnbeam "github.com/tarn-table/tarn/contrib/beam"
)

func init() {
	beam.RegisterType(reflect.TypeFor[inputFile]())
	beam.RegisterFunction(readParquet)
}

func main() {
	input := flag.String("input", "", "URL of a bucket or folder of .parquet files")
	location := flag.String("table", "", "path or URL of a table that exists")
	tasks := flag.Int("tasks", 0, "how many tasks to cut the write into (default: by its size)")
	runner := flag.String("runner", "prism", `"prism", or "universal" with -endpoint`)
	flag.Parse()
	beam.Init()
	if *input == "" || *location == "" {
		log.Fatal("both -input and -table are needed")
	}
	if err := load(context.Background(), *runner, *input, *location, *tasks); err != nil {
		log.Fatal(err)
	}
}

func load(ctx context.Context, runner, input, location string, tasks int) error {
	files, err := listFiles(ctx, input)
	if err != nil {
		return err
	}
	t, err := tarnbeam.Open(ctx, location, nil)
	if err != nil {
		return err
	}
	defer t.Close(ctx)

	p, s := beam.NewPipelineWithRoot()
	batches := beam.ParDo(s, readParquet, beam.Reshuffle(s, beam.CreateList(s, files)))
	written, err := tarnbeam.Upsert(ctx, s, t, batches, &tarnbeam.WriteOptions{Tasks: tasks})
	if err != nil {
		return err
	}
	if err := tarnbeam.Maintain(ctx, s, t, written.Commits); err != nil {
		return err
	}
	_, err = beam.Run(ctx, runner, p)
	return err
}

// inputFile is the Number'th file, in order of name.
type inputFile struct {
	Bucket, Key  string
	Size, Number int64
}

func listFiles(ctx context.Context, url string) (files []inputFile, err error) {
	bucket, err := blob.OpenBucket(ctx, url)
	if err != nil {
		return nil, err
	}
	defer bucket.Close()
	for objects := bucket.List(nil); ; {
		object, err := objects.Next(ctx)
		switch {
		case errors.Is(err, io.EOF) && len(files) == 0:
			return nil, errors.New("the input has no .parquet files")
		case errors.Is(err, io.EOF):
			return files, nil
		case err != nil:
			return nil, err
		case strings.HasSuffix(object.Key, ".parquet"):
			files = append(files, inputFile{url, object.Key, object.Size, int64(len(files))})
		}
	}
}

func readParquet(ctx context.Context, in inputFile, emit func(tarnbeam.Batch)) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s: %w", in.Key, err)
		}
	}()
	bucket, err := blob.OpenBucket(ctx, in.Bucket)
	if err != nil {
		return err
	}
	defer bucket.Close()
	parquet, err := file.NewParquetReader(io.NewSectionReader(object{ctx, bucket, in.Key}, 0, in.Size))
	if err != nil {
		return err
	}
	reader, err := pqarrow.NewFileReader(parquet, pqarrow.ArrowReadProperties{BatchSize: 16 << 10}, memory.DefaultAllocator)
	if err != nil {
		return err
	}
	rows, err := reader.GetRecordReader(ctx, nil, nil)
	if err != nil {
		return err
	}
	defer rows.Release()
	for sequence := in.Number << 32; rows.Next(); sequence++ {
		batch, err := tarnbeam.NewBatch(rows.RecordBatch())
		if err != nil {
			return err
		}
		batch.Sequence = sequence
		emit(batch)
	}
	return rows.Err()
}

// object is an io.ReaderAt.
type object struct {
	ctx    context.Context
	bucket *blob.Bucket
	key    string
}

func (o object) ReadAt(into []byte, offset int64) (int, error) {
	r, err := o.bucket.NewRangeReader(o.ctx, o.key, offset, int64(len(into)), nil)
	if err != nil {
		return 0, err
	}
	defer r.Close()
	return io.ReadFull(r, into)
}
