package table

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"

	"github.com/tarn-table/tarn/filegroup"
	"github.com/tarn-table/tarn/internal/filter"
	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/timeline"
)

// ChangeTask is part of a change query, for [Table.RunChanges]. No key is in two
// tasks, so they may run anywhere and in any order. It survives JSON.
type ChangeTask struct{ task changeTask }

// changeTask chooses its keys in one of three ways.
type changeTask struct {
	TableID string          `json:"table"`
	After   int64           `json:"after"`
	Commit  int64           `json:"commit"`
	Columns []string        `json:"columns"`
	Where   json.RawMessage `json:"where,omitempty"`
	Before  bool            `json:"before,omitempty"`

	Index int `json:"index"`
	Count int `json:"count"`
	// Groups are those to read, if the earlier snapshot is empty.
	Groups []timeline.GroupID `json:"groups,omitempty"`
	// Files are the commits' files with keys in the range from From up to To.
	Files []string `json:"files,omitempty"`
	From  []byte   `json:"from,omitempty"`
	To    []byte   `json:"to,omitempty"`
	// With neither, the task has the keys whose hash is in part Index of Count.
}

// MarshalJSON implements json.Marshaler.
func (c ChangeTask) MarshalJSON() ([]byte, error) { return json.Marshal(c.task) }

// UnmarshalJSON implements json.Unmarshaler.
func (c *ChangeTask) UnmarshalJSON(data []byte) error {
	c.task = changeTask{}
	return json.Unmarshal(data, &c.task)
}

// PlanChanges cuts [Snapshot.Changes] into at most so many tasks. To cut evenly it
// reads the keys that the commits in between wrote.
func (s *Snapshot) PlanChanges(ctx context.Context, opts *ChangeOptions, tasks int) ([]ChangeTask, error) {
	t, o := s.table, orZero(opts)
	return call(ctx, t, "plan", func(ctx context.Context) ([]ChangeTask, error) {
		if tasks < 1 || tasks > maxPlannedTasks {
			return nil, inputf("", "a change query has from 1 to %d tasks", maxPlannedTasks)
		}
		d, err := s.differ(ctx, o)
		if err != nil {
			return nil, err
		}
		whole := changeTask{TableID: s.state.Config.TableID, After: o.After, Commit: s.Number(), Columns: o.Columns, Before: o.Before, Count: 1}
		if d.where != nil {
			if whole.Where, err = d.where.MarshalJSON(); err != nil {
				return nil, err
			}
		}
		parts, err := d.divide(ctx, whole, tasks)
		return parts, t.explain(ctx, s.Number(), t.explain(ctx, o.After, err))
	})
}

func (d *differ) divide(ctx context.Context, whole changeTask, n int) (tasks []ChangeTask, err error) {
	if len(d.from.Groups) == 0 {
		all := filegroup.Slices(d.to)
		total, passed := ScanTask{part: scanPart{Slices: all}}.Size()+1, int64(0)
		for _, s := range all {
			if passed*int64(n)/total >= int64(len(tasks)) {
				tasks = append(tasks, ChangeTask{whole})
			}
			last := &tasks[len(tasks)-1].task
			last.Groups, passed = append(last.Groups, s.Group.ID), passed+s.Size()
		}
		return tasks, nil
	}
	if line := d.table.timeline; n > 1 && d.from.Number >= line.Known().Fence {
		entries, err := line.Entries(ctx, d.from.Number, d.to.Number)
		if err != nil {
			return nil, err
		}
		if !anyBulk(entries) {
			return d.divideByKey(ctx, whole, n, entries)
		}
	}
	for whole.Count = n; whole.Index < n; whole.Index++ {
		tasks = append(tasks, ChangeTask{whole})
	}
	return tasks, nil
}

func (d *differ) divideByKey(ctx context.Context, whole changeTask, n int, entries []timeline.Entry) (tasks []ChangeTask, err error) {
	type extent struct {
		path        string
		least, most []byte
	}
	var extents []extent
	var points sketch
	err = d.table.eachWrittenAt(ctx, entries, d.layout, nil, nil, func(b *ops.Batch, f *timeline.File, _ int64) error {
		for row := range b.Len {
			key := b.Keys.At(row)
			if len(extents) == 0 || extents[len(extents)-1].path != f.Path {
				extents = append(extents, extent{f.Path, bytes.Clone(key), bytes.Clone(key)})
			} else if e := &extents[len(extents)-1]; bytes.Compare(key, e.most) > 0 {
				e.most = append(e.most[:0], key...)
			} else if bytes.Compare(key, e.least) < 0 {
				e.least = append(e.least[:0], key...)
			}
		}
		points.draw(b.Len, 1, d.table.opts.random(), func(row int) []byte { return bytes.Clone(b.Keys.At(row)) })
		return nil
	})
	if err != nil || len(extents) == 0 {
		return nil, err
	}
	ranges := points.ranges(n)
	tasks = slices.Repeat([]ChangeTask{{whole}}, len(ranges)+1)
	for i, start := range ranges {
		tasks[i].task.To, tasks[i+1].task.From = start, start
	}
	for _, e := range extents {
		for i, last := ranges.of(e.least), ranges.of(e.most); i <= last; i++ {
			tasks[i].task.Files = append(tasks[i].task.Files, e.path)
		}
	}
	return tasks, nil
}

// RunChanges reads the changes of one task, which any process may have planned.
func (t *Table) RunChanges(ctx context.Context, task ChangeTask) (*Rows, error) {
	c := task.task
	d, err := call(ctx, t, "plan", func(ctx context.Context) (*differ, error) {
		if err := t.checkPlannedHere(c.TableID); err != nil {
			return nil, err
		}
		to, err := t.stateAt(ctx, c.Commit)
		if err != nil {
			return nil, err
		}
		d, err := t.snapshot(to).differ(ctx, ChangeOptions{After: c.After, Columns: c.Columns, Before: c.Before})
		if err == nil && c.Where != nil {
			d.where, err = filter.Unmarshal(c.Where, d.layout.Schema)
			d.tracked = ops.Union(d.tracked, d.where.Columns())
		}
		return d, err
	})
	if err != nil {
		return nil, err
	}
	switch {
	case c.Groups != nil:
		d.to = d.to.Draft()
		d.to.DropGroups(func(g *timeline.Group) bool {
			_, mine := slices.BinarySearch(c.Groups, g.ID)
			return !mine
		})
	case c.Files != nil:
		files := slices.Sorted(slices.Values(c.Files))
		d.reads = func(f *timeline.File) bool {
			_, mine := slices.BinarySearch(files, f.Path)
			return mine
		}
		d.owns = func(key []byte) bool {
			return bytes.Compare(key, c.From) >= 0 && (c.To == nil || bytes.Compare(key, c.To) < 0)
		}
	case c.Count > 1:
		d.owns = func(key []byte) bool { return keys.Bucket(keys.Hash(key), c.Count) == c.Index }
	}
	return d.changes(ctx), nil
}
