package table

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"sort"
	"sync"

	"github.com/tarn-table/tarn/filegroup"
	"github.com/tarn-table/tarn/index"
	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/internal/parallel"
	"github.com/tarn-table/tarn/metadata"
	"github.com/tarn-table/tarn/timeline"
)

// planner runs the tasks of a write against one state, which must not change
// meanwhile.
type planner struct {
	table    *Table
	index    index.Index
	view     *index.View
	out      filegroup.Output
	placer   *placer
	maxOrder func() []byte
}

func (t *Table) newPlanner(state *timeline.State, l *ops.Layout, names *timeline.Namer, workers int) (*planner, error) {
	x, err := t.indexOf(state.Config)
	return &planner{
		table: t, index: x, view: t.view(state, l, names), out: t.output(l, names, workers),
		placer: &placer{state: state, layout: l, random: t.opts.random, target: l.Config.GroupBytes}, maxOrder: sync.OnceValue(state.MaxOrder),
	}, err
}

// taskWriter writes the chunks of one task.
type taskWriter struct {
	*planner
	result writeResult
	// scale is how many times the current chunk's size is still to come.
	scale float64
	// bases holds the new groups whose bases the next chunk may extend.
	bases []*openBase
	// opened holds the new groups that the task's rows go to.
	opened map[timeline.GroupID]*timeline.Group
}

// openBase is a new group that is being written directly.
type openBase struct {
	*room
	writer  *filegroup.GroupWriter
	lastKey []byte
	// rows is its part of the current chunk.
	rows   []ops.Pick
	closed *timeline.Group
}

// maxOpenBases bounds the row groups that wait in memory between chunks.
const maxOpenBases = 2

func (p *planner) run(ctx context.Context, sorter *ops.Sorter, chunks []ops.Chunk) (*writeResult, error) {
	w := &taskWriter{planner: p, opened: map[timeline.GroupID]*timeline.Group{}}
	defer func() {
		for _, base := range w.bases {
			base.writer.Abort()
		}
	}()
	var left int64
	for _, chunk := range chunks {
		left += chunk.Bytes
	}
	for i, chunk := range chunks {
		w.scale, left = float64(left+1)/float64(chunk.Bytes+1), left-chunk.Bytes
		if err := w.writeChunk(ctx, sorter, chunk, i == len(chunks)-1); err != nil {
			return nil, err
		}
	}
	for _, id := range slices.Sorted(maps.Keys(w.opened)) {
		w.result.Opened = append(w.result.Opened, w.opened[id])
	}
	return &w.result, nil
}

func (w *taskWriter) writeChunk(ctx context.Context, sorter *ops.Sorter, chunk ops.Chunk, last bool) error {
	release, err := w.table.budget.Acquire(ctx, chunk.Memory)
	if err != nil {
		return err
	}
	defer release()
	sorted, err := sorter.Load(ctx, chunk, w.out.Layout)
	if err != nil {
		return err
	}
	defer sorter.Recycle(sorted)
	r, err := w.route(ctx, sorted)
	if err != nil {
		return err
	}
	w.result.Read, w.result.Unburied = w.result.Read || r.read, w.result.Unburied || r.unburied
	shares, err := w.placer.place(r, w)
	if err != nil {
		return err
	}
	if err := w.openBases(shares, sorted.RowBytes()); err != nil {
		return err
	}
	logged, spans := w.arrange(r.route)

	var log *timeline.Log
	var run *timeline.Run
	jobs := []func(context.Context) error{
		func(ctx context.Context) (err error) { log, err = w.writeLog(ctx, logged, spans); return err },
		func(ctx context.Context) (err error) { run, err = w.record(ctx, r.route); return err },
	}
	// Keys go on ascending in the next chunk only within the last group or two.
	keepOpen := !last && len(w.bases) <= 2*maxOpenBases
	for i, base := range w.bases {
		closes := !keepOpen || i < len(w.bases)-maxOpenBases || len(base.rows) == 0
		// A file lives on the context that created it, so this must be the task's.
		jobs = append(jobs, func(context.Context) error { return base.write(ctx, r.route, closes) })
	}
	if err := parallel.Each(ctx, w.jobsAtOnce(), len(jobs), func(ctx context.Context, i int) error { return jobs[i](ctx) }); err != nil {
		return err
	}
	if log != nil {
		w.result.Logs = append(w.result.Logs, log)
	}
	if run != nil {
		w.result.Index = append(w.result.Index, run)
	}
	w.bases = slices.DeleteFunc(w.bases, func(base *openBase) bool {
		if base.closed != nil {
			w.opened[base.group.ID] = base.closed
			if path, bounds := base.writer.Bounds(); path != "" {
				w.result.Bounds = append(w.result.Bounds, metadata.FileBounds{Path: path, Columns: bounds})
			}
		}
		return base.closed != nil
	})
	return nil
}

func (w *taskWriter) jobsAtOnce() int {
	if w.table.opts.Workers == 1 {
		return 1
	}
	return min(w.out.Workers+1, 4) // one more, to work while another waits on a sync
}

// worthABase is the size from which a new group gets a file of its own at once.
// Below it, a write to thousands of partitions makes one log, not thousands of files.
func worthABase(c *timeline.Config) int64 { return min(c.GroupBytes/16, 1<<20) }

