package schema

import (
	"errors"

	"github.com/apache/arrow-go/v18/arrow"
)

// Text is a value in writing, to be read as its column's type demands.
type Text string

// Literal makes a one-element array of the field's type.
func Literal(value any, to arrow.Field) (arrow.Array, error) { return Literals([]any{value}, to) }

// Literals makes an array of the field's type.
func Literals(values []any, to arrow.Field) (arrow.Array, error) { return nil, errors.ErrUnsupported }

// FormatValue returns a scalar as text.
func FormatValue(column arrow.Array, row int) string { return column.ValueStr(row) }
