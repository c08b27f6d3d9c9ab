package index

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/tarn-table/tarn/internal/failure"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
	"github.com/tarn-table/tarn/metadata"
	"github.com/tarn-table/tarn/timeline"
)

// evenTable holds the even numbers below end, with span numbers to a group.
type evenTable struct {
	View
	store     *storagetest.Memory
	span, end int
	asked     atomic.Int64 // keys that Holds was asked about
	err       error
}

func newEvenTable(span, end int) *evenTable {
	e := &evenTable{store: storagetest.NewMemory(), span: span, end: end}
	var paths atomic.Int64
	e.View = View{State: &timeline.State{}, Tables: metadata.New(e.store, 64<<20, 1), Slices: e, Workers: 1,
		NewPath: func() string { return fmt.Sprint(paths.Add(1), ".sst") }}
	for n := 0; n < end; n += span {
		e.State.PutGroup(&timeline.Group{ID: e.groupOf(n)})
	}
	return e
}

func (e *evenTable) groupOf(n int) timeline.GroupID {
	if n%2 == 1 || n >= e.end {
		return 0
	}
	return timeline.GroupID(1 + n/e.span)
}

func (e *evenTable) numbers(from, to, step int) (Keys, []timeline.GroupID) {
	list, groups := Keys{Width: 8}, []timeline.GroupID(nil)
	for n := from; n < to; n += step {
		list.Data, groups = binary.BigEndian.AppendUint64(list.Data, uint64(n)), append(groups, e.groupOf(n))
	}
	return list, groups
}

func (e *evenTable) Holds(_ context.Context, group timeline.GroupID, keys Keys) ([]bool, error) {
	e.asked.Add(int64(keys.Len()))
	holds := make([]bool, keys.Len())
	for i := range holds {
		holds[i] = e.groupOf(int(binary.BigEndian.Uint64(keys.At(i)))) == group
	}
	return holds, e.err
}

func (e *evenTable) Keys(_ context.Context, group timeline.GroupID) iter.Seq2[Keys, error] {
	list, _ := e.numbers(int(group-1)*e.span, min(int(group)*e.span, e.end), 2)
	return func(yield func(Keys, error) bool) { yield(list, e.err) }
}

func (e *evenTable) record(t testing.TB, index Index, from, to int) {
	t.Helper()
	list, groups := e.numbers(from, to, 2)
	run, err := index.Record(t.Context(), &e.View, list, groups)
	if err != nil {
		t.Fatal(err)
	}
	e.State.Index = append(e.State.Index, run)
}

// check locates numbers, and returns how many needed confirming.
func (e *evenTable) check(t testing.TB, index Index, from, to, step int) int {
	t.Helper()
	list, want := e.numbers(from, to, step)
	got := make([]timeline.GroupID, len(want))
	if err := index.Locate(t.Context(), &e.View, list, got); err != nil || !slices.Equal(got, want) {
		t.Fatalf("wrong groups from %d to %d: %v", from, to, err)
	}
	return int(e.asked.Swap(0))
}

func TestBloomFalsePositivesAreRare(t *testing.T) {
	const end = 400_000
	for _, span := range []int{20, 44, 200, 2000, end} {
		e, index := newEvenTable(span, end), Bloom()
		e.record(t, index, 0, end)
		wrong := e.check(t, index, 1, end, 2)
		t.Logf("groups of %d keys: %d false positives in %d, %.1f bytes a key", span/2, wrong, end/2, float64(e.State.Index[0].Size())/(end/2))
		if wrong > end/2/5000 {
			t.Errorf("groups of %d keys: %d false positives in %d", span/2, wrong, end/2)
		}
		e.check(t, index, 0, end+100, 14)
	}
}

func TestBloomReadsNoFilterOutOfRange(t *testing.T) {
	e, index := newEvenTable(100, 1000), Bloom()
	e.record(t, index, 0, 1000)
	e.check(t, index, 0, 1, 1)
	path := e.State.Index[0].Tables[0].Path
	if err := errors.Join(e.store.Delete(t.Context(), path), e.Tables.Close()); err != nil {
		t.Fatal(err)
	}
	e.check(t, index, 99, 1300, 100) // between the groups' ranges, and past them
	list, groups := e.numbers(0, 1, 1)
	if corrupt, ok := errors.AsType[*failure.Corrupt](index.Locate(t.Context(), &e.View, list, groups)); !ok || corrupt.File != path {
		t.Errorf("a missing filter gave %v", corrupt)
	}
}

func TestBloomMergeRebuildsCrowdedGroupsAndDropsDeadOnes(t *testing.T) {
	const span = 2*filterKeys + 100
	e, index := newEvenTable(span, 2*span+10), &bloomIndex{}
	for from := 0; from < span; from += 10_000 {
		e.record(t, index, from, min(from+10_000, span))
	}
	e.record(t, index, span, span+10)
	e.record(t, index, span+10, e.end)
	e.State.DropGroups(func(g *timeline.Group) bool { return g.ID == 3 })

	e.err = errors.New("the slices fail")
	if _, err := index.Merge(t.Context(), &e.View, e.State.Index); !errors.Is(err, e.err) {
		t.Errorf("Merge gave %v", err)
	}
	if list, groups := e.numbers(0, 1, 1); !errors.Is(index.Locate(t.Context(), &e.View, list, groups), e.err) {
		t.Error("Locate hides an error")
	}
	e.err = nil
	merged, err := index.Merge(t.Context(), &e.View, e.State.Index)
	if err != nil {
		t.Fatal(err)
	}
	// Group 1 has two new filters, and group 2 its old three.
	if e.State.Index = []*timeline.Run{merged}; merged.Entries() != 2*5 {
		t.Errorf("%d facts are left", merged.Entries())
	}
	e.check(t, index, 0, 2*span, 3)
}

// These bytes are stored in tables. A new version of a library must not change them.
func TestGoldenBloomFilter(t *testing.T) {
	texts := []string{"SF1042", "SF1043, with more than sixteen bytes"}
	r, bits := buildFilter(7, 1, len(texts), func(i int) []byte { return []byte(texts[i]) })
	got := hex.EncodeToString(slices.Concat(r.id[:], r.value()[:8], bits))
	want := "0000000700000001a73cecda28cb0fe2" + "0200000006000000" +
		"000200000000000000010000000000802000000000000000010080800000080a" +
		"0100000000000000000000002000020000000000000000000020000800000000"
	if got != want {
		t.Errorf("got %s", got)
	}
}

func BenchmarkBloom(b *testing.B) {
	const end = 4_000_000
	e, index := newEvenTable(200, end), Bloom()
	b.Run("record-2M-keys-in-20k-groups", func(b *testing.B) {
		for b.Loop() {
			e.State.Index = nil
			e.record(b, index, 0, end)
		}
	})
	for name, from := range map[string]int{"locate-100k-recent": end - 100_000, "locate-one": end - 1} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				e.check(b, index, from-1, end-1, 1)
			}
		})
	}
}
