package metadata

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/timeline"
)

func factsOf(model map[string]string) iter.Seq2[Fact, error] {
	return func(yield func(Fact, error) bool) {
		for _, key := range slices.Sorted(maps.Keys(model)) {
			if !yield(Fact{[]byte(key), []byte(model[key])}, nil) {
				return
			}
		}
	}
}

func collect(facts iter.Seq2[Fact, error]) (pairs [][2]string, err error) {
	for fact, err := range facts {
		if err != nil {
			return nil, err
		}
		pairs = append(pairs, [2]string{string(fact.Key), string(fact.Value)})
	}
	return pairs, nil
}

func TestFactsAgreeWithAMap(t *testing.T) {
	for seed := range uint64(12) {
		r, store := rand.New(rand.NewPCG(seed, 5)), newStore(seed%2 == 0)
		tables, next := shrunk(store, int64(seed%3)<<18, 1), keyKinds[[]string{"text", "long", "short"}[r.IntN(3)]]
		model := map[string]string{}
		var runs []*timeline.Run
		for range 1 + r.IntN(5) {
			written := map[string]string{}
			for range r.IntN(1 << r.IntN(12)) {
				written[string(next(r))] = string(bytes.Repeat([]byte{byte(r.Uint32())}, r.IntN(40)+r.IntN(300)/299*70_000))
			}
			maps.Copy(model, written)
			runs = append(runs, must(tables.WriteFacts(t.Context(), factsOf(written), store.newPath)))
		}
		keep := func(key []byte) bool { return len(key)%5 != 4 }
		merged := must(tables.MergeFacts(t.Context(), runs, keep, store.newPath))
		all := slices.DeleteFunc(must(collect(factsOf(model))), func(p [2]string) bool { return !keep([]byte(p[0])) })
		for i := range 40 {
			from, to := next(r), next(r)
			switch {
			case i < 3:
				from, to = [][]byte{nil, nil, from}[i], [][]byte{nil, to, nil}[i]
			case i%2 == 0 && len(all) > 0:
				from = []byte(all[r.IntN(len(all))][0])
				to = append(bytes.Clone(from), 0)
			}
			want := slices.DeleteFunc(slices.Clone(all), func(p [2]string) bool { return p[0] < string(from) || to != nil && p[0] >= string(to) })
			if got := must(collect(tables.Facts(t.Context(), merged, from, to))); !slices.Equal(got, want) {
				t.Fatalf("seed %d: %d facts from %q to %q, want %d", seed, len(got), from, to, len(want))
			}
		}
		for _, err := range tables.Facts(t.Context(), merged, nil, nil) {
			if err != nil {
				t.Fatal(err)
			}
			break
		}
		if store.open.Load() != 0 {
			t.Fatalf("seed %d: a reader is open", seed)
		}
	}
}

func TestFailedWriteOfFactsLeavesNoFile(t *testing.T) {
	for want, second := range map[error]error{errOrder: nil, errInjected: errInjected} {
		store := newStore(false)
		_, err := New(store, 0, 1).WriteFacts(t.Context(), func(yield func(Fact, error) bool) {
			_ = yield(Fact{}, nil) && yield(Fact{}, second)
		}, store.newPath)
		if !errors.Is(err, want) || len(store.Names()) > 0 {
			t.Errorf("got %v and files %v, want %v", err, store.Names(), want)
		}
	}
}

func TestStatistics(t *testing.T) {
	store := newStore(false)
	tables := New(store, 0, 1)
	known := keys.Bounds{Min: []byte{}, Max: []byte("z"), Known: true, Rows: 1 << 40, Nulls: 3}
	unknown := keys.Bounds{MaybeNaN: true, Rows: 5, Nulls: -1}
	var runs []*timeline.Run
	for _, files := range [][]FileBounds{
		{{"b", map[int]keys.Bounds{1: known, 256: unknown}}, {"a", map[int]keys.Bounds{1: known, 2: known}}},
		{{"c", map[int]keys.Bounds{256: known}}, {"b", map[int]keys.Bounds{1: unknown}}},
	} {
		runs = append(runs, must(tables.WriteStatistics(t.Context(), files, store.newPath)))
	}
	merged := must(tables.MergeStatistics(t.Context(), runs, func(path string) bool { return path != "a" }, store.newPath))
	for id, want := range map[int]map[string]keys.Bounds{
		1: {"a": known, "b": unknown}, 2: {"a": known}, 3: {}, 256: {"b": unknown, "c": known},
	} {
		if got := must(tables.Statistics(t.Context(), runs, id)); !reflect.DeepEqual(got, want) {
			t.Errorf("column %d: got %v, want %v", id, got, want)
		}
		delete(want, "a")
		if got := must(tables.Statistics(t.Context(), []*timeline.Run{merged}, id)); !reflect.DeepEqual(got, want) {
			t.Errorf("column %d, merged: got %v, want %v", id, got, want)
		}
	}
	if run := must(tables.WriteStatistics(t.Context(), []FileBounds{{Path: "d"}}, store.newPath)); run != nil {
		t.Errorf("no statistics gave %v", run)
	}
}

func TestStatisticsOfOneColumnReadLittle(t *testing.T) {
	store := newStore(false)
	files := make([]FileBounds, 1000)
	for i := range files {
		files[i] = FileBounds{fmt.Sprintf("data/%d.parquet", i), map[int]keys.Bounds{}}
		for id := range 50 {
			files[i].Columns[id] = keys.Bounds{Min: intKey(1), Max: intKey(2), Known: true}
		}
	}
	run := must(New(store, 0, 1).WriteStatistics(t.Context(), files, store.newPath))
	got := must(New(store, 0, 1).Statistics(t.Context(), []*timeline.Run{run}, 20))
	if len(got) != len(files) || store.bytes.Load() > run.Size()/15 {
		t.Errorf("%d statistics cost %d of %d bytes", len(got), store.bytes.Load(), run.Size())
	}
}
