package jsonl

import (
	"encoding/base64"
	"encoding/hex"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/parquet-go/jsonlite"
)

const flushBytes = 256 << 10

// A Writer writes batches as JSON Lines.
type Writer struct {
	output io.Writer
	buffer []byte
}

// NewWriter returns a Writer that needs no flushing or closing.
func NewWriter(output io.Writer) *Writer { return &Writer{output: output} }

// Write writes a line for each row, with every column, null or not.
func (w *Writer) Write(batch arrow.RecordBatch) error {
	format, rows := objectFormatter(batch.Schema().Fields(), batch.Column), int(batch.NumRows())
	for row := range rows {
		w.buffer = append(format(w.buffer, row), '\n')
		if len(w.buffer) >= flushBytes || row == rows-1 {
			_, err := w.output.Write(w.buffer)
			if w.buffer = w.buffer[:0]; err != nil {
				return err
			}
		}
	}
	return nil
}

// A Formatter appends the JSON of one row.
type Formatter func(dst []byte, row int) []byte

// AppendRow appends one row of a batch of input, without the fields that the
// batch marks as absent in it.
func AppendRow(dst []byte, batch arrow.RecordBatch, row int) []byte {
	var fields []arrow.Field
	var columns []arrow.Array
	for i, f := range batch.Schema().Fields() {
		lacking := strings.HasPrefix(f.Name, absentPrefix)
		for _, at := range batch.Schema().FieldIndices(absentPrefix + f.Name) {
			marks, ok := batch.Column(at).(*array.Boolean)
			lacking = ok && marks.Value(row)
		}
		if !lacking {
			fields, columns = append(fields, f), append(columns, batch.Column(i))
		}
	}
	return objectFormatter(fields, func(i int) arrow.Array { return columns[i] })(dst, row)
}

// ValueFormatter formats the values of a column.
func ValueFormatter(column arrow.Array) Formatter {
	format := nonNullFormatter(column)
	if column.NullN() == 0 {
		return format
	}
	return func(dst []byte, row int) []byte {
		if column.IsNull(row) {
			return append(dst, "null"...)
		}
		return format(dst, row)
	}
}

func nonNullFormatter(column arrow.Array) Formatter {
	switch c := column.(type) {
	case *array.Null:
		return func(dst []byte, _ int) []byte { return append(dst, "null"...) }
	case *array.Boolean:
		return func(dst []byte, row int) []byte { return strconv.AppendBool(dst, c.Value(row)) }
	case *array.Int8:
		return integerFormatter(c.Values())
	case *array.Int16:
		return integerFormatter(c.Values())
	case *array.Int32:
		return integerFormatter(c.Values())
	case *array.Int64:
		return integerFormatter(c.Values())
	case *array.Uint8:
		return integerFormatter(c.Values())
	case *array.Uint16:
		return integerFormatter(c.Values())
	case *array.Uint32:
		return integerFormatter(c.Values())
	case *array.Uint64:
		return func(dst []byte, row int) []byte { return strconv.AppendUint(dst, c.Value(row), 10) }
	case *array.Float32:
		return func(dst []byte, row int) []byte { return appendFloat(dst, float64(c.Value(row)), 32) }
	case *array.Float64:
		return func(dst []byte, row int) []byte { return appendFloat(dst, c.Value(row), 64) }
	case *array.Decimal128:
		scale := int(c.DataType().(*arrow.Decimal128Type).Scale)
		return func(dst []byte, row int) []byte { return appendDecimal(dst, c.Value(row), scale) }
	case *array.String:
		return func(dst []byte, row int) []byte { return jsonlite.AppendQuote(dst, c.Value(row)) }
	case *array.Struct:
		return objectFormatter(c.DataType().(*arrow.StructType).Fields(), c.Field)
	case *array.Map:
		return mapFormatter(c)
	case *array.List:
		return sequenceFormatter(c, '[', ValueFormatter(c.ListValues()), ']')
	}
	if format := textFormatter(column); format != nil {
		return func(dst []byte, row int) []byte { return append(format(append(dst, '"'), row), '"') }
	}
	// No table holds other types, but a rejected row of a foreign file can.
	return func(dst []byte, row int) []byte { return jsonlite.AppendQuote(dst, column.ValueStr(row)) }
}

