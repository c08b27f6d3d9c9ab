package table

import (
	"errors"
	"fmt"
	"time"

	"github.com/tarn-table/tarn/internal/failure"
	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/timeline"
)

var (
	// ErrNoTable means that the location holds no table.
	ErrNoTable = timeline.ErrNoTable
	// ErrTableExists means that the location already holds a table.
	ErrTableExists = timeline.ErrTableExists
	// ErrNoCommit means that the table has no such commit yet.
	ErrNoCommit = timeline.ErrNoCommit
	// ErrNoPin means that the table has no pin of that name.
	ErrNoPin = errors.New("no such pin")
	// ErrExpired means that cleaning has removed a snapshot. Start again from a
	// newer one, and keep the next with a pin or a longer Retention.
	ErrExpired = timeline.ErrExpired
	// ErrNewerFormat means that a later release of Tarn wrote the table.
	ErrNewerFormat = timeline.ErrNewerFormat
	// ErrUnsafeStore means that the store ignores put-if-absent, so that racing
	// commits would overwrite each other.
	ErrUnsafeStore = storage.ErrUnsafeStore
	// ErrConflict means that other commits kept undoing an operation's work.
	// Nothing was committed, and it may be tried again.
	ErrConflict = errors.New("the operation kept conflicting with other commits")
	// ErrClosed means that the table, transaction or stream has ended.
	ErrClosed = errors.New("already closed")
)

// InputError reports rows or a request that a table cannot accept. Its fields
// are Column, a dotted path or empty; Row, which counts from 1 within one call's
// input, or is 0; and Reason.
type InputError = failure.Input

// CorruptError reports a file of the table that is missing or damaged. Its
// fields are File, relative to the table's root, and Err.
type CorruptError = failure.Corrupt

// UnknownOutcomeError means that storage failed in a way that hides whether a
// commit was made. Pass its field ID to [Table.Outcome] to find out.
type UnknownOutcomeError = timeline.UnknownOutcomeError

// PositionError means that a write does not follow from what the table has of
// a source, so another writer has been there. Resume from Stored.
type PositionError struct {
	Source string
	Stored Source
	Reason string
}

func (e *PositionError) Error() string { return fmt.Sprintf("source %q: %s", e.Source, e.Reason) }

// LagError means that a wait ended before the table reached a watermark.
type LagError struct {
	// Source is the one furthest behind, or empty if the table has none.
	Source    string
	Watermark time.Time
	// Err is why the wait ended.
	Err error
}

func (e *LagError) Error() string {
	switch {
	case e.Source == "":
		return fmt.Sprintf("the table has no source to report a watermark: %v", e.Err)
	case e.Watermark.IsZero():
		return fmt.Sprintf("source %q has reported no watermark: %v", e.Source, e.Err)
	}
	return fmt.Sprintf("source %q is only at %s: %v", e.Source, e.Watermark.Format(time.RFC3339Nano), e.Err)
}

func (e *LagError) Unwrap() error { return e.Err }

// MaintenanceError reports a failure of automatic upkeep. No commit was harmed,
// and the work will be tried again.
type MaintenanceError struct{ Err error }

func (e *MaintenanceError) Error() string { return "maintenance: " + e.Err.Error() }

func (e *MaintenanceError) Unwrap() error { return e.Err }

var inputf = failure.Inputf

// orZero lets an options struct be nil.
func orZero[T any](opts *T) (value T) {
	if opts != nil {
		value = *opts
	}
	return value
}
