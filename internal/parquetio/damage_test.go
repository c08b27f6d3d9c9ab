package parquetio

import (
	"bytes"
	"context"
	"errors"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/parquet-go/parquet-go/format"

	"github.com/tarn-table/tarn/internal/columns/columnstest"
	"github.com/tarn-table/tarn/internal/failure"
	"github.com/tarn-table/tarn/internal/storage"
)

const variedRows = 40

// varied is small, yet has every encoding, both codecs, nulls and nesting.
func varied() arrow.RecordBatch {
	r, wide := columnstest.Rand(1), waybills(variedRows)
	entries := arrow.MapOfFields(field("key", 20, arrow.PrimitiveTypes.Int8, false), field("value", 21, arrow.FixedWidthTypes.Boolean, true))
	return batchOf(wide.Column(9), wide.Column(6), wide.Column(7), wide.Column(11),
		numbers(arrow.PrimitiveTypes.Float64, variedRows, func(row int) float64 { return float64(row % 3) }),
		columnstest.ArrayWithNulls(r, arrow.PrimitiveTypes.Int16, variedRows, 0.3),
		columnstest.ArrayWithNulls(r, entries, variedRows, 0.2))
}

func isCorrupt(err error) bool {
	var corrupt *failure.Corrupt
	return errors.As(err, &corrupt) && corrupt.File == testName
}

// checkDamaged wants the right values or a Corrupt error, and reports which it got.
func checkDamaged(t *testing.T, intact *File, file *testFile, want arrow.RecordBatch, ranges []Range) (noticed bool) {
	t.Helper()
	f, err := intact, error(nil)
	if f == nil {
		f, err = file.open()
	}
	var got []arrow.Array
	if err == nil {
		got, err = f.Read(t.Context(), file, allColumns(f), ranges)
	}
	if err != nil && !isCorrupt(err) {
		t.Fatalf("got %v, want a Corrupt error", err)
	}
	for i := range got {
		checkRows(t, got[i], want.Column(i), ranges)
	}
	return err != nil
}

func TestEveryFlippedBitIsNoticed(t *testing.T) {
	batch := varied()
	file := writeWhole(batch)
	intact := must(file.open())
	for bit := 8 * len(magic); bit < 8*len(file.data); bit++ {
		if int64(bit/8) == file.Size-file.FooterSize {
			intact = nil
		}
		file.data[bit/8] ^= 1 << (bit % 8)
		if !checkDamaged(t, intact, file, batch, []Range{{0, variedRows}}) {
			t.Errorf("bit %d of byte %d went unnoticed", bit%8, bit/8)
		}
		file.data[bit/8] ^= 1 << (bit % 8)
	}
}

func TestEveryCutIsNoticed(t *testing.T) {
	batch := varied()
	file := writeWhole(batch)
	intact := must(file.open())
	for len(file.data) > 0 {
		file.data = file.data[:len(file.data)-1]
		inPages := int64(len(file.data)) < file.Size-file.FooterSize
		all := []Range{{0, variedRows}}
		if !checkDamaged(t, nil, file, batch, all) || checkDamaged(t, intact, file, batch, all) != inPages {
			t.Fatalf("a cut to %d bytes was misjudged", len(file.data))
		}
	}
}

func TestImpossibleFooterSizesAreDamage(t *testing.T) {
	file := writeWhole(varied())
	for _, size := range []int64{-1, 0, file.FooterSize - 1, file.Size, 1 << 40} {
		if _, err := Open(t.Context(), file, testName, file.Size, size, file.FooterCRC); !isCorrupt(err) {
			t.Errorf("a footer of %d bytes gives %v", size, err)
		}
	}
}

type failingReader struct {
	storage.Reader
	err error
}

func (r failingReader) Read(context.Context, ...storage.Range) error { return r.err }

