package metadata

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sort"

	"github.com/parquet-go/parquet-go/bloom"
	"github.com/zeebo/xxh3"

	"github.com/tarn-table/tarn/internal/parallel"
	"github.com/tarn-table/tarn/timeline"
)

const (
	// taskKeys is the least number of keys that is worth a goroutine.
	taskKeys = 1024
	// fanOut is how many reads a worker keeps in flight. They wait on a disk too,
	// once an index is larger than the page cache.
	fanOut = 4
	// settled replaces a row once a run has had its key.
	settled = -1
)

// Locate sets groups[i] to what the newest run that has key i says about it,
// and leaves it alone if no run has the key. Runs are oldest first, and keys
// ascend. Only blocks that can hold a key are read, each once.
func (t *Tables) Locate(ctx context.Context, runs []*timeline.Run, keys Keys, groups []timeline.GroupID) error {
	if keys.Len() != len(groups) {
		return errGroups
	}
	if !keys.Ascending() {
		return errOrder
	}
	if len(runs) == 0 {
		return ctx.Err()
	}
	l := lookup{tables: t, keys: keys, groups: groups}
	rows := make([]int32, len(groups))
	for i := range rows {
		rows[i] = int32(i)
	}
	workers := t.workers
	if workers > 1 {
		workers *= fanOut
	}
	if t.store.Remote() && workers > 1 {
		l.openSmallFiles(ctx, runs, rows, workers)
	}
	if len(runs) > 2 {
		l.hashes = make([]uint64, len(rows))
	}
	for age := len(runs) - 1; age >= 0 && len(rows) > 0; age-- {
		tasks := l.plan(runs[age], rows)
		if !t.store.Remote() && len(rows) < taskKeys {
			workers = 1
		}
		err := parallel.Each(ctx, workers, len(tasks), func(ctx context.Context, i int) error {
			// The oldest run has most keys, so its filter would save little.
			return l.search(ctx, tasks[i], age > 0)
		})
		if err != nil {
			return err
		}
		if age > 0 && len(tasks) > 0 {
			rows = unsettled(rows)
		}
	}
	return ctx.Err()
}

func unsettled(rows []int32) []int32 {
	n := 0
	for _, row := range rows {
		rows[n] = row
		n += 1 + int(row>>31)
	}
	return rows[:n]
}

// lookup is one call of Locate. A row is the position of a key, and tasks that
// run together have no row in common.
type lookup struct {
	tables *Tables
	keys   Keys
	groups []timeline.GroupID
	// hashes, if not nil, remembers each key's hash from one filter to the next.
	hashes []uint64
}

// task is the rows whose keys lie in the range of one file.
type task struct {
	table *timeline.SSTable
	rows  []int32
}

func (l *lookup) key(row int32) []byte { return l.keys.At(int(row)) }

func (l *lookup) plan(run *timeline.Run, rows []int32) (tasks []task) {
	most := len(rows)
	if t := l.tables; t.workers > 1 && !t.store.Remote() {
		most = max(len(rows)/(fanOut*t.workers)+1, taskKeys)
	}
	for tables := run.Tables; len(rows) > 0; tables = tables[1:] {
		if tables = tablesFrom(tables, l.key(rows[0])); len(tables) == 0 {
			break
		}
		table := &tables[0]
		from := sort.Search(len(rows), func(i int) bool { return bytes.Compare(l.key(rows[i]), table.First) >= 0 })
		to := sort.Search(len(rows), func(i int) bool { return bytes.Compare(l.key(rows[i]), table.Last) > 0 })
		for ; from < to; from += most {
			tasks = append(tasks, task{table, rows[from:min(from+most, to)]})
		}
		rows = rows[to:]
	}
	return tasks
}

// tablesFrom drops the files of a run that end before a key.
func tablesFrom(tables []timeline.SSTable, key []byte) []timeline.SSTable {
	return tables[sort.Search(len(tables), func(i int) bool { return bytes.Compare(tables[i].Last, key) >= 0 }):]
}

