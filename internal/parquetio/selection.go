package parquetio

import (
	"fmt"
	"slices"
)

// Range is the rows of a file from From up to but excluding To.
type Range struct{ From, To int64 }

// A selection is some rows or values: all from from up to to or, if picks is
// set, only those. Picks lie from from to to-1, and ascend unless holes are plugged.
type selection struct {
	from, to int
	picks    []int32
	// plugged, if not nil, lists the only i for which picks[i] is not i.
	plugged []int32
}

func selectPicks(picks []int32) selection {
	if len(picks) == 0 {
		return selection{}
	}
	s := selection{from: int(picks[0]), to: int(picks[len(picks)-1]) + 1}
	if s.to-s.from > len(picks) {
		s.picks = picks
	}
	return s
}

func (s *selection) count() int {
	if s.picks != nil {
		return len(s.picks)
	}
	return s.to - s.from
}

func (s *selection) at(i int) int {
	if s.picks != nil {
		return int(s.picks[i])
	}
	return s.from + i
}

// copyFixed copies the selected values, which src must have.
func (s *selection) copyFixed(dst, src []byte, width int) {
	if src = src[:s.to*width]; s.picks == nil {
		copy(dst, src[s.from*width:])
	} else if s.plugged == nil {
		gatherFixed(dst, src, width, s.picks)
	} else {
		copy(dst, src[:len(s.picks)*width])
		s.plug(dst, src, width)
	}
}

func (s *selection) plug(dst, src []byte, width int) {
	switch width {
	case 4:
		plugNumbers(s, as[uint32](dst), as[uint32](src))
	case 8:
		plugNumbers(s, as[uint64](dst), as[uint64](src))
	default:
		for _, at := range s.plugged {
			copy(dst[int(at)*width:], src[int(s.picks[at])*width:][:width])
		}
	}
}

func plugNumbers[T uint32 | uint64](s *selection, dst, src []T) {
	for _, at := range s.plugged {
		dst[at] = src[s.picks[at]]
	}
}

// copyBits unpacks the selected bits.
func (s *selection) copyBits(flags, bits []byte) {
	if s.picks == nil {
		unpackBits(flags, bits, s.from)
		return
	}
	flags = flags[:len(s.picks)]
	for i, at := range s.picks {
		flags[i] = bits[at>>3] >> (at & 7) & 1
	}
}

// A pageSelection is the rows that a read wants of one page, in every column.
type pageSelection struct {
	selection
	page, group int
	rows        int // in the page
}

// pageOffsets is 0, 1, 2 and so on, with slack.
var pageOffsets = countFrom(make([]int32, PageRows+slack), 0)

// selectPages splits ranges by page. Unless picks is nil, it lists there the
// rows of each page that is wanted in several parts.
func (f *File) selectPages(out []pageSelection, ranges []Range, picks *[]int32) ([]pageSelection, error) {
	var last int64
	for _, r := range ranges {
		if r.From < last || r.To < r.From || r.To > f.rows {
			return nil, fmt.Errorf("read %q: rows %d to %d are out of order or beyond its %d", f.name, r.From, r.To, f.rows)
		}
		last = r.To
	}
	group := 0
	for next := int64(0); len(ranges) > 0; {
		next = max(next, ranges[0].From)
		if next >= ranges[0].To {
			ranges = ranges[1:]
			continue
		}
		page, exact := slices.BinarySearch(f.pageStarts, next)
		if !exact {
			page--
		}
		for page >= f.groupPages[group+1] {
			group++
		}
		start, end := f.pageStarts[page], f.pageEnd(page)
		n := 1
		for n < len(ranges) && ranges[n].From < end {
			n++
		}
		wanted := selection{from: int(next - start), to: int(min(ranges[n-1].To, end) - start)}
		if n > 1 && picks != nil {
			wanted = selectPicks(listRows(picks, ranges[:n], start, end))
		}
		out = append(out, pageSelection{wanted, page, group, int(end - start)})
		ranges, next = ranges[n-1:], end
	}
	return out, nil
}

// listRows appends the rows that ranges have in a page, and returns them.
func listRows(picks *[]int32, ranges []Range, start, end int64) []int32 {
	const block = 16 // Most ranges are this short, or long enough to pay for a call.
	at := len(*picks)
	out, n := extend(picks, PageRows+block), 0
	for _, r := range ranges {
		from, to := int(max(r.From, start)-start), int(min(r.To, end)-start)
		if to-from <= block {
			*(*[block]int32)(out[n:]) = [block]int32(pageOffsets[from:])
		} else {
			copy(out[n:], pageOffsets[from:to])
		}
		n += to - from
	}
	*picks = (*picks)[:at+n]
	return out[:n]
}

// leaveOut takes ascending holes out of whole pages.
//
// Closing each hole would move every row after it, which costs a narrow column
// half as much as decoding it. So a hole is plugged with one of the last rows of
// its page, unless the rows must stay in order.
func (r *reading) leaveOut(holes []uint32, ordered bool) {
	for i := range r.wanted {
		w := &r.wanted[i]
		start := r.file.pageStarts[w.page]
		if len(holes) > 0 && holes[0] < uint32(start) {
			from, _ := slices.BinarySearch(holes, uint32(start))
			holes = holes[from:]
		}
		count := 0
		for count < len(holes) && holes[count] < uint32(start)+uint32(w.rows) {
			count++
		}
		own := holes[:count]
		if holes = holes[count:]; count == 0 {
			continue
		}
		room := extend(&r.picks, w.rows)
		picks := room[:w.rows-len(own)]
		if ordered {
			w.selection = selectPicks(closeHoles(picks, own, uint32(start), w.rows))
			continue
		}
		copy(picks, pageOffsets)
		plugged, last := room[len(picks):][:0], uint32(w.rows)
		for len(own) > 0 {
			if last--; own[len(own)-1] == uint32(start)+last {
				own = own[:len(own)-1]
				continue
			}
			hole := int32(own[0] - uint32(start))
			picks[hole], plugged, own = int32(last), append(plugged, hole), own[1:]
		}
		w.picks, w.plugged = picks, plugged
	}
}

// closeHoles lists the other rows of a page that begins at row start.
func closeHoles(picks []int32, holes []uint32, start uint32, rows int) []int32 {
	n, next := 0, 0
	for _, hole := range holes {
		n += copy(picks[n:], pageOffsets[next:hole-start])
		next = int(hole-start) + 1
	}
	copy(picks[n:], pageOffsets[next:rows])
	return picks
}
