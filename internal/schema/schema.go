// Package schema defines a table's columns, how they may change, and how
// values of other types become values of theirs.
package schema

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/internal/failure"
)

const (
	maxLeaves = 10_000
	maxDepth  = 32
	// maxID leaves room below Parquet's 32-bit limit for ids that are not a table's.
	maxID = 1_000_000_000
)

// Schema is the immutable list of a table's columns.
//
// Data files outlive the schema that they were written under, so a name cannot
// say which stored values belong to a column. An id does: every field at every
// depth has one, keeps it through renames and moves, and takes it along when it
// is dropped. The schema remembers the last id given, so that a new field never
// inherits a dropped one's values.
//
// Arrow has many types for the same values. A schema holds one of each, the
// canonical type, so that the rest of the library handles few layouts.
type Schema struct {
	arrow  *arrow.Schema
	lastID int
	ids    []int
	byName map[string]int
	byID   map[int]int
}

// New returns the schema with the canonical forms of from's columns. Only the
// columns named in required cannot be null.
func New(from *arrow.Schema, required []string) (*Schema, error) {
	if from == nil {
		return nil, failure.Inputf("", "a table needs a schema")
	}
	fields, leaves := from.Fields(), 0
	for i, f := range fields {
		var err error
		if fields[i], err = canonicalField(f, "", 1, &leaves); err != nil {
			return nil, err
		}
	}
	for _, name := range required {
		i := indexOfName(fields, name)
		if i < 0 {
			return nil, failure.Inputf(name, "the schema has no such column")
		}
		fields[i].Nullable = false
	}
	lastID := 0
	giveIDs(fields, &lastID)
	return build(fields, lastID)
}

// build checks the rules that span fields, whose types are already canonical.
func build(fields []arrow.Field, lastID int) (*Schema, error) {
	if len(fields) == 0 {
		return nil, failure.Inputf("", "a table needs at least one column")
	}
	if lastID > maxID {
		return nil, failure.Inputf("", "field ids exceed %d", maxID)
	}
	c := census{lastID: lastID, ids: map[int]bool{}}
	if err := c.check(fields, "", 1); err != nil {
		return nil, err
	}
	s := &Schema{
		arrow:  arrow.NewSchema(fields, nil),
		lastID: lastID,
		ids:    make([]int, len(fields)),
		byName: make(map[string]int, len(fields)),
		byID:   make(map[int]int, len(fields)),
	}
	for i, f := range fields {
		if IsReserved(f.Name) {
			return nil, failure.Inputf(f.Name, "the name is reserved")
		}
		s.ids[i] = FieldID(f)
		s.byName[f.Name] = i
		s.byID[s.ids[i]] = i
	}
	return s, nil
}

// census tracks what a walk over all fields has seen.
type census struct {
	lastID, leaves int
	ids            map[int]bool
}

func (c *census) check(fields []arrow.Field, parent string, depth int) error {
	if depth > maxDepth {
		return tooDeep(parent)
	}
	names := make(map[string]string, len(fields))
	for i, f := range fields {
		path := join(parent, f.Name)
		if f.Name == "" || !utf8.ValidString(f.Name) {
			return failure.Inputf(parent, "the name of field %d is empty or not UTF-8", i+1)
		}
		folded := foldCase(f.Name)
		if other, taken := names[folded]; taken {
			return failure.Inputf(path, "the name is taken by %q; names must differ in more than case", other)
		}
		names[folded] = f.Name
		id := FieldID(f)
		if id < 1 || id > c.lastID || c.ids[id] {
			return failure.Inputf(path, "id %d is repeated or outside 1 to %d", id, c.lastID)
		}
		c.ids[id] = true
		if nested := children(f.Type); len(nested) > 0 {
			if err := c.check(nested, path, depth+1); err != nil {
				return err
			}
		} else if c.leaves++; c.leaves > maxLeaves {
			return tooManyLeaves(path)
		}
	}
	return nil
}

func tooManyLeaves(path string) error {
	return failure.Inputf(path, "a table has at most %d leaf columns", maxLeaves)
}

func tooDeep(path string) error {
	return failure.Inputf(path, "types nest at most %d deep", maxDepth)
}

// foldCase gives names that other engines would confuse the same spelling.
func foldCase(name string) string { return strings.ToLower(strings.ToUpper(name)) }

// IsReserved reports whether the library keeps a top-level column name for its own use.
func IsReserved(name string) bool {
	name = foldCase(name)
	return name == "_op" || name == "_before" || strings.HasPrefix(name, "_tarn_") || strings.HasPrefix(name, "_absent.")
}

// Arrow returns the columns as an Arrow schema, with ids in the fields' metadata.
func (s *Schema) Arrow() *arrow.Schema { return s.arrow }

// Len returns the number of top-level columns.
func (s *Schema) Len() int { return len(s.ids) }

// Field returns column i.
func (s *Schema) Field(i int) arrow.Field { return s.arrow.Field(i) }

// ID returns the id of column i.
func (s *Schema) ID(i int) int { return s.ids[i] }

// Index returns the position of the top-level column with that name, or -1.
func (s *Schema) Index(name string) int {
	if i, ok := s.byName[name]; ok {
		return i
	}
	return -1
}

// IndexOfID returns the position of the top-level column with that id, or -1.
func (s *Schema) IndexOfID(id int) int {
	if i, ok := s.byID[id]; ok {
		return i
	}
	return -1
}

// Equal reports whether both have the same fields, ids and last id.
func (s *Schema) Equal(other *Schema) bool {
	if s == other || s == nil || other == nil {
		return s == other
	}
	return s.lastID == other.lastID && slices.EqualFunc(s.arrow.Fields(), other.arrow.Fields(), arrow.Field.Equal)
}
