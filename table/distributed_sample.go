package table

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"encoding/json"
	"slices"
	"sort"

	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/internal/ops"
)

// WriteSample summarises the input of a write, in a size that does not grow with
// its rows. The zero value is that of no input. It survives JSON, and has a binary
// form that is faster.
type WriteSample struct{ sample sample }

// MarshalBinary implements encoding.BinaryMarshaler.
func (s WriteSample) MarshalBinary() ([]byte, error) {
	var out bytes.Buffer
	err := gob.NewEncoder(&out).Encode(s.sample)
	return out.Bytes(), err
}

// UnmarshalBinary implements encoding.BinaryUnmarshaler.
func (s *WriteSample) UnmarshalBinary(data []byte) error {
	s.sample = sample{}
	if err := gob.NewDecoder(bytes.NewReader(data)).Decode(&s.sample); err != nil {
		return inputf("", "a sample is damaged: %v", err)
	}
	return nil
}

// MarshalJSON implements json.Marshaler.
func (s WriteSample) MarshalJSON() ([]byte, error) {
	data, err := s.MarshalBinary()
	if err != nil {
		return nil, err
	}
	return json.Marshal(data)
}

// UnmarshalJSON implements json.Unmarshaler.
func (s *WriteSample) UnmarshalJSON(text []byte) error {
	var data []byte
	if err := json.Unmarshal(text, &data); err != nil || data == nil {
		return err
	}
	return s.UnmarshalBinary(data)
}

type sample struct {
	Points sketch
	// Volumes holds the bytes of each partition.
	Volumes volumes
	// Evolutions holds, as Arrow IPC, the schemas of input that may add columns.
	Evolutions [][]byte
}

func (s *sample) add(sorted *ops.Sequence, random uint64) (err error) {
	b := sorted.Sources[0]
	if err := addVolumes(s.Volumes, b); err != nil {
		return err
	}
	var partitions keys.List
	if b.Layout.Bucketed {
		if partitions, err = b.Layout.Partitions(b.Columns, b.Len); err != nil {
			return err
		}
	}
	s.Points.draw(len(sorted.Picks), sorted.RowBytes(), random, func(i int) []byte {
		if !b.Layout.Bucketed {
			return bytes.Clone(sorted.Keys.At(i))
		}
		partition := partitionAt(partitions, int(sorted.Picks[i].Row))
		return binary.BigEndian.AppendUint32(bytes.Clone(partition), keys.Hash(sorted.Keys.At(i)))
	})
	return nil
}

// Merge adds the sample of other rows.
func (s *WriteSample) Merge(other WriteSample) { s.sample.merge(other.sample) }

func (s *sample) merge(other sample) {
	s.Points.add(other.Points...)
	if s.Volumes == nil {
		s.Volumes = volumes{}
	}
	for partition, size := range other.Volumes {
		s.Volumes[partition] += size
	}
	for _, input := range other.Evolutions {
		if !slices.ContainsFunc(s.Evolutions, func(known []byte) bool { return bytes.Equal(known, input) }) {
			s.Evolutions = append(s.Evolutions, input)
		}
	}
}

// volumes is keyed by encoded partition values.
type volumes map[string]int64

// sketch tells how bytes are spread over keys: each point stands for so many
// bytes of rows around it. For the bucket index a point's key is a partition
// followed by a hash.
type sketch []point

type point struct {
	Key   []byte
	Bytes int64
}

// sketchPoints gives each of a thousand tasks some points of its own.
const sketchPoints = 16 << 10

// draw adds evenly spaced ones of so many rows.
func (s *sketch) draw(rows int, rowBytes int64, random uint64, key func(row int) []byte) {
	n := min(rows, 128+rows/128)
	for i := range n {
		from, to := i*rows/n, (i+1)*rows/n
		s.add(point{key(from + int(random%uint64(to-from))), int64(to-from) * rowBytes})
	}
}

func (s *sketch) add(points ...point) {
	if *s = append(*s, points...); len(*s) > 4*sketchPoints {
		*s = s.thinned(sketchPoints)
	}
}

func (s sketch) total() (size int64) {
	for _, p := range s {
		size += p.Bytes
	}
	return size
}

// thinned returns at most about n points of like weight, with distinct, ascending
// keys. Each is the first of those that it stands for.
func (s sketch) thinned(n int) (kept sketch) {
	step, passed, next := s.total()/int64(n)+1, int64(0), int64(0)
	for _, p := range slices.SortedFunc(slices.Values(s), func(a, b point) int { return bytes.Compare(a.Key, b.Key) }) {
		if len(kept) == 0 || passed+p.Bytes/2 >= next && !bytes.Equal(p.Key, kept[len(kept)-1].Key) {
			kept, next = append(kept, point{Key: p.Key}), (passed+p.Bytes/2)/step*step+step
		}
		kept[len(kept)-1].Bytes += p.Bytes
		passed += p.Bytes
	}
	return kept
}

// keyRanges holds the first key of each range but the first.
type keyRanges [][]byte

// ranges cuts the keys into at most n ranges of like weight.
func (s sketch) ranges(n int) (starts keyRanges) {
	for i, p := range s.thinned(n) {
		if i > 0 && i < n {
			starts = append(starts, p.Key)
		}
	}
	return starts
}

func (r keyRanges) of(key []byte) int {
	return sort.Search(len(r), func(i int) bool { return bytes.Compare(r[i], key) > 0 })
}
