// Package simulation runs writers, readers and services on one table, under a
// scheduler that a seed decides.
//
// Every process stops at each storage call. Once all have stopped, the scheduler
// picks one call and lets it pass, fails it, loses its reply, has it land long
// after its caller gave up, stalls it, or kills its process. Time is the fake
// clock of a testing/synctest bubble, and ids come from the seed. So a run
// depends on nothing else, and a failure replays exactly.
//
// An auditor sees every change of the store as it happens. It knows which
// operation each commit belongs to, whatever that operation's caller was told,
// and holds the table and every answer to the model.
package simulation

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tarn-table/tarn/internal/model"
	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
	"github.com/tarn-table/tarn/table"
)

// OnStore returns options that put a table on a store, with ids drawn from
// random. Only the tests of package table have such a function.
type OnStore func(opts table.Options, store storage.Store, random func() uint64) *table.Options

// Report is what happened in one run.
type Report struct {
	// Trace has a line for each storage call, with a checksum of what it wrote,
	// and for each operation, commit and fault.
	Trace []string
	// Counts says how often each kind of fault, commit and result occurred.
	Counts map[string]int
	// Err is the first violation.
	Err error
}

// world is one run. Only the scheduler and the one process that it has just
// woken touch it.
type world struct {
	Report
	onStore   OnStore
	rand      *rand.Rand
	generator *model.Generator
	objects   *storagetest.Memory
	auditor   auditor
	weather   weather
	// sourced is the last change that reports a source's progress. Other writers repeat it.
	sourced *model.Op
}

// weather is a run's mix of faults. Each of its odds means once in so many
// calls, or never if zero. A run leaves some faults out, so that the others
// are not drowned.
type weather struct {
	// remote lets a request land after its caller has given up.
	remote bool
	// delivery is the odds that a failed request takes effect, and lateness that it then does so later.
	delivery, lateness int
	// switching is the odds that another process goes next.
	switching                                           int
	failure, outage, stall, crash, cancellation, clocks int
}

func (w *world) chance(odds int) bool { return odds > 0 && w.rand.IntN(odds) == 0 }

func oneOf[T any](w *world, choices ...T) T { return choices[w.rand.IntN(len(choices))] }

func (w *world) log(format string, args ...any) {
	w.Trace = append(w.Trace, fmt.Sprintf(format, args...))
}

func (w *world) violate(format string, args ...any) {
	if w.Err == nil {
		w.Err = fmt.Errorf(format, args...)
		w.log("VIOLATION: %v", w.Err)
	}
}

// Run simulates the life of one table.
func Run(t *testing.T, seed uint64, onStore OnStore) Report {
	w := &world{
		Report: Report{Counts: map[string]int{}}, onStore: onStore, objects: storagetest.NewMemory(),
		rand: rand.New(rand.NewPCG(seed, 0x73696d)), generator: model.NewGenerator(seed),
	}
	g := w.generator
	g.Keys, g.Rows, g.Flat = oneOf(w, 3, 8, 24), 6, !w.chance(8)
	g.NoAlter = w.chance(2)
	g.NoEvolve = !g.NoAlter
	w.auditor = auditor{world: w, history: model.NewHistory(g.Table())}
	w.weather = weather{
		remote: !w.chance(4), delivery: oneOf(w, 1, 2, 4), lateness: oneOf(w, 1, 2), switching: oneOf(w, 1, 3, 10, 40),
		failure: oneOf(w, 0, 40, 200), outage: oneOf(w, 0, 60, 300), stall: oneOf(w, 0, 30, 150),
		crash: oneOf(w, 0, 200, 800), cancellation: oneOf(w, 0, 0, 300), clocks: oneOf(w, 0, 100),
	}
	// Each bubble's clock starts at the same time, so a second one finds that it has jumped back.
	eras, operations := oneOf(w, 1, 1, 1, 2), 20
	if w.chance(20) {
		operations = 80 // enough to pass a checkpoint
	}
	for era := 0; era < eras && w.Err == nil; era++ {
		synctest.Test(t, func(t *testing.T) {
			if era == 0 {
				time.Sleep(time.Hour)
				w.create(t.Context())
			} else {
				w.Counts["clock set back"]++
			}
			w.live(t.Context(), operations/eras)
		})
	}
	return w.Report
}

func (w *world) create(ctx context.Context) {
	spec := w.auditor.history.Latest().Spec()
	spec.Retain = oneOf(w, table.Retention{Commits: 1}, table.Retention{Age: time.Minute}, table.Retention{})
	w.log("%+v, %s index, %s, retention %+v", w.weather, spec.Index, spec.Type, spec.Retain)
	tbl, err := table.Create(ctx, "simulation", spec, w.options(w.objects, table.Manual))
	if err == nil {
		err = tbl.Close(ctx)
	}
	if err != nil {
		w.violate("create: %w", err)
	}
}

func (w *world) options(store storage.Store, maintenance table.Maintenance) *table.Options {
	opts := table.Options{Workers: 1, Maintenance: maintenance, Strategy: eager}
	return model.WithIndex(w.onStore(opts, store, rand.New(rand.NewPCG(w.rand.Uint64(), 0)).Uint64))
}

// live runs some actors to their end, which takes about so many operations in all.
func (w *world) live(ctx context.Context, operations int) {
	if w.Err != nil {
		return
	}
	closeAuditor, err := w.auditor.open(ctx)
	if err != nil {
		w.violate("open: %w", err)
		return
	}
	s := &scheduler{world: w}
	// In a crowd, others would always take a number before a late request could.
	writers, services := oneOf(w, 1, 2, 2, 3), oneOf(w, 0, 1, 1, 2, 2)
	for _, r := range []struct {
		name  string
		count int
		next  func(*actor) *job
	}{
		{"writer", writers, (*actor).write},
		{"service", services, (*actor).serve},
		{"reader", 1, (*actor).read},
	} {
		for i := range r.count {
			a := &actor{scheduler: s, name: fmt.Sprint(r.name, i), next: r.next}
			s.actors.Add(1)
			go a.live(ctx, max(operations/(writers+services+1), 2))
		}
	}
	s.run()
	if w.Err == nil {
		if err := errors.Join(w.auditor.checkJobs(), w.auditor.checkRetained(ctx)); err != nil {
			w.violate("at the end: %w", err)
		}
	}
	closeAuditor()
}
