package table

import (
	"bytes"
	"context"
	"slices"

	"github.com/tarn-table/tarn/filegroup"
	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/timeline"
)

// route is the rows that a chunk will write, in order of key, with their groups.
//
// Most operations pass through untouched to the group that has their key. A key
// that enters a group does so by a single operation that resets it, which lets
// it go straight into a base. Stored rows are read only for a key that may have
// to change partition.
type route struct {
	ops.Selection
	// groups is 0 for the rows in entering, until they are placed.
	groups   []timeline.GroupID
	entering []int32
	// relocated lists the distinct keys that enter a group or leave the table, and
	// into the row that brings each in, or -1.
	distinct        keys.List
	relocated, into []int32

	read, unburied bool
}

// fate is what becomes of a key's operations.
type fate byte

const (
	stays    fate = iota // they go to the key's group as they are
	enters               // its one put is the new row
	moves                // its one put surely wins, in another partition
	replayed             // they are replayed over what is stored, to see
	partial              // they stay, unless the key is a tombstone
)

// router works out one chunk's route.
type router struct {
	*planner
	*route
	in      *ops.Sequence
	starts  []int32
	located []timeline.GroupID
	// partitions holds each source's partitions, once they are needed.
	partitions []keys.List
	orders     *ops.Orders
}

func (p *planner) route(ctx context.Context, in *ops.Sequence) (*router, error) {
	r := &router{planner: p, route: &route{}, in: in}
	r.Layout, r.Sources = in.Layout, slices.Clone(in.Sources)
	r.distinct, r.starts = in.Distinct()
	r.located = make([]timeline.GroupID, r.distinct.Len())
	if err := p.index.Locate(ctx, p.view, r.distinct, r.located); err != nil {
		return nil, err
	}
	if err := r.encodePartitions(); err != nil {
		return nil, err
	}
	if r.plain() {
		return r, nil
	}
	fates, err := r.judge(ctx)
	if err != nil {
		return nil, err
	}
	states, err := r.replay(ctx, fates)
	if err != nil {
		return nil, err
	}
	// A move's erase needs only the key, so each source gets a twin with no more.
	r.Sources = append(r.Sources, states)
	twins := int32(len(r.Sources))
	if err := r.encodePartitions(); err != nil {
		return nil, err
	}
	for i := 0; r.Layout.Movable && i < int(twins); i++ {
		r.Sources = append(r.Sources, r.Sources[i].Only(r.Layout.Identity, ops.Nothing))
	}
	n := len(in.Picks)
	r.Picks, r.Flags, r.groups = make([]ops.Pick, 0, n), make([]byte, 0, n), make([]timeline.GroupID, 0, n)
	state := ops.Pick{Source: twins - 1}
	for k, fate := range fates {
		picks := in.Picks[r.starts[k]:r.starts[k+1]]
		if fate == replayed {
			if int(state.Row) == states.Len || !bytes.Equal(r.KeyOf(state), r.distinct.At(k)) {
				continue // every operation lost
			}
			picks, fate = []ops.Pick{state}, r.fateOfState(k, state)
			state.Row++
		}
		r.emit(k, fate, picks, twins)
	}
	return r, nil
}

// plain routes, at a stroke, a chunk of nothing but puts, one for each key, of
// which none can move a row.
func (r *router) plain() bool {
	n, stored := len(r.in.Picks), func(g timeline.GroupID) bool { return g != 0 }
	if !r.in.Unique || slices.ContainsFunc(r.Sources, func(b *ops.Batch) bool { return b.Uniform == nil || b.Uniform.Kind() != ops.Put }) {
		return false
	}
	switch {
	case !slices.ContainsFunc(r.located, stored):
		r.Flags, r.entering = bytes.Repeat([]byte{ops.Replace | ops.Placed}, n), r.starts[:n]
	case r.Layout.Movable:
		return false
	default:
		r.Flags, r.entering = make([]byte, n), where(n, func(k int) bool { return r.located[k] == 0 })
		for _, row := range r.entering {
			r.Flags[row] = ops.Replace | ops.Placed
		}
	}
	r.Picks, r.groups, r.relocated, r.into = r.in.Picks, r.located, r.entering, r.entering
	return true
}

func (r *router) encodePartitions() error {
	needed := len(r.Layout.Partition) > 0 && (r.Layout.Movable || slices.Contains(r.located, 0))
	for _, source := range r.Sources[len(r.partitions):] {
		var list keys.List
		if source.Len > 0 && needed {
			var err error
			if list, err = r.Layout.Partitions(source.Columns, source.Len); err != nil {
				return err
			}
		}
		r.partitions = append(r.partitions, list)
	}
	return nil
}

func (r *router) partitionOf(p ops.Pick) []byte {
	return partitionAt(r.partitions[p.Source], int(p.Row))
}

