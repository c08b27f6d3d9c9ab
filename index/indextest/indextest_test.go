package indextest_test

import (
	"context"
	"strings"
	"testing"

	"github.com/tarn-table/tarn/index"
	"github.com/tarn-table/tarn/index/indextest"
	"github.com/tarn-table/tarn/metadata"
	"github.com/tarn-table/tarn/timeline"
)

// Each of these is the record index with one mistake.
type (
	trustsDeadGroups  struct{ index.Index }
	dropsRemovalsSoon struct{ index.Index }
	forgetsOlderRuns  struct{ index.Index }
	ignoresRewrite    struct{ index.Index }
	readsNewestState  struct {
		index.Index
		newest chan *timeline.State
	}
)

func (trustsDeadGroups) Locate(ctx context.Context, v *index.View, keys index.Keys, groups []timeline.GroupID) error {
	return v.Tables.Locate(ctx, v.State.Index, keys, groups)
}

func (dropsRemovalsSoon) Merge(ctx context.Context, v *index.View, runs []*timeline.Run) (*timeline.Run, error) {
	return v.Tables.MergeLocations(ctx, runs, &metadata.MergeOptions{Oldest: true}, v.NewPath)
}

func (w forgetsOlderRuns) Merge(ctx context.Context, v *index.View, runs []*timeline.Run) (*timeline.Run, error) {
	return w.Index.Merge(ctx, v, runs[len(runs)-1:])
}

func (w ignoresRewrite) Merge(ctx context.Context, v *index.View, runs []*timeline.Run) (*timeline.Run, error) {
	if v.Rewrite {
		return runs[0], nil
	}
	return w.Index.Merge(ctx, v, runs)
}

func (w readsNewestState) Locate(ctx context.Context, v *index.View, keys index.Keys, groups []timeline.GroupID) error {
	view := *v
	if newest := <-w.newest; newest.Number > view.State.Number {
		view.State = newest
	}
	w.newest <- view.State
	return w.Index.Locate(ctx, &view, keys, groups)
}

func TestWrongIndexesFail(t *testing.T) {
	for name, c := range map[string]struct {
		open func() index.Index
		want string
	}{
		"trusts dead groups":     {func() index.Index { return trustsDeadGroups{index.Record()} }, "but belongs in 0"},
		"drops removals early":   {func() index.Index { return dropsRemovalsSoon{index.Record()} }, "but belongs in 0"},
		"forgets older runs":     {func() index.Index { return forgetsOlderRuns{index.Record()} }, "but belongs in"},
		"ignores Rewrite":        {func() index.Index { return ignoresRewrite{index.Record()} }, "must rewrite"},
		"buckets without option": {index.Bucket, "but belongs in"},
		"reads the newest state": {func() index.Index {
			w := readsNewestState{index.Record(), make(chan *timeline.State, 1)}
			w.newest <- &timeline.State{}
			return w
		}, "but belongs in"},
	} {
		if err := indextest.Check(t.Context(), c.open, nil); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
