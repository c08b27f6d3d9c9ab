package table

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/compaction"
	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/timeline"
)

// Export is a snapshot as plain Parquet files with deleted positions, which is
// what other table formats can describe.
type Export struct {
	Snapshot *Snapshot
	Files    []ExportedFile
	// Fingerprint is that of the snapshot once folded; see Snapshot.Fingerprint.
	Fingerprint string
}

// ExportedFile is a Parquet file of rows. It has the table's columns as of its
// writing, identified by field id.
type ExportedFile struct {
	// Path is relative to the table's location.
	Path       string
	Size, Rows int64
	// Partition has an array of one value for each level of partitioning. That of
	// a time partition is an int64 count of units since 1970.
	Partition []arrow.Array
	// Columns holds statistics by field id, for the top-level columns.
	Columns map[int]ColumnStatistics
	// Deleted counts the rows that are not in the snapshot; see Export.Deletions.
	// DeletedBy names the file that lists them, so it changes whenever they do.
	Deleted   int64
	DeletedBy string

	fold *timeline.File
}

// ColumnStatistics describes one column of a file.
type ColumnStatistics struct {
	Nulls    int64
	MaybeNaN bool
	// Bounds, unless nil, has two values that enclose all but nulls and NaN. Long
	// strings are loosened.
	Bounds arrow.Array
}

// Export folds every slice of the newest snapshot, to exactly that snapshot
// whatever writers do meanwhile, and keeps the files under a pin. It rewrites no
// base, and reads only the keys and ordering values of those with logs.
func (t *Table) Export(ctx context.Context, pin string) (*Export, error) {
	return call(ctx, t, "export", func(ctx context.Context) (*Export, error) {
		if err := checkPinName(pin); err != nil {
			return nil, err
		}
		if _, err := t.timeline.Head(ctx); err != nil {
			return nil, err
		}
		var exported, folded *timeline.State
		var results []*compaction.Result
		_, err := t.newTransaction("export").run(ctx, func(ctx context.Context, a *attempt) error {
			if a.tries == 0 {
				tasks, err := compaction.Plan(a.base, compaction.All(compaction.Fold), t.opts.Workers)
				if err != nil {
					return err
				}
				if results, err = t.newCompactor(CompactOptions{}).run(ctx, a, tasks, false); err != nil {
					return err
				}
				exported, folded = a.base, a.base.Draft()
				compaction.Apply(folded, results...)
			} else if a.fresh {
				return errRestart
			}
			applied := applyResults(a, results)
			kept := timeline.Pin{Commit: exported.Number, Folded: a.base.Number + 1}
			for _, result := range results {
				for _, g := range slices.DeleteFunc(slices.Clone(result.Groups), func(g *timeline.Group) bool { return applied[g.ID] }) {
					for _, f := range g.Files() {
						kept.Extra = append(kept.Extra, f.Path)
					}
				}
			}
			a.draft.Pins[pin] = kept
			return nil
		})
		if err != nil {
			return nil, err
		}
		return t.describeExport(ctx, exported, folded, results)
	})
}

func (t *Table) describeExport(ctx context.Context, exported, folded *timeline.State, results []*compaction.Result) (*Export, error) {
	e := &Export{Snapshot: t.snapshot(exported), Fingerprint: fingerprint(folded)}
	l := e.Snapshot.layout
	byColumn := make([]map[string]keys.Bounds, len(l.All))
	for _, at := range l.All {
		var err error
		if byColumn[at], err = t.metadata.Statistics(ctx, exported.Statistics, l.Schema.ID(at)); err != nil {
			return nil, err
		}
		if byColumn[at] == nil {
			byColumn[at] = map[string]keys.Bounds{}
		}
		for _, result := range results {
			for _, file := range result.Bounds {
				byColumn[at][file.Path] = file.Columns[l.Schema.ID(at)]
			}
		}
	}
	for _, g := range folded.Groups {
		partition, err := l.PartitionValues(g.Partition)
		if err != nil {
			return nil, err
		}
		for _, f := range [...]*timeline.File{g.Base, g.Fold} {
			if f == nil || f.Rows == 0 {
				continue
			}
			file := ExportedFile{Path: f.Path, Size: f.Size, Rows: f.Rows, Partition: partition, Columns: map[int]ColumnStatistics{}}
			if f == g.Base && g.Deleted > 0 {
				file.Deleted, file.DeletedBy, file.fold = g.Deleted, g.Fold.Path, g.Fold
			}
			for _, at := range l.All {
				if bounds, ok := byColumn[at][f.Path]; ok && bounds.Rows == f.Rows {
					file.Columns[l.Schema.ID(at)] = columnStatistics(l.Schema.Field(at).Type, bounds)
				}
			}
			e.Files = append(e.Files, file)
		}
	}
	return e, nil
}

func columnStatistics(t arrow.DataType, bounds keys.Bounds) ColumnStatistics {
	s := ColumnStatistics{Nulls: bounds.Nulls, MaybeNaN: bounds.MaybeNaN}
	if bounds.Known {
		var ends keys.List
		ends.Append(bounds.Min)
		ends.Append(bounds.Max)
		// A loosened bound may be no value of the type, and is then left out.
		if values, err := keys.FromValues(t, ends); err == nil {
			s.Bounds = values
		}
	}
	return s
}

// Deletions returns the ascending positions of a file's deleted rows.
func (e *Export) Deletions(ctx context.Context, file ExportedFile) ([]uint32, error) {
	t := e.Snapshot.table
	return call(ctx, t, "export", func(ctx context.Context) ([]uint32, error) {
		if file.fold == nil {
			return nil, nil
		}
		reader := t.newReader(e.Snapshot.layout, nil)
		defer reader.Close()
		return reader.Deleted(ctx, file.fold)
	})
}

// Fingerprint identifies the snapshot's partitioning and the files that hold its rows.
// While it equals that of an Export, another would give the same. It reads nothing.
func (s *Snapshot) Fingerprint() string { return fingerprint(s.state) }

func fingerprint(state *timeline.State) string {
	hash := sha256.New()
	_, _ = fmt.Fprintln(hash, state.Config.Partition)
	for _, g := range state.Groups {
		for _, f := range [...]*timeline.File{g.Base, g.Fold} {
			if f != nil {
				_, _ = fmt.Fprintln(hash, f.Path)
			}
		}
	}
	for _, log := range state.Logs {
		_, _ = fmt.Fprintln(hash, log.File.Path)
	}
	return hex.EncodeToString(hash.Sum(nil)[:16])
}
