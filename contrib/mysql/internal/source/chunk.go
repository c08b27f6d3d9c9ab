package source

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tarn-table/tarn/contrib/mysql/internal/column"
)

// Bound is a place in a table's key order: an SQL literal for each key column.
// Only the server ever compares keys, since only it knows their collation.
type Bound []string

type keyPart struct {
	column.Column
	descending bool
}

// selection returns an expression whose text literal turns back into the same value.
func (p keyPart) selection() string {
	switch name := QuoteName(p.Name); p.Type.Kind {
	case column.Enum, column.Set, column.Bit:
		return "CAST(" + name + " AS UNSIGNED)" // the index orders these by number
	default:
		return name
	}
}

func (p keyPart) literal(text string) string {
	switch p.Type.Kind {
	case column.Text:
		return fmt.Sprintf("_%s x'%x'", p.Type.Charset, text)
	case column.Binary:
		return fmt.Sprintf("x'%x'", text)
	case column.Date, column.Time, column.DateTime, column.Timestamp:
		return quoteText(text)
	}
	return text
}

// side returns the condition for the keys after b, or else for those up to b.
// It is spelled out, since MySQL scans no range for a comparison of tuples.
func (t *Table) side(b Bound, after bool) string {
	var terms []string
	equal := ""
	for i, p := range t.order {
		operator := "<"
		if after != p.descending {
			operator = ">"
		}
		if !after && i == len(t.order)-1 {
			operator += "="
		}
		terms = append(terms, fmt.Sprintf("%s%s %s %s", equal, QuoteName(p.Name), operator, b[i]))
		equal += fmt.Sprintf("%s = %s AND ", QuoteName(p.Name), b[i])
	}
	return "(" + strings.Join(terms, " OR ") + ")"
}

func (t *Table) from(after, upTo Bound) string {
	sql := " FROM " + Quote(t.Name) + " FORCE INDEX (PRIMARY) WHERE TRUE"
	if len(after) == len(t.order) && after != nil {
		sql += " AND " + t.side(after, true)
	}
	if upTo != nil {
		sql += " AND " + t.side(upTo, false)
	}
	return sql
}

// NextBound returns the end of the chunk of so many rows that follows after, or
// nil if the rest of the table is smaller. A nil after is the table's start.
func (c *Conn) NextBound(t *Table, after Bound, rows int64) (Bound, error) {
	if len(t.order) == 0 {
		return nil, nil
	}
	var selections, order []string
	for _, p := range t.order {
		direction := ""
		if p.descending {
			direction = " DESC"
		}
		selections, order = append(selections, p.selection()), append(order, QuoteName(p.Name)+direction)
	}
	found, err := c.Query(fmt.Sprintf("SELECT %s%s ORDER BY %s LIMIT %d, 1",
		strings.Join(selections, ", "), t.from(after, nil), strings.Join(order, ", "), rows-1))
	if err != nil || len(found) == 0 {
		return nil, err
	}
	bound := make(Bound, len(t.order))
	for i, p := range t.order {
		bound[i] = p.literal(found[0][i])
	}
	return bound, nil
}

// ChunkQuery selects some columns of the rows between two bounds, either of which may be nil.
func (t *Table) ChunkQuery(columns []column.Column, after, upTo Bound) string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = QuoteName(c.Name)
	}
	return "SELECT " + strings.Join(names, ", ") + t.from(after, upTo)
}

var literal = regexp.MustCompile(`^(-?[0-9.]+|'[-0-9:. ]+'|(_[a-z0-9]+ )?x'[0-9a-f]*')$`)

// Valid reports whether a bound that was stored holds nothing but literals.
func (b Bound) Valid() bool {
	return len(b) > 0 && !slices.ContainsFunc(b, func(text string) bool { return !literal.MatchString(text) })
}
