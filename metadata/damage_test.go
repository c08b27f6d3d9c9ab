package metadata

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/tarn-table/tarn/internal/failure"
	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/timeline"
)

// reading is a use of one run, which returns its answer as text.
type reading struct {
	name string
	run  *timeline.Run
	read func(ctx context.Context, tables *Tables) (string, error)
}

func readings(t *testing.T, store *watchedStore) []reading {
	r, writer := rand.New(rand.NewPCG(1, 9)), New(store, 0, 1)
	var all []reading
	for _, n := range []int{3, 500} {
		list := ascendingUUIDs(r, n)
		model := map[string]string{}
		for i := range n {
			model[string(list.At(i))] = "value"
		}
		locations := must(writer.WriteLocations(t.Context(), list, inStretches(n, 7), store.newPath))
		facts := must(writer.WriteFacts(t.Context(), factsOf(model), store.newPath))
		find := func(ctx context.Context, tables *Tables, run *timeline.Run) (string, error) {
			groups := make([]timeline.GroupID, n)
			err := tables.Locate(ctx, []*timeline.Run{{}, run}, list, groups)
			return fmt.Sprint(groups[0], groups[n/2], groups[n-1]), err
		}
		all = append(all,
			reading{"locate", locations, func(ctx context.Context, tables *Tables) (string, error) { return find(ctx, tables, locations) }},
			reading{"merge", locations, func(ctx context.Context, tables *Tables) (string, error) {
				merged, err := tables.MergeLocations(ctx, []*timeline.Run{locations}, &MergeOptions{Rewrite: true}, store.newPath)
				if err != nil {
					return "", err
				}
				return find(ctx, tables, merged)
			}},
			reading{"facts", facts, func(ctx context.Context, tables *Tables) (string, error) {
				pairs, err := collect(tables.Facts(ctx, facts, nil, nil))
				return fmt.Sprint(pairs), err
			}})
	}
	return all
}

func TestDamageGivesTheAnswerOrNamesTheFile(t *testing.T) {
	store, r := newStore(false), rand.New(rand.NewPCG(1, 10))
	for _, c := range readings(t, store) {
		table := c.run.Tables[0]
		intact, want := store.Bytes(table.Path), must(c.read(t.Context(), shrunk(store, 0, 1)))
		named := func(err error) bool {
			corrupt, ok := errors.AsType[*failure.Corrupt](err)
			return ok && corrupt.File == table.Path
		}
		check := func(damage string, data []byte) {
			store.Set(table.Path, data)
			tables := shrunk(store, 1<<20, 1)
			if got, err := c.read(t.Context(), tables); err == nil && got != want || err != nil && !named(err) {
				t.Fatalf("%s, %s: got %s, %v", c.name, damage, got, err)
			}
			if err := tables.Verify(t.Context(), table); !named(err) {
				t.Fatalf("%s: Verify gave %v", damage, err)
			}
		}
		for at := len(intact) - 1; at >= 0; at -= 1 + r.IntN(1+(len(intact)-at)/80) {
			flipped := bytes.Clone(intact)
			flipped[at] ^= 1 << r.IntN(8)
			check(fmt.Sprint("flip at ", at), flipped)
			check(fmt.Sprint("cut at ", at), intact[:at])
		}
		check("zeros", make([]byte, len(intact)))
		check("grown", append(bytes.Clone(intact), 0))

		tables := shrunk(store, 1<<20, 1)
		if err := store.Delete(t.Context(), table.Path); err != nil {
			t.Fatal(err)
		}
		if _, err := c.read(t.Context(), tables); !named(err) || !errors.Is(err, storage.ErrNotFound) {
			t.Errorf("%s of a missing file: %v", c.name, err)
		}
		store.Set(table.Path, intact)
		if got, err := c.read(t.Context(), tables); got != want || tables.Verify(t.Context(), table) != nil {
			t.Errorf("%s of the restored file: %s, %v", c.name, got, err)
		}
	}
}

func TestStorageErrorsPassThroughAndAreForgotten(t *testing.T) {
	store := newStore(false)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for _, c := range readings(t, store) {
		want := must(c.read(t.Context(), shrunk(store, 0, 1)))
		for call := int64(1); ; call++ {
			tables := shrunk(store, 1<<20, 1)
			store.failAt.Store(call)
			_, err := c.read(t.Context(), tables)
			if store.failAt.Swap(0) > 0 {
				break
			}
			if _, corrupt := errors.AsType[*failure.Corrupt](err); corrupt || !errors.Is(err, errInjected) {
				t.Fatalf("%s, failing call %d: %v", c.name, call, err)
			}
			if got, err := c.read(t.Context(), tables); got != want || store.open.Load() != 0 {
				t.Fatalf("%s after failing call %d: %s, %v, %d readers open", c.name, call, got, err, store.open.Load())
			}
			if _, err := c.read(cancelled, tables); !errors.Is(err, context.Canceled) {
				t.Fatalf("%s, cancelled: %v", c.name, err)
			}
		}
	}
}

func TestAFileOfTheOtherKindIsDamage(t *testing.T) {
	store := newStore(false)
	_, err := collect(New(store, 0, 1).Facts(t.Context(), readings(t, store)[0].run, nil, nil))
	if _, ok := errors.AsType[*failure.Corrupt](err); !ok {
		t.Errorf("locations read as facts: %v", err)
	}
}

func FuzzEntry(f *testing.F) {
	var encoder entryEncoder
	for _, next := range keyKinds {
		for _, n := range []int{1, 20, 150} {
			list := sortedKeys(rand.New(rand.NewPCG(1, 11)), n, next)
			groups := inStretches(list.Len(), 9)
			for i := 0; n == 20 && i < len(groups); i++ {
				groups[i] = timeline.GroupID(i % 3)
			}
			f.Add(encoder.append(nil, list, groups), list.At(list.Len()/2))
		}
	}
	f.Fuzz(func(t *testing.T, value, probe []byte) {
		var e entry
		if e.parse(value) == nil {
			if position := e.find(probe); position >= e.count {
				t.Fatalf("found key %d of %d", position, e.count)
			} else if position >= 0 {
				e.groups.at(position)
			}
		}
		var b batch
		if decodeLocations(value, &b) != nil {
			return
		}
		if b.keys.Len() != len(b.groups) || len(b.keys.Data) > maxEntryBytes+len(value) {
			t.Fatalf("decoded %d keys of %d bytes, and %d groups", b.keys.Len(), len(b.keys.Data), len(b.groups))
		}
		if err := e.parse(encoder.append(nil, b.keys, b.groups)); err != nil {
			t.Fatal(err)
		}
		for i, group := range b.groups {
			if e.find(b.keys.At(i)) != i || e.groups.at(i) != group {
				t.Fatalf("key %d is lost when encoded again", i)
			}
		}
	})
}
