package table

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tarn-table/tarn/filegroup"
	"github.com/tarn-table/tarn/index"
	"github.com/tarn-table/tarn/internal/failure"
	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/internal/parallel"
	"github.com/tarn-table/tarn/metadata"
	"github.com/tarn-table/tarn/timeline"
)

// Verify reads all of a snapshot from storage, past every cache. It checks that
// files exist and their checksums hold, that keys are sorted and unique, that
// rows lie in their partitions, and that the index and the statistics agree with
// the data. Its error joins a *CorruptError for each fault found.
func (s *Snapshot) Verify(ctx context.Context) error {
	return s.table.do(ctx, "verify", func(ctx context.Context) error {
		t := s.table
		cold := &Table{
			opts: t.opts, budget: t.budget, store: t.origin, files: filegroup.NewFiles(t.origin, t.budget.Total()/32),
			metadata: metadata.New(t.origin, t.budget.Total()/16, t.opts.Workers),
			indexes:  map[string]index.Index{s.state.Config.Index: t.indexes[s.state.Config.Index], BloomIndex: index.Bloom()},
		}
		defer cold.metadata.Close()
		return t.explain(ctx, s.Number(), (&verifier{table: cold, state: s.state, layout: s.layout}).run(ctx))
	})
}

type verifier struct {
	table  *Table
	state  *timeline.State
	layout *ops.Layout
	// statistics holds the stored bounds by position and path.
	statistics []map[string]keys.Bounds
}

// gather runs checks, and joins the faults that they find. Any other error ends it.
func (v *verifier) gather(ctx context.Context, n int, check func(context.Context, int) error) error {
	faults := make([]error, n)
	err := parallel.Each(ctx, v.table.readers(), n, func(ctx context.Context, i int) error {
		if faults[i] = check(ctx, i); errors.As(faults[i], new(*CorruptError)) {
			return nil
		}
		return faults[i]
	})
	if err != nil {
		return err
	}
	return errors.Join(faults...)
}

// run goes on to each stage only if the files that it relies on are sound.
func (v *verifier) run(ctx context.Context) error {
	var tables []timeline.SSTable
	for _, run := range slices.Concat(v.state.Index, v.state.Statistics) {
		tables = append(tables, run.Tables...)
	}
	damage := v.gather(ctx, len(tables), func(ctx context.Context, i int) error { return v.table.metadata.Verify(ctx, tables[i]) })
	v.statistics = make([]map[string]keys.Bounds, len(v.layout.All))
	for at := 0; damage == nil && at < len(v.statistics); at++ {
		v.statistics[at], damage = v.table.metadata.Statistics(ctx, v.state.Statistics, v.layout.Schema.ID(at))
	}
	files := slices.Collect(v.state.DataFiles())
	if err := errors.Join(damage, v.gather(ctx, len(files), func(ctx context.Context, i int) error { return v.checkFile(ctx, files[i]) })); err != nil {
		return err
	}
	all := filegroup.Slices(v.state)
	held := make([]int64, len(all))
	err := v.gather(ctx, len(all), func(ctx context.Context, i int) (err error) {
		held[i], err = v.checkSlice(ctx, all[i])
		return err
	})
	if err != nil || v.state.Config.Index != RecordIndex {
		return err
	}
	return v.checkEntries(ctx, held)
}

// checkFile reads every page, and checks the order of keys and the statistics.
func (v *verifier) checkFile(ctx context.Context, file *timeline.File) error {
	reader := v.table.newReader(v.layout, v.layout.All)
	defer reader.Close()
	spans, err := reader.Spans(ctx, file)
	if err != nil {
		return err
	}
	var last []byte
	return reader.File(ctx, file, func(b *ops.Batch, start int64) error {
		for row := range b.Len {
			at, key := start+int64(row), b.Keys.At(row)
			if len(spans) > 0 && at == spans[0].Start {
				spans = spans[1:]
			} else if order := bytes.Compare(last, key); order > 0 || order == 0 && b.Uniform != nil {
				return failure.Corruptf(file.Path, "the key of row %d is repeated or out of order", at+1)
			}
			last = key
		}
		for at, column := range b.Columns {
			bounds, ok := v.statistics[at][file.Path]
			if !ok || column == nil {
				continue
			}
			values, err := keys.Values(column)
			for row := 0; row < b.Len; row++ {
				outside := bounds.Nulls == 0
				if column.IsValid(row) {
					outside = bounds.Nulls == bounds.Rows || err == nil && bounds.Known && !bounds.MaybeNaN &&
						(bytes.Compare(values.At(row), bounds.Min) < 0 || bytes.Compare(values.At(row), bounds.Max) > 0)
				}
				if outside {
					return failure.Corruptf(file.Path, "row %d of column %q is outside the stored statistics", start+int64(row)+1, v.layout.Schema.Field(at).Name)
				}
			}
		}
		return nil
	})
}

// checkSlice returns how many keys a slice holds. Since the index gives a key
// one group, finding each key there also shows that no two groups share one.
func (v *verifier) checkSlice(ctx context.Context, s filegroup.Slice) (held int64, err error) {
	l, name := v.layout, fmt.Sprintf("group %d", s.Group.ID)
	if files := s.Group.Files(); len(files) > 0 {
		name = files[0].Path
	} else if len(s.Logs) > 0 {
		name = s.Logs[0].File.Path
	}
	reader := v.table.newReader(l, ops.Union(l.Identity, l.Partition))
	defer reader.Close()
	var live int64
	err = reader.Contents(ctx, s, func(rows, tombstones *ops.Batch) error {
		partitions, err := l.Partitions(rows.Columns, rows.Len)
		if err != nil {
			return err
		}
		for row := range rows.Len {
			if !bytes.Equal(partitionAt(partitions, row), s.Group.Partition) {
				return failure.Corruptf(name, "group %d has a row of another partition", s.Group.ID)
			}
		}
		all, err := keysOfContents(rows, tombstones)
		if err != nil {
			return err
		}
		located, err := v.table.locate(ctx, v.state, l, all)
		if i := slices.IndexFunc(located, func(g timeline.GroupID) bool { return g != s.Group.ID }); err == nil && i >= 0 {
			return failure.Corruptf(name, "group %d holds a key that the index places in group %d (0 is none)", s.Group.ID, located[i])
		}
		held, live = held+int64(all.Len()), live+int64(rows.Len)
		return err
	})
	if err == nil && len(s.Logs) == 0 && live != s.Rows() {
		return 0, failure.Corruptf(name, "group %d has %d rows, but its commit says %d", s.Group.ID, live, s.Rows())
	}
	return held, err
}

// checkEntries looks for entries of the record index that name no stored key.
func (v *verifier) checkEntries(ctx context.Context, held []int64) error {
	entries, err := v.table.metadata.CountLocations(ctx, v.state.Index)
	for i := 0; err == nil && i < len(held); i++ {
		if id := v.state.Groups[i].ID; entries[id] != held[i] {
			return failure.Corruptf(v.state.Index[0].Tables[0].Path, "the index has %d keys for group %d, which holds %d", entries[id], id, held[i])
		}
	}
	return err
}
