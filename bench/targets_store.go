package main

import (
	"time"

	"github.com/tarn-table/tarn/bench/workload"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
	"github.com/tarn-table/tarn/table"
)

// smallBatch touches every file group, and has inserts.
var smallBatch = workload.Mix{Op: workload.Upsert, Pick: workload.Uniform, Rows: 100}

// warmWriter returns the reference table in a bucket, with its index cached by an
// earlier batch. Maintenance is off, as its requests could not be told from a write's.
func (s *suite) warmWriter() (*subject, *storagetest.Bucket) {
	bucket := upload(s.ctx, s.loaded(s.reference).dir)
	t := s.openInBucket(bucket, workload.NewModel(s.reference.shape, s.reference.rows), table.Options{Maintenance: table.Manual})
	t.writeNext(s.batch, 1)
	t.writeNext(smallBatch, 1)
	return t, bucket
}

func (s *suite) requests() []figure {
	t, bucket := s.warmWriter()
	var puts, gets []float64
	lists := bucket.Reset().List
	for range 9 {
		t.writeNext(smallBatch, 1)
		made := bucket.Reset()
		puts, gets, lists = append(puts, float64(made.Put)), append(gets, float64(made.Get+made.Head)), lists+made.List
	}
	reader := s.openInBucket(bucket, t.model, table.Options{Maintenance: table.Manual})
	reader.snapshot()
	opening := bucket.Reset()
	reader.verify()
	scanning := bucket.Reset()
	return []figure{
		measured("small upsert", median(puts), "PUTs").atMost(4),
		measured("warm small upsert", median(gets), "GETs").atMost(3),
		measured("cold open", float64(opening.Get+opening.Head), "GETs").atMost(12),
		measured("cold scan", float64(scanning.Get+scanning.Head), "GETs"),
		measured("all of these", float64(lists+opening.List+scanning.List), "LISTs").atMost(0),
	}
}

func (s *suite) latency() []figure {
	const delay = 20 * time.Millisecond
	t, bucket := s.warmWriter()
	coldScan := func(delay time.Duration) func() float64 {
		return func() float64 {
			bucket.SetDelay(0)
			reader := s.openInBucket(bucket, t.model, table.Options{Maintenance: table.Manual})
			defer reader.abandon()
			scan := reader.scanner()
			bucket.SetDelay(delay)
			return scan()
		}
	}
	delayed, direct := alternated(3, coldScan(delay), coldScan(0))
	bucket.SetDelay(delay)
	commit := median(t.writeNext(smallBatch, 9))
	bucket.SetDelay(0)
	t.verify()
	return []figure{
		seconds("warm small commit", commit).against("round trip", delay.Seconds()).atMost(5),
		seconds("scan with an empty cache", delayed).against("with no delay", direct).atMost(1.5),
	}
}
