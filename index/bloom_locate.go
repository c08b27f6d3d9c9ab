package index

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tarn-table/tarn/internal/parallel"
	"github.com/tarn-table/tarn/timeline"
)

const (
	// probeKeys is the most keys whose hashes a worker holds at a time.
	probeKeys = 1 << 16
	// leastProbeKeys is the fewest keys that are worth a goroutine.
	leastProbeKeys = 1 << 10
)

// suspects lists, for each group, the positions of keys that it may hold.
type suspects map[timeline.GroupID][]int32

func (b *bloomIndex) Locate(ctx context.Context, v *View, keys Keys, groups []timeline.GroupID) error {
	n := keys.Len()
	if n == 0 || len(v.State.Index) == 0 {
		return ctx.Err()
	}
	// Loading the directories first saves each worker from doing so.
	if _, err := b.directories.load(ctx, v); err != nil {
		return err
	}
	size := min(max(n/max(v.Workers, 1)+1, leastProbeKeys), probeKeys)
	parts := make([]suspects, (n+size-1)/size)
	err := parallel.Each(ctx, v.Workers, len(parts), func(ctx context.Context, i int) (err error) {
		parts[i], err = b.probe(ctx, v, keys.Slice(i*size, min((i+1)*size, n)), i*size)
		return err
	})
	if err != nil {
		return err
	}
	for _, part := range parts[1:] {
		for group, rows := range part {
			parts[0][group] = append(parts[0][group], rows...)
		}
	}
	return confirm(ctx, v, keys, parts[0], groups)
}

// probe tests keys, the first of which has the given position, against filters.
func (b *bloomIndex) probe(ctx context.Context, v *View, keys Keys, offset int) (suspects, error) {
	filters, err := b.directories.filters(ctx, v, &keys)
	if err != nil {
		return nil, err
	}
	// Only the keys in some range are hashed, which leaves out most new ones.
	from, to := keys.Len(), 0
	for _, f := range filters {
		from, to = min(from, f.from), max(to, f.to)
	}
	hashes := make([]keyHashes, max(to-from, 0))
	for i := range hashes {
		hashes[i] = hashKey(keys.At(from + i))
	}
	found := suspects{}
	return found, readBits(ctx, v, filters, func(i int, bits filterBits) error {
		f := filters[i]
		rows := found[f.id.group()]
		for row := f.from; row < f.to; row++ {
			if bits.mayHave(&hashes[row-from]) {
				rows = append(rows, int32(offset+row))
			}
		}
		if len(rows) > 0 {
			found[f.id.group()] = rows
		}
		return nil
	})
}

// confirm asks each group which of its suspects it holds.
func confirm(ctx context.Context, v *View, keys Keys, found suspects, groups []timeline.GroupID) error {
	ids := slices.Sorted(maps.Keys(found))
	held := make([][]int32, len(ids))
	err := parallel.Each(ctx, v.Workers, len(ids), func(ctx context.Context, i int) error {
		rows := found[ids[i]]
		slices.Sort(rows)
		rows = slices.Compact(rows)
		holds, err := v.Slices.Holds(ctx, ids[i], keys.Take(rows))
		if err != nil {
			return err
		}
		if len(holds) != len(rows) {
			return fmt.Errorf("group %d gave %d answers for %d keys", ids[i], len(holds), len(rows))
		}
		held[i] = rows[:0]
		for j, row := range rows {
			if holds[j] {
				held[i] = append(held[i], row)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for i, rows := range held {
		for _, row := range rows {
			groups[row] = ids[i]
		}
	}
	return nil
}
