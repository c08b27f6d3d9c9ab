package compaction

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tarn-table/tarn/filegroup"
	"github.com/tarn-table/tarn/internal/ops/opstest"
	"github.com/tarn-table/tarn/timeline"
)

// stateOf reads groups such as "1=base" and then logs such as "x:1,2", oldest first.
func stateOf(text string) *timeline.State {
	state := &timeline.State{}
	for _, word := range strings.Fields(text) {
		if id, base, ok := strings.Cut(word, "="); ok {
			state.Groups = append(state.Groups, &timeline.Group{ID: timeline.GroupID(id[0] - '0')})
			if base != "" {
				state.Groups[len(state.Groups)-1].Base = &timeline.File{Path: base}
			}
			continue
		}
		name, ids, _ := strings.Cut(word, ":")
		log := &timeline.Log{File: &timeline.File{Path: name}}
		for id := range strings.SplitSeq(ids, ",") {
			log.Spans = append(log.Spans, timeline.Span{Group: timeline.GroupID(id[0] - '0'), Rows: 1})
		}
		state.Logs = append(state.Logs, log)
	}
	return state.Draft()
}

// textOf lists each slice's files in the order in which they apply.
func textOf(all []filegroup.Slice) string {
	var words []string
	for _, s := range all {
		word := fmt.Sprint(s.Group.ID, "=")
		for _, f := range s.Group.Files() {
			word += f.Path
		}
		for _, log := range s.Logs {
			word += "+" + log.File.Path
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func TestApply(t *testing.T) {
	read := filegroup.Slices(stateOf("1=a 2=b x:1,2 y:1,2"))
	full := &Result{Task: Task{Full, read}, Groups: stateOf("1=A 2=B").Groups}
	emptying := &Result{Task: Task{Full, read}, Groups: stateOf("1= 2=").Groups}
	merge := &Result{Task: Task{MergeLogs, read}, Log: stateOf("M:1,2").Logs[0]}
	for name, c := range map[string]struct {
		now     string
		results []*Result
		want    string
		applied int
	}{
		"nothing changed":               {"1=a 2=b x:1,2 y:1,2", []*Result{full}, "1=A 2=B", 2},
		"later logs stay on top":        {"1=a 2=b 3=c x:1,2,3 y:1,2 z:2", []*Result{full}, "1=A 2=B+z 3=c+x", 2},
		"a task ran twice":              {"1=a 2=b x:1,2 y:1,2 z:1", []*Result{full, full}, "1=A+z 2=B", 2},
		"another rewrote a base":        {"1=other 2=b x:2 y:2 z:1", []*Result{full}, "1=other+z 2=B", 1},
		"another merged the logs":       {"1=a 2=b x:2 y:2 other:1", []*Result{full}, "1=a+other 2=B", 1},
		"a group was dropped":           {"2=b x:2 y:2", []*Result{full}, "2=B", 1},
		"a restore took a log":          {"1=a 2=b x:1,2", []*Result{full}, "1=a+x 2=b+x", 0},
		"an empty group goes":           {"1=a 2=b x:1,2 y:1,2 z:2", []*Result{emptying}, "2=+z", 2},
		"a merge lies under later logs": {"1=a 2=b x:1,2 y:1,2 z:1", []*Result{merge}, "1=a+M+z 2=b+M", 2},
		"a merge lies over older logs":  {"1=a 2=b w:1 x:1,2 y:1,2", []*Result{merge}, "1=a+w+M 2=b+M", 2},
		"a merge's input was consumed":  {"1=other 2=b x:2 y:1,2", []*Result{merge}, "1=other+y 2=b+M", 1},
		"a merge ran twice":             {"1=a 2=b x:1,2 y:1,2", []*Result{merge, merge}, "1=a+M 2=b+M", 2},
	} {
		draft := stateOf(c.now)
		applied := Apply(draft, c.results...)
		if got := textOf(filegroup.Slices(draft)); got != c.want || len(applied) != c.applied {
			t.Errorf("%s: got %q with %d applied, want %q with %d", name, got, len(applied), c.want, c.applied)
		}
	}
}

func TestPlanAsksForNoPointlessWork(t *testing.T) {
	state := stateOf("1=a 2=b 3=c 4= x:1,2,4 y:1")
	state.Config = opstest.Layout(t, false).Config
	stray := strategyFunc(func(all []Slice) []Choice {
		return []Choice{{all[0], Fold}, {all[0], Full}, {Slice{Group: 3}, Full}, {Slice{Group: 9}, Full}, {all[1], 7}}
	})
	for want, strategy := range map[string]Strategy{
		"full 1=a+x+y, full 2=b+x, full 4=+x": All(Full),
		"fold 1=a+x+y, fold 2=b+x, full 4=+x": All(Fold),
		"merge 1=+x+y":                        All(MergeLogs),
		"fold 1=a+x+y":                        stray,
	} {
		tasks, err := Plan(state, strategy, 2)
		var got []string
		for _, task := range tasks {
			for s := range slices.Chunk(task.Slices, 1) {
				got = append(got, actionNames[task.Action]+" "+textOf(s))
			}
		}
		if slices.Sort(got); err != nil || strings.Join(got, ", ") != want {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
	}
}
