package table

import (
	"context"
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/tarn-table/tarn/timeline"
)

func activeSources(state *timeline.State) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(state.Sources)), func(name string) bool { return state.Sources[name].Retired })
}

// watermark returns the least of the active sources' watermarks, and whose it is.
func watermark(state *timeline.State) (least time.Time, source string) {
	for _, name := range activeSources(state) {
		if at := state.Sources[name].Watermark; source == "" || at.Before(least) {
			least, source = at, name
		}
	}
	return least, source
}

// Wait waits until the table is complete up to an event time, and returns the
// snapshot that first reached it, or the oldest one kept. If ctx ends first, the
// error is a *LagError.
func (t *Table) Wait(ctx context.Context, target time.Time) (*Snapshot, error) {
	reached := func(state *timeline.State) bool {
		at, _ := watermark(state)
		return !at.IsZero() && !at.Before(target)
	}
	return call(ctx, t, "wait", func(ctx context.Context) (*Snapshot, error) {
		head, err := t.await(ctx, 0, reached)
		if err != nil && ctx.Err() != nil {
			at, source := watermark(t.timeline.Known())
			return nil, &LagError{source, at, ctx.Err()}
		} else if err != nil {
			return nil, err
		}
		first := head
		sort.Search(int(head.Number-head.Fence), func(i int) bool {
			// One that cleaning has just taken, or that cannot be read, is passed over.
			state, err := t.timeline.At(ctx, head.Fence+int64(i))
			if err != nil || !reached(state) {
				return false
			}
			first = state
			return true
		})
		return t.snapshot(first), ctx.Err()
	})
}

// await polls until the newest state passes a test: quickly at first, and then
// at the given interval or a default.
func (t *Table) await(ctx context.Context, interval time.Duration, test func(*timeline.State) bool) (*timeline.State, error) {
	if interval <= 0 {
		if interval = 50 * time.Millisecond; t.store.Remote() {
			interval = time.Second
		}
	}
	for pause := interval / 16; ; pause = min(2*pause+1, interval) {
		head, err := t.timeline.Head(ctx)
		if err != nil || test(head) {
			return head, err
		}
		if err := sleep(ctx, pause); err != nil {
			return nil, err
		}
	}
}
