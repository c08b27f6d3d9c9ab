package timeline

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"math"
	"slices"
)

// GroupID names a file group. Zero is no group. A transaction takes consecutive
// ids from a random start, so that racing writers rarely choose the same one,
// and an id is never used twice, so that an index entry for a dropped group
// can only mean "absent".
type GroupID uint32

// File describes one Parquet file of the table. Like everything that a State
// refers to, it never changes once it is shared.
type File struct {
	Path string `json:"path"`
	Size int64  `json:"size"`
	Rows int64  `json:"rows"`
	// Bytes is the size of the rows in memory.
	Bytes      int64  `json:"bytes"`
	FooterSize int64  `json:"footer_size"`
	FooterCRC  uint32 `json:"footer_crc"`
	// MaxOrder is the greatest encoded value of the main ordering column.
	MaxOrder []byte `json:"max_order,omitempty"`
	// Placed counts the rows that bring a key into a group or take one out.
	Placed int64 `json:"placed,omitempty"`
	// Deletes counts the rows that may leave a tombstone.
	Deletes int64 `json:"deletes,omitempty"`
	// Written is when the file was made, in Unix seconds.
	Written int64 `json:"written"`
}

// Group is a file group apart from its logs, which it shares with others.
type Group struct {
	ID GroupID `json:"id"`
	// Partition is the encoded partition value of every row in the group.
	Partition []byte `json:"partition,omitempty"`
	// Bucket is the group's number among the Buckets of its partition. Buckets
	// is zero unless the table has the bucket index.
	Bucket  int `json:"bucket,omitempty"`
	Buckets int `json:"buckets,omitempty"`
	// Clustered groups take no new keys, which would blur their statistics.
	Clustered bool  `json:"clustered,omitempty"`
	Base      *File `json:"base,omitempty"`
	// Fold holds rows that replace or add to the base, and in its footer the
	// positions of the Deleted base rows.
	Fold       *File `json:"fold,omitempty"`
	Deleted    int64 `json:"deleted,omitempty"`
	Tombstones *File `json:"tombstones,omitempty"`
}

// Files returns the base, fold and tombstone files that the group has.
func (g *Group) Files() []*File {
	return slices.DeleteFunc([]*File{g.Base, g.Fold, g.Tombstones}, func(f *File) bool { return f == nil })
}

// Log is a file of operations on many groups, sorted by group and key.
type Log struct {
	File *File `json:"file"`
	// Spans are the parts of the file that no compaction has consumed yet.
	Spans Spans `json:"spans"`
}

// Span is the rows of a log that belong to one group.
type Span struct {
	Group       GroupID
	Start, Rows int64
	// Added counts the keys that these rows bring into the group.
	Added int64
}

// Spans is sorted by group. Its JSON form is packed, because every commit of a
// large table lists thousands.
type Spans []Span

// Find returns the span of a group.
func (s Spans) Find(group GroupID) (Span, bool) {
	i, ok := slices.BinarySearchFunc(s, group, func(s Span, g GroupID) int { return cmp.Compare(s.Group, g) })
	if !ok {
		return Span{}, false
	}
	return s[i], true
}

// MarshalJSON implements json.Marshaler.
func (s Spans) MarshalJSON() ([]byte, error) {
	packed := make([]byte, 0, 5*len(s))
	var last Span
	for _, span := range s {
		for _, v := range [...]int64{int64(span.Group - last.Group), span.Start - last.Start - last.Rows, span.Rows, span.Added} {
			packed = binary.AppendUvarint(packed, uint64(v))
		}
		last = span
	}
	return json.Marshal(packed)
}

// UnmarshalJSON implements json.Unmarshaler.
func (s *Spans) UnmarshalJSON(data []byte) error {
	var packed []byte
	if err := json.Unmarshal(data, &packed); err != nil {
		return err
	}
	*s = nil
	var last Span
	for len(packed) > 0 {
		var v [4]int64
		for i := range v {
			value, n := binary.Uvarint(packed)
			if n <= 0 || value > math.MaxUint32 {
				return errors.New("bad number in a list of spans")
			}
			v[i], packed = int64(value), packed[n:]
		}
		span := Span{Group: last.Group + GroupID(v[0]), Start: last.Start + last.Rows + v[1], Rows: v[2], Added: v[3]}
		if span.Group <= last.Group {
			return errors.New("spans are out of order")
		}
		*s, last = append(*s, span), span
	}
	return nil
}

// SSTable describes one file of the metadata table, or of a caller's index.
type SSTable struct {
	Path    string `json:"path"`
	Size    int64  `json:"size"`
	Entries int64  `json:"entries"`
	First   []byte `json:"first,omitempty"`
	Last    []byte `json:"last,omitempty"`
	// CRC is the CRC-32C of the whole file.
	CRC uint32 `json:"crc"`
}

// Run is a sorted sequence of entries, split over files with ascending,
// disjoint key ranges.
type Run struct {
	Tables []SSTable `json:"tables"`
}

// Size returns the bytes of the run's files.
func (r Run) Size() (size int64) {
	for _, t := range r.Tables {
		size += t.Size
	}
	return size
}

// Entries returns the number of entries in the run.
func (r Run) Entries() (n int64) {
	for _, t := range r.Tables {
		n += t.Entries
	}
	return n
}

// blurredBytes is how much of a key a commit's own object may show.
const blurredBytes = 1

// Blurred returns a small run with bounds so loose that they show no key, which
// saves its commit a manifest. Other runs are returned as they are.
func (r *Run) Blurred() *Run {
	const small = 1 << 20
	if len(r.Tables) != 1 || r.Size() >= small {
		return r
	}
	t := r.Tables[0]
	if len(t.Last) > blurredBytes {
		if t.Last[0] == math.MaxUint8 {
			return r
		}
		t.Last = []byte{t.Last[0] + 1}
	}
	t.First = t.First[:min(len(t.First), blurredBytes)]
	return &Run{Tables: []SSTable{t}}
}

// Same reports whether two runs consist of the same files.
func (r Run) Same(other Run) bool {
	return slices.EqualFunc(r.Tables, other.Tables, func(a, b SSTable) bool { return a.Path == b.Path })
}
