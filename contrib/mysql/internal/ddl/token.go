package ddl

import "strings"

// token is a word, a quoted name, a string or a punctuation mark.
type token struct {
	text  string
	quote byte
}

func isWordByte(c byte) bool {
	return c == '_' || c == '$' || c >= 0x80 || c >= '0' && c <= '9' || c|0x20 >= 'a' && c|0x20 <= 'z'
}

// tokenize drops comments, but keeps what the server runs of a /*! comment.
func tokenize(sql string, backslashEscapes bool) (all tokens) {
	for sql != "" {
		switch c := sql[0]; {
		case c <= ' ' || c == ';':
			sql = sql[1:]
		case strings.HasPrefix(sql, "/*!"):
			sql = strings.TrimLeft(sql[3:], "0123456789")
		case strings.HasPrefix(sql, "*/"):
			sql = sql[2:]
		case strings.HasPrefix(sql, "/*"):
			_, sql, _ = strings.Cut(sql[2:], "*/")
		case c == '#' || strings.HasPrefix(sql, "--") && (len(sql) == 2 || sql[2] <= ' '):
			_, sql, _ = strings.Cut(sql, "\n")
		case c == '`' || c == '\'' || c == '"':
			var text string
			text, sql = Unquote(sql, backslashEscapes && c != '`')
			all = append(all, token{text, c})
		default:
			n := 1
			for isWordByte(c) && n < len(sql) && isWordByte(sql[n]) {
				n++
			}
			all, sql = append(all, token{text: sql[:n]}), sql[n:]
		}
	}
	return all
}

// Unquote splits the quoted string or name from the front of sql.
func Unquote(sql string, backslashEscapes bool) (text, rest string) {
	var out []byte
	for i := 1; i < len(sql); i++ {
		c, more := sql[i], i+1 < len(sql)
		switch {
		case c == '\\' && backslashEscapes && more:
			i++
			if c = sql[i]; strings.IndexByte("0nrt", c) >= 0 {
				c = "\x00\n\r\t"[strings.IndexByte("0nrt", c)]
			}
		case c == sql[0] && more && sql[i+1] == c:
			i++
		case c == sql[0]:
			return string(out), sql[i+1:]
		}
		out = append(out, c)
	}
	return string(out), ""
}

// tokens is the unread rest of a statement.
type tokens []token

func (t token) is(word string) bool { return t.quote == 0 && strings.EqualFold(t.text, word) }

func (t tokens) startsWith(words ...string) bool {
	for i, word := range words {
		if i >= len(t) || !t[i].is(word) {
			return false
		}
	}
	return true
}

// take consumes the words if they come next, in this order.
func (t *tokens) take(words ...string) bool {
	found := t.startsWith(words...)
	if found {
		*t = (*t)[len(words):]
	}
	return found
}

// takeAny consumes one of the words if it comes next.
func (t *tokens) takeAny(words ...string) bool {
	for _, word := range words {
		if t.take(word) {
			return true
		}
	}
	return false
}

// skipPast consumes up to and including the words, if they occur.
func (t *tokens) skipPast(words ...string) bool {
	for rest := *t; len(rest) > 0; rest = rest[1:] {
		if rest.take(words...) {
			*t = rest
			return true
		}
	}
	return false
}

func (t tokens) has(words ...string) bool { return t.skipPast(words...) }

func (t *tokens) name() string {
	if len(*t) == 0 {
		return ""
	}
	name := (*t)[0].text
	*t = (*t)[1:]
	return name
}

// split cuts at the commas outside parentheses, and ends at an unmatched one.
func (t tokens) split() (parts []tokens) {
	start, depth := 0, 0
	for i, token := range t {
		switch {
		case token.is("("):
			depth++
		case token.is(")") && depth == 0:
			return append(parts, t[start:i])
		case token.is(")"):
			depth--
		case token.is(",") && depth == 0:
			parts, start = append(parts, t[start:i]), i+1
		}
	}
	return append(parts, t[start:])
}
