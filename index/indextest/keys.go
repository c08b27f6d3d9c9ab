package indextest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/tarn-table/tarn/index"
)

// key is a record key, which begins with its partition's tuple.
type key struct{ partition, bytes []byte }

type keyKind struct {
	name string
	next func(r *rand.Rand) key
}

var keyKinds = []keyKind{
	{"integers", func(r *rand.Rand) key {
		return key{bytes: binary.BigEndian.AppendUint64(nil, 1<<63-2000+r.Uint64N(4000))}
	}},
	{"UUIDs", func(r *rand.Rand) key {
		return key{bytes: fmt.Appendf(nil, "%08x-%04x-4%03x-%04x-%012x",
			r.Uint32(), r.IntN(1<<16), r.IntN(1<<12), r.IntN(1<<16), r.Uint64N(1<<48))}
	}},
	// These include the empty key, and keys that are prefixes of others.
	{"bytes", func(r *rand.Rand) key { return key{bytes: shortBytes(r)} }},
	{"partitions", func(r *rand.Rand) key {
		partition := []byte([]string{"\x00", "\x01\x00\x01", "\x01a\x00\x01", "\x01ab\x00\x01", "\x01\xff\x00\x01"}[r.IntN(5)])
		return key{partition, slices.Concat(partition, shortBytes(r))}
	}},
}

func shortBytes(r *rand.Rand) []byte {
	out := make([]byte, r.IntN(9))
	for i := range out {
		out[i] = "\x00\x01a\xff"[r.IntN(4)]
	}
	return out
}

// universe is every key that a history uses, ascending. Others name a key by
// its position here, its row.
type universe []key

func newUniverse(r *rand.Rand, kind keyKind) universe {
	u := make(universe, 3000)
	for i := range u {
		u[i] = kind.next(r)
	}
	slices.SortFunc(u, func(a, b key) int { return bytes.Compare(a.bytes, b.bytes) })
	return slices.CompactFunc(u, func(a, b key) bool { return bytes.Equal(a.bytes, b.bytes) })
}

// list copies keys. Those of one length get a fixed width half of the time.
func (u universe) list(rows []int) index.Keys {
	var list index.Keys
	fixed := len(rows)%2 == 1
	for _, row := range rows {
		list.Append(u[row].bytes)
		fixed = fixed && len(u[row].bytes) == len(u[rows[0]].bytes)
	}
	if fixed && len(list.Data) > 0 {
		return index.Keys{Data: list.Data, Width: len(list.Data) / len(rows)}
	}
	return list
}

// sample picks one row, a stretch of rows, or rows from all over.
func (u universe) sample(r *rand.Rand) (rows []int) {
	from, to, step := 0, len(u), 1<<r.IntN(8)
	switch r.IntN(4) {
	case 0:
		return []int{r.IntN(len(u))}
	case 1:
		from = r.IntN(len(u))
		to, step = min(from+1+r.IntN(600), len(u)), 1
	}
	for row := from + r.IntN(step); row < to; row += 1 + r.IntN(step) {
		rows = append(rows, row)
	}
	return rows
}
