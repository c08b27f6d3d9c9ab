package table

import (
	"context"
	"maps"
	"slices"

	"github.com/tarn-table/tarn/filegroup"
	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/timeline"
)

// ClusterOptions configures clustering.
type ClusterOptions struct {
	// By regroups rows so that each file group covers a narrow range of these
	// columns, and filters on them prune. Without it, clustering splits oversized
	// groups, or if there are none joins small ones.
	By []string
	// Partitions, a filter on partition columns, limits the work.
	Partitions Filter
	// BytesPerSecond limits the rate, in bytes of rows in memory.
	BytesPerSecond int64
}

// Cluster moves rows between file groups, while writers go on.
func (t *Table) Cluster(ctx context.Context, opts *ClusterOptions) (Commit, error) {
	return t.reshape(ctx, "cluster", clustering(orZero(opts)).build)
}

func clustering(opts ClusterOptions) *relayout {
	r := &relayout{limiter: newLimiter(float64(opts.BytesPerSecond))}
	if len(opts.By) > 0 {
		r.clusterBy = opts.By
	}
	r.configure = func(c *timeline.Config) error {
		if c.Index == BucketIndex {
			return inputf("", "with the bucket index a key's hash decides its group: change the bucket count instead")
		}
		p, err := project(ops.NewLayout(c), r.clusterBy)
		for i := 0; err == nil && i < len(r.clusterBy); i++ {
			if _, err := keys.Values(ops.NewBatch(ops.NewLayout(c), 0, nil).Column(p.positions[i])); err != nil {
				return inputf(r.clusterBy[i], "rows cannot be clustered by a nested column")
			}
		}
		return err
	}
	r.choose = func(a *attempt) (func(*timeline.Group) bool, error) {
		partitions, err := choosePartitions(a.layout(), opts.Partitions)
		if err != nil {
			return nil, err
		}
		chosen, err := partitions.slices(a.base)
		if r.clusterBy == nil {
			chosen = uneven(chosen, a.base.Config.GroupBytes)
		}
		if err != nil || len(chosen) == 0 {
			return nil, err
		}
		for _, s := range chosen {
			r.fixed = append(r.fixed, s.Group.ID)
		}
		slices.Sort(r.fixed)
		return func(g *timeline.Group) bool {
			_, ok := slices.BinarySearch(r.fixed, g.ID)
			return ok
		}, nil
	}
	return r
}

// uneven returns the oversized slices, or else the small ones that have company.
// Taking both at once could undo a split of rows that differ much in size.
func uneven(all []filegroup.Slice, target int64) (chosen []filegroup.Slice) {
	small := map[string][]filegroup.Slice{}
	for _, s := range all {
		switch size := s.Bytes(); {
		case size > 2*target && s.Rows() > 3:
			chosen = append(chosen, s)
		case size < target/4 && !s.Group.Clustered:
			small[string(s.Group.Partition)] = append(small[string(s.Group.Partition)], s)
		}
	}
	if len(chosen) > 0 {
		return chosen
	}
	for _, partition := range slices.Sorted(maps.Keys(small)) {
		if len(small[partition]) > 1 {
			chosen = append(chosen, small[partition]...)
		}
	}
	return chosen
}

// clusteredSize is the target size of groups that are clustered by columns. A
// group is sorted by key, so statistics can rule out only whole groups, and it
// takes a hundred or so for a narrow filter to read little.
func clusteredSize(input []ops.Chunk, c *timeline.Config) int64 {
	var total int64
	for _, chunk := range input {
		total += chunk.Bytes
	}
	return min(max(total/128, c.GroupBytes/64, 1), c.GroupBytes)
}

