// Package model says what a table must hold, in the plainest way: a map from key
// to row, changed one operation at a time. It shares no logic with the engine,
// and reaches it only through package table.
//
// A [Generator] makes a table's [Model] and random operations. Run each [Op] on
// a table, note the commit that it became in a [History], and compare any
// snapshot with the history's model of that number:
//
//	g := model.NewGenerator(seed)
//	h := model.NewHistory(g.Table())
//	t, err := table.Create(ctx, location, h.Latest().Spec(), model.WithIndex(nil))
//	op := g.Op(h.Latest())
//	commit, err := op.Run(ctx, t)
//	h.Record(commit, op)
//	err = h.Check(ctx, snapshot)
package model

import (
	"maps"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/table"
)

// Model is a table as one commit left it. It is immutable once a History has it.
type Model struct {
	// spec has the settings that name no column.
	spec    table.Spec
	columns columns
	key     []int
	// groups holds the main column group first, which lists no members.
	groups    []columnGroup
	partition []level
	rows      map[string]stored
	sources   map[string]table.Source
}

type columnGroup struct {
	order   int // 0 for none
	members []int
}

type level struct {
	column int
	unit   table.TimeUnit
}

// stored is a row, or a tombstone with its key and ordering values.
type stored struct {
	row  record
	dead bool
}

func (m *Model) clone() *Model {
	next := *m
	next.rows, next.sources = maps.Clone(m.rows), maps.Clone(m.sources)
	return &next
}

// Spec returns the definition of a table that starts out like an empty model.
// Callers may change what decides no answer, such as GroupBytes, Type and Retain.
func (m *Model) Spec() table.Spec {
	s := m.spec
	s.Schema, s.Key, s.PartitionBy = arrow.NewSchema(m.columns.fields(), nil), m.pick(m.key).names(), m.partitioning(m.partition)
	if order := m.groups[0].order; order != 0 {
		s.OrderBy = m.columns.byID(order).name
	}
	for _, g := range m.groups[1:] {
		s.ColumnGroups = append(s.ColumnGroups, table.ColumnGroup{OrderBy: m.columns.byID(g.order).name, Columns: m.pick(g.members).names()})
	}
	return s
}

func (m *Model) partitioning(levels []level) (by []table.Partitioning) {
	for _, l := range levels {
		by = append(by, table.Partitioning{Column: m.columns.byID(l.column).name, Unit: l.unit})
	}
	return by
}

// pick returns those of the columns that exist.
func (m *Model) pick(ids []int) (picked columns) {
	for _, id := range ids {
		if at := m.columns.index(id); at >= 0 {
			picked = append(picked, m.columns[at])
		}
	}
	return picked
}

// Len returns the number of live rows.
func (m *Model) Len() int { return len(m.live(nil)) }

// Batch returns the live rows, in no order.
func (m *Model) Batch() arrow.RecordBatch {
	return m.columns.batch(slices.Collect(maps.Values(m.live(nil))))
}

func (m *Model) live(where *predicate) map[string]record {
	rows := make(map[string]record, len(m.rows))
	for key, s := range m.rows {
		if !s.dead && where.matches(s.row) {
			rows[key] = s.row
		}
	}
	return rows
}

func (m *Model) scoped() bool { return m.spec.KeyScope == table.PartitionScope }

// identity lists the columns that make a key.
func (m *Model) identity() []int {
	ids := slices.Clone(m.key)
	for _, l := range m.partition {
		if m.scoped() && !slices.Contains(ids, l.column) {
			ids = append(ids, l.column)
		}
	}
	return ids
}

// movable reports whether a key can change its partition.
func (m *Model) movable() bool {
	return !m.scoped() && slices.ContainsFunc(m.partition, func(l level) bool { return !slices.Contains(m.key, l.column) })
}

func (m *Model) keyOf(row record) string {
	key := make([]byte, 0, 64)
	add := func(value any) {
		switch v := value.(type) {
		case bool:
			key = strconv.AppendBool(key, v)
		case int64:
			key = strconv.AppendInt(key, v, 10)
		case string:
			key = append(append(strconv.AppendInt(key, int64(len(v)), 10), ':'), v...)
		}
		key = append(key, ',')
	}
	for _, id := range m.key {
		add(row.at(id))
	}
	for i := 0; m.scoped() && i < len(m.partition); i++ {
		l := m.partition[i]
		value := row.at(l.column)
		if value != nil && l.unit != "" {
			value, _ = m.columns.byID(l.column).period(value.(int64), l.unit)
		}
		add(value)
	}
	return string(key)
}

func (m *Model) groupOf(id int) int {
	return max(0, slices.IndexFunc(m.groups, func(g columnGroup) bool { return g.order == id || slices.Contains(g.members, id) }))
}

// carries reports whether a put has any of a group's columns. Every put has the
// key's, so those count only as an ordering column.
func (m *Model) carries(has []int, group int) bool {
	identity := m.identity()
	return len(m.groups) == 1 || slices.ContainsFunc(has, func(id int) bool {
		return m.groupOf(id) == group && (id == m.groups[group].order || !slices.Contains(identity, id))
	})
}

func (m *Model) beats(row, old record, group int) bool {
	order := m.groups[group].order
	return order == 0 || compare(row.at(order), old.at(order)) >= 0
}

// put applies a row that has the given columns.
func (m *Model) put(row record, has []int, replace bool) {
	key := m.keyOf(row)
	old, exists := m.rows[key]
	if !exists || replace {
		m.rows[key] = stored{row: slices.Clone(row)} // a write that is sent twice wins twice
		return
	}
	wins := make([]bool, len(m.groups))
	for group := range wins {
		wins[group] = m.carries(has, group) && m.beats(row, old.row, group)
	}
	if old.dead && !wins[0] || !slices.Contains(wins, true) {
		return
	}
	merged := slices.Clone(old.row)
	for _, id := range has {
		if wins[m.groupOf(id)] {
			merged = merged.set(id, row.at(id))
		}
	}
	m.rows[key] = stored{row: merged}
}

func (m *Model) delete(row record, replace bool) {
	key, order := m.keyOf(row), m.groups[0].order
	if order == 0 || row.at(order) == nil {
		delete(m.rows, key)
		return
	}
	old := m.rows[key].row
	if replace {
		old = nil
	} else if !m.beats(row, old, 0) {
		return
	}
	var tombstone record
	for _, id := range append(m.identity(), order) {
		tombstone = tombstone.set(id, row.at(id))
	}
	for _, g := range m.groups[1:] {
		tombstone = tombstone.set(g.order, old.at(g.order))
	}
	m.rows[key] = stored{tombstone, true}
}
