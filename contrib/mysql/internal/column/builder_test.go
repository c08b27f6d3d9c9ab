package column

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"
)

func TestEpochDaysAgreeWithTheCalendar(t *testing.T) {
	for year := 0; year <= 9999; year += 1 + year/500 {
		for month := range 14 {
			for _, day := range []int{0, 1, 28, 29, 30, 31} {
				want := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
				real := want.Day() == day && int(want.Month()) == month
				if days, ok := epochDays(year, month, day); ok != real || ok && int64(days)*86400 != want.Unix() {
					t.Fatalf("%d-%d-%d gave %d, %t", year, month, day, days, ok)
				}
			}
		}
	}
}

func TestUpdateOfAKeyDeletesTheOldOne(t *testing.T) {
	b := NewBuilder(&Definition{Key: []int{1}, Columns: []Column{
		{Name: "v", Type: Type{Kind: Int, Size: 1}}, {Name: "k", Type: Type{Kind: Text, Size: 9}, Width: 1},
	}})
	images := []byte{0, 1, 1, 'a' /* to */, 1, 1, 'a', 0, 2, 1, 'b' /* to */, 0, 3, 1, 'B'}
	if err := b.AppendImages(Update, images); err != nil {
		t.Fatal(err)
	}
	rows := b.Finish()
	if v, k := rows.Batch.Column(0).String(), rows.Batch.Column(1).String(); v != "[(null) (null) 3]" || k != `["a" "b" "B"]` || !slices.Equal(rows.Deletes, []int32{1}) {
		t.Errorf("got %s, %s and the deletes %v", v, k, rows.Deletes)
	}
}

func TestNoiseGivesAnErrorOrValidColumns(t *testing.T) {
	random, refused := rand.New(rand.NewPCG(1, 1)), 0
	for kind := range forms {
		d := &Definition{Columns: []Column{{Name: "c", Type: Type{Kind: kind, Size: 4, Scale: 2}, Width: 1, Labels: []string{"a"}}}}
		for range 2000 {
			noise := make([]byte, 1+random.IntN(24))
			for i := range noise {
				noise[i] = byte(random.IntN(1 << random.IntN(9)))
			}
			fromBinlog, fromResult := NewBuilder(d), NewBuilder(d)
			for b, err := range map[*Builder]error{fromBinlog: fromBinlog.AppendImages(Insert, noise), fromResult: fromResult.AppendResult(noise)} {
				if errors.Is(err, ErrMalformed) {
					refused++
				} else if err := array.Validate(b.Finish().Batch.Column(0)); err != nil {
					t.Fatalf("%s from %x: %v", kind, noise, err)
				}
			}
		}
	}
	if refused == 0 {
		t.Error("no noise was refused")
	}
}

func TestKeeps(t *testing.T) {
	labels := Type{Kind: Enum, Size: 2, Labels: HashLabels([]string{"a", "b"})}
	for _, c := range []struct {
		old, now Type
		labels   []string
		keeps    bool
	}{
		{Type{Kind: Int, Size: 4, Unsigned: true}, Type{Kind: Int, Size: 8}, nil, true},
		{Type{Kind: Int, Size: 4, Unsigned: true}, Type{Kind: Int, Size: 4}, nil, false},
		{Type{Kind: Int, Size: 4}, Type{Kind: Int, Size: 8, Unsigned: true}, nil, false},
		{Type{Kind: Int, Size: 4}, Type{Kind: Int, Size: 4, Required: true}, nil, false},
		{Type{Kind: Text, Size: 4}, Type{Kind: Text, Size: 9, Padded: true}, nil, false},
		{Type{Kind: Binary, Size: 4, Padded: true}, Type{Kind: Binary, Size: 5, Padded: true}, nil, false},
		{Type{Kind: DateTime, Scale: 3}, Type{Kind: DateTime}, nil, false},
		{labels, Type{Kind: Enum, Size: 3}, []string{"a", "b", "c"}, true},
		{labels, Type{Kind: Enum, Size: 2}, []string{"a", "c"}, false},
	} {
		if got := (Column{Type: c.now, Labels: c.labels}).Keeps(c.old); got != c.keeps {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}
