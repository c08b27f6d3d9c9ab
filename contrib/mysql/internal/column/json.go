package column

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// The tags of MySQL's binary JSON.
const (
	jsonSmallObject = iota
	jsonLargeObject
	jsonSmallArray
	jsonLargeArray
	jsonLiteral
	jsonInt16
	jsonUint16
	jsonInt32
	jsonUint32
	jsonInt64
	jsonUint64
	jsonDouble
	jsonString
	jsonOpaque = 15
)

// appendJSON appends a binary document as the very text that a SELECT gives, so
// that a value is the same whether the snapshot or the binlog brought it.
func appendJSON(dst, document []byte) []byte {
	if len(document) == 0 {
		return append(dst, "null"...)
	}
	return appendJSONValue(dst, document[0], document[1:len(document):len(document)])
}

func appendJSONValue(dst []byte, tag byte, data []byte) []byte {
	switch tag {
	case jsonSmallObject, jsonLargeObject, jsonSmallArray, jsonLargeArray:
		return appendJSONContainer(dst, tag, data)
	case jsonLiteral:
		return append(dst, [...]string{"null", "true", "false"}[data[0]]...)
	case jsonInt16:
		return strconv.AppendInt(dst, int64(int16(le.Uint16(data))), 10)
	case jsonInt32:
		return strconv.AppendInt(dst, int64(int32(le.Uint32(data))), 10)
	case jsonInt64:
		return strconv.AppendInt(dst, int64(le.Uint64(data)), 10)
	case jsonUint16, jsonUint32, jsonUint64:
		return strconv.AppendUint(dst, littleEndian(data[:2<<((tag-jsonUint16)/2)]), 10)
	case jsonDouble:
		return appendJSONDouble(dst, math.Float64frombits(le.Uint64(data)))
	case jsonString:
		return appendJSONString(dst, jsonCounted(data))
	case jsonOpaque:
		return appendJSONOpaque(dst, data[0], jsonCounted(data[1:]))
	}
	panic(ErrMalformed)
}

func jsonCounted(data []byte) []byte {
	size, n := binary.Uvarint(data)
	return data[n:][:size]
}

func appendJSONContainer(dst []byte, tag byte, data []byte) []byte {
	width, brackets, keyEntry := 2<<(tag&1), "[]", 0
	if tag <= jsonLargeObject {
		brackets, keyEntry = "{}", width+2
	}
	number := func(at int) int { return int(littleEndian(data[at : at+width])) }
	count := number(0)
	dst = append(dst, brackets[0])
	for i := range count {
		if i > 0 {
			dst = append(dst, ", "...)
		}
		if at := 2*width + i*keyEntry; keyEntry > 0 {
			dst = append(appendJSONString(dst, data[number(at):][:le.Uint16(data[at+width:])]), ": "...)
		}
		at := 2*width + count*keyEntry + i*(1+width)
		tag, start := data[at], at+1
		if inline := tag >= jsonLiteral && (tag <= jsonUint16 || width == 4 && tag <= jsonUint32); !inline {
			if start = number(start); start <= at {
				panic(ErrMalformed) // it could contain itself
			}
		}
		dst = appendJSONValue(dst, tag, data[start:])
	}
	return append(dst, brackets[1])
}

func appendJSONString(dst, text []byte) []byte {
	dst = append(dst, '"')
	for _, c := range text {
		switch {
		case c == '"' || c == '\\':
			dst = append(dst, '\\', c)
		case c >= ' ':
			dst = append(dst, c)
		case c >= '\b' && c <= '\r' && c != '\v':
			dst = append(dst, '\\', "btn fr"[c-'\b'])
		default:
			dst = fmt.Appendf(dst, `\u%04x`, c)
		}
	}
	return append(dst, '"')
}

func appendJSONDouble(dst []byte, f float64) []byte {
	start := len(dst)
	if size := math.Abs(f); size == 0 || size >= 1e-15 && (size < 1e15 || f != math.Trunc(f)) {
		if dst = strconv.AppendFloat(dst, f, 'f', -1, 64); bytes.IndexByte(dst[start:], '.') < 0 {
			dst = append(dst, ".0"...)
		}
		return dst
	}
	dst = strconv.AppendFloat(dst, f, 'e', -1, 64)
	if plus := bytes.IndexByte(dst[start:], '+'); plus >= 0 {
		dst = append(dst[:start+plus], dst[start+plus+1:]...)
	}
	return dst
}

// appendJSONOpaque appends a value that keeps its SQL type inside a document.
func appendJSONOpaque(dst []byte, sqlType byte, data []byte) []byte {
	switch sqlType {
	case mysql.MYSQL_TYPE_NEWDECIMAL:
		return appendPackedDecimal(dst, data[2:], int(data[0]), int(data[1]))
	case mysql.MYSQL_TYPE_VAR_STRING:
		return appendJSONString(dst, data)
	case mysql.MYSQL_TYPE_TIME:
		n, sign := int64(le.Uint64(data)), ""
		if n < 0 {
			n, sign = -n, "-"
		}
		return fmt.Appendf(dst, `"%s%02d:%02d:%02d.%06d"`, sign, n>>36&1023, n>>30&63, n>>24&63, n&0xffffff)
	case mysql.MYSQL_TYPE_DATE, mysql.MYSQL_TYPE_DATETIME, mysql.MYSQL_TYPE_TIMESTAMP:
		n := le.Uint64(data)
		dst = fmt.Appendf(dst, `"%04d-%02d-%02d`, n>>46/13, n>>46%13, n>>41&31)
		if sqlType != mysql.MYSQL_TYPE_DATE {
			dst = fmt.Appendf(dst, " %02d:%02d:%02d.%06d", n>>36&31, n>>30&63, n>>24&63, n&0xffffff)
		}
		return append(dst, '"')
	}
	const line = 57 // bytes that make 76 characters
	dst = fmt.Appendf(dst, `"base64:type%d:`, sqlType)
	for ; len(data) > line; data = data[line:] {
		dst = append(base64.StdEncoding.AppendEncode(dst, data[:line]), `\n`...)
	}
	return append(base64.StdEncoding.AppendEncode(dst, data), '"')
}
