package ops

import (
	"context"

	"github.com/tarn-table/tarn/internal/columns"
	"github.com/tarn-table/tarn/internal/keys"
)

// Sequence is operations sorted by key. Those of one key are in the order in
// which they apply.
type Sequence struct {
	Selection
	// Keys holds the key of each pick.
	Keys keys.List
	// Unique says that no key has two operations.
	Unique bool
	means  keys.Means
}

// Stretch is consecutive rows of a batch. Unlike a slice of the batch, it costs
// nothing for each column.
type Stretch struct {
	*Batch
	From, To int
}

// Sort orders the operations of batches that apply one after another.
func Sort(l *Layout, sources []*Batch) *Sequence {
	stretches := make([]Stretch, len(sources))
	for i, source := range sources {
		stretches[i] = Stretch{source, 0, source.Len}
	}
	return SortStretches(l, stretches)
}

// SortStretches is Sort for parts of batches.
func SortStretches(l *Layout, stretches []Stretch) *Sequence {
	lists := make([]keys.List, len(stretches))
	for i, s := range stretches {
		lists[i] = s.Keys.Slice(s.From, s.To)
	}
	sorted, _ := sortBy(keys.Means{}, l, stretches, lists)
	return sorted
}

func sortBy(means keys.Means, l *Layout, stretches []Stretch, lists []keys.List) (*Sequence, error) {
	s := &Sequence{Selection: Selection{Layout: l, Sources: make([]*Batch, len(stretches))}, means: means}
	if len(lists) == 1 {
		s.Keys = lists[0]
	} else {
		s.Keys = means.Concat(lists...)
	}
	s.Picks = columns.Make[Pick](means.Scratch, s.Keys.Len())
	rest := s.Picks
	for i, stretch := range stretches {
		for row := range rest[:stretch.To-stretch.From] {
			rest[row] = Pick{Source: int32(i), Row: int32(stretch.From + row)}
		}
		s.Sources[i], rest = stretch.Batch, rest[stretch.To-stretch.From:]
	}
	if s.Unique = s.Keys.Ascending(); s.Unique {
		return s, nil
	}
	order, err := means.Sort(s.Keys)
	if err != nil {
		return nil, err
	}
	return s, s.keep(order)
}

func (s *Sequence) keep(rows []int32) (err error) {
	picks := columns.Make[Pick](s.means.Scratch, len(rows))
	for i, row := range rows {
		picks[i] = s.Picks[row]
	}
	s.Picks = picks
	s.Keys, err = s.means.Take(s.Keys, rows)
	s.Unique = s.Keys.Ascending()
	return err
}

// Window copies the given columns of the operations from from on: about so
// many bytes of them, counting each as at least rowBytes, and all of each key's.
func (s *Sequence) Window(ctx context.Context, workers int, positions []int, from int, bytes, rowBytes int64) (*Batch, error) {
	to := s.End(int(min(int64(from)+bytes/(max(s.RowBytes(), rowBytes)+sortBytes), int64(len(s.Picks)-1))))
	b, err := s.Gather(ctx, workers, positions, from, to)
	b.Keys = s.Keys.Slice(from, to)
	return b, err
}

// End returns where the operations on the key of operation i end.
func (s *Sequence) End(i int) int {
	if s.Unique {
		return i + 1
	}
	return s.Keys.RunEnd(i)
}

// Distinct returns each key once, and where its operations start, with one
// more entry for the end.
func (s *Sequence) Distinct() (distinct keys.List, starts []int32) {
	starts = make([]int32, 0, len(s.Picks)+1)
	for i := 0; i < len(s.Picks); i = s.End(i) {
		starts = append(starts, int32(i))
	}
	if distinct = s.Keys; len(starts) < len(s.Picks) {
		distinct = s.Keys.Take(starts)
	}
	return distinct, append(starts, int32(len(s.Picks)))
}

// Collapse drops the operations that make no difference, whatever is stored.
// Anything more is wrong: over {a=0,b=0}@5, {a=1}@3 and then {b=2}@7 leave a=0,
// but over nothing they leave a=1.
func (s *Sequence) Collapse() error {
	if s.Unique {
		return nil
	}
	orders, err := NewOrders(s.Sources, s.Layout.Order())
	if err != nil {
		return err
	}
	kept := make([]int32, 0, len(s.Picks))
	for i := 0; i < len(s.Picks); {
		first := len(kept)
		for end := s.End(i); i < end; i++ {
			op := s.OpOf(s.Picks[i])
			switch {
			case op.Resets():
				kept = kept[:first]
			case len(kept) == first || s.Layout.Grouped():
			case s.loses(orders, s.Picks[kept[len(kept)-1]], s.Picks[i]):
				continue
			default:
				for len(kept) > first && supersedes(op, s.OpOf(s.Picks[kept[len(kept)-1]])) {
					kept = kept[:len(kept)-1]
				}
			}
			kept = append(kept, int32(i))
		}
	}
	return s.keep(kept)
}

// loses relies on this: won or lost, an operation leaves a stored ordering
// value of at least its own.
func (s *Sequence) loses(orders *Orders, earlier, later Pick) bool {
	return s.OpOf(earlier).Kind() != Erase && !orders.AtLeast(later, earlier)
}

// supersedes reports whether an operation hides all that one before it did,
// given that its ordering value is no lower.
func supersedes(later, earlier Op) bool {
	return !earlier.Resets() && (later.Kind() == Delete || earlier.Kind() == Put && later.Columns().Covers(earlier.Columns()))
}
