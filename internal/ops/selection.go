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
	out, part := NewBatch(s.Layout, to-from, nil), s.Part(from, to)
	const fewRows = 1024
	if out.Len < fewRows {
		workers = 1
	}
	return out, parallel.Each(ctx, workers, len(positions)+1, func(_ context.Context, i int) (err error) {
		if i == len(positions) {
			out.Ops, out.Uniform = part.Headers()
		} else {
			out.Columns[positions[i]], err = part.Column(positions[i], nil)
		}
		return err
	})
}

// Part is some rows of a Selection, whose columns can be copied one at a time,
// from many goroutines.
type Part struct {
	*Selection
	from, to int
	shared   *columns.Plan
}

// Part returns the rows from from up to to.
func (s *Selection) Part(from, to int) *Part {
	return &Part{s, from, to, columns.NewPlan(s.Picks[from:to])}
}

// Len returns the number of rows.
func (p *Part) Len() int { return p.to - p.from }

// Every selects the rows first, first+step and so on, without their headers.
func (p *Part) Every(first, step int) *Selection {
	s := &Selection{Layout: p.Layout, Sources: p.Sources, Op: Row}
	for row := p.from + first; row < p.to; row += step {
		s.Picks = append(s.Picks, p.Picks[row])
		for column, patches := range p.Patches {
			if i := firstPatch(patches, row); i < len(patches) && int(patches[i].At) == row {
				s.Patch(column, patches[i].From)
			}
		}
	}
	return s
}

// firstPatch returns the first patch of a row or of a later one.
func firstPatch(patches []Patch, row int) int {
	return sort.Search(len(patches), func(i int) bool { return int(patches[i].At) >= row })
}

// Column copies a column, and returns nil if no source has it.
func (p *Part) Column(at int, scratch *columns.Scratch) (arrow.Array, error) {
	sources, present := make([]arrow.Array, len(p.Sources)), false
	for i, source := range p.Sources {
		sources[i] = source.Columns[at]
		present = present || sources[i] != nil
	}
	if !present {
		return nil, nil
	}
	return p.plan(at).GatherInto(scratch, p.Layout.Schema.Field(at).Type, sources)
}

func (p *Part) plan(column int) *columns.Plan {
	if p.Patches == nil {
		return p.shared
	}
	patches := p.Patches[column]
	if patches = patches[firstPatch(patches, p.from):firstPatch(patches, p.to)]; len(patches) == 0 {
		return p.shared
	}
	picks := slices.Clone(p.Picks[p.from:p.to])
	for _, patch := range patches {
		picks[int(patch.At)-p.from] = patch.From
	}
	return columns.NewPlan(picks)
}

// Headers returns each row's header, or else the one that all have.
func (p *Part) Headers() (keys.List, Op) {
	switch {
	case p.Op != nil:
		return keys.List{}, p.Op
	case p.Len() == 0:
		return keys.List{}, Row
	}
	picks := p.Picks[p.from:p.to]
	first := p.OpOf(picks[0])
	uniform := !slices.ContainsFunc(p.Sources, func(b *Batch) bool { return b.Len > 0 && !bytes.Equal(b.Uniform, first) })
	if uniform && p.Flags == nil {
		return keys.List{}, first
	}
	list := keys.List{Offsets: make([]int32, len(picks)+1)}
	if uniform {
		list.Data = bytes.Repeat(first, len(picks))
		for i := range list.Offsets {
			list.Offsets[i] = int32(i * len(first))
		}
	} else {
		list.Data = make([]byte, 0, len(picks)*len(first))
		for i, pick := range picks {
			list.Data = append(list.Data, p.OpOf(pick)...)
			list.Offsets[i+1] = int32(len(list.Data))
		}
	}
	if p.Flags != nil {
		for i, flags := range p.Flags[p.from:p.to] {
			list.Data[list.Offsets[i]] |= flags
		}
	}
	return list, nil
}
