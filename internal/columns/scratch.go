package columns

import (
	"strings"
	"unsafe"
)

// Allocate returns n arbitrary bytes. A large buffer is not zeroed, which Go
// offers only through strings.Builder.
func Allocate(n int) []byte {
	if n < 4096 {
		return make([]byte, n, (n+7)&^7)
	}
	var b strings.Builder
	b.Grow(n)
	b.WriteByte(0)
	return unsafe.Slice(unsafe.StringData(b.String()), b.Cap())[:n]
}

// Scratch is memory for arrays that are dropped as soon as they are made, such
// as a column on its way into a file. Reusing it spares the page faults and
// cache misses of fresh memory, which cost as much as the copy itself. A nil
// Scratch gives memory that lasts.
type Scratch struct {
	block []byte
	// used may exceed the block, which Reset then enlarges.
	used int
}

// Reset ends the life of every array that was made in the Scratch.
func (s *Scratch) Reset() {
	if s.used > len(s.block) {
		s.block = Allocate(s.used + s.used/8)
	}
	s.used = 0
}

// Size returns the bytes that the Scratch holds after a Reset.
func (s *Scratch) Size() int { return max(s.used, len(s.block)) }

// take returns n arbitrary values.
func take[T byte | int32](s *Scratch, n int) []T {
	const cacheLine = 64
	size := n * int(unsafe.Sizeof(T(0)))
	if s != nil {
		from := s.used
		if s.used += (size + cacheLine - 1) &^ (cacheLine - 1); s.used <= len(s.block) {
			return valuesOf[T](s.block[from : from+size])
		}
	}
	return valuesOf[T](Allocate(size))
}
