package table

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"sync"

	"github.com/tarn-table/tarn/filegroup"
	"github.com/tarn-table/tarn/index"
	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/internal/parallel"
	"github.com/tarn-table/tarn/timeline"
)

func (t *Table) indexOf(c *timeline.Config) (index.Index, error) {
	if x := t.indexes[c.Index]; x != nil {
		return x, nil
	}
	return nil, inputf("", "index %q is not %s, %s or %s, nor the one in Options.Index", c.Index, RecordIndex, BloomIndex, BucketIndex)
}

// view shows a state to an index. Names may be nil if nothing will be written.
func (t *Table) view(state *timeline.State, l *ops.Layout, names *timeline.Namer) *index.View {
	return &index.View{State: state, Tables: t.metadata, Slices: sliceKeys{t, state, l}, NewPath: names.MetadataPath, Workers: t.opts.Workers}
}

// locate returns the group of each of the sorted, distinct keys.
func (t *Table) locate(ctx context.Context, state *timeline.State, l *ops.Layout, probes keys.List) ([]timeline.GroupID, error) {
	x, err := t.indexOf(state.Config)
	located := make([]timeline.GroupID, probes.Len())
	if err != nil || len(located) == 0 {
		return located, err
	}
	return located, x.Locate(ctx, t.view(state, l, nil), probes, located)
}

// lookup returns a state's rows and tombstones for sorted, distinct keys, by key.
func (t *Table) lookup(ctx context.Context, state *timeline.State, l *ops.Layout, columns []int, probes keys.List) (*ops.Batch, error) {
	located, err := t.locate(ctx, state, l, probes)
	if err != nil {
		return nil, err
	}
	return t.fetch(ctx, state, l, columns, probes, located, where(len(located), func(i int) bool { return located[i] != 0 }))
}

// where returns the numbers below n that pass a test.
func where(n int, test func(int) bool) []int32 {
	passed := make([]int32, 0, n)
	for i := range n {
		if test(i) {
			passed = append(passed, int32(i))
		}
	}
	return passed
}

// fetch is lookup for the chosen ones of some located keys.
func (t *Table) fetch(ctx context.Context, state *timeline.State, l *ops.Layout, columns []int, all keys.List, located []timeline.GroupID, chosen []int32) (*ops.Batch, error) {
	var mu sync.Mutex
	var found []*ops.Batch
	err := t.eachGroup(ctx, state, l, columns, all, located, chosen,
		func(ctx context.Context, reader *filegroup.Reader, s filegroup.Slice, _ []int32, probes keys.List) error {
			b, err := reader.Lookup(ctx, s, probes)
			mu.Lock()
			defer mu.Unlock()
			found = append(found, b)
			return err
		})
	if err != nil {
		return nil, err
	}
	if len(found) == 1 {
		return found[0], nil
	}
	sorted := ops.Sort(l, found)
	b, err := sorted.Gather(ctx, t.opts.Workers, ops.Union(columns, l.Head), 0, len(sorted.Picks))
	b.Keys = sorted.Keys
	return b, err
}

// eachGroup calls visit, in parallel, for each group of the chosen keys: with
// which of all the keys it has, and with those keys.
func (t *Table) eachGroup(ctx context.Context, state *timeline.State, l *ops.Layout, columns []int, all keys.List, located []timeline.GroupID, chosen []int32,
	visit func(ctx context.Context, reader *filegroup.Reader, s filegroup.Slice, which []int32, probes keys.List) error,
) error {
	which := map[timeline.GroupID][]int32{}
	for _, k := range chosen {
		which[located[k]] = append(which[located[k]], k)
	}
	groups := slices.Sorted(maps.Keys(which))
	tasks := min(len(groups), 4*t.readers())
	return parallel.Each(ctx, t.readers(), tasks, func(ctx context.Context, i int) error {
		reader := t.newReader(l, columns)
		defer reader.Close()
		for _, id := range groups[i*len(groups)/tasks : (i+1)*len(groups)/tasks] {
			if err := visit(ctx, reader, filegroup.SliceOf(state, state.Group(id)), which[id], all.Take(which[id])); err != nil {
				return err
			}
		}
		return nil
	})
}

// sliceKeys implements index.Slices.
type sliceKeys struct {
	table  *Table
	state  *timeline.State
	layout *ops.Layout
}

func (s sliceKeys) slice(id timeline.GroupID) filegroup.Slice {
	if g := s.state.Group(id); g != nil {
		return filegroup.SliceOf(s.state, g)
	}
	return filegroup.Slice{Group: &timeline.Group{}}
}

func (s sliceKeys) Holds(ctx context.Context, group timeline.GroupID, probes index.Keys) ([]bool, error) {
	reader := s.table.newReader(s.layout, nil)
	defer reader.Close()
	found, err := reader.Lookup(ctx, s.slice(group), probes)
	if err != nil {
		return nil, err
	}
	held := make([]bool, probes.Len())
	for _, i := range filegroup.Intersect(probes, found.Keys) {
		held[i] = true
	}
	return held, nil
}

var errStopped = errors.New("the consumer has stopped")

func (s sliceKeys) Keys(ctx context.Context, group timeline.GroupID) iter.Seq2[index.Keys, error] {
	return func(yield func(index.Keys, error) bool) {
		reader := s.table.newReader(s.layout, s.layout.Identity)
		defer reader.Close()
		err := reader.Contents(ctx, s.slice(group), func(rows, tombstones *ops.Batch) error {
			all, err := keysOfContents(rows, tombstones)
			if err == nil && all.Len() > 0 && !yield(all, nil) {
				return errStopped
			}
			return err
		})
		if err != nil && !errors.Is(err, errStopped) {
			yield(index.Keys{}, err)
		}
	}
}

// keysOfContents merges the keys of rows and of tombstones, which are each sorted.
func keysOfContents(rows, tombstones *ops.Batch) (keys.List, error) {
	if err := errors.Join(rows.EncodeKeys(), tombstones.EncodeKeys()); err != nil || tombstones.Len == 0 {
		return rows.Keys, err
	} else if rows.Len == 0 {
		return tombstones.Keys, nil
	}
	order, row := make([]int32, 0, rows.Len+tombstones.Len), 0
	for i := range tombstones.Len + 1 {
		end := rows.Len
		if i < tombstones.Len {
			end = rows.Keys.Search(row, tombstones.Keys.At(i))
		}
		for ; row < end; row++ {
			order = append(order, int32(row))
		}
		if i < tombstones.Len {
			order = append(order, int32(rows.Len+i))
		}
	}
	both := keys.Concat(rows.Keys, tombstones.Keys)
	return both.Take(order), nil
}
