package structs

import (
	"bytes"
	"encoding/json"
)

type presence uint8

const (
	absent presence = iota
	null
	set
)

// Opt is a field that is absent, null or set. In a put, an absent field keeps
// the stored value and a null one clears it. The zero value is absent.
//
// Only whole columns can be absent: inside a struct, list or map, an absent
// Opt is written as null.
type Opt[T any] struct {
	state presence // must come first: the column loops read it at offset 0
	value T
}

// Set returns an Opt that holds v.
func Set[T any](v T) Opt[T] { return Opt[T]{state: set, value: v} }

// Null returns an Opt that is null.
func Null[T any]() Opt[T] { return Opt[T]{state: null} }

// Get returns the value, and whether one is set.
func (o Opt[T]) Get() (T, bool) { return o.value, o.state == set }

// IsAbsent reports whether o is neither null nor set.
func (o Opt[T]) IsAbsent() bool { return o.state == absent }

// IsNull reports whether o is an explicit null.
func (o Opt[T]) IsNull() bool { return o.state == null }

// IsZero is IsAbsent, under the name that the JSON option "omitzero" looks for.
func (o Opt[T]) IsZero() bool { return o.state == absent }

// MarshalJSON writes the value, or null. Tag the field "omitzero" to leave an
// absent one out.
func (o Opt[T]) MarshalJSON() ([]byte, error) {
	if o.state != set {
		return []byte("null"), nil
	}
	return json.Marshal(&o.value)
}

// UnmarshalJSON makes o null or set, so a field that the JSON lacks stays absent.
func (o *Opt[T]) UnmarshalJSON(data []byte) error {
	if string(bytes.TrimSpace(data)) == "null" {
		*o = Null[T]()
		return nil
	}
	var value T
	if err := json.Unmarshal(data, &value); err != nil {
		return err
	}
	*o = Set(value)
	return nil
}
