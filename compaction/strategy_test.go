package compaction

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tarn-table/tarn/timeline"
)

var actionNames = [...]string{"nothing", "merge", "fold", "full"}

func TestStrategies(t *testing.T) {
	all := []Slice{
		{Group: 1, PartitionKey: []byte("a"), Logs: 1, LogSize: 500, BaseSize: 1000, LogAge: time.Hour},
		{Group: 2, PartitionKey: []byte("c"), Logs: 9, LogSize: 100, BaseSize: 1000, LogAge: time.Minute},
		{Group: 3, PartitionKey: []byte("b"), Logs: 4, LogSize: 900, BaseSize: 1000},
		{Group: 4, PartitionKey: []byte("c"), FoldSize: 50, BaseSize: 1000},
	}
	for name, c := range map[string]struct {
		strategy Strategy
		want     string
	}{
		"all, most logs first":    {All(Fold), "2 fold, 3 fold, 1 fold, 4 fold"},
		"by log size":             {ByLogSize(500, Full), "3 full, 1 full"},
		"by log count":            {ByLogCount(4, MergeLogs), "2 merge, 3 merge"},
		"by age":                  {ByAge(time.Hour, Full), "1 full"},
		"by age needs a log":      {ByAge(0, Full), "2 full, 3 full, 1 full"},
		"recent partitions":       {RecentPartitions(2, All(Full)), "2 full, 3 full, 4 full"},
		"no partitions":           {RecentPartitions(0, All(Full)), ""},
		"a budget":                {WithBudget(2100+2900, All(Full)), "2 full, 3 full"},
		"a budget keeps one":      {WithBudget(1, All(Full)), "2 full"},
		"any takes the greatest":  {Any(ByLogCount(4, MergeLogs), ByLogSize(500, Fold), ByLogCount(9, MergeLogs)), "2 merge, 3 fold, 1 fold"},
		"any of none":             {Any(), ""},
		"strategies within other": {WithBudget(200, RecentPartitions(1, Any(All(MergeLogs)))), "2 merge, 4 merge"},
	} {
		var got []string
		for _, choice := range c.strategy.Choose(all) {
			got = append(got, fmt.Sprint(choice.Slice.Group, " ", actionNames[choice.Action]))
		}
		if text := strings.Join(got, ", "); text != c.want {
			t.Errorf("%s: chose %q, want %q", name, text, c.want)
		}
	}
}

// With even updates, groups begin in step, and all would fall due at once.
func TestDefaultStrategySpreadsCompaction(t *testing.T) {
	const groups, rows, batchRows, batches = 40, 1_000_000, 5000, 400
	all := make([]Slice, groups)
	var rewrites int
	for batch := range batches {
		for i := range all {
			s := &all[i]
			s.Group, s.BaseRows, s.BaseSize = timeline.GroupID(i+1), rows, 50*rows
			s.Logs, s.LogRows, s.LogSize = s.Logs+1, s.LogRows+batchRows, s.LogSize+50*batchRows
		}
		choices := slices.DeleteFunc(Default().Choose(all), func(c Choice) bool { return c.Action != Full })
		for _, c := range choices {
			all[c.Slice.Group-1] = Slice{}
		}
		var debt int64
		for _, s := range all {
			debt += s.LogRows
		}
		if rewrites += len(choices); len(choices) > 3 || debt > groups*rows*9/100 {
			t.Fatalf("batch %d: %d rewrites leave %d rows in logs", batch, len(choices), debt)
		}
	}
	if each := float64(rewrites) * rows / (groups * batchRows * batches); each < 5 || each > 6.5 {
		t.Errorf("%.1f rows were rewritten for each update, want about 6", each)
	}
}

func TestDefaultStrategy(t *testing.T) {
	const rows, size = 1_000_000, 50 << 20
	for name, c := range map[string]struct {
		slice Slice
		want  Action
	}{
		"a light debt":                   {Slice{BaseRows: rows, BaseSize: size, Logs: 3, LogRows: rows / 100, LogSize: size / 100}, 0},
		"a heavy debt":                   {Slice{BaseRows: rows, BaseSize: size, Logs: 3, LogRows: rows / 3, LogSize: size / 3}, Full},
		"a heavy fold":                   {Slice{BaseRows: rows, BaseSize: size, FoldRows: rows / 3, FoldSize: size / 3}, Full},
		"many small logs":                {Slice{BaseRows: rows, BaseSize: size, Logs: 100, LogRows: 100, LogSize: 1 << 17}, MergeLogs},
		"many logs, nearly due":          {Slice{BaseRows: rows, BaseSize: size, Logs: 30, LogRows: rows / 8, LogSize: size / 8}, 0},
		"a light and old debt":           {Slice{BaseRows: rows, BaseSize: size, Logs: 1, LogRows: 1, LogSize: 900, LogAge: 48 * time.Hour}, Fold},
		"a day's debt over a large fold": {Slice{BaseRows: rows, BaseSize: size, FoldRows: rows / 20, Logs: 1, LogRows: 9, LogAge: 48 * time.Hour}, 0},
		"a week's debt over it":          {Slice{BaseRows: rows, BaseSize: size, FoldRows: rows / 20, Logs: 1, LogRows: 9, LogAge: 200 * time.Hour}, Fold},
		"a tiny table of many logs":      {Slice{BaseRows: 3, BaseSize: 900, Logs: 24, LogRows: 72, LogSize: 20_000}, MergeLogs},
		"a tiny table":                   {Slice{BaseRows: 3, BaseSize: 900, Logs: 2, LogRows: 9, LogSize: 1800}, 0},
	} {
		for c.slice.Group = 1; c.slice.Group < 20; c.slice.Group++ {
			var got Action
			for _, choice := range Default().Choose([]Slice{c.slice}) {
				got = choice.Action
			}
			if got != c.want {
				t.Errorf("%s in group %d: chose %s, want %s", name, c.slice.Group, actionNames[got], actionNames[c.want])
			}
		}
	}
}
