package ops

import (
	"bytes"
	"context"
	"slices"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/internal/columns"
	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/internal/parallel"
)

// Pick names a row of one of several batches.
type Pick = columns.Pick

// Null picks a null.
var Null = Pick{Source: -1}

// Selection describes rows by where their values are, so that a sort or a
// merge moves 8 bytes a row and each column is copied once, at the end.
type Selection struct {
	Layout  *Layout
	Sources []*Batch
	Picks   []Pick
	// Patches lists, by position, the rows whose value in that column comes
	// from elsewhere than their pick. It is nil if there are none.
	Patches [][]Patch
	// Op, if set, is every row's header, in place of the picked row's.
	Op Op
	// Flags, if set, is added to each row's header.
	Flags []byte
}

// Patch redirects one value of the row At.
type Patch struct {
	At   int32
	From Pick
}

// Select describes some rows of one batch.
func Select(b *Batch, rows []int32) *Selection {
	picks := make([]Pick, len(rows))
	for i, row := range rows {
		picks[i].Row = row
	}
	return &Selection{Layout: b.Layout, Sources: []*Batch{b}, Picks: picks}
}

// OpOf returns the header of a picked row.
func (s *Selection) OpOf(p Pick) Op { return s.Sources[p.Source].Op(int(p.Row)) }

// KeyOf returns the key of a picked row.
func (s *Selection) KeyOf(p Pick) []byte { return s.Sources[p.Source].Keys.At(int(p.Row)) }

// Patch makes the last row take one column's value from elsewhere.
func (s *Selection) Patch(column int, from Pick) {
	if s.Patches == nil {
		s.Patches = make([][]Patch, s.Layout.Schema.Len())
	}
	s.Patches[column] = append(s.Patches[column], Patch{int32(len(s.Picks) - 1), from})
}

// BySource reorders rows, where that is cheap, so that each source's lie together
// and can be copied in runs.
func (s *Selection) BySource() {
	if s.Patches != nil || s.Flags != nil {
		return
	}
	next := make([]int, len(s.Sources)+1)
	for _, p := range s.Picks {
		next[p.Source+1]++
	}
	for i := range s.Sources {
		next[i+1] += next[i]
	}
	picks := make([]Pick, len(s.Picks))
	for _, p := range s.Picks {
		picks[next[p.Source]] = p
		next[p.Source]++
	}
	s.Picks = picks
}

// RowBytes estimates the mean size of a row.
func (s *Selection) RowBytes() int64 {
	var size, rows int64
	for _, source := range s.Sources {
		size, rows = size+source.Size(), rows+int64(source.Len)
	}
	return max(size/max(rows, 1), 1)
}

// Batch copies the given columns of all rows.
func (s *Selection) Batch(positions []int) (*Batch, error) {
	return s.Gather(context.Background(), 1, positions, 0, len(s.Picks))
}

// Gather copies the given columns of the rows from from up to to.
func (s *Selection) Gather(ctx context.Context, workers int, positions []int, from, to int) (*Batch, error) {
	out := NewBatch(s.Layout, to-from, s.Op)
	picks := s.Picks[from:to]
	shared := columns.NewPlan(picks)
	const fewRows = 1024
	if len(picks) < fewRows {
		workers = 1
	}
	return out, parallel.Each(ctx, workers, len(positions)+1, func(_ context.Context, i int) (err error) {
		if i == len(positions) {
			if s.Op == nil {
				out.Ops, out.Uniform = s.headers(from, to)
			}
			return nil
		}
		at := positions[i]
		sources, present := make([]arrow.Array, len(s.Sources)), false
		for j, source := range s.Sources {
			sources[j] = source.Columns[at]
			present = present || sources[j] != nil
		}
		if present {
			out.Columns[at], err = s.plan(shared, at, from, to).Gather(s.Layout.Schema.Field(at).Type, sources)
		}
		return err
	})
}

func (s *Selection) plan(shared *columns.Plan, column, from, to int) *columns.Plan {
	if s.Patches == nil {
		return shared
	}
	patches := s.Patches[column]
	first := func(row int) int {
		return sort.Search(len(patches), func(i int) bool { return int(patches[i].At) >= row })
	}
	if patches = patches[first(from):first(to)]; len(patches) == 0 {
		return shared
	}
	picks := slices.Clone(s.Picks[from:to])
	for _, patch := range patches {
		picks[int(patch.At)-from] = patch.From
	}
	return columns.NewPlan(picks)
}

func (s *Selection) headers(from, to int) (keys.List, Op) {
	if from == to {
		return keys.List{}, Row
	}
	first := s.Sources[0].Uniform
	if s.Flags == nil && first != nil && !slices.ContainsFunc(s.Sources, func(b *Batch) bool { return !bytes.Equal(b.Uniform, first) }) {
		return keys.List{}, first
	}
	list := keys.List{Offsets: make([]int32, 1, to-from+1), Data: make([]byte, 0, (to-from)*len(s.OpOf(s.Picks[from])))}
	for i := from; i < to; i++ {
		op, flags := s.OpOf(s.Picks[i]), byte(0)
		if s.Flags != nil {
			flags = s.Flags[i]
		}
		list.Append(op)
		list.Data[len(list.Data)-len(op)] |= flags
	}
	return list, nil
}