// openSmallFiles fetches the small runs together, which would otherwise cost a
// round trip each. An error shows again if the lookup really needs the file.
func (l *lookup) openSmallFiles(ctx context.Context, runs []*timeline.Run, rows []int32, workers int) {
	t := l.tables
	var missing []*timeline.SSTable
	room := t.cache.room()
	for _, run := range slices.Backward(runs) {
		for _, task := range l.plan(run, rows) {
			if size := task.table.Size; size <= min(t.limits.whole, room) && t.cache.get(keyOf(task.table)) == nil {
				missing, room = append(missing, task.table), room-size
			}
		}
	}
	if len(missing) > 1 {
		_ = parallel.Each(ctx, workers, len(missing), func(ctx context.Context, i int) error {
			_, err := t.open(ctx, missing[i], locationTag)
			return err
		})
	}
}

func (l *lookup) search(ctx context.Context, task task, useFilter bool) error {
	f, err := l.tables.open(ctx, task.table, locationTag)
	if err != nil {
		return err
	}
	if !useFilter || !f.hasFilter() {
		return l.sweep(ctx, f, task.rows)
	}
	places, err := l.filter(ctx, f, task.rows)
	if err != nil {
		return err
	}
	rows := make([]int32, len(places))
	for i, place := range places {
		rows[i] = task.rows[place]
	}
	err = l.sweep(ctx, f, rows)
	for i, place := range places {
		task.rows[place] = rows[i]
	}
	return err
}

// filter returns the places in rows of the keys that a file may have.
func (l *lookup) filter(ctx context.Context, f *file, rows []int32) (places []int32, err error) {
	blocks := l.tables.readBlocks(f, []int32{int32(f.blocks() - 1)})
	defer blocks.close()
	blocks.admit, blocks.sweep = true, false
	value, err := blocks.nextValue(ctx)
	if err != nil {
		return nil, err
	}
	if len(value) == 0 || len(value)%bloom.BlockSize != 0 {
		return nil, f.damaged(errors.New("the filter has a wrong size"))
	}
	filter := bloom.MakeSplitBlockFilter(value)
	for place, row := range rows {
		if filter.Check(l.hash(row)) {
			places = append(places, int32(place))
		}
	}
	return places, nil
}

func (l *lookup) hash(row int32) uint64 {
	if l.hashes == nil {
		return xxh3.Hash(l.key(row))
	}
	if l.hashes[row] == 0 {
		l.hashes[row] = xxh3.Hash(l.key(row))
	}
	return l.hashes[row]
}

// sweep looks rows up in a file, and settles those that it finds.
func (l *lookup) sweep(ctx context.Context, f *file, rows []int32) error {
	// The keys of rows[ends[i-1]:ends[i]] belong in block wanted[i].
	bounds := &f.separators
	most := min(len(rows), bounds.Len())
	wanted, ends := make([]int32, 0, most), make([]int32, 0, most)
	for at, next := 0, 1; at < len(rows); {
		key := l.key(rows[at])
		if next = bounds.Search(next, key); next < bounds.Len() && bytes.Equal(bounds.At(next), key) {
			next++
		}
		if at++; next == bounds.Len() {
			at = len(rows)
		}
		for at < len(rows) && bytes.Compare(l.key(rows[at]), bounds.At(next)) < 0 {
			at++
		}
		wanted, ends = append(wanted, int32(next-1)), append(ends, int32(at))
	}
	blocks := l.tables.readBlocks(f, wanted)
	defer blocks.close()
	var e entry
	var at int32
	for _, end := range ends {
		value, err := blocks.nextValue(ctx)
		if err != nil {
			return err
		}
		if err := e.parse(value); err != nil {
			return f.damaged(err)
		}
		for ; at < end; at++ {
			if position := e.find(l.key(rows[at])); position >= 0 {
				l.groups[rows[at]], rows[at] = e.groups.at(position), settled
			}
		}
	}
	return nil
}

// nextValue returns the value of the next block, which has one entry.
func (r *blockReader) nextValue(ctx context.Context) ([]byte, error) {
	data, err := r.next(ctx)
	if err != nil {
		return nil, err
	}
	value, err := onlyValue(data)
	return value, r.source.file.damaged(err)
}
