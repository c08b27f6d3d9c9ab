package behaviour

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tarn-table/tarn/compaction"
	"github.com/tarn-table/tarn/internal/model"
	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
	"github.com/tarn-table/tarn/table"
)

// RunModel runs a random history for each of count seeds, as parallel subtests.
// One seed in 10 has thousands of rows, and one in 100 tens of thousands.
func RunModel(t *testing.T, place Place, firstSeed, count int) {
	eachSeed(t, firstSeed, count, place.site)
}

// OnStore puts a table on a store, with a source of ids. Only package table's
// own tests can.
type OnStore func(table.Options, storage.Store, func() uint64) *table.Options

// RunModelOnStore is RunModel in memory, where it can make any commit lose its
// race, several times over.
func RunModelOnStore(t *testing.T, onStore OnStore, firstSeed, count int) {
	eachSeed(t, firstSeed, count, onStore.site)
}

func eachSeed(t *testing.T, first, count int, newSite func(testing.TB) site) {
	for seed := first; seed < first+count; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			r := &trial{t: t, ctx: t.Context(), g: model.NewGenerator(uint64(seed)), rand: rand.New(rand.NewPCG(uint64(seed), 1)), pins: map[string]int64{}}
			r.site = newSite(t)
			if memory, ok := r.store.(*storagetest.Memory); ok {
				memory.SetRemote(r.chance(4))
			}
			r.run(seed)
		})
	}
}

// trial is one seed's history. Two handles take turns at a table, race, and are
// reopened with other options. After each round, every new commit's changes and
// the newest snapshot are compared with the model, and older snapshots at random.
type trial struct {
	t   *testing.T
	ctx context.Context
	site

	rand    *rand.Rand
	g       *model.Generator
	history *model.History
	tables  [2]*table.Table
	// beforeCommit, if set, is called whenever the first handle is about to commit.
	beforeCommit func()
	// checked is the last commit compared, and oldest the oldest that it kept.
	checked, oldest int64
	pins            map[string]int64
	export          *table.Export
	exportRead      bool

	mu    sync.Mutex
	story []string
}

func (r *trial) chance(n int) bool { return r.rand.IntN(n) == 0 }

// large says that writes can spill.
func (r *trial) large() bool { return r.g.Rows > 1000 }

func (r *trial) note(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.story = append(r.story, fmt.Sprintf(format, args...))
}

// check ends the trial at an error. The story is long, so it needs -v.
func (r *trial) check(err error) {
	r.t.Helper()
	if err != nil {
		if testing.Verbose() {
			r.t.Log(strings.Join(r.story, "\n"))
		}
		r.t.Fatalf("after %d events: %v", len(r.story), err)
	}
}

func (r *trial) run(seed int) {
	rounds := 24
	if seed%100 == 57 {
		r.g.Keys, r.g.Rows, rounds = 40_000, 25_000, 7
	} else if seed%10 == 7 {
		r.g.Keys, r.g.Rows, rounds = 4000, 4000, 6
	}
	r.history = model.NewHistory(r.g.Table())
	spec := r.history.Latest().Spec()
	if r.chance(4) {
		spec.Retain = table.Retention{Commits: 1}
	}
	r.note("create %+v", spec)
	created, err := table.Create(r.ctx, r.location, spec, r.options(1, table.Manual))
	r.check(err)
	r.tables[1] = created
	defer func() {
		for _, t := range r.tables {
			if t != nil {
				_ = t.Close(r.ctx)
			}
		}
	}()
	r.reopen(0, table.Manual)
	for range rounds {
		if r.chance(5) {
			r.reopen(r.rand.IntN(2), []table.Maintenance{table.Manual, table.Inline}[r.rand.IntN(2)])
		}
		switch n := r.rand.IntN(20); {
		case n < 7 || n < 11 && r.large():
			r.race()
		case n == 11:
			r.freeForAll()
		default:
			r.alone()
		}
		r.compare()
	}
	r.check(r.snapshot(nil).Verify(r.ctx))
	for _, t := range r.tables {
		r.check(t.Close(r.ctx))
	}
}

