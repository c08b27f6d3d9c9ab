package model

import (
	"context"
	"fmt"

	"github.com/tarn-table/tarn/compaction"
	"github.com/tarn-table/tarn/table"
)

func service(text string, run func(context.Context, *table.Table) (table.Commit, error)) *Op {
	return &Op{Service: true, text: text, run: run}
}

// Service returns upkeep or a change of layout. It never cleans: see [Clean].
func (g *Generator) Service(m *Model) *Op {
	switch n := g.rand.IntN(20); {
	case n < 3:
		return service("maintain", func(ctx context.Context, t *table.Table) (table.Commit, error) {
			return table.Commit{}, t.Maintain(ctx)
		})
	case n < 6:
		return g.cluster(m)
	case n == 6:
		return service("scrub", func(ctx context.Context, t *table.Table) (table.Commit, error) {
			return t.Compact(ctx, &table.CompactOptions{Scrub: true})
		})
	case n < 9 && !g.NoRelayout:
		return g.reindex(m)
	case n == 9 && !g.NoRelayout && !m.scoped():
		return g.repartition(m)
	}
	// Each slice gets its own action, or none, so that a log is consumed in part.
	salt := g.rand.Uint64()
	actions := []compaction.Action{compaction.MergeLogs, compaction.Fold, compaction.Full}
	action := oneOf(g, actions...)
	text, strategy := fmt.Sprint("compact all by ", action), compaction.All(action)
	if g.chance(2) {
		text, strategy = fmt.Sprint("compact some by ", salt), compaction.Each(func(s compaction.Slice) compaction.Action {
			return append(actions[:3:3], 0)[(uint64(s.Group)+1)*salt>>62]
		})
	}
	return service(text, func(ctx context.Context, t *table.Table) (table.Commit, error) {
		return t.Compact(ctx, &table.CompactOptions{Strategy: strategy})
	})
}

// Clean returns the service that keeps only so many commits.
func Clean(commits int64) *Op {
	return service(fmt.Sprint("clean all but ", commits), func(ctx context.Context, t *table.Table) (table.Commit, error) {
		_, err := t.Clean(ctx, &table.CleanOptions{Retain: table.Retention{Commits: max(commits, 1)}})
		return table.Commit{}, err
	})
}

func (g *Generator) cluster(m *Model) *Op {
	var where *predicate
	if g.chance(2) {
		where, _ = g.partitions(m)
	}
	if m.spec.Index == table.BucketIndex {
		buckets := 1 + g.rand.IntN(6)
		return service(fmt.Sprint("rebucket ", where, " to ", buckets), func(ctx context.Context, t *table.Table) (table.Commit, error) {
			return t.Rebucket(ctx, where.filter(), buckets)
		})
	}
	opts := &table.ClusterOptions{Partitions: where.filter()}
	if c := oneOf(g, m.columns...); c.flat != nil && !g.chance(3) {
		opts.By = []string{c.name}
	}
	return service(fmt.Sprint("cluster ", where, " by ", opts.By), func(ctx context.Context, t *table.Table) (table.Commit, error) {
		return t.Cluster(ctx, opts)
	})
}

func (g *Generator) reindex(m *Model) *Op {
	name := oneOf(g, "", table.RecordIndex, table.BloomIndex, table.BucketIndex, OutsideIndex)
	if name == table.BucketIndex && m.movable() {
		name = ""
	}
	op := service("reindex "+name, func(ctx context.Context, t *table.Table) (table.Commit, error) { return t.Reindex(ctx, name) })
	if name != "" {
		op.effect = func(m *Model, _ *History) error {
			m.spec.Index = name
			return nil
		}
	}
	return op
}

func (g *Generator) repartition(m *Model) *Op {
	next := *m
	if next.partition = g.levels(m); next.movable() && m.spec.Index == table.BucketIndex {
		next.partition = nil
	}
	by := m.partitioning(next.partition)
	op := service(fmt.Sprint("repartition ", by), func(ctx context.Context, t *table.Table) (table.Commit, error) { return t.Repartition(ctx, by) })
	op.effect = func(m *Model, _ *History) error {
		m.partition = next.partition
		return nil
	}
	return op
}
