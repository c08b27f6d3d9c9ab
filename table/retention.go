package table

import (
	"cmp"
	"context"
	"time"

	"github.com/tarn-table/tarn/timeline"
)

// Retention is how much history to keep: the snapshots that were current within
// Age, and also the newest Commits. The zero value means the default, wherever
// it is used. To keep no history, set Commits to 1.
type Retention struct {
	Age     time.Duration
	Commits int64
}

func (r Retention) check() error {
	if r.Age < 0 || r.Commits < 0 {
		return inputf("", "a retention cannot be negative")
	}
	return nil
}

func (r Retention) orDefault() Retention { return cmp.Or(r, Retention{Age: 7 * 24 * time.Hour}) }

func retentionOf(c *timeline.Config) Retention { return Retention{c.Retain, c.RetainCommits} }

// SetRetention changes how much history cleaning keeps. Zero is the default.
func (tx *Tx) SetRetention(ctx context.Context, retain Retention) error {
	return tx.add(ctx, "alter", func(context.Context) error {
		tx.steps = append(tx.steps, stepFunc(func(a *attempt) error {
			a.configure(func(c *timeline.Config) {
				c.Retain, c.RetainCommits = retain.orDefault().Age, retain.Commits
			})
			return nil
		}))
		return retain.check()
	})
}
