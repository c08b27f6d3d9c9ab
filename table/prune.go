package table

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/filegroup"
	"github.com/tarn-table/tarn/internal/columns"
	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/timeline"
)

// maxProbes is the most keys for which a scan goes through the index.
const maxProbes = 1 << 16

// plan finds the parts of a state that can hold a matching row.
func (s *scanner) plan(ctx context.Context, state *timeline.State, basesOnly bool) ([]scanPart, ScanStats, error) {
	stats := ScanStats{Groups: len(state.Groups)}
	probes, byKey, err := s.probes()
	if err != nil {
		return nil, stats, err
	}
	if byKey && !basesOnly {
		parts, err := s.planByKey(ctx, state, probes)
		stats.PrunedByIndex = stats.Groups - len(parts)
		return parts, stats, err
	}
	all := filegroup.Slices(state)
	for i := 0; basesOnly && i < len(all); i++ {
		g := all[i].Group
		all[i] = filegroup.Slice{Group: &timeline.Group{ID: g.ID, Partition: g.Partition, Base: g.Base}}
	}
	if s.where == nil {
		return s.pack(all), stats, nil
	}
	if all, err = s.pruneByPartition(all); err != nil {
		return nil, stats, err
	}
	stats.PrunedByPartition = stats.Groups - len(all)
	all, err = s.pruneByStatistics(ctx, state, all)
	stats.PrunedByStatistics = stats.Groups - stats.PrunedByPartition - len(all)
	return s.pack(all), stats, err
}

// probes returns the only keys that can match, if the filter fixes each part.
func (s *scanner) probes() (_ keys.List, ok bool, err error) {
	l, count := s.layout, 1
	values := make([]arrow.Array, len(l.Identity))
	for i, at := range l.Identity {
		if values[i], ok = s.where.Equalities(at); !ok {
			return keys.List{}, false, nil
		}
		if count *= values[i].Len(); count > maxProbes {
			return keys.List{}, false, nil
		}
	}
	b, stride := ops.NewBatch(l, count, ops.Row), 1
	for i, at := range l.Identity {
		rows := make([]int32, count)
		for row := range rows {
			rows[row] = int32(row / stride % values[i].Len())
		}
		if b.Columns[at], err = columns.Take(values[i], rows); err != nil {
			return keys.List{}, false, err
		}
		stride *= values[i].Len()
	}
	if err := b.EncodeKeys(); err != nil {
		return keys.List{}, false, err
	}
	distinct, _ := ops.Sort(l, []*ops.Batch{b}).Distinct()
	return distinct, true, nil
}

func (s *scanner) planByKey(ctx context.Context, state *timeline.State, probes keys.List) (parts []scanPart, err error) {
	located, err := s.table.locate(ctx, state, s.layout, probes)
	if err != nil {
		return nil, err
	}
	wanted := map[timeline.GroupID][][]byte{}
	for i, group := range located {
		if group != 0 {
			wanted[group] = append(wanted[group], probes.At(i))
		}
	}
	for _, id := range slices.Sorted(maps.Keys(wanted)) {
		parts = append(parts, scanPart{Slices: []filegroup.Slice{filegroup.SliceOf(state, state.Group(id))}, Keys: [][][]byte{wanted[id]}})
	}
	return parts, nil
}

func lookupIn[K comparable](bounds map[K]keys.Bounds) func(K) (keys.Bounds, bool) {
	return func(key K) (keys.Bounds, bool) {
		b, ok := bounds[key]
		return b, ok
	}
}

func (s *scanner) pruneByPartition(all []filegroup.Slice) (_ []filegroup.Slice, err error) {
	mayMatch := map[string]bool{}
	return slices.DeleteFunc(all, func(slice filegroup.Slice) bool {
		may, known := mayMatch[string(slice.Group.Partition)]
		if !known && err == nil {
			var bounds map[int]keys.Bounds
			bounds, err = s.layout.PartitionBounds(slice.Group.Partition)
			may = s.where.MayMatch(lookupIn(bounds))
			mayMatch[string(slice.Group.Partition)] = may
		}
		return !may
	}), err
}

// pruneByStatistics cannot rule out a slice with logs, whose rows may be
// anything. Its base's pages are still skipped when it is read.
func (s *scanner) pruneByStatistics(ctx context.Context, state *timeline.State, all []filegroup.Slice) (_ []filegroup.Slice, err error) {
	byColumn := map[int]map[string]keys.Bounds{}
	for _, at := range s.where.Columns() {
		if byColumn[at], err = s.table.metadata.Statistics(ctx, state.Statistics, s.layout.Schema.ID(at)); err != nil {
			return nil, err
		}
	}
	mayMatch := func(f *timeline.File) bool {
		return f != nil && s.where.MayMatch(func(at int) (keys.Bounds, bool) { return lookupIn(byColumn[at])(f.Path) })
	}
	return slices.DeleteFunc(all, func(slice filegroup.Slice) bool {
		return len(slice.Logs) == 0 && !mayMatch(slice.Group.Base) && !mayMatch(slice.Group.Fold)
	}), nil
}

// pack cuts slices into parts of like size, the largest first. Small slices go
// together, so that they share the decoding of logs, and large ones are split,
// so that no core idles.
func (s *scanner) pack(all []filegroup.Slice) (parts []scanPart) {
	const least, most = 2 << 20, 128 << 20
	limit := min(max(ScanTask{part: scanPart{Slices: all}}.Size()/int64(4*s.table.readers()), least), most)
	for len(all) > 0 {
		n, size := 1, all[0].Size()
		for ; n < len(all) && size+all[n].Size() <= limit; n++ {
			size += all[n].Size()
		}
		count := 1
		if base := all[0].Group.Base; n == 1 && base != nil {
			count = int(max(base.Size/limit, 1))
		}
		for i := range count {
			parts = append(parts, scanPart{Slices: all[:n:n], Portion: filegroup.Portion{Index: i, Count: count}})
		}
		all = all[n:]
	}
	slices.SortStableFunc(parts, func(a, b scanPart) int { return cmp.Compare(ScanTask{part: b}.Size(), ScanTask{part: a}.Size()) })
	return parts
}
