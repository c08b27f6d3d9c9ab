package compaction_test

import (
	"fmt"

	"github.com/tarn-table/tarn/compaction"
)

// This folds a slice at its fifth log, and rewrites one whose fold has grown to
// half of its base.
func ExampleEach() {
	strategy := compaction.Any(
		compaction.ByLogCount(5, compaction.Fold),
		compaction.Each(func(s compaction.Slice) compaction.Action {
			if 2*s.FoldRows >= s.BaseRows {
				return compaction.Full
			}
			return 0
		}),
	)
	for _, s := range []compaction.Slice{{BaseRows: 100, Logs: 1}, {BaseRows: 100, Logs: 5}, {BaseRows: 100, Logs: 5, FoldRows: 60}} {
		choices := strategy.Choose([]compaction.Slice{s})
		fmt.Println("acts:", len(choices) > 0, "rewrites:", len(choices) > 0 && choices[0].Action == compaction.Full)
	}
	// Output:
	// acts: false rewrites: false
	// acts: true rewrites: false
	// acts: true rewrites: true
}