// newClusteringStep returns a write step that sorts by some columns, if any.
func (t *Table) newClusteringStep(from *timeline.State, l *ops.Layout, by []string) *writeStep {
	w := t.newWriteStep(from, l)
	if w.clusterBy = by; by == nil {
		return w
	}
	opts := t.sortOptions()
	opts.Order = func(b *ops.Batch) (keys.List, error) {
		columns, err := project(b.Layout, by)
		if err != nil {
			return keys.List{}, err
		}
		partitions, err := b.Layout.Partitions(b.Columns, b.Len)
		if err != nil {
			return keys.List{}, err
		}
		values, err := tuples(b, columns.positions)
		return keys.Join(partitions, keys.Join(values, b.Keys)), err
	}
	w.sorter = ops.NewSorter(opts)
	return w
}

// Rebucket changes the bucket count of the partitions that a filter matches,
// while writers go on. With the zero Filter it changes all of them, and those to
// come.
func (t *Table) Rebucket(ctx context.Context, partitions Filter, buckets int) (Commit, error) {
	r := rebucketing(buckets)
	r.whole = partitions.IsZero()
	r.choose = func(a *attempt) (func(*timeline.Group) bool, error) {
		choice, err := choosePartitions(a.layout(), partitions)
		if err != nil {
			return nil, err
		}
		chosen, err := choice.slices(a.base)
		names := map[string]bool{}
		for _, s := range chosen {
			if s.Group.Buckets != buckets {
				names[string(s.Group.Partition)] = true
			}
		}
		return inPartitions(names), err
	}
	return t.reshape(ctx, "rebucket", r.build)
}

func rebucketing(buckets int) *relayout {
	return &relayout{configure: func(c *timeline.Config) error {
		if c.Buckets, c.BucketRules = buckets, nil; buckets < 1 {
			return inputf("", "a bucket count must be between 1 and %d", maxBuckets)
		}
		return checkConfig(c)
	}}
}

func inPartitions(names map[string]bool) func(*timeline.Group) bool {
	if len(names) == 0 {
		return nil
	}
	return func(g *timeline.Group) bool { return names[string(g.Partition)] }
}

// Repartition rewrites the table under another partitioning, or none, while
// writers go on. It is refused under PartitionScope, where it would change keys.
func (t *Table) Repartition(ctx context.Context, by []Partitioning) (Commit, error) {
	r := &relayout{whole: true, configure: func(c *timeline.Config) (err error) {
		if c.PartitionScoped {
			return inputf("", "the partition is part of this table's key, so its partitioning cannot change")
		}
		if c.Partition, err = partitionParts(c.Schema, by); err != nil {
			return err
		}
		return checkConfig(c)
	}}
	return t.reshape(ctx, "repartition", r.build)
}

// resizeDue evens out groups, or raises bucket counts that were left to the table.
func (t *Table) resizeDue(ctx context.Context) error {
	state := t.timeline.Known()
	config, all := state.Config, filegroup.Slices(state)
	if config.Index != BucketIndex {
		if len(uneven(all, config.GroupBytes)) == 0 {
			return nil
		}
		return t.resize(ctx, "cluster", state, clustering(ClusterOptions{}))
	}
	if config.Buckets > 0 || len(config.BucketRules) > 0 {
		return nil
	}
	volumes := map[string]int64{}
	for _, s := range all {
		volumes[string(s.Group.Partition)] += s.Bytes()
	}
	for _, s := range all {
		if buckets := bucketsFor(volumes[string(s.Group.Partition)], config); buckets > 3*s.Group.Buckets {
			r := rebucketing(buckets)
			r.choose = func(a *attempt) (func(*timeline.Group) bool, error) {
				if a.base.Group(s.Group.ID) == nil {
					return nil, nil
				}
				return inPartitions(map[string]bool{string(s.Group.Partition): true}), nil
			}
			return t.resize(ctx, "rebucket", state, r)
		}
	}
	return nil
}

// resize runs a relayout, unless the table's layout has changed since a state.
func (t *Table) resize(ctx context.Context, operation string, planned *timeline.State, r *relayout) error {
	r.limiter = newLimiter(float64(t.opts.MaintenanceBytesPerSecond))
	_, err := t.newTransaction(operation).run(ctx, func(ctx context.Context, a *attempt) error {
		if a.base.Epoch != planned.Epoch {
			return errNothing
		}
		return r.build(ctx, a)
	})
	return err
}
