package index_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"

	"github.com/tarn-table/tarn/index"
	"github.com/tarn-table/tarn/index/indextest"
	"github.com/tarn-table/tarn/metadata"
	"github.com/tarn-table/tarn/timeline"
)

// plainIndex stores one fact for each key, with its group as the value.
type plainIndex struct{}

func (plainIndex) Name() string { return "example.com/plain" }

func (plainIndex) Record(ctx context.Context, v *index.View, keys index.Keys, groups []timeline.GroupID) (*timeline.Run, error) {
	return v.Tables.WriteFacts(ctx, func(yield func(metadata.Fact, error) bool) {
		for i, group := range groups {
			if !yield(metadata.Fact{Key: keys.At(i), Value: binary.BigEndian.AppendUint32(nil, uint32(group))}, nil) {
				return
			}
		}
	}, v.NewPath)
}

func (plainIndex) Locate(ctx context.Context, v *index.View, keys index.Keys, groups []timeline.GroupID) error {
	if keys.Len() == 0 {
		return nil
	}
	for _, run := range v.State.Index { // oldest first, so the newest fact wins
		i := 0
		for fact, err := range v.Tables.Facts(ctx, run, keys.At(0), nil) {
			if err != nil {
				return err
			}
			if i = keys.Search(i, fact.Key); i == keys.Len() {
				break
			}
			if bytes.Equal(keys.At(i), fact.Key) {
				if groups[i] = timeline.GroupID(binary.BigEndian.Uint32(fact.Value)); v.State.Group(groups[i]) == nil {
					groups[i] = 0
				}
			}
		}
	}
	return nil
}

func (plainIndex) Merge(ctx context.Context, v *index.View, runs []*timeline.Run) (*timeline.Run, error) {
	return v.Tables.MergeFacts(ctx, runs, nil, v.NewPath)
}

// An index of your own keeps what it knows in runs of facts. In a test, check it
// with indextest.Run.
func ExampleIndex() {
	err := indextest.Check(context.Background(), func() index.Index { return plainIndex{} }, nil)
	fmt.Println("breach of the contract:", err)
	// Output: breach of the contract: <nil>
}
