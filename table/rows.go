package table

import (
	"context"
	"iter"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarn-table/tarn/filegroup"
	"github.com/tarn-table/tarn/internal/ops"
)

// Rows is the result of a read, as Arrow batches in no particular order. It is
// an array.RecordReader, so it can be the input of a write. Read it to the end,
// or Release it. Its batches stay valid for good.
type Rows struct {
	schema  *arrow.Schema
	feed    *feed
	current arrow.RecordBatch
	err     error
	refs    atomic.Int64
}

var _ array.RecordReader = (*Rows)(nil)

// feed is the half of a Rows that its producer holds.
type feed struct {
	batches chan arrow.RecordBatch
	cancel  context.CancelFunc
	err     error // set before batches is closed

	mu    sync.Mutex
	stats ScanStats
}

// ScanStats says what a read left out and what it read.
type ScanStats struct {
	// Groups is the snapshot's file groups, of which planning ruled some out: by
	// partition, by column statistics, or through the index.
	Groups             int `json:"groups"`
	PrunedByPartition  int `json:"pruned_by_partition"`
	PrunedByStatistics int `json:"pruned_by_statistics"`
	PrunedByIndex      int `json:"pruned_by_index"`
	// PagesPruned counts runs of up to 4,096 rows that were skipped within files.
	PagesPruned int64 `json:"pages_pruned"`
	FilesRead   int64 `json:"files_read"`
	// BytesRead counts pages, as stored, and not footers.
	BytesRead int64 `json:"bytes_read"`
	Rows      int64 `json:"rows"`
}

// produce runs a read ahead of its consumer.
func (t *Table) produce(ctx context.Context, operation string, s *arrow.Schema, stats ScanStats, read func(context.Context, *feed) error) *Rows {
	ctx, cancel := context.WithCancel(ctx)
	f := &feed{batches: make(chan arrow.RecordBatch, 2), cancel: cancel, stats: stats}
	go func() {
		defer close(f.batches)
		defer cancel()
		f.err = t.do(ctx, operation, func(ctx context.Context) error {
			defer func() { t.observer.read.Add(ctx, f.stats.BytesRead, t.observer.about(operation)) }()
			return read(ctx, f)
		})
	}()
	rows := &Rows{schema: s, feed: f}
	rows.refs.Store(1)
	runtime.AddCleanup(rows, func(cancel context.CancelFunc) { cancel() }, cancel)
	return rows
}

func (f *feed) send(ctx context.Context, batch arrow.RecordBatch) error {
	f.mu.Lock()
	f.stats.Rows += batch.NumRows()
	f.mu.Unlock()
	select {
	case f.batches <- batch:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (f *feed) count(read filegroup.Stats) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.stats.FilesRead += read.Files
	f.stats.BytesRead += read.Bytes
	f.stats.PagesPruned += read.PagesPruned
}

// Schema returns the columns of every batch.
func (r *Rows) Schema() *arrow.Schema { return r.schema }

// Next moves to the next batch, and reports false at the end or on an error.
func (r *Rows) Next() bool {
	if r.refs.Load() <= 0 {
		return false
	}
	var ok bool
	if r.current, ok = <-r.feed.batches; !ok {
		r.err = r.feed.err
	}
	runtime.KeepAlive(r)
	return ok
}

// RecordBatch returns the current batch.
func (r *Rows) RecordBatch() arrow.RecordBatch { return r.current }

// Record is RecordBatch under the older name that array.RecordReader requires.
func (r *Rows) Record() arrow.RecordBatch { return r.current }

// Err returns the error that ended the read, if any.
func (r *Rows) Err() error { return r.err }

// Retain adds a reference.
func (r *Rows) Retain() { r.refs.Add(1) }

// Release drops a reference. The last one stops the read.
func (r *Rows) Release() {
	if r.refs.Add(-1) == 0 {
		r.feed.cancel()
		for range r.feed.batches {
		}
	}
}

// All yields each batch, or an error at the end, and then releases the Rows.
func (r *Rows) All() iter.Seq2[arrow.RecordBatch, error] {
	return func(yield func(arrow.RecordBatch, error) bool) {
		defer r.Release()
		for r.Next() {
			if !yield(r.current, nil) {
				return
			}
		}
		if r.err != nil {
			yield(nil, r.err)
		}
	}
}

// Stats returns the figures so far. They are complete once the Rows has ended.
func (r *Rows) Stats() ScanStats {
	r.feed.mu.Lock()
	defer r.feed.mu.Unlock()
	return r.feed.stats
}

// projection is the columns that a caller asked for, in order.
type projection struct {
	positions []int
	schema    *arrow.Schema
}

// project resolves names. Nil means all columns, and an empty list none.
func project(l *ops.Layout, names []string) (projection, error) {
	if names == nil {
		return projection{l.All, l.Schema.Arrow()}, nil
	}
	p := projection{positions: make([]int, len(names))}
	fields := make([]arrow.Field, len(names))
	for i, name := range names {
		if p.positions[i] = l.Schema.Index(name); p.positions[i] < 0 {
			return p, inputf(name, "the table has no such column")
		}
		if slices.Contains(p.positions[:i], p.positions[i]) {
			return p, inputf(name, "asked for twice")
		}
		fields[i] = l.Schema.Field(p.positions[i])
	}
	p.schema = arrow.NewSchema(fields, nil)
	return p, nil
}

func (p projection) columns(b *ops.Batch) []arrow.Array {
	columns := make([]arrow.Array, len(p.positions))
	for i, at := range p.positions {
		columns[i] = b.Column(at)
	}
	return columns
}

func (p projection) record(b *ops.Batch) arrow.RecordBatch {
	return array.NewRecordBatch(p.schema, p.columns(b), int64(b.Len))
}
