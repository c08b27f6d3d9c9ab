package model

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarn-table/tarn/table"
)

// input is one batch of a write.
type input struct {
	columns columns
	rows    []record
	// has lists each row's columns, and is nil for a delete.
	has [][]int
	// mixed adds table.OpColumn, and sparse the columns that mark lacking values.
	mixed, sparse bool
}

func (in input) batch() arrow.RecordBatch {
	fields, arrays := in.columns.fields(), in.columns.arrays(in.rows)
	add := func(name string, t arrow.DataType, value func(has []int) any) {
		rows := make([]record, len(in.rows))
		for i, has := range in.has {
			rows[i] = record{value(has)}
		}
		extra := columns{{name: name, flat: t}}
		fields, arrays = append(fields, extra.fields()...), append(arrays, extra.arrays(rows)...)
	}
	if in.mixed {
		add(table.OpColumn, arrow.BinaryTypes.String, func(has []int) any {
			if has == nil {
				return "delete"
			}
			return "upsert"
		})
	}
	for i := 0; in.sparse && i < len(in.columns); i++ {
		c := in.columns[i]
		add(table.AbsentPrefix+c.name, arrow.FixedWidthTypes.Boolean, func(has []int) any { return has != nil && !slices.Contains(has, c.id) })
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), arrays, int64(len(in.rows)))
}

func (in input) String() string {
	const most = 40
	var text strings.Builder
	for i, row := range in.rows[:min(len(in.rows), most)] {
		verb, shown := "delete", in.columns
		if has := in.has[i]; has != nil {
			verb, shown = "put", slices.DeleteFunc(slices.Clone(shown), func(c column) bool { return !slices.Contains(has, c.id) })
		}
		fmt.Fprintf(&text, "\n    %s %s", verb, shown.format(row))
	}
	fmt.Fprintf(&text, "\n    (a batch of %d)", len(in.rows))
	return text.String()
}

// subset returns some of the given columns that make a valid put.
func (g *Generator) subset(m *Model, of, needed []int) []int {
	has := slices.DeleteFunc(slices.Clone(of), func(id int) bool { return g.chance(2) && !slices.Contains(needed, id) })
	if only := g.rand.IntN(len(m.groups) + 1); len(m.groups) > 1 && only < len(m.groups) {
		has = slices.DeleteFunc(has, func(id int) bool { return m.groupOf(id) != only && !slices.Contains(needed, id) })
	}
	for i, group := range m.groups {
		if group.order != 0 && m.carries(has, i) && !slices.Contains(has, group.order) {
			has = append(has, group.order)
		}
	}
	return has
}

// input returns a batch whose rows have the non-empty fixed values for their partition.
func (g *Generator) input(m *Model, fixed record, deleting, replace bool) input {
	in := input{mixed: !deleting && g.chance(3), sparse: !deleting && g.chance(6)}
	identity, order := m.identity(), m.groups[0].order
	var all, needed []int
	for _, c := range m.columns {
		if all = append(all, c.id); slices.Contains(identity, c.id) || fixed != nil && m.partitions(c.id) {
			needed = append(needed, c.id)
		}
	}
	if deleting {
		if all = identity; order != 0 && !g.chance(4) && !slices.Contains(all, order) {
			all = append(all, order)
		}
	} else if g.chance(3) {
		all = g.subset(m, all, needed)
	}
	g.rand.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	in.columns = m.pick(all)
	// A narrow range of keys leaves most pages and groups alone.
	span := oneOf(g, g.Keys, g.Keys, g.Keys/8+1)
	first := g.rand.IntN(g.Keys - span + 1)
	for range 1 + g.rand.IntN(oneOf(g, g.Rows, g.Rows, min(g.Rows, 4))) {
		has, row := all, make(record, slices.Max(all)+1)
		if in.sparse {
			has = g.subset(m, all, needed)
		}
		deletes := deleting || in.mixed && g.chance(3)
		for _, c := range in.columns {
			switch {
			case !slices.Contains(has, c.id):
			case fixed != nil && m.partitions(c.id):
				row[c.id] = fixed.at(c.id)
			case slices.Contains(m.key, c.id) && c.domain == g.Keys:
				row[c.id] = c.nth(first + g.rand.IntN(span))
			case c.domain > 0:
				row[c.id] = g.part(m, c)
			case deletes && (c.id == order && g.chance(4) || c.id != order && replace):
			case m.orders(c.id):
				row[c.id] = g.ordering(c)
			default:
				row[c.id] = g.value(c)
			}
		}
		if deletes {
			has = nil
		}
		in.rows, in.has = append(in.rows, row), append(in.has, has)
	}
	return in
}

func (m *Model) partitions(id int) bool {
	return slices.ContainsFunc(m.partition, func(l level) bool { return l.column == id })
}

func (m *Model) orders(id int) bool { return m.groups[m.groupOf(id)].order == id }

// Input is the batches of one write, for a test that applies them in its own way.
type Input struct {
	Batches                 []arrow.RecordBatch
	Delete, Replace, Evolve bool
	// Op is the same write, for a History.
	Op *Op
}

