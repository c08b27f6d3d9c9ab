// Package filter decides which rows meet a condition, and which files and
// pages cannot hold such a row.
//
// Nulls follow SQL: a comparison with null is unknown, so is its negation, and
// a row matches only where the condition is true. NaN follows IEEE 754: it is
// unequal to everything, and neither below nor above anything.
package filter

import (
	"bytes"
	"fmt"
	"math/big"
	"reflect"
	"strings"
	"time"
)

const (
	maxDepth = 1000
	// maxConditions stops an Expr that shares its parts from unfolding without bound.
	maxConditions = 1 << 20
)

// operator's values are stored in serialized filters.
type operator string

const (
	opAnd    operator = "and"
	opOr     operator = "or"
	opNot    operator = "not"
	opEq     operator = "="
	opNe     operator = "!="
	opLt     operator = "<"
	opLe     operator = "<="
	opGt     operator = ">"
	opGe     operator = ">="
	opIn     operator = "in"
	opNull   operator = "is null"
	opPrefix operator = "^="
)

// Expr is an immutable condition on columns, by name. The zero Expr matches
// every row. Its values are those that schema.Literal takes.
type Expr struct {
	op       operator
	column   string
	values   []any
	operands []Expr
	// depth and size count the levels and conditions below this one.
	depth, size int
}

// Eq matches the rows where the column equals value.
func Eq(column string, value any) Expr { return condition(opEq, column, value) }

// Ne matches the rows where the column is not null and differs from value.
func Ne(column string, value any) Expr { return condition(opNe, column, value) }

// Lt matches the rows where the column is below value.
func Lt(column string, value any) Expr { return condition(opLt, column, value) }

// Le matches the rows where the column is at most value.
func Le(column string, value any) Expr { return condition(opLe, column, value) }

// Gt matches the rows where the column is above value.
func Gt(column string, value any) Expr { return condition(opGt, column, value) }

// Ge matches the rows where the column is at least value.
func Ge(column string, value any) Expr { return condition(opGe, column, value) }

// In matches the rows where the column equals one of the values.
func In(column string, values ...any) Expr { return condition(opIn, column, values...) }

// IsNull matches the rows where the column, or a struct around it, is null.
func IsNull(column string) Expr { return condition(opNull, column) }

// NotNull matches the rows that IsNull does not.
func NotNull(column string) Expr { return Not(IsNull(column)) }

// HasPrefix matches the rows where a string or binary column starts with the bytes of prefix.
func HasPrefix(column, prefix string) Expr { return condition(opPrefix, column, []byte(prefix)) }

// And matches the rows that all operands match: every row if there are none.
func And(operands ...Expr) Expr {
	var kept []Expr
	for _, e := range operands {
		if !e.IsZero() {
			kept = append(kept, e)
		}
	}
	switch len(kept) {
	case 0:
		return Expr{}
	case 1:
		return kept[0]
	}
	return combine(opAnd, kept...)
}

// Or matches the rows that any operand matches: no row if there are none.
func Or(operands ...Expr) Expr { return combine(opOr, operands...) }

// Not matches the rows where e is false, which leaves out those where a null makes it unknown.
func Not(e Expr) Expr { return combine(opNot, e) }

func condition(op operator, column string, values ...any) Expr {
	e := Expr{op: op, column: column, values: make([]any, len(values))}
	for i, value := range values {
		e.values[i] = detached(value)
	}
	return e
}

// detached returns a value that later writes by the caller cannot change.
func detached(value any) any {
	const maxPointers = 8 // a pointer may lead back to itself
	for range maxPointers {
		switch v := value.(type) {
		case big.Int:
			return new(big.Int).Set(&v)
		case big.Rat:
			return new(big.Rat).Set(&v)
		}
		switch v := reflect.ValueOf(value); {
		case v.Kind() == reflect.Pointer && v.IsNil():
			return nil
		case v.Kind() == reflect.Pointer:
			value = v.Elem().Interface()
		case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
			return bytes.Clone(v.Bytes())
		default:
			return value
		}
	}
	return value
}

func combine(op operator, operands ...Expr) Expr {
	e := Expr{op: op, operands: append([]Expr(nil), operands...)}
	for _, operand := range operands {
		e.depth = max(e.depth, operand.depth+1)
		e.size = min(e.size+operand.size+1, maxConditions+1)
	}
	return e
}

// IsZero reports whether e is the zero Expr.
func (e Expr) IsZero() bool { return e.op == "" }

func (e Expr) tooLarge() bool { return e.depth > maxDepth || e.size > maxConditions }

// String describes e for people.
func (e Expr) String() string {
	switch {
	case e.IsZero():
		return "true"
	case e.tooLarge():
		return "(too large)"
	case e.op == opNot && e.operands[0].op == opNull:
		return e.operands[0].column + " is not null"
	case e.op == opNot:
		return "not (" + e.operands[0].String() + ")"
	case e.op == opOr && len(e.operands) == 0:
		return "false"
	case e.op == opNull:
		return e.column + " is null"
	}
	var parts []string
	if len(e.operands) > 0 {
		for _, operand := range e.operands {
			if text := operand.String(); len(operand.operands) > 1 {
				parts = append(parts, "("+text+")")
			} else {
				parts = append(parts, text)
			}
		}
		return strings.Join(parts, " "+string(e.op)+" ")
	}
	for _, value := range e.values {
		parts = append(parts, describe(value))
	}
	if e.op == opIn {
		return e.column + " in (" + strings.Join(parts, ", ") + ")"
	}
	return e.column + " " + string(e.op) + " " + parts[0]
}

func describe(value any) string {
	switch v := value.(type) {
	case nil:
		return "null"
	case time.Time:
		return v.Format(time.RFC3339Nano)
	case []byte:
		return quote(string(v))
	}
	if v := reflect.ValueOf(value); v.Kind() == reflect.String {
		return quote(v.String())
	}
	return fmt.Sprint(value)
}

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
