package metadata

import (
	"bytes"
	"context"
	"slices"

	"github.com/tarn-table/tarn/timeline"
)

// batch is ascending keys with their groups or their values.
type batch struct {
	keys   Keys
	groups []timeline.GroupID
	values [][]byte
}

func (b *batch) reset() {
	b.keys = Keys{Data: b.keys.Data[:0], Offsets: b.keys.Offsets[:0]}
	b.groups, b.values = b.groups[:0], b.values[:0]
}

// cursor decodes the files of a run a block at a time. It holds a descriptor
// only while it reads, so a merge can have any number of cursors.
type cursor struct {
	tables *Tables
	tag    byte
	files  []timeline.SSTable
	// from and to narrow a cursor over facts, whose batches may then be empty.
	from, to []byte
	// window is not 0 if the files are being merged, and so not worth caching.
	window int64

	blocks blockReader
	batch
	at int // the current key of the batch
}

// advance decodes the next block, and reports whether there was one.
func (c *cursor) advance(ctx context.Context) (bool, error) {
	if err := ctx.Err(); err != nil {
		return false, err
	}
	for len(c.blocks.wanted) == 0 {
		c.blocks.close()
		if len(c.files) == 0 {
			return false, nil
		}
		f, err := c.tables.open(ctx, &c.files[0], c.tag)
		if err != nil {
			return false, err
		}
		c.files, c.blocks = c.files[1:], c.tables.readBlocks(f, c.blocksOf(f))
		if c.window > 0 {
			c.blocks.window, c.blocks.admit = c.window, false
			c.tables.cache.demote(f.key)
		}
	}
	c.reset()
	c.at = 0
	data, err := c.blocks.next(ctx)
	c.blocks.source.close()
	if err == nil {
		err = c.blocks.source.file.damaged(c.decode(data))
	}
	return err == nil, err
}

func (c *cursor) decode(data []byte) error {
	if c.tag == factTag {
		return decodeFacts(data, c.from, c.to, &c.batch)
	}
	value, err := onlyValue(data)
	if err != nil {
		return err
	}
	return decodeLocations(value, &c.batch)
}

func (c *cursor) blocksOf(f *file) []int32 {
	first, last := f.separators.Search(0, c.from), f.separators.Len()-1
	if c.to != nil {
		// No key lies between k and k plus a zero byte, so a block that ends in k
		// ends that range too. It is how a single fact is asked for.
		last = min(last, f.separators.Search(first, bytes.TrimSuffix(c.to, []byte{0})))
	}
	var wanted []int32
	for i := first; i <= last; i++ {
		wanted = append(wanted, int32(i))
	}
	return wanted
}

func (c *cursor) key() []byte { return c.keys.At(c.at) }

// mergeBytes is about what the cursors of one merge read ahead together.
const mergeBytes = 32 << 20

// merge calls emit with stretches of keys in ascending order, each key once and
// from the last of the runs that have it.
func (t *Tables) merge(ctx context.Context, tag byte, runs [][]timeline.SSTable, emit func(b *batch, from, to int) error) error {
	type source struct {
		*cursor
		age int
	}
	compare := func(a, b source) int {
		if order := bytes.Compare(a.key(), b.key()); order != 0 {
			return order
		}
		return b.age - a.age
	}
	var queue []source // sorted by compare
	for age, files := range runs {
		c := &cursor{tables: t, tag: tag, files: files, window: min(4*t.limits.window, mergeBytes/int64(len(runs))+1)}
		defer c.blocks.close()
		if ok, err := c.advance(ctx); err != nil {
			return err
		} else if ok {
			queue = append(queue, source{c, age})
		}
	}
	slices.SortFunc(queue, compare)
	var last []byte
	for started := false; len(queue) > 0; started = true {
		head := queue[0]
		from, to := head.at, head.keys.Len()
		if len(queue) > 1 {
			to = head.keys.Search(from+1, queue[1].key())
		}
		if started && bytes.Equal(head.key(), last) {
			from++
		}
		if err := emit(&head.batch, from, to); err != nil {
			return err
		}
		last = append(last[:0], head.keys.At(to-1)...)
		if head.at = to; to == head.keys.Len() {
			if ok, err := head.advance(ctx); err != nil {
				return err
			} else if !ok {
				queue = queue[1:]
				continue
			}
		}
		place, _ := slices.BinarySearchFunc(queue[1:], head, compare)
		copy(queue, queue[1:place+1])
		queue[place] = head
	}
	return nil
}
