package index

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sort"
	"sync"

	"github.com/tarn-table/tarn/internal/failure"
	"github.com/tarn-table/tarn/internal/parallel"
	"github.com/tarn-table/tarn/timeline"
)

// directory is the ranges in one SSTable, sorted by their first keys.
type directory struct {
	ranges []filterRange
	// reach[i] is the greatest last key in ranges[:i+1], which lets a search
	// skip the ranges that end too early.
	reach [][]byte
}

func readDirectory(ctx context.Context, v *View, table timeline.SSTable) (*directory, error) {
	d := &directory{}
	for fact, err := range v.Tables.Facts(ctx, &timeline.Run{Tables: []timeline.SSTable{table}}, []byte{rangeTag}, nil) {
		if err != nil {
			return nil, err
		}
		r, ok := parseFilterRange(fact)
		if !ok {
			return nil, failure.Corruptf(table.Path, "the range of a bloom filter is malformed")
		}
		d.ranges = append(d.ranges, r)
	}
	slices.SortStableFunc(d.ranges, func(a, b filterRange) int { return bytes.Compare(a.first, b.first) })
	var reach []byte
	for _, r := range d.ranges {
		if bytes.Compare(r.last, reach) > 0 {
			reach = r.last
		}
		d.reach = append(d.reach, reach)
	}
	return d, nil
}

// between returns ranges, among which are all that meet the keys first to last.
func (d *directory) between(first, last []byte) []filterRange {
	to := sort.Search(len(d.ranges), func(i int) bool { return bytes.Compare(d.ranges[i].first, last) > 0 })
	from := sort.Search(to, func(i int) bool { return bytes.Compare(d.reach[i], first) >= 0 })
	return d.ranges[from:to]
}

// directoryCache holds the directories of the last two lists of files that were
// asked about. So it follows the size of the index, and a reader of an older
// snapshot does not evict those of the newest.
type directoryCache struct {
	mu                sync.Mutex
	current, previous map[string]*directory // never changed once stored
}

func (c *directoryCache) load(ctx context.Context, v *View) (map[string]*directory, error) {
	c.mu.Lock()
	current, previous := c.current, c.previous
	c.mu.Unlock()
	directories := map[string]*directory{}
	var missing []timeline.SSTable
	for _, run := range v.State.Index {
		for _, table := range run.Tables {
			if d := current[table.Path]; d != nil {
				directories[table.Path] = d
			} else if d := previous[table.Path]; d != nil {
				directories[table.Path] = d
			} else {
				missing = append(missing, table)
			}
		}
	}
	if len(missing) == 0 {
		return directories, nil
	}
	read := make([]*directory, len(missing))
	err := parallel.Each(ctx, v.Workers, len(missing), func(ctx context.Context, i int) (err error) {
		read[i], err = readDirectory(ctx, v, missing[i])
		return err
	})
	if err != nil {
		return nil, err
	}
	for i, table := range missing {
		directories[table.Path] = read[i]
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.current, c.previous = directories, c.current
	return directories, nil
}

// storedFilter is a filter and the run that has it.
type storedFilter struct {
	*filterRange
	run *timeline.Run
	// from and to are the positions of the sought keys in the filter's range.
	from, to int
}

func compareIDs(a, b storedFilter) int { return bytes.Compare(a.id[:], b.id[:]) }

// filters returns the filters of live groups whose ranges have any of the keys,
// or all of them if keys is nil. They are sorted by run and then by id.
func (c *directoryCache) filters(ctx context.Context, v *View, keys *Keys) ([]storedFilter, error) {
	directories, err := c.load(ctx, v)
	if err != nil {
		return nil, err
	}
	var filters []storedFilter
	for _, run := range v.State.Index {
		start := len(filters)
		for _, table := range run.Tables {
			d := directories[table.Path]
			ranges, from := d.ranges, 0
			if keys != nil {
				ranges = d.between(keys.At(0), keys.At(keys.Len()-1))
			}
			for i := range ranges {
				f := storedFilter{filterRange: &ranges[i], run: run}
				if keys != nil {
					from = keys.Search(from, f.first)
					if f.from, f.to = from, keys.Search(from, f.last); f.to < keys.Len() && bytes.Equal(keys.At(f.to), f.last) {
						f.to++
					}
				}
				if (keys == nil || f.from < f.to) && v.live(f.id.group()) {
					filters = append(filters, f)
				}
			}
		}
		slices.SortFunc(filters[start:], compareIDs)
	}
	return filters, nil
}

// readTogether returns how many of the first filters to read in one pass: all
// that are wanted of their run if they make up much of it, and otherwise those
// that lie side by side.
func readTogether(filters []storedFilter) int {
	// Asking for a filter by its key costs about as much as passing over askBytes.
	const askBytes, lookAhead = 2 << 10, 256
	run := filters[0].run
	n, adjacent, wanted := 0, 0, int64(0)
	for ; n < min(len(filters), lookAhead) && filters[n].run == run; n++ {
		if n == adjacent && (n == 0 || filters[n].id.follows(filters[n-1].id)) {
			adjacent++
		}
		wanted += askBytes + int64(filters[n].keys)*filterBitsPerKey/8
	}
	if 2*wanted >= run.Size() {
		return n
	}
	return adjacent
}

// readBits passes the bits of each filter to use, which must not keep them.
func readBits(ctx context.Context, v *View, filters []storedFilter, use func(i int, bits filterBits) error) error {
	for i := 0; i < len(filters); {
		run, end := filters[i].run, i+readTogether(filters[i:])
		for fact, err := range v.Tables.Facts(ctx, run, filters[i].id.key(bitsTag), append(filters[end-1].id.key(bitsTag), 0)) {
			if err != nil {
				return err
			}
			if id, _ := parseFilterID(fact.Key); i < end && id == filters[i].id && len(fact.Value) > 0 {
				if err := use(i, fact.Value); err != nil {
					return err
				}
				i++
			}
		}
		if i < end {
			key := filters[i].id.key(bitsTag)
			at := sort.Search(len(run.Tables)-1, func(t int) bool { return bytes.Compare(run.Tables[t].Last, key) >= 0 })
			return &failure.Corrupt{File: run.Tables[at].Path, Err: errors.New("a bloom filter is missing")}
		}
	}
	return nil
}
