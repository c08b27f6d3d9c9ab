package table

import (
	"github.com/tarn-table/tarn/internal/filter"
	"github.com/tarn-table/tarn/internal/schema"
)

// Filter is a condition on columns, or on struct fields by dotted path. The zero
// Filter matches every row. Nulls follow SQL: a comparison with one never
// matches, nor does its negation. NaN follows IEEE 754.
//
// A value may be any Go number, bool, string, []byte, [16]byte, time.Time or
// Text that the column's type can be compared with.
type Filter = filter.Expr

// Text is a value in writing, such as "2024-05-01" or "12.50", to be read as its
// column's type demands.
type Text = schema.Text

// Eq matches the rows where a column equals a value.
func Eq(column string, value any) Filter { return filter.Eq(column, value) }

// Ne matches the rows where a column is not null and differs from a value.
func Ne(column string, value any) Filter { return filter.Ne(column, value) }

// Lt matches the rows where a column is below a value.
func Lt(column string, value any) Filter { return filter.Lt(column, value) }

// Le matches the rows where a column is at most a value.
func Le(column string, value any) Filter { return filter.Le(column, value) }

// Gt matches the rows where a column is above a value.
func Gt(column string, value any) Filter { return filter.Gt(column, value) }

// Ge matches the rows where a column is at least a value.
func Ge(column string, value any) Filter { return filter.Ge(column, value) }

// In matches the rows where a column equals one of the values.
func In(column string, values ...any) Filter { return filter.In(column, values...) }

// IsNull matches the rows where a column is null.
func IsNull(column string) Filter { return filter.IsNull(column) }

// NotNull matches the rows where a column is not null.
func NotNull(column string) Filter { return filter.NotNull(column) }

// HasPrefix matches the rows where a string or binary column starts with a prefix.
func HasPrefix(column, prefix string) Filter { return filter.HasPrefix(column, prefix) }

// And matches the rows that all the filters match.
func And(filters ...Filter) Filter { return filter.And(filters...) }

// Or matches the rows that any of the filters matches.
func Or(filters ...Filter) Filter { return filter.Or(filters...) }

// Not matches the rows for which a filter is false.
func Not(f Filter) Filter { return filter.Not(f) }

// ParseFilter reads one condition: COL>=VALUE (or =, !=, <, <=, >), COL^=PREFIX,
// COL is [not] null, or COL [not] in (A,B). Names and values may be quoted.
func ParseFilter(text string) (Filter, error) { return filter.Parse(text) }
