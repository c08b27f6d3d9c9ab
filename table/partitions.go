package table

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarn-table/tarn/filegroup"
	"github.com/tarn-table/tarn/internal/filter"
	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/timeline"
)

// Truncate removes every row and tombstone. Sources and the schema stay.
func (tx *Tx) Truncate(ctx context.Context) error {
	return tx.add(ctx, "truncate", func(context.Context) error { return tx.drop(Filter{}) })
}

// DropPartitions removes the partitions that a filter on partition columns
// matches, without reading their rows. The filter must not cut a partition in
// two. Tombstones go too if the partition is part of the key; otherwise they
// belong to no partition, and stay.
func (tx *Tx) DropPartitions(ctx context.Context, partitions Filter) error {
	return tx.add(ctx, "drop-partitions", func(context.Context) error {
		if partitions.IsZero() {
			return inputf("", "no partitions are named: use Truncate to empty the table")
		}
		return tx.drop(partitions)
	})
}

// Overwrite replaces the partitions that a filter matches by rows, which must
// lie in them. With the zero Filter it replaces the whole table. It is Truncate
// or DropPartitions, and then Upsert.
func (tx *Tx) Overwrite(ctx context.Context, partitions Filter, rows array.RecordReader, opts *WriteOptions) error {
	return tx.add(ctx, "overwrite", func(ctx context.Context) error {
		if err := tx.drop(partitions); err != nil {
			return err
		}
		within, err := filter.Bind(partitions, tx.layout.Schema)
		if err != nil {
			return err
		}
		return tx.write(ctx, rows, &intake{opts: orZero(opts), within: within})
	})
}

func checkWithin(b *ops.Batch, within *filter.Bound) error {
	matches, err := filegroup.Matches(b, within)
	for row := 0; err == nil && row < b.Len; row++ {
		if len(matches) > 0 && int(matches[0]) == row {
			matches = matches[1:]
		} else if b.Op(row).Kind() == ops.Put {
			return rowError(b.Layout, within.Columns()[0], row, "the row lies outside the partitions being overwritten")
		}
	}
	return err
}

func (tx *Tx) drop(partitions Filter) error {
	if _, err := choosePartitions(tx.layout, partitions); err != nil {
		return err
	}
	var dropped, read []filegroup.Slice
	tx.steps = append(tx.steps, stepFunc(func(a *attempt) error {
		chosen, err := choosePartitions(a.layout(), partitions)
		if err != nil {
			return err
		}
		if dropped, err = chosen.slices(a.draft); err != nil {
			return err
		}
		dropSlices(a.draft, dropped)
		a.change.Bulk = a.change.Bulk || len(dropped) > 0
		dropped = slices.DeleteFunc(dropped, func(s filegroup.Slice) bool {
			return partitions.IsZero() || !a.layout().Movable || !s.MayHoldTombstones()
		})
		return nil
	}), &derivedStep{
		derive: func(ctx context.Context, a *attempt, add func(*ops.Batch) error) error {
			read = dropped
			return a.table.eachTombstone(ctx, a.layout(), dropped, add)
		},
		stale: func(context.Context, *attempt, *writeStep) (bool, error) {
			return !slices.EqualFunc(read, dropped, sameSlice), nil
		},
	})
	return nil
}

func dropSlices(draft *timeline.State, some []filegroup.Slice) {
	ids := map[timeline.GroupID]bool{}
	for _, s := range some {
		ids[s.Group.ID] = true
	}
	if draft.DropGroups(func(g *timeline.Group) bool { return ids[g.ID] }); len(draft.Groups) == 0 {
		draft.Index, draft.Statistics = nil, nil
	}
}

// partitionChoice is a filter that takes or leaves whole partitions.
type partitionChoice struct {
	layout   *ops.Layout
	in, out  *filter.Bound
	verdicts map[string]bool
}

func choosePartitions(l *ops.Layout, f Filter) (c *partitionChoice, err error) {
	c = &partitionChoice{layout: l, verdicts: map[string]bool{}}
	if c.in, err = filter.Bind(f, l.Schema); err != nil || c.in == nil {
		return c, err
	}
	for _, at := range c.in.Columns() {
		if !slices.Contains(l.Partition, at) {
			return nil, inputf(l.Schema.Field(at).Name, "partitions can be chosen only by partition columns")
		}
	}
	c.out, err = filter.Bind(Not(f), l.Schema)
	return c, err
}

func (c *partitionChoice) takes(partition []byte) (bool, error) {
	if verdict, known := c.verdicts[string(partition)]; known || c.in == nil {
		return verdict || c.in == nil, nil
	}
	l := c.layout
	extent, err := l.PartitionExtent(partition)
	if err != nil {
		return false, err
	}
	ends, err := c.in.Match(extent, 2)
	if err != nil {
		return false, err
	}
	bounds, err := l.PartitionBounds(partition)
	if err != nil {
		return false, err
	}
	byTime := slices.ContainsFunc(c.in.Columns(), func(at int) bool { return string(bounds[at].Min) != string(bounds[at].Max) })
	if len(ends) == 1 || byTime && c.in.MayMatch(lookupIn(bounds)) && c.out.MayMatch(lookupIn(bounds)) {
		name, _ := l.PartitionName(partition)
		return false, inputf("", "the filter matches only part of partition %s: give a range of whole partitions", name)
	}
	c.verdicts[string(partition)] = len(ends) > 0
	return len(ends) > 0, nil
}

// slices returns a state's slices in the chosen partitions.
func (c *partitionChoice) slices(state *timeline.State) (chosen []filegroup.Slice, err error) {
	for _, s := range filegroup.Slices(state) {
		takes, err := c.takes(s.Group.Partition)
		if err != nil {
			return nil, err
		}
		if takes {
			chosen = append(chosen, s)
		}
	}
	return chosen, nil
}
