package tarnbeam

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tarn-table/tarn/compaction"
	"github.com/tarn-table/tarn/internal/model"
	"github.com/tarn-table/tarn/table"
)

func TestPipelinesAgainstTheModel(t *testing.T) {
	for seed := range uint64(9) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			g := model.NewGenerator(seed)
			g.NoAlter, g.NoEvolve = true, true
			h := model.NewHistory(g.Table())
			f := newFixture(t, h.Latest().Spec())
			var middle *table.Snapshot
			for round := range 3 {
				middle = f.snapshot()
				f.writeBeside(h, g.Input(h.Latest(), round == 1 && seed%3 == 0), g.Change(h.Latest()))
				f.must(h.Check(f.ctx, f.snapshot()))
			}
			execute[table.Commit](f, func(s beam.Scope) (beam.PCollection, error) {
				return Compact(f.ctx, s, f.table, &CompactOptions{Action: compaction.MergeLogs + compaction.Action(seed%3)})
			})
			last := f.snapshot()
			f.must(h.Check(f.ctx, last))
			f.must(last.Verify(f.ctx))
			f.must(h.Latest().CheckRows(f.decode(execute[Batch](f, func(s beam.Scope) (beam.PCollection, error) {
				return Scan(f.ctx, s, f.table, last, nil)
			}))...))

			// The changes bring a copy of the earlier snapshot up to date.
			changes := execute[Batch](f, func(s beam.Scope) (beam.PCollection, error) {
				return Changes(f.ctx, s, f.table, last, &table.ChangeOptions{After: middle.Number()}, 3)
			})
			_, err := f.table.Restore(f.ctx, middle.Number())
			f.must(err)
			execute[table.Commit](f, f.upserting(changes, &WriteOptions{Replace: true, Tasks: 2}))
			f.must(h.Latest().CheckRows(f.decode(execute[Batch](f, func(s beam.Scope) (beam.PCollection, error) {
				return Scan(f.ctx, s, f.table, f.snapshot(), nil)
			}))...))
		})
	}
}

// writeBeside runs a pipeline's write, and an ordinary one once a task has begun.
func (f fixture) writeBeside(h *model.History, in model.Input, ordinary *model.Op) {
	begun, stop, done := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	go func() {
		select {
		case <-begun:
		case <-stop:
		}
		commit, err := ordinary.Run(f.ctx, f.table.Table)
		h.Record(commit, ordinary)
		done <- err
	}()
	var once sync.Once
	bucket.SetHook(func(method, key string) error {
		if method == "PUT" && strings.HasSuffix(key, ".parquet") {
			once.Do(func() { close(begun) })
		}
		return nil
	})
	commits := execute[table.Commit](f, func(s beam.Scope) (beam.PCollection, error) {
		write := Upsert
		if in.Delete {
			write = Delete
		}
		written, err := write(f.ctx, s, f.table, beam.CreateList(s, f.inOrder(in.Batches...)), &WriteOptions{Evolve: in.Evolve, Replace: in.Replace, Tasks: 3})
		return written.Commits, err
	})
	close(stop)
	if err := <-done; !model.Refusal(err) {
		f.must(err)
	}
	f.equal("commits", len(commits), 1)
	h.Record(commits[0], in.Op)
}
