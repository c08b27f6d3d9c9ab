package compaction

import (
	"slices"

	"github.com/tarn-table/tarn/filegroup"
	"github.com/tarn-table/tarn/timeline"
)

type consumedSpan struct {
	path  string
	group timeline.GroupID
}

// Apply puts results into a draft, for each group whose files are still what
// the task read, with at most newer logs on top. It returns those groups.
func Apply(draft *timeline.State, results ...*Result) map[timeline.GroupID]bool {
	current := map[timeline.GroupID]filegroup.Slice{}
	for _, s := range filegroup.Slices(draft) {
		current[s.Group.ID] = s
	}
	applied, emptied := map[timeline.GroupID]bool{}, map[timeline.GroupID]bool{}
	consumed := map[consumedSpan]bool{}
	consume := func(s filegroup.Slice) {
		applied[s.Group.ID] = true
		delete(current, s.Group.ID) // a task that ran twice counts once
		for _, log := range s.Logs {
			consumed[consumedSpan{log.File.Path, s.Group.ID}] = true
		}
	}
	for _, result := range results {
		if result.Log != nil {
			insertLog(draft, result, current, consume)
		}
		for i, group := range result.Groups {
			read := result.Task.Slices[i]
			if now, ok := current[group.ID]; ok && now.Extends(read) {
				draft.PutGroup(group)
				consume(read)
				// A bucket's group stays, since it records its partition's count.
				emptied[group.ID] = len(group.Files()) == 0 && len(now.Logs) == len(read.Logs) && group.Buckets == 0
			}
		}
	}
	draft.DropSpans(func(log *timeline.Log, group timeline.GroupID) bool {
		return applied[group] && consumed[consumedSpan{log.File.Path, group}]
	})
	draft.Groups = slices.DeleteFunc(draft.Groups, func(g *timeline.Group) bool { return emptied[g.ID] })
	return applied
}

// insertLog places a merged log after the last of its inputs. It serves the
// groups whose inputs are the last of their logs before that place.
func insertLog(draft *timeline.State, result *Result, current map[timeline.GroupID]filegroup.Slice, consume func(filegroup.Slice)) {
	position := make(map[string]int, len(draft.Logs))
	for i, log := range draft.Logs {
		position[log.File.Path] = i + 1
	}
	at := 0
	for _, s := range result.Task.Slices {
		at = max(at, position[s.Logs[len(s.Logs)-1].File.Path])
	}
	merged := &timeline.Log{File: result.Log.File}
	for _, read := range result.Task.Slices {
		logs := current[read.Group.ID].Logs
		for len(logs) > 0 && position[logs[len(logs)-1].File.Path] > at {
			logs = logs[:len(logs)-1]
		}
		span, ok := result.Log.Spans.Find(read.Group.ID)
		if ok && len(logs) >= len(read.Logs) && filegroup.SameLogs(logs[len(logs)-len(read.Logs):], read.Logs) {
			merged.Spans = append(merged.Spans, span)
			consume(read)
		}
	}
	if len(merged.Spans) > 0 {
		draft.Logs = slices.Insert(draft.Logs, at, merged)
	}
}

// Current returns the task without the slices that a state has moved on from,
// and whose results Apply would therefore refuse.
func (t Task) Current(state *timeline.State) Task {
	t.Slices = slices.DeleteFunc(slices.Clone(t.Slices), func(read filegroup.Slice) bool {
		group := state.Group(read.Group.ID)
		if group == nil {
			return true
		}
		now := filegroup.SliceOf(state, group)
		if t.Action != MergeLogs {
			return !now.Extends(read)
		}
		at := slices.IndexFunc(now.Logs, func(l filegroup.LogSpan) bool { return l.File.Path == read.Logs[0].File.Path })
		return at < 0 || !filegroup.SameLogs(now.Logs[at:min(at+len(read.Logs), len(now.Logs))], read.Logs)
	})
	return t
}
