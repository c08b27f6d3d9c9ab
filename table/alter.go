package table

import (
	"context"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/internal/schema"
	"github.com/tarn-table/tarn/timeline"
)

// SchemaChange is one alteration of a table's columns. None rewrites data. A
// path is a column's name, or dotted names that lead into structs; it passes
// through a list by "element" and through a map by "value".
type SchemaChange struct {
	path string
	make func(path []string) schema.Change
}

// AddColumn appends a column, or a field of a struct. It is null in stored rows,
// even if one of its name was dropped before.
func AddColumn(path string, t arrow.DataType) SchemaChange {
	return SchemaChange{path, func(path []string) schema.Change { return schema.Add(path, t) }}
}

// RenameColumn gives a column or field another name.
func RenameColumn(path, name string) SchemaChange {
	return SchemaChange{path, func(path []string) schema.Change { return schema.Rename(path, name) }}
}

// DropColumn removes a column or field. Key, ordering and partition columns stay.
func DropColumn(path string) SchemaChange { return SchemaChange{path, schema.Drop} }

// MoveColumn places a column or field after a sibling, or first if after is empty.
func MoveColumn(path, after string) SchemaChange {
	return SchemaChange{path, func(path []string) schema.Change { return schema.Move(path, after) }}
}

// WidenColumn gives a column or field a wider integer type, float64 for float32,
// or a decimal of greater precision.
func WidenColumn(path string, to arrow.DataType) SchemaChange {
	return SchemaChange{path, func(path []string) schema.Change { return schema.Widen(path, to) }}
}

// ParseType reads a column type such as int64, decimal(12,2), timestamp(us,utc),
// list<string> or struct<a:int32,b:date>.
func ParseType(text string) (arrow.DataType, error) { return schema.ParseType(text) }

// FormatType is the inverse of ParseType.
func FormatType(t arrow.DataType) string { return schema.FormatType(t) }

// splitPath splits a dotted path. A column's own name may have dots in it, so
// the longest one that fits wins, and if none does the path is one name.
func splitPath(s *schema.Schema, path string) []string {
	for end := len(path); end > 0; end = strings.LastIndexByte(path[:end], '.') {
		if s.Index(path[:end]) >= 0 && end < len(path) {
			return append([]string{path[:end]}, strings.Split(path[end+1:], ".")...)
		} else if s.Index(path[:end]) >= 0 {
			break
		}
	}
	return []string{path}
}

func alter(c *timeline.Config, changes []SchemaChange) (*timeline.Config, error) {
	altered := *c
	for _, change := range changes {
		if change.make == nil {
			return nil, inputf("", "a schema change is empty")
		}
		var err error
		if altered.Schema, err = altered.Schema.Apply(change.make(splitPath(altered.Schema, change.path))); err != nil {
			return nil, err
		}
		if slices.ContainsFunc(c.NamedColumns(), func(id int) bool { return altered.Schema.IndexOfID(id) < 0 }) {
			return nil, inputf(change.path, "a column that orders or partitions rows, or gives their event time, cannot be dropped")
		}
	}
	return &altered, nil
}

// evolve returns c with the columns that input adds, or c itself if there are none.
func evolve(c *timeline.Config, input *arrow.Schema) (_ *timeline.Config, err error) {
	additions := c.Schema.Additions(input)
	if len(additions) == 0 {
		return c, nil
	}
	grown := *c
	grown.Schema, err = c.Schema.Apply(additions...)
	return &grown, err
}

// Alter changes the table's columns, in order.
func (tx *Tx) Alter(ctx context.Context, changes ...SchemaChange) error {
	changes = slices.Clone(changes)
	return tx.add(ctx, "alter", func(context.Context) error {
		altered, err := alter(tx.layout.Config, changes)
		if err != nil {
			return err
		}
		tx.layout = ops.NewLayout(altered)
		tx.steps = append(tx.steps, stepFunc(func(a *attempt) (err error) {
			a.draft.Config, err = alter(a.draft.Config, changes)
			return err
		}))
		return nil
	})
}
