package main

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tarn-table/tarn/table"
)

func (a *app) pinCommand() *cobra.Command {
	var options table.PinOptions
	var at table.SnapshotOptions
	c := a.serviceCommand("pin TABLE NAME", "Name a snapshot, and keep it from being cleaned", nil, func(ctx context.Context, t *table.Table, args []string) (table.Commit, error) {
		if named, err := parseSnapshot(args[0]); err != nil || named.Pin == "" {
			return table.Commit{}, misuse("a pin's name must not be empty, a number or a time, since --as-of could not name it")
		}
		snapshot, err := t.Snapshot(ctx, &at)
		if err != nil {
			return table.Commit{}, err
		}
		options.Commit = table.Set(snapshot.Number())
		return t.Pin(ctx, args[0], &options)
	})
	parsedFlag(c.Flags(), &at, parseSnapshot, "as-of", "pin the snapshot of a commit's number, a time or a pin: `N|TIME|PIN` (default: the newest)")
	parsedFlag(c.Flags(), &options.TTL, parseDuration, "ttl", "let the pin lapse after `DURATION`")
	c.Flags().BoolVar(&options.Hold, "hold", false, "also keep every later snapshot")
	return c
}

func (a *app) unpinCommand() *cobra.Command {
	return a.serviceCommand("unpin TABLE NAME...", "Remove pins or cursors", nil, func(ctx context.Context, t *table.Table, names []string) (table.Commit, error) {
		return t.Unpin(ctx, names...)
	})
}

func (a *app) restoreCommand() *cobra.Command {
	var to table.SnapshotOptions
	var dryRun bool
	c := a.command("restore TABLE", "Make the table equal an earlier snapshot, in a new commit", func(ctx context.Context, args []string) error {
		return a.withTable(ctx, args[0], func(t *table.Table) error {
			earlier, err := t.Snapshot(ctx, &to)
			if err != nil {
				return err
			}
			newest, err := t.Snapshot(ctx, nil)
			if err != nil {
				return err
			}
			if dryRun {
				a.warnOfRewinds("would go", newest, earlier)
				return a.sayTimeline(ctx, t, earlier.Number())
			}
			commit, err := t.Restore(ctx, earlier.Number())
			if err != nil {
				return err
			}
			a.warnOfRewinds("went", newest, earlier)
			return a.sayCommit(commit)
		})
	})
	c.Long = c.Short + ".\n\nThis undoes every later commit, whoever made it, and takes the sources' offsets back too."
	parsedFlag(c.Flags(), &to, parseSnapshot, "to", "a commit's number, a time or a pin: `N|TIME|PIN`")
	c.Flags().BoolVar(&dryRun, "dry-run", false, "list the commits that would be undone, and change nothing")
	a.reportFlag(c.Flags())
	require(c, "to")
	return c
}

// warnOfRewinds names the sources whose writers must read some input again.
func (a *app) warnOfRewinds(verb string, from, to *table.Snapshot) {
	for _, name := range slices.Sorted(maps.Keys(from.Sources())) {
		was, is := from.Source(name), to.Source(name)
		if was.Offset == is.Offset && was.Position == is.Position {
			continue
		}
		place := "its start"
		if offset, ok := is.Offset.Get(); ok {
			place = fmt.Sprintf("offset %d", offset)
		} else if is.Position != "" {
			place = "an earlier position"
		}
		a.warn("source %q %s back to %s, where its writer must resume", name, verb, place)
	}
}

func (a *app) cleanCommand() *cobra.Command {
	var options table.CleanOptions
	c := a.command("clean TABLE", "Delete the files that no retained snapshot needs", func(ctx context.Context, args []string) error {
		return a.withTable(ctx, args[0], func(t *table.Table) error {
			stop := a.showProgress("cleaning", nil)
			cleaned, err := t.Clean(ctx, &options)
			if stop(); err != nil {
				return err
			}
			if !options.DryRun {
				return a.say("deleted %s, %s; history starts at commit %d", plural(len(cleaned.Files), "file"), formatSize(cleaned.Bytes), cleaned.Oldest)
			}
			for _, name := range cleaned.Files {
				if err := a.say("%s", name); err != nil {
					return err
				}
			}
			return a.say("would delete %s, %s; history would start at commit %d", plural(len(cleaned.Files), "file"), formatSize(cleaned.Bytes), cleaned.Oldest)
		})
	})
	c.Long = c.Short + ".\n\nWithout --retain or --retain-commits, the table's own retention applies."
	retentionFlags(c.Flags(), &options.Retain)
	c.Flags().BoolVar(&options.DryRun, "dry-run", false, "list the files, and change nothing")
	return c
}
