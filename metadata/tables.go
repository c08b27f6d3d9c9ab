// Package metadata keeps a table's metadata in immutable, sorted runs of
// SSTables. A run holds either locations, which map record keys to file groups
// and are packed by the hundred, or facts, which are plain keys and values and
// carry column statistics, bloom filters and whatever an outside index needs.
//
// The package commits nothing. It writes files and returns a [timeline.Run]
// that the caller names in a commit, and it reads the runs that it is handed.
// [Due] says when runs should be merged.
//
// An index of your own gets its [Tables] from index.View, and needs only the
// methods for facts and locations. The rest is part of the engine, and may change
// in any release.
package metadata

import (
	"context"
	"errors"
	"hash/crc32"
	"io"

	"github.com/tarn-table/tarn/internal/failure"
	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/timeline"
)

// Keys is a column of encoded keys.
type Keys = keys.List

// Tables reads and writes the SSTables of one store. It is safe for concurrent
// use.
//
// A table may have thousands of files, so none stays open: a read opens its
// file and closes it again, and what lasts is the file's directory of blocks,
// in a cache. Files never change, so nothing in the cache goes stale. Damage is
// found by checksum before any byte is decoded, and is reported as an error
// that names the file.
type Tables struct {
	store   storage.Store
	workers int
	cache   cache
	limits  limits
}

// limits are the sizes, in bytes, that trade requests against memory.
type limits struct {
	// file is where a writer starts the next file.
	file int64
	// reuse is the least size at which a merge keeps a file as it is.
	reuse int64
	// whole is the most that is read in one piece and kept in memory.
	whole int64
	// window is about the most that one read asks for.
	window int64
	// gap is the most unwanted bytes that are read to save a request.
	gap int64
}

// New returns the tables of a store. They cache up to cacheBytes, and spread a
// lookup over several goroutines for each of the workers, unless there is one.
func New(store storage.Store, cacheBytes int64, workers int) *Tables {
	t := &Tables{store: store, workers: max(workers, 1), cache: cache{capacity: cacheBytes}}
	t.limits = limits{file: 32 << 20, reuse: 1 << 20, whole: 256 << 10, window: 256 << 10, gap: 12 << 10}
	if store.Remote() {
		t.limits.whole, t.limits.window, t.limits.gap = 4<<20, 8<<20, 64<<10
	}
	return t
}

// Close empties the cache for good. It leaves the store open.
func (t *Tables) Close() error {
	t.cache.close()
	return nil
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Verify reads a file from the store and checks its size and checksum.
func (t *Tables) Verify(ctx context.Context, table timeline.SSTable) error {
	source := lazyReader{store: t.store, file: &file{key: keyOf(&table), size: table.Size}}
	defer source.close()
	var crc uint32
	buffer := make([]byte, max(min(table.Size, t.limits.window), 1))
	for at := int64(0); at < table.Size; at += int64(len(buffer)) {
		piece := buffer[:min(int64(len(buffer)), table.Size-at)]
		if err := source.read(ctx, storage.Range{Offset: at, Data: piece}); err != nil {
			return err
		}
		crc = crc32.Update(crc, castagnoli, piece)
	}
	if crc != table.CRC {
		return source.file.damaged(errChecksum)
	}
	// A store tells no size, so ask for one byte more. Starting at the last byte
	// keeps the range valid for an HTTP server.
	source.close()
	source.file.size++
	switch err := source.read(ctx, storage.Range{Offset: table.Size - 1, Data: make([]byte, 2)}); {
	case err == nil:
		return failure.Corruptf(table.Path, "it is longer than %d bytes", table.Size)
	case !errors.Is(err, io.ErrUnexpectedEOF):
		return err
	}
	return nil
}
