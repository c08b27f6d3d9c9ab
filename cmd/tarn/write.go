package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tarn-table/tarn/table"
)

// A step is the work of one transaction. It gets the arguments after TABLE.
type step func(ctx context.Context, tx *table.Tx, args []string) error

// writeCommand makes a subcommand that is one transaction.
func (a *app) writeCommand(use, short string, work step) *cobra.Command {
	c := a.command(use, short, func(ctx context.Context, args []string) error {
		return a.transact(ctx, args, nil, work)
	})
	a.writeFlags(c)
	return c
}

func (a *app) writeFlags(c *cobra.Command) {
	a.reportFlag(c.Flags())
	c.Flags().BoolVar(&a.noMaintenance, "no-maintenance", false, "leave overdue maintenance to 'tarn maintain'")
}

// transact commits work to the table args[0], reports that, and then does the
// maintenance that is overdue. It draws the progress of l, which may be nil.
func (a *app) transact(ctx context.Context, args []string, l *load, work step) error {
	maintenance := table.Background
	if a.noMaintenance {
		maintenance = table.Manual
	}
	a.allOrNothing = true
	t, err := table.Open(ctx, args[0], a.tableOptions(maintenance))
	if err != nil {
		return err
	}
	stop := a.showProgress("writing", func() (done, total int64) {
		if l == nil {
			return 0, 0
		}
		return a.files.Done(), l.bytes
	})
	commit, err := t.Transact(ctx, func(tx *table.Tx) error { return work(ctx, tx, args[1:]) })
	stop()
	if err != nil {
		ended, cancel := context.WithCancel(ctx)
		cancel()
		_ = t.Close(ended) // only stops the background: the write's error is the one to tell
		return err
	}
	a.allOrNothing = false
	if l != nil {
		l.rejects.report(a)
	}
	unsaid := a.sayCommit(commit)
	if a.stdout.closed {
		unsaid, a.stdout.closed = nil, false // it must not hide a failure of maintenance
	}
	stop = a.showProgress("maintaining", nil)
	err = t.Close(ctx)
	stop()
	if err = errors.Join(unsaid, err); err != nil && ctx.Err() == nil {
		return fmt.Errorf("commit %d stands, but then: %w", commit.Number, err)
	}
	return nil
}

func (a *app) updateCommand() *cobra.Command {
	var where conditions
	set := map[string]any{}
	c := a.writeCommand("update TABLE", "Set columns in the rows that meet a condition", func(ctx context.Context, tx *table.Tx, _ []string) error {
		return tx.UpdateWhere(ctx, where.filter(), set)
	})
	c.Example = `  tarn update orders --where 'state=lost' --set state=refunded --set-null courier`
	assign := func(column string, value any) error {
		if _, repeated := set[column]; repeated {
			return fmt.Errorf("column %q is set twice", column)
		}
		set[column] = value
		return nil
	}
	flags := c.Flags()
	where.declare(flags, "rows")
	flags.Bool("all", false, "every row")
	flags.Func("set", "give a column a value: `COL=VALUE` (repeatable)", func(text string) error {
		column, value, err := cutPair(text, "COL=VALUE")
		return errors.Join(err, assign(column, table.Text(value)))
	})
	flags.Func("set-null", "clear `COL` (repeatable)", func(column string) error { return assign(column, nil) })
	c.MarkFlagsOneRequired("set", "set-null")
	c.MarkFlagsMutuallyExclusive("where", "all")
	c.PreRunE = func(*cobra.Command, []string) error {
		if all, _ := flags.GetBool("all"); !all && len(where) == 0 {
			return errors.New("choose the rows with --where, or give --all")
		}
		return nil
	}
	return c
}

func (a *app) dropPartitionCommand() *cobra.Command {
	var where conditions
	c := a.writeCommand("drop-partition TABLE", "Remove whole partitions", func(ctx context.Context, tx *table.Tx, _ []string) error {
		return tx.DropPartitions(ctx, where.filter())
	})
	c.Example = `  tarn drop-partition orders --where 'placed_at<2024-01-01T00:00:00Z'`
	where.declare(c.Flags(), "partitions")
	require(c, "where")
	return c
}

func (a *app) truncateCommand() *cobra.Command {
	return a.writeCommand("truncate TABLE", "Remove every row; history stays", func(ctx context.Context, tx *table.Tx, _ []string) error {
		return tx.Truncate(ctx)
	})
}

func (a *app) purgeCommand() *cobra.Command {
	var below string
	c := a.writeCommand("purge TABLE", "Erase old tombstones", func(ctx context.Context, tx *table.Tx, _ []string) error {
		return tx.Purge(ctx, table.Text(below))
	})
	c.Flags().StringVar(&below, "below", "", "erase the tombstones whose ordering value is below `VALUE`")
	require(c, "below")
	return c
}
