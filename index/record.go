package index

import (
	"context"

	"github.com/tarn-table/tarn/metadata"
	"github.com/tarn-table/tarn/timeline"
)

// Record returns the record index, which stores the group of every key. It
// reads no data file and suits any keys. Only inserts, moves and erasures add
// to it.
func Record() Index { return record{} }

type record struct{}

func (record) Name() string { return "record" }

func (record) Locate(ctx context.Context, v *View, keys Keys, groups []timeline.GroupID) error {
	if err := v.Tables.Locate(ctx, v.State.Index, keys, groups); err != nil {
		return err
	}
	var live [256]timeline.GroupID // groups that were seen to exist, by their low byte
	for i, group := range groups {
		switch {
		case live[byte(group)] == group || group == 0:
		case v.live(group):
			live[byte(group)] = group
		default:
			groups[i] = 0
		}
	}
	return nil
}

func (record) Record(ctx context.Context, v *View, keys Keys, groups []timeline.GroupID) (*timeline.Run, error) {
	return v.Tables.WriteLocations(ctx, keys, groups, v.NewPath)
}

func (record) Merge(ctx context.Context, v *View, runs []*timeline.Run) (*timeline.Run, error) {
	opts := &metadata.MergeOptions{Live: v.live, Oldest: v.covers(runs), Rewrite: v.Rewrite}
	return v.Tables.MergeLocations(ctx, runs, opts, v.NewPath)
}
