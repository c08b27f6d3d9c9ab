package metadata

import (
	"bytes"
	"context"
	"encoding/binary"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/tarn-table/tarn/internal/failure"
	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/timeline"
)

// FileBounds is the statistics of one data file.
type FileBounds struct {
	Path string
	// Columns is keyed by column id.
	Columns map[int]keys.Bounds
}

const (
	knownFlag = 1 << iota
	maybeNaNFlag
)

// A statistic's key is the column's id and then the file's path, so that a
// filter reads the statistics of its own columns only.
const columnIDSize = 4

func columnKey(out []byte, columnID int) []byte {
	return binary.BigEndian.AppendUint32(out, uint32(columnID))
}

// WriteStatistics writes the statistics of distinct files as a run, which is
// nil if there are none.
func (t *Tables) WriteStatistics(ctx context.Context, files []FileBounds, newPath func() string) (*timeline.Run, error) {
	files = slices.SortedFunc(slices.Values(files), func(a, b FileBounds) int { return strings.Compare(a.Path, b.Path) })
	columns := map[int]bool{}
	for _, file := range files {
		for id := range file.Columns {
			columns[id] = true
		}
	}
	return t.WriteFacts(ctx, func(yield func(Fact, error) bool) {
		var fact Fact
		for _, id := range slices.Sorted(maps.Keys(columns)) {
			for _, file := range files {
				bounds, ok := file.Columns[id]
				if !ok {
					continue
				}
				fact = Fact{append(columnKey(fact.Key[:0], id), file.Path...), appendBounds(fact.Value[:0], bounds)}
				if !yield(fact, nil) {
					return
				}
			}
		}
	}, newPath)
}

// Statistics returns what runs, oldest first, know of one column, by file path.
func (t *Tables) Statistics(ctx context.Context, runs []*timeline.Run, columnID int) (map[string]keys.Bounds, error) {
	byPath := map[string]keys.Bounds{}
	from, to := columnKey(nil, columnID), columnKey(nil, columnID+1)
	for _, run := range runs {
		for fact, err := range t.Facts(ctx, run, from, to) {
			if err != nil {
				return nil, err
			}
			bounds, ok := parseBounds(bytes.Clone(fact.Value))
			if !ok || len(fact.Key) < columnIDSize {
				return nil, failure.Corruptf(tablesFrom(run.Tables, fact.Key)[0].Path, "a column statistic is malformed")
			}
			byPath[string(fact.Key[columnIDSize:])] = bounds
		}
	}
	return byPath, nil
}

// MergeStatistics writes one run with the statistics of the live files, or
// returns nil if there are none.
func (t *Tables) MergeStatistics(ctx context.Context, runs []*timeline.Run, live func(path string) bool, newPath func() string) (*timeline.Run, error) {
	keep := func(key []byte) bool { return len(key) >= columnIDSize && live(string(key[columnIDSize:])) }
	return t.MergeFacts(ctx, runs, keep, newPath)
}

func appendBounds(out []byte, b keys.Bounds) []byte {
	var flags byte
	if b.Known {
		flags |= knownFlag
	}
	if b.MaybeNaN {
		flags |= maybeNaNFlag
	}
	out = binary.AppendVarint(binary.AppendVarint(append(out, flags), b.Rows), b.Nulls)
	if b.Known {
		out = appendSized(appendSized(out, b.Min), b.Max)
	}
	return out
}

func parseBounds(value []byte) (b keys.Bounds, ok bool) {
	in := scanner{rest: value}
	flags := in.byte()
	b.Known, b.MaybeNaN = flags&knownFlag != 0, flags&maybeNaNFlag != 0
	for _, count := range [...]*int64{&b.Rows, &b.Nulls} {
		zigzag := in.uvarint(math.MaxUint64)
		*count = int64(zigzag>>1) ^ -int64(zigzag&1)
	}
	if b.Known {
		b.Min, b.Max = in.sized(), in.sized()
	}
	return b, !in.failed
}
