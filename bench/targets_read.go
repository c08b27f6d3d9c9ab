package main

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarn-table/tarn/bench/workload"
	"github.com/tarn-table/tarn/compaction"
	"github.com/tarn-table/tarn/table"
)

// scanTurns is how often each of two compared scans runs.
const scanTurns = 5

// unmerged returns the reference table with some batches in its logs.
func (s *suite) unmerged(batches int) *subject {
	t := s.fresh(s.reference, manual)
	t.writeNext(s.batch, batches)
	return t
}

func (s *suite) scan() []figure {
	plain, t := s.plainTable(), s.unmerged(batches)
	t.verify()
	withLogs := t.scanner()
	t.compact(nil)
	t.verify()
	logs, compacted := alternated(scanTurns, withLogs, t.scanner())
	// The batches' inserts made the table longer than the plain file, so compare rates.
	rate := float64(t.model.Known()) / compacted / 1e6
	return []figure{
		measured("compacted", rate, "M rows/s").against("plain read", float64(s.reference.rows)/plain.read/1e6).atLeast(3),
		seconds("5 batches unmerged", logs).against("compacted", compacted).atMost(1.4),
	}
}

var fold = &table.CompactOptions{Strategy: compaction.All(compaction.Fold)}

func (s *suite) scanFolded() []figure {
	const column = "fee_cents"
	t := s.unmerged(batches)
	t.compact(fold)
	t.verify()
	foldedAll, foldedOne := t.scanner(), t.scanner(column)
	t.compact(nil)
	all, compactedAll := alternated(scanTurns, foldedAll, t.scanner())
	one, compactedOne := alternated(3*scanTurns, foldedOne, t.scanner(column))
	return []figure{
		seconds("all columns", all).against("compacted", compactedAll).atMost(1.15),
		seconds("one column", one).against("compacted", compactedOne).atMost(1.15),
	}
}

// changeReader writes a batch, checks that it is what changed, and returns a
// measurement of reading those changes.
func (t *subject) changeReader(mix workload.Mix) func() float64 {
	options, batch := &table.ChangeOptions{After: t.snapshot().Number()}, t.model.Next(mix)
	t.write(batch)
	snapshot := t.snapshot()
	expect("changes", must(workload.DigestAll(must(snapshot.Changes(t.ctx, options)))), workload.DigestOf(batch))
	return func() float64 { return timedTarn(func() { each(must(snapshot.Changes(t.ctx, options)), discard) }) }
}

func (s *suite) changes() []figure {
	plain := s.plainBatch(s.reference, s.batch)
	return []figure{
		seconds("first batch after the load", repeated(s.unmerged(0).changeReader(s.batch))).against("plain read", plain.read).atMost(3),
		seconds("fifth batch", repeated(s.unmerged(batches-1).changeReader(s.batch))).against("plain read", plain.read).atMost(3),
	}
}

// timeGets returns the median seconds of a get of one row, once gets of other
// rows have warmed the table.
func (t *subject) timeGets() float64 {
	snapshot, wanted := t.snapshot(), t.model.Sample(min(600, t.model.Known()/100))
	keys := workload.Select(wanted, snapshot.KeyColumns()...)
	var times []float64
	var found workload.Digest
	for i := range keys.NumRows() {
		var row arrow.RecordBatch
		key := keys.NewSlice(i, i+1)
		times = append(times, timedTarn(func() { row = getRows(t.ctx, snapshot, key) }))
		found = found.Plus(workload.DigestOf(row))
	}
	expect("rows got", found, workload.DigestOf(wanted))
	return median(times[len(times)/2:])
}

func (s *suite) get() []figure {
	plain := s.plainTable()
	return []figure{
		seconds("compacted", s.unmerged(0).timeGets()).against("full plain read", plain.read).atMost(1.0 / 3000),
		seconds("5 batches unmerged", s.unmerged(batches).timeGets()).against("full plain read", plain.read).atMost(1.0 / 3000),
	}
}

func (s *suite) pruning() []figure {
	const column, low, high = "customer", workload.Customers / 2, workload.Customers/2 + workload.Customers/100
	t := s.fresh(s.reference, manual)
	clustering := timedTarn(func() { must(t.Cluster(s.ctx, &table.ClusterOptions{By: []string{column}})) })
	t.verify()
	bucket := upload(s.ctx, t.dir)
	read := func(where table.Filter) (workload.Digest, int64) {
		snapshot := s.openInBucket(bucket, t.model, table.Options{Maintenance: table.Manual, CacheBytes: -1}).snapshot()
		bucket.Reset()
		digest := must(workload.DigestAll(must(snapshot.Scan(s.ctx, &table.ScanOptions{Where: where}))))
		return digest, bucket.Reset().BytesRead
	}
	var everything table.Filter
	_, all := read(everything)
	got, some := read(table.And(table.Ge(column, int64(low)), table.Lt(column, int64(high))))
	expect("filtered rows", got, workload.SumChunks(s.reference.rows, func(first, end int64) workload.Digest {
		batch := s.reference.shape.Range(first, end)
		values := workload.Select(batch, column).Column(0).(*array.Int64)
		return workload.DigestWhere(batch, func(row int) bool { return low <= values.Value(row) && values.Value(row) < high })
	}))
	return []figure{
		mebibytes("read for 1% of the rows", some).against("full scan", float64(all)/(1<<20)).atMost(0.03),
		seconds("clustering", clustering),
	}
}
