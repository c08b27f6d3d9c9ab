package columns

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// A Pick names one row of one source. Source -1 gives null.
type Pick struct{ Source, Row int32 }

// A run is consecutive rows of one source. Its slot is the source plus one, so
// that slot 0 holds the nulls and the kernels need no case for them.
type run struct{ slot, row, length int32 }

// minMeanRun is the mean run length from which copying runs beats copying rows.
const minMeanRun = 8

// A Plan is a list of picks, analysed once for use on many columns.
//
// A sort picks rows all over its sources, and is bound by memory latency: its
// loops must be short and predictable, so that many loads are in flight. A merge
// picks long runs, and is bound by bandwidth: it must copy each run whole. A
// plan holds whichever form suits its picks, and every kernel has a loop for
// each. It is immutable, so goroutines can share it.
type Plan struct {
	length int
	picks  []Pick // nil if the plan is made of runs
	runs   []run
	// scattered says that few picks follow the one before.
	scattered bool
	// reach holds, for each slot, one more than the highest row picked, or 0 if
	// none is. It lets one check for each source stand for all picks.
	reach []int
	err   error
	// scratch is set only in the copy that one gather works on.
	scratch *Scratch
}

// NewPlan analyses picks, which must not change while the plan is in use.
func NewPlan(picks []Pick) *Plan {
	p := &Plan{length: len(picks), reach: make([]int, 1)}
	if len(picks) > maxSize {
		p.err = errTooLarge
		return p
	}
	limit := len(picks)/minMeanRun + 1
	for i := 0; i < len(picks) && p.err == nil; {
		if len(p.runs) > limit || len(p.runs) == 4096 && i < 2*4096 {
			p.picks, p.runs, p.scattered = picks, nil, 2*i < 3*len(p.runs)
			for _, pick := range picks[i:] {
				if slot := int(pick.Source) + 1; uint(slot) >= uint(len(p.reach)) || uint(pick.Row) >= uint(p.reach[slot]) {
					p.extendReach(pick, 1)
				}
			}
			break
		}
		first, length := picks[i], runLength(picks[i:])
		p.extendReach(first, length)
		p.runs = append(p.runs, run{first.Source + 1, first.Row, int32(length)})
		i += length
	}
	return p
}

func runLength(picks []Pick) int {
	next := picks[0]
	for i, pick := range picks {
		if pick.Source != next.Source || pick.Row != next.Row && pick.Source >= 0 {
			return i
		}
		next.Row++
	}
	return len(picks)
}

func (p *Plan) extendReach(first Pick, length int) {
	slot := int(first.Source) + 1
	switch {
	case slot == 0:
		p.reach[0] = maxSize
	case slot < 0 || first.Row < 0:
		p.err = fmt.Errorf("columns: pick of row %d of source %d", first.Row, first.Source)
	default:
		if slot >= len(p.reach) {
			p.reach = append(p.reach, make([]int, slot+1-len(p.reach))...)
		}
		p.reach[slot] = max(p.reach[slot], int(first.Row)+length)
	}
}

// Gather builds one array from the picked rows of sources, which have type t.
// A nil source gives nulls. A result past 2 GiB is an error.
func (p *Plan) Gather(t arrow.DataType, sources []arrow.Array) (arrow.Array, error) {
	return p.GatherInto(nil, t, sources)
}

// GatherInto is Gather with a result that lives in a Scratch.
func (p *Plan) GatherInto(scratch *Scratch, t arrow.DataType, sources []arrow.Array) (arrow.Array, error) {
	if p.err != nil {
		return nil, p.err
	}
	if len(p.reach)-1 > len(sources) {
		return nil, fmt.Errorf("columns: pick of source %d among %d", len(p.reach)-2, len(sources))
	}
	slots := make([]view, len(p.reach))
	for i, reach := range p.reach[1:] {
		source := sources[i]
		if reach == 0 || source == nil {
			continue
		}
		if reach > source.Len() {
			return nil, fmt.Errorf("columns: pick of row %d among %d", reach-1, source.Len())
		}
		slots[i+1] = viewOf(source)
	}
	own := *p
	own.scratch = scratch
	data, err := own.gather(t, slots)
	if err != nil {
		return nil, err
	}
	return array.MakeFromData(data), nil
}

// Gather is Plan.Gather for picks that are used once.
func Gather(t arrow.DataType, sources []arrow.Array, picks []Pick) (arrow.Array, error) {
	return NewPlan(picks).Gather(t, sources)
}

// Take gathers rows of one column. Row -1 gives null.
func Take(column arrow.Array, rows []int32) (arrow.Array, error) {
	picks := make([]Pick, len(rows))
	for i, row := range rows {
		picks[i] = Pick{Source: row >> 31, Row: row}
	}
	return Gather(column.DataType(), []arrow.Array{column}, picks)
}

// Concat copies pieces of type t, end to end. A nil piece has no rows.
func Concat(t arrow.DataType, pieces []arrow.Array) (arrow.Array, error) {
	p := &Plan{reach: make([]int, len(pieces)+1)}
	for i, piece := range pieces {
		if n := viewOf(piece).length; n > 0 {
			p.runs = append(p.runs, run{int32(i + 1), 0, int32(n)})
			p.reach[i+1] = n
			p.length += n
		}
	}
	if p.length > maxSize {
		return nil, errTooLarge
	}
	return p.Gather(t, pieces)
}
