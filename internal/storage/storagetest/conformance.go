package storagetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tarn-table/tarn/internal/storage"
)

// largeObject is past the size at which every cloud driver uploads in parts.
const largeObject = 17<<20 + 123

// Run checks the promises of storage.Store. Each call of newStore must return
// an empty store, which Run closes.
func Run(t *testing.T, newStore func(t *testing.T) storage.Store) {
	for _, c := range []struct {
		name  string
		check func(*testing.T, storage.Store)
	}{
		{"Missing", checkMissing}, {"Ranges", checkRanges}, {"ShortObject", checkShortObject},
		{"Abort", checkAbort}, {"PutIfAbsent", checkPutIfAbsent}, {"ReplaceAndDelete", checkReplaceAndDelete},
		{"List", checkList}, {"BadNames", checkBadNames}, {"Cancelled", checkCancelled},
		{"Race", func(t *testing.T, s storage.Store) { RacePutIfAbsent(t, 3, s, s, s, s) }},
	} {
		t.Run(c.name, func(t *testing.T) {
			store := newStore(t)
			c.check(t, store)
			expect(t, store.Close(), nil)
		})
	}
}

// RacePutIfAbsent has one goroutine for each of the stores, which share their
// objects, race for a number of names. Each name must have exactly one winner,
// whose bytes every loser reads at once.
func RacePutIfAbsent(t *testing.T, names int, stores ...storage.Store) {
	for n := range names {
		name := fmt.Sprintf("race/%d", n)
		outcomes, seen := make([]error, len(stores)), make([]string, len(stores))
		var racers sync.WaitGroup
		for i, store := range stores {
			racers.Go(func() {
				outcomes[i] = store.PutIfAbsent(t.Context(), name, fmt.Append(nil, i))
				data, err := store.Get(t.Context(), name)
				seen[i] = fmt.Sprint(string(data), err)
			})
		}
		racers.Wait()
		winner := slices.Index(outcomes, nil)
		for i, err := range outcomes {
			if i != winner && !errors.Is(err, storage.ErrExists) || seen[i] != fmt.Sprint(fmt.Sprint(winner), nil) {
				t.Fatalf("%s: racer %d won, but racer %d got %v and read %q", name, winner, i, err, seen[i])
			}
		}
	}
}

// Noise returns seeded random bytes.
func Noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func expect(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func expectContent(t *testing.T, store storage.Store, name string, want []byte) {
	t.Helper()
	got, err := store.Get(t.Context(), name)
	if err != nil || !bytes.Equal(got, want) {
		t.Fatalf("%s holds %d bytes (%v), which are not the %d written", name, len(got), err, len(want))
	}
}

func expectListing(t *testing.T, store storage.Store, folder string, want ...storage.Object) {
	t.Helper()
	got, err := ListAll(t.Context(), store, folder)
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("%q lists %v (%v), want %v", folder, got, err, want)
	}
}

func checkMissing(t *testing.T, store storage.Store) {
	_, getErr := store.Get(t.Context(), "no/such")
	_, readErr := ReadRange(t.Context(), store, "no/such", 10, 0, 10)
	for _, err := range []error{getErr, readErr} {
		expect(t, err, storage.ErrNotFound)
		if !strings.Contains(err.Error(), "no/such") {
			t.Errorf("%q does not name the file", err)
		}
	}
	expect(t, store.Delete(t.Context(), "no/such"), nil)
	expectListing(t, store, "")
}

func checkRanges(t *testing.T, store storage.Store) {
	for _, size := range []int{0, 1, 700_001, largeObject} {
		name, data := fmt.Sprintf("a/b/%d", size), Noise(1, size)
		expect(t, Write(t.Context(), store, name, data), nil)
		expectContent(t, store, name, data)
		r, err := store.Open(t.Context(), name, int64(size))
		expect(t, err, nil)
		var readers sync.WaitGroup
		for seed := range uint64(3) {
			readers.Go(func() { readRandomRanges(t, r, data, rand.New(rand.NewPCG(seed, 0))) })
		}
		readers.Wait()
		for _, offset := range []int64{-1, int64(size), 1<<63 - 1} {
			expect(t, r.Read(t.Context(), storage.Range{Offset: offset, Data: []byte{0}}), io.ErrUnexpectedEOF)
			r.Prefetch(t.Context(), offset, 1<<63-1)
		}
		expect(t, r.Close(), nil)
	}
}

