// Package terminal shows text and progress to a person.
package terminal

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// Is reports whether w is a terminal.
func Is(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// steers reports whether r moves the cursor, starts a command or reorders text.
func steers(r rune) bool {
	return unicode.IsControl(r) || r >= 0x61c && (unicode.Is(unicode.Bidi_Control, r) || r == '\u2028' || r == '\u2029')
}

func harmless(text string) bool {
	for i := 0; i < len(text); i++ {
		if b := text[i]; b < ' ' || b > '~' {
			r, size := utf8.DecodeRuneInString(text[i:])
			if size == 1 || steers(r) { // an ASCII control, or no UTF-8
				return false
			}
			i += size - 1
		}
	}
	return true
}

// Escape spells out the characters that a terminal would obey. It writes them
// as JSON does, so a line of JSON stays valid and keeps its meaning.
func Escape(text string) string {
	if harmless(text) {
		return text
	}
	var out strings.Builder
	for _, r := range text {
		switch {
		case r == '\n':
			out.WriteString(`\n`)
		case r == '\t':
			out.WriteString(`\t`)
		case steers(r):
			fmt.Fprintf(&out, `\u%04x`, r)
		default:
			out.WriteRune(r)
		}
	}
	return out.String()
}

// Lines escapes all but the line ends in what it passes to a writer. Each write
// must hold whole characters.
type Lines struct{ io.Writer }

func (l Lines) Write(p []byte) (int, error) {
	lines := strings.Split(string(p), "\n")
	for i, line := range lines {
		lines[i] = Escape(line)
	}
	if _, err := io.WriteString(l.Writer, strings.Join(lines, "\n")); err != nil {
		return 0, err
	}
	return len(p), nil
}
