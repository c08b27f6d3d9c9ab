package metadata

import (
	"container/list"
	"sync"
	"sync/atomic"
)

// cache holds open files, each with its directory and some of its blocks, and
// evicts whole files, the least recently used first.
//
// A sweep reads an index from end to end. If the index is larger than the
// cache, plain LRU would evict every block just before the next sweep needs it,
// and pay for an allocation each time. So a sweep's blocks only take free room
// or that of files long unused, and leave a quarter for directories and for the
// blocks of point lookups. What fits then stays, and is hit by every sweep.
type cache struct {
	mu             sync.Mutex
	capacity, used int64
	files          map[fileKey]*file
	recent         list.List // of *file, the most recently used first
	clock          int64     // counts uses of files
}

type fileKey struct {
	path string
	crc  uint32
}

// residence is the part of a file that the cache's mutex guards.
type residence struct {
	element *list.Element // nil unless the file is in the cache
	charge  int64
	usedAt  int64
}

// blockSlots holds the cached blocks of one file, and is read with no lock.
type blockSlots []atomic.Pointer[[]byte]

func (c *cache) get(key fileKey) *file {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clock++
	f := c.files[key]
	if f != nil {
		f.usedAt = c.clock
		c.recent.MoveToFront(f.element)
	}
	return f
}

// add returns the file to use, which is another if two callers raced to open it.
func (c *cache) add(f *file) *file {
	c.mu.Lock()
	defer c.mu.Unlock()
	if other := c.files[f.key]; other != nil {
		return other
	}
	size := f.memory()
	if size > c.capacity/2 || !c.makeRoom(size, false, nil) {
		return f
	}
	if c.files == nil {
		c.files = map[fileKey]*file{}
	}
	c.files[f.key] = f
	f.residence = residence{element: c.recent.PushFront(f), charge: size, usedAt: c.clock}
	c.used += size
	return f
}

// addBlock keeps a copy of a block if there is room, and reports whether there was.
func (c *cache) addBlock(f *file, i int, data []byte, sweep bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f.block(i) != nil {
		return true
	}
	size := int64(len(data) + len(data)/8 + 32) // with the allocator's rounding
	slots := f.slots.Load()
	if slots == nil {
		size += 8 * int64(f.blocks())
	}
	if f.element == nil || size > c.capacity/4 || !c.makeRoom(size, sweep, f) {
		return false
	}
	if slots == nil {
		slots = new(make(blockSlots, f.blocks()))
		f.slots.Store(slots)
	}
	(*slots)[i].Store(new(aligned(nil, data)))
	f.charge += size
	c.used += size
	return true
}

func (c *cache) makeRoom(size int64, sweep bool, keep *file) bool {
	limit := c.capacity
	if sweep {
		limit -= limit / 4
	}
	for c.used+size > limit {
		if c.recent.Len() == 0 {
			return false
		}
		victim := c.recent.Back().Value.(*file)
		if sweep && (victim == keep || c.clock-victim.usedAt < int64(64+8*len(c.files))) {
			return false
		}
		if c.evict(victim); victim == keep {
			return false
		}
	}
	return true
}

func (c *cache) evict(f *file) {
	c.recent.Remove(f.element)
	delete(c.files, f.key)
	c.used -= f.charge
	f.residence = residence{}
	f.slots.Store(nil)
}

// demote makes a file the first to go, because a merge is about to replace it.
func (c *cache) demote(key fileKey) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f := c.files[key]; f != nil {
		f.usedAt = -1 << 40
		c.recent.MoveToBack(f.element)
	}
}

func (c *cache) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range c.files {
		c.evict(f)
	}
	c.capacity, c.files = 0, nil
}

// room returns how much one lookup may add without evicting its own files.
func (c *cache) room() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.capacity / 4
}
