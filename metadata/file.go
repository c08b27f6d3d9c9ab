package metadata

import (
	"context"
	"hash/crc32"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tarn-table/tarn/internal/failure"
	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/timeline"
)

// file is an SSTable whose directory has been read. It holds no descriptor.
type file struct {
	key  fileKey
	size int64
	directory
	// whole has every block of a small file.
	whole [][]byte
	slots atomic.Pointer[blockSlots]
	swept atomic.Bool
	residence
}

func keyOf(table *timeline.SSTable) fileKey { return fileKey{table.Path, table.CRC} }

func (f *file) damaged(err error) error {
	if err == nil {
		return nil
	}
	return &failure.Corrupt{File: f.key.path, Err: err}
}

func (f *file) memory() int64 {
	size := int64(512 + cap(f.separators.Data) + 8*len(f.offsets))
	for _, data := range f.whole {
		size += int64(24 + cap(data))
	}
	return size
}

// block returns a block if it is in memory.
func (f *file) block(i int) []byte {
	if f.whole != nil {
		return f.whole[i]
	}
	if slots := f.slots.Load(); slots != nil {
		if data := (*slots)[i].Load(); data != nil {
			return *data
		}
	}
	return nil
}

// open returns a file whose entries have the given tag.
func (t *Tables) open(ctx context.Context, table *timeline.SSTable, tag byte) (*file, error) {
	f := t.cache.get(keyOf(table))
	if f == nil {
		var err error
		if f, err = t.load(ctx, table, nil); err != nil {
			return nil, err
		}
	}
	if f.tag != tag {
		return nil, failure.Corruptf(table.Path, "it holds entries of kind %q, not %q", f.tag, tag)
	}
	return f, nil
}

// load reads a file's directory into the cache, and all of a small file. The
// caller may have its bytes already.
func (t *Tables) load(ctx context.Context, table *timeline.SSTable, tail []byte) (*file, error) {
	f := &file{key: keyOf(table), size: table.Size}
	if f.size < footerSize {
		return nil, f.damaged(errFooter)
	}
	source := lazyReader{store: t.store, file: f}
	defer source.close()
	if tail == nil {
		length := f.size
		if length > t.limits.whole {
			length = min(f.size/128+2048, f.size, 1<<20) // most likely with the index
		}
		tail = make([]byte, length)
		if err := source.read(ctx, storage.Range{Offset: f.size - length, Data: tail}); err != nil {
			return nil, err
		}
	}
	start := f.size - int64(len(tail))
	if start == 0 && crc32.Checksum(tail, castagnoli) != table.CRC {
		return nil, f.damaged(errChecksum)
	}
	from, to, err := indexExtent(tail[len(tail)-footerSize:], f.size)
	if err != nil {
		return nil, f.damaged(err)
	}
	var index []byte
	if from >= start {
		index = tail[from-start : to-start]
	} else {
		index = make([]byte, to-from)
		if err := source.read(ctx, storage.Range{Offset: from, Data: index}); err != nil {
			return nil, err
		}
	}
	if index, err = checkBlock(index); err == nil {
		f.directory, err = decodeDirectory(aligned(nil, index), from)
	}
	for i := 0; err == nil && f.size <= t.limits.whole && i < f.blocks(); i++ {
		var data []byte
		data, err = checkBlock(tail[f.offsets[i]:f.offsets[i+1]])
		f.whole = append(f.whole, aligned(nil, data))
	}
	if err != nil {
		return nil, f.damaged(err)
	}
	return t.cache.add(f), nil
}

// lazyReader opens its file at the first read.
type lazyReader struct {
	store  storage.Store
	file   *file
	reader storage.Reader
}

func (r *lazyReader) read(ctx context.Context, ranges ...storage.Range) error {
	if r.reader == nil {
		reader, err := r.store.Open(ctx, r.file.key.path, r.file.size)
		if err != nil {
			return storage.Blame(r.file.key.path, err)
		}
		r.reader = reader
	}
	return storage.Blame(r.file.key.path, r.reader.Read(ctx, ranges...))
}

