// Package column turns MySQL's values into Arrow columns. Rows of the binlog
// and rows of a result set go through one Builder, so both give the same bytes.
package column

import (
	"hash/fnv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

// Kind is a family of MySQL types. The spellings are stored in tables.
type Kind string

// The kinds of column.
const (
	Int       Kind = "int"
	Float     Kind = "float"
	Decimal   Kind = "decimal"
	Bit       Kind = "bit"
	Year      Kind = "year"
	Date      Kind = "date"
	Time      Kind = "time"
	DateTime  Kind = "datetime"
	Timestamp Kind = "timestamp"
	Text      Kind = "text"
	Binary    Kind = "binary"
	Enum      Kind = "enum"
	Set       Kind = "set"
	JSON      Kind = "json"
	Geometry  Kind = "geometry"
)

const maxDecimalDigits = 38 // what a decimal128 holds

// Type is what both the catalog and the binlog say of a column's type.
type Type struct {
	Kind Kind `json:"k"`
	// Size counts the bytes of a number or string, the digits of a decimal,
	// the bits of a bit field, or the labels of an enum or set.
	Size int64 `json:"n,omitempty"`
	// Scale counts the digits after the point, also of seconds.
	Scale    int    `json:"s,omitempty"`
	Unsigned bool   `json:"u,omitempty"`
	Padded   bool   `json:"p,omitempty"` // CHAR or BINARY
	Required bool   `json:"r,omitempty"`
	Charset  string `json:"c,omitempty"`
	Labels   uint32 `json:"l,omitempty"` // HashLabels of an enum or set
}

// Column is a column of a source table, with what decoding it needs.
type Column struct {
	Name   string
	Type   Type
	Labels []string
	// Width is the size in the binlog of a string's length, or of an enum or set.
	Width int
	// Charset converts text to UTF-8. It is nil where there is nothing to do.
	Charset Charset
}

// Charset appends text, converted to UTF-8, to dst.
type Charset func(dst, text []byte) []byte

// Definition is a source table's columns and the positions of its primary key.
type Definition struct {
	Columns []Column
	Key     []int
}

// HashLabels summarizes the labels of an enum or set.
func HashLabels(labels []string) uint32 {
	h := fnv.New32a()
	h.Write([]byte(strings.Join(labels, "\x00")))
	return h.Sum32()
}

// Arrow returns the type in which the column's values arrive.
func (t Type) Arrow() arrow.DataType {
	p := arrow.PrimitiveTypes
	switch t.Kind {
	case Int:
		if t.Unsigned {
			return [...]arrow.DataType{1: p.Uint8, 2: p.Uint16, 3: p.Uint32, 4: p.Uint32, 8: p.Uint64}[t.Size]
		}
		return [...]arrow.DataType{1: p.Int8, 2: p.Int16, 3: p.Int32, 4: p.Int32, 8: p.Int64}[t.Size]
	case Float:
		if t.Size == 4 {
			return p.Float32
		}
		return p.Float64
	case Decimal:
		if t.Size <= maxDecimalDigits {
			return &arrow.Decimal128Type{Precision: int32(t.Size), Scale: int32(t.Scale)}
		}
	case Bit:
		return p.Uint64
	case Year:
		return p.Int16
	case Date:
		return p.Date32
	case Time:
		return p.Int64 // it spans 838 hours either way, so it is no time of day
	case DateTime:
		return &arrow.TimestampType{Unit: arrow.Microsecond}
	case Timestamp:
		return &arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: "UTC"}
	case Binary, Geometry:
		return arrow.BinaryTypes.Binary
	}
	return arrow.BinaryTypes.String
}

// Keeps reports whether altering a column of type old to c leaves every value
// as it was. ALTER TABLE logs no rows, so otherwise they must be read again.
func (c Column) Keeps(old Type) bool {
	t := c.Type
	if t.Kind != old.Kind || t.Required && !old.Required || t.Size < old.Size || t.Charset != old.Charset {
		return false
	}
	switch t.Kind {
	case Int:
		return t.Unsigned == old.Unsigned || old.Unsigned && t.Size > old.Size
	case Float:
		return false // FLOAT(M,D) rounds, and the binlog does not show M and D
	case Decimal:
		return t.Scale == old.Scale && (old.Unsigned || !t.Unsigned)
	case Text:
		return old.Padded || !t.Padded
	case Binary:
		return !t.Padded || old.Padded && t.Size == old.Size
	case Enum, Set:
		return HashLabels(c.Labels[:old.Size]) == old.Labels
	}
	return t.Scale >= old.Scale
}
