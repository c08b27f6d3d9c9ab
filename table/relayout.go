package table

import (
	"context"
	"slices"

	"golang.org/x/time/rate"

	"github.com/tarn-table/tarn/filegroup"
	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/internal/parallel"
	"github.com/tarn-table/tarn/timeline"
)

// relayout moves the keys of some groups into new ones, while writers run.
// Clustering and changes of buckets or partitioning are all this.
//
// It loads the groups' rows and tombstones into a shadow: a private table that
// starts empty, and is written by the ordinary write path. After each lost race
// it copies in the present state of the keys that the winners touched. The commit
// swaps the old groups for the shadow's. A writer that then finds its groups gone
// plans again, so no writer waits for the work or fails because of it.
type relayout struct {
	// choose returns a test for the groups to replace, or nil if there are none.
	// For a change to the whole table, whole is set instead.
	choose func(*attempt) (func(*timeline.Group) bool, error)
	whole  bool
	// configure changes the shadow's configuration, and if whole the table's.
	configure func(*timeline.Config) error
	clusterBy []string
	// limiter paces the load. Catching up is not paced, since it races writers.
	limiter *rate.Limiter

	chosen func(*timeline.Group) bool
	// fixed lists the chosen groups, if they were chosen one by one.
	fixed  []timeline.GroupID
	shadow *attempt
	// departed holds keys that left the chosen groups after the shadow had them.
	departed keys.List
}

func (r *relayout) build(ctx context.Context, a *attempt) (err error) {
	config := *a.base.Config
	if r.configure != nil {
		if err := r.configure(&config); err != nil {
			return err
		}
	}
	if a.tries == 0 {
		err = r.load(ctx, a, &config)
	} else {
		err = r.catchUp(ctx, a, &config)
	}
	if err != nil {
		return err
	}
	return r.swap(ctx, a)
}

func (r *relayout) load(ctx context.Context, a *attempt, config *timeline.Config) (err error) {
	t := a.table
	r.chosen, r.fixed, r.departed = func(*timeline.Group) bool { return true }, nil, keys.List{}
	if !r.whole {
		if r.chosen, err = r.choose(a); err != nil {
			return err
		} else if r.chosen == nil {
			return errNothing
		}
	}
	empty := &timeline.State{Config: config, Used: a.base.Used}
	r.shadow = &attempt{transaction: a.transaction, base: empty, previous: empty, draft: empty.Draft()}
	old := slices.DeleteFunc(filegroup.Slices(a.base), func(s filegroup.Slice) bool { return !r.chosen(s.Group) })
	err = r.write(ctx, r.clusterBy, func(add func(*ops.Batch) error) error {
		scan := &scanner{table: t}
		parts := slices.DeleteFunc(scan.pack(old), func(p scanPart) bool { return p.Portion.Index > 0 })
		add = parallel.Serial(add)
		return parallel.Each(ctx, t.readers(), len(parts), func(ctx context.Context, i int) error {
			reader := t.newReader(a.layout(), a.layout().All)
			defer reader.Close()
			for _, s := range parts[i].Slices {
				err := reader.Contents(ctx, s, func(rows, tombstones *ops.Batch) error {
					if err := pace(ctx, r.limiter, rows.Size()+tombstones.Size()); err != nil {
						return err
					}
					if err := add(rows); err != nil {
						return err
					}
					return add(tombstones)
				})
				if err != nil {
					return err
				}
			}
			return nil
		})
	})
	if err != nil {
		return err
	}
	return (&commitCompaction{always: true}).apply(ctx, r.shadow)
}

// write applies to the shadow the operations that a function adds.
func (r *relayout) write(ctx context.Context, clusterBy []string, produce func(add func(*ops.Batch) error) error) error {
	l := ops.NewLayout(r.shadow.draft.Config)
	w := r.shadow.table.newClusteringStep(r.shadow.base, l, clusterBy)
	defer w.close()
	err := produce(func(b *ops.Batch) error {
		rekeyed := *b
		rekeyed.Layout = l
		if err := rekeyed.EncodeKeys(); err != nil {
			return err
		}
		return w.add(ctx, &rekeyed, nil)
	})
	if err != nil {
		return err
	}
	r.shadow.fresh = true
	return w.apply(ctx, r.shadow)
}

