package index

import (
	"bytes"
	"encoding/binary"

	"github.com/bits-and-blooms/bloom/v3"
	"github.com/zeebo/xxh3"

	"github.com/tarn-table/tarn/metadata"
	"github.com/tarn-table/tarn/timeline"
)

const (
	// 24 bits and 8 hashes for each key give one false positive in 24,000.
	filterBitsPerKey = 24
	filterHashes     = 8
	// leastFilterBits keeps that rate in a filter of few keys, where the hashes
	// of two keys agree more often than independent ones would.
	leastFilterBits = 512
	// filterKeys is the most keys in one filter. A large group gets several,
	// with disjoint ranges, so that a lookup reads little.
	filterKeys = 1 << 16
)

// A filter is two facts. All ranges lie together, apart from the far larger bits.
const (
	bitsTag  = 'b'
	rangeTag = 'r'
)

// filterID is a filter's group, its position and a hash of its content, which
// tell it from the group's other filters with no need for writers to agree.
type filterID [16]byte

func (id filterID) group() timeline.GroupID { return timeline.GroupID(binary.BigEndian.Uint32(id[:])) }

// follows reports whether a filter was written just after another, and few can
// have come between them since.
func (id filterID) follows(other filterID) bool {
	return id.group()-other.group() <= 1 && binary.BigEndian.Uint32(id[4:]) == binary.BigEndian.Uint32(other[4:])+1
}

func (id filterID) key(tag byte) []byte { return append([]byte{tag}, id[:]...) }

func parseFilterID(key []byte) (filterID, bool) {
	if len(key) != 1+len(filterID{}) {
		return filterID{}, false
	}
	return filterID(key[1:]), true
}

// filterRange describes a filter without its bits.
type filterRange struct {
	id          filterID
	keys        uint32
	first, last []byte
}

func (r *filterRange) value() []byte {
	value := binary.LittleEndian.AppendUint32(nil, r.keys)
	value = binary.LittleEndian.AppendUint32(value, uint32(len(r.first)))
	return append(append(value, r.first...), r.last...)
}

func parseFilterRange(fact metadata.Fact) (r filterRange, ok bool) {
	if r.id, ok = parseFilterID(fact.Key); !ok || len(fact.Value) < 8 {
		return r, false
	}
	split, bounds := binary.LittleEndian.Uint32(fact.Value[4:]), bytes.Clone(fact.Value[8:])
	if uint64(split) > uint64(len(bounds)) {
		return r, false
	}
	r.keys, r.first, r.last = binary.LittleEndian.Uint32(fact.Value), bounds[:split], bounds[split:]
	return r, true
}

// filterBits is a bloom filter as it is stored: bit i is bit i%8 of byte i/8.
// It is tested where it lies in the block cache, with no copy.
type filterBits []byte

// buildFilter makes the filter of n ascending keys. Its position among those
// that are written together comes before the hash in its id, so that a group's
// filters can be written as they are made.
func buildFilter(group timeline.GroupID, position, n int, key func(i int) []byte) (filterRange, filterBits) {
	size := uint(max(n*filterBitsPerKey, leastFilterBits)+63) &^ 63
	filter := bloom.New(size, filterHashes)
	for i := range n {
		filter.Add(key(i))
	}
	bits := make([]byte, 0, size/8)
	for _, word := range filter.BitSet().Words() {
		bits = binary.LittleEndian.AppendUint64(bits, word)
	}
	r := filterRange{keys: uint32(n), first: bytes.Clone(key(0)), last: bytes.Clone(key(n - 1))}
	binary.BigEndian.PutUint32(r.id[:], uint32(group))
	binary.BigEndian.PutUint32(r.id[4:], uint32(position))
	binary.BigEndian.PutUint64(r.id[8:], xxh3.HashSeed(bits, xxh3.Hash(r.value())))
	return r, bits
}

// keyHashes is where a key falls in a filter, before the filter's size is known.
type keyHashes [filterHashes]uint64

func hashKey(key []byte) keyHashes { return keyHashes(bloom.Locations(key, filterHashes)) }

func (f filterBits) mayHave(hashes *keyHashes) bool {
	size := 8 * uint64(len(f))
	for _, hash := range hashes {
		if bit := hash % size; f[bit/8]>>(bit%8)&1 == 0 {
			return false
		}
	}
	return true
}
