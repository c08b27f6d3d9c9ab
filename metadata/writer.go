package metadata

import (
	"bytes"
	"context"
	"fmt"
	"hash/crc32"
	"sync"

	"github.com/cockroachdb/pebble/v2/sstable"

	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/timeline"
)

// runWriter writes ascending entries as a run of files. Its user defers abort.
type runWriter struct {
	tables  *Tables
	tag     byte
	newPath func() string
	done    []timeline.SSTable

	// The rest describes the open file. There is none while encoder is nil.
	table   timeline.SSTable
	encoder *sstable.Writer
	output  sink
	object  storage.Writer // nil until the first bytes are stored
	added   int64
	key     []byte
	spare   []byte
}

// sink collects what pebble writes. Pebble calls it from a goroutine of its own,
// so the bytes wait here, and the store is used by the caller's goroutine only.
type sink struct {
	mu   sync.Mutex
	data []byte
}

func (s *sink) Write(p []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.data = append(s.data, p...)
	return nil
}

func (*sink) Finish() error { return nil }
func (*sink) Abort()        {}

// take returns the collected bytes, if there are more than least.
func (s *sink) take(least int64, spare []byte) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	data := s.data
	if int64(len(data)) <= least {
		return nil
	}
	s.data = spare[:0]
	return data
}

// add writes one entry, which stands for count keys from first to last.
func (w *runWriter) add(ctx context.Context, key, value, first, last []byte, count int) error {
	if w.encoder == nil {
		w.table = timeline.SSTable{Path: w.newPath(), First: bytes.Clone(first)}
		w.encoder, w.added = sstable.NewWriter(&w.output, writerOptions(w.tag)), 0
	}
	w.table.Last = append(w.table.Last[:0], last...)
	w.table.Entries += int64(count)
	if err := w.set(w.tag, key, value); err != nil {
		return err
	}
	// A small file is still all in the sink when it ends, and goes to the cache.
	_, err := w.drain(ctx, w.tables.limits.whole)
	return err
}

func (w *runWriter) set(tag byte, key, value []byte) error {
	w.key = append(append(w.key[:0], tag), key...)
	w.added += int64(len(key) + len(value))
	if err := w.encoder.Set(w.key, value); err != nil {
		return fmt.Errorf("write %q: %w", w.table.Path, err)
	}
	return nil
}

func (w *runWriter) full() bool { return w.encoder != nil && w.added >= w.tables.limits.file }

// drain stores the sink's bytes if there are more than least, and returns them.
func (w *runWriter) drain(ctx context.Context, least int64) ([]byte, error) {
	data := w.output.take(least, w.spare)
	if data == nil {
		return nil, nil
	}
	if w.object == nil {
		object, err := w.tables.store.Create(ctx, w.table.Path)
		if err != nil {
			return nil, err
		}
		w.object = object
	}
	w.spare = data
	w.table.Size += int64(len(data))
	w.table.CRC = crc32.Update(w.table.CRC, castagnoli, data)
	if _, err := w.object.Write(data); err != nil {
		return nil, err
	}
	return data, ctx.Err()
}

// endFile makes the open file, if any, durable.
func (w *runWriter) endFile(ctx context.Context) error {
	if w.encoder == nil {
		return nil
	}
	err := w.encoder.Close()
	if w.encoder = nil; err != nil {
		return fmt.Errorf("write %q: %w", w.table.Path, err)
	}
	data, err := w.drain(ctx, 0)
	if err == nil {
		err = w.object.Commit()
	}
	if err == nil && w.table.Size <= w.tables.limits.whole {
		_, err = w.tables.load(ctx, &w.table, data)
	}
	if err != nil {
		return err
	}
	w.done, w.object = append(w.done, w.table), nil
	return nil
}

// run returns the ended files, or nil if there are none.
func (w *runWriter) run() *timeline.Run {
	if len(w.done) == 0 {
		return nil
	}
	return &timeline.Run{Tables: w.done}
}

func (w *runWriter) abort() {
	if w.encoder != nil {
		_ = w.encoder.Close() // only to end its goroutine
	}
	if w.object != nil {
		w.object.Abort()
	}
}
