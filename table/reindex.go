package table

import (
	"cmp"
	"context"
	"slices"

	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/metadata"
	"github.com/tarn-table/tarn/timeline"
)

// Reindex builds an index from the data and switches the table to it, while
// writers go on. An empty name rebuilds the present index. It reads none of the
// old index and statistics, so it also repairs them. A switch to or from the
// bucket index rewrites the data, with bucket counts chosen by volume.
func (t *Table) Reindex(ctx context.Context, name string) (Commit, error) {
	configure := func(c *timeline.Config) error {
		if c.Index = cmp.Or(name, c.Index); c.Index != BucketIndex {
			c.Buckets, c.BucketRules = 0, nil
		}
		if _, err := t.indexOf(c); err != nil {
			return err
		}
		return checkConfig(c)
	}
	rewrite, rebuild := &relayout{whole: true, configure: configure}, &indexBuild{}
	return t.reshape(ctx, "reindex", func(ctx context.Context, a *attempt) error {
		config := *a.base.Config
		if err := configure(&config); err != nil {
			return err
		}
		switch {
		case a.fresh && a.tries > 0:
			return errRestart
		case (config.Index == BucketIndex) != (a.base.Config.Index == BucketIndex):
			return rewrite.build(ctx, a)
		}
		a.draft.Config = &config
		return rebuild.build(ctx, a)
	})
}

// indexBuild makes index runs and statistics for groups that stay as they are.
type indexBuild struct {
	runs []*timeline.Run
	// known holds the groups whose keys the runs cover, and bounds the statistics
	// of the files seen.
	known  map[timeline.GroupID]bool
	bounds map[string]metadata.FileBounds
}

func (x *indexBuild) build(ctx context.Context, a *attempt) error {
	if a.fresh {
		*x = indexBuild{known: map[timeline.GroupID]bool{}, bounds: map[string]metadata.FileBounds{}}
	}
	if !a.layout().Bucketed {
		if err := x.follow(ctx, a); err != nil {
			return err
		}
		if err := x.addGroups(ctx, a); err != nil {
			return err
		}
	}
	reader := a.table.newReader(a.layout(), nil)
	defer reader.Close()
	for _, g := range a.base.Groups {
		for _, f := range slices.DeleteFunc(g.Files(), func(f *timeline.File) bool { return f == g.Tombstones }) {
			if _, ok := x.bounds[f.Path]; !ok {
				columns, err := reader.Bounds(ctx, f)
				if err != nil {
					return err
				}
				x.bounds[f.Path] = metadata.FileBounds{Path: f.Path, Columns: columns}
			}
			a.bounds = append(a.bounds, x.bounds[f.Path])
		}
	}
	a.draft.Index, a.draft.Statistics = slices.Clone(x.runs), nil
	a.draft.Epoch++
	return nil
}

// placements gathers where keys lie. A later word on a key overrides an earlier.
type placements struct {
	keys   keys.List
	groups []timeline.GroupID
}

func (x *indexBuild) place(ctx context.Context, a *attempt, p *placements, key []byte, group timeline.GroupID) error {
	p.keys.Append(key)
	if p.groups = append(p.groups, group); int64(3*p.keys.Size()+48*len(p.groups)) < a.table.budget.BufferBytes() {
		return nil
	}
	return x.flush(ctx, a, p)
}

func (x *indexBuild) flush(ctx context.Context, a *attempt, p *placements) error {
	sorted := ops.Sort(nil, []*ops.Batch{{Len: len(p.groups), Keys: p.keys}})
	distinct, starts := sorted.Distinct()
	groups := make([]timeline.GroupID, distinct.Len())
	for k := range groups {
		groups[k] = p.groups[sorted.Picks[starts[k+1]-1].Row]
	}
	*p = placements{}
	run, err := a.table.record(ctx, a, a.draft, distinct, groups)
	if run != nil {
		x.runs = append(x.runs, run.Blurred())
	}
	return err
}

// addGroups covers the groups that are new to the build, as they are now.
func (x *indexBuild) addGroups(ctx context.Context, a *attempt) error {
	var p placements
	for _, g := range a.base.Groups {
		if x.known[g.ID] {
			continue
		}
		x.known[g.ID] = true
		for held, err := range (sliceKeys{a.table, a.base, a.layout()}).Keys(ctx, g.ID) {
			for i := 0; err == nil && i < held.Len(); i++ {
				err = x.place(ctx, a, &p, held.At(i), g.ID)
			}
			if err != nil {
				return err
			}
		}
	}
	return x.flush(ctx, a, &p)
}

// follow covers the keys that the winners brought into groups or took out.
func (x *indexBuild) follow(ctx context.Context, a *attempt) error {
	t := a.table
	reader := t.newReader(a.layout(), nil)
	defer reader.Close()
	var p placements
	places := func(f *timeline.File) bool { return f.Placed > 0 }
	err := t.eachWrittenAt(ctx, a.winners, a.layout(), nil, places, func(b *ops.Batch, file *timeline.File, start int64) error {
		spans, err := reader.Spans(ctx, file)
		for _, span := range spans {
			for row := max(span.Start-start, 0); err == nil && row < min(span.Start+span.Rows-start, int64(b.Len)); row++ {
				if op := b.Op(int(row)); op.Is(ops.Placed) && op.Kind() != ops.Erase {
					err = x.place(ctx, a, &p, b.Keys.At(int(row)), span.Group)
				} else if op.Is(ops.Placed) && !op.Is(ops.Moved) {
					err = x.place(ctx, a, &p, b.Keys.At(int(row)), 0)
				}
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	return x.flush(ctx, a, &p)
}
