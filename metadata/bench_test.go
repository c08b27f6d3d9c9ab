package metadata

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/timeline"
)

const benchKeys = 10_000_000

// ascendingUUIDs returns what sorting n random ones would.
func ascendingUUIDs(r *rand.Rand, n int) Keys {
	list := Keys{Width: 36, Data: make([]byte, 36*n)}
	var raw [16]byte
	var high uint64
	for i := range n {
		high += 1 + uint64(r.ExpFloat64()*0.99*math.MaxUint64/float64(n))
		binary.BigEndian.PutUint64(raw[:], high)
		binary.BigEndian.PutUint64(raw[8:], r.Uint64())
		text, rest := list.At(i)[:0], raw[:]
		for _, size := range [...]int{4, 2, 2, 2} {
			text, rest = append(hex.AppendEncode(text, rest[:size]), '-'), rest[size:]
		}
		hex.AppendEncode(text, rest)
	}
	return list
}

func BenchmarkLocations(b *testing.B) {
	r := rand.New(rand.NewPCG(1, 1))
	b.Run("uuid", func(b *testing.B) { benchmarkLocations(b, ascendingUUIDs(r, benchKeys), 100) })
	b.Run("int", func(b *testing.B) { benchmarkLocations(b, ascendingInts(r, 0, benchKeys, 8), 1000) })
}

func benchmarkLocations(b *testing.B, list Keys, probeEvery int) {
	store, names := must(storage.NewLocal(b.TempDir())), newStore(false)
	groups, probes := inStretches(benchKeys, 500_000), everyNth(list, probeEvery)
	write := func(list Keys) *timeline.Run {
		return must(New(store, 0, 1).WriteLocations(b.Context(), list, groups[:list.Len()], names.newPath))
	}
	runs := []*timeline.Run{write(list)}
	measure := func(name string, keys int, do func()) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				do()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*keys), "ns/key")
			b.ReportMetric(float64(runs[0].Size())/benchKeys, "B/key")
		})
	}
	measure("write", benchKeys, func() { write(list) })
	measure("sweep-uncached", probes.Len(), func() { locate(b, New(store, 256<<20, 1), runs, probes) })
	warm := New(store, 512<<20, 1)
	locate(b, warm, runs, probes)
	locate(b, warm, runs, probes)
	measure("sweep-cached", probes.Len(), func() { locate(b, warm, runs, probes) })
	one, i := make([]timeline.GroupID, 1), 0
	measure("point", 1, func() {
		i = (i + 7919) % probes.Len()
		_ = warm.Locate(b.Context(), runs, probes.Slice(i, i+1), one)
	})
	both := []*timeline.Run{runs[0], write(everyNth(list, 5))}
	measure("merge", benchKeys, func() { must(warm.MergeLocations(b.Context(), both, nil, names.newPath)) })
}
