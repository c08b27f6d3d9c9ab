package jsonl

import (
	"fmt"
	"strings"
	"unsafe"

	"github.com/parquet-go/jsonlite"
)

// A cursor walks the tokens of one line, and checks the punctuation between
// them. Whoever receives a value's first token consumes the rest of it.
type cursor struct {
	tokens  jsonlite.Tokenizer
	scratch []byte
}

func (c *cursor) reset(line string) { c.tokens = *jsonlite.Tokenize(line) }

// next returns "" at the end of the line.
func (c *cursor) next() string {
	token, _ := c.tokens.Next()
	return token
}

// element returns the first token of the next item before closer, or "" if
// there is none.
func (c *cursor) element(first bool, closer string) (string, *Error) {
	token := c.next()
	if token == closer {
		return "", nil
	}
	if !first {
		if token != "," {
			return "", unexpected(token, "a comma or "+closer)
		}
		if token = c.next(); token == closer {
			return "", refuse("JSON allows no comma before %s", closer)
		}
	}
	if !startsValue(token) {
		return "", unexpected(token, "a value")
	}
	return token, nil
}

// member returns the quoted name of an object's next field and the first token
// of its value, or an empty name if there is none.
func (c *cursor) member(first bool) (name, value string, bad *Error) {
	if name, bad = c.element(first, "}"); name == "" {
		return "", "", bad
	}
	if name[0] != '"' {
		return "", "", unexpected(name, "a name in double quotes")
	}
	if colon := c.next(); colon != ":" {
		return "", "", unexpected(colon, "a colon")
	}
	if value = c.next(); !startsValue(value) {
		return "", "", unexpected(value, "a value")
	}
	return name, value, nil
}

func startsValue(token string) bool {
	return token != "" && token[0] != ',' && token[0] != ':' && token[0] != '}' && token[0] != ']'
}

// skip passes over the value that starts with token.
func (c *cursor) skip(token string) *Error {
	for depth := 0; ; token = c.next() {
		switch token {
		case "":
			return unexpected(token, "")
		case "{", "[":
			depth++
		case "}", "]":
			depth--
		}
		if depth == 0 {
			return nil
		}
	}
}

// finish checks that nothing follows the line's object.
func (c *cursor) finish(line string) *Error {
	switch token := c.next(); {
	case token == "":
		return nil
	case strings.Contains(strings.TrimRight(line, "\r\n"), "\r"):
		return refuse("lines end in CR alone; they must end in LF or CRLF")
	default:
		return refuse("found %s after the object; each line holds one object and nothing else", describe(token))
	}
}

// unquote returns a string token's text, which is valid until the next call.
func (c *cursor) unquote(token string) (string, *Error) {
	var bad *Error
	c.scratch, bad = appendUnquoted(c.scratch[:0], token)
	return unsafe.String(unsafe.SliceData(c.scratch), len(c.scratch)), bad
}

func appendUnquoted(dst []byte, token string) ([]byte, *Error) {
	dst, err := jsonlite.AppendUnquote(dst, token)
	if err == nil {
		return dst, nil
	}
	if len(token) < 2 || token[len(token)-1] != '"' {
		return dst, unexpected("", "")
	}
	return dst, refuse("%v", err)
}

func unexpected(token, wanted string) *Error {
	if token == "" {
		return refuse("the line ends inside its object: the file is cut off, or spreads objects over several lines (jq -c . joins them)")
	}
	return refuse("expected %s, found %s", wanted, describe(token))
}

func describe(token string) string {
	switch {
	case token == "{":
		return "an object"
	case token == "[":
		return "an array"
	case len(token) > 60:
		return strings.ToValidUTF8(fmt.Sprintf("%.50s...", token), "")
	}
	return token
}
