package filegroup

import (
	"bytes"
	"encoding/base64"
	"errors"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	arrays "github.com/tarn-table/tarn/internal/columns"
	"github.com/tarn-table/tarn/internal/failure"
	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/internal/parquetio"
	"github.com/tarn-table/tarn/internal/schema"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
	"github.com/tarn-table/tarn/timeline"
)

// FuzzFooterEntries puts any bytes in the entries that Tarn adds to a Parquet
// footer, under a checksum that holds.
func FuzzFooterEntries(f *testing.F) {
	const name = "fuzzed.parquet"
	columns, err := schema.New(arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int16}}, nil), []string{"id"})
	if err != nil {
		f.Fatal(err)
	}
	layout := ops.NewLayout(&timeline.Config{Schema: columns, Key: []int{columns.ID(0)}})
	builder := array.NewInt16Builder(memory.DefaultAllocator)
	for id := range int16(parquetio.PageRows + 1) {
		builder.Append(id)
	}
	ids := builder.NewArray()
	var probes keys.List
	probes.Append([]byte{0x80, 1})

	dense := roaring.New()
	dense.AddRange(0, 100_000)
	for _, deleted := range []*roaring.Bitmap{roaring.New(), roaring.BitmapOf(1, 7, 1<<31), dense} {
		deleted.RunOptimize()
		packed, err := deleted.ToBytes()
		if err != nil {
			f.Fatal(err)
		}
		f.Add([]byte{2, 0x80, 0, 2, 0x90, 0}, packed, "null")
		f.Add([]byte{2, 0x80, 0, 0xff}, packed[:len(packed)-1], `"AQI="`)
	}
	f.Fuzz(func(t *testing.T, pageKeys, deleted []byte, spans string) {
		var data bytes.Buffer
		w, err := parquetio.NewWriter(&data, columns.Arrow(), parquetio.WriterOptions{})
		if err != nil {
			t.Fatal(err)
		}
		ctx, encode := t.Context(), base64.StdEncoding.EncodeToString
		err = w.WriteRowGroup(ctx, ids.Len(), func(int, *arrays.Scratch) ([]arrow.Array, error) { return []arrow.Array{ids}, nil })
		summary, closeErr := w.Close(map[string]string{pageKeysMeta: encode(pageKeys), deletedMeta: encode(deleted), spansMeta: spans})
		if err != nil || closeErr != nil {
			t.Fatal(err, closeErr)
		}
		store := storagetest.NewMemory()
		store.Set(name, data.Bytes())
		file := &timeline.File{Path: name, Size: summary.Size, Rows: summary.Rows, FooterSize: summary.FooterSize, FooterCRC: summary.FooterCRC}
		reader := NewFiles(store, 1<<20).NewReader(layout, layout.All, 1<<20)
		defer reader.Close()

		_, spansErr := reader.Spans(ctx, file)
		_, deletedErr := reader.Deleted(ctx, file)
		_, lookupErr := reader.Lookup(ctx, Slice{Group: &timeline.Group{Base: file}}, probes)
		for _, err := range []error{spansErr, deletedErr, lookupErr} {
			if corrupt, ok := errors.AsType[*failure.Corrupt](err); err != nil && (!ok || corrupt.File != name) {
				t.Error(err)
			}
		}
	})
}
