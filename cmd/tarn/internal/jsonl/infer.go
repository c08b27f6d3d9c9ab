package jsonl

import (
	"cmp"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

// MixedTypes is part of the Reason of an Error about a field that no one type suits.
const MixedTypes = "is of another type than the values before it"

const (
	maxDepth = 32
	// maxFields stops the objects whose names are data, and should be maps.
	maxFields = 10_000
	// floatDigits is the most digits that a printed float64 needs.
	floatDigits = 17
)

// Infer reads the whole input, and returns its fields in the order of their
// first appearance, then the known columns that it lacks. Known columns keep
// their types, except that structs gain the fields that they lack. A field that
// is always null has the null type. With skipBad, a bad line is passed over
// instead of returned as an *Error.
func Infer(input io.Reader, known []arrow.Field, skipBad bool) ([]arrow.Field, error) {
	rows := guessOf(arrow.StructOf(known...))
	read := func(at *cursor) *Error {
		if skipBad { // a line that is not JSON must not add columns
			trial := *at
			if bad := new(guess).observe(&trial, "{", 0); bad != nil {
				return bad
			}
		}
		return rows.observe(at, "{", 0)
	}
	for c, err := range chunks(input, chunkBytes) {
		if err == nil {
			c.each(read, func(_ int64, bad *Error) bool {
				if bad != nil && !skipBad {
					err = bad
				}
				return err == nil
			})
		}
		if err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(rows.fields, func(a, b *guess) int { return cmp.Compare(b.lead, a.lead) })
	return rows.columns(arrow.Null), nil
}

// kinds is a set of the kinds of value that a field has held.
type kinds uint16

const (
	bools kinds = 1 << iota
	integers
	fractions
	notFiniteWords // "NaN" and the like, which suit both floats and strings
	dates
	localTimes
	zonedTimes
	texts
	arrays
	objects

	numbers    = integers | fractions | notFiniteWords
	allStrings = notFiniteWords | dates | localTimes | zonedTimes | texts
)

// A guess gathers what the values of one field say about its type.
type guess struct {
	name     string
	known    arrow.DataType
	required bool
	example  string
	seen     kinds

	negative, pastInt64, pastUint64, longFraction, hasNanos bool
	wholeDigits, scale                                      int

	element *guess
	fields  []*guess
	byName  map[string]*guess
	// objectsSeen counts objects, and lastObject is the parent's count when this
	// field last appeared.
	objectsSeen, lastObject int64
	// lead is highest for the field that appeared first, and 0 until it does.
	lead, fieldsSeen int
}

func guessOf(t arrow.DataType) *guess {
	switch t := t.(type) {
	case *arrow.ListType:
		return &guess{seen: arrays, element: guessOf(t.Elem())}
	case *arrow.StructType:
		g := &guess{seen: objects}
		for _, f := range t.Fields() {
			g.add(f.Name, guessOf(f.Type)).required = !f.Nullable
		}
		return g
	}
	return &guess{known: t}
}

func (g *guess) add(name string, field *guess) *guess {
	if g.byName == nil {
		g.byName = map[string]*guess{}
	}
	field.name = name
	g.fields, g.byName[name] = append(g.fields, field), field
	return field
}

func (g *guess) observe(at *cursor, token string, depth int) *Error {
	if g.known != nil || token == "null" {
		return at.skip(token)
	}
	if depth > maxDepth {
		return refuse("values nest more than %d deep", maxDepth)
	}
	kind, bad := g.classify(at, token)
	if bad != nil {
		return bad
	}
	seen := g.seen | kind
	if seen != kind && seen&^numbers != 0 && seen&^allStrings != 0 {
		return refuse("%s %s, such as %s", describe(token), MixedTypes, cmp.Or(g.example, "the table's"))
	}
	if g.seen == 0 {
		g.example = strings.Clone(describe(token))
	}
	switch g.seen = seen; kind {
	case objects:
		return g.observeFields(at, depth)
	case arrays:
		if g.element == nil {
			g.element = &guess{}
		}
		for first := true; bad == nil; first = false {
			if token, bad = at.element(first, "]"); token == "" {
				break
			}
			bad = g.element.observe(at, token, depth+1)
		}
	}
	return bad
}

func (g *guess) observeFields(at *cursor, depth int) *Error {
	g.objectsSeen++
	for first := true; ; first = false {
		quoted, token, bad := at.member(first)
		if quoted == "" {
			return bad
		}
		name, bad := at.unquote(quoted)
		if bad != nil {
			return bad
		}
		field := g.byName[name]
		if field == nil {
			if len(g.fields) >= maxFields {
				return refuse("there are more than %d different fields", maxFields)
			}
			field = g.add(strings.Clone(name), &guess{})
		}
		if field.lastObject == g.objectsSeen {
			return refuse("the field appears twice").under(field.name)
		}
		if field.lastObject == 0 {
			field.lead, g.fieldsSeen = math.MaxInt-g.fieldsSeen, g.fieldsSeen+1
		}
		field.lastObject = g.objectsSeen
		if bad := field.observe(at, token, depth+1); bad != nil {
			return bad.under(field.name)
		}
	}
}

func (g *guess) classify(at *cursor, token string) (kinds, *Error) {
	switch token {
	case "{":
		return objects, nil
	case "[":
		return arrays, nil
	case "true", "false":
		return bools, nil
	case "NaN", "Infinity", "-Infinity":
		return fractions, nil
	case `"NaN"`, `"Infinity"`, `"-Infinity"`:
		return notFiniteWords, nil
	}
	if token[0] != '"' {
		return g.classifyNumber(token)
	}
	text, bad := at.unquote(token)
	if g.seen&texts != 0 {
		return texts, bad
	}
	m, ok := parseMoment(text)
	g.hasNanos = g.hasNanos || m.nanos%1000 != 0
	switch {
	case !ok:
		return texts, bad
	case m.hasZone:
		return zonedTimes, bad
	case m.hasClock:
		return localTimes, bad
	}
	return dates, bad
}

func (g *guess) classifyNumber(token string) (kinds, *Error) {
	n, ok := parseNumber(token)
	if !ok {
		return 0, unexpected(token, "a JSON value")
	}
	whole := strings.TrimPrefix(n.whole, "0")
	g.wholeDigits, g.scale = max(g.wholeDigits, len(whole)+n.exponent), max(g.scale, len(n.fraction)-n.exponent)
	if n.fraction != "" || strings.ContainsAny(token, "eE") {
		digits := len(whole) + len(strings.TrimRight(n.fraction, "0"))
		if whole == "" {
			digits = len(strings.Trim(n.fraction, "0"))
		}
		g.longFraction = g.longFraction || digits > floatDigits
		return fractions, nil
	}
	if g.negative = g.negative || n.negative; len(whole) > 18 {
		_, signed := n.integer(true, 64)
		_, unsigned := n.integer(false, 64)
		g.pastInt64, g.pastUint64 = g.pastInt64 || !signed, g.pastUint64 || !unsigned
	}
	return integers, nil
}

// columns gives the type unknown to the fields that had no value.
func (g *guess) columns(unknown arrow.DataType) []arrow.Field {
	fields := make([]arrow.Field, len(g.fields))
	for i, f := range g.fields {
		fields[i] = arrow.Field{Name: f.name, Type: f.dataType(unknown), Nullable: !f.required}
	}
	return fields
}

func (g *guess) dataType(unknown arrow.DataType) arrow.DataType {
	text, unit := arrow.BinaryTypes.String, arrow.Microsecond
	if g.hasNanos {
		unit = arrow.Nanosecond
	}
	switch {
	case g.known != nil:
		return g.known
	case g.seen == 0:
		return unknown
	case g.seen == bools:
		return arrow.FixedWidthTypes.Boolean
	case g.seen&(integers|fractions) != 0:
		return g.numberType()
	case g.seen == dates:
		return arrow.FixedWidthTypes.Date32
	case g.seen&^dates == localTimes:
		return &arrow.TimestampType{Unit: unit}
	case g.seen == zonedTimes:
		return &arrow.TimestampType{Unit: unit, TimeZone: "UTC"}
	case g.seen == arrays:
		return arrow.ListOf(g.element.dataType(text))
	case g.seen == objects && len(g.fields) == 0:
		return arrow.MapOf(text, text)
	case g.seen == objects:
		return arrow.StructOf(g.columns(text)...)
	}
	return text
}

func (g *guess) numberType() arrow.DataType {
	switch {
	case g.seen == integers && !g.pastInt64:
		return arrow.PrimitiveTypes.Int64
	case g.seen == integers && !g.pastUint64 && !g.negative:
		return arrow.PrimitiveTypes.Uint64
	case (g.seen == integers || g.longFraction) && g.seen&notFiniteWords == 0 && g.wholeDigits+g.scale <= maxPrecision:
		return &arrow.Decimal128Type{Precision: maxPrecision, Scale: int32(g.scale)}
	}
	return arrow.PrimitiveTypes.Float64
}
