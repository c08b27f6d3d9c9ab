package ops_test

import (
	"slices"
	"testing"

	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/internal/ops/opstest"
)

type entry = opstest.Entry

func put(order, a, b int64) entry { return entry{Kind: ops.Put, Key: 1, Order: order, A: a, B: b} }

func TestCollapse(t *testing.T) {
	remove, erase := entry{Kind: ops.Delete, Key: 1, Order: 5}, entry{Kind: ops.Erase, Key: 1}
	replace := entry{Kind: ops.Put, Key: 1, Order: 1, Replace: true}
	for name, c := range map[string]struct {
		entries []entry
		grouped bool
		kept    []int
	}{
		"a full put hides a lower one":           {entries: []entry{put(4, 1, 1), put(5, 2, 2)}, kept: []int{1}},
		"the later of a tie wins":                {entries: []entry{put(5, 1, 1), put(5, 2, 2)}, kept: []int{1}},
		"a late put can never win":               {entries: []entry{put(5, 1, 0), put(4, 2, 2)}, kept: []int{0}},
		"a partial put hides no other column":    {entries: []entry{put(3, 1, 0), put(7, 0, 2)}, kept: []int{0, 1}},
		"a delete hides lower puts":              {entries: []entry{put(3, 1, 0), put(4, 0, 1), remove}, kept: []int{2}},
		"a partial put keeps the delete before":  {entries: []entry{remove, put(6, 1, 0)}, kept: []int{0, 1}},
		"an erase hides all":                     {entries: []entry{put(9, 1, 1), remove, erase}, kept: []int{2}},
		"nothing hides an erase":                 {entries: []entry{erase, put(1, 1, 1)}, kept: []int{0, 1}},
		"a replacement resets and stays":         {entries: []entry{put(9, 1, 1), replace, put(2, 1, 1)}, kept: []int{1, 2}},
		"column groups collapse only at a reset": {entries: []entry{put(1, 1, 1), erase, put(4, 9, 1), put(5, 2, 2), put(3, 9, 9)}, grouped: true, kept: []int{1, 2, 3, 4}},
		"other keys are apart":                   {entries: []entry{put(5, 1, 1), {Kind: ops.Erase, Key: 2}}, kept: []int{0, 1}},
	} {
		l := opstest.Layout(t, c.grouped)
		s := ops.Sort(l, []*ops.Batch{opstest.Batch(t, l, c.entries[:1]...), opstest.Batch(t, l, c.entries[1:]...)})
		if err := s.Collapse(); err != nil {
			t.Fatal(err)
		}
		var want []entry
		for _, i := range c.kept {
			want = append(want, c.entries[i])
		}
		if got := opstest.Picked(s); !slices.Equal(got, want) {
			t.Errorf("%s: kept %v, want %v", name, got, want)
		}
	}
}

func TestAWindowHasAllOfEachKey(t *testing.T) {
	l := opstest.Layout(t, false)
	var entries []entry
	for i := range int64(100) {
		entries = append(entries, entry{Kind: ops.Put, Key: 1 + i/7, Order: 1 + i})
	}
	s := ops.Sort(l, []*ops.Batch{opstest.Batch(t, l, entries...)})
	var got []entry
	for len(got) < len(entries) {
		window, err := s.Window(t.Context(), 1, l.All, len(got), 1, 0)
		if err != nil || window.Len != min(7, len(entries)-len(got)) {
			t.Fatalf("a window of %d rows after %d: %v", window.Len, len(got), err)
		}
		got = append(got, opstest.Entries(window)...)
	}
	if !slices.Equal(got, entries) {
		t.Errorf("got %v", got)
	}
}
