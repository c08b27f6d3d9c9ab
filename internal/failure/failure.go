// Package failure defines the errors that every layer reports and callers of
// the library inspect.
package failure

import (
	"fmt"
	"strings"
)

// Input reports data or a request that a table cannot accept.
type Input struct {
	// Column is the dotted path of the column at fault, or empty.
	Column string
	// Row counts from 1 within one call's input. It is 0 if no one row is at fault.
	Row    int64
	Reason string
}

func (e *Input) Error() string {
	var parts []string
	if e.Row > 0 {
		parts = append(parts, fmt.Sprintf("row %d", e.Row))
	}
	if e.Column != "" {
		parts = append(parts, fmt.Sprintf("column %q", e.Column))
	}
	return strings.Join(append(parts, e.Reason), ": ")
}

// Inputf returns an Input error about a column, or about none if it is empty.
func Inputf(column, format string, args ...any) *Input {
	return &Input{Column: column, Reason: fmt.Sprintf(format, args...)}
}

// Corrupt reports a file of the table that is missing or damaged.
type Corrupt struct {
	// File is relative to the table's root.
	File string
	Err  error
}

func (e *Corrupt) Error() string { return fmt.Sprintf("file %q is damaged: %v", e.File, e.Err) }

func (e *Corrupt) Unwrap() error { return e.Err }

// Corruptf returns a Corrupt error for a file.
func Corruptf(file, format string, args ...any) error {
	return &Corrupt{File: file, Err: fmt.Errorf(format, args...)}
}
