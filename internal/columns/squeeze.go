package columns

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// A Span is the rows from From up to To.
type Span struct{ From, To int32 }

// Squeeze keeps ascending spans of a column. Where it can, it moves them
// together in the column's own memory, so the column must not be used again.
func Squeeze(column arrow.Array, spans []Span) (arrow.Array, error) {
	v, t, rows := viewOf(column), column.DataType(), 0
	kind, width := layoutOf(t)
	switch plain := len(v.validity()) == 0 && v.length > 0; {
	case plain && kind == fixedLayout:
		values := v.fixed(width)
		for _, s := range spans {
			copy(values[rows*width:], values[int(s.From)*width:int(s.To)*width])
			rows += int(s.To - s.From)
		}
		return array.MakeFromData(newData(t, rows, 0, nil, nil, values[:rows*width])), nil
	case plain && kind == bytesLayout:
		offsets, values, size := v.offsets(), v.buffer(2), int32(0)
		for _, s := range spans {
			shift := offsets[s.From] - size
			size += int32(copy(values[size:], values[offsets[s.From]:offsets[s.To]]))
			into := offsets[rows:]
			for i, offset := range offsets[s.From:s.To] {
				into[i] = offset - shift
			}
			rows += int(s.To - s.From)
		}
		offsets[rows] = size
		return array.MakeFromData(newData(t, rows, 0, nil, nil, arrow.GetBytes(offsets[:rows+1]), values[:size])), nil
	}
	p := &Plan{reach: []int{0, v.length}}
	for _, s := range spans {
		p.runs, p.length = append(p.runs, run{1, s.From, s.To - s.From}), p.length+int(s.To-s.From)
	}
	return p.Gather(t, []arrow.Array{column})
}
