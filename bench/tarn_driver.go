package main

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/tarn-table/tarn/bench/workload"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
	"github.com/tarn-table/tarn/table"
)

// The variants of Tarn's driver besides the default, which has default options.
const (
	bucketVariant  = "bucket"  // the bucket index
	countedVariant = "counted" // on a bucket in memory, to count requests
)

// tarnDriver answers requests as peers/driver.py does.
type tarnDriver struct {
	ctx     context.Context
	variant string
	input   array.RecordReader
	layout  tableLayout
	table   *table.Table
	bucket  *storagetest.Bucket
	before  int64 // the commit that the newest write followed
}

func (s *session) startTarn(variant string, limit time.Duration) *process {
	return s.startProcess("tarn", limit, must(os.Executable()), variant)
}

func serveTarn(ctx context.Context, variant string, in io.Reader, out io.Writer) {
	d := &tarnDriver{ctx: ctx, variant: variant, bucket: storagetest.NewBucket()}
	for requests := json.NewDecoder(in); requests.More(); {
		var r request
		var answer reply
		check(requests.Decode(&r))
		d.bucket.Reset()
		if err := attempt(func() { answer = d.answer(r) }); err != nil {
			answer.Error = err.Error()
		}
		answer.Requests = d.bucket.Reset().Total()
		check(json.NewEncoder(out).Encode(answer))
	}
}

func (d *tarnDriver) answer(r request) reply {
	if r.Table != nil {
		d.layout = *r.Table
	}
	switch r.Op {
	case "version":
		return reply{Version: "Tarn, " + runtime.Version()}
	case "get":
		return d.timeGets(r)
	}
	return reply{Seconds: timed(func() { d.do(r) })}
}

func (d *tarnDriver) do(r request) {
	switch r.Op {
	case "stage":
		d.input = readerOf(readAll(d.ctx, r.File)...)
	case "trim":
		debug.FreeOSMemory()
	case "generate":
		d.input = r.Shape.Reader(0, d.layout.Rows)
	case "load":
		d.create()
		must(d.table.Upsert(d.ctx, d.input, nil))
	case "open":
		if d.variant == countedVariant {
			d.bucket = upload(d.ctx, d.layout.Path)
		}
		location, options := d.location()
		d.table = must(table.Open(d.ctx, location, options))
	case "upsert", "patch":
		d.before = must(d.table.Upsert(d.ctx, d.input, nil)).Number - 1
	case "delete":
		must(d.table.Delete(d.ctx, d.input, nil))
	case "scan":
		handOver(must(d.snapshot().Scan(d.ctx, nil)), r.Out)
	case "changes":
		handOver(must(d.snapshot().Changes(d.ctx, &table.ChangeOptions{After: d.before})), r.Out)
	case "compact":
		must(d.table.Compact(d.ctx, nil))
	case "close":
		check(d.table.Close(d.ctx))
		if _, err := os.Stat(d.layout.Path); err != nil {
			download(d.ctx, d.bucket, d.layout.Path)
		}
	case "prepare_gets":
	default:
		abortf("unknown request %q", r.Op)
	}
}

func (d *tarnDriver) location() (string, *table.Options) {
	if d.variant == countedVariant {
		return inBucket, &table.Options{Bucket: d.bucket.Bucket, CacheDir: must(os.MkdirTemp("", "cache-"))}
	}
	return d.layout.Path, nil
}

func (d *tarnDriver) create() {
	spec := specOf(d.input.Schema(), d.layout.Key, d.layout.Partition)
	if d.variant == bucketVariant {
		useIndex(&spec, table.BucketIndex)
	}
	d.bucket = storagetest.NewBucket()
	location, options := d.location()
	d.table = must(table.Create(d.ctx, location, spec, options))
}

func (d *tarnDriver) snapshot() *table.Snapshot { return must(d.table.Snapshot(d.ctx, nil)) }

func (d *tarnDriver) timeGets(r request) reply {
	const budget, fewest = 2, 3 // seconds and gets, as in driver.py
	snapshot, wanted := d.snapshot(), readAll(d.ctx, r.File)[0]
	keys := workload.Select(wanted, snapshot.KeyColumns()...)
	var times []float64
	var found []arrow.RecordBatch
	for i := int64(0); i < keys.NumRows() && (i < fewest || sum(times) < budget); i++ {
		key := keys.NewSlice(i, i+1)
		times = append(times, timed(func() { found = append(found, getRows(d.ctx, snapshot, key)) }))
	}
	handOver(readerOf(found...), r.Out)
	return reply{Seconds: median(times), Gets: int64(len(times))}
}

// handOver reads all rows, into a file if one is named.
func handOver(rows array.RecordReader, path string) {
	if path == "" {
		each(rows, discard)
		return
	}
	file := must(os.Create(path))
	defer file.Close()
	writer := ipc.NewWriter(file, ipc.WithSchema(rows.Schema()))
	each(rows, func(batch arrow.RecordBatch) { check(writer.Write(batch)) })
	check(writer.Close())
}
