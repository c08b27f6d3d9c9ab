package model

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tarn-table/tarn/table"
)

// predicate is a filter that the model can work out by itself. Nil matches all.
type predicate struct {
	verb string
	// path leads through structs to a flat column.
	path     columns
	values   []any
	operands []*predicate
}

// truth is SQL's, in an order that makes "and" the least and "or" the greatest.
type truth int

const (
	no truth = iota
	unknown
	yes
)

func truthOf(b bool) truth {
	if b {
		return yes
	}
	return no
}

var comparisons = map[string]struct {
	filter func(string, any) table.Filter
	signs  []int
}{
	"=": {table.Eq, []int{0}}, "!=": {table.Ne, []int{-1, 1}},
	"<": {table.Lt, []int{-1}}, "<=": {table.Le, []int{-1, 0}},
	">": {table.Gt, []int{1}}, ">=": {table.Ge, []int{0, 1}},
}

func (p *predicate) matches(row record) bool { return p == nil || p.judge(row) == yes }

func (p *predicate) judge(row record) truth {
	switch p.verb {
	case "not":
		return yes - p.operands[0].judge(row)
	case "and":
		return min(p.operands[0].judge(row), p.operands[1].judge(row))
	case "or":
		return max(p.operands[0].judge(row), p.operands[1].judge(row))
	}
	var value any = row
	for _, c := range p.path {
		parent, _ := value.(record)
		value = parent.at(c.id)
	}
	f, _ := value.(float64)
	switch {
	case p.verb == "null":
		return truthOf(value == nil)
	case value == nil:
		return unknown
	case math.IsNaN(f):
		return truthOf(p.verb == "!=")
	case p.verb == "prefix":
		return truthOf(strings.HasPrefix(value.(string), p.values[0].(string)))
	case p.verb == "in":
		return truthOf(slices.ContainsFunc(p.values, func(v any) bool { return compare(value, v) == 0 }))
	}
	return truthOf(slices.Contains(comparisons[p.verb].signs, compare(value, p.values[0])))
}

func (p *predicate) filter() table.Filter {
	if p == nil {
		return table.Filter{}
	}
	name := strings.Join(p.path.names(), ".")
	var values []any
	for _, v := range p.values {
		values = append(values, p.path[len(p.path)-1].literal(v))
	}
	switch p.verb {
	case "not":
		return table.Not(p.operands[0].filter())
	case "and":
		return table.And(p.operands[0].filter(), p.operands[1].filter())
	case "or":
		return table.Or(p.operands[0].filter(), p.operands[1].filter())
	case "null":
		return table.IsNull(name)
	case "prefix":
		return table.HasPrefix(name, p.values[0].(string))
	case "in":
		return table.In(name, values...)
	}
	return comparisons[p.verb].filter(name, values[0])
}

func (p *predicate) String() string {
	if p == nil {
		return "all"
	}
	if p.operands != nil {
		return fmt.Sprint(p.verb, p.operands)
	}
	return fmt.Sprintf("(%s %s %s)", strings.Join(p.path.names(), "."), p.verb, column{children: columns{{}}}.format(list(p.values)))
}

func both(a, b *predicate) *predicate {
	if a == nil {
		return b
	}
	return &predicate{verb: "and", operands: []*predicate{a, b}}
}

func compared(c column, verb string, value any) *predicate {
	if value == nil {
		return &predicate{verb: "null", path: columns{c}}
	}
	return &predicate{verb: verb, path: columns{c}, values: []any{value}}
}

// predicate returns a random filter. Some name whole keys, which the index can answer.
func (g *Generator) predicate(m *Model, depth int) (p *predicate) {
	switch {
	case depth > 0 && g.chance(8):
		row := g.key(m)
		for _, c := range m.pick(m.identity()) {
			p = both(p, compared(c, "=", row.at(c.id)))
		}
		return p
	case depth > 0 && g.chance(8):
		return &predicate{verb: "not", operands: []*predicate{g.predicate(m, depth-1)}}
	case depth > 0 && g.chance(3):
		return &predicate{verb: oneOf(g, "and", "or"), operands: []*predicate{g.predicate(m, depth-1), g.predicate(m, depth-1)}}
	}
	p = &predicate{verb: oneOf(g, "=", "!=", "<", "<=", ">", ">=", "in", "null", "prefix"), path: columns{oneOf(g, m.columns...)}}
	c := p.path[0]
	for c.isStruct() {
		c = oneOf(g, c.children...)
		p.path = append(p.path, c)
	}
	if c.flat == nil {
		return g.predicate(m, depth)
	}
	for len(p.values) == 0 && p.verb != "null" || p.verb == "in" && !g.chance(3) {
		p.values = append(p.values, c.nth(g.rand.IntN(g.domain(c))))
	}
	if p.verb == "prefix" && c.isText() {
		text := p.values[0].(string)
		p.values[0] = strings.ToValidUTF8(text[:max(0, len(text)-g.rand.IntN(3))], "")
	} else if p.verb == "prefix" {
		p.verb = "="
	}
	return p
}

// partitions returns a filter that takes whole partitions, and a row's values
// that lie in one of them.
func (g *Generator) partitions(m *Model) (p *predicate, inside record) {
	for _, l := range m.partition {
		c := m.columns.byID(l.column)
		value := g.part(m, c)
		if inside = inside.set(c.id, value); p != nil && g.chance(2) {
			continue
		}
		if l.unit == "" || value == nil {
			p = both(p, compared(c, oneOf(g, "=", "=", "<="), value))
			continue
		}
		from, to := c.period(value.(int64), l.unit)
		if p = both(p, compared(c, "<", to)); !g.chance(3) {
			p = both(p, compared(c, ">=", from))
		}
	}
	return p, inside
}