func (r *router) judge(ctx context.Context) (fates []fate, err error) {
	if r.Layout.Movable {
		if r.orders, err = ops.NewOrders(r.Sources, r.Layout.Order()); err != nil {
			return nil, err
		}
	}
	fates = make([]fate, len(r.located))
	var doubtful []int32
	for k, group := range r.located {
		picks := r.in.Picks[r.starts[k]:r.starts[k+1]]
		switch {
		case group == 0 && len(picks) == 1 && r.OpOf(picks[0]).Kind() == ops.Put:
			fates[k] = enters
		case group == 0:
			fates[k] = replayed
		case r.Layout.Movable:
			if fates[k] = r.judgeMove(r.view.State.Group(group), picks); fates[k] == partial {
				fates[k], r.unburied, doubtful = stays, true, append(doubtful, int32(k))
			}
		}
	}
	// A put that revives a tombstone without naming a partition leaves it null.
	err = r.table.eachGroup(ctx, r.view.State, r.Layout, nil, r.distinct, r.located, doubtful,
		func(ctx context.Context, reader *filegroup.Reader, s filegroup.Slice, which []int32, probes keys.List) error {
			buried, err := reader.MaybeBuried(ctx, s, probes)
			for _, i := range buried {
				fates[which[i]] = replayed
			}
			return err
		})
	return fates, err
}

// judgeMove judges the operations on a key that a group holds.
func (r *router) judgeMove(group *timeline.Group, picks []ops.Pick) fate {
	l := r.Layout
	verdict, deleted := stays, false
	for _, p := range picks {
		op := r.OpOf(p)
		whole := op.Is(ops.Replace) || op.Columns().Covers(l.Moving)
		switch {
		case op.Kind() != ops.Put:
			deleted = true
		case whole && bytes.Equal(r.partitionOf(p), group.Partition):
		case whole && len(picks) == 1 && op.Is(ops.Replace):
			return moves
		case whole && len(picks) == 1 && surelyWins(l, op, l.Whole, r.orders.At(p), r.maxOrder()):
			r.read = true
			return moves
		case whole || deleted || op.Columns().Meets(l.Moving):
			return replayed
		case l.Carries(op, 0):
			verdict = partial
		}
	}
	return verdict
}

// surelyWins reports whether an operation is a put that sets all the given
// columns, whatever is stored.
func surelyWins(l *ops.Layout, op ops.Op, columns ops.Mask, order, maxOrder []byte) bool {
	return op.Kind() == ops.Put && !l.Grouped() && op.Columns().Covers(columns) &&
		len(order) <= filegroup.ExactOrderBytes && bytes.Compare(order, maxOrder) >= 0
}

// replay returns what the operations leave of the keys whose fate that is.
func (r *router) replay(ctx context.Context, fates []fate) (*ops.Batch, error) {
	l := r.Layout
	var rows, stored []int32
	for k, fate := range fates {
		if fate != replayed {
			continue
		}
		for row := r.starts[k]; row < r.starts[k+1]; row++ {
			rows = append(rows, row)
		}
		if r.located[k] != 0 {
			stored, r.read = append(stored, int32(k)), true
		}
	}
	if len(rows) == 0 {
		return ops.NewBatch(l, 0, ops.Row), nil
	}
	chosen := ops.Selection{Layout: l, Sources: r.in.Sources, Picks: make([]ops.Pick, len(rows))}
	for i, row := range rows {
		chosen.Picks[i] = r.in.Picks[row]
	}
	input, err := chosen.Batch(l.All)
	if err != nil {
		return nil, err
	}
	input.Keys = r.in.Keys.Take(rows)
	found, err := r.table.fetch(ctx, r.view.State, l, l.All, r.distinct, r.located, stored)
	if err != nil {
		return nil, err
	}
	return filegroup.Replay(ops.Sort(l, []*ops.Batch{found, input}), 1, l.All)
}

func (r *router) fateOfState(k int, state ops.Pick) fate {
	kind := r.OpOf(state).Kind()
	switch {
	// A bucket is opened even for an erase, which a racing writer must not overtake.
	case r.located[k] == 0 && (kind != ops.Erase || r.Layout.Bucketed):
		return enters
	case kind == ops.Put && !bytes.Equal(r.partitionOf(state), r.view.State.Group(r.located[k]).Partition):
		return moves
	}
	return stays
}

func (r *router) emit(k int, fate fate, picks []ops.Pick, twins int32) {
	add := func(p ops.Pick, flags byte, group timeline.GroupID) {
		r.Picks, r.Flags, r.groups = append(r.Picks, p), append(r.Flags, flags), append(r.groups, group)
	}
	group, last := r.located[k], picks[len(picks)-1]
	switch {
	case fate != stays:
		if fate == moves {
			add(ops.Pick{Source: last.Source + twins, Row: last.Row}, ops.Placed|ops.Moved, group)
		}
		row := int32(len(r.Picks))
		r.entering, r.relocated, r.into = append(r.entering, row), append(r.relocated, int32(k)), append(r.into, row)
		add(last, ops.Replace|ops.Placed, 0)
	case group == 0:
	case !r.Layout.Bucketed && r.OpOf(last).Kind() == ops.Erase:
		r.relocated, r.into = append(r.relocated, int32(k)), append(r.into, -1)
		add(last, ops.Placed, group)
	default:
		for _, p := range picks {
			add(p, 0, group)
		}
	}
}
