package model

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/table"
)

// Probe reads a snapshot in random ways, and compares each answer with its model:
// a count, a lookup, and a filtered scan that it may plan and run task by task.
func (g *Generator) Probe(ctx context.Context, t *table.Table, s *table.Snapshot, m *Model) error {
	want := int64(m.Len())
	if count, err := s.Count(ctx); err != nil {
		return fmt.Errorf("count: %w", err)
	} else if info := s.Info(); count != want || info.RowsExact && info.Rows != want {
		return fmt.Errorf("the count is %d, and the info %+v; want %d rows", count, info, want)
	}
	if err := g.probeGet(ctx, s, m); err != nil {
		return fmt.Errorf("get: %w", err)
	}
	where, shown, planned := g.predicate(m, 2), g.projection(m), g.chance(3)
	scan := func() ([]arrow.RecordBatch, error) {
		opts := &table.ScanOptions{Columns: shown.names(), Where: where.filter()}
		if planned {
			return scanByTasks(ctx, t, s, opts)
		}
		return collect(s.Scan(ctx, opts))
	}
	batches, err := scan()
	if err == nil {
		err = shown.compareBags(batches, m.live(where))
	}
	if err != nil {
		return fmt.Errorf("scan of %v where %v, planned=%t: %w", shown.names(), where, planned, err)
	}
	return nil
}

func (g *Generator) projection(m *Model) (shown columns) {
	for _, i := range g.rand.Perm(len(m.columns))[:1+g.rand.IntN(len(m.columns))] {
		shown = append(shown, m.columns[i])
	}
	return shown
}

func scanByTasks(ctx context.Context, t *table.Table, s *table.Snapshot, opts *table.ScanOptions) (batches []arrow.RecordBatch, _ error) {
	plan, err := s.PlanScan(ctx, opts)
	if err != nil {
		return nil, err
	}
	var tasks []table.ScanTask
	text, err := json.Marshal(plan.Tasks)
	if err == nil {
		err = json.Unmarshal(text, &tasks)
	}
	for i := 0; err == nil && i < len(tasks); i++ {
		var more []arrow.RecordBatch
		more, err = collect(t.RunScan(ctx, tasks[i]))
		batches = append(batches, more...)
	}
	return batches, err
}

// compareBags compares rows that may lack their keys.
func (cs columns) compareBags(batches []arrow.RecordBatch, want map[string]record) error {
	surplus := map[string]int{}
	for _, batch := range batches {
		if got, want := describe(batch.Schema().Fields()), describe(cs.fields()); got != want {
			return fmt.Errorf("got the columns %s, want %s", got, want)
		}
		for _, row := range cs.rows(batch) {
			surplus[cs.format(row)]++
		}
	}
	for _, row := range want {
		surplus[cs.format(row)]--
	}
	for row, n := range surplus {
		if n != 0 {
			return fmt.Errorf("got %s %+d times more than is right", row, n)
		}
	}
	return nil
}

func (g *Generator) probeGet(ctx context.Context, s *table.Snapshot, m *Model) error {
	keys, shown := make([]record, oneOf(g, 1, 5, g.Rows)), g.projection(m)
	for i := range keys {
		keys[i] = g.key(m)
	}
	batch, found, err := s.Get(ctx, m.pick(m.identity()).batch(keys), &table.GetOptions{Columns: shown.names()})
	if err != nil {
		return err
	}
	rows := shown.rows(batch)
	for i, key := range keys {
		var got, want record
		if stored := m.rows[m.keyOf(key)]; !stored.dead {
			want = stored.row
		}
		if found[i] && len(rows) > 0 {
			got, rows = rows[0], rows[1:]
		}
		if found[i] != (want != nil) || !shown.equal(got, want) {
			return fmt.Errorf("key %s gave %s, want %s", m.pick(m.identity()).format(key), shown.format(got), shown.format(want))
		}
	}
	if len(rows) > 0 {
		return fmt.Errorf("%d rows too many", len(rows))
	}
	return nil
}

// ProbeChanges reads the changes from a commit up to a snapshot, whole or with
// random options. They must turn the earlier rows into the later ones, and leave
// out every row that no operation won on.
func (g *Generator) ProbeChanges(ctx context.Context, h *History, after int64, s *table.Snapshot, whole bool) error {
	from, err := h.At(after)
	if err != nil {
		return err
	}
	to, err := h.At(s.Number())
	if err != nil {
		return err
	}
	opts, shown := &table.ChangeOptions{After: after}, to.columns
	var where *predicate
	if !whole {
		if opts.Before = g.chance(2); g.chance(2) {
			where = g.predicate(to, 1)
		}
		if g.chance(2) {
			shown = g.projection(to)
			opts.Columns = shown.names()
		}
		opts.Where = where.filter()
	}
	batches, err := collect(s.Changes(ctx, opts))
	if err == nil {
		err = checkChanges(from, to, batches, shown, where, opts.Before)
	}
	if err != nil {
		return fmt.Errorf("changes after %d up to %d, of %v where %v, before=%t: %w", after, s.Number(), opts.Columns, where, opts.Before, err)
	}
	return nil
}

func checkChanges(from, to *Model, batches []arrow.RecordBatch, shown columns, where *predicate, withBefore bool) error {
	for _, c := range to.pick(to.identity()) {
		if shown.index(c.id) < 0 {
			shown = append(slices.Clip(shown), c)
		}
	}
	sameColumns := from.SameColumns(to)
	replica := from.live(nil)
	for key, row := range replica {
		if !sameColumns {
			replica[key] = from.columns.only(row)
		}
		if !where.matches(replica[key]) {
			delete(replica, key)
		}
	}
	seen := map[string]bool{}
	marks := columns{{id: 0, name: table.OpColumn}, {id: 1, name: table.BeforeColumn, children: shown}}
	for _, batch := range batches {
		marked := marks.rows(batch)
		for i, row := range shown.rows(batch) {
			key, deleted := to.keyOf(row), marked[i].at(0) == "delete"
			earlier, later := replica[key], to.rows[key].row
			before, _ := marked[i].at(1).(record)
			switch {
			case seen[key]:
				return fmt.Errorf("%s changes twice", shown.format(row))
			case deleted && (earlier == nil || !shown.equal(row, to.pick(to.identity()).only(row))):
				return fmt.Errorf("got the delete %s of %s", shown.format(row), shown.format(earlier))
			case withBefore && ((before == nil) != (earlier == nil) || !shown.equal(before, earlier)):
				return fmt.Errorf("the earlier row is %s, want %s", shown.format(before), shown.format(earlier))
			case earlier != nil && later != nil && &earlier[0] == &later[0]:
				return fmt.Errorf("nothing won on %s, and yet it shows", shown.format(row))
			}
			if seen[key], replica[key] = true, row; deleted {
				delete(replica, key)
			}
		}
	}
	rows := make([]record, 0, len(replica))
	for _, row := range replica {
		rows = append(rows, row)
	}
	return to.compare(shown, rows, to.live(where))
}

// SameColumns reports whether two models of one table have the very same columns.
func (m *Model) SameColumns(other *Model) bool { return m.columns.same(other.columns) }

func (cs columns) same(others columns) bool {
	return slices.EqualFunc(cs, others, func(a, b column) bool {
		return a.id == b.id && a.name == b.name && a.flat == b.flat && a.children.same(b.children)
	})
}