func (r *relayout) catchUp(ctx context.Context, a *attempt, config *timeline.Config) error {
	t, l := a.table, a.layout()
	if a.fresh || anyBulk(a.winners) ||
		slices.ContainsFunc(r.fixed, func(id timeline.GroupID) bool { return a.base.Group(id) == nil }) {
		return errRestart
	}
	r.shadow.draft.Config, r.shadow.base.Config = config, config
	touched := ops.NewSorter(t.sortOptions())
	defer touched.Close()
	err := t.eachWritten(ctx, a.winners, l, nil, nil, func(b *ops.Batch) error { return touched.Add(ctx, b.Only(l.Identity, ops.Nothing), nil) })
	if err != nil {
		return err
	}
	return r.write(ctx, nil, func(add func(*ops.Batch) error) error {
		return t.drain(ctx, touched, l, l.Identity, func(b *ops.Batch) error { return r.copyPresent(ctx, a, b, add) })
	})
}

// copyPresent adds what the chosen groups now have for some keys, or an erase.
func (r *relayout) copyPresent(ctx context.Context, a *attempt, b *ops.Batch, add func(*ops.Batch) error) error {
	t, l := a.table, a.layout()
	located, err := t.locate(ctx, a.base, l, b.Keys)
	if err != nil {
		return err
	}
	within := where(b.Len, func(i int) bool { return located[i] != 0 && r.chosen(a.base.Group(located[i])) })
	present, err := t.fetch(ctx, a.base, l, l.All, b.Keys, located, within)
	if err != nil {
		return err
	}
	gone := slices.Repeat([]bool{true}, b.Len)
	for _, i := range filegroup.Intersect(b.Keys, present.Keys) {
		gone[i] = false
	}
	if !r.whole {
		shadowed, err := t.locate(ctx, r.shadow.draft, l, b.Keys)
		if err != nil {
			return err
		}
		for i, group := range shadowed {
			if gone[i] = gone[i] && group != 0; gone[i] {
				r.departed.Append(b.Keys.At(i))
			}
		}
	}
	erases, err := b.Keep(func(i int) bool { return gone[i] })
	if err == nil {
		err = add(erases)
	}
	if err != nil {
		return err
	}
	return add(present)
}

// swap puts the shadow in place of the chosen groups.
func (r *relayout) swap(ctx context.Context, a *attempt) error {
	shadow := r.shadow.draft
	a.draft.DropGroups(r.chosen)
	if len(a.draft.Groups) == 0 {
		a.draft.Index, a.draft.Statistics = nil, nil
	}
	for _, g := range shadow.Groups {
		if a.base.Used.Contains(g.ID) {
			return errRestart
		}
		a.draft.PutGroup(g)
	}
	a.draft.Logs, a.draft.Index = append(a.draft.Logs, shadow.Logs...), append(a.draft.Index, shadow.Index...)
	a.bounds = slices.Clone(r.shadow.bounds)
	if r.whole {
		a.draft.Config = shadow.Config
		a.draft.Epoch++
		return nil
	}
	// The shadow's index says that departed keys are gone, and lies over the
	// entries that say where they went.
	departed, _ := ops.Sort(nil, []*ops.Batch{{Len: r.departed.Len(), Keys: r.departed}}).Distinct()
	located, err := a.table.locate(ctx, a.base, a.layout(), departed)
	if err != nil {
		return err
	}
	elsewhere := where(len(located), func(i int) bool { return located[i] != 0 && !r.chosen(a.base.Group(located[i])) })
	groups := make([]timeline.GroupID, len(elsewhere))
	for i, k := range elsewhere {
		groups[i] = located[k]
	}
	run, err := a.table.record(ctx, a, a.draft, departed.Take(elsewhere), groups)
	addIndexRuns(a.draft, []*timeline.Run{run})
	return err
}

// record writes an index run for a state, or none if there are no keys.
func (t *Table) record(ctx context.Context, a *attempt, state *timeline.State, sorted keys.List, groups []timeline.GroupID) (*timeline.Run, error) {
	x, err := t.indexOf(state.Config)
	if err != nil || len(groups) == 0 {
		return nil, err
	}
	return x.Record(ctx, t.view(state, a.layout(), a.names), sorted, groups)
}