func (r *trial) options(handle int, maintenance table.Maintenance) *table.Options {
	opts := *model.WithIndex(&r.opts)
	opts.Maintenance, opts.Workers = maintenance, 1+r.rand.IntN(3)
	if r.chance(2) || r.large() && handle == 0 {
		opts.Budget = table.NewBudget(1 << 20)
	}
	if r.chance(2) {
		opts.Strategy = compaction.Any(compaction.ByLogCount(2, compaction.MergeLogs), compaction.ByLogSize(1500, compaction.Fold), compaction.Default())
	}
	r.note("handle %d: maintenance %d, %d workers, small budget %t", handle, maintenance, opts.Workers, opts.Budget != nil)
	if r.onStore == nil {
		return &opts
	}
	store := storagetest.Intercept(r.store, func(call storagetest.Call) error {
		if handle == 0 && commits(call) && r.beforeCommit != nil {
			r.beforeCommit()
		}
		return nil
	})
	var mu sync.Mutex
	ids, crowded := rand.New(rand.NewPCG(r.rand.Uint64(), 2)), r.chance(2)
	return r.onStore(opts, store, func() uint64 {
		mu.Lock()
		defer mu.Unlock()
		// Numbers that are close modulo this make writers choose the same group ids.
		if id := ids.Uint64(); !crowded || ids.IntN(2) == 0 {
			return id
		}
		return ids.Uint64N(1<<32)*math.MaxInt32 + ids.Uint64N(8)*1000
	})
}

func (r *trial) reopen(handle int, maintenance table.Maintenance) {
	if r.tables[handle] != nil {
		r.check(r.tables[handle].Close(r.ctx))
	}
	var err error
	r.tables[handle], err = table.Open(r.ctx, r.location, r.options(handle, maintenance))
	r.check(err)
}

func (r *trial) snapshot(opts *table.SnapshotOptions) *table.Snapshot {
	r.t.Helper()
	s, err := r.tables[r.rand.IntN(2)].Snapshot(r.ctx, opts)
	r.check(err)
	return s
}

func (r *trial) at(number int64) *table.Snapshot {
	r.t.Helper()
	return r.snapshot(&table.SnapshotOptions{Commit: table.Set(number)})
}

// kept returns a random commit that could be read at the last comparison.
func (r *trial) kept() int64 {
	if len(r.pins) > 0 && r.chance(3) {
		return slices.Sorted(maps.Values(r.pins))[r.rand.IntN(len(r.pins))]
	}
	return r.oldest + r.rand.Int64N(r.checked-r.oldest+1)
}

// next returns any operation. One that races restores only to the present columns.
func (r *trial) next(racing bool) *model.Op {
	switch n := r.rand.IntN(24); {
	case n < 2:
		return model.Clean(int64(r.rand.IntN(2) * 5))
	case n == 2:
		to := r.kept()
		earlier, _ := r.history.At(to)
		if present, _ := r.history.At(r.checked); !racing || earlier.SameColumns(present) {
			return model.Restore(to)
		}
	}
	return r.g.Op(r.history.Latest())
}

func (r *trial) alone() {
	r.g.NoAlter, r.g.NoEvolve, r.g.ReuseNames = false, false, true
	t := r.tables[r.rand.IntN(2)]
	switch r.rand.IntN(20) {
	case 0:
		r.check(r.publish(t))
	case 1:
		name, number := fmt.Sprint("pin", r.rand.IntN(2)), r.kept()
		r.note("pin %d as %s", number, name)
		_, err := t.Pin(r.ctx, name, &table.PinOptions{Commit: table.Set(number)})
		r.check(err)
		r.pins[name] = number
	default:
		op := r.next(false)
		commit, err := op.Run(r.ctx, t)
		r.note("%s: %v", outcome(commit, err), op)
		r.check(r.history.Expect(op, commit, err))
		r.history.Record(commit, op)
	}
}

func outcome(commit table.Commit, err error) string {
	if err != nil {
		return fmt.Sprintf("failed (%v)", err)
	}
	return fmt.Sprintf("commit %d (skipped %t)", commit.Number, commit.Skipped)
}

func (r *trial) publish(t *table.Table) (err error) {
	r.note("export")
	if r.export, err = t.Export(r.ctx, "export"); err == nil {
		r.pins["export"], r.exportRead = r.export.Snapshot.Number(), false
	}
	return err
}

// contend runs an operation that others may overtake. A plain write has no excuse.
func (r *trial) contend(op *model.Op, plain bool, run func() (table.Commit, error)) error {
	commit, err := run()
	r.note("racing, %s: %v", outcome(commit, err), op)
	if r.history.Record(commit, op); model.Refusal(err) && !plain {
		return nil
	}
	return err
}

