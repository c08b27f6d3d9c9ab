package timeline

import (
	"encoding/json"

	"github.com/RoaringBitmap/roaring/v2"
)

// IDSet is an immutable set of group ids.
type IDSet struct{ bits *roaring.Bitmap }

// Contains reports whether id is in the set.
func (s IDSet) Contains(id GroupID) bool { return s.bits != nil && s.bits.Contains(uint32(id)) }

// IsZero reports whether the set is empty.
func (s IDSet) IsZero() bool { return s.bits == nil }

func (s IDSet) with(groups []insertion[Group]) IDSet {
	var added []uint32
	for _, g := range groups {
		if !s.Contains(g.Item.ID) {
			added = append(added, uint32(g.Item.ID))
		}
	}
	if len(added) == 0 {
		return s
	}
	bits := roaring.BitmapOf(added...)
	if s.bits != nil {
		bits.Or(s.bits)
	}
	bits.RunOptimize()
	return IDSet{bits}
}

// MarshalJSON implements json.Marshaler.
func (s IDSet) MarshalJSON() ([]byte, error) {
	if s.bits == nil {
		return []byte("null"), nil
	}
	data, err := s.bits.ToBytes()
	if err != nil {
		return nil, err
	}
	return json.Marshal(data)
}

// UnmarshalJSON implements json.Unmarshaler.
func (s *IDSet) UnmarshalJSON(text []byte) error {
	var data []byte
	if err := json.Unmarshal(text, &data); err != nil || data == nil {
		return err
	}
	s.bits = roaring.New()
	if err := s.bits.UnmarshalBinary(data); err != nil {
		return err
	}
	return s.bits.Validate()
}
