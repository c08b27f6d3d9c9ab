package tarnbeam

import (
	"context"
	"flag"
	"log/slog"
	"os"
	"reflect"
	"slices"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	beamlog "github.com/apache/beam/sdks/v2/go/pkg/beam/log"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/runners/prism"

	"github.com/tarn-table/tarn/internal/model"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
	"github.com/tarn-table/tarn/table"
)

// Prism's workers run in the tests' process, so these reach them. No two tests
// run at once.
var (
	bucket    *storagetest.Bucket
	collected struct {
		sync.Mutex
		elements []any
	}
)

func onBucket() *table.Options { return model.WithIndex(&table.Options{Bucket: bucket.Bucket}) }

func collect(element beam.T) {
	collected.Lock()
	defer collected.Unlock()
	collected.elements = append(collected.elements, element)
}

type silence struct{}

func (silence) Log(context.Context, beamlog.Severity, int, string) {}

func init() {
	beam.RegisterFunction(onBucket)
	beam.RegisterFunction(collect)
}

func TestMain(m *testing.M) {
	flag.Parse()
	beam.Init()
	slog.SetDefault(slog.New(slog.DiscardHandler))
	beamlog.SetLogger(silence{})
	os.Exit(m.Run())
}

type fixture struct {
	*testing.T
	ctx   context.Context
	table *Table
}

func newFixture(t *testing.T, spec table.Spec) fixture {
	f := fixture{T: t, ctx: t.Context()}
	t.Setenv("TMPDIR", t.TempDir()) // Beam leaves a file there for each pipeline
	bucket = storagetest.NewBucket()
	created, err := table.Create(f.ctx, "t", spec, onBucket())
	f.must(err)
	f.must(created.Close(f.ctx))
	f.table, err = Open(f.ctx, "t", onBucket)
	f.must(err)
	t.Cleanup(func() { _ = f.table.Close(f.ctx) })
	return f
}

func (f fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// pipeline builds a pipeline that collects what build returns.
func (f fixture) pipeline(build func(beam.Scope) (beam.PCollection, error)) *beam.Pipeline {
	f.Helper()
	p, s := beam.NewPipelineWithRoot()
	out, err := build(s)
	f.must(err)
	beam.ParDo0(s, collect, out)
	return p
}

func attempt[T any](f fixture, p *beam.Pipeline) (out []T, err error) {
	_, err = prism.Execute(f.ctx, p)
	collected.Lock()
	defer collected.Unlock()
	for _, element := range collected.elements {
		if wanted, ok := element.(T); ok {
			out = append(out, wanted)
		}
	}
	collected.elements = nil
	return out, err
}

func execute[T any](f fixture, build func(beam.Scope) (beam.PCollection, error)) []T {
	f.Helper()
	out, err := attempt[T](f, f.pipeline(build))
	f.must(err)
	return out
}

// upserting builds a write of batches that yields its commits.
func (f fixture) upserting(batches []Batch, opts *WriteOptions) func(beam.Scope) (beam.PCollection, error) {
	return func(s beam.Scope) (beam.PCollection, error) {
		written, err := Upsert(f.ctx, s, f.table, beam.CreateList(s, batches), opts)
		return written.Commits, err
	}
}

// inOrder numbers batches, and then reverses them.
func (f fixture) inOrder(all ...arrow.RecordBatch) (batches []Batch) {
	for i, rows := range all {
		b, err := NewBatch(rows)
		f.must(err)
		b.Sequence = int64(i) - 1
		batches = append(batches, b)
	}
	slices.Reverse(batches)
	return batches
}

func (f fixture) decode(batches []Batch) (all []arrow.RecordBatch) {
	for _, b := range batches {
		rows, err := b.Rows()
		f.must(err)
		for rows.Next() {
			rows.RecordBatch().Retain()
			all = append(all, rows.RecordBatch())
		}
		f.must(rows.Err())
	}
	return all
}

func (f fixture) snapshot() *table.Snapshot {
	f.Helper()
	s, err := f.table.Snapshot(f.ctx, nil)
	f.must(err)
	return s
}

// parcel has no ordering column, so the order of the writes decides.
type parcel struct {
	ID    table.Opt[int64]
	Round int64
}

func newParcelFixture(t *testing.T, kind table.Type) fixture {
	schema, err := table.SchemaOf[parcel]()
	if err != nil {
		t.Fatal(err)
	}
	return newFixture(t, table.Spec{Schema: schema, Key: []string{schema.Field(0).Name}, Type: kind})
}

func batchOf(rows ...parcel) arrow.RecordBatch {
	reader := table.Structs(rows)
	reader.Next()
	return reader.RecordBatch()
}

func parcels(from, to, round int64) arrow.RecordBatch {
	var rows []parcel
	for id := from; id < to; id++ {
		rows = append(rows, parcel{table.Set(id), round})
	}
	return batchOf(rows...)
}

func (f fixture) rounds() map[int64]int {
	f.Helper()
	s, rounds := f.snapshot(), map[int64]int{}
	f.must(s.Verify(f.ctx))
	for p, err := range table.Scan[parcel](f.ctx, s, nil) {
		f.must(err)
		rounds[p.Round]++
	}
	return rounds
}

func (f fixture) equal(what string, got, want any) {
	f.Helper()
	if !reflect.DeepEqual(got, want) {
		f.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func (f fixture) upserts() (n int) {
	for commit, err := range f.table.Timeline(f.ctx, 0) {
		if f.must(err); commit.Operation == "upsert" {
			n++
		}
	}
	return n
}
