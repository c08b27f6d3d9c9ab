package gtid

import (
	"math/rand/v2"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"
)

func TestSetsAgreeWithMaps(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var all []ID
	for n := range int64(24) {
		all = append(all, ID{uuid.UUID{byte(n / 12)}, mysql.NewTag([]string{"", "tag"}[n/6%2]), 1 + n%6})
	}
	draw := func() (Set, map[ID]bool) {
		s, model := Set{}, map[ID]bool{}
		for range random.IntN(40) {
			id := all[random.IntN(len(all))]
			s.Add(id)
			model[id] = true
		}
		return s, model
	}
	for range 300 {
		a, inA := draw()
		b, inB := draw()
		parsed, err := Parse(a.String())
		if err != nil {
			t.Fatal(err)
		}
		union, both, contains := a.Union(b), a.Intersect(b), true
		for _, id := range all {
			contains = contains && (inA[id] || !inB[id])
			if a.Has(id) != inA[id] || parsed.Has(id) != inA[id] || union.Has(id) != (inA[id] || inB[id]) || both.Has(id) != (inA[id] && inB[id]) {
				t.Fatalf("%v is wrong for %s and %s", id, a, b)
			}
		}
		if a.Contains(b) != contains || !a.Contains(both) {
			t.Fatalf("Contains is wrong for %s and %s", a, b)
		}
	}
}
