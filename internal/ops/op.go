// Package ops holds operations on keys, as columns: how they are encoded,
// batched, gathered and sorted, in memory and past it.
package ops

// Op is the header of one operation: a byte with its Kind and flags, then a
// bitmap of the ids of the columns that it carries. The slot of a column that a
// put does not carry is null.
type Op []byte

// Kind says what an operation does.
type Kind byte

// The kinds. Their values, and those of the flags, are part of the format.
const (
	Put    Kind = 1
	Delete Kind = 2 // leaves a tombstone
	Erase  Kind = 3 // leaves nothing
)

// The flags of an operation.
const (
	// Replace makes the row or tombstone the key's whole state, whatever was
	// stored. Such an operation needs no bitmap.
	Replace byte = 1 << (iota + 2)
	// Placed marks an operation that brings its key into a group, or takes it out.
	Placed
	// Moved marks the erase that takes a key out of one group while another
	// operation of the same write brings it into another.
	Moved
)

// The operations that state what a key holds.
var (
	Row       = Op{byte(Put) | Replace}
	Tombstone = Op{byte(Delete) | Replace}
	Nothing   = Op{byte(Erase)}
)

// Kind returns what the operation does.
func (o Op) Kind() Kind { return Kind(o[0] & 3) }

// Is reports whether any of the flags is set.
func (o Op) Is(flags byte) bool { return o[0]&flags != 0 }

// Resets reports whether the outcome is the same whatever was stored.
func (o Op) Resets() bool { return o.Is(Replace) || o.Kind() == Erase }

// Columns returns the carried columns.
func (o Op) Columns() Mask { return Mask(o[1:]) }

// Mask is a set of column ids: id i is bit i%8 of byte i/8.
type Mask []byte

// With returns the set with an id added. It may change m.
func (m Mask) With(id int) Mask {
	for len(m) <= id/8 {
		m = append(m, 0)
	}
	m[id/8] |= 1 << (id % 8)
	return m
}

// Has reports whether id is in the set.
func (m Mask) Has(id int) bool { return id>>3 < len(m) && m[id>>3]&(1<<(id&7)) != 0 }

// Covers reports whether every id of other is in the set.
func (m Mask) Covers(other Mask) bool {
	for i, b := range other {
		if b != 0 && (i >= len(m) || b&^m[i] != 0) {
			return false
		}
	}
	return true
}

// Meets reports whether the sets share an id.
func (m Mask) Meets(other Mask) bool {
	for i := range min(len(m), len(other)) {
		if m[i]&other[i] != 0 {
			return true
		}
	}
	return false
}
