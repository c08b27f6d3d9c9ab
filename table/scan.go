package table

import (
	"context"
	"encoding/json"

	"github.com/tarn-table/tarn/filegroup"
	"github.com/tarn-table/tarn/internal/filter"
	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/internal/parallel"
	"github.com/tarn-table/tarn/timeline"
)

// ScanOptions narrows a scan.
type ScanOptions struct {
	// Columns lists what to return, in order. Nil means all.
	Columns []string
	Where   Filter
	// ReadOptimized reads only base files: each group as of its last full
	// compaction. A row that has moved since can then show twice, or not at all.
	ReadOptimized bool
}

// ScanPlan is a scan cut into tasks, which may run anywhere and in any order.
type ScanPlan struct {
	Tasks []ScanTask
	// Stats says what planning has pruned.
	Stats ScanStats
}

// ScanTask is part of a scan, for [Table.RunScan]. It survives JSON.
type ScanTask struct {
	scan *scanSpec
	part scanPart
}

// scanSpec is what the tasks of a scan share.
type scanSpec struct {
	Commit  int64            `json:"commit"`
	Config  *timeline.Config `json:"config"`
	Columns []string         `json:"columns"`
	Where   json.RawMessage  `json:"where,omitempty"`
}

type scanPart struct {
	Slices  []filegroup.Slice `json:"slices"`
	Portion filegroup.Portion `json:"portion,omitzero"`
	// Keys, if set, holds the only keys that can match, for each slice.
	Keys [][][]byte `json:"keys,omitempty"`
}

type storedScanTask struct {
	*scanSpec
	scanPart
}

// MarshalJSON implements json.Marshaler.
func (s ScanTask) MarshalJSON() ([]byte, error) { return json.Marshal(storedScanTask{s.scan, s.part}) }

// UnmarshalJSON implements json.Unmarshaler.
func (s *ScanTask) UnmarshalJSON(data []byte) error {
	stored := storedScanTask{scanSpec: new(scanSpec)}
	err := json.Unmarshal(data, &stored)
	s.scan, s.part = stored.scanSpec, stored.scanPart
	return err
}

// Size returns about how many bytes of files the task covers.
func (s ScanTask) Size() (size int64) {
	for _, slice := range s.part.Slices {
		size += slice.Size()
	}
	return size / int64(max(s.part.Portion.Count, 1))
}

// scanner reads some columns of the rows that match a filter.
type scanner struct {
	table  *Table
	layout *ops.Layout
	where  *filter.Bound
	projection
}

func (t *Table) newScanner(l *ops.Layout, columns []string, where Filter) (*scanner, error) {
	s := &scanner{table: t, layout: l}
	var err error
	if s.projection, err = project(l, columns); err != nil {
		return nil, err
	}
	s.where, err = filter.Bind(where, l.Schema)
	return s, err
}

// Scan reads rows, on all cores.
func (s *Snapshot) Scan(ctx context.Context, opts *ScanOptions) (*Rows, error) {
	scan, parts, stats, err := s.plan(ctx, orZero(opts))
	if err != nil {
		return nil, err
	}
	return scan.rows(ctx, s.Number(), parts, stats), nil
}

// PlanScan cuts a scan into tasks. It lists no folder, and opens no data file
// unless a bloom index must confirm the keys that a filter names.
func (s *Snapshot) PlanScan(ctx context.Context, opts *ScanOptions) (*ScanPlan, error) {
	o := orZero(opts)
	scan, parts, stats, err := s.plan(ctx, o)
	if err != nil {
		return nil, err
	}
	spec := &scanSpec{Commit: s.Number(), Config: s.state.Config, Columns: o.Columns}
	if scan.where != nil {
		spec.Where, err = scan.where.MarshalJSON()
	}
	plan := &ScanPlan{Stats: stats}
	for _, part := range parts {
		plan.Tasks = append(plan.Tasks, ScanTask{spec, part})
	}
	return plan, err
}

