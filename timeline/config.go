package timeline

import (
	"errors"
	"fmt"
	"time"

	"github.com/tarn-table/tarn/internal/schema"
)

// Config is everything that decides what a table holds and how it is laid out.
// Columns are named by id.
type Config struct {
	// TableID is random, and is part of the name of every file.
	TableID string         `json:"table_id"`
	Schema  *schema.Schema `json:"schema"`
	Key     []int          `json:"key"`
	// OrderBy is the main group's ordering column, or zero.
	OrderBy      int             `json:"order_by,omitempty"`
	ColumnGroups []ColumnGroup   `json:"column_groups,omitempty"`
	Partition    []PartitionPart `json:"partition,omitempty"`
	// PartitionScoped makes the partition value part of the key.
	PartitionScoped bool   `json:"partition_scoped,omitempty"`
	Index           string `json:"index"`
	// Buckets is the count for a new partition that no rule matches. Zero
	// chooses it from the volume of the partition's first write.
	Buckets     int          `json:"buckets,omitempty"`
	BucketRules []BucketRule `json:"bucket_rules,omitempty"`
	CopyOnWrite bool         `json:"copy_on_write,omitempty"`
	// GroupBytes is the target size of a file group's rows in memory.
	GroupBytes int64 `json:"group_bytes"`
	// EventTime is the column that watermarks speak of, or zero.
	EventTime int `json:"event_time,omitempty"`
	// Retain and RetainCommits say how much history cleaning keeps.
	Retain        time.Duration `json:"retain_ns"`
	RetainCommits int64         `json:"retain_commits,omitempty"`
}

// ColumnGroup is a set of columns with an ordering column of its own, which is
// one of them.
type ColumnGroup struct {
	OrderBy int   `json:"order_by"`
	Columns []int `json:"columns"`
}

// PartitionPart is one level of partitioning.
type PartitionPart struct {
	Column int `json:"column"`
	// Unit is "year", "month", "day" or "hour", or empty for the value itself.
	Unit string `json:"unit,omitempty"`
}

// BucketRule gives the bucket count of new partitions whose folder name, such
// as "city=Oslo", matches a pattern in the syntax of path.Match.
type BucketRule struct {
	Pattern string `json:"pattern"`
	Buckets int    `json:"buckets"`
}

// NamedColumns returns the id of every column that the configuration gives a
// role, other than plain membership of a column group.
func (c *Config) NamedColumns() []int {
	ids := append([]int(nil), c.Key...)
	for _, id := range []int{c.OrderBy, c.EventTime} {
		if id != 0 {
			ids = append(ids, id)
		}
	}
	for _, g := range c.ColumnGroups {
		ids = append(ids, g.OrderBy)
	}
	for _, p := range c.Partition {
		ids = append(ids, p.Column)
	}
	return ids
}

func (c *Config) validate() error {
	if c == nil || c.Schema == nil || len(c.Key) == 0 || c.GroupBytes <= 0 || !tableIDPattern.MatchString(c.TableID) {
		return errors.New("incomplete configuration")
	}
	for _, id := range c.NamedColumns() {
		if c.Schema.IndexOfID(id) < 0 {
			return fmt.Errorf("the configuration names column id %d, which the schema lacks", id)
		}
	}
	return nil
}
