package filegroup

import (
	"bytes"
	"context"
	"slices"
	"sync"

	"github.com/tarn-table/tarn/internal/columns"
	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/internal/parquetio"
	"github.com/tarn-table/tarn/timeline"
)

// Lookup returns the rows and tombstones that a slice has for sorted, distinct
// keys, by key. The batch has the Reader's columns and the layout's Head.
func (r *Reader) Lookup(ctx context.Context, s Slice, probes keys.List) (*ops.Batch, error) {
	p, err := r.openSlice(ctx, s)
	if err != nil {
		return nil, err
	}
	found, err := p.base.find(ctx, probes, r.newWalk(p).deleted)
	if err != nil {
		return nil, err
	}
	for _, part := range p.operations() {
		more, err := part.find(ctx, probes, nil)
		if err != nil {
			return nil, err
		}
		found = append(found, more...)
	}
	if len(found) == 1 && found[0].Uniform != nil {
		return found[0], nil
	}
	states, err := Replay(ops.Sort(r.layout, found), 0, r.tracked)
	if err != nil {
		return nil, err
	}
	return states.Keep(func(row int) bool { return states.Op(row).Kind() != ops.Erase })
}

// keyPages holds the keys that a lookup searches, thousands for each that it keeps.
var keyPages = sync.Pool{New: func() any { return new(columns.Scratch) }}

// find returns the part's rows that have any of the keys.
func (p part) find(ctx context.Context, probes keys.List, deleted []uint32) (found []*ops.Batch, err error) {
	if p.source == nil {
		return nil, nil
	}
	scratch := keyPages.Get().(*columns.Scratch)
	defer keyPages.Put(scratch)
	for _, pages := range p.windows(p.holding(p.Range, probes, !p.isLog())) {
		view := p.rowsOf(pages).clip(p.From, p.To)
		candidates, err := p.keysOf(ctx, view, scratch)
		if err != nil {
			return nil, err
		}
		local := Intersect(candidates.Keys, probes)
		var rows ranges
		kept := local[:0]
		for i, row := range view.fileRows(local) {
			if _, gone := slices.BinarySearch(deleted, row); !gone {
				rows, kept = rows.with(int64(row), int64(row)+1), append(kept, local[i])
			}
		}
		if len(kept) == 0 {
			continue
		}
		b, err := candidates.Take(kept)
		if err == nil {
			b.Uniform = nil // so that the headers are read too
			err = p.fill(ctx, b, rows, p.owner.tracked)
		}
		if err != nil {
			return nil, err
		}
		found = append(found, b)
	}
	return found, nil
}

// keysOf reads only the keys of some rows, and ends the life of the last ones.
func (p part) keysOf(ctx context.Context, rows ranges, scratch *columns.Scratch) (*ops.Batch, error) {
	scratch.Reset()
	b := ops.NewBatch(p.owner.layout, rows.count(), ops.Row)
	if err := p.fillWith(ctx, b, rows, b.Layout.Identity, parquetio.ReadOptions{Scratch: scratch}); err != nil {
		return nil, err
	}
	return b, b.EncodeKeys()
}

// Intersect returns the entries of one sorted list that are in another.
func Intersect(sorted, other keys.List) (rows []int32) {
	for i, j := 0, 0; i < sorted.Len() && j < other.Len(); {
		switch order := bytes.Compare(sorted.At(i), other.At(j)); {
		case order < 0:
			i = sorted.Search(i+1, other.At(j))
		case order > 0:
			j = other.Search(j+1, sorted.At(i))
		default:
			rows = append(rows, int32(i))
			i++
		}
	}
	return rows
}

// MaybeBuried returns those of the sorted keys that a delete has reached, and
// that so may be tombstones. It reads no base.
func (r *Reader) MaybeBuried(ctx context.Context, s Slice, probes keys.List) ([]int32, error) {
	deletes := slices.DeleteFunc(slices.Clone(s.Logs), func(l LogSpan) bool { return l.File.Deletes == 0 })
	p, err := r.openSlice(ctx, Slice{Group: &timeline.Group{Tombstones: s.Group.Tombstones}, Logs: deletes})
	if err != nil {
		return nil, err
	}
	var buried keys.List
	for _, part := range p.operations() {
		found, err := part.find(ctx, probes, nil)
		if err != nil {
			return nil, err
		}
		for _, b := range found {
			for row := range b.Len {
				if b.Op(row).Kind() == ops.Delete {
					buried.Append(b.Keys.At(row))
				}
			}
		}
	}
	return Intersect(probes, buried.Take(keys.Sort(buried))), nil
}
