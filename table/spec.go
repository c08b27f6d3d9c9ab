package table

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/internal/schema"
	"github.com/tarn-table/tarn/timeline"
)

// Spec is everything that decides what a table holds. It is stored in the
// table. Only Schema and Key are required.
type Spec struct {
	// Schema gives the columns. All but the key's become nullable.
	Schema *arrow.Schema
	// Key names the columns that identify a row. They cannot be floats or nested.
	Key []string
	// OrderBy names the column whose greatest value wins. Without one, the
	// later operation does.
	OrderBy string
	// ColumnGroups lets several streams each own part of a row.
	ColumnGroups []ColumnGroup

	PartitionBy []Partitioning
	KeyScope    KeyScope

	// Index is RecordIndex (the default), BloomIndex, BucketIndex, or the name
	// of Options.Index.
	Index string
	// Buckets is the bucket count of a new partition that no rule matches. Zero
	// chooses it from the partition's first write, and raises it as that grows.
	Buckets     int
	BucketRules []BucketRule
	Type        Type

	// Sources are declared from the start, so that each holds back the table's
	// watermark until it reports.
	Sources []string
	// EventTime names the time column by which late rows are counted. The default
	// is OrderBy, if that is a time.
	EventTime string

	// GroupBytes is the target size of a file group's rows in memory; 128 MiB by default.
	GroupBytes int64
	// Retain is the history that cleaning keeps; 7 days by default.
	Retain Retention
}

// ColumnGroup is a set of columns with an ordering column of its own, which
// belongs to the set.
type ColumnGroup struct {
	OrderBy string
	Columns []string
}

// Partitioning is one level of partitions: by a column's value, or by a unit of
// a date or timestamp column, in UTC.
type Partitioning struct {
	Column string
	Unit   TimeUnit
}

// TimeUnit is the length of a time partition.
type TimeUnit string

// The lengths of time partitions.
const (
	Year  TimeUnit = "year"
	Month TimeUnit = "month"
	Day   TimeUnit = "day"
	Hour  TimeUnit = "hour"
)

var timePartitioning = regexp.MustCompile(`^(year|month|day|hour)\((.+)\)$`)

// ParsePartitioning reads a column's name, or a unit of one such as "day(at)".
func ParsePartitioning(text string) (Partitioning, error) {
	if m := timePartitioning.FindStringSubmatch(text); m != nil {
		return Partitioning{Column: m[2], Unit: TimeUnit(m[1])}, nil
	}
	if text == "" {
		return Partitioning{}, inputf("", "a partitioning names no column")
	}
	return Partitioning{Column: text}, nil
}

func (p Partitioning) String() string {
	if p.Unit == "" {
		return p.Column
	}
	return string(p.Unit) + "(" + p.Column + ")"
}

// KeyScope says where a key is unique.
type KeyScope string

const (
	// TableScope, the default, has one row for a key. A put with another
	// partition value moves it.
	TableScope KeyScope = "table"
	// PartitionScope makes the partition value part of the key.
	PartitionScope KeyScope = "partition"
)

// Type says who pays for merging an update into its file group.
type Type string

const (
	// MergeOnRead, the default, writes logs, which readers merge until compaction does.
	MergeOnRead Type = "mor"
	// CopyOnWrite rewrites each touched group within the commit.
	CopyOnWrite Type = "cow"
)

// The built-in indexes.
const (
	RecordIndex = "record"
	BloomIndex  = "bloom"
	BucketIndex = ops.BucketIndex
)

// BucketRule gives the bucket count of new partitions whose folder name, such as
// "city=Oslo", matches a pattern in the syntax of [path.Match]. Its fields are
// Pattern and Buckets. The first rule that matches counts.
type BucketRule = timeline.BucketRule

const (
	defaultGroupBytes = 128 << 20
	maxGroupBytes     = 1 << 30
	maxBuckets        = 1 << 16
)

// columnIDs resolves names, and keeps the first failure.
type columnIDs struct {
	schema *schema.Schema
	err    error
}

func (c *columnIDs) of(role string, names ...string) (ids []int) {
	for i, name := range names {
		at := c.schema.Index(name)
		switch {
		case c.err != nil:
		case at < 0:
			c.err = inputf(name, "the schema has no such column to be %s", role)
		case slices.Index(names, name) < i:
			c.err = inputf(name, "named twice as %s", role)
		default:
			ids = append(ids, c.schema.ID(at))
		}
	}
	return ids
}

