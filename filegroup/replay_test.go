package filegroup_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tarn-table/tarn/filegroup"
	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/internal/ops/opstest"
)

type entry = opstest.Entry

// replay returns the states that operations leave, after collapsing them if asked.
func replay(t *testing.T, l *ops.Layout, stored, entries []entry, collapse bool) []entry {
	t.Helper()
	if collapse {
		s := ops.Sort(l, []*ops.Batch{opstest.Batch(t, l, entries...)})
		if err := s.Collapse(); err != nil {
			t.Fatal(err)
		}
		entries = opstest.Picked(s)
	}
	states, err := filegroup.Replay(ops.Sort(l, []*ops.Batch{opstest.Batch(t, l, stored...), opstest.Batch(t, l, entries...)}), 1, l.All)
	if err != nil {
		t.Fatal(err)
	}
	return opstest.Entries(states)
}

func TestReplay(t *testing.T) {
	put := func(order, a, b int64) entry { return entry{Kind: ops.Put, Key: 1, Order: order, A: a, B: b} }
	remove := func(order, a int64) entry { return entry{Kind: ops.Delete, Key: 1, Order: order, A: a} }
	state := func(e entry) []entry { e.Replace = true; return []entry{e} }
	erase := []entry{{Kind: ops.Erase, Key: 1}}
	for name, c := range map[string]struct {
		grouped               bool
		stored, entries, want []entry
	}{
		"each put is judged alone":       {false, state(put(5, 8, 8)), []entry{put(3, 1, 0), put(7, 0, 2)}, state(put(7, 8, 2))},
		"losers are no change":           {false, state(put(5, 8, 8)), []entry{put(4, 1, 1), remove(4, 0)}, nil},
		"a tombstone keeps no value":     {false, state(put(5, 8, 8)), []entry{remove(5, 0), put(5, 1, 0)}, state(put(5, 1, 0))},
		"an erase leaves only its key":   {false, state(remove(9, 0)), erase, erase},
		"groups win alone":               {true, state(put(5, 5, 8)), []entry{put(4, 6, 1)}, state(put(5, 6, 8))},
		"a tombstone keeps every order":  {true, state(put(5, 7, 8)), []entry{remove(6, 0)}, state(remove(6, 7))},
		"only the main group can revive": {true, state(remove(6, 7)), []entry{put(0, 9, 0), put(5, 9, 1)}, nil},
	} {
		if got := replay(t, opstest.Layout(t, c.grouped), c.stored, c.entries, false); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestCollapsingChangesNoOutcomeOverAnyStoredState(t *testing.T) {
	const keys = 4000
	r := rand.New(rand.NewPCG(1, 1))
	random := func(key int64) entry {
		e := entry{Kind: []ops.Kind{ops.Put, ops.Put, ops.Put, ops.Put, ops.Delete, ops.Delete, ops.Erase}[r.IntN(7)], Key: key}
		if e.Kind != ops.Erase {
			e.Order, e.Replace = 1+r.Int64N(4), r.IntN(12) == 0
		}
		if e.Kind == ops.Put {
			e.A, e.B = r.Int64N(4), r.Int64N(4)
		}
		return e
	}
	var stored, entries []entry
	for key := int64(1); key <= keys; key++ {
		stored = append(stored, random(key))
		for range 1 + r.IntN(5) {
			entries = append(entries, random(key))
		}
	}
	for _, grouped := range []bool{false, true} {
		l := opstest.Layout(t, grouped)
		got, want := replay(t, l, stored, entries, true), replay(t, l, stored, entries, false)
		if len(want) < keys/2 || !slices.Equal(got, want) {
			t.Errorf("with grouped=%t, the %d states after collapsing are not the %d without", grouped, len(got), len(want))
		}
	}
}
