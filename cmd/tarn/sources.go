package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/tarn-table/tarn/table"
)

// sourceFlags hold the progress that a commit reports for its source.
type sourceFlags struct{ table.Progress }

func (s *sourceFlags) declare(c *cobra.Command) {
	flags := c.Flags()
	flags.StringVar(&s.Source, "source", "", "`NAME` of the source that the offset, position and watermark belong to (default \"default\")")
	parsedFlag(flags, &s.Offset, optional(parseCount), "offset", "the source's offset after this write; at or below the stored one, `N` makes it a no-op")
	parsedFlag(flags, &s.FromOffset, optional(parseCount), "from-offset", "fail unless the stored offset is `N`")
	parsedFlag(flags, &s.Position, optional(func(text string) (string, error) { return text, nil }), "position", "the source's opaque `POSITION` after this write")
	parsedFlag(flags, &s.FromPosition, func(text string) (table.Opt[string], error) {
		if text == "" {
			return table.Null[string](), nil
		}
		return table.Set(text), nil
	}, "from-position", "fail unless the stored one is `POSITION`; '' stands for none")
	parsedFlag(flags, &s.Watermark, parseTime, "watermark", "the source is complete up to this event `TIME`")
}

func (s *sourceFlags) advance(tx *table.Tx) error {
	switch {
	case s.Progress == table.Progress{}:
		return nil
	case s.Offset.IsAbsent() && s.Position.IsAbsent() && s.Watermark.IsZero():
		return misuse("a source needs --offset, --position or --watermark")
	}
	return tx.Advance(s.Progress)
}

func (a *app) advanceCommand() *cobra.Command {
	var source sourceFlags
	c := a.writeCommand("advance TABLE", "Report an idle source's progress, in a commit with no rows", func(_ context.Context, tx *table.Tx, _ []string) error {
		return source.advance(tx)
	})
	source.declare(c)
	c.MarkFlagsOneRequired("offset", "position", "watermark")
	return c
}

func (a *app) retireSourceCommand() *cobra.Command {
	return a.writeCommand("retire-source TABLE NAME...", "Stop sources from holding the watermark", func(_ context.Context, tx *table.Tx, names []string) error {
		for _, name := range names {
			if err := tx.Retire(name); err != nil {
				return err
			}
		}
		return nil
	})
}

func (a *app) waitCommand() *cobra.Command {
	var watermark time.Time
	var timeout table.Opt[time.Duration]
	c := a.command("wait TABLE", "Wait for a watermark, and print the commit that reached it", func(ctx context.Context, args []string) error {
		return a.withTable(ctx, args[0], func(t *table.Table) error {
			head, err := t.Snapshot(ctx, nil)
			if err != nil {
				return err
			}
			// However short the timeout, it never hides a watermark that was reached.
			waiting, reached := ctx, !head.Watermark().IsZero() && !head.Watermark().Before(watermark)
			if limit, ok := timeout.Get(); ok && !reached {
				var cancel context.CancelFunc
				waiting, cancel = context.WithTimeout(ctx, limit)
				defer cancel()
			}
			stop := a.showProgress("waiting", nil)
			snapshot, err := t.Wait(waiting, watermark)
			if stop(); err != nil {
				return err
			}
			return a.say("%d", snapshot.Number())
		})
	})
	parsedFlag(c.Flags(), &watermark, parseTime, "watermark", "wait until every source is complete up to `TIME`")
	parsedFlag(c.Flags(), &timeout, optional(parseDuration), "timeout", "after `DURATION`, fail and name the lagging source (default: never)")
	require(c, "watermark")
	return c
}
