package main

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/bench/workload"
	"github.com/tarn-table/tarn/table"
)

func specOf(schema *arrow.Schema, key []string, partition string) table.Spec {
	spec := table.Spec{Schema: schema, Key: key, OrderBy: workload.OrderBy}
	if partition != "" {
		spec.PartitionBy = []table.Partitioning{{Column: partition}}
	}
	return spec
}

// useIndex chooses an index, with the key scope that it needs.
func useIndex(spec *table.Spec, index string) {
	spec.Index = index
	if index == table.BucketIndex && len(spec.PartitionBy) > 0 {
		spec.KeyScope = table.PartitionScope
	}
}

// layout says which table a benchmark starts from.
type layout struct {
	shape workload.Shape
	rows  int64
	index string
	kind  table.Type
}

func (l layout) spec() table.Spec {
	spec := specOf(l.shape.Schema(), l.shape.Key(), l.shape.Partition())
	useIndex(&spec, l.index)
	spec.Type = l.kind
	return spec
}

func (l layout) withKeys(keys workload.Keys) layout {
	l.shape.Keys = keys
	return l
}

func (l layout) withIndex(index string) layout {
	l.index = index
	return l
}

func getRows(ctx context.Context, snapshot *table.Snapshot, keys arrow.RecordBatch) arrow.RecordBatch {
	rows, _, err := snapshot.Get(ctx, keys, nil)
	check(err)
	return rows
}

// checkRows gets the keys of the wanted rows, and aborts unless it finds those rows.
func checkRows(ctx context.Context, snapshot *table.Snapshot, wanted arrow.RecordBatch) {
	found := getRows(ctx, snapshot, workload.Select(wanted, snapshot.KeyColumns()...))
	expect("sampled keys", workload.DigestOf(found), workload.DigestOf(wanted))
}

// subject is an open table, with the model of what it must hold.
type subject struct {
	*table.Table
	ctx    context.Context
	dir    string
	model  *workload.Model
	loaded workload.Digest
}

func (t *subject) snapshot() *table.Snapshot { return must(t.Snapshot(t.ctx, nil)) }

// write returns the seconds of one durable upsert.
func (t *subject) write(batch arrow.RecordBatch) float64 {
	return timedTarn(func() { must(t.Upsert(t.ctx, readerOf(batch), nil)) })
}

// writeNext returns the seconds of each of the model's next batches.
func (t *subject) writeNext(mix workload.Mix, batches int) (times []float64) {
	for range batches {
		times = append(times, t.write(t.model.Next(mix)))
	}
	return times
}

// scan returns the seconds of one scan into Arrow batches, and its row count.
func (t *subject) scan(snapshot *table.Snapshot, columns ...string) (seconds float64, rows int64) {
	seconds = timedTarn(func() { rows = each(must(snapshot.Scan(t.ctx, &table.ScanOptions{Columns: columns})), discard) })
	return seconds, rows
}

// scanner returns a measurement of scanning the table as it is now.
func (t *subject) scanner(columns ...string) func() float64 {
	snapshot, want := t.snapshot(), t.model.Known()
	return func() float64 {
		seconds, rows := t.scan(snapshot, columns...)
		expect("rows scanned", rows, want)
		return seconds
	}
}

// compact returns the seconds of a compaction.
func (t *subject) compact(options *table.CompactOptions) float64 {
	return timedTarn(func() { must(t.Compact(t.ctx, options)) })
}

// verify aborts unless a scan gives the model's count and checksum.
func (t *subject) verify() {
	expect("table", must(workload.DigestAll(must(t.snapshot().Scan(t.ctx, nil)))), t.model.Digest(t.loaded))
}

// abandon closes the table without doing its overdue maintenance.
func (t *subject) abandon() {
	done, cancel := context.WithCancel(t.ctx)
	cancel()
	_ = t.Close(done)
}
