package model

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/extensions"
)

var (
	// longPrefix outlasts the bounds that statistics keep.
	longPrefix = strings.Repeat("long/", 16)
	oddTexts   = []string{"p", "", "p/q", "..", "a,b", "é\x00", "P"}

	primitive = arrow.PrimitiveTypes
	timeTypes = []arrow.DataType{
		primitive.Date32, &arrow.TimestampType{Unit: arrow.Millisecond},
		&arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: "UTC"}, &arrow.TimestampType{Unit: arrow.Nanosecond, TimeZone: "UTC"},
	}
	// wideTypes can tell many keys apart.
	wideTypes = []arrow.DataType{
		primitive.Int32, primitive.Int64, primitive.Uint32, primitive.Uint64, arrow.BinaryTypes.String, arrow.BinaryTypes.String,
		arrow.BinaryTypes.Binary, &arrow.FixedSizeBinaryType{ByteWidth: 5}, &arrow.Decimal128Type{Precision: 9, Scale: 2}, timeTypes[2],
		extensions.NewUUIDType(),
	}
	exactTypes = append(append([]arrow.DataType{arrow.FixedWidthTypes.Boolean, primitive.Int8, primitive.Uint16}, wideTypes...), timeTypes...)
	flatTypes  = append([]arrow.DataType{primitive.Float32, primitive.Float64}, exactTypes...)
)

func (c column) isStruct() bool { return c.flat == nil && c.kind == arrow.STRUCT }

func (c column) isText() bool { return c.flat.ID() == arrow.STRING || c.flat.ID() == arrow.BINARY }

// nth returns a flat column's value number n. Numbers and times grow with n, and
// start below zero. Strings take turns in three ranges, and UUIDs are scattered.
func (c column) nth(n int) any {
	switch t := c.flat.(type) {
	case *arrow.BooleanType:
		return n%2 == 1
	case *arrow.Int8Type:
		return int64(n%250 - 125)
	case *arrow.Int16Type:
		return int64(n%30000 - 2)
	case *arrow.Uint16Type:
		return int64(n % 60000)
	case *arrow.Uint32Type, *arrow.Uint64Type:
		return int64(n)
	case *arrow.Int64Type:
		return int64(n-2) << 32
	case *arrow.Float32Type, *arrow.Float64Type:
		return float64(n-2) / 4
	case *arrow.Date32Type:
		return int64(n%3000*20 - 30)
	case *arrow.TimestampType:
		return c.ticks(time.Unix(int64(n-2)*7*3600+1800, 0))
	case *arrow.StringType, *arrow.BinaryType:
		if n < len(oddTexts) {
			return oddTexts[n]
		}
		return fmt.Sprintf("%s%06d", []string{"k", "k\x00", longPrefix}[n%3], n)
	case *arrow.FixedSizeBinaryType:
		return fmt.Sprintf("%0*x", t.ByteWidth, n)
	case *extensions.UUIDType:
		return fmt.Sprintf("%016x", uint64(n)*0x9e3779b97f4a7c15)
	}
	return int64(n - 2)
}

func (g *Generator) domain(c column) int {
	if c.domain > 0 {
		return c.domain
	}
	return g.clock + 20
}

// value returns a random value. Many lie near the clock, so that files differ in
// their bounds and filters have something to prune.
func (g *Generator) value(c column) any {
	switch {
	case g.chance(7):
		return nil
	case c.isStruct():
		row := record{}
		for _, child := range c.children {
			row = row.set(child.id, g.value(child))
		}
		return row
	case c.flat == nil:
		items := list{}
		for i := range g.rand.IntN(3) {
			if c.kind == arrow.MAP {
				items = append(items, c.children[0].nth(i))
			}
			items = append(items, g.value(c.children[len(c.children)-1]))
		}
		return items
	case arrow.IsFloating(c.flat.ID()) && g.chance(20):
		return oneOf(g, math.NaN(), math.Inf(1), math.Inf(-1), math.Copysign(0, -1))
	case c.domain > 0 || c.id%2 == 0:
		return c.nth(g.rand.IntN(g.domain(c)))
	}
	return c.nth(g.clock + g.rand.IntN(3))
}

// ordering returns a value that often ties with or loses to a recent one.
func (g *Generator) ordering(c column) any {
	if c.domain > 0 {
		return c.nth(g.rand.IntN(c.domain))
	}
	value := c.nth(max(0, g.clock/2+4-g.rand.IntN(8)))
	if value == 0.0 && g.chance(2) {
		return math.Copysign(0, -1)
	}
	return value
}

// part returns a value of a key or partition column.
func (g *Generator) part(m *Model, c column) any {
	for _, id := range m.key {
		if id == c.id {
			return c.nth(g.rand.IntN(c.domain))
		}
	}
	if g.chance(8) && !m.orders(c.id) {
		return nil
	}
	return c.nth(g.rand.IntN(c.domain))
}

func (g *Generator) key(m *Model) (row record) {
	for _, c := range m.pick(m.identity()) {
		row = row.set(c.id, g.part(m, c))
	}
	return row
}
