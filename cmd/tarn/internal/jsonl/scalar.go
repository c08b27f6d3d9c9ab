package jsonl

import (
	"encoding/base64"
	"math"
	"strings"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/google/uuid"
)

// readScalar adds the bytes of one value. Numbers and bools may be quoted, as
// the keys of maps and many writers' 64-bit integers are.
func (c *column) readScalar(at *cursor, token string) (bad *Error) {
	text, quoted := token, token[0] == '"'
	if quoted && c.id == arrow.STRING {
		c.values, bad = appendUnquoted(c.values, token)
		return bad
	}
	if quoted {
		if text, bad = at.unquote(token); bad != nil {
			return bad
		}
	}
	switch c.id {
	case arrow.BOOL:
		if text != "true" && text != "false" {
			return unexpected(token, "true or false")
		}
		c.values = append(c.values, byte(len("false")-len(text)))
	case arrow.INT8, arrow.INT16, arrow.INT32, arrow.INT64, arrow.UINT8, arrow.UINT16, arrow.UINT32, arrow.UINT64:
		n, ok := parseNumber(text)
		if !ok {
			return unexpected(token, "an integer")
		}
		value, ok := n.integer(arrow.IsSignedInteger(c.id), 8*c.width)
		if !ok {
			return refuse("%s does not fit %s", describe(token), c.t)
		}
		c.appendWord(value)
	case arrow.FLOAT32, arrow.FLOAT64:
		return c.readFloat(text, token)
	case arrow.DECIMAL128:
		return c.readDecimal(text, token)
	case arrow.LIST:
		return unexpected(token, "an array")
	case arrow.MAP, arrow.STRUCT:
		return unexpected(token, "an object")
	default:
		if !quoted {
			return unexpected(token, "a string")
		}
		return c.readText(text)
	}
	return nil
}

func (c *column) readFloat(text, token string) *Error {
	value, ok := parseFloat(text, 8*c.width)
	if !ok {
		if _, isNumber := parseNumber(text); isNumber {
			return refuse("%s does not fit %s", describe(token), c.t)
		}
		return unexpected(token, "a number")
	}
	if c.id == arrow.FLOAT32 {
		c.appendWord(uint64(math.Float32bits(float32(value))))
	} else {
		c.appendWord(math.Float64bits(value))
	}
	return nil
}

func (c *column) readDecimal(text, token string) *Error {
	n, ok := parseNumber(text)
	if !ok {
		return unexpected(token, "a number")
	}
	t := c.t.(*arrow.Decimal128Type)
	value, ok := n.scaled(int(t.Precision), int(t.Scale))
	if !ok {
		return refuse("%s does not fit decimal(%d,%d)", describe(token), t.Precision, t.Scale)
	}
	c.values = append(c.values, arrow.Decimal128Traits.CastToBytes([]decimal128.Num{value})...)
	return nil
}

// readText adds a value of a type that JSON has only as a string.
func (c *column) readText(text string) (bad *Error) {
	var word int64
	switch t := c.t.(type) {
	case *arrow.TimestampType:
		word, bad = parseTimestamp(text, t)
	case *arrow.Date32Type:
		word, bad = parseDate(text)
	case *arrow.Time32Type:
		word, bad = parseTimeOfDay(text, t.Unit)
	case *arrow.Time64Type:
		word, bad = parseTimeOfDay(text, t.Unit)
	case arrow.ExtensionType:
		id, err := uuid.Parse(text)
		if err != nil {
			return refuse("%.60q is not a UUID", text)
		}
		c.values = append(c.values, id[:]...)
		return nil
	default:
		return c.readBase64(text)
	}
	c.appendWord(uint64(word))
	return bad
}

func (c *column) readBase64(text string) *Error {
	before, unpadded := len(c.values), strings.TrimRight(text, "=")
	values, err := base64.RawStdEncoding.AppendDecode(c.values, unsafe.Slice(unsafe.StringData(unpadded), len(unpadded)))
	if err != nil {
		return refuse("%.60q is not base64", text)
	}
	if size := len(values) - before; c.width > 0 && size != c.width {
		return refuse("the value has %d bytes, and the column holds %d", size, c.width)
	}
	c.values = values
	return nil
}
