package metadata

import (
	"context"
	"errors"

	"github.com/parquet-go/parquet-go/bloom"
	"github.com/zeebo/xxh3"

	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/timeline"
)

const (
	// entryBytes is what an entry aims at, and so what a lookup reads for a key.
	entryBytes = 3900
	// A file gets a filter if it has at most filterKeys keys, and they take at
	// least filterWorth bytes each. Cheaper keys are about as small as a filter.
	filterKeys       = 1 << 18
	filterWorth      = 4
	filterBitsPerKey = 10
)

var (
	errOrder  = errors.New("metadata keys must be in strictly ascending order")
	errGroups = errors.New("the numbers of keys and of groups differ")
)

// WriteLocations writes a run which says that each of the ascending keys lies
// in its group, or is gone if that is 0. The run is nil if there are no keys.
func (t *Tables) WriteLocations(ctx context.Context, keys Keys, groups []timeline.GroupID, newPath func() string) (*timeline.Run, error) {
	if keys.Len() != len(groups) {
		return nil, errGroups
	}
	if !keys.Ascending() {
		return nil, errOrder
	}
	w := t.newLocationWriter(newPath)
	defer w.abort()
	if err := w.write(ctx, keys, groups); err != nil {
		return nil, err
	}
	if err := w.endFile(ctx); err != nil {
		return nil, err
	}
	return w.run(), nil
}

// locationWriter cuts keys into entries. An entry's own key is the shortest one
// that parts it from the entry before, which keeps directories small.
type locationWriter struct {
	runWriter
	entries entryEncoder
	value   []byte
	// count is the number of keys that should fill the next entry.
	count int
	// hashes has every key of the open file, unless it will get no filter.
	hashes   []uint64
	noFilter bool
}

func (t *Tables) newLocationWriter(newPath func() string) *locationWriter {
	return &locationWriter{runWriter: runWriter{tables: t, tag: locationTag, newPath: newPath}, count: 256}
}

func (w *locationWriter) write(ctx context.Context, list Keys, groups []timeline.GroupID) error {
	w.noFilter = w.noFilter || len(groups) > filterKeys
	for from := 0; from < len(groups); {
		part := list.Slice(from, min(from+w.count, len(groups)))
		for part.Len() > 1 && part.Size() > maxEntryBytes {
			part = part.Slice(0, part.Len()/2)
		}
		n := part.Len()
		w.value = w.entries.append(w.value[:0], part, groups[from:from+n])
		if n == w.count || len(w.value) > entryBytes {
			w.count = min(max(n*entryBytes/len(w.value), 8), 2*n, maxEntryKeys)
		}
		w.hash(part)
		var bound []byte
		if w.encoder != nil {
			bound = part.At(0)[:keys.CommonPrefix(w.table.Last, part.At(0))+1]
		}
		err := w.add(ctx, bound, w.value, part.At(0), part.At(n-1), n)
		if err == nil && w.full() {
			err = w.endFile(ctx)
		}
		if err != nil {
			return err
		}
		from += n
	}
	return nil
}

func (w *locationWriter) hash(part Keys) {
	n := part.Len()
	if w.noFilter = w.noFilter || len(w.value) < filterWorth*n || len(w.hashes)+n > filterKeys; w.noFilter {
		return
	}
	for i := range n {
		w.hashes = append(w.hashes, xxh3.Hash(part.At(i)))
	}
}

func (w *locationWriter) endFile(ctx context.Context) error {
	if w.encoder != nil && !w.noFilter {
		filter := make(bloom.SplitBlockFilter, bloom.NumSplitBlocksOf(int64(len(w.hashes)), filterBitsPerKey))
		filter.InsertBulk(w.hashes)
		if err := w.set(filterTag, nil, filter.Bytes()); err != nil {
			return err
		}
	}
	w.hashes, w.noFilter = w.hashes[:0], false
	return w.runWriter.endFile(ctx)
}
