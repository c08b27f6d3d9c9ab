package filter

import (
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/internal/keys"
)

// MayMatch returns false only if no row within the bounds can match. It asks
// for them by a top-level column's position, never for a nested column, and
// takes a false ok to mean that nothing is known.
func (b *Bound) MayMatch(bounds func(column int) (keys.Bounds, bool)) bool {
	return b == nil || b.root.mayMatch(bounds)
}

func (n *node) mayMatch(bounds func(column int) (keys.Bounds, bool)) bool {
	if n.isJunction() {
		deciding := n.op == opOr
		for _, operand := range n.operands {
			if operand.mayMatch(bounds) == deciding {
				return deciding
			}
		}
		return !deciding
	}
	if len(n.path) > 1 || arrow.IsNested(n.field.Type.ID()) {
		return true
	}
	switch b, ok := bounds(n.path[0]); {
	case !ok:
		return true
	case n.op == opNull && !n.negated:
		return b.Nulls != 0
	case b.Nulls == b.Rows:
		return false
	case n.op == opNull || !b.Known:
		return true
	case n.negated && b.MaybeNaN && arrow.IsFloating(n.field.Type.ID()):
		return true // NaN fails every test, and so passes its negation
	default:
		some, all := n.passesWithin(string(b.Min), string(b.Max))
		if n.negated {
			return !all
		}
		return some
	}
}

// passesWithin reports whether some value from low to high may pass the test,
// before negation, and whether all are sure to.
func (n *node) passesWithin(low, high string) (some, all bool) {
	if n.op == opIn {
		i, found := slices.BinarySearch(n.values, low)
		return i < len(n.values) && n.values[i] <= high, found && low == high
	}
	switch value := n.values[0]; n.op {
	case opLt:
		return low < value, high < value
	case opLe:
		return low <= value, high <= value
	case opGt:
		return high > value, low > value
	case opGe:
		return high >= value, low >= value
	default:
		lowHas := strings.HasPrefix(low, value)
		return high >= value && (low < value || lowHas), lowHas && strings.HasPrefix(high, value)
	}
}

// Equalities returns, if the condition limits a top-level column to a finite
// set of values, that set: ascending, distinct, without null, and maybe empty.
// Every matching row has one of them; a row that has one need not match.
func (b *Bound) Equalities(column int) (values arrow.Array, ok bool) {
	if b == nil || column < 0 || column >= b.schema.Len() {
		return nil, false
	}
	encoded, ok := b.root.equalities(column)
	if !ok {
		return nil, false
	}
	values, err := decode(b.schema.Field(column).Type, encoded)
	return values, err == nil
}

func (n *node) equalities(column int) (values []string, finite bool) {
	switch n.op {
	case opAnd:
		for _, operand := range n.operands {
			if allowed, ok := operand.equalities(column); ok && !finite {
				values, finite = allowed, true
			} else if ok {
				values = slices.DeleteFunc(slices.Clone(values), func(value string) bool {
					_, found := slices.BinarySearch(allowed, value)
					return !found
				})
			}
		}
		return values, finite
	case opOr:
		for _, operand := range n.operands {
			allowed, ok := operand.equalities(column)
			if !ok {
				return nil, false
			}
			values = append(values, allowed...)
		}
		slices.Sort(values)
		return slices.Compact(values), true
	default:
		return n.values, n.op == opIn && !n.negated && len(n.path) == 1 && n.path[0] == column
	}
}
