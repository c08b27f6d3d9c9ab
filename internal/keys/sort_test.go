package keys

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"sort"
	"testing"

	"github.com/tarn-table/tarn/internal/columns"
)

func uuidText(r *rand.Rand) []byte {
	key := []byte("00000000-0000-4000-0000-000000000000")
	for i, b := range key {
		if b == '0' {
			key[i] = "0123456789abcdef"[r.Uint32()%16]
		}
	}
	return key
}

func word(v uint64) []byte { return binary.BigEndian.AppendUint64(nil, v) }

// edgyBytes are alike, so that many are equal or prefixes of others.
func edgyBytes(r *rand.Rand, n int) []byte {
	out := make([]byte, n)
	for i := range out {
		out[i] = "\x00\x00\x00\x01a\xff"[r.IntN(6)]
	}
	return out
}

var generators = map[string]func(r *rand.Rand) []byte{
	"uuid":   uuidText,
	"int":    func(r *rand.Rand) []byte { return word(signBit + r.Uint64N(1<<34)) },
	"skewed": func(r *rand.Rand) []byte { return word(r.Uint64() >> r.IntN(64)) },
	"few":    func(r *rand.Rand) []byte { return word(signBit - 2 + r.Uint64N(5)) },
	"pair":   func(r *rand.Rand) []byte { return append(word(r.Uint64N(9)), word(r.Uint64N(999))...) },
	"narrow": func(r *rand.Rand) []byte { return edgyBytes(r, 3) },
	"edgy":   func(r *rand.Rand) []byte { return edgyBytes(r, r.IntN(20)) },
	"zeros":  func(r *rand.Rand) []byte { return make([]byte, r.IntN(30)) },
	"urls": func(r *rand.Rand) []byte {
		return fmt.Appendf(nil, "https://example.com/%d/some/long/path/%d", r.IntN(4), r.IntN(300))
	},
}

// randomList gives entries of one length a Width if fixed is set.
func randomList(r *rand.Rand, n int, next func(*rand.Rand) []byte, fixed bool) List {
	var l List
	for i := range n {
		l.Append(next(r))
		fixed = fixed && len(l.At(i)) == len(l.At(0))
	}
	if fixed && len(l.Data) > 0 {
		return List{Data: l.Data, Width: len(l.At(0))}
	}
	return l
}

func entries(l List) [][]byte {
	out := make([][]byte, l.Len())
	for i := range out {
		out[i] = l.At(i)
	}
	return out
}

func eachList(t *testing.T, check func(t *testing.T, r *rand.Rand, l List)) {
	for name, next := range generators {
		t.Run(name, func(t *testing.T) {
			r := rand.New(rand.NewPCG(1, 2))
			for _, n := range []int{0, 1, 2, 5, 24, 25, 300, 9000} {
				for _, fixed := range []bool{false, true} {
					l := randomList(r, n+2, next, fixed)
					check(t, r, l.Slice(1, n+1))
				}
			}
		})
	}
}

func TestSortIsRightAndStable(t *testing.T) {
	eachList(t, func(t *testing.T, _ *rand.Rand, l List) {
		for range 2 { // the second time on sorted input
			want := make([]int32, l.Len())
			for i := range want {
				want[i] = int32(i)
			}
			slices.SortStableFunc(want, func(a, b int32) int { return bytes.Compare(l.At(int(a)), l.At(int(b))) })
			if !slices.Equal(Sort(l), want) {
				t.Fatalf("wrong order of %d keys", l.Len())
			}
			l = l.Take(want)
		}
		if distinct := len(slices.CompactFunc(entries(l), bytes.Equal)) == l.Len(); l.Ascending() != distinct {
			t.Fatalf("Ascending is %v for %d keys", !distinct, l.Len())
		}
	})
}

func TestMeansChangeNoResult(t *testing.T) {
	r, means := rand.New(rand.NewPCG(1, 2)), Means{Workers: 3, Scratch: new(columns.Scratch)}
	for _, rows := range []int{70_000, 50_000, 90_000} {
		l := randomList(r, rows, uuidText, rows == 50_000)
		means.Scratch.Reset()
		order, err := means.Sort(l)
		if err != nil || !slices.Equal(order, Sort(l)) {
			t.Fatalf("another order of %d keys, or %v", rows, err)
		}
		if taken, err := means.Take(l, order); err != nil || !slices.EqualFunc(entries(taken), entries(l.Take(order)), bytes.Equal) {
			t.Fatalf("other entries of %d keys, or %v", rows, err)
		}
	}
}

func TestSearchAgreesWithBisection(t *testing.T) {
	eachList(t, func(t *testing.T, r *rand.Rand, all List) {
		l := all.Slice(0, all.Len()/2)
		l = l.Take(Sort(l))
		for _, key := range append(entries(all), nil, bytes.Repeat([]byte{0xFF}, 40)) {
			from := r.IntN(l.Len() + 1)
			want := max(from, sort.Search(l.Len(), func(i int) bool { return bytes.Compare(l.At(i), key) >= 0 }))
			if got := l.Search(from, key); got != want {
				t.Fatalf("Search(%d, %q) = %d, want %d", from, key, got, want)
			}
		}
	})
}

func TestRunEndFindsTheNextOtherEntry(t *testing.T) {
	eachList(t, func(t *testing.T, r *rand.Rand, all List) {
		var rows []int32
		for row := range min(all.Len(), 50) {
			rows = append(rows, slices.Repeat([]int32{int32(row)}, 1+r.IntN(12))...)
		}
		l := all.Take(rows)
		for from, entry := range entries(l) {
			want := from
			for want < l.Len() && bytes.Equal(l.At(want), entry) {
				want++
			}
			if got := l.RunEnd(from); got != want {
				t.Fatalf("RunEnd(%d) = %d, want %d", from, got, want)
			}
		}
	})
}

func TestCombiningKeepsEveryEntry(t *testing.T) {
	eachList(t, func(t *testing.T, r *rand.Rand, l List) {
		other := randomList(r, l.Len(), uuidText, r.IntN(2) == 0)
		if got := Concat(List{}, l, List{Width: 5}, other, l); !slices.EqualFunc(entries(got), slices.Concat(entries(l), entries(other), entries(l)), bytes.Equal) {
			t.Fatal("Concat changed entries")
		}
		if got := Concat(List{}, l, List{}, l); l.Len() > 0 && got.Width != l.Width {
			t.Fatalf("Concat has width %d, want %d", got.Width, l.Width)
		}
		for i, got := range entries(Join(l, other)) {
			if !bytes.Equal(got, slices.Concat(l.At(i), other.At(i))) {
				t.Fatalf("Join changed entry %d", i)
			}
		}
	})
}

func BenchmarkSort(b *testing.B) {
	for _, name := range []string{"uuid", "int"} {
		for _, n := range []int{100_000, 3_000_000} {
			l := randomList(rand.New(rand.NewPCG(1, 2)), n, generators[name], name == "int")
			for i, l := range []List{l, l.Take(Sort(l))} {
				b.Run(fmt.Sprintf("%s/%d/%s", name, n, []string{"random", "sorted"}[i]), func(b *testing.B) {
					for b.Loop() {
						Sort(l)
					}
					b.ReportMetric(float64(b.Elapsed())/float64(b.N*n), "ns/key")
				})
			}
		}
	}
}
