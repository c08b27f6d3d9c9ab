package table

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/tarn-table/tarn/filegroup"
	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/internal/parallel"
)

// slicePair is a group as an earlier and a later state have it, with equal columns.
//
// Most of its rows are the same in both, so they are paired off here, and only
// the rest is sorted with the rows of other groups, which a key may have moved to.
type slicePair [2]filegroup.Slice

// pairReader finds the rows of pairs that have no equal on the other side.
type pairReader struct {
	layout *ops.Layout
	logs   *filegroup.Reader
	sides  [2]*filegroup.Reader
	// mostKeys bounds a lookup: a log of deletes is narrow, and its keys' rows need not be.
	mostKeys int
	visit    func(*ops.Batch) error
}

// eachUnmatched passes visit, from many goroutines, the rows of pairs that may
// differ, with their keys and sideMarks.
func (t *Table) eachUnmatched(ctx context.Context, l *ops.Layout, pairs []slicePair, visit func(*ops.Batch) error) error {
	mostKeys := int(max(t.budget.WindowBytes()/max(t.sortOptions().StoredBytes, 256), 1))
	tasks := min(len(pairs), 2*t.readers())
	return parallel.Each(ctx, t.readers(), tasks, func(ctx context.Context, i int) (err error) {
		r := pairReader{l, t.newReader(l, nil), [2]*filegroup.Reader{t.newReader(l, l.All), t.newReader(l, l.All)}, mostKeys, visit}
		defer r.logs.Close()
		defer r.sides[0].Close()
		defer r.sides[1].Close()
		for _, p := range pairs[i*len(pairs)/tasks : (i+1)*len(pairs)/tasks] {
			if p[0].Extends(filegroup.Slice{Group: p[1].Group}) {
				err = r.probe(ctx, p)
			} else {
				err = r.walk(ctx, p)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// probe takes slices that differ only in logs, as after a restore that undoes a
// recent write. Only the keys in those logs can differ.
func (r *pairReader) probe(ctx context.Context, p slicePair) error {
	return r.logs.Operations(ctx, p.unsharedLogs(), func(window *ops.Sequence) error {
		touched, _ := window.Distinct()
		for from := 0; from < touched.Len(); from += r.mostKeys {
			var rows [2]*ops.Batch
			for side, reader := range r.sides {
				found, err := reader.Lookup(ctx, p[side], touched.Slice(from, min(from+r.mostKeys, touched.Len())))
				if err == nil {
					rows[side], err = liveRows(found)
				}
				if err != nil {
					return err
				}
			}
			if err := r.pairOff(rows); err != nil {
				return err
			}
		}
		return nil
	})
}

// unsharedLogs returns what follows the logs that both slices start with, each log once.
func (p slicePair) unsharedLogs() []filegroup.LogSpan {
	a, b := p[0].Logs, p[1].Logs
	for len(a) > 0 && len(b) > 0 && a[0].File.Path == b[0].File.Path {
		a, b = a[1:], b[1:]
	}
	all := slices.Concat(a, b)
	slices.SortFunc(all, func(x, y filegroup.LogSpan) int { return cmp.Compare(x.File.Path, y.File.Path) })
	return slices.CompactFunc(all, func(x, y filegroup.LogSpan) bool { return x.File.Path == y.File.Path })
}

// walk reads both slices side by side, in key order.
func (r *pairReader) walk(ctx context.Context, p slicePair) error {
	var next [2]func() (*ops.Batch, error, bool)
	var held [2]*ops.Batch
	for side, reader := range r.sides {
		var stop func()
		next[side], stop = iter.Pull2(sortedRows(ctx, reader, p[side]))
		defer stop()
		held[side] = ops.NewBatch(r.layout, 0, ops.Row)
	}
	for {
		// Up to the lesser of the last keys held, both sides are complete.
		var lasts [][]byte
		for side := range held {
			if held[side].Len == 0 {
				if b, err, more := next[side](); err != nil {
					return err
				} else if more {
					held[side] = b
				}
			}
			if b := held[side]; b.Len > 0 {
				lasts = append(lasts, b.Keys.At(b.Len-1))
			}
		}
		if len(lasts) == 0 {
			return nil
		}
		rows, beyond := held, append(slices.Clip(slices.MinFunc(lasts, bytes.Compare)), 0)
		for side, b := range held {
			if b.Len > 0 {
				n := b.Keys.Search(0, beyond)
				rows[side], held[side] = b.Slice(0, n), b.Slice(n, b.Len)
			}
		}
		if err := r.pairOff(rows); err != nil {
			return err
		}
	}
}

// sortedRows yields a slice's live rows with their keys, in batches that are not empty.
func sortedRows(ctx context.Context, reader *filegroup.Reader, s filegroup.Slice) iter.Seq2[*ops.Batch, error] {
	return func(yield func(*ops.Batch, error) bool) {
		err := reader.Contents(ctx, s, func(rows, _ *ops.Batch) error {
			err := rows.EncodeKeys()
			if err == nil && rows.Len > 0 && !yield(rows, nil) {
				return errStopped
			}
			return err
		})
		if err != nil && !errors.Is(err, errStopped) {
			yield(nil, err)
		}
	}
}

// pairOff passes on the rows of two sorted batches that have no equal in the other.
func (r *pairReader) pairOff(rows [2]*ops.Batch) error {
	a, b := rows[0], rows[1]
	paired := [2][]bool{make([]bool, a.Len), make([]bool, b.Len)}
	for i, j := 0, 0; i < a.Len && j < b.Len; {
		switch order := bytes.Compare(a.Keys.At(i), b.Keys.At(j)); {
		case order < 0:
			i++
		case order > 0:
			j++
		default:
			equal := equalRows(a, i, b, j)
			paired[0][i], paired[1][j] = equal, equal
			i, j = i+1, j+1
		}
	}
	for side, all := range rows {
		rest, err := all.Only(r.layout.All, sideMarks[side]).Keep(func(row int) bool { return !paired[side][row] })
		if err == nil {
			err = r.visit(rest)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
