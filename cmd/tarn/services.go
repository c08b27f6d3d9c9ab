package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/tarn-table/tarn/compaction"
	"github.com/tarn-table/tarn/table"
)

// A service is a call that commits by itself. It gets the arguments after TABLE.
type service func(ctx context.Context, t *table.Table, args []string) (table.Commit, error)

// serviceCommand makes a subcommand of a service. It draws the progress that
// measure gives, or a spinner if that is nil.
func (a *app) serviceCommand(use, short string, measure func() (done, total int64), serve service) *cobra.Command {
	c := a.command(use, short, func(ctx context.Context, args []string) error {
		return a.withTable(ctx, args[0], func(t *table.Table) error {
			stop := a.showProgress("working", measure)
			commit, err := serve(ctx, t, args[1:])
			if stop(); err != nil {
				return err
			}
			return a.sayCommit(commit)
		})
	})
	a.reportFlag(c.Flags())
	return c
}

func (a *app) compactCommand() *cobra.Command {
	var done, total atomic.Int64
	var fold, mergeLogs bool
	options := table.CompactOptions{OnProgress: func(d, t int64) { done.Store(d); total.Store(t) }}
	measure := func() (int64, int64) { return done.Load(), total.Load() }
	c := a.serviceCommand("compact TABLE", "Merge all logs into base files, now", measure, func(ctx context.Context, t *table.Table, _ []string) (table.Commit, error) {
		if fold {
			options.Strategy = compaction.All(compaction.Fold)
		} else if mergeLogs {
			options.Strategy = compaction.All(compaction.MergeLogs)
		}
		return t.Compact(ctx, &options)
	})
	c.Flags().BoolVar(&fold, "fold", false, "write only the changed rows, and leave the base files")
	c.Flags().BoolVar(&mergeLogs, "merge-logs", false, "only repack many logs into few")
	c.Flags().BoolVar(&options.Scrub, "scrub", false, "rewrite every file, so that 'clean --retain 0s' leaves no trace of erased rows")
	rateFlag(c, &options.BytesPerSecond)
	c.MarkFlagsMutuallyExclusive("fold", "merge-logs", "scrub")
	return c
}

func rateFlag(c *cobra.Command, bytesPerSecond *int64) {
	parsedFlag(c.Flags(), bytesPerSecond, parseSize, "rate", "rewrite at most `SIZE` of rows a second")
}

func (a *app) clusterCommand() *cobra.Command {
	var options table.ClusterOptions
	var where conditions
	c := a.serviceCommand("cluster TABLE", "Join small file groups and split large ones, or regroup rows by columns", nil, func(ctx context.Context, t *table.Table, _ []string) (table.Commit, error) {
		options.Partitions = where.filter()
		return t.Cluster(ctx, &options)
	})
	c.Flags().StringSliceVar(&options.By, "by", nil, "regroup rows by these `COLUMNS`, so that filters on them read less")
	rateFlag(c, &options.BytesPerSecond)
	where.declare(c.Flags(), "partitions")
	return c
}

func (a *app) reindexCommand() *cobra.Command {
	var index string
	c := a.serviceCommand("reindex TABLE", "Rebuild the index, or switch to another", nil, func(ctx context.Context, t *table.Table, _ []string) (table.Commit, error) {
		if index == "" {
			snapshot, err := t.Snapshot(ctx, nil)
			if err != nil {
				return table.Commit{}, err
			}
			index = snapshot.Spec().Index
		}
		return t.Reindex(ctx, index)
	})
	c.Flags().StringVar(&index, "index", "", "`INDEX`: record, bloom or bucket (default: the present one)")
	return c
}

func (a *app) repartitionCommand() *cobra.Command {
	var by []table.Partitioning
	var none bool
	c := a.serviceCommand("repartition TABLE", "Change how the table is partitioned", nil, func(ctx context.Context, t *table.Table, _ []string) (table.Commit, error) {
		if none == (len(by) > 0) {
			return table.Commit{}, misuse("give either --partition-by or --none")
		}
		return t.Repartition(ctx, by)
	})
	partitionFlag(c.Flags(), &by)
	c.Flags().BoolVar(&none, "none", false, "have no partitions")
	return c
}

func (a *app) rebucketCommand() *cobra.Command {
	var buckets int
	var where conditions
	c := a.serviceCommand("rebucket TABLE", "Change the number of buckets", nil, func(ctx context.Context, t *table.Table, _ []string) (table.Commit, error) {
		return t.Rebucket(ctx, where.filter(), buckets)
	})
	parsedFlag(c.Flags(), &buckets, parseBuckets, "buckets", "`N` buckets in each partition")
	where.declare(c.Flags(), "partitions")
	require(c, "buckets")
	return c
}

func (a *app) verifyCommand() *cobra.Command {
	var at *table.SnapshotOptions
	c := a.command("verify TABLE", "Check files, keys, index and statistics", func(ctx context.Context, args []string) error {
		return a.withSnapshot(ctx, args[0], at, func(snapshot *table.Snapshot) error {
			stop := a.showProgress("verifying", nil)
			err := snapshot.Verify(ctx)
			if stop(); err != nil {
				return err
			}
			return a.say("commit %d: ok", snapshot.Number())
		})
	})
	at = asOfFlag(c.Flags())
	return c
}

func (a *app) maintainCommand() *cobra.Command {
	var every time.Duration
	c := a.command("maintain TABLE...", "Do the compaction, index merging and cleaning that is due", func(ctx context.Context, locations []string) error {
		for {
			err := a.maintainAll(ctx, locations)
			if every == 0 {
				return err
			}
			if err != nil && ctx.Err() == nil {
				a.warnAll(err)
			}
			select {
			case <-ctx.Done():
				return nil // the only way for a service to end
			case <-time.After(every):
			}
		}
	})
	parsedFlag(c.Flags(), &every, parseDuration, "every", "repeat until stopped, with this `DURATION` between rounds")
	rateFlag(c, &a.options.MaintenanceBytesPerSecond)
	return c
}

// maintainAll tends every table, whichever others fail.
func (a *app) maintainAll(ctx context.Context, locations []string) error {
	defer a.showProgress("maintaining", nil)()
	var failures []error
	for _, location := range locations {
		failures = append(failures, a.withTable(ctx, location, func(t *table.Table) error {
			if err := t.Maintain(ctx); err != nil {
				return fmt.Errorf("%s: %w", t.Location(), err)
			}
			return nil
		}))
	}
	return errors.Join(failures...)
}
