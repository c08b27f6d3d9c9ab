package schema

import (
	"errors"

	"github.com/apache/arrow-go/v18/arrow"
)

// Convert turns a caller's column into the field's exact type.
func Convert(column arrow.Array, to arrow.Field) (arrow.Array, error) {
	return nil, errors.ErrUnsupported
}

// Project turns a stored column into the wanted field.
func Project(column arrow.Array, from, to arrow.Field) (arrow.Array, error) {
	return nil, errors.ErrUnsupported
}
