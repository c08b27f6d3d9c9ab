package schema

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/internal/failure"
)

// namedTypes holds every canonical scalar type whose parameters can be listed.
var namedTypes = func() map[string]arrow.DataType {
	p := arrow.PrimitiveTypes
	all := []arrow.DataType{
		arrow.FixedWidthTypes.Boolean, p.Int8, p.Int16, p.Int32, p.Int64, p.Uint8, p.Uint16, p.Uint32, p.Uint64,
		p.Float32, p.Float64, arrow.BinaryTypes.String, arrow.BinaryTypes.Binary, uuidType, p.Date32,
	}
	for unit := arrow.Millisecond; unit <= arrow.Nanosecond; unit++ {
		all = append(all, timeOfDayType(unit), &arrow.TimestampType{Unit: unit}, &arrow.TimestampType{Unit: unit, TimeZone: "UTC"})
	}
	named := map[string]arrow.DataType{}
	for _, t := range all {
		named[FormatType(t)] = t
	}
	return named
}()

var (
	bareName   = regexp.MustCompile(`^[\pL\pN_]+`)
	parameters = regexp.MustCompile(`^\s*\([^()]*\)`)
	decimalOf  = regexp.MustCompile(`^decimal\((\d{1,2}),(\d{1,2})\)$`)
	fixedOf    = regexp.MustCompile(`^fixed\((\d{1,7})\)$`)
)

// FormatType returns a canonical type as ParseType reads it, and any other
// type under a name fit for a message.
func FormatType(t arrow.DataType) string {
	switch t := t.(type) {
	case nil:
		return "none"
	case *arrow.StringType:
		return "string"
	case *arrow.Date32Type:
		return "date"
	case *arrow.FixedSizeBinaryType:
		return fmt.Sprintf("fixed(%d)", t.ByteWidth)
	case *arrow.Decimal128Type:
		return fmt.Sprintf("decimal(%d,%d)", t.Precision, t.Scale)
	case *arrow.Time32Type:
		return fmt.Sprintf("time(%s)", t.Unit)
	case *arrow.Time64Type:
		return fmt.Sprintf("time(%s)", t.Unit)
	case *arrow.TimestampType:
		if t.TimeZone == "" {
			return fmt.Sprintf("timestamp(%s)", t.Unit)
		}
		return fmt.Sprintf("timestamp(%s,utc)", t.Unit)
	case *arrow.ListType:
		return "list<" + FormatType(t.Elem()) + ">"
	case *arrow.MapType:
		return "map<" + FormatType(t.KeyType()) + "," + FormatType(t.ItemType()) + ">"
	case *arrow.StructType:
		parts := make([]string, t.NumFields())
		for i, f := range t.Fields() {
			name := f.Name
			if name == "" || bareName.FindString(name) != name {
				name = strconv.Quote(name)
			}
			parts[i] = name + ":" + FormatType(f.Type)
		}
		return "struct<" + strings.Join(parts, ",") + ">"
	}
	if isUUID(t) {
		return "uuid"
	}
	return t.String()
}

// ParseType reads a type such as int64, decimal(12,2), timestamp(us,utc),
// list<string>, map<string,int32> or struct<a:int32,"b c":date>.
func ParseType(text string) (arrow.DataType, error) {
	p := typeParser{rest: text}
	t := p.parse(1)
	if p.problem == "" && strings.TrimSpace(p.rest) != "" {
		p.expected("the end")
	}
	if p.problem != "" {
		return nil, failure.Inputf("", "type %.200q: %s", text, p.problem)
	}
	return t, nil
}

// typeParser keeps its first problem and then reads no further, so that its
// methods need no error results.
type typeParser struct{ rest, problem string }

func (p *typeParser) fail(format string, args ...any) {
	if p.problem == "" {
		p.rest, p.problem = "", fmt.Sprintf(format, args...)
	}
}

func (p *typeParser) expected(what string) { p.fail("expected %s at %.20q", what, p.rest) }

func (p *typeParser) accept(token string) (found bool) {
	p.rest, found = strings.CutPrefix(strings.TrimSpace(p.rest), token)
	return found
}

func (p *typeParser) require(token string) {
	if !p.accept(token) {
		p.expected(strconv.Quote(token))
	}
}

func (p *typeParser) match(pattern *regexp.Regexp) string {
	p.rest = strings.TrimSpace(p.rest)
	found := pattern.FindString(p.rest)
	p.rest = p.rest[len(found):]
	return found
}

func (p *typeParser) fieldName() string {
	name := p.match(bareName)
	if name != "" {
		return name
	}
	if quoted, err := strconv.QuotedPrefix(p.rest); err == nil {
		p.rest = p.rest[len(quoted):]
		name, _ = strconv.Unquote(quoted)
	}
	if name == "" {
		p.expected("a field name")
	}
	return name
}

func (p *typeParser) parse(depth int) arrow.DataType {
	if depth > maxDepth {
		p.fail("types nest at most %d deep", maxDepth)
	}
	child := func(name string) arrow.Field {
		return arrow.Field{Name: name, Type: p.parse(depth + 1), Nullable: true}
	}
	var t arrow.DataType
	switch name := strings.ToLower(p.match(bareName)); name {
	case "list":
		p.require("<")
		t = arrow.ListOfField(child("element"))
	case "map":
		p.require("<")
		key := child("key")
		p.require(",")
		t = mapOf(key, child("value"))
	case "struct":
		p.require("<")
		var fields []arrow.Field
		for more := true; more; more = p.accept(",") {
			name := p.fieldName()
			p.require(":")
			fields = append(fields, child(name))
		}
		t = arrow.StructOf(fields...)
	default:
		return p.scalar(name + strings.ToLower(strings.Join(strings.Fields(p.match(parameters)), "")))
	}
	p.require(">")
	return t
}

func (p *typeParser) scalar(name string) arrow.DataType {
	if t, ok := namedTypes[name]; ok {
		return t
	}
	if m := decimalOf.FindStringSubmatch(name); m != nil {
		if precision, scale := digits(m[1]), digits(m[2]); precision >= 1 && precision <= maxPrecision && scale <= precision {
			return &arrow.Decimal128Type{Precision: int32(precision), Scale: int32(scale)}
		}
	}
	if m := fixedOf.FindStringSubmatch(name); m != nil {
		if t := canonicalScalar(&arrow.FixedSizeBinaryType{ByteWidth: digits(m[1])}); t != nil {
			return t
		}
	}
	p.fail("%.40q is not a column type", name)
	return arrow.Null
}

// digits reads a short number that a pattern has matched; an empty one is 0.
func digits(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}