func (c *columnIDs) optional(role, name string) int {
	if name != "" {
		if ids := c.of(role, name); len(ids) > 0 {
			return ids[0]
		}
	}
	return 0
}

func partitionParts(s *schema.Schema, levels []Partitioning) (parts []timeline.PartitionPart, err error) {
	names := make([]string, len(levels))
	for i, p := range levels {
		names[i] = p.Column
	}
	ids := columnIDs{schema: s}
	for i, id := range ids.of("a partition column", names...) {
		parts = append(parts, timeline.PartitionPart{Column: id, Unit: string(levels[i].Unit)})
	}
	return parts, ids.err
}

func (s Spec) config(tableID string) (*timeline.Config, error) {
	if len(s.Key) == 0 {
		return nil, inputf("", "a table needs a key")
	}
	columns, err := schema.New(s.Schema, s.Key)
	if err != nil {
		return nil, err
	}
	ids, retain := columnIDs{schema: columns}, s.Retain.orDefault()
	c := &timeline.Config{
		TableID: tableID, Schema: columns, Key: ids.of("a key", s.Key...),
		OrderBy: ids.optional("the ordering column", s.OrderBy), EventTime: ids.optional("the event time", s.EventTime),
		PartitionScoped: s.KeyScope == PartitionScope && len(s.PartitionBy) > 0, CopyOnWrite: s.Type == CopyOnWrite,
		Index: cmp.Or(s.Index, RecordIndex), Buckets: s.Buckets, BucketRules: slices.Clone(s.BucketRules),
		GroupBytes: cmp.Or(s.GroupBytes, defaultGroupBytes), Retain: retain.Age, RetainCommits: retain.Commits,
	}
	for _, g := range s.ColumnGroups {
		if order := ids.of("a column group's ordering column", g.OrderBy); len(order) > 0 {
			members := ops.Union(order, ids.of("in a column group", g.Columns...))
			c.ColumnGroups = append(c.ColumnGroups, timeline.ColumnGroup{OrderBy: order[0], Columns: members})
		}
	}
	if at := columns.IndexOfID(c.OrderBy); c.EventTime == 0 && at >= 0 && isTime(columns.Field(at).Type) {
		c.EventTime = c.OrderBy
	}
	c.Partition, err = partitionParts(columns, s.PartitionBy)
	switch {
	case ids.err != nil || err != nil:
		return nil, cmp.Or(ids.err, err)
	case s.KeyScope != "" && s.KeyScope != TableScope && s.KeyScope != PartitionScope:
		return nil, inputf("", "key scope %q is neither %q nor %q", s.KeyScope, TableScope, PartitionScope)
	case s.Type != "" && s.Type != MergeOnRead && s.Type != CopyOnWrite:
		return nil, inputf("", "table type %q is neither %q nor %q", s.Type, MergeOnRead, CopyOnWrite)
	case c.GroupBytes < 0 || c.GroupBytes > maxGroupBytes:
		return nil, inputf("", "a file group's target size must be between 1 byte and 1 GiB")
	}
	return c, cmp.Or(s.Retain.check(), checkConfig(c))
}

func isTime(t arrow.DataType) bool { return t.ID() == arrow.TIMESTAMP || t.ID() == arrow.DATE32 }

