package table

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/internal/schema"
)

// GetOptions narrows a lookup.
type GetOptions struct {
	// Columns lists what to return, in order. Nil means all.
	Columns []string
}

// Key makes one key for Get, of values in the order of KeyColumns. They may be
// of the types that a Filter takes.
func (s *Snapshot) Key(parts ...any) (arrow.RecordBatch, error) {
	positions := keyColumns(s.layout)
	if len(parts) != len(positions) {
		return nil, inputf("", "the key is (%s), but %d values were given", strings.Join(s.KeyColumns(), ", "), len(parts))
	}
	fields, columns := make([]arrow.Field, len(parts)), make([]arrow.Array, len(parts))
	for i, at := range positions {
		var err error
		fields[i] = s.layout.Schema.Field(at)
		if columns[i], err = schema.Literal(parts[i], fields[i]); err != nil {
			return nil, err
		}
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, 1), nil
}

// Get looks up the keys in a batch, whose other columns it ignores. It reports
// for each key whether it was found, and returns the rows of those that were, in
// the order asked.
func (s *Snapshot) Get(ctx context.Context, keys arrow.RecordBatch, opts *GetOptions) (rows arrow.RecordBatch, found []bool, err error) {
	err = s.table.do(ctx, "get", func(ctx context.Context) error {
		wanted, err := project(s.layout, orZero(opts).Columns)
		if err != nil {
			return err
		}
		asked, err := keysOf(s.layout, keys)
		if err != nil {
			return err
		}
		sorted := ops.Sort(s.layout, []*ops.Batch{asked})
		probes, _ := sorted.Distinct()
		states, err := s.table.lookup(ctx, s.state, s.layout, wanted.positions, probes)
		if err != nil {
			return s.table.explain(ctx, s.Number(), err)
		}
		answers, at := slices.Repeat([]int32{-1}, asked.Len), 0
		found = make([]bool, asked.Len)
		for i, pick := range sorted.Picks {
			key := sorted.Keys.At(i)
			if at = states.Keys.Search(at, key); at < states.Len && bytes.Equal(states.Keys.At(at), key) && states.Op(at).Kind() == ops.Put {
				answers[pick.Row], found[pick.Row] = int32(at), true
			}
		}
		if answers = slices.DeleteFunc(answers, func(row int32) bool { return row < 0 }); len(answers) != 1 || states.Len != 1 {
			if states, err = ops.Select(states, answers).Batch(wanted.positions); err != nil {
				return err
			}
		}
		rows = wanted.record(states)
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	return rows, found, nil
}

// keysOf converts the key columns of a caller's batch.
func keysOf(l *ops.Layout, input arrow.RecordBatch) (b *ops.Batch, err error) {
	if input == nil {
		return nil, inputf("", "the keys are nil")
	}
	b = ops.NewBatch(l, int(input.NumRows()), ops.Nothing)
	for _, at := range l.Identity {
		field := l.Schema.Field(at)
		places := input.Schema().FieldIndices(field.Name)
		if len(places) != 1 {
			return nil, inputf(field.Name, "the input must have this column once, as it is part of the key")
		}
		if b.Columns[at], err = schema.Convert(input.Column(places[0]), field); err != nil {
			return nil, err
		}
	}
	return b, checkRows(b, nil)
}
