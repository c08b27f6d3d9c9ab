package filter

import (
	"encoding/json"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/internal/failure"
	"github.com/tarn-table/tarn/internal/schema"
)

// storedNode is a node in JSON. It names a field by the ids on the way to it.
// It also names the type, since values were fitted to that one and to no wider.
type storedNode struct {
	Op       operator      `json:"op"`
	Operands []storedNode  `json:"operands,omitempty"`
	Field    []int         `json:"field,omitempty"`
	Type     string        `json:"type,omitempty"`
	Not      bool          `json:"not,omitempty"`
	Values   []schema.Text `json:"values,omitempty"`
}

// MarshalJSON implements json.Marshaler.
func (b *Bound) MarshalJSON() ([]byte, error) {
	if b == nil {
		return []byte("null"), nil
	}
	stored, err := b.root.store(b.schema)
	if err != nil {
		return nil, err
	}
	return json.Marshal(stored)
}

func (n *node) store(s *schema.Schema) (storedNode, error) {
	stored := storedNode{Op: n.op, Not: n.negated}
	for _, operand := range n.operands {
		part, err := operand.store(s)
		if err != nil {
			return stored, err
		}
		stored.Operands = append(stored.Operands, part)
	}
	if n.isJunction() {
		return stored, nil
	}
	f := s.Field(n.path[0])
	stored.Field = []int{schema.FieldID(f)}
	for _, i := range n.path[1:] {
		f = f.Type.(*arrow.StructType).Field(i)
		stored.Field = append(stored.Field, schema.FieldID(f))
	}
	if n.op == opNull {
		return stored, nil
	}
	stored.Type = schema.FormatType(f.Type)
	values, err := decode(n.valueField().Type, n.values)
	if err != nil {
		return stored, err
	}
	for i := range values.Len() {
		stored.Values = append(stored.Values, schema.Text(schema.FormatValue(values, i)))
	}
	return stored, nil
}

// Unmarshal reads what MarshalJSON wrote. The fields that it tests may have
// been renamed or moved since, but must have the same types.
func Unmarshal(data []byte, s *schema.Schema) (*Bound, error) {
	var stored *storedNode
	if err := json.Unmarshal(data, &stored); err != nil {
		return nil, failure.Inputf("", "the stored filter is malformed: %v", err)
	}
	if stored == nil {
		return nil, nil
	}
	budget := maxConditions + 1
	root, err := stored.load(s, 0, &budget)
	if err != nil {
		return nil, err
	}
	return newBound(root, s), nil
}

func (stored *storedNode) load(s *schema.Schema, depth int, budget *int) (*node, error) {
	if *budget--; *budget < 0 || depth > maxDepth {
		return nil, errTooLarge()
	}
	if !stored.wellFormed() {
		return nil, failure.Inputf("", "the stored filter has a malformed %.20q condition", stored.Op)
	}
	if n := (&node{op: stored.Op}); n.isJunction() {
		for i := range stored.Operands {
			operand, err := stored.Operands[i].load(s, depth+1, budget)
			if err != nil {
				return nil, err
			}
			n.operands = append(n.operands, operand)
		}
		return n, nil
	}
	t, ok := findByIDs(s, stored.Field)
	if !ok {
		return nil, failure.Inputf("", "the stored filter tests a field that the table lacks")
	}
	if have := schema.FormatType(t.field.Type); stored.Op != opNull && have != stored.Type {
		return nil, failure.Inputf(t.field.Name, "the stored filter is for type %.40q, and the column is %s", stored.Type, have)
	}
	values := make([]any, len(stored.Values))
	for i, text := range stored.Values {
		values[i] = text
	}
	return bindTest(t, stored.Op, values, stored.Not)
}

func (stored *storedNode) wellFormed() bool {
	isTest := len(stored.Field) > 0 && len(stored.Operands) == 0
	switch stored.Op {
	case opAnd, opOr:
		return len(stored.Field) == 0 && len(stored.Values) == 0 && !stored.Not
	case opIn:
		return isTest
	case opNull:
		return isTest && len(stored.Values) == 0
	case opLt, opLe, opGt, opGe, opPrefix:
		return isTest && len(stored.Values) == 1
	}
	return false
}

func findByIDs(s *schema.Schema, ids []int) (t target, ok bool) {
	i := s.IndexOfID(ids[0])
	if i < 0 {
		return t, false
	}
	t = target{[]int{i}, s.Field(i)}
	for _, id := range ids[1:] {
		inner, ok := t.field.Type.(*arrow.StructType)
		if !ok {
			return t, false
		}
		if i = slices.IndexFunc(inner.Fields(), func(f arrow.Field) bool { return schema.FieldID(f) == id }); i < 0 {
			return t, false
		}
		name := t.field.Name + "." + inner.Field(i).Name
		t = target{append(t.path, i), inner.Field(i)}
		t.field.Name = name
	}
	return t, true
}
