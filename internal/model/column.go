package model

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

// record holds a row's or a struct's values by column id. It is never changed
// once built, so models share it.
//
// A value is nil, a bool, an int64 (for integers, ticks and unscaled decimals),
// a float64, a string (for all bytes), a record, or a list. A map is a list of
// keys and values in turn.
type (
	record []any
	list   []any
)

func (r record) at(id int) any {
	if id < len(r) {
		return r[id]
	}
	return nil
}

// set may change r.
func (r record) set(id int, value any) record {
	for len(r) <= id {
		r = append(r, nil)
	}
	r[id] = value
	return r
}

// column is a field at any depth. Its id is the model's own, and never reused.
type column struct {
	id   int
	name string
	// flat is nil for a list, a map or a struct, which kind then tells apart. A
	// list has one child, and a map two.
	flat     arrow.DataType
	kind     arrow.Type
	children columns
	// domain, if set, is how many distinct values the generator gives it.
	domain int
}

type columns []column

func (cs columns) index(id int) int {
	return slices.IndexFunc(cs, func(c column) bool { return c.id == id })
}

func (cs columns) byID(id int) column { return cs[cs.index(id)] }

func (cs columns) names() []string {
	names := []string{}
	for _, c := range cs {
		names = append(names, c.name)
	}
	return names
}

func (cs columns) fields() (fields []arrow.Field) {
	for _, c := range cs {
		fields = append(fields, arrow.Field{Name: c.name, Type: c.dataType(), Nullable: true})
	}
	return fields
}

func (c column) dataType() arrow.DataType {
	switch {
	case c.flat != nil:
		return c.flat
	case c.kind == arrow.LIST:
		return arrow.ListOf(c.children[0].dataType())
	case c.kind == arrow.MAP:
		return arrow.MapOf(c.children[0].dataType(), c.children[1].dataType())
	}
	return arrow.StructOf(c.children.fields()...)
}

// edited returns a copy in which change has been applied to the children of the
// column with an id, or to the columns themselves for id 0.
func (cs columns) edited(parent int, change func(columns) columns) columns {
	cs = slices.Clone(cs)
	if parent == 0 {
		return change(cs)
	}
	for i, c := range cs {
		if c.id == parent {
			cs[i].children = change(slices.Clone(c.children))
		} else {
			cs[i].children = c.children.edited(parent, change)
		}
	}
	return cs
}

// union returns the columns, followed at every depth by the others that they lack.
func (cs columns) union(others columns) columns {
	cs = slices.Clone(cs)
	for _, c := range others {
		if at := cs.index(c.id); at < 0 {
			cs = append(cs, c)
		} else {
			cs[at].children = cs[at].children.union(c.children)
		}
	}
	return cs
}

// only returns a row without the values of any other columns or fields.
func (cs columns) only(row record) record {
	kept := record{}
	for _, c := range cs {
		kept = kept.set(c.id, c.only(row.at(c.id)))
	}
	return kept
}

func (c column) only(value any) any {
	switch v := value.(type) {
	case record:
		return c.children.only(v)
	case list:
		kept := make(list, len(v))
		for i := range v {
			kept[i] = c.item(i).only(v[i])
		}
		return kept
	}
	return value
}

// item describes element i of a list or a map.
func (c column) item(i int) column { return c.children[i%len(c.children)] }

func (cs columns) equal(a, b record) bool {
	for i := range cs {
		if c := &cs[i]; !c.equal(a.at(c.id), b.at(c.id)) {
			return false
		}
	}
	return true
}

func (c *column) equal(a, b any) bool {
	switch x := a.(type) {
	case record:
		y, ok := b.(record)
		return ok && c.children.equal(x, y)
	case list:
		y, ok := b.(list)
		ok = ok && len(x) == len(y)
		for i := 0; ok && i < len(x); i++ {
			ok = c.children[i%len(c.children)].equal(x[i], y[i])
		}
		return ok
	case float64:
		y, ok := b.(float64)
		return ok && (math.Float64bits(x) == math.Float64bits(y) || math.IsNaN(x) && math.IsNaN(y))
	}
	return a == b
}

// compare orders flat values of one type, nulls first.
func compare(a, b any) int {
	rank := func(yes bool) int {
		if yes {
			return 1
		}
		return 0
	}
	if a == nil || b == nil {
		return rank(a != nil) - rank(b != nil)
	}
	switch x := a.(type) {
	case bool:
		return rank(x) - rank(b.(bool))
	case int64:
		return cmp.Compare(x, b.(int64))
	case float64:
		return cmp.Compare(x, b.(float64))
	}
	return cmp.Compare(a.(string), b.(string))
}

func (cs columns) format(row record) string {
	if row == nil {
		return "nothing"
	}
	parts := make([]string, len(cs))
	for i, c := range cs {
		parts[i] = c.name + "=" + c.format(row.at(c.id))
	}
	return "{" + strings.Join(parts, " ") + "}"
}

func (c column) format(value any) string {
	switch v := value.(type) {
	case nil:
		return "null"
	case string:
		return fmt.Sprintf("%q", strings.ReplaceAll(v, longPrefix, "~"))
	case record:
		return c.children.format(v)
	case list:
		parts := make([]string, len(v))
		for i := range v {
			parts[i] = c.item(i).format(v[i])
		}
		return "[" + strings.Join(parts, " ") + "]"
	}
	return fmt.Sprint(value)
}
