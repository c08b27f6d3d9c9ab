package metadata

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
	"github.com/tarn-table/tarn/timeline"
)

// watchedStore counts reads and open readers, and can fail its calls.
type watchedStore struct {
	*storagetest.Memory
	reads, bytes, open atomic.Int64
	// failAt counts calls down, and the one that reaches 0 fails.
	failAt atomic.Int64
	paths  atomic.Int64
}

var errInjected = fmt.Errorf("injected failure")

func newStore(remote bool) *watchedStore {
	s := &watchedStore{Memory: storagetest.NewMemory()}
	s.SetRemote(remote)
	return s
}

func (s *watchedStore) newPath() string { return fmt.Sprintf("%d.sst", s.paths.Add(1)) }

func (s *watchedStore) Open(ctx context.Context, name string, size int64) (storage.Reader, error) {
	if s.failAt.Add(-1) == 0 {
		return nil, errInjected
	}
	reader, err := s.Memory.Open(ctx, name, size)
	if err == nil {
		s.open.Add(1)
	}
	return watchedReader{reader, s}, err
}

func (s *watchedStore) Create(ctx context.Context, name string) (storage.Writer, error) {
	if s.failAt.Add(-1) == 0 {
		return nil, errInjected
	}
	writer, err := s.Memory.Create(ctx, name)
	return watchedWriter{writer, s}, err
}

type watchedReader struct {
	storage.Reader
	store *watchedStore
}

func (r watchedReader) Read(ctx context.Context, ranges ...storage.Range) error {
	if r.store.failAt.Add(-1) == 0 {
		return errInjected
	}
	r.store.reads.Add(1)
	for _, part := range ranges {
		r.store.bytes.Add(int64(len(part.Data)))
	}
	return r.Reader.Read(ctx, ranges...)
}

func (r watchedReader) Close() error {
	r.store.open.Add(-1)
	return r.Reader.Close()
}

type watchedWriter struct {
	storage.Writer
	store *watchedStore
}

func (w watchedWriter) Write(data []byte) (int, error) {
	if w.store.failAt.Add(-1) == 0 {
		return 0, errInjected
	}
	return w.Writer.Write(data)
}

// shrunk returns tables with limits so low that a test meets them all.
func shrunk(store storage.Store, cacheBytes int64, workers int) *Tables {
	t := New(store, cacheBytes, workers)
	t.limits = limits{file: 24 << 10, reuse: 4 << 10, whole: 3 << 10, window: 16 << 10, gap: 5 << 10}
	return t
}

func uuid(r *rand.Rand) []byte {
	key := []byte("00000000-0000-4000-0000-000000000000")
	for i, b := range key {
		if b == '0' {
			key[i] = "0123456789abcdef"[r.Uint32()%16]
		}
	}
	return key
}

func intKey(v uint64) []byte { return binary.BigEndian.AppendUint64(nil, v) }

// keyKinds makes random keys that reach every packing.
var keyKinds = map[string]func(r *rand.Rand) []byte{
	"dense":       func(r *rand.Rand) []byte { return intKey(1<<63 + r.Uint64N(3000)) },
	"sparse":      func(r *rand.Rand) []byte { return intKey(r.Uint64() >> r.IntN(64)) },
	"short":       func(r *rand.Rand) []byte { return intKey(r.Uint64())[:2] },
	"partitioned": func(r *rand.Rand) []byte { return append(intKey(r.Uint64N(3)), intKey(r.Uint64N(9000))...) },
	"uuid":        uuid,
	"upper":       func(r *rand.Rand) []byte { return bytes.ToUpper(uuid(r)) },
	"serial":      func(r *rand.Rand) []byte { return fmt.Appendf(nil, "%d/0000000000:%04d", r.IntN(2), r.IntN(9999)) },
	"spoiled": func(r *rand.Rand) []byte {
		key := uuid(r)
		if r.IntN(200) == 0 {
			key[r.IntN(len(key))] = byte(r.Uint32())
		}
		return key
	},
	"text": func(r *rand.Rand) []byte {
		key := make([]byte, r.IntN(12))
		for i := range key {
			key[i] = "\x00ab\xff"[r.IntN(4)]
		}
		return key
	},
	"long": func(r *rand.Rand) []byte {
		return fmt.Appendf(nil, "%s%d%s", strings.Repeat("p", r.IntN(3)*100), r.IntN(500), strings.Repeat("s", r.IntN(2)*150))
	},
}

// sortedKeys returns at most n distinct keys.
func sortedKeys(r *rand.Rand, n int, next func(*rand.Rand) []byte) Keys {
	var list Keys
	for range n {
		list.Append(next(r))
	}
	order := slices.CompactFunc(keys.Sort(list), func(a, b int32) bool { return bytes.Equal(list.At(int(a)), list.At(int(b))) })
	return list.Take(order)
}

// ascendingInts returns keys with random gaps from 1 to gap.
func ascendingInts(r *rand.Rand, from uint64, n int, gap uint64) Keys {
	list := Keys{Width: 8, Data: make([]byte, 0, 8*n)}
	for range n {
		from += 1 + r.Uint64N(gap)
		list.Data = binary.BigEndian.AppendUint64(list.Data, from)
	}
	return list
}

// inStretches gives each stretch of keys its own group.
func inStretches(n, stretch int) []timeline.GroupID {
	groups := make([]timeline.GroupID, n)
	for i := range groups {
		groups[i] = timeline.GroupID(3_000_000_000 + uint32(i/stretch))
	}
	return groups
}

func everyNth(list Keys, step int) Keys {
	var rows []int32
	for i := 0; i < list.Len(); i += step {
		rows = append(rows, int32(i))
	}
	return list.Take(rows)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func locate(t testing.TB, tables *Tables, runs []*timeline.Run, list Keys) []timeline.GroupID {
	t.Helper()
	groups := make([]timeline.GroupID, list.Len())
	if err := tables.Locate(t.Context(), runs, list, groups); err != nil {
		t.Fatal(err)
	}
	return groups
}