func integerFormatter[V int8 | int16 | int32 | int64 | uint8 | uint16 | uint32](values []V) Formatter {
	return func(dst []byte, row int) []byte { return strconv.AppendInt(dst, int64(values[row]), 10) }
}

// textFormatter formats, without quotes, the types that need no escapes.
func textFormatter(column arrow.Array) Formatter {
	switch c := column.(type) {
	case interface{ Value(int) []byte }:
		return func(dst []byte, row int) []byte { return base64.StdEncoding.AppendEncode(dst, c.Value(row)) }
	case *array.Date32:
		return func(dst []byte, row int) []byte {
			return appendDate(dst, time.Unix(int64(c.Value(row))*secondsPerDay, 0).UTC())
		}
	case *array.Time32:
		unit := c.DataType().(*arrow.Time32Type).Unit
		return func(dst []byte, row int) []byte { return appendClock(dst, c.Value(row).ToTime(unit)) }
	case *array.Time64:
		unit := c.DataType().(*arrow.Time64Type).Unit
		return func(dst []byte, row int) []byte { return appendClock(dst, c.Value(row).ToTime(unit)) }
	case *array.Timestamp:
		t := c.DataType().(*arrow.TimestampType)
		return func(dst []byte, row int) []byte {
			at := c.Value(row).ToTime(t.Unit)
			if dst = appendClock(append(appendDate(dst, at), 'T'), at); t.TimeZone != "" {
				dst = append(dst, 'Z')
			}
			return dst
		}
	case array.ExtensionArray:
		if ids, ok := c.Storage().(*array.FixedSizeBinary); ok && c.ExtensionType().ExtensionName() == "arrow.uuid" {
			return func(dst []byte, row int) []byte { return appendUUID(dst, ids.Value(row)) }
		}
	}
	return nil
}

func appendUUID(dst, id []byte) []byte {
	for _, part := range [...][]byte{id[:4], id[4:6], id[6:8], id[8:10]} {
		dst = append(hex.AppendEncode(dst, part), '-')
	}
	return hex.AppendEncode(dst, id[10:])
}

func objectFormatter(fields []arrow.Field, column func(int) arrow.Array) Formatter {
	labels, formats := make([]string, len(fields)), make([]Formatter, len(fields))
	for i, f := range fields {
		if labels[i], formats[i] = jsonlite.Quote(f.Name)+":", ValueFormatter(column(i)); i > 0 {
			labels[i] = "," + labels[i]
		}
	}
	return func(dst []byte, row int) []byte {
		dst = append(dst, '{')
		for i, format := range formats {
			dst = format(append(dst, labels[i]...), row)
		}
		return append(dst, '}')
	}
}

func sequenceFormatter(list array.ListLike, opener byte, element Formatter, closer byte) Formatter {
	return func(dst []byte, row int) []byte {
		dst = append(dst, opener)
		from, to := list.ValueOffsets(row)
		for i := from; i < to; i++ {
			if i > from {
				dst = append(dst, ',')
			}
			dst = element(dst, int(i))
		}
		return append(dst, closer)
	}
}

// mapFormatter writes an object, or [key, value] pairs if the keys are nested.
func mapFormatter(m *array.Map) Formatter {
	key, item := ValueFormatter(m.Keys()), ValueFormatter(m.Items())
	if arrow.IsNested(m.Keys().DataType().ID()) {
		return sequenceFormatter(m, '[', func(dst []byte, i int) []byte {
			return append(item(append(key(append(dst, '['), i), ','), i), ']')
		}, ']')
	}
	return sequenceFormatter(m, '{', func(dst []byte, i int) []byte {
		start := len(dst)
		if dst = key(dst, i); dst[start] != '"' {
			dst = append(dst, '"', '"')
			copy(dst[start+1:], dst[start:len(dst)-2])
			dst[start] = '"'
		}
		return item(append(dst, ':'), i)
	}, '}')
}
