package compaction

import (
	"cmp"
	"slices"
	"time"

	"github.com/tarn-table/tarn/filegroup"
	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/timeline"
)

// Task is one action on some slices, in order of their groups so that a log
// that they share is decoded once. It survives JSON, and is safe to run twice.
type Task struct {
	Action Action            `json:"action"`
	Slices []filegroup.Slice `json:"slices"`
}

// Size returns the bytes of the task's files in storage.
func (t Task) Size() (size int64) {
	for _, s := range t.Slices {
		size += s.Size()
	}
	return size
}

// Plan asks a strategy about a state's slices, and packs its choices into tasks
// for so many workers, the largest first.
func Plan(state *timeline.State, strategy Strategy, workers int) ([]Task, error) {
	layout, now := ops.NewLayout(state.Config), time.Now()
	indebted := map[timeline.GroupID]filegroup.Slice{}
	names := map[string]string{}
	var described []Slice
	for _, s := range filegroup.Slices(state) {
		if len(s.Logs) == 0 && s.Group.Fold == nil {
			continue
		}
		name, ok := names[string(s.Group.Partition)]
		if !ok {
			var err error
			if name, err = layout.PartitionName(s.Group.Partition); err != nil {
				return nil, err
			}
			names[string(s.Group.Partition)] = name
		}
		indebted[s.Group.ID], described = s, append(described, describe(s, name, now))
	}
	var chosen [Full + 1][]filegroup.Slice
	for _, c := range strategy.Choose(described) {
		s, ok := indebted[c.Slice.Group]
		delete(indebted, c.Slice.Group)
		switch {
		case !ok:
		case c.Action == Full, c.Action == Fold && (s.Group.Base == nil || s.Group.Deleted+c.Slice.LogRows > filegroup.MaxDeleted):
			chosen[Full] = append(chosen[Full], s)
		case c.Action == Fold && len(s.Logs) > 0:
			chosen[Fold] = append(chosen[Fold], s)
		case c.Action == MergeLogs && len(s.Logs) > 1:
			chosen[MergeLogs] = append(chosen[MergeLogs], filegroup.Slice{Group: &timeline.Group{ID: s.Group.ID}, Logs: newerTier(s.Logs)})
		}
	}
	// One merged log for many groups is the point of merging, so it is not shared out.
	tasks := slices.Concat(Pack(Full, chosen[Full], workers), Pack(Fold, chosen[Fold], workers), Pack(MergeLogs, chosen[MergeLogs], 0))
	slices.SortStableFunc(tasks, func(a, b Task) int { return cmp.Compare(b.Size(), a.Size()) })
	return tasks, nil
}

func describe(s filegroup.Slice, partition string, now time.Time) Slice {
	d := Slice{Group: s.Group.ID, Partition: partition, PartitionKey: s.Group.Partition, Deleted: s.Group.Deleted, Logs: len(s.Logs)}
	if base := s.Group.Base; base != nil {
		d.BaseRows, d.BaseSize = base.Rows, base.Size
	}
	if fold := s.Group.Fold; fold != nil {
		d.FoldRows, d.FoldSize = fold.Rows, fold.Size
	}
	if tombstones := s.Group.Tombstones; tombstones != nil {
		d.TombstoneRows, d.TombstoneSize = tombstones.Rows, tombstones.Size
	}
	for _, log := range s.Logs {
		d.LogRows, d.LogSize = d.LogRows+log.Span.Rows, d.LogSize+log.Size()
		d.LogAge = max(d.LogAge, now.Sub(time.Unix(log.File.Written, 0)))
	}
	return d
}

// newerTier leaves out the old logs that outweigh all after them, so that a row
// is rewritten a logarithmic number of times.
func newerTier(logs []filegroup.LogSpan) []filegroup.LogSpan {
	var rows int64
	for _, log := range logs {
		rows += log.Span.Rows
	}
	for len(logs) > 2 && 2*logs[0].Span.Rows > rows {
		rows, logs = rows-logs[0].Span.Rows, logs[1:]
	}
	return logs
}

// Pack cuts slices into tasks of like size: a few for each worker, or with no
// workers as few as a limit on size allows.
func Pack(action Action, all []filegroup.Slice, workers int) (tasks []Task) {
	// A file costs about as much to make as this many bytes of rows do.
	const fileSize = 64 << 10
	slices.SortFunc(all, func(a, b filegroup.Slice) int { return cmp.Compare(a.Group.ID, b.Group.ID) })
	limit := int64(64 << 20)
	if workers > 0 {
		limit = min(limit, (Task{Slices: all}.Size()+int64(len(all))*fileSize)/int64(8*workers))
	}
	for len(all) > 0 {
		n, size := 1, all[0].Size()
		for ; n < len(all) && size+all[n].Size() <= limit; n++ {
			if size += all[n].Size(); workers > 0 {
				size += fileSize
			}
		}
		tasks, all = append(tasks, Task{action, all[:n:n]}), all[n:]
	}
	return tasks
}
