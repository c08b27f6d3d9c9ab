package main

import (
	"fmt"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarn-table/tarn/bench/workload"
	"github.com/tarn-table/tarn/table"
)

// batches is how many a benchmark writes unless it says otherwise.
const batches = 5

// upsertRun is a series of batches into a fresh table with default options.
type upsertRun struct {
	seconds float64 // the median
	bytes   int64   // written for each batch
	scan    float64 // seconds, right after the last batch
}

func (s *suite) upserts(l layout, mix workload.Mix) upsertRun {
	return once(s, []any{"upserts", l, mix}, func() (run upsertRun) {
		t, n := s.fresh(l, nil), batches
		defer t.abandon()
		if l.kind == table.CopyOnWrite {
			n = 3 // Each rewrites the table.
		}
		before := folderBytes(t.dir)
		run.seconds = median(t.writeNext(mix, n))
		run.bytes = (folderBytes(t.dir) - before) / int64(n)
		run.scan = t.scanner()()
		t.verify()
		return run
	})
}

func (s *suite) upsertAgainstPlain(name string, l layout, mix workload.Mix) figure {
	plain := s.plainBatch(l, mix)
	return seconds(name, s.upserts(l, mix).seconds).against("plain write", plain.write)
}

func (s *suite) recentBatch() workload.Mix {
	mix := s.batch
	mix.Pick = workload.Recent
	return mix
}

func (s *suite) load() []figure {
	plain := s.plainTable()
	s.fresh(s.reference, nil).verify()
	loaded := s.loaded(s.reference)
	return []figure{
		seconds("first load", loaded.seconds).against("plain write", plain.write).atMost(1.2),
		mebibytes("size, index included", folderBytes(loaded.dir)).against("plain file", float64(plain.bytes)/(1<<20)),
	}
}

func (s *suite) upsert() []figure {
	return []figure{s.upsertAgainstPlain("upsert", s.reference, s.batch).atMost(2.5)}
}

func (s *suite) bucketUpsert() []figure {
	return []figure{s.upsertAgainstPlain("upsert", s.reference.withIndex(table.BucketIndex), s.batch).atMost(1.3)}
}

func (s *suite) bloomUpsert() []figure {
	l := s.reference.withIndex(table.BloomIndex).withKeys(workload.TimeOrdered)
	return []figure{s.upsertAgainstPlain("upsert of recent keys", l, s.recentBatch()).atMost(3)}
}

func (s *suite) indexSize() []figure {
	perKey := func(name string, l layout) figure {
		t := s.fresh(l, manual)
		t.verify()
		checkRows(s.ctx, t.snapshot(), t.model.Sample(100))
		return measured(name, float64(indexBytes(t.dir))/float64(l.rows), "B/key")
	}
	dense := s.reference.withKeys(workload.Ascending)
	return []figure{perKey("UUID text", s.reference).atMost(24), perKey("dense integers", dense).atMost(1)}
}

func (s *suite) partial() []figure {
	l, full, patch := s.reference, s.batch, s.batch
	l.shape.Width, l.rows = workload.Wide, l.rows/10
	full.Op, patch.Op = workload.Update, workload.Patch
	return []figure{seconds("two-column put", s.upserts(l, patch).seconds).against("full put", s.upserts(l, full).seconds).atMost(0.25)}
}

func (s *suite) copyOnWrite() []figure {
	l, plain := s.reference, s.plainTable()
	l.kind = table.CopyOnWrite
	// Uniform updates touch every file.
	return []figure{seconds("upsert", s.upserts(l, s.batch).seconds).against("plain read and write", plain.read+plain.write).atMost(1.2)}
}

func (s *suite) partitions() []figure {
	l := s.reference
	l.shape.Origins = 1000
	whole := s.upserts(s.reference, s.batch)
	return []figure{seconds("upsert into 1,000", s.upserts(l, s.batch).seconds).against("unpartitioned", whole.seconds).atMost(2)}
}

func (s *suite) chooseIndex() (figures []figure) {
	for _, index := range []string{table.RecordIndex, table.BloomIndex, table.BucketIndex} {
		for _, keys := range []workload.Keys{workload.UUID, workload.TimeOrdered} {
			l, name := s.reference.withIndex(index).withKeys(keys), fmt.Sprintf("%s, %s: ", index, keys)
			figures = append(figures, seconds(name+"load", s.loaded(l).seconds), s.upsertAgainstPlain(name+"uniform upsert", l, s.batch))
			if keys == workload.TimeOrdered {
				figures = append(figures, s.upsertAgainstPlain(name+"recent upsert", l, s.recentBatch()))
			}
			figures = append(figures,
				seconds(name+"get", s.fresh(l, manual).timeGets()),
				measured(name+"metadata", float64(indexBytes(s.loaded(l).dir))/float64(l.rows), "B/key"))
			s.cleanUp()
		}
	}
	return figures
}

func (s *suite) chooseType() (figures []figure) {
	for _, kind := range []table.Type{table.MergeOnRead, table.CopyOnWrite} {
		for _, use := range []struct {
			keys workload.Keys
			mix  workload.Mix
		}{{workload.UUID, s.batch}, {workload.TimeOrdered, s.recentBatch()}} {
			l := s.reference.withKeys(use.keys)
			l.kind = kind
			run, name := s.upserts(l, use.mix), fmt.Sprintf("%s, %s, %s: ", kind, use.keys, use.mix.Pick)
			figures = append(figures, seconds(name+"upsert", run.seconds), mebibytes(name+"written", run.bytes), seconds(name+"scan", run.scan))
		}
	}
	return figures
}

type waybill struct {
	ID                                  string
	Version                             int64
	UpdatedAt                           time.Time
	Customer                            int64
	Origin, Destination, State, Address string
	Weight                              float64
	FeeCents                            int64
	Pieces                              int32
	Insured                             bool
}

func waybills(batch arrow.RecordBatch) []waybill {
	rows := make([]waybill, batch.NumRows())
	for i := range rows {
		text := func(column int) string { return batch.Column(column).(*array.String).Value(i) }
		integer := func(column int) int64 { return arrow.GetValues[int64](batch.Column(column).Data(), 1)[i] }
		rows[i] = waybill{
			text(0), integer(1), time.UnixMicro(integer(2)).UTC(), integer(3), text(4), text(5), text(6), text(7),
			batch.Column(8).(*array.Float64).Value(i), integer(9),
			batch.Column(10).(*array.Int32).Value(i), batch.Column(11).(*array.Boolean).Value(i),
		}
	}
	return rows
}

func (s *suite) structs() []figure {
	viaStructs, viaArrow := s.fresh(s.reference, nil), s.fresh(s.reference, nil)
	structs, records := alternated(batches, func() float64 {
		rows := waybills(viaStructs.model.Next(s.batch))
		return timedTarn(func() { must(viaStructs.Upsert(s.ctx, table.Structs(rows), nil)) })
	}, func() float64 { return viaArrow.write(viaArrow.model.Next(s.batch)) })
	viaStructs.verify()
	return []figure{seconds("upsert of structs", structs).against("of Arrow", records).atMost(1.5)}
}
