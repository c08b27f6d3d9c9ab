package filter

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/internal/failure"
	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/internal/schema"
)

// Bound is a condition checked against a schema. It is immutable, and a nil
// one matches every row.
//
// Binding removes what would make matching and pruning subtle. Negations move
// down to the tests of single columns, so above those a row is simply matched
// or not, and "unknown" needs no third state. Each value becomes one that the
// column's type holds, with the operator adjusted to mean the same: n < 2.5
// becomes n <= 2. Values are kept as keys.Values encodes them, which is also how
// statistics hold them.
type Bound struct {
	schema  *schema.Schema
	root    *node
	columns []int
}

// node is an "and" or an "or" of operands, or else a test of one field. An
// empty "and" is true and an empty "or" is false.
type node struct {
	op       operator // never opNot, opEq or opNe
	operands []*node

	target
	// negated turns the test's answer round, but a null passes no test save opNull.
	negated bool
	// values are encoded, ascending and distinct. Only opIn has other than one.
	values []string
	test   kernel
}

func (n *node) isJunction() bool { return n.op == opAnd || n.op == opOr }

func constant(truth bool) *node {
	if truth {
		return &node{op: opAnd}
	}
	return &node{op: opOr}
}

// target is a column, or a field reached from it through structs.
type target struct {
	// path holds the column's position in the schema, then each field's in its struct.
	path []int
	// field has the dotted path as its name.
	field arrow.Field
}

// Bind checks e against a schema. It returns nil for the zero Expr.
func Bind(e Expr, s *schema.Schema) (*Bound, error) {
	if e.IsZero() {
		return nil, nil
	}
	if e.tooLarge() {
		return nil, errTooLarge()
	}
	root, err := bind(e, s, false)
	if err != nil {
		return nil, err
	}
	return newBound(root, s), nil
}

func errTooLarge() error {
	return failure.Inputf("", "a filter has at most %d conditions, nested at most %d deep", maxConditions, maxDepth)
}

func newBound(root *node, s *schema.Schema) *Bound {
	columns := root.appendColumns(nil)
	slices.Sort(columns)
	return &Bound{schema: s, root: root, columns: slices.Compact(columns)}
}

func (n *node) appendColumns(columns []int) []int {
	if !n.isJunction() {
		return append(columns, n.path[0])
	}
	for _, operand := range n.operands {
		columns = operand.appendColumns(columns)
	}
	return columns
}

// Columns returns the ascending positions of the top-level columns that Match reads.
func (b *Bound) Columns() []int {
	if b == nil {
		return nil
	}
	return slices.Clone(b.columns)
}

func bind(e Expr, s *schema.Schema, negated bool) (*node, error) {
	switch e.op {
	case "":
		return constant(!negated), nil
	case opNot:
		return bind(e.operands[0], s, !negated)
	case opAnd, opOr:
		n := constant((e.op == opAnd) != negated)
		for _, operand := range e.operands {
			bound, err := bind(operand, s, negated)
			if err != nil {
				return nil, err
			}
			n.operands = append(n.operands, bound)
		}
		return n, nil
	}
	path, field := find(s.Index, s.Field, e.column)
	if path == nil {
		return nil, failure.Inputf(e.column, "the table has no such column")
	}
	if e.op == opIn && len(e.values) == 0 {
		return constant(negated), nil // false even for a null, as in SQL
	}
	field.Name = e.column
	if e.op == opPrefix && field.Type.ID() == arrow.STRING {
		if text, ok := e.values[0].(schema.Text); ok {
			e.values = []any{string(text)} // not base64, as it would be for a binary column
		}
	}
	return bindTest(target{path, field}, e.op, e.values, negated)
}

// find resolves a dotted name among some fields. Names may hold dots themselves,
// so the longest that leads to a field wins. It returns a nil path if none does.
func find(index func(string) int, field func(int) arrow.Field, name string) ([]int, arrow.Field) {
	if i := index(name); i >= 0 {
		return []int{i}, field(i)
	}
	for dot := len(name) - 1; dot > 0; dot-- {
		if name[dot] != '.' {
			continue
		}
		i := index(name[:dot])
		if i < 0 {
			continue
		}
		if inner, ok := field(i).Type.(*arrow.StructType); ok {
			if path, found := find(fieldIndex(inner), inner.Field, name[dot+1:]); path != nil {
				return append([]int{i}, path...), found
			}
		}
	}
	return nil, arrow.Field{}
}

func fieldIndex(t *arrow.StructType) func(string) int {
	return func(name string) int {
		if i, ok := t.FieldIdx(name); ok {
			return i
		}
		return -1
	}
}

func bindTest(t target, op operator, values []any, negated bool) (*node, error) {
	n := &node{op: op, target: t, negated: negated}
	switch id := t.field.Type.ID(); {
	case op == opNull:
		return n, nil
	case arrow.IsNested(id):
		return nil, failure.Inputf(t.field.Name, "a value of type %s can only be tested for null", schema.FormatType(t.field.Type))
	case op == opPrefix && id != arrow.STRING && id != arrow.BINARY && id != arrow.FIXED_SIZE_BINARY:
		return nil, failure.Inputf(t.field.Name, "only a string or binary value has a prefix, and this is %s", schema.FormatType(t.field.Type))
	case op == opEq:
		n.op = opIn
	case op == opNe:
		n.op, n.negated = opIn, !negated
	}
	hasNull, err := n.setValues(values)
	if err != nil {
		return nil, err
	}
	// A null leaves the test unknown wherever no other value makes it true.
	if hasNull && (n.negated || len(n.values) == 0) {
		return constant(false), nil
	}
	n.test, err = newKernel(n)
	return n, err
}

// valueField is the field that the test's values are read as. A prefix may end
// inside a character, or be shorter than a fixed width.
func (n *node) valueField() arrow.Field {
	if n.op == opPrefix {
		return arrow.Field{Name: n.field.Name, Type: arrow.BinaryTypes.Binary}
	}
	return n.field
}

func (n *node) setValues(values []any) (hasNull bool, err error) {
	neighbours, sides, err := schema.Neighbours(values, n.valueField())
	if err != nil {
		return false, err
	}
	encoded, err := keys.Values(neighbours)
	if err != nil {
		return false, err
	}
	for i, side := range sides {
		switch {
		case neighbours.IsNull(i):
			hasNull = true
		case side == schema.Unordered:
			n.op = opIn // of no values, as nothing equals NaN or lies to either side
		case side == schema.Exact || n.op != opIn:
			n.op = adjusted(n.op, side)
			n.values = append(n.values, string(encoded.At(i)))
		}
	}
	slices.Sort(n.values)
	n.values = slices.Compact(n.values)
	return hasNull, nil
}

// adjusted returns the operator that means with a neighbour what op means with the value.
func adjusted(op operator, side schema.Side) operator {
	switch less := op == opLt || op == opLe; {
	case side == schema.Above && less:
		return opLe
	case side == schema.Above:
		return opGt
	case side == schema.Below && less:
		return opLt
	case side == schema.Below:
		return opGe
	}
	return op
}

// decode turns encoded values back into an array.
func decode(t arrow.DataType, values []string) (arrow.Array, error) {
	var list keys.List
	for _, value := range values {
		list.Append([]byte(value))
	}
	return keys.FromValues(t, list)
}
