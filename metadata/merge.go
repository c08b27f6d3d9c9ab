package metadata

import (
	"bytes"
	"context"
	"slices"

	"github.com/tarn-table/tarn/timeline"
)

// MergeOptions says what a merge of locations may leave out or leave alone.
type MergeOptions struct {
	// Live reports whether a group still exists. A key in any other group is
	// gone. Nil means that all groups do.
	Live func(timeline.GroupID) bool
	// Oldest says that no run lies beneath those merged, so that a key that is
	// gone has nothing to hide and needs no entry.
	Oldest bool
	// Rewrite forbids keeping any of the input's files.
	Rewrite bool
}

// reuseKeys makes a file count as large however few bytes its keys take.
const reuseKeys = 1_000_000

// MergeLocations returns one run that answers as the given ones do, which are
// oldest first, or nil if no entry is left. A large file that no other overlaps
// becomes part of the result unread, so ascending keys are written only once.
// The options may be nil.
func (t *Tables) MergeLocations(ctx context.Context, runs []*timeline.Run, opts *MergeOptions, newPath func() string) (*timeline.Run, error) {
	m := locationMerger{locationWriter: t.newLocationWriter(newPath)}
	defer m.abort()
	if opts != nil {
		m.MergeOptions = *opts
	}
	pending := make([][]timeline.SSTable, len(runs))
	for _, cluster := range clusters(runs) {
		if only := cluster[0].table; len(cluster) == 1 && !m.Rewrite && (only.Size >= t.limits.reuse || only.Entries >= reuseKeys) {
			if err := m.rewrite(ctx, pending); err != nil {
				return nil, err
			}
			clear(pending)
			m.done = append(m.done, *only)
			continue
		}
		for _, member := range cluster {
			pending[member.run] = append(pending[member.run], *member.table)
		}
	}
	if err := m.rewrite(ctx, pending); err != nil {
		return nil, err
	}
	return m.run(), nil
}

// CountLocations returns how many keys runs, oldest first, place in each group.
func (t *Tables) CountLocations(ctx context.Context, runs []*timeline.Run) (map[timeline.GroupID]int64, error) {
	files := make([][]timeline.SSTable, len(runs))
	for i, run := range runs {
		files[i] = run.Tables
	}
	counts := map[timeline.GroupID]int64{}
	return counts, t.merge(ctx, locationTag, files, func(b *batch, from, to int) error {
		for _, group := range b.groups[from:to] {
			counts[group]++
		}
		return nil
	})
}

// member is a file and the position of its run.
type member struct {
	table *timeline.SSTable
	run   int
}

// clusters returns the files of runs in ascending sets that do not overlap.
func clusters(runs []*timeline.Run) (sets [][]member) {
	var all []member
	for i, run := range runs {
		for j := range run.Tables {
			all = append(all, member{&run.Tables[j], i})
		}
	}
	slices.SortStableFunc(all, func(a, b member) int { return bytes.Compare(a.table.First, b.table.First) })
	for len(all) > 0 {
		n, end := 1, all[0].table.Last
		for ; n < len(all) && bytes.Compare(all[n].table.First, end) <= 0; n++ {
			if bytes.Compare(all[n].table.Last, end) > 0 {
				end = all[n].table.Last
			}
		}
		sets, all = append(sets, all[:n]), all[n:]
	}
	return sets
}

// locationMerger gathers the keys that a merge keeps until they fill many entries.
type locationMerger struct {
	*locationWriter
	MergeOptions
	kept batch
	// known remembers groups that Live was asked about, by their low bits.
	known [1024]struct{ group, answer timeline.GroupID }
}

func (m *locationMerger) rewrite(ctx context.Context, runs [][]timeline.SSTable) error {
	err := m.tables.merge(ctx, locationTag, runs, func(b *batch, from, to int) error {
		start := from
		for i := from; i < to; i++ {
			if b.groups[i] = m.current(b.groups[i]); b.groups[i] == 0 && m.Oldest {
				m.keep(b, start, i)
				start = i + 1
			}
		}
		if m.keep(b, start, to); len(m.kept.keys.Data) < maxEntryBytes && len(m.kept.groups) < filterKeys {
			return nil
		}
		return m.flush(ctx)
	})
	if err == nil {
		err = m.flush(ctx)
	}
	if err != nil {
		return err
	}
	return m.endFile(ctx)
}

// current returns a group if it is live, and otherwise 0.
func (m *locationMerger) current(group timeline.GroupID) timeline.GroupID {
	known := &m.known[group%timeline.GroupID(len(m.known))]
	if known.group != group {
		known.group, known.answer = group, 0
		if group != 0 && (m.Live == nil || m.Live(group)) {
			known.answer = group
		}
	}
	return known.answer
}

func (m *locationMerger) keep(b *batch, from, to int) {
	if from == to {
		return
	}
	m.kept.groups = append(m.kept.groups, b.groups[from:to]...)
	m.kept.keys.Extend(b.keys.Slice(from, to))
}

func (m *locationMerger) flush(ctx context.Context) error {
	defer m.kept.reset()
	return m.write(ctx, m.kept.keys, m.kept.groups)
}
