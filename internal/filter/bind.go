package filter

import (
	"errors"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/internal/schema"
)

// Bound is a condition checked against a schema.
type Bound struct{}

func Bind(e Expr, s *schema.Schema) (*Bound, error) {
	if e.IsZero() {
		return nil, nil
	}
	return nil, errors.ErrUnsupported
}
func Unmarshal(data []byte, s *schema.Schema) (*Bound, error) { return nil, errors.ErrUnsupported }
func (b *Bound) MarshalJSON() ([]byte, error)                 { return nil, errors.ErrUnsupported }
func (b *Bound) Columns() []int                               { return nil }
func (b *Bound) Match(columns []arrow.Array, rows int) ([]int32, error) {
	return nil, errors.ErrUnsupported
}
func (b *Bound) MayMatch(bounds func(column int) (keys.Bounds, bool)) bool { return true }
func (b *Bound) Equalities(column int) (values arrow.Array, ok bool)       { return nil, false }
