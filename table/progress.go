package table

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sort"
	"time"
	"unicode/utf8"

	"github.com/tarn-table/tarn/timeline"
)

// Progress says how far a commit brings one source, such as a Kafka partition.
// It is checked on every commit attempt, so of two writers that hold the same
// rows only one applies them. A source exists from its first Progress.
type Progress struct {
	// Source is "default" if empty.
	Source string
	// Offset is that of the last row included. If the table has reached it, the
	// transaction is Skipped. If the table has reached only some of a transaction's
	// offsets, that is a *PositionError, since skipping would lose the other rows.
	Offset Opt[int64]
	// Position is an opaque place in the source, such as a GTID set.
	Position Opt[string]
	// FromOffset and FromPosition, unless absent, are what the table must have
	// stored before this commit; null means nothing. Else it is a *PositionError.
	FromOffset   Opt[int64]
	FromPosition Opt[string]
	// Watermark is the event time up to which the source is complete. An earlier
	// one than is stored has no effect.
	Watermark time.Time
}

// Source is what a table has stored of a source. Its fields are Offset and
// HasOffset, Position, Watermark and Retired.
type Source = timeline.Source

const (
	maxNameBytes     = 1024
	maxPositionBytes = 1 << 20
)

func sourceName(name string) string { return cmp.Or(name, "default") }

func checkName(of, name string) error {
	if name == "" || len(name) > maxNameBytes || !utf8.ValidString(name) {
		return inputf("", "the name of a %s must be 1 to %d bytes of UTF-8", of, maxNameBytes)
	}
	return nil
}

func (p Progress) check() error {
	if position, _ := p.Position.Get(); len(position) > maxPositionBytes || !utf8.ValidString(position) {
		return inputf("", "the position of source %q must be at most 1 MiB of UTF-8", p.Source)
	}
	if year := p.Watermark.UTC().Year(); year < 1 || year > 9999 {
		return inputf("", "the watermark of source %q is outside the years 1 to 9999", p.Source)
	}
	return checkName("source", sourceName(p.Source))
}

// report is a Progress, or the retirement of its source.
type report struct {
	Progress
	retire bool
}

// Advance records the progress of sources. With no rows beside it, it lets an
// idle source move its watermark; leave out an Offset that has not grown.
func (tx *Tx) Advance(progress ...Progress) error {
	for _, p := range progress {
		tx.err, tx.reports = cmp.Or(tx.err, p.check()), append(tx.reports, report{Progress: p})
	}
	return tx.err
}

// Retire stops a source from holding back the table's watermark, until it next
// reports one. Its offset is kept.
func (tx *Tx) Retire(source string) error {
	tx.reports = append(tx.reports, report{Progress{Source: source}, true})
	return tx.err
}

// applyReports fails with errNothing if the draft has reached every offset.
func applyReports(draft *timeline.State, reports []report) error {
	var stale *PositionError
	advances := false
	for _, r := range reports {
		name := sourceName(r.Source)
		if offset, ok := r.Offset.Get(); ok {
			if stored := draft.Sources[name]; stored.HasOffset && offset <= stored.Offset {
				stale = &PositionError{name, stored, fmt.Sprintf("offset %d was applied before, but the transaction's other offsets were not", offset)}
			} else {
				advances = true
			}
		}
	}
	if stale != nil && advances {
		return stale
	} else if stale != nil {
		return errNothing
	}
	for _, r := range reports {
		name := sourceName(r.Source)
		s, known := draft.Sources[name]
		if r.retire && !known {
			return inputf("", "the table has no source %q", name)
		}
		if from, ok := r.FromOffset.Get(); !r.FromOffset.IsAbsent() && (ok != s.HasOffset || from != s.Offset) {
			return &PositionError{name, s, "the table is not at the offset that the write began from"}
		}
		if from, _ := r.FromPosition.Get(); !r.FromPosition.IsAbsent() && from != s.Position {
			return &PositionError{name, s, "the table is not at the position that the write began from"}
		}
		if offset, ok := r.Offset.Get(); ok && (!s.HasOffset || offset > s.Offset) {
			s.Offset, s.HasOffset = offset, true
		}
		if !r.Position.IsAbsent() {
			s.Position, _ = r.Position.Get()
		}
		if r.Watermark.After(s.Watermark) {
			s.Watermark = r.Watermark.UTC().Round(0)
		}
		s.Retired = r.retire || s.Retired && r.Watermark.IsZero()
		draft.Sources[name] = s
	}
	return nil
}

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
