package timeline

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/internal/failure"
	"github.com/tarn-table/tarn/internal/schema"
	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
)

const testTableID = "0123abcd"

var serial atomic.Uint64

func unique() uint64 { return serial.Add(1) }

func newCommit() Commit { return Commit{ID: fmt.Sprint("tx", unique()), Operation: "test"} }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func expect(t testing.TB, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func expectCorrupt(t testing.TB, err error, file string) {
	t.Helper()
	if corrupt, ok := errors.AsType[*failure.Corrupt](err); !ok || corrupt.File != file {
		t.Fatalf("got error %v, want damage to %s", err, file)
	}
}

func firstState(tableID string) *State {
	columns := must(schema.New(arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int64}}, nil), []string{"id"}))
	return &State{Config: &Config{TableID: tableID, Schema: columns, Key: []int{1}, Index: "record", GroupBytes: 1 << 20}}
}

func create(t testing.TB, store storage.Store) *Timeline {
	return must(Create(t.Context(), store, unique, firstState(testTableID), newCommit()))
}

func open(t testing.TB, store storage.Store) *Timeline {
	t.Helper()
	tl, err := Open(t.Context(), store, unique)
	expect(t, err, nil)
	return tl
}

// try appends one change to the newest state that a timeline knows.
func try(t testing.TB, tl *Timeline, change func(*State)) (*State, error) {
	from := tl.Known()
	draft := from.Draft()
	change(draft)
	state, _, err := tl.Append(t.Context(), from, draft, newCommit(), Change{})
	return state, err
}

// count is a small change: it adds one to a counter.
func count(s *State) { s.Sources["count"] = Source{Offset: s.Sources["count"].Offset + 1} }

// countLarge also makes the change too large to lie in its commit, and drops
// what the last such change left.
func countLarge(s *State) {
	count(s)
	s.Sources["large"] = Source{Position: fmt.Sprint(unique(), strings.Repeat("x", maxInlineBytes))}
}

func repeat(t testing.TB, tl *Timeline, n int, change func(*State)) {
	t.Helper()
	for range n {
		_, err := try(t, tl, change)
		expect(t, err, nil)
	}
}

// counted returns a table of n counting commits after its first.
func counted(t testing.TB, n int) (*storagetest.Memory, *Timeline) {
	store := storagetest.NewMemory()
	tl := create(t, store)
	repeat(t, tl, n, count)
	return store, tl
}

func text(s *State) string { return string(must(json.Marshal(s))) }

func namesEnding(store *storagetest.Memory, suffix string) []string {
	return slices.DeleteFunc(store.Names(), func(name string) bool { return !strings.HasSuffix(name, suffix) })
}

// changeAtRandom touches every part of a draft, sooner or later.
func changeAtRandom(random *rand.Rand, s *State) {
	file := func() *File {
		return &File{Path: fmt.Sprint("data/", unique()), Size: random.Int64(), MaxOrder: []byte{0, 255}, FooterCRC: random.Uint32()}
	}
	run := &Run{Tables: []SSTable{{Path: file().Path, First: []byte{1}}}}
	name := fmt.Sprint("name", random.IntN(3))
	switch random.IntN(12) {
	case 0, 1, 2:
		s.PutGroup(&Group{ID: GroupID(1 + random.IntN(30)*100_000), Base: file()})
	case 3:
		s.DropGroups(func(*Group) bool { return random.IntN(5) == 0 })
	case 4:
		log := &Log{File: file()}
		for i, g := range s.Groups {
			log.Spans = append(log.Spans, Span{Group: g.ID, Start: int64(300 * i), Rows: 300, Added: random.Int64N(300)})
		}
		s.Logs = slices.Insert(s.Logs, random.IntN(len(s.Logs)+1), log)
	case 5:
		s.DropSpans(func(*Log, GroupID) bool { return random.IntN(2) == 0 })
	case 6:
		s.Index = append(s.Index[:random.IntN(len(s.Index)+1)], run)
	case 7:
		s.Statistics = append(s.Statistics[max(0, len(s.Statistics)-4):], run)
		random.Shuffle(len(s.Statistics), func(i, j int) { s.Statistics[i], s.Statistics[j] = s.Statistics[j], s.Statistics[i] })
	case 8:
		s.Sources[name] = Source{Offset: random.Int64(), HasOffset: true, Watermark: time.Unix(random.Int64N(1e9), 1).UTC()}
		s.Pins[name] = Pin{Commit: s.Number, Hold: random.IntN(2) == 0}
	case 9:
		delete(s.Sources, name)
		delete(s.Pins, name)
		delete(s.Sources, "large")
	case 10:
		config := *s.Config
		config.RetainCommits++
		s.Config, s.Epoch = &config, s.Epoch+1
	case 11:
		if random.IntN(4) == 0 {
			countLarge(s)
		}
	}
}
