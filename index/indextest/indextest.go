// Package indextest checks that an [index.Index] keeps its contract.
package indextest

import (
	"cmp"
	"context"
	"fmt"
	"testing"

	"github.com/tarn-table/tarn/index"
)

// Options adapts the suite to an index. The zero value suits most.
type Options struct {
	// Seed chooses the random histories. A failure repeats with the same one.
	Seed uint64
	// Commits is the length of each history, 40 by default.
	Commits int
	// Buckets is for an index that computes a key's group as [index.Bucket]
	// does. Keys then lie in their buckets and never move, and an absent key
	// must be located in its bucket too.
	Buckets bool
}

// Run plays random histories on tables in memory, and compares the index's
// answers with a plain map. The histories have several kinds of keys, with
// inserts, moves, removals, dropped groups, abandoned writes, merges, restores
// and reads of older snapshots. Each call of open must return an index with
// empty caches, as after a restart. The options may be nil.
func Run(t *testing.T, open func() index.Index, opts *Options) {
	t.Helper()
	for _, kind := range keyKinds {
		t.Run(kind.name, func(t *testing.T) {
			if err := play(t.Context(), kind, open, opts); err != nil {
				t.Error(err)
			}
		})
	}
}

// Check is [Run] outside a test. It returns the first breach of the contract.
func Check(ctx context.Context, open func() index.Index, opts *Options) error {
	for _, kind := range keyKinds {
		if err := play(ctx, kind, open, opts); err != nil {
			return fmt.Errorf("%s: %w", kind.name, err)
		}
	}
	return nil
}

func play(ctx context.Context, kind keyKind, open func() index.Index, opts *Options) error {
	o := *cmp.Or(opts, &Options{})
	h := newHistory(kind, open, o)
	defer func() { _ = h.tables.Close() }()
	if name := h.index.Name(); name == "" || name != open().Name() {
		return fmt.Errorf("the name %q is empty or changes", name)
	}
	for commit := range cmp.Or(o.Commits, 40) {
		if err := h.step(ctx); err != nil {
			return fmt.Errorf("seed %d, commit %d: %w", o.Seed, commit+1, err)
		}
	}
	return nil
}
