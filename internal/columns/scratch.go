package columns

import (
	"slices"
	"strings"
	"unsafe"
)

// Scratch is memory for arrays that are dropped soon after they are made, such
// as a column on its way into a file. Reusing it spares the page faults and
// cache misses of fresh memory, which cost as much as the copy itself. It is for
// one goroutine at a time. A nil Scratch gives memory that lasts.
type Scratch struct {
	// The length of a block is what has been handed out of it.
	blocks [][]byte
}

// Reset ends the life of everything that was made in the Scratch.
func (s *Scratch) Reset() {
	for i := range s.blocks {
		s.blocks[i] = s.blocks[i][:0]
	}
}

// Size returns the bytes that the Scratch holds.
func (s *Scratch) Size() (size int) {
	for _, block := range s.blocks {
		size += cap(block)
	}
	return size
}

// Make returns n arbitrary values.
func Make[T byte | int32 | uint64 | Pick](s *Scratch, n int) []T {
	size := n * int(unsafe.Sizeof(*new(T)))
	if s == nil || size < smallBuffer {
		return valuesOf[T](allocate(size))
	}
	return valuesOf[T](s.take(size))
}

func (s *Scratch) take(size int) []byte {
	const cacheLine = 64
	padded := (size + cacheLine - 1) &^ (cacheLine - 1)
	at := slices.IndexFunc(s.blocks, func(b []byte) bool { return cap(b)-len(b) >= padded })
	if at < 0 {
		// Idle blocks are too small, and would pile up if sizes keep rising.
		s.blocks = slices.DeleteFunc(s.blocks, func(b []byte) bool { return len(b) == 0 })
		at, s.blocks = len(s.blocks), append(s.blocks, allocate(padded + max(padded, s.Size())/8)[:0])
	}
	from := len(s.blocks[at])
	s.blocks[at] = s.blocks[at][:from+padded]
	return s.blocks[at][from : from+size]
}

// Below smallBuffer bytes, neither zeroing nor fresh memory costs much.
const smallBuffer = 4096

// allocate does not zero a large buffer, which Go offers only through
// strings.Builder.
func allocate(size int) []byte {
	if size < smallBuffer {
		return make([]byte, size, (size+7)&^7)
	}
	var b strings.Builder
	b.Grow(size)
	b.WriteByte(0)
	return unsafe.Slice(unsafe.StringData(b.String()), b.Cap())[:size]
}
