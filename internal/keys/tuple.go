package keys

import (
	"bytes"
	"errors"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

const (
	nullTag  = 0x00
	valueTag = 0x01
	// In a delimited string a zero byte is followed by one of these two.
	terminator  = 0x01
	escapedZero = 0xFF
)

var (
	errTooLarge = errors.New("the keys of one batch exceed 2 GiB")
	errBadTuple = errors.New("bytes do not encode a tuple of the columns' types")
)

// Encode makes record keys from columns of equal length that hold no null.
// Parts are as by Values; a string that is not last is escaped and terminated.
func Encode(columns []arrow.Array) (List, error) {
	parts := make([]List, len(columns))
	for i, column := range columns {
		part, err := Values(column)
		if err == nil && part.Width == 0 && i < len(columns)-1 {
			part, err = delimit(part)
		}
		if err != nil {
			return List{}, err
		}
		parts[i] = part.WithWidth()
	}
	return joinChecked(parts)
}

// WithWidth returns the list without its offsets if all entries have one length,
// as text ids often do. Reaching an entry then costs one cache miss, not two.
func (l List) WithWidth() List {
	if l.Width > 0 || l.Len() == 0 {
		return l
	}
	width := l.Offsets[1] - l.Offsets[0]
	for i, offset := range l.Offsets {
		if width == 0 || offset != l.Offsets[0]+int32(i)*width {
			return l
		}
	}
	return List{Data: l.bytes(), Width: int(width)}
}

// EncodeTuple encodes nullable columns so that each entry delimits itself and
// may be followed by more bytes. Nulls sort first. Of no columns it makes an
// empty list.
func EncodeTuple(columns []arrow.Array) (List, error) {
	parts := make([]List, len(columns))
	for i, column := range columns {
		part, err := Values(column)
		if err == nil && part.Width == 0 {
			part, err = delimit(part)
		}
		if err == nil {
			part, err = tag(part, column)
		}
		if err != nil {
			return List{}, err
		}
		parts[i] = part
	}
	return joinChecked(parts)
}

func joinChecked(parts []List) (List, error) {
	size := 0
	for i := range parts {
		if parts[i].Len() != parts[0].Len() {
			return List{}, errors.New("key columns differ in length")
		}
		size += len(parts[i].bytes())
	}
	if size > math.MaxInt32 {
		return List{}, errTooLarge
	}
	return join(parts), nil
}

// delimit escapes and terminates each entry.
func delimit(l List) (List, error) {
	n, all := l.Len(), l.bytes()
	zeros := bytes.Count(all, []byte{0})
	size := len(all) + zeros + 2*n
	if size > math.MaxInt32 {
		return List{}, errTooLarge
	}
	data, offsets := make([]byte, 0, size), make([]int32, n+1)
	for i := range n {
		rest := l.At(i)
		for zeros > 0 {
			at := bytes.IndexByte(rest, 0)
			if at < 0 {
				break
			}
			data = append(append(data, rest[:at]...), 0, escapedZero)
			rest = rest[at+1:]
			zeros--
		}
		data = append(append(data, rest...), 0, terminator)
		offsets[i+1] = int32(len(data))
	}
	return List{Data: data, Offsets: offsets}, nil
}

// tag marks each entry as a value, or replaces it where the column is null.
func tag(l List, column arrow.Array) (List, error) {
	n, nullable := l.Len(), column.NullN() > 0
	size := len(l.bytes()) + n
	if size > math.MaxInt32 {
		return List{}, errTooLarge
	}
	if l.Width > 0 && !nullable {
		out := List{Data: bytes.Repeat([]byte{valueTag}, size), Width: l.Width + 1}
		scatter(out.Data, 1, out.Width, l)
		return out, nil
	}
	out := List{Data: make([]byte, 0, size), Offsets: make([]int32, n+1)}
	valid, first := column.NullBitmapBytes(), column.Data().Offset()
	for i := range n {
		if bit := uint(first + i); nullable && valid[bit/8]>>(bit%8)&1 == 0 {
			out.Data = append(out.Data, nullTag)
		} else {
			out.Data = append(append(out.Data, valueTag), l.At(i)...)
		}
		out.Offsets[i+1] = int32(len(out.Data))
	}
	return out, nil
}

// DecodeTuple turns one entry made by EncodeTuple into arrays of length 1.
func DecodeTuple(types []arrow.DataType, tuple []byte) ([]arrow.Array, error) {
	columns := make([]arrow.Array, len(types))
	for i, t := range types {
		width, err := encodedWidth(t)
		if err != nil {
			return nil, err
		}
		if len(tuple) == 0 || tuple[0] > valueTag {
			return nil, errBadTuple
		}
		if tuple[0] == nullTag {
			columns[i], tuple = nullOf(t), tuple[1:]
			continue
		}
		var value []byte
		if value, tuple, err = cutValue(tuple[1:], width); err != nil {
			return nil, err
		}
		var l List
		l.Append(value)
		if columns[i], err = FromValues(t, l); err != nil {
			return nil, err
		}
	}
	if len(tuple) > 0 {
		return nil, errBadTuple
	}
	return columns, nil
}

func nullOf(t arrow.DataType) arrow.Array {
	builder := array.NewBuilder(memory.DefaultAllocator, t)
	builder.AppendNull()
	return builder.NewArray()
}

// cutValue takes a value of the given width, or a delimited one if that is 0.
func cutValue(data []byte, width int) (value, rest []byte, err error) {
	if width > 0 {
		if len(data) < width {
			return nil, nil, errBadTuple
		}
		return data[:width], data[width:], nil
	}
	for {
		before, after, _ := bytes.Cut(data, []byte{0})
		value = append(value, before...)
		if len(after) == 0 || after[0] != terminator && after[0] != escapedZero {
			return nil, nil, errBadTuple
		}
		if data = after[1:]; after[0] == terminator {
			return value, data, nil
		}
		value = append(value, 0)
	}
}
