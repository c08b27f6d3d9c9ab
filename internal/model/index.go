package model

import (
	"context"

	"github.com/tarn-table/tarn/index"
	"github.com/tarn-table/tarn/table"
	"github.com/tarn-table/tarn/timeline"
)

// OutsideIndex names an index that the engine does not know.
const OutsideIndex = "example.com/search"

// WithIndex returns a copy of options, which may be nil, that can open a table
// with OutsideIndex.
func WithIndex(opts *table.Options) *table.Options {
	var with table.Options
	if opts != nil {
		with = *opts
	}
	with.Index = search{}
	return &with
}

// search stores nothing, and asks every group for every key.
type search struct{}

func (search) Name() string { return OutsideIndex }

func (search) Locate(ctx context.Context, v *index.View, keys index.Keys, groups []timeline.GroupID) error {
	for _, g := range v.State.Groups {
		held, err := v.Slices.Holds(ctx, g.ID, keys)
		if err != nil {
			return err
		}
		for i := range held {
			if held[i] {
				groups[i] = g.ID
			}
		}
	}
	return nil
}

func (search) Record(context.Context, *index.View, index.Keys, []timeline.GroupID) (*timeline.Run, error) {
	return nil, nil
}

func (search) Merge(context.Context, *index.View, []*timeline.Run) (*timeline.Run, error) {
	return nil, nil
}
