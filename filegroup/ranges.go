package filegroup

import (
	"slices"

	"github.com/tarn-table/tarn/internal/columns"
	"github.com/tarn-table/tarn/internal/parquetio"
)

// ranges is some rows of a file, ascending. Reading them gives a batch in which
// they lie end to end; a place in that batch is called local.
type ranges []parquetio.Range

func (r ranges) with(from, to int64) ranges {
	switch n := len(r); {
	case from >= to:
		return r
	case n > 0 && r[n-1].To == from:
		r[n-1].To = to
		return r
	}
	return append(r, parquetio.Range{From: from, To: to})
}

func (r ranges) count() (n int) {
	for _, part := range r {
		n += int(part.To - part.From)
	}
	return n
}

// countOf returns how many of some ascending rows are in the ranges.
func (r ranges) countOf(rows []uint32) (n int) {
	for _, part := range r {
		from, _ := slices.BinarySearch(rows, uint32(part.From))
		to, _ := slices.BinarySearch(rows, uint32(part.To))
		n += to - from
	}
	return n
}

// rowsOf returns the rows of some pages.
func (f *footer) rowsOf(pages []int) (r ranges) {
	for _, page := range pages {
		r = r.with(f.starts[page], f.starts[page+1])
	}
	return r
}

// without leaves out ascending rows.
func (r ranges) without(rows []uint32) ranges {
	if len(r) > 0 {
		from, _ := slices.BinarySearch(rows, uint32(r[0].From))
		to, _ := slices.BinarySearch(rows, uint32(r[len(r)-1].To))
		rows = rows[from:to]
	}
	if len(r) == 0 || len(rows) == 0 {
		return r
	}
	out := make(ranges, 0, len(r)+len(rows))
	for _, part := range r {
		for ; len(rows) > 0 && int64(rows[0]) < part.To; rows = rows[1:] {
			row := int64(rows[0])
			if row > part.From {
				out = append(out, parquetio.Range{From: part.From, To: row})
			}
			part.From = max(part.From, row+1)
		}
		out = out.with(part.From, part.To)
	}
	return out
}

// clip keeps the rows from from up to to.
func (r ranges) clip(from, to int64) (out ranges) {
	for _, part := range r {
		out = out.with(max(part.From, from), min(part.To, to))
	}
	return out
}

// fileRows turns ascending local places into rows of the file.
func (r ranges) fileRows(local []int32) []uint32 {
	rows := make([]uint32, len(local))
	var passed int64
	for i, place := range local {
		for int64(place) >= passed+r[0].To-r[0].From {
			passed, r = passed+r[0].To-r[0].From, r[1:]
		}
		rows[i] = uint32(r[0].From + int64(place) - passed)
	}
	return rows
}

// local returns the local places of a subset.
func (r ranges) local(subset ranges) []columns.Span {
	spans := make([]columns.Span, len(subset))
	var passed int64
	for i, part := range subset {
		for part.From >= r[0].To {
			passed, r = passed+r[0].To-r[0].From, r[1:]
		}
		spans[i] = columns.Span{From: int32(passed + part.From - r[0].From), To: int32(passed + part.To - r[0].From)}
	}
	return spans
}
