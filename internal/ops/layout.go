package ops

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/internal/schema"
	"github.com/tarn-table/tarn/timeline"
)

// BucketIndex is the name of the index under which a key decides its group.
const BucketIndex = "bucket"

// Layout is a table's configuration with its columns resolved to positions in
// a schema. It is immutable.
type Layout struct {
	Config *timeline.Config
	Schema *schema.Schema
	// All lists every position. Identity lists the columns from which a key is
	// encoded, and Head those and the ordering columns. All three ascend.
	All, Identity, Head []int
	Key, Partition      []int
	// Groups holds the main column group first.
	Groups []ColumnGroup
	// GroupOf gives each column's place in Groups.
	GroupOf []int
	// Whole holds the id of every column, and Moving of those that can
	// change a key's partition.
	Whole, Moving Mask
	// Prefixed says that an encoded key begins with its partition. Movable says
	// that a key's partition can change.
	Prefixed, Movable, Bucketed bool
	// aside holds the columns that do not make a put carry the main group. Any
	// other does, even once dropped, so that a drop changes no logged put's effect.
	aside Mask
}

// ColumnGroup is a set of columns that win or lose together.
type ColumnGroup struct {
	// Order is the position of the ordering column, or -1.
	Order int
	// members is empty for the main group.
	members Mask
}

// NewLayout resolves a configuration against its own schema.
func NewLayout(c *timeline.Config) *Layout { return LayoutIn(c, c.Schema) }

// LayoutIn resolves a configuration against another version of its schema.
func LayoutIn(c *timeline.Config, s *schema.Schema) *Layout {
	l := &Layout{Config: c, Schema: s, GroupOf: make([]int, s.Len()), Bucketed: c.Index == BucketIndex}
	for _, id := range c.Key {
		l.Key = append(l.Key, s.IndexOfID(id))
	}
	l.Identity = slices.Clone(l.Key)
	for _, part := range c.Partition {
		at := s.IndexOfID(part.Column)
		l.Partition = append(l.Partition, at)
		if c.PartitionScoped {
			l.Identity = append(l.Identity, at)
		} else if !slices.Contains(l.Key, at) {
			l.Movable, l.Moving = true, l.Moving.With(part.Column)
		}
	}
	l.Identity = Union(l.Identity)
	l.Prefixed = len(c.Partition) > 0 && (c.PartitionScoped || l.Bucketed)

	l.Groups = []ColumnGroup{{Order: s.IndexOfID(c.OrderBy)}}
	for i, g := range c.ColumnGroups {
		l.Groups = append(l.Groups, ColumnGroup{Order: s.IndexOfID(g.OrderBy)})
		for _, id := range g.Columns {
			l.Groups[i+1].members, l.aside = l.Groups[i+1].members.With(id), l.aside.With(id)
			if at := s.IndexOfID(id); at >= 0 {
				l.GroupOf[at] = i + 1
			}
		}
	}
	for at := range s.Len() {
		l.All, l.Whole = append(l.All, at), l.Whole.With(s.ID(at))
		g := &l.Groups[l.GroupOf[at]]
		identity := slices.Contains(l.Identity, at)
		if identity && at != g.Order {
			l.aside = l.aside.With(s.ID(at))
		}
		if at == g.Order || identity {
			l.Head = append(l.Head, at)
		}
	}
	return l
}

// Union returns the positions in any of the lists, ascending.
func Union(lists ...[]int) []int {
	all := slices.Concat(lists...)
	slices.Sort(all)
	return slices.Compact(all)
}

// Order returns the position of the main ordering column, or -1.
func (l *Layout) Order() int { return l.Groups[0].Order }

// Grouped reports whether there are column groups besides the main one.
func (l *Layout) Grouped() bool { return len(l.Groups) > 1 }

// Carries reports whether a put carries a column group.
func (l *Layout) Carries(op Op, group int) bool {
	if group == 0 {
		return !l.Grouped() || !l.aside.Covers(op.Columns())
	}
	return op.Columns().Meets(l.Groups[group].members)
}

// Keys encodes the keys of rows whose columns are given by position.
func (l *Layout) Keys(columns []arrow.Array) (keys.List, error) {
	parts := make([]arrow.Array, len(l.Key))
	for i, at := range l.Key {
		parts[i] = columns[at]
	}
	encoded, err := keys.Encode(parts)
	if err != nil || !l.Prefixed {
		return encoded, err
	}
	partitions, err := l.Partitions(columns, parts[0].Len())
	if err != nil {
		return keys.List{}, err
	}
	return keys.Join(partitions, encoded), nil
}