// readRandomRanges asks for ranges that are unsorted, overlapping and empty.
func readRandomRanges(t *testing.T, r storage.Reader, data []byte, random *rand.Rand) {
	span := func() (int, int) {
		offset := random.IntN(len(data) + 1)
		return offset, min(len(data)-offset, random.IntN(1<<random.IntN(22)))
	}
	for range 6 {
		offset, length := span()
		r.Prefetch(t.Context(), int64(offset), int64(length))
		ranges := []storage.Range{{Offset: int64(offset + length/2), Data: make([]byte, min(length, len(data)-offset-length/2))}}
		for range random.IntN(5) {
			offset, length := span()
			ranges = append(ranges, storage.Range{Offset: int64(offset), Data: make([]byte, length)})
		}
		err := r.Read(t.Context(), ranges...)
		for _, part := range ranges {
			if err != nil || !bytes.HasPrefix(data[part.Offset:], part.Data) {
				t.Errorf("wrong %d bytes at %d of %d (%v)", len(part.Data), part.Offset, len(data), err)
				return
			}
		}
	}
}

func checkShortObject(t *testing.T, store storage.Store) {
	expect(t, store.Replace(t.Context(), "cut", Noise(2, 100)), nil)
	for _, offset := range []int64{50, 100, 120} {
		_, err := ReadRange(t.Context(), store, "cut", 200, offset, 60)
		expect(t, err, io.ErrUnexpectedEOF)
	}
}

func checkAbort(t *testing.T, store storage.Store) {
	for _, size := range []int{10, largeObject} {
		w, err := store.Create(t.Context(), "aborted")
		expect(t, err, nil)
		_, err = w.Write(make([]byte, size))
		expect(t, err, nil)
		w.Abort()
		if _, err := w.Write([]byte{1}); err == nil || w.Commit() == nil {
			t.Error("an aborted writer went on")
		}
		expectListing(t, store, "")
	}
}

func checkPutIfAbsent(t *testing.T, store storage.Store) {
	expect(t, storage.CheckPutIfAbsent(t.Context(), store, "probe"), nil)
	expect(t, store.PutIfAbsent(t.Context(), "a/once", []byte("first")), nil)
	expect(t, store.PutIfAbsent(t.Context(), "a/once", []byte("second")), storage.ErrExists)
	expectContent(t, store, "a/once", []byte("first"))
	expectListing(t, store, "", storage.Object{Name: "a/once", Size: 5})
}

func checkReplaceAndDelete(t *testing.T, store storage.Store) {
	for _, text := range []string{"a long one", "short", ""} {
		expect(t, store.Replace(t.Context(), "a/hint", []byte(text)), nil)
		expectContent(t, store, "a/hint", []byte(text))
	}
	expect(t, Write(t.Context(), store, "a/k=v/file", []byte("data")), nil)
	for _, name := range []string{"a/hint", "a/k=v/file"} {
		expect(t, store.Delete(t.Context(), name), nil)
		_, err := ReadRange(t.Context(), store, name, 4, 0, 4)
		expect(t, err, storage.ErrNotFound)
	}
	expectListing(t, store, "")
	expect(t, Write(t.Context(), store, "a/k=v/next", nil), nil)
}

func checkList(t *testing.T, store storage.Store) {
	objects := []storage.Object{{Name: "a/city=S%C3%A3o Tomé+/1", Size: 1}, {Name: "a/z", Size: 2}, {Name: "ab/3", Size: 3}, {Name: "top"}}
	for _, object := range objects {
		expect(t, Write(t.Context(), store, object.Name, make([]byte, object.Size)), nil)
		expectContent(t, store, object.Name, make([]byte, object.Size))
	}
	expectListing(t, store, "", objects...)
	expectListing(t, store, "a", objects[:2]...)
	expectListing(t, store, "absent")
	for _, err := range store.List(t.Context(), "") {
		expect(t, err, nil)
		break
	}
}

// useEveryWay returns the outcome of each kind of call on a name.
func useEveryWay(ctx context.Context, store storage.Store, name string) []error {
	_, getErr := store.Get(ctx, name)
	_, readErr := ReadRange(ctx, store, name, 1, 0, 1)
	_, listErr := ListAll(ctx, store, name)
	data := []byte{1}
	return []error{getErr, readErr, listErr, store.Delete(ctx, name),
		Write(ctx, store, name, data), store.PutIfAbsent(ctx, name, data), store.Replace(ctx, name, data)}
}

func checkBadNames(t *testing.T, store storage.Store) {
	for _, name := range []string{".", "..", "../x", "a/../../x", "/x", "a//b", "a/", `a\..\x`, "a\x00"} {
		for i, err := range useEveryWay(t.Context(), store, name) {
			if err == nil || errors.Is(err, storage.ErrNotFound) {
				t.Errorf("call %d on %q gave %v", i, name, err)
			}
		}
	}
}

func checkCancelled(t *testing.T, store storage.Store) {
	ctx, cancel := context.WithCancel(t.Context())
	w, err := store.Create(ctx, "begun")
	expect(t, err, nil)
	cancel()
	for _, err := range append(useEveryWay(ctx, store, "x"), w.Commit()) {
		expect(t, err, context.Canceled)
	}
	expectListing(t, store, "")
}
