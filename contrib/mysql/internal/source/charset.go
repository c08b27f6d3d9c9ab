package source

import (
	"context"
	"encoding/binary"
	"fmt"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/tarn-table/tarn/contrib/mysql/internal/column"
)

// CharsetOf returns the name of a collation's character set.
func (s *Server) CharsetOf(ctx context.Context, collation uint64) (string, error) {
	s.mu.Lock()
	known := s.collations
	s.mu.Unlock()
	if known == nil {
		rows, err := s.Query(ctx, "SELECT ID, CHARACTER_SET_NAME FROM information_schema.COLLATIONS")
		if err != nil {
			return "", err
		}
		known = make(map[uint64]string, len(rows))
		for _, row := range rows {
			known[uint64(number(row[0]))] = row[1]
		}
		s.mu.Lock()
		s.collations = known
		s.mu.Unlock()
	}
	if known[collation] == "" {
		return "", fmt.Errorf("the server has no collation %d", collation)
	}
	return known[collation], nil
}

// Charset returns the conversion of a character set to UTF-8. For the legacy
// sets it is a table that the server fills in, since MySQL's mappings differ in
// places from everyone else's.
func (s *Server) Charset(ctx context.Context, name string) (column.Charset, error) {
	switch name {
	case "", "binary", "utf8", "utf8mb3", "utf8mb4":
		return nil, nil
	case "ucs2", "utf16":
		return fromUTF16(binary.BigEndian), nil
	case "utf16le":
		return fromUTF16(binary.LittleEndian), nil
	case "utf32":
		return fromUTF32, nil
	}
	s.mu.Lock()
	convert := s.charsets[name]
	s.mu.Unlock()
	if convert != nil {
		return convert, nil
	}
	table := &codeTable{longer: map[uint32]rune{}, gb18030: name == "gb18030"}
	if err := s.briefly(ctx, func(c *Conn) error { return table.load(c, name) }); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.charsets[name] = table.convert
	return table.convert, nil
}

func fromUTF16(order binary.ByteOrder) column.Charset {
	return func(dst, text []byte) []byte {
		for ; len(text) >= 2; text = text[2:] {
			r := rune(order.Uint16(text))
			if utf16.IsSurrogate(r) && len(text) >= 4 {
				text = text[2:]
				r = utf16.DecodeRune(r, rune(order.Uint16(text)))
			}
			dst = utf8.AppendRune(dst, r)
		}
		return dst
	}
}

func fromUTF32(dst, text []byte) []byte {
	for ; len(text) >= 4; text = text[4:] {
		dst = utf8.AppendRune(dst, rune(binary.BigEndian.Uint32(text)))
	}
	return dst
}

// codeTable maps the characters of a legacy set, of one to four bytes, to Unicode.
type codeTable struct {
	single  [256]rune // -1 if the byte is no character by itself
	longer  map[uint32]rune
	gb18030 bool
}

func (t *codeTable) load(c *Conn, name string) error {
	row, err := c.row("SELECT MAXLEN FROM information_schema.CHARACTER_SETS WHERE CHARACTER_SET_NAME = " + quoteText(name))
	if err != nil {
		return err
	}
	codes := []string{"SELECT n AS code FROM byte"}
	const pairs = " FROM byte a, byte b WHERE a.n >= 0x80 AND b.n >= 0x40"
	if row[0] != "1" {
		codes = append(codes, "SELECT a.n << 8 | b.n"+pairs)
	}
	if row[0] == "3" {
		codes = append(codes, "SELECT 0x8f0000 | a.n << 8 | b.n"+pairs)
	}
	if t.gb18030 { // its four-byte codes for the basic plane
		codes = append(codes, `SELECT (0x81 + a.n DIV 10) << 24 | (0x30 + a.n % 10) << 16 | b.n << 8 | (0x30 + c.n)
			FROM byte a, byte b, byte c WHERE a.n < 32 AND b.n > 0x80 AND c.n < 10`)
	}
	rows, err := c.Query(fmt.Sprintf(`WITH RECURSIVE byte (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM byte WHERE n < 255)
		SELECT code, CONVERT(letter USING utf8mb4) FROM (SELECT code, CONVERT(CHAR(code) USING %s) AS letter FROM (%s) codes) letters
		WHERE CHAR_LENGTH(letter) = 1 AND HEX(letter) = HEX(CHAR(code))`, QuoteName(name), strings.Join(codes, " UNION ALL ")))
	if err != nil {
		return fmt.Errorf("reading the character set %s: %w", name, err)
	}
	for i := range t.single {
		t.single[i] = -1
	}
	for _, found := range rows {
		r, _ := utf8.DecodeRuneInString(found[1])
		if code := uint32(number(found[0])); code > 0xff {
			t.longer[code] = r
		} else {
			t.single[code] = r
		}
	}
	return nil
}

func (t *codeTable) convert(dst, text []byte) []byte {
	for len(text) > 0 {
		r, n := t.single[text[0]], 1
		if r < 0 || r == '?' {
			r, n = t.multibyte(text)
		}
		dst, text = utf8.AppendRune(dst, r), text[n:]
	}
	return dst
}

func (t *codeTable) multibyte(text []byte) (r rune, n int) {
	code := uint32(text[0])
	for n = 2; n <= min(len(text), 4); n++ {
		code = code<<8 | uint32(text[n-1])
		if r, ok := t.longer[code]; ok {
			return r, n
		}
	}
	if t.gb18030 && len(text) >= 4 && text[0] >= 0x90 { // the other planes follow in order
		return 0x10000 + ((rune(text[0]-0x90)*10+rune(text[1]-0x30))*126+rune(text[2]-0x81))*10 + rune(text[3]-0x30), 4
	}
	return '?', 1
}
