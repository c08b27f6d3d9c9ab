package jsonl

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/parquet-go/jsonlite"
)

// The states of a row of a column.
const (
	absent byte = iota
	null
	set
)

// A column collects the values of one field from the lines of a chunk.
//
// Unlike Arrow's builders it can drop its last rows, which is how a line that
// fails halfway leaves no trace. A field's column may be shorter than its
// parent: the rows that lack the field are filled in when it next appears.
type column struct {
	name, quoted string
	t            arrow.DataType
	id           arrow.Type
	// width is the bytes of one value; 0 if it has offsets, or only children.
	width    int
	states   []byte
	values   []byte
	offsets  []int32
	children []*column
	byName   map[string]int
}

func newColumn(name string, t arrow.DataType) *column {
	c := &column{name: name, quoted: jsonlite.Quote(name), t: t, id: t.ID()}
	switch t := t.(type) {
	case *arrow.StringType, *arrow.BinaryType:
		c.offsets = []int32{0}
	case *arrow.ListType:
		c.offsets, c.children = []int32{0}, []*column{newColumn("", t.Elem())}
	case *arrow.MapType:
		c.offsets, c.children = []int32{0}, []*column{newColumn("", t.KeyType()), newColumn("", t.ItemType())}
	case *arrow.StructType:
		c.byName = make(map[string]int, t.NumFields())
		for i, f := range t.Fields() {
			c.children, c.byName[f.Name] = append(c.children, newColumn(f.Name, f.Type)), i
		}
	case arrow.FixedWidthDataType:
		c.width = (t.BitWidth() + 7) / 8
	}
	return c
}

// fill adds rows with no value until there are n.
func (c *column) fill(n int, state byte) {
	for len(c.states) < n {
		c.states = append(c.states, state)
		c.values = append(c.values, make([]byte, c.width)...)
		if c.offsets != nil {
			c.offsets = append(c.offsets, c.offsets[len(c.offsets)-1])
		}
	}
}

// truncate drops the rows from n on, and whatever a failed row left behind.
func (c *column) truncate(n int) {
	n = min(n, len(c.states))
	c.states = c.states[:n]
	end := n * c.width
	if c.offsets != nil {
		c.offsets = c.offsets[:n+1]
		n, end = int(c.offsets[n]), int(c.offsets[n])
	}
	c.values = c.values[:min(end, len(c.values))]
	for _, child := range c.children {
		child.truncate(n)
	}
}

// read adds the value that starts with token.
func (c *column) read(at *cursor, token string) (bad *Error) {
	switch {
	case token == "null":
		c.fill(len(c.states)+1, null)
		return nil
	case c.id == arrow.NULL:
		bad = at.skip(token)
	case c.id == arrow.STRUCT && token == "{":
		return c.readFields(at)
	case c.id == arrow.MAP && token == "{":
		bad = c.readEntries(at)
	case (c.id == arrow.LIST || c.id == arrow.MAP) && token == "[":
		bad = c.readElements(at)
	default:
		bad = c.readScalar(at, token)
	}
	if bad != nil {
		return bad
	}
	if c.children != nil {
		c.offsets = append(c.offsets, int32(len(c.children[0].states)))
	} else if c.offsets != nil {
		c.offsets = append(c.offsets, int32(len(c.values)))
	}
	c.states = append(c.states, set)
	return nil
}

// readFields adds the object that has just been opened.
func (c *column) readFields(at *cursor) *Error {
	row := len(c.states)
	for next, first := 0, true; ; next, first = next+1, false {
		quoted, token, bad := at.member(first)
		if quoted == "" {
			c.states = append(c.states, set)
			return bad
		}
		// Fields mostly come in the order of the columns.
		if next >= len(c.children) || c.children[next].quoted != quoted {
			name, bad := at.unquote(quoted)
			if bad != nil {
				return bad
			}
			var known bool
			if next, known = c.byName[name]; !known {
				return refuse("%s", UnknownColumn).under(strings.Clone(name))
			}
		}
		child := c.children[next]
		if len(child.states) > row {
			return refuse("the field appears twice").under(child.name)
		}
		child.fill(row, absent)
		if bad := child.read(at, token); bad != nil {
			return bad.under(child.name)
		}
	}
}

