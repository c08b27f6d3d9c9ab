package main

import (
	"slices"

	"github.com/tarn-table/tarn/table"
)

func (s *suite) compaction() []figure {
	plain := s.plainTable()
	compact := func(options *table.CompactOptions) float64 {
		var t *subject
		taken := repeated(func() float64 {
			t = s.unmerged(1)
			return t.compact(options)
		})
		t.verify()
		return taken
	}
	full := compact(nil)
	return []figure{
		seconds("full compaction", full).against("plain read and write", plain.read+plain.write).atMost(0.7),
		seconds("fold of one batch", compact(fold)).against("full compaction", full).atMost(1.0 / 3),
	}
}

func (s *suite) sustained() []figure {
	const total, window, scanEvery = 300, 50, 23 // a prime, to meet each phase of the maintenance
	single, plain := s.upserts(s.reference, s.batch), s.plainBatch(s.reference, s.batch)
	t := s.fresh(s.reference, nil)
	before := folderBytes(t.dir)
	var times []float64
	var sampled []int64
	// Maintenance runs on while a batch is generated, so that time counts too.
	elapsed := timed(func() {
		for i := 1; i <= total; i++ {
			times = append(times, timed(func() {
				batch := t.model.Next(s.batch)
				timedTarn(func() {
					if commit := must(t.Upsert(s.ctx, readerOf(batch), nil)); i%scanEvery == 0 || i == total {
						sampled = append(sampled, commit.Number)
					}
				})
			}))
		}
		check(t.Close(s.ctx))
	})
	written := folderBytes(t.dir) - before

	// Scanning the snapshots afterwards gives the maintenance no time off the clock.
	t = s.open(t.dir, s.reference, t.model, manual)
	t.verify()
	t.compact(nil)
	perRow := func(snapshot *table.Snapshot) func() float64 {
		return func() float64 {
			taken, rows := t.scan(snapshot)
			return taken / float64(rows) * 1e9
		}
	}
	var live int64
	slowest, compacted := 0.0, 1.0
	for _, number := range sampled {
		snapshot := must(t.Snapshot(s.ctx, &table.SnapshotOptions{Commit: table.Set(number)}))
		t.scan(snapshot) // so that it is in the page cache, as the baseline is
		if taken, baseline := alternated(3, perRow(snapshot), perRow(t.snapshot())); taken/baseline > slowest/compacted {
			slowest, compacted = taken, baseline
		}
		live = liveBytes(snapshot)
	}
	compactedMiB, rows := float64(liveBytes(t.snapshot()))/(1<<20), float64(s.batch.Rows)/1000
	return []figure{
		measured("rate, maintenance included", total*rows/elapsed, "k rows/s").against("single upsert", rows/single.seconds).atLeast(1.0 / 3),
		seconds("last 50 batches", sum(times[total-window:])).against("second 50", sum(times[window:2*window])).atMost(1.3),
		measured("slowest scan", slowest, "ns/row").against("compacted", compacted).atMost(2),
		seconds("slowest batch", slices.Max(times)),
		mebibytes("write amplification", written).against("batches as plain files", float64(total*plain.bytes)/(1<<20)),
		mebibytes("space amplification, newest snapshot", live).against("compacted", compactedMiB),
		mebibytes("space amplification, with history", before+written).against("compacted", compactedMiB),
	}
}

func liveBytes(snapshot *table.Snapshot) int64 {
	info := snapshot.Info()
	return info.BaseBytes + info.FoldBytes + info.LogBytes + info.IndexBytes
}
