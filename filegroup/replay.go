package filegroup

import (
	"slices"

	"github.com/tarn-table/tarn/internal/ops"
)

// replayer is the one merge: it applies a key's operations in order, by the
// rules of a table. Scans, lookups, change queries, moves and compaction all
// get their rows from it.
//
// It never touches a value other than to compare ordering values. A key's
// state is the row that most of its values come from, and patches for the
// columns that come from other rows; the common case, a full put, has none.
type replayer struct {
	layout  *ops.Layout
	sources *ops.Selection
	orders  []*ops.Orders // by column group
	// tracked lists the columns that the result will have, and ids their ids.
	tracked []int
	ids     ops.Mask

	// kind is Put for a live row, Delete for a tombstone and Erase for nothing.
	kind    ops.Kind
	whole   ops.Pick
	patched []int      // positions
	patches []ops.Pick // by position; noPatch if the value is whole's
	passes  []bool     // scratch, by column group
}

var noPatch = ops.Pick{Source: -2}

func newReplayer(sources *ops.Selection, tracked []int) (*replayer, error) {
	l := sources.Layout
	r := &replayer{
		layout: l, sources: sources, tracked: tracked,
		patches: slices.Repeat([]ops.Pick{noPatch}, l.Schema.Len()), passes: make([]bool, len(l.Groups)),
	}
	for _, at := range tracked {
		r.ids = r.ids.With(l.Schema.ID(at))
	}
	for _, group := range l.Groups {
		orders, err := ops.NewOrders(sources.Sources, group.Order)
		if err != nil {
			return nil, err
		}
		r.orders = append(r.orders, orders)
	}
	return r, nil
}

func (r *replayer) reset(kind ops.Kind, whole ops.Pick) {
	for _, at := range r.patched {
		r.patches[at] = noPatch
	}
	r.kind, r.whole, r.patched = kind, whole, r.patched[:0]
}

func (r *replayer) value(at int) ops.Pick {
	if r.patches[at] != noPatch {
		return r.patches[at]
	}
	return r.whole
}

func (r *replayer) patch(at int, from ops.Pick) {
	if r.patches[at] == noPatch {
		r.patched = append(r.patched, at)
	}
	r.patches[at] = from
}

// beats reports whether an operation's ordering value for a column group is at
// least the stored one.
func (r *replayer) beats(p ops.Pick, group int) bool {
	at := r.layout.Groups[group].Order
	return at < 0 || r.kind == ops.Erase || r.orders[group].AtLeast(p, r.value(at))
}

// apply reports whether the operation took effect.
func (r *replayer) apply(p ops.Pick) bool {
	op := r.sources.OpOf(p)
	switch kind := op.Kind(); {
	case kind == ops.Erase:
		r.reset(kind, ops.Null)
	case op.Is(ops.Replace) || kind == ops.Put && r.kind == ops.Erase:
		if r.reset(kind, p); kind == ops.Delete {
			r.bury(p)
		}
	case kind == ops.Put:
		return r.put(op, p)
	case r.beats(p, 0):
		r.bury(p)
	default:
		return false
	}
	return true
}

// bury leaves a tombstone: the key and main ordering value of the delete, the
// other groups' stored ordering values, and nothing else.
func (r *replayer) bury(p ops.Pick) {
	for _, at := range r.patched {
		r.patches[at] = r.keptOnTombstone(at, r.patches[at])
	}
	for _, at := range r.layout.Head {
		if r.layout.GroupOf[at] == 0 {
			r.patch(at, p)
		} else {
			r.patch(at, r.value(at))
		}
	}
	r.kind, r.whole = ops.Delete, ops.Null
}

func (r *replayer) keptOnTombstone(at int, value ops.Pick) ops.Pick {
	if r.layout.Groups[r.layout.GroupOf[at]].Order == at {
		return value
	}
	return ops.Null
}

// put applies a put over a row or a tombstone.
func (r *replayer) put(op ops.Op, p ops.Pick) bool {
	if len(r.passes) == 1 && op.Columns().Covers(r.ids) {
		wins := r.beats(p, 0)
		if wins {
			r.reset(ops.Put, p)
		}
		return wins
	}
	all, some := true, false
	for group := range r.passes {
		r.passes[group] = r.layout.Carries(op, group) && r.beats(p, group)
		all, some = all && r.passes[group], some || r.passes[group]
	}
	if !some || r.kind == ops.Delete && !r.passes[0] {
		return false
	}
	carried := op.Columns()
	if all && (r.kind == ops.Delete || carried.Covers(r.ids)) {
		r.reset(ops.Put, p)
		return true
	}
	for _, at := range r.tracked {
		if r.passes[r.layout.GroupOf[at]] && carried.Has(r.layout.Schema.ID(at)) {
			r.patch(at, p)
		}
	}
	r.kind = ops.Put
	return true
}

// emit appends the key's state to a selection.
func (r *replayer) emit(into *ops.Selection) {
	into.Picks = append(into.Picks, r.whole)
	for _, at := range r.patched {
		if r.patches[at] != r.whole {
			into.Patch(at, r.patches[at])
		}
	}
}

// Replay applies each key's operations to nothing, and returns the tracked
// columns of what results, sorted by key, as Row, Tombstone and Nothing
// operations. The first stored sources say what was there before: a key is
// left out unless an operation of a later source takes effect on it. Tracked
// must include the layout's Head.
func Replay(s *ops.Sequence, stored int, tracked []int) (*ops.Batch, error) {
	r, err := newReplayer(&s.Selection, tracked)
	if err != nil {
		return nil, err
	}
	out := &ops.Selection{Layout: s.Layout, Sources: s.Sources, Op: ops.Row}
	var states ops.Batch
	var firsts []int32
	for i := 0; i < len(s.Picks); {
		first, changed := i, false
		r.reset(ops.Erase, ops.Null)
		for end := s.End(i); i < end; i++ {
			changed = r.apply(s.Picks[i]) && int(s.Picks[i].Source) >= stored || changed
		}
		if !changed {
			continue
		}
		switch r.kind {
		case ops.Put:
			states.Ops.Append(ops.Row)
		case ops.Delete:
			states.Ops.Append(ops.Tombstone)
		default:
			states.Ops.Append(ops.Nothing)
			for _, at := range s.Layout.Identity {
				r.patch(at, s.Picks[i-1])
			}
		}
		r.emit(out)
		firsts = append(firsts, int32(first))
	}
	batch, err := out.Batch(tracked)
	if err == nil && batch.Len > 0 {
		batch.Keys, batch.Ops, batch.Uniform = s.Keys.Take(firsts), states.Ops, nil
	}
	return batch, err
}
