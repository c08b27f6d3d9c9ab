package indextest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/tarn-table/tarn/index"
	"github.com/tarn-table/tarn/timeline"
)

// snapshot is the truth about one state. It stands in for the table's files as
// an [index.Slices].
type snapshot struct {
	universe universe
	state    *timeline.State
	// groups has the group of each row of the universe, or 0.
	groups []timeline.GroupID
}

func (s *snapshot) draft() *snapshot {
	return &snapshot{s.universe, s.state.Draft(), slices.Clone(s.groups)}
}

func (s *snapshot) admit(ctx context.Context, group timeline.GroupID) error {
	if s.state.Group(group) == nil {
		return fmt.Errorf("the index read group %d, which the state lacks", group)
	}
	return ctx.Err()
}

func (s *snapshot) Holds(ctx context.Context, group timeline.GroupID, keys index.Keys) ([]bool, error) {
	if err := s.admit(ctx, group); err != nil {
		return nil, err
	}
	if !keys.Ascending() {
		return nil, errors.New("the index asked about keys that do not ascend")
	}
	holds := make([]bool, keys.Len())
	for i := range holds {
		row, ok := slices.BinarySearchFunc(s.universe, keys.At(i), func(k key, b []byte) int { return bytes.Compare(k.bytes, b) })
		holds[i] = ok && s.groups[row] == group
	}
	return holds, nil
}

func (s *snapshot) Keys(ctx context.Context, group timeline.GroupID) iter.Seq2[index.Keys, error] {
	return func(yield func(index.Keys, error) bool) {
		if err := s.admit(ctx, group); err != nil {
			yield(index.Keys{}, err)
			return
		}
		var rows []int
		for row, holder := range s.groups {
			if holder == group {
				rows = append(rows, row)
			}
		}
		for batch := range slices.Chunk(rows, 51) {
			keys := s.universe.list(batch)
			if !yield(keys, nil) {
				return
			}
			clear(keys.Data) // An index that keeps a batch must fail.
		}
	}
}
