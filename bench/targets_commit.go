package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/tarn-table/tarn/bench/workload"
	"github.com/tarn-table/tarn/table"
)

// sameWithin is the noise allowed where a target asks for no difference.
const sameWithin = 1.1

// commitTurns is how often each of two compared small operations runs.
const commitTurns = 51

var oneRow = workload.Mix{Op: workload.Update, Pick: workload.Uniform, Rows: 1}

func (t *subject) commitOneRow() float64 { return t.write(t.model.Next(oneRow)) }

// bareSyncs returns a measurement of the least that a commit must do: make two
// small files durable, a log and then a commit, each in its own folder.
func (s *suite) bareSyncs() func() float64 {
	dirs, content, serial := []string{s.folder(), s.folder()}, make([]byte, 1024), 0
	return func() float64 {
		serial++
		return timed(func() {
			for _, dir := range dirs {
				file, folder := must(os.Create(filepath.Join(dir, fmt.Sprint(serial)))), must(os.Open(dir))
				must(file.Write(content))
				for _, synced := range []*os.File{file, folder} {
					check(synced.Sync())
					check(synced.Close())
				}
			}
		})
	}
}

func (s *suite) commit() []figure {
	t := s.fresh(s.reference, nil)
	commit, bare := alternated(commitTurns, t.commitOneRow, s.bareSyncs())
	t.verify()
	return []figure{seconds("one-row commit", commit).against("4 bare syncs", bare).atMost(3)}
}

// aged returns a table after so many one-row commits with default maintenance.
// They are made in memory, and the files then put on the disk, to spare the syncs.
func (s *suite) aged(l layout, commits int64) *subject {
	bucket, dir := upload(s.ctx, s.loaded(l).dir), s.folder()
	t := must(table.Open(s.ctx, inBucket, &table.Options{Bucket: bucket.Bucket, CacheBytes: -1}))
	model := workload.NewModel(l.shape, l.rows)
	for range commits {
		must(t.Upsert(s.ctx, readerOf(model.Next(oneRow)), nil))
	}
	check(t.Close(s.ctx))
	download(s.ctx, bucket, dir)
	settle(dir)
	return s.open(dir, l, model, nil)
}

func (s *suite) history() []figure {
	l, many := s.reference, s.reference.rows/100
	l.rows = max(l.rows/100, 1000)
	young, old := s.aged(l, min(100, many)), s.aged(l, many)
	opener := func(dir string) func() float64 {
		return func() float64 {
			var t *table.Table
			defer func() { t.Close(s.ctx) }()
			return timedTarn(func() {
				t = must(table.Open(s.ctx, dir, manual))
				must(t.Snapshot(s.ctx, nil))
			})
		}
	}
	openOld, openYoung := alternated(commitTurns, opener(old.dir), opener(young.dir))
	commitOld, commitYoung := alternated(4*commitTurns, old.commitOneRow, young.commitOneRow)
	old.verify()
	after, baseline := fmt.Sprintf(" after %d commits", many), fmt.Sprintf("after %d", min(100, many))
	return []figure{
		seconds("one-row commit"+after, commitOld).against(baseline, commitYoung).atMost(sameWithin),
		seconds("open"+after, openOld).against(baseline, openYoung).atMost(3),
	}
}
