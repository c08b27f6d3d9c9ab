package model

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/table"
)

// Check compares a snapshot's columns, sources and rows with the model's.
func (m *Model) Check(ctx context.Context, s *table.Snapshot) error {
	if got, want := describe(s.Schema().Fields()), describe(m.columns.fields()); got != want {
		return fmt.Errorf("commit %d has the columns\n%s, want\n%s", s.Number(), got, want)
	}
	same := func(a, b table.Source) bool {
		equal := a.Watermark.Equal(b.Watermark)
		a.Watermark = b.Watermark
		return equal && a == b
	}
	if !maps.EqualFunc(s.Sources(), m.sources, same) || !s.Watermark().Equal(m.watermark()) {
		return fmt.Errorf("commit %d has the sources %v and watermark %v, want %v", s.Number(), s.Sources(), s.Watermark(), m.sources)
	}
	batches, err := collect(s.Scan(ctx, nil))
	if err == nil {
		err = m.CheckRows(batches...)
	}
	if err != nil {
		return fmt.Errorf("scan of commit %d: %w", s.Number(), err)
	}
	return nil
}

func collect(rows *table.Rows, err error) (batches []arrow.RecordBatch, _ error) {
	if err != nil {
		return nil, err
	}
	for batch, err := range rows.All() {
		if err != nil {
			return nil, err
		}
		batches = append(batches, batch)
	}
	return batches, nil
}

// CheckRows compares rows that were read in any way with the model's live ones.
// Columns are matched by name, and a lacking one is null.
func (m *Model) CheckRows(batches ...arrow.RecordBatch) error {
	var got []record
	for _, batch := range batches {
		got = append(got, m.columns.rows(batch)...)
	}
	return m.compare(m.columns, got, m.live(nil))
}

// compare matches rows by key, in the given columns. It empties want.
func (m *Model) compare(shown columns, got []record, want map[string]record) error {
	for _, row := range got {
		key := m.keyOf(row)
		if wanted := want[key]; wanted == nil || !shown.equal(row, wanted) {
			if s, ok := m.rows[key]; wanted == nil && ok {
				return fmt.Errorf("got %s twice or wrongly; the model has %s, dead=%t", shown.format(row), m.columns.format(s.row), s.dead)
			}
			return fmt.Errorf("got  %s\nwant %s", shown.format(row), shown.format(wanted))
		}
		delete(want, key)
	}
	if len(want) > 0 {
		return fmt.Errorf("%d rows are missing, such as %s", len(want), m.columns.format(want[slices.Min(slices.Collect(maps.Keys(want)))]))
	}
	return nil
}
