// Package storagetest holds stores that tests can inspect, damage, stall and
// crash, and the suite that every store must pass.
package storagetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tarn-table/tarn/internal/storage"
)

// Memory is a store in a map. It has no goroutines or timers, lists in name
// order, and stays usable after Close, so that a test can reopen a table on it.
// Like a bucket, it looks an object up at each read, so a delete is felt by
// readers that are already open.
type Memory struct {
	mu      sync.RWMutex
	objects map[string][]byte // The slices never change, so clones share them.
	remote  atomic.Bool
}

// NewMemory returns an empty store that says that it is not remote.
func NewMemory() *Memory { return &Memory{objects: map[string][]byte{}} }

// SetRemote sets what Remote reports.
func (m *Memory) SetRemote(remote bool) { m.remote.Store(remote) }

// Clone returns an independent store with the same objects.
func (m *Memory) Clone() *Memory {
	m.mu.RLock()
	defer m.mu.RUnlock()
	clone := &Memory{objects: maps.Clone(m.objects)}
	clone.SetRemote(m.Remote())
	return clone
}

// Names returns the names of all objects, sorted.
func (m *Memory) Names() []string {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.Sorted(maps.Keys(m.objects))
}

// Bytes returns a copy of an object, or nil if it is absent.
func (m *Memory) Bytes(name string) []byte {
	data, _ := m.lookup(name)
	return bytes.Clone(data)
}

// Set stores a copy of data under a name, whatever was there.
func (m *Memory) Set(name string, data []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.objects[name] = append([]byte{}, data...)
}

func (m *Memory) lookup(name string) ([]byte, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	data, ok := m.objects[name]
	if !ok {
		return nil, fmt.Errorf("read %q: %w", name, storage.ErrNotFound)
	}
	return data, nil
}

func admit(ctx context.Context, name string) error {
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("use %q: %w", name, err)
	}
	return storage.CheckName(name)
}

func (m *Memory) Remote() bool { return m.remote.Load() }
func (m *Memory) Close() error { return nil }

func (m *Memory) Get(ctx context.Context, name string) ([]byte, error) {
	if err := admit(ctx, name); err != nil {
		return nil, err
	}
	data, err := m.lookup(name)
	return bytes.Clone(data), err
}

func (m *Memory) Open(ctx context.Context, name string, size int64) (storage.Reader, error) {
	if err := admit(ctx, name); err != nil {
		return nil, err
	}
	return &memoryReader{store: m, name: name, size: size}, nil
}

func (m *Memory) Create(ctx context.Context, name string) (storage.Writer, error) {
	if err := admit(ctx, name); err != nil {
		return nil, err
	}
	return &memoryWriter{ctx: ctx, store: m, name: name}, nil
}

func (m *Memory) PutIfAbsent(ctx context.Context, name string, data []byte) error {
	if err := admit(ctx, name); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, ok := m.objects[name]; ok {
		return fmt.Errorf("put %q: %w", name, storage.ErrExists)
	}
	m.objects[name] = append([]byte{}, data...)
	return nil
}

func (m *Memory) Replace(ctx context.Context, name string, data []byte) error {
	if err := admit(ctx, name); err != nil {
		return err
	}
	m.Set(name, data)
	return nil
}

func (m *Memory) Delete(ctx context.Context, name string) error {
	if err := admit(ctx, name); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.objects, name)
	return nil
}

func (m *Memory) List(ctx context.Context, folder string) iter.Seq2[storage.Object, error] {
	return func(yield func(storage.Object, error) bool) {
		prefix, err := "", ctx.Err()
		if folder != "" {
			prefix, err = folder+"/", admit(ctx, folder)
		}
		if err != nil {
			yield(storage.Object{}, err)
			return
		}
		for _, name := range m.Names() {
			if !strings.HasPrefix(name, prefix) {
				continue
			}
			data, err := m.lookup(name)
			if err == nil && !yield(storage.Object{Name: name, Size: int64(len(data))}, nil) {
				return
			}
		}
	}
}

type memoryReader struct {
	store *Memory
	name  string
	size  int64
}

func (r *memoryReader) Read(ctx context.Context, ranges ...storage.Range) error {
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("read %q: %w", r.name, err)
	}
	data, err := r.store.lookup(r.name)
	if err != nil {
		return err
	}
	if err := storage.CheckRanges(r.name, min(r.size, int64(len(data))), ranges); err != nil {
		return err
	}
	for _, part := range ranges {
		copy(part.Data, data[part.Offset:])
	}
	return nil
}

func (r *memoryReader) Prefetch(context.Context, int64, int64) {}
func (r *memoryReader) Close() error                           { return nil }

type memoryWriter struct {
	ctx      context.Context
	store    *Memory
	name     string
	data     bytes.Buffer
	finished bool
}

func (w *memoryWriter) Write(data []byte) (int, error) {
	if w.finished {
		return 0, fmt.Errorf("write %q: %w", w.name, io.ErrClosedPipe)
	}
	return w.data.Write(data)
}

func (w *memoryWriter) Commit() error {
	if w.finished {
		return errors.New("commit of the finished file " + w.name)
	}
	w.finished = true
	return w.store.Replace(w.ctx, w.name, w.data.Bytes())
}

func (w *memoryWriter) Abort() { w.finished = true }
