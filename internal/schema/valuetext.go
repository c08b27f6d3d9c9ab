package schema

import (
	"encoding/base64"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
)

// FormatValue returns a value of a canonical type as the Text that Literal
// reads back. A nested value is JSON. A null is "null", which reads back as
// null only for a nested type.
func FormatValue(column arrow.Array, row int) string {
	if column.IsNull(row) {
		return "null"
	}
	const date, clock = "2006-01-02", "15:04:05.999999999"
	switch a := column.(type) {
	case *array.String:
		return strings.Clone(a.Value(row))
	case *array.Binary, *array.FixedSizeBinary:
		return base64.StdEncoding.EncodeToString(bytesAt(a)(row))
	case *array.Float32:
		return strconv.FormatFloat(float64(a.Value(row)), 'g', -1, 32)
	case *array.Float64:
		return strconv.FormatFloat(a.Value(row), 'g', -1, 64)
	case *array.Decimal128:
		return string(AppendDecimal(nil, a.Value(row), scaleOf(a.DataType())))
	case *array.Date32:
		return time.Unix(int64(a.Value(row))*24*60*60, 0).UTC().Format(date)
	case *array.Time32:
		return timeOf(int64(a.Value(row)), a.DataType()).Format(clock)
	case *array.Time64:
		return timeOf(int64(a.Value(row)), a.DataType()).Format(clock)
	case *array.Timestamp:
		if familyOf(a.DataType()) == zonedTimestamps {
			return timeOf(int64(a.Value(row)), a.DataType()).Format(date + "T" + clock + "Z")
		}
		return timeOf(int64(a.Value(row)), a.DataType()).Format(date + "T" + clock)
	case *array.List, *array.Map, *array.Struct:
		return string(appendJSON(nil, a, row))
	case array.ExtensionArray:
		if isUUID(a.DataType()) {
			return formatUUID(bytesAt(a.Storage())(row))
		}
	}
	return column.ValueStr(row)
}

func timeOf(ticks int64, t arrow.DataType) time.Time {
	perSecond := int64(time.Second) / tick(t)
	return time.Unix(ticks/perSecond, ticks%perSecond*tick(t)).UTC()
}

// AppendDecimal appends a decimal with exactly scale digits after its point.
func AppendDecimal(out []byte, n decimal128.Num, scale int) []byte {
	if n.Sign() < 0 {
		out, n = append(out, '-'), n.Negate()
	}
	start := len(out)
	if n.HighBits() == 0 {
		out = strconv.AppendUint(out, n.LowBits(), 10)
	} else {
		out = append(out, strings.TrimPrefix(n.BigInt().String(), "-")...)
	}
	if scale <= 0 {
		return out
	}
	for len(out)-start <= scale {
		out = slices.Insert(out, start, '0')
	}
	return slices.Insert(out, len(out)-scale, '.')
}

func appendJSON(out []byte, column arrow.Array, row int) []byte {
	if column.IsNull(row) {
		return append(out, "null"...)
	}
	switch a := column.(type) {
	case *array.Struct:
		out = append(out, '{')
		for i := range a.NumField() {
			out = appendQuoted(out, a.DataType().(*arrow.StructType).Field(i).Name)
			out = append(appendJSON(append(out, ':'), a.Field(i), row), ',')
		}
		return closeJSON(out, '}')
	case *array.Map:
		out = append(out, '{')
		entries := a.ListValues().(*array.Struct)
		for i, end := a.ValueOffsets(row); i < end; i++ {
			out = appendQuoted(out, FormatValue(entries.Field(0), int(i)))
			out = append(appendJSON(append(out, ':'), entries.Field(1), int(i)), ',')
		}
		return closeJSON(out, '}')
	case *array.List:
		out = append(out, '[')
		for i, end := a.ValueOffsets(row); i < end; i++ {
			out = append(appendJSON(out, a.ListValues(), int(i)), ',')
		}
		return closeJSON(out, ']')
	}
	switch text := FormatValue(column, row); familyOf(column.DataType()) {
	case booleans, integers, floats, decimals:
		if text != "NaN" && !strings.HasSuffix(text, "Inf") {
			return append(out, text...)
		}
		fallthrough
	default:
		return appendQuoted(out, text)
	}
}

// closeJSON puts a bracket in place of the comma after the last item.
func closeJSON(out []byte, bracket byte) []byte {
	if out[len(out)-1] == ',' {
		out = out[:len(out)-1]
	}
	return append(out, bracket)
}

func appendQuoted(out []byte, text string) []byte {
	quoted, _ := json.Marshal(text) // a string always marshals
	return append(out, quoted...)
}
