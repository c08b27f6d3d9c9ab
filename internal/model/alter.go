package model

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/table"
)

// site is a column at any depth.
type site struct {
	column
	// prefix is the dotted path up to its name.
	prefix string
	parent column
}

// sites lists a column's descendants. The root is a struct with id 0.
func (c column) sites(prefix string) (sites []site) {
	for i, child := range c.children {
		if c.kind != arrow.MAP || i > 0 {
			sites = append(append(sites, site{child, prefix, c}), child.sites(prefix+child.name+".")...)
		}
	}
	return sites
}

func (g *Generator) site(m *Model) site {
	return oneOf(g, column{kind: arrow.STRUCT, children: m.columns}.sites("")...)
}

func (g *Generator) addition(m *Model) (added site, apply func(*Model)) {
	if added = g.site(m); !added.parent.isStruct() {
		added = site{}
	}
	added.column = g.column(1)
	if g.ReuseNames && len(g.dropped) > 0 && g.chance(2) {
		// A restore may have brought the dropped one back.
		if name := oneOf(g, g.dropped...); !slices.ContainsFunc(column{children: m.columns}.sites(""), func(s site) bool { return s.name == name }) {
			added.name = name
		}
	}
	return added, func(m *Model) {
		m.columns = m.columns.edited(added.parent.id, func(cs columns) columns { return append(cs, added.column) })
	}
}

func wider(t arrow.DataType) arrow.DataType {
	switch t := t.(type) {
	case *arrow.Int8Type:
		return primitive.Int16
	case *arrow.Int16Type, *arrow.Uint16Type:
		return primitive.Int32
	case *arrow.Int32Type, *arrow.Uint32Type:
		return primitive.Int64
	case *arrow.Float32Type:
		return primitive.Float64
	case *arrow.Decimal128Type:
		return &arrow.Decimal128Type{Precision: min(t.Precision+9, 38), Scale: t.Scale}
	}
	return nil
}

func (g *Generator) alter(m *Model) step {
	altering := func(text string, change table.SchemaChange, apply func(*Model)) step {
		return step{text, func(ctx context.Context, tx *table.Tx) error { return tx.Alter(ctx, change) }, apply}
	}
	s := g.site(m)
	path := s.prefix + s.name
	edit := func(change func(siblings columns, at int) columns) func(*Model) {
		return func(m *Model) {
			m.columns = m.columns.edited(s.parent.id, func(cs columns) columns {
				if at := cs.index(s.id); at >= 0 {
					return change(cs, at)
				}
				return cs
			})
		}
	}
	switch kind, to := g.rand.IntN(6), wider(s.flat); {
	case kind < 3 && to != nil:
		return altering(fmt.Sprint("widen ", path, " to ", to), table.WidenColumn(path, to), edit(func(cs columns, at int) columns {
			cs[at].flat = to
			return cs
		}))
	case !s.parent.isStruct():
	case kind == 3:
		name := g.flat("r", nil, 0).name
		return altering(fmt.Sprint("rename ", path, " to ", name), table.RenameColumn(path, name), edit(func(cs columns, at int) columns {
			cs[at].name = name
			return cs
		}))
	case kind == 4:
		after := oneOf(g, s.parent.children...)
		if after.id == s.id {
			after = column{}
		}
		return altering(fmt.Sprintf("move %s after %q", path, after.name), table.MoveColumn(path, after.name), edit(func(cs columns, at int) columns {
			moved := cs[at]
			cs = slices.Delete(cs, at, at+1)
			return slices.Insert(cs, cs.index(after.id)+1, moved)
		}))
	case kind != 0 && s.domain == 0 && !m.orders(s.id) && len(s.parent.children) > 1:
		g.dropped = append(g.dropped, s.name)
		return altering("drop column "+path, table.DropColumn(path), edit(func(cs columns, at int) columns { return slices.Delete(cs, at, at+1) }))
	}
	s, apply := g.addition(m)
	return altering(fmt.Sprint("add ", s.prefix, describe(columns{s.column}.fields())), table.AddColumn(s.prefix+s.name, s.dataType()), apply)
}