func (r *lazyReader) close() {
	if r.reader != nil {
		_ = r.reader.Close() // Nothing was written.
		r.reader = nil
	}
}

// blockReader yields chosen blocks of one file in order, reading those that are
// not in memory a window at a time.
type blockReader struct {
	tables *Tables
	source lazyReader
	window int64
	// admit offers the blocks to the cache, as those of a sweep or not.
	admit, sweep bool

	wanted []int32
	ranges []storage.Range // what the last read fetched and next has not passed
	*buffers
}

type buffers struct {
	read, block []byte
	spans       []storage.Range
}

var bufferPool = sync.Pool{New: func() any { return new(buffers) }}

// sweepBytes is the most that one call reads of a file and still counts as a
// point lookup.
const sweepBytes = 64 << 10

// readBlocks returns a reader of ascending blocks, which must be closed.
func (t *Tables) readBlocks(f *file, wanted []int32) blockReader {
	r := blockReader{tables: t, source: lazyReader{store: t.store, file: f}, window: t.limits.window, wanted: wanted}
	var size int64
	for _, i := range wanted {
		size += f.start(i+1) - f.start(i)
	}
	r.sweep = size > sweepBytes
	// Fresh memory costs more than a local read, so facts are cached only by a
	// second sweep. Locations never are: a sweep touches so little of each block
	// that its cache misses take as long as the read.
	r.admit = !r.sweep || t.store.Remote() || f.tag == factTag && f.swept.Swap(true)
	return r
}

// next returns the next wanted block, which is valid until the call after.
func (r *blockReader) next(ctx context.Context) ([]byte, error) {
	f, i := r.source.file, int(r.wanted[0])
	data := f.block(i)
	if data == nil {
		stored, err := r.stored(ctx, f.start(int32(i)), f.start(int32(i+1)))
		if err != nil {
			return nil, err
		}
		if stored, err = checkBlock(stored); err != nil {
			return nil, f.damaged(err)
		}
		r.admit = r.admit && r.tables.cache.addBlock(f, i, stored, r.sweep)
		if data = f.block(i); data == nil && f.tag == locationTag {
			data = stored
		} else if data == nil {
			r.block = aligned(r.block, stored)
			data = r.block
		}
	}
	r.wanted = r.wanted[1:]
	return data, nil
}

// stored returns the bytes of the first wanted block as the file has them.
func (r *blockReader) stored(ctx context.Context, from, to int64) ([]byte, error) {
	for len(r.ranges) > 0 && r.ranges[0].Offset+int64(len(r.ranges[0].Data)) < to {
		r.ranges = r.ranges[1:]
	}
	if len(r.ranges) == 0 || r.ranges[0].Offset > from {
		if err := r.fetch(ctx, from, to); err != nil {
			return nil, err
		}
	}
	span := r.ranges[0]
	return span.Data[from-span.Offset : to-span.Offset], nil
}

// fetch reads the first wanted block and as many missing ones as fit the window.
func (r *blockReader) fetch(ctx context.Context, from, to int64) error {
	if r.buffers == nil {
		r.buffers = bufferPool.Get().(*buffers)
	}
	f := r.source.file
	size := max(min(r.window, f.start(r.wanted[len(r.wanted)-1]+1)-from), to-from)
	r.read = slices.Grow(r.read[:0], int(size))
	free, spans := r.read[:size], r.spans[:0]
	for _, i := range r.wanted[1:] {
		if f.block(int(i)) != nil {
			continue
		}
		start, end := f.start(i), f.start(i+1)
		if end-start+min(start-to, r.tables.limits.gap) > int64(len(free))-(to-from) {
			break
		}
		if start-to > r.tables.limits.gap {
			spans = append(spans, storage.Range{Offset: from, Data: free[:to-from]})
			free, from = free[to-from:], start
		}
		to = end
	}
	r.spans = append(spans, storage.Range{Offset: from, Data: free[:to-from]})
	r.ranges = r.spans
	return r.source.read(ctx, r.ranges...)
}

func (r *blockReader) close() {
	r.source.close()
	if r.buffers != nil {
		bufferPool.Put(r.buffers)
		r.buffers = nil
	}
}
