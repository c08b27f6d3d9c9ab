package indextest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"github.com/tarn-table/tarn/index"
	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/internal/parallel"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
	"github.com/tarn-table/tarn/metadata"
	"github.com/tarn-table/tarn/timeline"
)

// history drives an index as a table would.
type history struct {
	random  *rand.Rand
	open    func() index.Index
	buckets bool

	store   *storagetest.Memory
	tables  *metadata.Tables
	index   index.Index
	workers int
	paths   atomic.Int64

	universe  universe
	snapshots []*snapshot
	lastGroup timeline.GroupID
}

func newHistory(kind keyKind, open func() index.Index, opts Options) *history {
	h := &history{random: rand.New(rand.NewPCG(opts.Seed, uint64(len(kind.name)))), open: open, buckets: opts.Buckets}
	h.store, h.universe = storagetest.NewMemory(), newUniverse(h.random, kind)
	h.snapshots = []*snapshot{{h.universe, &timeline.State{}, make([]timeline.GroupID, len(h.universe))}}
	h.reopen()
	return h
}

func (h *history) reopen() {
	if h.tables != nil {
		_ = h.tables.Close()
	}
	h.store.SetRemote(h.random.IntN(2) == 0)
	h.workers = 1 + h.random.IntN(3)
	h.tables, h.index = metadata.New(h.store, int64(h.random.IntN(3))<<20, h.workers), h.open()
}

func (h *history) view(s *snapshot) *index.View {
	newPath := func() string { return fmt.Sprintf("%s/%d.sst", timeline.MetadataFolder, h.paths.Add(1)) }
	return &index.View{State: s.state, Tables: h.tables, Slices: s, NewPath: newPath, Workers: h.workers}
}

// step makes one commit and checks it, beside a reader of an older snapshot.
func (h *history) step(ctx context.Context) (err error) {
	head, older := h.snapshots[len(h.snapshots)-1], h.snapshots[h.random.IntN(len(h.snapshots))]
	next := head.draft()
	switch choice := h.random.IntN(20); {
	case choice < 12:
		err = h.write(ctx, head, next)
	case choice < 13:
		err = h.write(ctx, head, head.draft()) // never committed
	case choice < 15:
		h.dropGroup(next)
	case choice < 16:
		next = older.draft()
	default:
		err = h.merge(ctx, head, next)
	}
	if err != nil {
		return err
	}
	next.state.Number = int64(len(h.snapshots))
	h.snapshots = append(h.snapshots, next)
	if h.random.IntN(6) == 0 {
		h.reopen()
	}
	all := make([]int, len(h.universe))
	for row := range all {
		all[row] = row
	}
	snapshots, rows := []*snapshot{next, next, next, older}, [][]int{all, nil, h.universe.sample(h.random), h.universe.sample(h.random)}
	return parallel.Each(ctx, h.workers, len(rows), func(ctx context.Context, i int) error {
		return h.check(ctx, snapshots[i], rows[i])
	})
}

// write inserts, moves and removes keys, and records that in disjoint parts.
func (h *history) write(ctx context.Context, head, next *snapshot) error {
	parts := make([][]int, 1+h.random.IntN(3))
	scattered, removals, stretch := h.random.IntN(2) == 0, h.random.IntN(3), 1<<h.random.IntN(9)
	rows := h.universe.sample(h.random)
	var group *timeline.Group
	for i, row := range rows {
		k := h.universe[row]
		if h.buckets || group == nil || !bytes.Equal(group.Partition, k.partition) || h.random.IntN(stretch) == 0 {
			group = h.place(next.state, k)
		}
		if next.groups[row] = group.ID; h.random.IntN(4) < removals {
			next.groups[row] = 0
		}
		part := i * len(parts) / len(rows)
		if scattered {
			part = i % len(parts)
		}
		if next.groups[row] != head.groups[row] {
			parts[part] = append(parts[part], row)
		}
	}
	parts = slices.DeleteFunc(parts, func(part []int) bool { return len(part) == 0 })
	view, runs := h.view(head), make([]*timeline.Run, len(parts))
	err := parallel.Each(ctx, h.workers, len(parts), func(ctx context.Context, i int) (err error) {
		list, groups := h.universe.list(parts[i]), make([]timeline.GroupID, len(parts[i]))
		for j, row := range parts[i] {
			groups[j] = next.groups[row]
		}
		if runs[i], err = h.index.Record(ctx, view, list, groups); err != nil {
			return fmt.Errorf("recording: %w", err)
		}
		clear(list.Data) // An index that keeps its arguments must fail.
		clear(groups)
		return h.checkRun(ctx, runs[i])
	})
	next.state.Index = append(next.state.Index, metadata.Join(runs)...)
	return err
}

