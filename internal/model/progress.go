package model

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tarn-table/tarn/table"
)

var (
	errSkipped  = errors.New("its offsets were applied before")
	errPosition = errors.New("it does not follow from the stored position")
)

// report is a source's progress, or its retirement.
type report struct {
	table.Progress
	retire bool
}

func (r report) String() string { return fmt.Sprintf("progress %+v retire=%t", r.Progress, r.retire) }

func (r report) stage(_ context.Context, tx *table.Tx) error {
	if r.retire {
		return tx.Retire(r.Source)
	}
	return tx.Advance(r.Progress)
}

// advance applies reports of distinct sources.
func (m *Model) advance(reports []report) error {
	var stale, fresh, misplaced bool
	for _, r := range reports {
		s, known := m.sources[r.Source]
		if !known {
			s.Offset = table.Null[int64]()
		}
		stored, hasOffset := s.Offset.Get()
		if from, ok := r.FromPosition.Get(); ok && from != s.Position || r.FromPosition.IsNull() && s.Position != "" {
			misplaced = true
		}
		if !r.FromOffset.IsAbsent() && r.FromOffset != s.Offset {
			misplaced = true
		}
		if offset, ok := r.Offset.Get(); ok && hasOffset && offset <= stored {
			stale = true
		} else if ok {
			fresh, s.Offset = true, r.Offset
		}
		if position, ok := r.Position.Get(); ok {
			s.Position = position
		}
		if r.Watermark.After(s.Watermark) {
			s.Watermark = r.Watermark
		}
		if r.retire || !r.Watermark.IsZero() {
			s.Retired = r.retire
		}
		m.sources[r.Source] = s
	}
	if stale && !fresh {
		return errSkipped
	} else if stale || misplaced {
		return errPosition
	}
	return nil
}

func (m *Model) watermark() (least time.Time) {
	first := true
	for _, s := range m.sources {
		if !s.Retired && (first || s.Watermark.Before(least)) {
			least, first = s.Watermark, false
		}
	}
	return least
}

// reports mostly follow from the model's sources, and now and then do not.
func (g *Generator) reports(m *Model) (reports []report) {
	for _, name := range []string{"a", "b", "c"} {
		s, known := m.sources[name]
		stored, _ := s.Offset.Get()
		r := report{Progress: table.Progress{Source: name}}
		if g.chance(2) {
			continue
		} else if r.retire = known && g.chance(6); r.retire {
			reports = append(reports, r)
			continue
		}
		if !g.chance(3) {
			r.Offset = table.Set(stored + int64(oneOf(g, -1, 0, 1, 1, 1, 1, 2, 9)))
		}
		if g.chance(2) {
			r.Watermark = time.Unix(int64(g.clock+g.rand.IntN(5)), 0).UTC()
		}
		if g.chance(4) {
			r.Position = table.Set(fmt.Sprint("position ", g.rand.Uint32()))
			r.FromPosition = oneOf(g, table.Set(s.Position), table.Set(s.Position), table.Null[string](), table.Opt[string]{})
		} else if g.chance(4) {
			r.FromOffset = oneOf(g, table.Set(stored), table.Set(stored), table.Null[int64]())
		}
		reports = append(reports, r)
	}
	return reports
}
