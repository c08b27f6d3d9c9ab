package table

import (
	"cmp"
	"fmt"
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

// Source is what a table has stored of a source.
type Source struct {
	// Offset is that of the last row applied, or null if there is none. Either way
	// it is the FromOffset of the next write.
	Offset    Opt[int64] `json:"offset"`
	Position  string     `json:"position,omitempty"`
	Watermark time.Time  `json:"watermark,omitzero"`
	// Retired says that the source does not hold back the table's watermark.
	Retired bool `json:"retired,omitempty"`
}

func sourceOf(stored timeline.Source) Source {
	s := Source{Null[int64](), stored.Position, stored.Watermark, stored.Retired}
	if stored.HasOffset {
		s.Offset = Set(stored.Offset)
	}
	return s
}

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
				stale = &PositionError{name, sourceOf(stored), fmt.Sprintf("offset %d was applied before, but the transaction's other offsets were not", offset)}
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
			return &PositionError{name, sourceOf(s), "the table is not at the offset that the write began from"}
		}
		if from, _ := r.FromPosition.Get(); !r.FromPosition.IsAbsent() && from != s.Position {
			return &PositionError{name, sourceOf(s), "the table is not at the position that the write began from"}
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