func TestOnlyAMissingFileTurnsIntoDamage(t *testing.T) {
	file := writeWhole(varied())
	for _, cause := range []error{storage.ErrNotFound, errors.New("access denied"), context.Canceled} {
		_, openErr := Open(t.Context(), failingReader{err: cause}, testName, file.Size, file.FooterSize, file.FooterCRC)
		_, readErr := must(file.open()).Read(t.Context(), failingReader{err: cause}, []int{0}, []Range{{0, 1}})
		for _, err := range []error{openErr, readErr} {
			if !errors.Is(err, cause) || isCorrupt(err) != errors.Is(cause, storage.ErrNotFound) {
				t.Errorf("%v gives %#v", cause, err)
			}
		}
	}
}

func FuzzDamagedFile(f *testing.F) {
	batch := varied()
	file := writeBatch(batch, 30, 30, 1)
	f.Add(uint16(5), []byte{0xFF, 0xFF}, uint8(0))
	f.Add(uint16(2000), []byte("PAR1"), uint8(20))
	f.Fuzz(func(t *testing.T, at uint16, patch []byte, from uint8) {
		damaged := &testFile{Summary: file.Summary, data: bytes.Clone(file.data)}
		copy(damaged.data[int(at)%len(file.data):], patch)
		checkDamaged(t, nil, damaged, batch, []Range{{int64(from % variedRows), variedRows}})
	})
}

// FuzzPageBody gets past the checksum, to show that the kernels stay in bounds.
func FuzzPageBody(f *testing.F) {
	file := writeWhole(varied())
	opened := must(file.open())
	pageOf := func(e extent) []byte { return slices.Grow(bytes.Clone(file.data[e.offset:e.end()]), slack) }
	for leaf, c := range opened.chunks {
		h := pageHeader{encoding: c.encoding}
		body := must(h.open(pageOf(c.data), c.codec, new([]byte)))
		f.Add(uint8(leaf), uint16(h.entries), body, leaf%2 == 0)
	}
	f.Fuzz(func(t *testing.T, leaf uint8, entries uint16, body []byte, sparse bool) {
		i := int(leaf) % len(opened.leaves)
		c, d := opened.chunks[i], decoder{}
		d.begin(opened.leaves[i], variedRows, 0)
		must(0, d.enterChunk(&c, pageOf(c.dictionary)))
		c.codec = format.Uncompressed
		h := pageHeader{encoding: c.encoding, raw: len(body), stored: len(body), crc: crc32.ChecksumIEEE(body), entries: int(entries)}
		w := pageSelection{selection: selection{to: variedRows}, rows: variedRows}
		if sparse {
			w.selection = selectPicks([]int32{1, 2, 9, 33})
		}
		if d.addPage(slices.Grow(append(h.append(nil), body...), slack), &w) != nil {
			return
		}
		if got := d.finish().Len(); !d.leaf.nested() && got != w.count() {
			t.Fatalf("got %d rows, want %d", got, w.count())
		}
	})
}

// FuzzFooter gets past the footer's checksum.
func FuzzFooter(f *testing.F) {
	file := writeBatch(varied(), 30, 30, 1)
	f.Add(uint16(0), []byte{0x19, 0xF2, 0xFF, 0xFF, 0xFF, 0xFF, 0x07})
	f.Add(uint16(file.FooterSize/2), []byte{0})
	f.Fuzz(func(t *testing.T, at uint16, patch []byte) {
		forged := &testFile{Summary: file.Summary, data: bytes.Clone(file.data)}
		tail := forged.data[file.Size-file.FooterSize:]
		copy(tail[int(at)%len(tail):], patch)
		forged.FooterCRC = crc32.ChecksumIEEE(tail)
		opened, err := forged.open()
		for i := 0; err == nil && i < opened.Schema().NumFields(); i++ {
			if _, err = opened.PageBounds(i); err == nil {
				_, err = opened.Read(t.Context(), forged, []int{i}, []Range{{0, opened.Rows()}})
			}
		}
		if err != nil && !isCorrupt(err) && !errors.Is(err, errTooLarge) {
			t.Fatal(err)
		}
	})
}