func (s *Snapshot) plan(ctx context.Context, opts ScanOptions) (scan *scanner, parts []scanPart, stats ScanStats, err error) {
	err = s.table.do(ctx, "plan", func(ctx context.Context) (err error) {
		if scan, err = s.table.newScanner(s.layout, opts.Columns, opts.Where); err == nil {
			parts, stats, err = scan.plan(ctx, s.state, opts.ReadOptimized)
		}
		return s.table.explain(ctx, s.Number(), err)
	})
	return scan, parts, stats, err
}

// RunScan reads the rows of one task, which any process may have planned.
func (t *Table) RunScan(ctx context.Context, task ScanTask) (*Rows, error) {
	return call(ctx, t, "plan", func(context.Context) (*Rows, error) {
		spec := task.scan
		if spec == nil || spec.Config == nil || spec.Config.TableID != t.timeline.Known().Config.TableID {
			return nil, inputf("", "the task was not planned for this table")
		}
		scan, err := t.newScanner(t.layout(spec.Config), spec.Columns, Filter{})
		if err == nil && spec.Where != nil {
			scan.where, err = filter.Unmarshal(spec.Where, spec.Config.Schema)
		}
		if err != nil {
			return nil, err
		}
		return scan.rows(ctx, spec.Commit, []scanPart{task.part}, ScanStats{}), nil
	})
}

// Count returns the number of rows. It reads only the slices that have logs.
func (s *Snapshot) Count(ctx context.Context) (int64, error) {
	return call(ctx, s.table, "count", func(ctx context.Context) (count int64, err error) {
		var unmerged []filegroup.Slice
		for _, slice := range filegroup.Slices(s.state) {
			if len(slice.Logs) == 0 {
				count += slice.Rows()
			} else {
				unmerged = append(unmerged, slice)
			}
		}
		scan := &scanner{table: s.table, layout: s.layout}
		err = scan.each(ctx, scan.pack(unmerged), func(b *ops.Batch) error {
			count += int64(b.Len)
			return nil
		})
		return count, s.table.explain(ctx, s.Number(), err)
	})
}

func (s *scanner) rows(ctx context.Context, commit int64, parts []scanPart, stats ScanStats) *Rows {
	return s.table.produce(ctx, "scan", s.schema, stats, func(ctx context.Context, f *feed) error {
		err := s.run(ctx, parts, f.count, func(ctx context.Context, b *ops.Batch) error { return f.send(ctx, s.record(b)) })
		return s.table.explain(ctx, commit, err)
	})
}

// each passes visit one batch at a time.
func (s *scanner) each(ctx context.Context, parts []scanPart, visit func(*ops.Batch) error) error {
	visit = parallel.Serial(visit)
	return s.run(ctx, parts, func(filegroup.Stats) {}, func(_ context.Context, b *ops.Batch) error { return visit(b) })
}

// run calls count and visit from many goroutines.
func (s *scanner) run(ctx context.Context, parts []scanPart, count func(filegroup.Stats), visit func(context.Context, *ops.Batch) error) error {
	return parallel.Each(ctx, s.table.readers(), len(parts), func(ctx context.Context, i int) error {
		reader := s.table.newReader(s.layout, ops.Union(s.positions, s.where.Columns()))
		defer func() {
			count(reader.Stats)
			reader.Close()
		}()
		part, emit := parts[i], func(b *ops.Batch) error { return visit(ctx, b) }
		for j, slice := range part.Slices {
			var err error
			if part.Keys == nil {
				err = reader.Scan(ctx, slice, part.Portion, s.where, emit)
			} else {
				err = s.probe(ctx, reader, slice, part.Keys[j], emit)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *scanner) probe(ctx context.Context, reader *filegroup.Reader, slice filegroup.Slice, wanted [][]byte, visit func(*ops.Batch) error) error {
	var probes keys.List
	for _, key := range wanted {
		probes.Append(key)
	}
	b, err := reader.Lookup(ctx, slice, probes)
	if err == nil {
		b, err = liveRows(b)
	}
	if err == nil {
		b, err = filegroup.Matching(b, s.where)
	}
	if err != nil || b.Len == 0 {
		return err
	}
	return visit(b)
}

func liveRows(states *ops.Batch) (*ops.Batch, error) {
	return states.Keep(func(row int) bool { return states.Op(row).Kind() == ops.Put })
}