// openBases decides which of the groups that this task opened to write directly.
func (w *taskWriter) openBases(shares []share, rowBytes int64) error {
	const fewFiles = 64
	firstLoad := len(w.view.State.Groups) == 0 && len(shares) <= fewFiles
	for _, s := range shares {
		if !s.opened || w.opened[s.group.ID] != nil {
			continue
		}
		w.opened[s.group.ID] = s.group
		if s.owner == w && (firstLoad || int64(s.rows)*rowBytes >= worthABase(w.out.Layout.Config)) {
			writer, err := w.out.Group(s.group, false)
			if err != nil {
				return err
			}
			w.bases = append(w.bases, &openBase{room: s.room, writer: writer})
		}
	}
	return nil
}

// arrange orders a route's rows by group, hands the open bases theirs, and
// returns the rest for the log.
func (w *taskWriter) arrange(r *route) (logged *ops.Selection, spans timeline.Spans) {
	picks, flags, all := byGroup(r)
	logged = &ops.Selection{Layout: r.Layout, Sources: r.Sources, Picks: picks, Flags: flags}
	direct := map[timeline.GroupID]*openBase{}
	for _, base := range w.bases {
		direct[base.group.ID], base.rows = base, nil
	}
	if len(direct) > 0 {
		logged.Picks, logged.Flags = nil, nil
	}
	for _, span := range all {
		rows, marks := picks[span.Start:span.Start+span.Rows], flags[span.Start:span.Start+span.Rows]
		if base := direct[span.Group]; base != nil && (base.lastKey == nil || bytes.Compare(r.KeyOf(rows[0]), base.lastKey) > 0) {
			base.rows, base.lastKey = rows, append([]byte{}, r.KeyOf(rows[len(rows)-1])...)
			continue
		}
		for _, mark := range marks {
			if mark&ops.Replace != 0 {
				span.Added++
			}
		}
		if spans = append(spans, span); len(direct) > 0 {
			logged.Picks, logged.Flags = append(logged.Picks, rows...), append(logged.Flags, marks...)
		}
	}
	return logged, spans
}

// byGroup is a stable counting sort of a route's rows.
func byGroup(r *route) (picks []ops.Pick, flags []byte, spans timeline.Spans) {
	if slices.IsSorted(r.groups) {
		for from := 0; from < len(r.groups); {
			rows := sort.Search(len(r.groups)-from, func(i int) bool { return r.groups[from+i] > r.groups[from] })
			spans, from = append(spans, timeline.Span{Group: r.groups[from], Start: int64(from), Rows: int64(rows)}), from+rows
		}
		return r.Picks, r.Flags, spans
	}
	next := groupCounters{all: map[timeline.GroupID]*int{}}
	for _, group := range r.groups {
		*next.of(group)++
	}
	start := 0
	for _, group := range slices.Sorted(maps.Keys(next.all)) {
		count := next.all[group]
		spans = append(spans, timeline.Span{Group: group, Start: int64(start), Rows: int64(*count)})
		*count, start = start, start+*count
	}
	picks, flags = make([]ops.Pick, len(r.Picks)), make([]byte, len(r.Flags))
	for row, group := range r.groups {
		at := next.of(group)
		picks[*at], flags[*at] = r.Picks[row], r.Flags[row]
		*at++
	}
	return picks, flags, spans
}

// groupCounters is a map with a cache in front. Groups that were opened together
// have consecutive ids, so few collide there.
type groupCounters struct {
	all    map[timeline.GroupID]*int
	recent [1024]struct {
		group timeline.GroupID
		count *int
	}
}

func (c *groupCounters) of(group timeline.GroupID) *int {
	slot := &c.recent[int(group)%len(c.recent)]
	if slot.group != group || slot.count == nil {
		if slot.group, slot.count = group, c.all[group]; slot.count == nil {
			slot.count = new(int)
			c.all[group] = slot.count
		}
	}
	return slot.count
}

func (w *taskWriter) writeLog(ctx context.Context, rows *ops.Selection, spans timeline.Spans) (*timeline.Log, error) {
	writer := w.out.Log(ops.Present(rows.Layout, rows.Sources))
	defer writer.Abort()
	for _, span := range spans {
		writer.Span(span.Group, span.Rows, span.Added)
	}
	if err := writer.WriteSelection(ctx, rows); err != nil {
		return nil, err
	}
	file, err := writer.Close(ctx)
	if file == nil {
		return nil, err
	}
	return &timeline.Log{File: file, Spans: writer.Spans()}, err
}

func (w *taskWriter) record(ctx context.Context, r *route) (*timeline.Run, error) {
	if len(r.relocated) == 0 || r.Layout.Bucketed {
		return nil, nil
	}
	relocated := r.distinct
	if len(r.relocated) < relocated.Len() {
		relocated = relocated.Take(r.relocated)
	}
	groups := make([]timeline.GroupID, len(r.into))
	for i, row := range r.into {
		if row >= 0 {
			groups[i] = r.groups[row]
		}
	}
	return w.index.Record(ctx, w.view, relocated, groups)
}

func (b *openBase) write(ctx context.Context, r *route, closes bool) error {
	err := b.writer.WriteStates(ctx, &ops.Selection{Layout: r.Layout, Sources: r.Sources, Picks: b.rows})
	if b.rows = nil; err != nil || !closes {
		return err
	}
	if b.closed, err = b.writer.Close(ctx); err != nil {
		return err
	}
	for _, file := range b.closed.Files() {
		file.Placed = file.Rows
	}
	return nil
}
