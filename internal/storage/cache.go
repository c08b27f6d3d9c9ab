package storage

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
)

// blocksAtOnce bounds the memory of one Read that misses.
const blocksAtOnce = 128

// cache keeps blocks of another store's immutable objects on local disk. Since
// a name is never used for other bytes, nothing in it can be out of date.
type cache struct {
	Store
	blocks *blockFolder
	keep   func(name string) bool
}

// NewCache returns a store that keeps what it reads and writes of the objects
// that keep accepts, up to maxBytes in all. Their names must be unique across
// tables, because any tables and processes may share dir. An empty dir means a
// temporary folder that Close removes. Close also closes the store beneath.
// With no bytes to spend, that store is returned as it is.
func NewCache(store Store, dir string, maxBytes int64, keep func(name string) bool) (Store, error) {
	if maxBytes <= 0 {
		return store, nil
	}
	blocks := &blockFolder{capacity: maxBytes, temporary: dir == ""}
	if dir != "" {
		root, err := filepath.Abs(filepath.Join(dir, blockFolderName))
		if err != nil {
			return nil, fileError("resolve", dir, err)
		}
		blocks.root.Store(&root)
	}
	return &cache{Store: store, blocks: blocks, keep: keep}, nil
}

func (c *cache) Close() error {
	c.blocks.close()
	return c.Store.Close()
}

func (c *cache) Delete(ctx context.Context, name string) error {
	if c.keep(name) {
		defer c.blocks.evict(objectKeyOf(name))
	}
	return c.Store.Delete(ctx, name)
}

func (c *cache) Open(ctx context.Context, name string, size int64) (Reader, error) {
	r, err := c.Store.Open(ctx, name, size)
	if err != nil || !c.keep(name) {
		return r, err
	}
	return &cacheReader{Reader: r, blocks: c.blocks, name: name, key: objectKeyOf(name), size: size}, nil
}

func (c *cache) Create(ctx context.Context, name string) (Writer, error) {
	w, err := c.Store.Create(ctx, name)
	if err != nil || !c.keep(name) {
		return w, err
	}
	return &cacheWriter{Writer: w, blocks: c.blocks, key: objectKeyOf(name)}, nil
}

type cacheReader struct {
	Reader
	blocks *blockFolder
	name   string
	key    objectKey
	size   int64
}

// block returns the block that starts at an offset.
func (r *cacheReader) block(offset int64) block {
	return block{r.key, offset, min(blockSize, r.size-offset)}
}

func (r *cacheReader) Read(ctx context.Context, ranges ...Range) error {
	if err := ctx.Err(); err != nil {
		return fileError("read", r.name, err)
	}
	if err := CheckRanges(r.name, r.size, ranges); err != nil {
		return err
	}
	wanted := map[int64][]Range{} // by the offset of their block
	for _, want := range ranges {
		for at := want.Offset - want.Offset%blockSize; at < want.end() && len(want.Data) > 0; at += blockSize {
			wanted[at] = append(wanted[at], want.part(at, at+blockSize))
		}
	}
	maps.DeleteFunc(wanted, func(at int64, parts []Range) bool { return r.blocks.read(r.block(at), parts) })
	for batch := range slices.Chunk(slices.Sorted(maps.Keys(wanted)), blocksAtOnce) {
		fetched := make([]Range, len(batch))
		for i, at := range batch {
			fetched[i] = Range{at, make([]byte, r.block(at).size)}
		}
		if err := r.Reader.Read(ctx, fetched...); err != nil {
			return err
		}
		for _, whole := range fetched {
			r.blocks.write(r.key, whole)
			for _, part := range wanted[whole.Offset] {
				part.fillFrom(whole)
			}
		}
	}
	return nil
}

// Prefetch passes on each run of blocks that the folder lacks.
func (r *cacheReader) Prefetch(ctx context.Context, offset, length int64) {
	if offset < 0 || offset >= r.size || length <= 0 {
		return
	}
	end := offset + min(length, r.size-offset, maxQueued*blockSize)
	for at := offset - offset%blockSize; at < end; at += blockSize {
		from := at
		for at < end && !r.blocks.has(r.block(at)) {
			at += blockSize
		}
		if at > from {
			r.Reader.Prefetch(ctx, from, min(at, r.size)-from)
		}
	}
}

// cacheWriter stores blocks as they pass. Nobody asks for them before Commit.
type cacheWriter struct {
	Writer
	blocks    *blockFolder
	key       objectKey
	pending   Range // the block being filled
	committed bool
}

func (w *cacheWriter) Write(data []byte) (int, error) {
	n, err := w.Writer.Write(data)
	for data = data[:n]; len(data) > 0 && w.fits(); {
		room := min(len(data), blockSize-len(w.pending.Data))
		w.pending.Data, data = append(w.pending.Data, data[:room]...), data[room:]
		if len(w.pending.Data) == blockSize {
			w.flush()
		}
	}
	return n, err
}

// fits keeps one huge object from pushing out everything else.
func (w *cacheWriter) fits() bool { return w.pending.Offset < w.blocks.capacity/2 }

func (w *cacheWriter) flush() {
	if len(w.pending.Data) > 0 {
		w.blocks.write(w.key, w.pending)
	}
	w.pending = Range{w.pending.end(), w.pending.Data[:0]}
}

func (w *cacheWriter) Commit() error {
	defer w.Abort()
	if err := w.Writer.Commit(); err != nil {
		return err
	}
	w.flush()
	w.committed = true
	return nil
}

func (w *cacheWriter) Abort() {
	w.Writer.Abort()
	if !w.committed {
		w.blocks.evict(w.key)
	}
}