// race has the second handle overtake one operation of the first.
func (r *trial) race() {
	r.g.NoAlter, r.g.ReuseNames = !r.chance(3), false
	r.g.NoEvolve = !r.g.NoAlter
	var failures error
	overtake := func() {
		for range 1 + r.rand.IntN(2) {
			op := r.next(true)
			if r.chance(4) {
				// A few rows upset only some of a large write's tasks.
				rows := r.g.Rows
				r.g.Rows = 3
				op, r.g.Rows = r.g.Write(r.history.Latest()), rows
			}
			failures = errors.Join(failures, r.contend(op, false, func() (table.Commit, error) { return op.Run(r.ctx, r.tables[1]) }))
		}
	}
	op, plain := r.next(true), r.g.NoAlter && (r.chance(3) || r.large() && r.chance(2))
	if plain {
		op = r.g.Write(r.history.Latest())
	}
	run := func() (table.Commit, error) { return op.Run(r.ctx, r.tables[0]) }
	losses := []int{1, 1, 2, 3, 5}[r.rand.IntN(5)]
	r.note("race, with up to %d losses", losses)
	if r.onStore == nil {
		op = r.g.Change(r.history.Latest())
		run, plain = func() (table.Commit, error) {
			return r.tables[0].Transact(r.ctx, func(tx *table.Tx) error {
				defer overtake()
				return op.Stage(r.ctx, tx)
			})
		}, false
	} else {
		r.beforeCommit = func() {
			if losses--; losses >= 0 {
				overtake()
			}
		}
	}
	var err error
	if r.onStore != nil && r.chance(15) {
		err = r.publish(r.tables[0])
	} else {
		err = r.contend(op, plain, run)
	}
	r.beforeCommit = nil
	r.check(errors.Join(failures, err))
}

// freeForAll lets goroutines and background maintenance race as they will.
func (r *trial) freeForAll() {
	r.g.NoAlter, r.g.NoEvolve, r.g.ReuseNames = true, false, false
	r.reopen(0, table.Background)
	r.note("free for all")
	failures := make([]error, 4)
	lists := make([][]*model.Op, len(failures))
	for i := range lists {
		lists[i] = []*model.Op{r.g.Write(r.history.Latest()), r.next(true)}
	}
	var running sync.WaitGroup
	for i, ops := range lists {
		running.Go(func() {
			for j, op := range ops {
				failures[i] = errors.Join(failures[i], r.contend(op, j == 0, func() (table.Commit, error) { return op.Run(r.ctx, r.tables[i%2]) }))
			}
		})
	}
	running.Wait()
	r.check(errors.Join(failures...))
	r.reopen(0, table.Manual)
}

func (r *trial) compare() {
	head := r.snapshot(nil)
	r.check(r.history.Check(r.ctx, head))
	r.check(r.g.Probe(r.ctx, r.tables[r.rand.IntN(2)], head, r.history.Latest()))
	if r.chance(4) {
		r.check(head.Verify(r.ctx))
	}
	r.oldest = head.Info().Oldest
	for n := max(r.checked, r.oldest); n < head.Number(); n++ {
		r.check(r.g.ProbeChanges(r.ctx, r.history, n, r.at(n+1), true))
	}
	r.checked = head.Number()
	if r.chance(2) {
		a, b := r.kept(), r.kept()
		r.check(r.g.ProbeChanges(r.ctx, r.history, min(a, b), r.at(max(a, b)), false))
	}
	if r.chance(4) {
		r.check(r.history.Check(r.ctx, r.at(r.kept())))
	}
	if gone := r.oldest - 1; gone >= 0 && !slices.Contains(slices.Collect(maps.Values(r.pins)), gone) && r.export == nil {
		if _, err := head.Changes(r.ctx, &table.ChangeOptions{After: gone}); !errors.Is(err, table.ErrExpired) {
			r.check(errors.Join(fmt.Errorf("the changes after commit %d have not expired", gone), err))
		}
	}
	r.compareExport()
}

// compareExport checks the last export while its handle is open, and then only
// that its files stay.
func (r *trial) compareExport() {
	if r.export == nil {
		return
	}
	m, err := r.history.At(r.export.Snapshot.Number())
	r.check(err)
	for _, file := range r.export.Files {
		_, err := r.store.Get(r.ctx, file.Path)
		r.check(err)
	}
	if r.exportRead && !r.chance(6) {
		return
	}
	if err := m.CheckExport(r.ctx, r.export, r.store.Get); err != nil && !errors.Is(err, table.ErrClosed) {
		r.check(fmt.Errorf("export of commit %d: %w", r.export.Snapshot.Number(), err))
	}
	r.exportRead = true
}
