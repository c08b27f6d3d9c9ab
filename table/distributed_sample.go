package table

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"maps"
	"slices"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/internal/ops"
)

// InputOptions says what the rows of a planned write mean.
type InputOptions struct {
	// Delete makes the rows keys to delete, as for [Tx.Delete].
	Delete bool `json:"delete,omitempty"`
	// Evolve and Replace are as in WriteOptions.
	Evolve  bool `json:"evolve,omitempty"`
	Replace bool `json:"replace,omitempty"`
}

func (o InputOptions) intake(l *ops.Layout, reject func(Rejected) error) *intake {
	return &intake{opts: WriteOptions{Evolve: o.Evolve, Replace: o.Replace, Reject: reject}, deleting: o.Delete, layout: l}
}

// WriteSample summarises the input of a write, in a size that does not grow with
// its rows. The zero value is that of no input. It survives JSON.
type WriteSample struct{ sample sample }

// MarshalJSON implements json.Marshaler.
func (s WriteSample) MarshalJSON() ([]byte, error) { return json.Marshal(s.sample) }

// UnmarshalJSON implements json.Unmarshaler.
func (s *WriteSample) UnmarshalJSON(data []byte) error {
	s.sample = sample{}
	return json.Unmarshal(data, &s.sample)
}

type sample struct {
	Points sketch `json:"points,omitempty"`
	// Volumes holds the bytes of each partition.
	Volumes volumes `json:"volumes,omitempty"`
	// Evolutions holds, as Arrow IPC, the input schemas that add columns.
	Evolutions [][]byte `json:"evolutions,omitempty"`
}

// SampleOptions configures one call of [Table.SampleWrite].
type SampleOptions struct {
	Input InputOptions
	// Reject is as in WriteOptions.
	Reject func(Rejected) error
}

// SampleWrite checks rows and summarises them for [Table.PlanWrite].
func (t *Table) SampleWrite(ctx context.Context, rows array.RecordReader, opts *SampleOptions) (WriteSample, error) {
	o := orZero(opts)
	return call(ctx, t, "sample", func(ctx context.Context) (WriteSample, error) {
		head, err := t.timeline.Head(ctx)
		if err != nil {
			return WriteSample{}, err
		}
		s := sample{Volumes: volumes{}}
		in := o.Input.intake(t.layout(head.Config), o.Reject)
		var evolutions []*arrow.Schema
		last := in.layout
		in.evolved = func(input *arrow.Schema, l *ops.Layout) {
			if l != last {
				evolutions, last = append(evolutions, input), l
			}
		}
		err = in.read(ctx, rows, func(b *ops.Batch, _ arrow.RecordBatch) error { return s.add(b, t.opts.random()) })
		for i := 0; err == nil && i < len(evolutions); i++ {
			var encoded bytes.Buffer
			err = ipc.NewWriter(&encoded, ipc.WithSchema(evolutions[i])).Close()
			s.Evolutions = append(s.Evolutions, encoded.Bytes())
		}
		return WriteSample{s}, err
	})
}

// collapsed sorts a batch and drops the operations that make no difference, so
// that a hot key costs its task one row a batch.
func collapsed(b *ops.Batch) (*ops.Sequence, error) {
	sorted := ops.Sort(b.Layout, []*ops.Batch{b})
	return sorted, sorted.Collapse()
}

func (s *sample) add(b *ops.Batch, random uint64) error {
	sorted, err := collapsed(b)
	if err != nil {
		return err
	}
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

// volumes is keyed by encoded partition values, which JSON would take for text.
type volumes map[string]int64

// MarshalJSON implements json.Marshaler.
func (v volumes) MarshalJSON() ([]byte, error) {
	var list sketch
	for _, partition := range slices.Sorted(maps.Keys(v)) {
		list = append(list, point{[]byte(partition), v[partition]})
	}
	return json.Marshal(list)
}

// UnmarshalJSON implements json.Unmarshaler.
func (v *volumes) UnmarshalJSON(data []byte) error {
	var list sketch
	err := json.Unmarshal(data, &list)
	*v = make(volumes, len(list))
	for _, p := range list {
		(*v)[string(p.Key)] = p.Bytes
	}
	return err
}

// sketch tells how bytes are spread over keys: each point stands for so many
// bytes of rows around it. For the bucket index a point's key is a partition
// followed by a hash.
type sketch []point

type point struct {
	Key   []byte `json:"k"`
	Bytes int64  `json:"b"`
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