// checkConfig holds a configuration to the rules that span its fields.
func checkConfig(c *timeline.Config) error {
	l := ops.NewLayout(c)
	for _, at := range ops.Union(l.Head, l.Partition) {
		f := l.Schema.Field(at)
		if arrow.IsNested(f.Type.ID()) {
			return inputf(f.Name, "a nested column cannot be a key, order rows or partition them")
		}
		if arrow.IsFloating(f.Type.ID()) && (slices.Contains(l.Key, at) || slices.Contains(l.Partition, at)) {
			return inputf(f.Name, "a float cannot be a key or partition rows, since equal values can differ by rounding")
		}
	}
	if at := l.Schema.IndexOfID(c.EventTime); at >= 0 && !isTime(l.Schema.Field(at).Type) {
		return inputf(l.Schema.Field(at).Name, "the event time must be a date or a timestamp")
	}
	for i, p := range c.Partition {
		f := l.Schema.Field(l.Partition[i])
		if p.Unit != "" && !slices.Contains([]TimeUnit{Year, Month, Day, Hour}, TimeUnit(p.Unit)) {
			return inputf(f.Name, "%q is not year, month, day or hour", p.Unit)
		}
		if p.Unit != "" && (!isTime(f.Type) || f.Type.ID() == arrow.DATE32 && p.Unit == string(Hour)) {
			return inputf(f.Name, "a column of type %s cannot be partitioned by %s", schema.FormatType(f.Type), p.Unit)
		}
	}
	for i, g := range c.ColumnGroups {
		for _, id := range g.Columns {
			at := l.Schema.IndexOfID(id)
			if at >= 0 && (l.GroupOf[at] != i+1 || id == c.OrderBy || slices.Contains(l.Key, at) || slices.Contains(l.Partition, at)) {
				return inputf(l.Schema.Field(at).Name, "a column group cannot take a key, ordering or partition column, or another group's")
			}
		}
	}
	return checkBuckets(l)
}

func checkBuckets(l *ops.Layout) error {
	c := l.Config
	switch {
	case !l.Bucketed && (c.Buckets != 0 || len(c.BucketRules) > 0):
		return inputf("", "a bucket count needs the bucket index")
	case c.Buckets < 0 || c.Buckets > maxBuckets:
		return inputf("", "a bucket count must be between 1 and %d", maxBuckets)
	case l.Bucketed && l.Movable:
		return inputf("", "the bucket index cannot find a key that may be in any partition: use key scope %q, or partition by key columns", PartitionScope)
	}
	for _, rule := range c.BucketRules {
		if _, err := path.Match(rule.Pattern, ""); err != nil || rule.Buckets < 1 || rule.Buckets > maxBuckets {
			return inputf("", "bucket rule %q needs a valid pattern and a count between 1 and %d", rule.Pattern, maxBuckets)
		}
	}
	return nil
}

// specOf is the inverse of Spec.config.
func specOf(state *timeline.State) Spec {
	c := state.Config
	names := func(ids ...int) (names []string) {
		for _, id := range ids {
			if at := c.Schema.IndexOfID(id); at >= 0 {
				names = append(names, c.Schema.Field(at).Name)
			}
		}
		return names
	}
	name := func(id int) string { return cmp.Or(names(id)...) }
	s := Spec{
		Schema: c.Schema.Arrow(), Key: names(c.Key...), OrderBy: name(c.OrderBy), EventTime: name(c.EventTime),
		KeyScope: TableScope, Type: MergeOnRead, Index: c.Index, Buckets: c.Buckets, BucketRules: slices.Clone(c.BucketRules),
		Sources: activeSources(state), GroupBytes: c.GroupBytes, Retain: retentionOf(c),
	}
	for _, g := range c.ColumnGroups {
		s.ColumnGroups = append(s.ColumnGroups, ColumnGroup{name(g.OrderBy), names(g.Columns...)})
	}
	for _, p := range c.Partition {
		s.PartitionBy = append(s.PartitionBy, Partitioning{name(p.Column), TimeUnit(p.Unit)})
	}
	if c.PartitionScoped {
		s.KeyScope = PartitionScope
	}
	if c.CopyOnWrite {
		s.Type = CopyOnWrite
	}
	return s
}

// rulesOf describes what tells rows apart and which of two wins.
func rulesOf(c *timeline.Config) string {
	s := specOf(&timeline.State{Config: c})
	rules := fmt.Sprintf("the key %q", s.Key)
	if c.PartitionScoped {
		rules += fmt.Sprintf(" within the partitions %q", s.PartitionBy)
	}
	if s.OrderBy != "" {
		rules += fmt.Sprintf(", ordered by %q", s.OrderBy)
	}
	slices.SortFunc(s.ColumnGroups, func(a, b ColumnGroup) int { return cmp.Compare(a.OrderBy, b.OrderBy) })
	for _, g := range s.ColumnGroups {
		rules += fmt.Sprintf(", with a group ordered by %q", g.OrderBy)
	}
	return rules
}