// place chooses a group for a key, which may be a new one.
func (h *history) place(state *timeline.State, k key) *timeline.Group {
	group := &timeline.Group{Partition: k.partition}
	if h.buckets {
		if existing := bucketOf(state, k); existing != nil {
			return existing
		}
		group.Bucket, group.Buckets = bucketNumber(k)
	} else if i := h.random.IntN(len(state.Groups) + 2); i < len(state.Groups) {
		for _, existing := range state.Groups[i:] {
			if bytes.Equal(existing.Partition, k.partition) {
				return existing
			}
		}
	}
	h.lastGroup++
	group.ID = h.lastGroup * 0x9E3779B1 // Ids are never reused, and do not ascend.
	state.PutGroup(group)
	return group
}

func bucketNumber(k key) (bucket, buckets int) {
	buckets = 7 + 3*len(k.partition)
	return keys.Bucket(keys.Hash(k.bytes), buckets), buckets
}

func bucketOf(state *timeline.State, k key) *timeline.Group {
	bucket, _ := bucketNumber(k)
	for _, group := range state.Groups {
		if group.Bucket == bucket && bytes.Equal(group.Partition, k.partition) {
			return group
		}
	}
	return nil
}

// dropGroup removes a group and its keys without telling the index.
func (h *history) dropGroup(next *snapshot) {
	if len(next.state.Groups) == 0 {
		return
	}
	dropped := next.state.Groups[h.random.IntN(len(next.state.Groups))]
	next.state.DropGroups(func(g *timeline.Group) bool { return g == dropped })
	for row, group := range next.groups {
		if group == dropped.ID {
			next.groups[row] = 0
		}
	}
}

func (h *history) merge(ctx context.Context, head, next *snapshot) error {
	if len(head.state.Index) == 0 {
		return nil
	}
	from := max(h.random.IntN(len(head.state.Index)+2)-2, 0) * min(h.random.IntN(3), 1)
	view, runs := h.view(head), head.state.Index[from:]
	view.Rewrite = h.random.IntN(3) == 0
	merged, err := h.index.Merge(ctx, view, runs)
	if err != nil {
		return fmt.Errorf("merging: %w", err)
	}
	if next.state.Index = next.state.Index[:from]; merged == nil {
		return nil
	}
	next.state.Index = append(next.state.Index, merged)
	for _, run := range runs {
		for _, table := range run.Tables {
			if view.Rewrite && slices.ContainsFunc(merged.Tables, func(t timeline.SSTable) bool { return t.Path == table.Path }) {
				return fmt.Errorf("a merge that must rewrite kept %q", table.Path)
			}
		}
	}
	return h.checkRun(ctx, merged)
}

func (h *history) checkRun(ctx context.Context, run *timeline.Run) error {
	if run == nil {
		return nil
	}
	if len(run.Tables) == 0 {
		return errors.New("an empty run must be nil")
	}
	for i, table := range run.Tables {
		if bytes.Compare(table.First, table.Last) > 0 || i > 0 && bytes.Compare(run.Tables[i-1].Last, table.First) >= 0 {
			return fmt.Errorf("the files of a run do not ascend at %q", table.Path)
		}
		if err := h.tables.Verify(ctx, table); err != nil {
			return err
		}
	}
	return nil
}

func (h *history) check(ctx context.Context, s *snapshot, rows []int) error {
	groups := make([]timeline.GroupID, len(rows))
	if err := h.index.Locate(ctx, h.view(s), h.universe.list(rows), groups); err != nil {
		return fmt.Errorf("locating: %w", err)
	}
	for i, row := range rows {
		want := s.groups[row]
		if h.buckets && want == 0 {
			if group := bucketOf(s.state, h.universe[row]); group != nil {
				want = group.ID
			}
		}
		if groups[i] != want {
			return fmt.Errorf("in snapshot %d, key %q was located in group %d, but belongs in %d",
				s.state.Number, h.universe[row].bytes, groups[i], want)
		}
	}
	return nil
}
