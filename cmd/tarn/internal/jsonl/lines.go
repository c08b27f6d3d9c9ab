// Package jsonl reads and writes Arrow batches as JSON Lines: one object on
// each line, one field for each column.
//
// Every value has one written form, which reads back exactly. The reader takes
// the other common spellings too, and refuses whatever it would have to round
// or guess.
package jsonl

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
	"unicode/utf8"
	"unsafe"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxLine is the length of the longest line that is read, in bytes.
const MaxLine = 64 << 20

const chunkBytes = 1 << 20

// Error reports a line that cannot be read.
type Error struct {
	// Line counts from 1, blank lines included.
	Line int64
	// Column is the dotted path of the field at fault, or empty.
	Column string
	Reason string
	// Text is the line itself, unless it was too long.
	Text string
}

func (e *Error) Error() string {
	if e.Column == "" {
		return fmt.Sprintf("line %d: %s", e.Line, e.Reason)
	}
	return fmt.Sprintf("line %d: column %q: %s", e.Line, e.Column, e.Reason)
}

func refuse(format string, args ...any) *Error { return &Error{Reason: fmt.Sprintf(format, args...)} }

// under places the fault inside the named field.
func (e *Error) under(name string) *Error {
	if e.Column != "" {
		name += "." + e.Column
	}
	e.Column = name
	return e
}

// A chunk is a run of whole lines.
type chunk struct {
	text  string
	first int64
	lines int
}

// chunks cuts the input into runs of at most maxLines lines.
func chunks(input io.Reader, maxLines int) iter.Seq2[chunk, error] {
	return func(yield func(chunk, error) bool) {
		input := transform.NewReader(input, unicode.BOMOverride(transform.Nop))
		var pending []byte
		for line, ended := int64(1), false; !ended; {
			// Each buffer is new, so that the text of earlier chunks never changes.
			buffer := bytes.NewBuffer(append(make([]byte, 0, 2*len(pending)+chunkBytes+bytes.MinRead), pending...))
			_, err := io.CopyN(buffer, input, int64(len(pending)+chunkBytes))
			if ended = err == io.EOF; err != nil && !ended { //nolint:errorlint // a wrapped EOF is a failure
				yield(chunk{}, err)
				return
			}
			for pending = buffer.Bytes(); ; {
				size, lines, err := wholeLines(pending, maxLines, ended)
				if err != nil {
					yield(chunk{}, &Error{Line: line, Reason: err.Error()})
					return
				}
				if lines == 0 {
					break
				}
				if !yield(chunk{unsafe.String(&pending[0], size), line, lines}, nil) {
					return
				}
				pending, line = pending[size:], line+int64(lines)
			}
		}
	}
}

var errLongLine = errors.New("the line is longer than the limit of 64 MiB")

// wholeLines measures the complete lines at the start of data. It stops before
// one that is too long, which is an error if it comes first.
func wholeLines(data []byte, maxLines int, ended bool) (size, lines int, err error) {
	for size < len(data) && lines < maxLines {
		length := bytes.IndexByte(data[size:], '\n')
		complete := length >= 0 || ended
		if length < 0 {
			length = len(data) - size
		}
		if length > MaxLine && lines == 0 {
			return 0, 0, errLongLine
		}
		if length > MaxLine || !complete {
			break
		}
		size, lines = min(size+length+1, len(data)), lines+1
	}
	return size, lines, nil
}

// each calls read for every line that is not blank, with the cursor inside the
// line's object, and then done with the outcome, until that returns false.
func (c chunk) each(read func(*cursor) *Error, done func(line int64, bad *Error) bool) {
	var at cursor
	valid, number := utf8.ValidString(c.text), c.first-1
	for line := range strings.Lines(c.text) {
		number++
		// Files that were joined keep their byte order marks.
		at.reset(strings.TrimPrefix(line, "\ufeff"))
		var bad *Error
		switch first := at.next(); {
		case first == "":
			continue
		case !valid && !utf8.ValidString(line):
			bad = refuse("the text is not UTF-8; convert the file, as with iconv -f WINDOWS-1252 -t UTF-8")
		case first == "[":
			bad = refuse("expected an object on each line, found an array; convert the file, as with jq -c '.[]'")
		case first != "{":
			bad = refuse("expected a JSON object, found %s; input is JSON Lines, Parquet or Arrow IPC", describe(first))
		default:
			if bad = read(&at); bad == nil {
				bad = at.finish(line)
			}
		}
		if bad != nil {
			if strings.IndexByte(line, 0) >= 0 {
				bad = refuse("the line holds NUL bytes: it is binary data, or UTF-16 or UTF-32 text, which must be converted to UTF-8")
			}
			bad.Line, bad.Text = number, strings.TrimRight(line, "\r\n")
		}
		if !done(number, bad) {
			return
		}
	}
}
