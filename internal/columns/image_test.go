package columns

import (
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/internal/columns/columnstest"
)

func TestImagesRoundTrip(t *testing.T) {
	for seed, typ := range columnstest.Types() {
		for _, n := range []int{0, 1, 77} {
			column := columnstest.Array(columnstest.Rand(seed+n), typ, n)
			for _, misalignment := range []int{0, 3} {
				image := Encode(make([]byte, misalignment), column)[misalignment:]
				got, rest, err := Decode(typ, append(image, "rest"...))
				if err != nil || string(rest) != "rest" {
					t.Fatalf("%s: rest %q, error %v", typ, rest, err)
				}
				checkRows(t, got, typ, n, func(row int) string { return cell(column, row) })
				if _, _, err := Decode(typ, image[:len(image)-1]); err == nil {
					t.Fatalf("%s: a short image was accepted", typ)
				}
			}
		}
	}
}

func FuzzDecode(f *testing.F) {
	types := columnstest.Types()
	for i, typ := range types {
		f.Add(uint8(i), Encode(nil, columnstest.Array(columnstest.Rand(i), typ, 5)))
	}
	f.Fuzz(func(t *testing.T, which uint8, image []byte) {
		typ := types[int(which)%len(types)]
		column, _, err := Decode(typ, image)
		if err != nil {
			return
		}
		copied := must(Concat(typ, []arrow.Array{column}))
		for row := range column.Len() {
			if !Equal(column, row, copied, row) {
				t.Fatalf("row %d differs from its copy", row)
			}
		}
	})
}
