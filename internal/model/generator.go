package model

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/table"
)

// Generator makes a table's definition and operations on it from a seed. It is
// not safe for concurrent use. Its fields may be changed between calls.
type Generator struct {
	// Keys is about how many distinct keys a table has, and Rows the most in one write.
	Keys, Rows int
	// Flat leaves out lists, maps and structs.
	Flat bool
	// NoAlter and NoEvolve leave out Tx.Alter and WriteOptions.Evolve. Set one of
	// them for operations that race: a column that one takes from the table, the
	// other may add again.
	NoAlter, NoEvolve bool
	// ReuseNames lets a new column take the name of a dropped one. An operation that
	// was made before the drop must then not run after it.
	ReuseNames bool
	// NoProgress leaves out offsets and watermarks, so that no write is skipped.
	NoProgress bool
	// NoRelayout leaves out the services that change the partitioning or the index.
	NoRelayout bool

	rand   *rand.Rand
	lastID int
	// clock counts writes.
	clock   int
	dropped []string
}

// NewGenerator returns a generator of small tables.
func NewGenerator(seed uint64) *Generator {
	g := &Generator{rand: rand.New(rand.NewPCG(seed, 0x7a726e))}
	g.Keys = oneOf(g, 4, 12, 40, 150)
	g.Rows = max(6, g.Keys/2)
	return g
}

// chance is true once in n times.
func (g *Generator) chance(n int) bool { return g.rand.IntN(n) == 0 }

func oneOf[T any](g *Generator, choices ...T) T { return choices[g.rand.IntN(len(choices))] }

func (g *Generator) flat(prefix string, t arrow.DataType, domain int) column {
	g.lastID++
	return column{id: g.lastID, name: fmt.Sprint(prefix, g.lastID), flat: t, domain: domain}
}

func (g *Generator) column(depth int) column {
	c := g.flat("c", oneOf(g, flatTypes...), 0)
	if g.Flat || depth == 0 || !g.chance(3) {
		return c
	}
	c.flat, c.kind, c.children = nil, oneOf(g, arrow.STRUCT, arrow.STRUCT, arrow.LIST, arrow.MAP), columns{g.column(depth - 1)}
	switch c.kind {
	case arrow.LIST:
		c.children[0].name = "element"
	case arrow.MAP:
		c.children[0].name = "value"
		c.children = slices.Insert(c.children, 0, g.flat("key", arrow.BinaryTypes.String, 0))
	default:
		c.children = append(c.children, g.column(depth-1))
	}
	return c
}

// Table returns the model of a new, empty table of any kind.
func (g *Generator) Table() *Model {
	m := &Model{rows: map[string]stored{}, sources: map[string]table.Source{}, groups: make([]columnGroup, 1)}
	add := func(c column) int {
		m.columns = slices.Insert(m.columns, g.rand.IntN(len(m.columns)+1), c)
		return c.id
	}
	m.key = []int{add(g.flat("k", oneOf(g, wideTypes...), g.Keys))}
	if g.chance(3) {
		m.key = slices.Insert(m.key, g.rand.IntN(2), add(g.flat("k", oneOf(g, exactTypes...), 2)))
	}
	ordering := func() int {
		return add(g.flat("o", oneOf[arrow.DataType](g, primitive.Int32, primitive.Int64, primitive.Float32, timeTypes[2], arrow.BinaryTypes.String), 0))
	}
	for range 1 + g.rand.IntN(3) {
		add(g.column(2))
	}
	for range oneOf(g, 0, 0, 0, 1, 2) {
		m.groups = append(m.groups, columnGroup{ordering(), []int{add(g.column(1)), add(g.column(0))}})
	}
	add(g.flat("p", oneOf(g, exactTypes...), 2+g.rand.IntN(3)))
	at := add(g.flat("p", oneOf(g, timeTypes...), 2+g.rand.IntN(4)))
	// The ordering column may also partition rows, or be part of the key.
	if n := g.rand.IntN(16); n < 3 {
		m.groups[0].order = oneOf(g, at, at, at, m.key[0])
	} else if n < 13 {
		m.groups[0].order = ordering()
	}
	m.partition = g.levels(m)

	m.spec = table.Spec{
		Index:      oneOf(g, table.RecordIndex, table.RecordIndex, table.BloomIndex, table.BucketIndex, OutsideIndex),
		Type:       oneOf(g, table.MergeOnRead, table.MergeOnRead, table.CopyOnWrite),
		GroupBytes: int64(g.Keys) * oneOf[int64](g, 10, 40, 200, 5000),
	}
	if len(m.partition) > 0 && (g.chance(3) || m.spec.Index == table.BucketIndex && m.movable()) {
		m.spec.KeyScope = table.PartitionScope
	}
	if m.spec.Index == table.BucketIndex {
		m.spec.Buckets = oneOf(g, 0, 1, 2, 5)
		if g.chance(3) {
			m.spec.BucketRules = []table.BucketRule{{Pattern: "*1*", Buckets: 3}}
		}
	}
	if !g.NoProgress && g.chance(3) {
		m.spec.Sources, m.sources["a"] = []string{"a"}, table.Source{Offset: table.Null[int64]()}
	}
	return m
}

// levels partitions by columns with few values.
func (g *Generator) levels(m *Model) (levels []level) {
	few := slices.DeleteFunc(slices.Clone(m.columns), func(c column) bool { return c.domain == 0 || c.domain > 5 })
	for _, i := range g.rand.Perm(len(few))[:min(len(few), oneOf(g, 0, 0, 1, 1, 1, 2))] {
		l := level{column: few[i].id}
		if few[i].isTime() {
			l.unit = oneOf(g, "", table.Year, table.Month, table.Day, table.Day, table.Hour)
		}
		if l.unit == table.Hour && few[i].flat.ID() == arrow.DATE32 {
			l.unit = table.Day
		}
		levels = append(levels, l)
	}
	return levels
}

// Op returns a [Generator.Change] or, one time in three, a [Generator.Service].
func (g *Generator) Op(m *Model) *Op {
	if g.chance(3) {
		return g.Service(m)
	}
	return g.Change(m)
}

// Write returns a transaction of one upsert or delete.
func (g *Generator) Write(m *Model) *Op {
	return transaction([]step{g.write(m, nil, false).step}, nil)
}

// Change returns a transaction of one or more steps of any kind.
func (g *Generator) Change(m *Model) *Op {
	// Later steps need the columns that earlier ones leave, but not their rows.
	shape := *m
	var steps []step
	for range oneOf(g, 1, 1, 1, 1, 1, 2, 2, 4) {
		s := g.step(&shape)
		shape.rows = map[string]stored{}
		s.apply(&shape)
		steps = append(steps, s)
	}
	if g.NoProgress || !g.chance(5) {
		return transaction(steps, nil)
	}
	reports := g.reports(m)
	if len(reports) > 0 && g.chance(4) {
		steps = nil
	}
	return transaction(steps, reports)
}

func (g *Generator) step(m *Model) step {
	switch n := g.rand.IntN(100); {
	case n < 6:
		return g.update(m)
	case n < 10:
		return deleteWhere(g.predicate(m, 2))
	case n < 14 && m.groups[0].order != 0:
		return g.purge(m)
	case n == 14:
		return drop(nil)
	case n > 14 && n < 19 && len(m.partition) > 0:
		where, _ := g.partitions(m)
		return drop(where)
	case n >= 19 && n < 22:
		return g.overwrite(m)
	case n >= 22 && n < 32 && !g.NoAlter:
		return g.alter(m)
	}
	return g.write(m, nil, !g.NoEvolve && g.chance(20)).step
}
