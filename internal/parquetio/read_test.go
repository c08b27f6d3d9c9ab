package parquetio

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/internal/parallel"
)

func TestOnlyNeededPagesAreFetchedInOneCall(t *testing.T) {
	const group = 3*PageRows + 10
	file := writeBatch(waybills(2*group), group, group, 1)
	f := must(file.open())
	if file.reads != 1 || f.MemorySize() < file.FooterSize {
		t.Errorf("Open took %d reads, and estimates %d bytes", file.reads, f.MemorySize())
	}
	if want := []int64{0, PageRows, 2 * PageRows, 3 * PageRows, group, group + PageRows}; !slices.Equal(f.PageStarts()[:6], want) {
		t.Errorf("pages start at %v", f.PageStarts())
	}
	const plain, coded = 0, 4
	ids, cities := must(f.storedPages(plain)), must(f.storedPages(coded))
	join := func(first, last extent) extent { return extent{first.offset, last.end() - first.offset} }
	for _, c := range []struct {
		column int
		ranges []Range
		want   []extent
	}{
		{plain, []Range{{5, 6}, {9, 10}, {PageRows, PageRows}}, []extent{ids[0].extent}},
		{plain, []Range{{5, 6}, {PageRows, 2 * PageRows}}, []extent{join(ids[0].extent, ids[1].extent)}},
		{plain, []Range{{5, 6}, {group - 1, group + 1}}, []extent{ids[0].extent, ids[3].extent, ids[4].extent}},
		{coded, []Range{{0, 1}}, []extent{join(f.chunk(0, coded).dictionary, cities[0].extent)}},
		{coded, []Range{{2*group - 1, 2 * group}}, []extent{f.chunk(1, coded).dictionary, cities[7].extent}},
	} {
		file.reads, file.expected = 0, nil
		columns := []int{c.column}
		f.Prefetch(t.Context(), file, columns, c.ranges)
		must(f.Read(t.Context(), file, columns, c.ranges))
		if file.reads != 1 || !slices.Equal(file.fetched, c.want) || !slices.Equal(file.expected, c.want) {
			t.Errorf("%v: %d reads of %v after announcing %v, want %v", c.ranges, file.reads, file.fetched, file.expected, c.want)
		}
	}
}

func TestColumnsComeInTheOrderAskedFor(t *testing.T) {
	batch := varied()
	file, columns, ranges := writeWhole(batch), []int{6, 1, 6, 0}, []Range{{3, 30}}
	for i, got := range must(must(file.open()).Read(t.Context(), file, columns, ranges)) {
		checkRows(t, got, batch.Column(columns[i]), ranges)
	}
}

func TestBadRequestsAreNotDamage(t *testing.T) {
	file := writeWhole(varied())
	f := must(file.open())
	for _, c := range []struct {
		column int
		ranges []Range
	}{
		{-1, nil}, {7, nil}, {0, []Range{{-1, 1}}}, {0, []Range{{2, 1}}}, {0, []Range{{0, variedRows + 1}}}, {0, []Range{{0, 5}, {4, 6}}},
	} {
		if _, err := f.Read(t.Context(), file, []int{c.column}, c.ranges); err == nil || isCorrupt(err) {
			t.Errorf("%v gives %v", c, err)
		}
	}
}

func TestStringsPast2GiBAreRefused(t *testing.T) {
	file := writeBatch(waybills(4), 2, 2, 1)
	f := must(file.open())
	for i := range must(f.storedPages(0)) {
		f.indexes[0].pages[i].stringBytes = 1 << 30
	}
	if _, err := f.Read(t.Context(), file, []int{0}, []Range{{0, 4}}); !errors.Is(err, errTooLarge) || isCorrupt(err) {
		t.Errorf("whole pages give %v", err)
	}
	if err := appendStrings(new(values), nil, []span{{0, 1 << 30}}, []int32{0, 0}, false); !errors.Is(err, errTooLarge) {
		t.Errorf("picked strings give %v", err)
	}
}

func TestGoroutinesShareAFileAndKeepTheirResults(t *testing.T) {
	const readers, each = 8, 1100
	batch := waybills(readers * each)
	file := writeWhole(batch)
	f, results := must(file.open()), make([][]arrow.Array, readers)
	rangesOf := func(i int) []Range { return []Range{{int64(i) * each, int64(i+1) * each}} }
	must(0, parallel.Each(t.Context(), readers/2, readers, func(ctx context.Context, i int) (err error) {
		must(f.PageBounds(i % 2))
		results[i], err = f.Read(ctx, &testFile{data: file.data}, allColumns(f), rangesOf(i))
		return err
	}))
	for i, result := range results {
		for column, got := range result {
			checkRows(t, got, batch.Column(column), rangesOf(i))
		}
	}
}
