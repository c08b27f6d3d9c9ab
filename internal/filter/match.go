package filter

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
)

// rowSet has a bit for each row. The bits past the last row mean nothing.
type rowSet []uint64

func (s rowSet) fill(word uint64) {
	for i := range s {
		s[i] = word
	}
}

func (s rowSet) invert() {
	for i := range s {
		s[i] = ^s[i]
	}
}

// dropNulls takes out the rows that are null in a column.
func (s rowSet) dropNulls(column arrow.Array) {
	data := column.Data()
	if data.NullN() == 0 || len(column.NullBitmapBytes()) == 0 {
		return
	}
	valid := make([]byte, 8*len(s))
	bitutil.CopyBitmap(column.NullBitmapBytes(), data.Offset(), data.Len(), valid, 0)
	for i := range s {
		s[i] &= binary.LittleEndian.Uint64(valid[8*i:])
	}
}

func (s rowSet) list(rows int) []int32 {
	if rows%64 != 0 {
		s[len(s)-1] &= 1<<(rows%64) - 1
	}
	count := 0
	for _, word := range s {
		count += bits.OnesCount64(word)
	}
	list := make([]int32, 0, count)
	for i, word := range s {
		for ; word != 0; word &= word - 1 {
			list = append(list, int32(64*i+bits.TrailingZeros64(word)))
		}
	}
	return list
}

// Match returns the ascending rows for which the condition is true. The columns
// stand at their positions in the schema; those that Columns omits may be nil.
func (b *Bound) Match(columns []arrow.Array, rows int) ([]int32, error) {
	if rows < 0 || rows > math.MaxInt32 {
		return nil, fmt.Errorf("filter: a batch of %d rows", rows)
	}
	matches := make(rowSet, (rows+63)/64)
	if b == nil {
		matches.fill(math.MaxUint64)
		return matches.list(rows), nil
	}
	for _, i := range b.columns {
		f := b.schema.Field(i)
		if i >= len(columns) || columns[i] == nil || columns[i].Len() != rows || !arrow.TypeEqual(columns[i].DataType(), f.Type) {
			return nil, fmt.Errorf("filter: column %q is not %d rows of type %s", f.Name, rows, f.Type)
		}
	}
	if rows > 0 {
		if err := b.root.match(columns, matches); err != nil {
			return nil, err
		}
	}
	return matches.list(rows), nil
}

// match overwrites out.
func (n *node) match(columns []arrow.Array, out rowSet) error {
	if n.isJunction() {
		return n.matchJunction(columns, out)
	}
	levels := []arrow.Array{columns[n.path[0]]}
	for i, field := range n.path[1:] {
		levels = append(levels, levels[i].(*array.Struct).Field(field))
	}
	if n.op == opNull {
		out.fill(math.MaxUint64)
	} else {
		clear(out)
		if err := n.test(levels[len(levels)-1], out); err != nil {
			return err
		}
		if n.negated {
			out.invert()
		}
	}
	for _, level := range levels {
		out.dropNulls(level)
	}
	if n.op == opNull && !n.negated {
		out.invert()
	}
	return nil
}

func (n *node) matchJunction(columns []arrow.Array, out rowSet) error {
	var undecided uint64
	if n.op == opAnd {
		undecided = math.MaxUint64
	}
	out.fill(undecided)
	part := make(rowSet, len(out))
	for _, operand := range n.operands {
		if err := operand.match(columns, part); err != nil {
			return err
		}
		for i, word := range part {
			if n.op == opAnd {
				out[i] &= word
			} else {
				out[i] |= word
			}
		}
		if !slices.ContainsFunc(out, func(word uint64) bool { return word != ^undecided }) {
			break
		}
	}
	return nil
}
