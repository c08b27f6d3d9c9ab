package column

import (
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// ErrMalformed reports a row that does not fit its table's definition.
var ErrMalformed = errors.New("a row does not match its table's definition")

// Builder gathers rows of one definition in Arrow's layout.
//
// It decodes from the wire straight into column buffers, with no value boxed
// and no allocation for a row. The decoders index their input without checks of
// their own; each entry point turns the runtime's bounds failure into
// ErrMalformed, after which the Builder must be dropped.
type Builder struct {
	vectors []vector
	schema  *arrow.Schema
	keyEnd  int // the columns from here on are outside the key
	rows    int
	deletes []int32
}

// Rows is a batch of source rows, in the order in which they apply.
type Rows struct {
	Batch arrow.RecordBatch
	// Deletes lists, in order, the rows that only name a key to delete.
	Deletes []int32
}

// form is how a value is laid out on the wire, as a number that switches fast.
type form uint8

const (
	plainForm form = iota // little-endian, as in Arrow
	int24Form
	decimalForm
	bitForm
	yearForm
	dateForm
	timeForm
	dateTimeForm
	timestampForm
	bytesForm
	enumForm
	setForm
	jsonForm
)

var forms = map[Kind]form{
	Decimal: decimalForm, Bit: bitForm, Year: yearForm, Date: dateForm, Time: timeForm, DateTime: dateTimeForm,
	Timestamp: timestampForm, Text: bytesForm, Binary: bytesForm, Geometry: bytesForm, Enum: enumForm, Set: setForm,
	JSON: jsonForm,
}

type vector struct {
	form    form
	key     bool
	pad     int // the length to which zeros fill a BINARY value
	size    int // of a value in Arrow, or 0 if it varies
	stored  int // of a value in the binlog, or 0 if it has a length before it
	values  []byte
	offsets []int32
	nulls   []int32
	Column
}

// NewBuilder returns a Builder of rows that have all of d's columns.
func NewBuilder(d *Definition) *Builder {
	b := &Builder{vectors: make([]vector, len(d.Columns))}
	fields := make([]arrow.Field, len(d.Columns))
	for i, c := range d.Columns {
		v := vector{Column: c, form: forms[c.Type.Kind], key: slices.Contains(d.Key, i), stored: storedSize(c)}
		fields[i] = arrow.Field{Name: c.Name, Type: c.Type.Arrow(), Nullable: true}
		if fixed, ok := fields[i].Type.(arrow.FixedWidthDataType); ok {
			v.size = fixed.Bytes()
		} else {
			v.offsets = []int32{0}
		}
		if c.Type.Kind == Int && c.Type.Size == 3 {
			v.form = int24Form
		}
		if c.Type.Kind == Binary && c.Type.Padded {
			v.pad = int(c.Type.Size)
		}
		if v.key {
			b.keyEnd = i + 1
		}
		b.vectors[i] = v
	}
	b.schema = arrow.NewSchema(fields, nil)
	return b
}

// Len returns the number of rows gathered.
func (b *Builder) Len() int { return b.rows }

// Shape is the size of each column of a batch, by which the next can be foreseen.
type Shape struct {
	Rows  int
	bytes []int
}

// Shape returns the shape of the rows gathered.
func (b *Builder) Shape() *Shape {
	s := &Shape{b.rows, make([]int, len(b.vectors))}
	for i := range b.vectors {
		s.bytes[i] = len(b.vectors[i].values)
	}
	return s
}

// Reserve makes room for so many rows like those of a shape, since growing copies every buffer several times.
func (b *Builder) Reserve(like *Shape, rows int) {
	rows += rows / 16
	for i := range b.vectors {
		v := &b.vectors[i]
		if v.values = slices.Grow(v.values, like.bytes[i]*rows/like.Rows); v.size == 0 {
			v.offsets = slices.Grow(v.offsets, rows)
		}
	}
}

// Finish returns the rows gathered and empties the Builder.
func (b *Builder) Finish() Rows {
	arrays := make([]arrow.Array, len(b.vectors))
	for i := range b.vectors {
		v := &b.vectors[i]
		buffers := []*memory.Buffer{v.validity(b.rows)}
		if v.size == 0 {
			buffers = append(buffers, memory.NewBufferBytes(arrow.GetBytes(v.offsets)))
			v.offsets = []int32{0}
		}
		buffers = append(buffers, memory.NewBufferBytes(v.values))
		arrays[i] = array.MakeFromData(array.NewData(b.schema.Field(i).Type, b.rows, buffers, nil, len(v.nulls), 0))
		v.values, v.nulls = nil, v.nulls[:0]
	}
	rows := Rows{array.NewRecordBatch(b.schema, arrays, int64(b.rows)), b.deletes}
	b.rows, b.deletes = 0, nil
	return rows
}

// Bytes returns the size of the values gathered.
func (b *Builder) Bytes() (n int) {
	for i := range b.vectors {
		n += len(b.vectors[i].values) + 4*len(b.vectors[i].offsets)
	}
	return n
}

func (v *vector) validity(rows int) *memory.Buffer {
	if len(v.nulls) == 0 {
		return nil
	}
	bits := make([]byte, (rows+7)/8)
	bitutil.SetBitsTo(bits, 0, int64(rows), true)
	for _, row := range v.nulls {
		bitutil.ClearBit(bits, int(row))
	}
	return memory.NewBufferBytes(bits)
}

func (v *vector) null(row int) {
	v.nulls = append(v.nulls, int32(row))
	if v.size == 0 {
		v.end()
	} else {
		v.values = append(v.values, make([]byte, v.size)...)
	}
}

// end closes a value of varying length.
func (v *vector) end() { v.offsets = append(v.offsets, int32(len(v.values))) }

func (v *vector) text(value []byte) {
	if v.Charset != nil {
		v.values = v.Charset(v.values, value)
	} else {
		v.values = append(v.values, value...)
		if len(value) < v.pad {
			v.values = append(v.values, make([]byte, v.pad-len(value))...)
		}
	}
	v.end()
}

func recoverMalformed(err *error) {
	if recover() != nil {
		*err = ErrMalformed
	}
}

func littleEndian(b []byte) (n uint64) {
	for i, x := range b {
		n |= uint64(x) << (8 * i)
	}
	return n
}

func bigEndian(b []byte) (n uint64) {
	for _, x := range b {
		n = n<<8 | uint64(x)
	}
	return n
}
