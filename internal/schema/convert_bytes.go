package schema

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

const (
	notUTF8 = "the string is not valid UTF-8"
	notUUID = "a UUID is written as 8-4-4-4-12 hexadecimal digits"
)

func (s source) variableBytes(to arrow.DataType) arrow.ArrayData {
	var offsets []int32
	var data []byte
	var first int
	var problem string
	switch s.array.DataType().ID() {
	case arrow.STRING, arrow.BINARY:
		data = s.buffer(2)
		offsets, first, problem = rebase(offsetsOf[int32](s), len(data))
	case arrow.LARGE_STRING, arrow.LARGE_BINARY:
		data = s.buffer(2)
		offsets, first, problem = rebase(offsetsOf[int64](s), len(data))
	default:
		offsets, data, problem = s.packBytes()
	}
	if problem != "" {
		return s.abandon(to, problem)
	}
	data = data[first : first+int(offsets[len(offsets)-1])]
	if to.ID() == arrow.STRING && s.matching == byName && !allUTF8(offsets, data) {
		for i := range s.array.Len() {
			if !utf8.Valid(data[offsets[i]:offsets[i+1]]) {
				s.reject(i, notUTF8)
			}
		}
	}
	return s.result(to, nil, arrow.GetBytes(offsets), data)
}

// allUTF8 reports whether every string is valid: the whole is, and none starts
// inside a character.
func allUTF8(offsets []int32, data []byte) bool {
	if isASCII(data) {
		return true
	}
	for _, offset := range offsets {
		if int(offset) < len(data) && !utf8.RuneStart(data[offset]) {
			return false
		}
	}
	return utf8.Valid(data)
}

func isASCII(data []byte) bool {
	word := binary.LittleEndian.Uint64
	for ; len(data) >= 32; data = data[32:] {
		if (word(data)|word(data[8:])|word(data[16:])|word(data[24:]))&0x8080808080808080 != 0 {
			return false
		}
	}
	return !slices.ContainsFunc(data, func(b byte) bool { return b >= utf8.RuneSelf })
}

// bytesAt returns the reader of the values of any string or binary array.
func bytesAt(a arrow.Array) func(int) []byte {
	if texts, ok := a.(array.StringLike); ok {
		return func(i int) []byte { return bytesOf(texts.Value(i)) }
	}
	return a.(interface{ Value(int) []byte }).Value
}

// bytesOf views a string as bytes, which must not be changed.
func bytesOf(text string) []byte { return unsafe.Slice(unsafe.StringData(text), len(text)) }

// packBytes copies values end to end.
func (s source) packBytes() (offsets []int32, data []byte, problem string) {
	at, size := bytesAt(s.array), 0
	offsets = make([]int32, s.array.Len()+1)
	for i := range s.array.Len() {
		if s.array.IsValid(i) {
			if size += len(at(i)); size > math.MaxInt32 {
				return nil, nil, tooLarge
			}
		}
		offsets[i+1] = int32(size)
	}
	data = make([]byte, size)
	for i := range s.array.Len() {
		if offsets[i] < offsets[i+1] {
			copy(data[offsets[i]:], at(i))
		}
	}
	return offsets, data, ""
}

func (s source) fixedBytes(to arrow.DataType) []byte {
	if s.array.DataType().ID() == arrow.FIXED_SIZE_BINARY {
		return s.fixed()
	}
	at, width, isText := bytesAt(s.array), byteWidth(to), familyOf(s.array.DataType()) == texts
	out, wrongWidth := make([]byte, s.array.Len()*width), wrongLength(to)
	for i := range s.array.Len() {
		switch slot := out[i*width : (i+1)*width]; {
		case s.array.IsNull(i):
		case isText:
			if !parseUUID(slot, at(i)) {
				s.reject(i, notUUID)
			}
		case len(at(i)) != width:
			s.reject(i, wrongWidth)
		default:
			copy(slot, at(i))
		}
	}
	return out
}

func wrongLength(t arrow.DataType) string {
	return fmt.Sprintf("a value of type %s has %d bytes", FormatType(t), byteWidth(t))
}

// uuidGroups holds the bytes in each group of a UUID's text.
var uuidGroups = [...]int{4, 2, 2, 2, 6}

func parseUUID(dst, text []byte) bool {
	if len(text) != 36 || text[8] != '-' || text[13] != '-' || text[18] != '-' || text[23] != '-' {
		return false
	}
	for _, n := range uuidGroups {
		if _, err := hex.Decode(dst, text[:2*n]); err != nil {
			return false
		}
		dst, text = dst[n:], text[min(2*n+1, len(text)):]
	}
	return true
}

func formatUUID(value []byte) string {
	text := make([]byte, 0, 37)
	for _, n := range uuidGroups {
		text, value = append(hex.AppendEncode(text, value[:n]), '-'), value[n:]
	}
	return string(text[:36])
}
