package tarnbeam

import (
	"reflect"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
)

func TestBatchSurvivesItsCoder(t *testing.T) {
	f, want := fixture{T: t}, parcels(0, 100, 1)
	b, err := NewBatch(want)
	f.must(err)
	b.Sequence, b.Source, b.Offset = -1, "odd", 7 // its length misaligns the arrays
	got, err := decodeBatch(encodeBatch(b))
	if f.must(err); !reflect.DeepEqual(got, b) || !array.RecordEqual(f.decode([]Batch{got})[0], want) {
		t.Errorf("got %+v", got)
	}
}

func TestBatchThatIsCutShortGivesAllRowsOrNone(t *testing.T) {
	whole, err := NewBatch(parcels(0, 3, 1))
	if err != nil {
		t.Fatal(err)
	}
	accepted := 0
	for size := 1; size <= len(whole.Arrow); size++ {
		rows, err := Batch{Arrow: whole.Arrow[:size]}.Rows()
		if err != nil {
			continue
		}
		for rows.Next() {
			if !array.RecordEqual(rows.RecordBatch(), parcels(0, 3, 1)) {
				t.Fatalf("%d bytes gave %v", size, rows.RecordBatch())
			}
		}
		if rows.Err() == nil {
			accepted++
		}
	}
	// The format lets a stream end after its schema, its batch, or its end marker.
	if accepted != 3 {
		t.Errorf("%d lengths were accepted, want 3", accepted)
	}
}