// readEntries adds the entries of a map that is written as an object.
func (c *column) readEntries(at *cursor) *Error {
	keys, items := c.children[0], c.children[1]
	for start, first := len(keys.states), true; ; first = false {
		quoted, token, bad := at.member(first)
		if quoted == "" {
			if bad == nil {
				bad = keys.checkDistinct(start)
			}
			return bad
		}
		if bad = keys.read(at, quoted); bad == nil {
			bad = items.read(at, token)
		}
		if bad != nil {
			return bad
		}
	}
}

// checkDistinct refuses a value that repeats among the scalars from row start on.
func (c *column) checkDistinct(start int) *Error {
	values := make([][]byte, 0, 16)
	for row := start; row < len(c.states); row++ {
		if c.offsets != nil {
			values = append(values, c.values[c.offsets[row]:c.offsets[row+1]])
		} else {
			values = append(values, c.values[row*c.width:][:c.width])
		}
	}
	slices.SortFunc(values, slices.Compare)
	if len(slices.CompactFunc(values, slices.Equal)) < len(values) {
		return refuse("a key of the map appears twice")
	}
	return nil
}

// readElements adds the elements of a list, or the [key, value] pairs of a map.
func (c *column) readElements(at *cursor) *Error {
	for first := true; ; first = false {
		token, bad := at.element(first, "]")
		switch {
		case token == "":
			return bad
		case c.id == arrow.LIST:
			bad = c.children[0].read(at, token)
		default:
			bad = c.readPair(at, token)
		}
		if bad != nil {
			return bad
		}
	}
}

func (c *column) readPair(at *cursor, token string) *Error {
	for i, child := range c.children {
		if token != [...]string{"[", ","}[i] {
			return unexpected(token, "a [key, value] pair")
		}
		if token = at.next(); !startsValue(token) || i == 0 && token == "null" {
			return unexpected(token, "a [key, value] pair")
		}
		if bad := child.read(at, token); bad != nil {
			return bad
		}
		token = at.next()
	}
	if token != "]" {
		return unexpected(token, "the end of the pair")
	}
	return nil
}

// appendWord adds a value of the column's width, which is at most 8 bytes.
func (c *column) appendWord(value uint64) {
	switch c.width {
	case 1:
		c.values = append(c.values, byte(value))
	case 2:
		c.values = binary.NativeEndian.AppendUint16(c.values, uint16(value))
	case 4:
		c.values = binary.NativeEndian.AppendUint32(c.values, uint32(value))
	default:
		c.values = binary.NativeEndian.AppendUint64(c.values, value)
	}
}

// bitmap packs the rows whose byte equals wanted, and counts the others.
func bitmap(rows []byte, wanted byte) (bits *memory.Buffer, others int) {
	packed := make([]byte, (len(rows)+7)/8)
	for i, b := range rows {
		if b == wanted {
			packed[i>>3] |= 1 << (i & 7)
		} else {
			others++
		}
	}
	return memory.NewBufferBytes(packed), others
}

// finish returns the column as an array of n rows.
func (c *column) finish(n int) arrow.ArrayData {
	c.fill(n, absent)
	valid, nulls := bitmap(c.states, set)
	if nulls == 0 {
		valid = nil
	}
	buffers, childRows := []*memory.Buffer{valid}, n
	if c.offsets != nil {
		buffers, childRows = append(buffers, memory.NewBufferBytes(arrow.Int32Traits.CastToBytes(c.offsets))), int(c.offsets[n])
	}
	var children []arrow.ArrayData
	for _, child := range c.children {
		children = append(children, child.finish(childRows))
	}
	switch c.id {
	case arrow.BOOL:
		values, _ := bitmap(c.values, 1)
		buffers = append(buffers, values)
	case arrow.MAP:
		children = []arrow.ArrayData{array.NewData(c.t.(*arrow.MapType).Elem(), childRows, []*memory.Buffer{nil}, children, 0, 0)}
	case arrow.LIST, arrow.STRUCT:
	default:
		buffers = append(buffers, memory.NewBufferBytes(c.values))
	}
	return array.NewData(c.t, n, buffers, children, nulls, 0)
}
