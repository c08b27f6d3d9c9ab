package columns

import (
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
)

// gatherOffsets lays the picked ranges end to end. starts holds where each pick,
// or each run, begins in its source.
func (p *Plan) gatherOffsets(slots []view) (offsets, starts []int32, err error) {
	sources := mapSlots(slots, func(v view) []int32 {
		if v.length == 0 {
			return nil
		}
		return v.offsets()
	})
	offsets = Make[int32](p.scratch, p.length+1)
	offsets[0] = 0
	var total int64
	if p.picks == nil {
		starts = make([]int32, len(p.runs))
		total = shiftOffsets(offsets[1:], starts, sources, p.runs)
	} else {
		starts = Make[int32](p.scratch, p.length)
		p.warm(mapSlots(slots, func(v view) []byte { return arrow.GetBytes(v.offsets()) }), 4*p.length)
		total = pickOffsets(offsets[1:], starts, sources, p.picks)
	}
	if total > maxSize {
		return nil, nil, errTooLarge
	}
	return offsets, starts, nil
}

func shiftOffsets(ends, starts []int32, sources [][]int32, runs []run) (total int64) {
	for i, r := range runs {
		out := ends[:r.length]
		ends = ends[r.length:]
		source := sources[r.slot]
		if source == nil {
			for j := range out {
				out[j] = int32(total)
			}
			continue
		}
		start := source[r.row]
		source = source[r.row+1:][:len(out)]
		addTo(out, source, int32(total)-start)
		starts[i] = start
		total += int64(source[len(source)-1] - start)
	}
	return total
}

func addTo(out, in []int32, shift int32) {
	for len(in) >= 4 && len(out) >= 4 {
		out[0], out[1], out[2], out[3] = in[0]+shift, in[1]+shift, in[2]+shift, in[3]+shift
		in, out = in[4:], out[4:]
	}
	for i, offset := range in {
		out[i] = offset + shift
	}
}

func pickOffsets(ends, starts []int32, sources [][]int32, picks []Pick) (total int64) {
	ends, starts = ends[:len(picks)], starts[:len(picks)]
	for i, pick := range picks {
		var start int32
		if source := sources[pick.Source+1]; source != nil {
			start = source[pick.Row]
			total += int64(source[int(pick.Row)+1] - start)
		}
		starts[i], ends[i] = start, int32(total)
	}
	return total
}

func (p *Plan) gatherBytes(slots []view) (offsets []int32, out []byte, err error) {
	offsets, starts, err := p.gatherOffsets(slots)
	if err != nil {
		return nil, nil, err
	}
	sources := mapSlots(slots, func(v view) []byte { return v.buffer(2) })
	out = Make[byte](p.scratch, int(offsets[p.length]))
	p.warm(mapSlots(slots, view.bytes), len(out))
	// A block somewhat above the mean length holds most values.
	switch mean := len(out) / max(p.length, 1); {
	case p.picks == nil:
		row := int32(0)
		for i, r := range p.runs {
			copy(out[offsets[row]:offsets[row+r.length]], sources[r.slot][starts[i]:])
			row += r.length
		}
	case mean <= 12:
		pickBytes[[16]byte](out, offsets, starts, sources, p.picks)
	case mean <= 26:
		pickBytes[[32]byte](out, offsets, starts, sources, p.picks)
	default:
		pickBytes[[48]byte](out, offsets, starts, sources, p.picks)
	}
	return offsets, out, nil
}

// pickBytes moves a whole Block for each value that fits one, and lets the next
// value overwrite the excess. A copy of the exact length branches on it, and each
// mispredicted branch throws away the loads that were in flight.
func pickBytes[Block any](out []byte, offsets, starts []int32, sources [][]byte, picks []Pick) {
	size := int(unsafe.Sizeof(*new(Block)))
	ends, starts := offsets[1:][:len(picks)], starts[:len(picks)]
	at := 0
	for i, pick := range picks {
		source, start, end := sources[pick.Source+1], int(starts[i]), int(ends[i])
		if end-at <= size && start+size <= len(source) && at+size <= len(out) {
			block := *(*Block)(unsafe.Pointer(&source[start]))
			*(*Block)(unsafe.Pointer(&out[at])) = block
		} else {
			copy(out[at:end], source[start:])
		}
		at = end
	}
}

// gatherLists turns each picked list into a run of elements.
func (p *Plan) gatherLists(t arrow.DataType, slots []view) ([]int32, arrow.ArrayData, error) {
	offsets, starts, err := p.gatherOffsets(slots)
	if err != nil {
		return nil, nil, err
	}
	inner := &Plan{length: int(offsets[p.length]), runs: make([]run, 0, len(starts)), reach: make([]int, len(slots)), scratch: p.scratch}
	row := int32(0)
	for i, start := range starts {
		var r run
		if p.picks == nil {
			r = p.runs[i]
		} else {
			r = run{slot: p.picks[i].Source + 1, length: 1}
		}
		if n := offsets[row+r.length] - offsets[row]; n > 0 {
			inner.runs = append(inner.runs, run{r.slot, start, n})
			inner.reach[r.slot] = max(inner.reach[r.slot], int(start+n))
		}
		row += r.length
	}
	elements, err := inner.gather(elementType(t), mapSlots(slots, view.allElements))
	return offsets, elements, err
}
