package index

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"

	"github.com/tarn-table/tarn/metadata"
	"github.com/tarn-table/tarn/timeline"
)

// Bloom returns the bloom index, which stores a key range and a bloom filter for
// the keys that each commit brings to each group, in 3 bytes a key. It suits
// clustered keys, such as those that begin with a time or a partition, for which
// the ranges rule out most groups. With random keys it tests every filter, and
// reads key pages of most groups.
func Bloom() Index { return &bloomIndex{} }

// bloomIndex only ever adds filters, and asks a group itself whether it holds a
// key that a filter lets through. A filter that still has a moved or erased key
// therefore costs a read and never gives a wrong answer, and the order of runs
// does not matter.
type bloomIndex struct {
	directories directoryCache
}

// spareFilters is how many more filters than its keys need a group may have
// before a full merge rebuilds them.
const spareFilters = 4

func (*bloomIndex) Name() string { return "bloom" }

func (*bloomIndex) Record(ctx context.Context, v *View, keys Keys, groups []timeline.GroupID) (*timeline.Run, error) {
	if keys.Len() != len(groups) {
		return nil, errors.New("the numbers of keys and of groups differ")
	}
	rows := map[timeline.GroupID][]int32{}
	for i := 0; i < len(groups); {
		group := groups[i]
		list := rows[group]
		for ; i < len(groups) && groups[i] == group; i++ {
			list = append(list, int32(i))
		}
		rows[group] = list
	}
	delete(rows, 0)
	return v.Tables.WriteFacts(ctx, filterFacts(func(w *filterWriter) error {
		for _, group := range slices.Sorted(maps.Keys(rows)) {
			for part := range slices.Chunk(rows[group], filterKeys) {
				if err := w.build(group, len(part), func(i int) []byte { return keys.At(int(part[i])) }); err != nil {
					return err
				}
			}
		}
		return nil
	}), v.NewPath)
}

func (b *bloomIndex) Merge(ctx context.Context, v *View, runs []*timeline.Run) (*timeline.Run, error) {
	if v.covers(runs) {
		filters, rebuild, err := b.survey(ctx, v)
		if err != nil {
			return nil, err
		}
		if len(rebuild) > 0 {
			return v.Tables.WriteFacts(ctx, filterFacts(func(w *filterWriter) error {
				return w.rewrite(ctx, v, filters, rebuild)
			}), v.NewPath)
		}
	}
	return v.Tables.MergeFacts(ctx, runs, func(key []byte) bool {
		id, ok := parseFilterID(key)
		return ok && v.live(id.group())
	}, v.NewPath)
}

// survey returns the filters of each group, and the groups that need new ones.
func (b *bloomIndex) survey(ctx context.Context, v *View) (map[timeline.GroupID][]storedFilter, map[timeline.GroupID]bool, error) {
	filters, rebuild := map[timeline.GroupID][]storedFilter{}, map[timeline.GroupID]bool{}
	if !v.Rewrite {
		all, err := b.directories.filters(ctx, v, nil)
		if err != nil {
			return nil, nil, err
		}
		for _, f := range all {
			filters[f.id.group()] = append(filters[f.id.group()], f)
		}
	}
	for _, group := range v.State.Groups {
		keys := 0
		for _, f := range filters[group.ID] {
			keys += int(f.keys)
		}
		if v.Rewrite || len(filters[group.ID]) > spareFilters+2*keys/filterKeys {
			rebuild[group.ID] = true
		}
	}
	return filters, rebuild, nil
}

// filterWriter turns filters, in the order of their ids, into facts. Bits go out
// at once, and ranges wait for the end, where their keys belong.
type filterWriter struct {
	yield  func(metadata.Fact, error) bool
	ranges []filterRange
}

var errStopped = errors.New("the reader of the facts has stopped")

func filterFacts(write func(*filterWriter) error) iter.Seq2[metadata.Fact, error] {
	return func(yield func(metadata.Fact, error) bool) {
		w := filterWriter{yield: yield}
		if err := write(&w); err != nil {
			if !errors.Is(err, errStopped) {
				yield(metadata.Fact{}, err)
			}
			return
		}
		for _, r := range w.ranges {
			if !yield(metadata.Fact{Key: r.id.key(rangeTag), Value: r.value()}, nil) {
				return
			}
		}
	}
}

func (w *filterWriter) add(r filterRange, bits filterBits) error {
	w.ranges = append(w.ranges, r)
	if !w.yield(metadata.Fact{Key: r.id.key(bitsTag), Value: bits}, nil) {
		return errStopped
	}
	return nil
}

func (w *filterWriter) build(group timeline.GroupID, n int, key func(int) []byte) error {
	if n == 0 {
		return nil
	}
	return w.add(buildFilter(group, len(w.ranges), n, key))
}

// rewrite writes new filters for some groups, and copies those of the others.
func (w *filterWriter) rewrite(ctx context.Context, v *View, filters map[timeline.GroupID][]storedFilter, rebuild map[timeline.GroupID]bool) error {
	for _, group := range v.State.Groups {
		if rebuild[group.ID] {
			if err := w.rebuild(ctx, v, group.ID); err != nil {
				return err
			}
			continue
		}
		kept := filters[group.ID]
		slices.SortFunc(kept, compareIDs)
		kept = slices.CompactFunc(kept, func(a, b storedFilter) bool { return a.id == b.id })
		err := readBits(ctx, v, kept, func(i int, bits filterBits) error { return w.add(*kept[i].filterRange, bits) })
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *filterWriter) rebuild(ctx context.Context, v *View, group timeline.GroupID) error {
	var pending Keys
	for batch, err := range v.Slices.Keys(ctx, group) {
		if err != nil {
			return err
		}
		for batch.Len() > 0 {
			n := min(batch.Len(), filterKeys-pending.Len())
			pending.Extend(batch.Slice(0, n))
			if batch = batch.Slice(n, batch.Len()); pending.Len() < filterKeys && len(pending.Data) < 16<<20 {
				continue
			}
			if err := w.build(group, pending.Len(), pending.At); err != nil {
				return err
			}
			pending = Keys{Data: pending.Data[:0]}
		}
	}
	return w.build(group, pending.Len(), pending.At)
}
