package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/tarn-table/tarn/cmd/tarn/internal/output"
	"github.com/tarn-table/tarn/table"
)

func (a *app) changesCommand() *cobra.Command {
	var (
		options   table.ChangeOptions
		following table.FollowOptions
		where     conditions
		to        table.SnapshotOptions
		target    *output.Target
		follow    bool
	)
	c := a.command("changes TABLE", "Print what changed after a commit", func(ctx context.Context, args []string) error {
		options.Where = where.filter()
		write := func(after int64, snapshot *table.Snapshot) error {
			options.After = after
			rows, err := snapshot.Changes(ctx, &options)
			if err != nil {
				return err
			}
			return a.writeRows(target, rows, noLimit, 0)
		}
		if !follow && following.Cursor == "" {
			return a.withSnapshot(ctx, args[0], &to, func(snapshot *table.Snapshot) error { return write(following.After, snapshot) })
		}
		following.StopAtHead = !follow
		return a.withTable(ctx, args[0], func(t *table.Table) error { return followChanges(ctx, t, &following, write) })
	})
	c.Long = c.Short + `.

Each key that differs appears once, with an _op column: upsert or delete.
The output is fit for 'tarn upsert'.`
	c.Example = `  tarn changes orders --from 17 --to 20 -o day.parquet
  tarn changes orders --cursor billing --follow`
	flags := c.Flags()
	parsedFlag(flags, &following.After, parseCount, "from", "changes after commit `N`; 0 gives every row")
	parsedFlag(flags, &to, parseSnapshot, "to", "changes up to a commit's number, a time or a pin: `N|TIME|PIN` (default: the newest commit)")
	flags.StringVar(&following.Cursor, "cursor", "", "resume at the pin `NAME`, and move it once the changes are written; a new one starts at --from")
	flags.BoolVar(&follow, "follow", false, "keep printing the changes of new commits")
	flags.BoolVar(&following.EachCommit, "each-commit", false, "with --follow, never merge the changes of several commits")
	flags.BoolVar(&options.Before, "before", false, "add the earlier row, as the column _before")
	columnsFlag(c, &options.Columns)
	where.declare(flags, "rows")
	target = a.outputFlags(flags)
	c.MarkFlagsOneRequired("from", "cursor")
	c.MarkFlagsMutuallyExclusive("to", "cursor")
	c.MarkFlagsMutuallyExclusive("to", "follow")
	c.PreRunE = func(*cobra.Command, []string) error {
		switch err := target.Resolve(); {
		case err != nil:
			return err
		case follow && (target.Path != "" || target.Format == output.Parquet || target.Format == output.Arrow):
			return errors.New("--follow never ends, so it writes only table or jsonl, to standard output")
		case following.EachCommit && !follow:
			return errors.New("--each-commit needs --follow")
		}
		return nil
	}
	return c
}

// followChanges calls write for each step, or exactly once if it is to stop at
// the head, so that its output is then one file.
func followChanges(ctx context.Context, t *table.Table, options *table.FollowOptions, write func(after int64, snapshot *table.Snapshot) error) error {
	written := false
	for step, err := range t.Follow(ctx, options) {
		if err != nil {
			return err
		}
		if written && options.StopAtHead {
			break // the cursor stays before this step
		}
		if err := write(step.After, step.Snapshot); err != nil {
			return err
		}
		written = true
	}
	if written {
		return nil
	}
	head, err := t.Snapshot(ctx, nil)
	if err != nil {
		return err
	}
	return write(head.Number(), head)
}
