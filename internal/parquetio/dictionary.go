package parquetio

import (
	"bytes"
	"encoding/binary"
	"math/bits"

	"github.com/parquet-go/parquet-go/format"
	"github.com/zeebo/xxh3"
)

// A read of one row decodes the chunk's whole dictionary, so it must stay small.
const (
	maxDictionaryBytes   = 64 << 10
	maxDictionaryEntries = 8192
)

const hashMultiplier = 0x9E3779B97F4A7C15

// A dictionary numbers the distinct values of a chunk in order of appearance.
type dictionary struct {
	values
	size   int      // of its page
	slots  []uint16 // an open hash table of index+1, at most a quarter full
	shift  uint
	limit  int
	prints []fingerprint
}

// A fingerprint identifies a string of up to 16 bytes, and hashes a longer one.
type fingerprint struct {
	head, tail uint64
	length     int
}

// reset prepares for at most the given number of values.
func (d *dictionary) reset(count int) {
	d.limit = min(count, maxDictionaryEntries)
	slotBits := bits.Len(uint(4*d.limit - 1))
	clear(resize(&d.slots, 1<<slotBits))
	d.shift = uint(64 - slotBits)
	d.values = values{data: d.data[:0], offsets: append(d.offsets[:0], 0)}
	d.size, d.prints = 0, d.prints[:0]
}

func (d *dictionary) indexWidth() int { return max(1, bits.Len(uint(max(d.n, 1)-1))) }

// index looks up the first len(indexes) values, adding the new ones. It reports
// whether they fit.
func (d *dictionary) index(p physical, v *values, indexes []int32) bool {
	switch {
	case p.isBytes():
		overhead := 0
		if p.kind == format.ByteArray {
			overhead = 4
		}
		return d.indexStrings(v, indexes, overhead)
	case p.width == 4:
		return indexNumbers(d, as[uint32](v.data), indexes)
	}
	return indexNumbers(d, as[uint64](v.data), indexes)
}

// add reports whether there was room for a value.
func (d *dictionary) add(slot uint64, value []byte, overhead int) bool {
	if d.size += len(value) + overhead; d.n == d.limit || d.size > maxDictionaryBytes {
		return false
	}
	d.n++
	d.slots[slot] = uint16(d.n)
	d.data = append(d.data, value...)
	d.offsets = append(d.offsets, int32(len(d.data)))
	return true
}

func indexNumbers[T uint32 | uint64](d *dictionary, src []T, indexes []int32) bool {
	slots, entries, shift := d.slots, as[T](d.data), d.shift&63
	for i, v := range src[:len(indexes)] {
		hash := uint64(v) * hashMultiplier
		slot := (hash ^ hash>>32) * hashMultiplier >> shift
		for slots[slot] != 0 && entries[slots[slot]-1] != v {
			slot = (slot + 1) & uint64(len(slots)-1)
		}
		if slots[slot] == 0 {
			if !d.add(slot, bytesOf(src[i:i+1]), 0) {
				return false
			}
			entries = as[T](d.data)
		}
		indexes[i] = int32(slots[slot]) - 1
	}
	return true
}

// headWord returns a string's first eight bytes, little-endian, padded with zeros.
func headWord(data []byte, from, length int) uint64 {
	if from+8 > len(data) {
		var padded [8]byte
		copy(padded[:], data[from:from+length])
		return binary.LittleEndian.Uint64(padded[:])
	}
	return binary.LittleEndian.Uint64(data[from:]) & headMasks[min(uint(length), 8)]
}

var headMasks = [9]uint64{0, 1<<8 - 1, 1<<16 - 1, 1<<24 - 1, 1<<32 - 1, 1<<40 - 1, 1<<48 - 1, 1<<56 - 1, 1<<64 - 1}

func (d *dictionary) indexStrings(v *values, indexes []int32, overhead int) bool {
	slots, data, shift := d.slots, v.data, d.shift&63
	from := int(v.offsets[0])
	for i, end := range v.offsets[1:][:len(indexes)] {
		length := int(end) - from
		var head, tail uint64
		switch {
		case length > 16:
			head = xxh3.Hash(data[from:end])
		case from+16 <= len(data):
			// Masks instead of branches, since lengths are unpredictable.
			both, first := (*[16]byte)(data[from:]), min(uint(length), 8)
			head = binary.LittleEndian.Uint64(both[:]) & headMasks[first]
			tail = binary.LittleEndian.Uint64(both[8:]) & headMasks[uint(length)-first]
		default:
			var both [16]byte
			copy(both[:], data[from:end])
			head, tail = binary.LittleEndian.Uint64(both[:]), binary.LittleEndian.Uint64(both[8:])
		}
		hash := (head + tail*0xC2B2AE3D27D4EB4F + uint64(length)) * hashMultiplier
		slot := (hash ^ hash>>32) * hashMultiplier >> shift
		for {
			entry := int(slots[slot]) - 1
			if entry < 0 {
				if !d.add(slot, data[from:end], overhead) {
					return false
				}
				d.prints = append(d.prints, fingerprint{head, tail, length})
				continue
			}
			p := &d.prints[entry]
			if p.head == head && p.tail == tail && p.length == length && (length <= 16 || bytes.Equal(d.at(entry), data[from:end])) {
				indexes[i] = int32(entry)
				break
			}
			slot = (slot + 1) & uint64(len(slots)-1)
		}
		from = int(end)
	}
	return true
}
