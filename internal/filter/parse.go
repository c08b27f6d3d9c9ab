package filter

import (
	"regexp"
	"strings"

	"github.com/tarn-table/tarn/internal/failure"
	"github.com/tarn-table/tarn/internal/schema"
)

var (
	// firstOperator finds where an unquoted column name ends.
	firstOperator = regexp.MustCompile(`(?i)(==|!=|<>|<=|>=|\^=|=|<|>)|\sis\s+(not\s+)?null$|\s(not\s+)?in\s*\(`)
	comparisons   = map[string]operator{
		"=": opEq, "==": opEq, "!=": opNe, "<>": opNe, "<": opLt, "<=": opLe, ">": opGt, ">=": opGe, "^=": opPrefix,
	}
)

// Parse reads one condition: COL>=VALUE (with =, ==, !=, <>, <, <=, > or >=),
// COL^=PREFIX, COL is [not] null, or COL [not] in (A,B). A name or a value may
// stand in single or double quotes, inside which that quote is doubled. Values
// stay text until Bind knows the column's type.
func Parse(text string) (Expr, error) {
	e, problem := parseCondition(strings.TrimSpace(text))
	if problem != "" {
		return Expr{}, failure.Inputf("", "condition %.200q: %s", text, problem)
	}
	return e, nil
}

func parseCondition(text string) (e Expr, problem string) {
	column, rest, quoted := cutQuoted(text)
	at := firstOperator.FindStringSubmatchIndex(rest)
	if at == nil {
		return Expr{}, "expected COL=VALUE (or != < <= > >= ^=), COL is [not] null or COL in (A,B)"
	}
	before := strings.TrimSpace(rest[:at[0]])
	if !quoted {
		column = before
	}
	if column == "" || quoted && before != "" {
		return Expr{}, "expected one column name before the operator"
	}
	found, rest := rest[at[0]:at[1]], strings.TrimSpace(rest[at[1]:])
	switch op, isComparison := comparisons[found]; {
	case isComparison:
		if strings.IndexAny(rest, "=<>") == 0 {
			return Expr{}, "unknown operator; quote a value that starts with =, < or >"
		}
		value, after, problem := cutValue(rest, "")
		if problem == "" && after != "" {
			problem = "text follows the quoted value"
		}
		return condition(op, column, value), problem
	case strings.HasSuffix(found, "("):
		var values []any
		values, problem = parseList(rest)
		e = In(column, values...)
	default:
		e = IsNull(column)
	}
	if negated := at[4] >= 0 || at[6] >= 0; negated {
		e = Not(e)
	}
	return e, problem
}

// parseList reads what follows a list's opening bracket.
func parseList(text string) (values []any, problem string) {
	rest, closed := strings.CutSuffix(text, ")")
	if !closed {
		return nil, "the list lacks its closing bracket"
	}
	for more := strings.TrimSpace(rest) != ""; more; {
		var value schema.Text
		if value, rest, problem = cutValue(strings.TrimSpace(rest), ","); problem != "" {
			return nil, problem
		}
		values = append(values, value)
		if rest, more = strings.CutPrefix(rest, ","); !more && rest != "" {
			return nil, "text follows a quoted value"
		}
	}
	return values, ""
}

// cutValue reads a quoted value, or a bare one up to any byte of stop.
func cutValue(text, stop string) (value schema.Text, rest, problem string) {
	if inner, rest, ok := cutQuoted(text); ok {
		return schema.Text(inner), strings.TrimSpace(rest), ""
	}
	if startsWithQuote(text) {
		return "", "", "a quote is not closed"
	}
	end := strings.IndexAny(text, stop)
	if end < 0 {
		end = len(text)
	}
	bare := strings.TrimSpace(text[:end])
	if bare == "" {
		return "", "", "a value is missing; write '' for an empty one"
	}
	return schema.Text(bare), text[end:], ""
}

func startsWithQuote(text string) bool { return text != "" && (text[0] == '\'' || text[0] == '"') }

// cutQuoted splits off a quoted start of text. Without one, rest is all of text.
func cutQuoted(text string) (inner, rest string, ok bool) {
	if !startsWithQuote(text) {
		return "", text, false
	}
	mark := text[:1]
	for i := 1; i < len(text); i++ {
		if text[i] != mark[0] {
			continue
		}
		if !strings.HasPrefix(text[i+1:], mark) {
			return strings.ReplaceAll(text[1:i], mark+mark, mark), text[i+1:], true
		}
		i++
	}
	return "", text, false
}