// Input returns an upsert or a delete. With evolve it adds a column.
func (g *Generator) Input(m *Model, evolve bool) Input {
	w := g.write(m, nil, evolve)
	in := w.input()
	in.Op = transaction([]step{w.step}, nil)
	return in
}

// write is a step whose batches can be had apart.
type write struct {
	step
	input func() Input
}

// overwriting is the partitions that a write replaces, and values inside them.
type overwriting struct {
	where  *predicate
	inside record
}

func (g *Generator) write(m *Model, over *overwriting, evolve bool) write {
	g.clock++
	opts := &table.WriteOptions{Replace: g.chance(12), Evolve: evolve}
	deleting, verb := over == nil && !evolve && g.chance(6), "upsert"
	var fixed record
	if over != nil {
		fixed, verb = over.inside, fmt.Sprint("overwrite ", over.where)
	} else if deleting {
		verb = "delete"
	}
	shape := *m
	if evolve {
		_, grow := g.addition(m)
		grow(&shape)
	}
	var inputs []input
	for range oneOf(g, 1, 1, 1, 2, 3) {
		inputs = append(inputs, g.input(&shape, fixed, deleting, opts.Replace))
	}
	if evolve {
		// An empty batch with every column adds the new one, whichever the others have.
		inputs = append(inputs, input{columns: shape.columns})
	}
	input := func() Input {
		made := Input{Delete: deleting, Replace: opts.Replace, Evolve: evolve}
		for _, in := range inputs {
			made.Batches = append(made.Batches, in.batch())
		}
		return made
	}
	return write{input: input, step: step{
		text: fmt.Sprintf("%s replace=%t evolve=%t %v", verb, opts.Replace, evolve, inputs),
		stage: func(ctx context.Context, tx *table.Tx) error {
			batches := input().Batches
			if over != nil {
				return tx.Overwrite(ctx, over.where.filter(), table.Batches(batches...), opts)
			} else if deleting {
				return tx.Delete(ctx, table.Batches(batches...), opts)
			}
			return tx.Upsert(ctx, table.Batches(batches...), opts)
		},
		apply: func(m *Model) {
			if over != nil {
				m.drop(over.where)
			}
			for _, in := range inputs {
				if evolve { // besides the new column, any that a restore has taken meanwhile
					m.columns = m.columns.union(in.columns)
				}
				for i, row := range in.rows {
					if in.has[i] == nil {
						m.delete(row, opts.Replace)
					} else {
						m.put(row, in.has[i], opts.Replace)
					}
				}
			}
		},
	}}
}

func (g *Generator) overwrite(m *Model) step {
	var over overwriting
	if !g.chance(4) {
		over.where, over.inside = g.partitions(m)
	}
	return g.write(m, &over, false).step
}

// drop removes partitions, or everything for nil. A tombstone has a partition
// only if its key decides that.
func (m *Model) drop(where *predicate) {
	movable := m.movable()
	for key, s := range m.rows {
		if where == nil || where.matches(s.row) && (!s.dead || !movable) {
			delete(m.rows, key)
		}
	}
}

func drop(where *predicate) step {
	return step{fmt.Sprint("drop ", where), func(ctx context.Context, tx *table.Tx) error {
		if where == nil {
			return tx.Truncate(ctx)
		}
		return tx.DropPartitions(ctx, where.filter())
	}, func(m *Model) { m.drop(where) }}
}

func deleteWhere(where *predicate) step {
	return step{
		fmt.Sprint("delete where ", where),
		func(ctx context.Context, tx *table.Tx) error { return tx.DeleteWhere(ctx, where.filter()) },
		func(m *Model) {
			for key := range m.live(where) {
				delete(m.rows, key)
			}
		},
	}
}

func (g *Generator) update(m *Model) step {
	where, identity := g.predicate(m, 2), m.identity()
	settable := slices.DeleteFunc(slices.Clone(m.columns), func(c column) bool { return slices.Contains(identity, c.id) })
	if len(settable) == 0 {
		return deleteWhere(where)
	}
	c := oneOf(g, settable...)
	var value any
	if m.orders(c.id) {
		value = g.ordering(c)
	} else if c.flat != nil {
		value = g.value(c)
	}
	return step{
		fmt.Sprintf("set %s=%s where %v", c.name, c.format(value), where),
		func(ctx context.Context, tx *table.Tx) error {
			return tx.UpdateWhere(ctx, where.filter(), map[string]any{c.name: c.literal(value)})
		},
		func(m *Model) {
			for key, row := range m.live(where) {
				m.rows[key] = stored{row: slices.Clone(row).set(c.id, value)}
			}
		},
	}
}

func (g *Generator) purge(m *Model) step {
	c := m.columns.byID(m.groups[0].order)
	below := g.ordering(c)
	return step{
		"purge below " + c.format(below),
		func(ctx context.Context, tx *table.Tx) error { return tx.Purge(ctx, c.literal(below)) },
		func(m *Model) {
			for key, s := range m.rows {
				if s.dead && compare(s.row.at(c.id), below) < 0 {
					delete(m.rows, key)
				}
			}
		},
	}
}
