package wire

import (
	"encoding/binary"
	"math"
	"slices"
	"sync"

	"github.com/klauspost/compress/huff0"
	"github.com/klauspost/compress/s2"
)

// coder holds the memory that one call of Pack or Unpack reuses.
type coder struct {
	out, scratch, squeezed []byte
	lengths                []int32
	encoder, decoder       huff0.Scratch
	// in is what is left to unpack. Nothing read means anything once err is set.
	in  []byte
	err error
}

var coders = sync.Pool{New: func() any { return new(coder) }}

// A buffer is its length and then chunks, each a method, a length and its bytes.
const (
	stored byte = iota
	repeats
	huffman
)

const (
	chunkBytes = 128 << 10
	probeBytes = 2 << 10
)

func (c *coder) compress(buffer []byte) {
	c.out = binary.AppendUvarint(c.out, uint64(len(buffer)))
	for chunk := range slices.Chunk(buffer, chunkBytes) {
		method, squeezed := c.squeeze(chunk)
		c.out = append(binary.AppendUvarint(append(c.out, method), uint64(len(squeezed))), squeezed...)
	}
}

// squeeze uses S2 where a chunk's beginning repeats itself. Otherwise it uses
// Huffman codes, which halve what S2 cannot shorten, such as random ids in hex.
// Zstandard saves a sixth more, in twice the time.
func (c *coder) squeeze(chunk []byte) (method byte, squeezed []byte) {
	if len(chunk) < 64 {
		return stored, chunk
	}
	c.squeezed = slices.Grow(c.squeezed[:0], s2.MaxEncodedLen(len(chunk)))
	probe := chunk[:min(len(chunk), probeBytes)]
	if len(s2.Encode(c.squeezed, probe)) < len(probe)*4/5 {
		return repeats, s2.Encode(c.squeezed, chunk)
	}
	c.encoder.Reuse, c.encoder.WantLogLess = huff0.ReusePolicyNone, 3
	if squeezed, _, err := huff0.Compress4X(chunk, &c.encoder); err == nil {
		return huffman, squeezed
	}
	return stored, chunk
}

// expand returns the next buffer, in the memory of into if that has room.
func (c *coder) expand(into []byte) []byte {
	size := c.length()
	into = slices.Grow(into[:0], size)[:size]
	for chunk := range slices.Chunk(into, chunkBytes) {
		method, squeezed := c.take(1), c.take(c.length())
		if c.err != nil {
			break
		}
		var got []byte
		var err error
		switch method[0] {
		case stored:
			got = squeezed
		case repeats:
			got, err = s2.Decode(chunk, squeezed)
		case huffman:
			if _, squeezed, err = huff0.ReadTable(squeezed, &c.decoder); err == nil {
				got, err = c.decoder.Decoder().Decompress4X(chunk[:0], squeezed)
			}
		}
		if c.require(err == nil && len(got) == len(chunk)) && &got[0] != &chunk[0] {
			copy(chunk, got)
		}
	}
	return into
}

func (c *coder) require(ok bool) bool {
	if !ok {
		c.err = errDamaged
	}
	return c.err == nil
}

func (c *coder) length() int {
	length, n := binary.Uvarint(c.in)
	if !c.require(n > 0 && length <= math.MaxInt32) {
		return 0
	}
	c.in = c.in[n:]
	return int(length)
}

func (c *coder) take(n int) (taken []byte) {
	if c.require(n <= len(c.in)) {
		taken, c.in = c.in[:n], c.in[n:]
	}
	return taken
}
