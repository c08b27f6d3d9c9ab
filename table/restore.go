package table

import (
	"context"

	"github.com/tarn-table/tarn/timeline"
)

// Restore makes a new commit that leaves the table as an earlier one did: rows,
// tombstones, schema, layout, offsets and watermarks. Pins and retention stay as
// they are. It copies no data, and shows in the changes.
func (t *Table) Restore(ctx context.Context, commit int64) (Commit, error) {
	return t.edit(ctx, "restore", func(ctx context.Context, a *attempt) error {
		if err := checkRetained(a.base, commit); err != nil {
			return err
		}
		earlier, err := t.timeline.At(ctx, commit)
		if err != nil {
			return err
		}
		if _, err := t.indexOf(earlier.Config); err != nil {
			return err
		}
		was, now := earlier.Draft(), a.base.Config
		d := a.draft
		d.Config, d.Groups, d.Logs, d.Index, d.Statistics, d.Sources = was.Config, was.Groups, was.Logs, was.Index, was.Statistics, was.Sources
		a.configure(func(c *timeline.Config) {
			c.Schema, c.Retain, c.RetainCommits = now.Schema.Restored(c.Schema), now.Retain, now.RetainCommits
		})
		d.Epoch++
		a.change.Bulk = true
		return nil
	})
}
