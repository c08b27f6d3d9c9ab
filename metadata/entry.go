package metadata

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/timeline"
)

// The ways in which an entry stores what follows its keys' common prefix.
const (
	numberKeys = 1 + iota
	nibbleKeys
	frontCodedKeys
)

const (
	maxEntryKeys = 8192
	// maxEntryBytes bounds the unpacked keys of an entry that has several.
	maxEntryBytes = 1 << 20
)

var errEntry = errors.New("an entry of locations is malformed")

// entry is a view of some hundreds of ascending keys and their groups, packed
// into one value of an SSTable.
//
// An SSTable entry for each key would cost more bytes than the key and more
// time than the rest of an upsert. A lookup, on the other hand, usually wants
// one key of an entry, so each packing can be searched as it lies, and parsing
// reads only a header. Bytes that no writer made give an error or some answer,
// but never a read out of bounds.
type entry struct {
	kind   byte
	count  int
	prefix []byte
	groups groupColumn

	numbers    numbers
	nibbles    nibbles
	frontCoded frontCoded
}

// entryEncoder holds the scratch space for encoding entries.
type entryEncoder struct {
	groups groupEncoder
	words  []uint64
}

// append encodes between 1 and maxEntryKeys ascending keys.
func (e *entryEncoder) append(out []byte, list Keys, groups []timeline.GroupID) []byte {
	n, start := list.Len(), len(out)
	flat, width := sameWidth(list)
	shared := keys.CommonPrefix(list.At(0), list.At(n-1))
	isNumbers := width >= 0 && width-shared <= 8
	if isNumbers {
		shared = max(width-8, 0)
	}
	out = binary.AppendUvarint(append(out, numberKeys), uint64(n))
	out = appendSized(out, list.At(0)[:shared])
	out = e.groups.append(out, groups)
	if isNumbers {
		e.words = tails(e.words, flat, width, n)
		return appendNumbers(out, e.words, width-shared)
	}
	if width >= 0 && width-shared <= maxNibbleWidth {
		for _, ten := range [...]byte{'a', 'A'} {
			if packed, ok := appendNibbles(out, flat, width, shared, ten); ok {
				packed[start] = nibbleKeys
				return packed
			}
		}
	}
	out[start] = frontCodedKeys
	return appendFrontCoded(out, list, shared)
}

// sameWidth returns keys end to end and their one length, or -1 if they differ.
func sameWidth(list Keys) ([]byte, int) {
	if list.Width > 0 {
		return list.Data, list.Width
	}
	offsets := list.Offsets
	width := offsets[1] - offsets[0]
	for i := 2; i < len(offsets); i++ {
		if offsets[i]-offsets[i-1] != width {
			return nil, -1
		}
	}
	return list.Data[offsets[0]:offsets[len(offsets)-1]], int(width)
}

func (e *entry) parse(value []byte) error {
	in := scanner{rest: value}
	e.kind, e.count = in.byte(), in.number(maxEntryKeys)
	e.prefix = in.sized()
	if e.count == 0 {
		return errEntry
	}
	e.groups.parse(&in, e.count)
	switch e.kind {
	case numberKeys:
		e.numbers.parse(&in, e.count)
	case nibbleKeys:
		e.nibbles.parse(&in, e.count)
	case frontCodedKeys:
		e.frontCoded.parse(&in, e.count)
	default:
		return errEntry
	}
	if in.failed {
		return errEntry
	}
	return nil
}

// find returns the position of a key, or -1. Between two calls of parse the
// keys asked for must ascend.
func (e *entry) find(key []byte) int {
	suffix, ok := bytes.CutPrefix(key, e.prefix)
	switch {
	case !ok:
		return -1
	case e.kind == numberKeys:
		return e.numbers.find(suffix)
	case e.kind == nibbleKeys:
		return e.nibbles.find(suffix)
	}
	return e.frontCoded.find(suffix)
}

// decodeLocations adds the keys and groups of an entry to an empty batch.
func decodeLocations(value []byte, into *batch) error {
	var e entry
	if err := e.parse(value); err != nil {
		return err
	}
	limit, ok := maxEntryBytes, false
	if e.count == 1 {
		limit += len(value)
	}
	switch e.kind {
	case numberKeys:
		ok = e.numbers.decode(&into.keys, e.prefix, limit)
	case nibbleKeys:
		ok = e.nibbles.decode(&into.keys, e.prefix, limit)
	default:
		ok = e.frontCoded.decode(&into.keys, e.prefix, limit)
	}
	if !ok || !into.keys.Ascending() {
		return errEntry
	}
	into.groups = e.groups.decode(into.groups, e.count)
	return nil
}
