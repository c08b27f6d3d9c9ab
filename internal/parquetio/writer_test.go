package parquetio

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/tarn-table/tarn/internal/columns"
	"github.com/tarn-table/tarn/internal/failure"
)

func schemaOfOne(t arrow.DataType, nullable bool) *arrow.Schema {
	return arrow.NewSchema([]arrow.Field{{Name: "x", Type: t, Nullable: nullable}}, nil)
}

func TestUnstorableTypesAreRefused(t *testing.T) {
	for _, typ := range []arrow.DataType{
		arrow.BinaryTypes.LargeString, arrow.FixedWidthTypes.Timestamp_s, &arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: "Asia/Tokyo"},
		arrow.StructOf(), arrow.ListOf(arrow.Null), &arrow.Decimal128Type{Precision: 39}, &arrow.FixedSizeBinaryType{},
	} {
		var input *failure.Input
		if _, err := NewWriter(io.Discard, schemaOfOne(typ, true), WriterOptions{}); !errors.As(err, &input) || !strings.HasPrefix(input.Column, "x") {
			t.Errorf("%s gives %v", typ, err)
		}
	}
}

func TestBadColumnsAreRefused(t *testing.T) {
	integer, money := arrow.PrimitiveTypes.Int32, &arrow.Decimal128Type{Precision: 9}
	parse := func(typ arrow.DataType, text string) arrow.Array {
		column, _, err := array.FromJSON(memory.DefaultAllocator, typ, strings.NewReader(text))
		return must(column, err)
	}
	for _, c := range []struct {
		name   string
		typ    arrow.DataType
		column arrow.Array
		row    int64
	}{
		{"too few rows", integer, parse(integer, "[1, 2]"), 0},
		{"another type", arrow.PrimitiveTypes.Int64, parse(integer, "[1, 2, 3]"), 0},
		{"another element", arrow.ListOf(money), parse(arrow.ListOf(integer), "[[], [], []]"), 0},
		{"null", integer, parse(integer, "[1, null, 3]"), 2},
		{"null element", arrow.ListOfNonNullable(integer), parse(arrow.ListOf(integer), "[[1, 2], [], [3, null]]"), 3},
		{"wide decimal", money, numbers(money, 3, func(int) decimal128.Num { return decimal128.FromI64(1 << 40) }), 0},
	} {
		w := must(NewWriter(io.Discard, schemaOfOne(c.typ, false), WriterOptions{}))
		err := w.WriteRowGroup(t.Context(), 3, func(int, *columns.Scratch) ([]arrow.Array, error) { return []arrow.Array{nil, c.column}, nil })
		var input *failure.Input
		if !errors.As(err, &input) || input.Column != "x" || input.Row != c.row {
			t.Errorf("%s gives %v", c.name, err)
		}
		if _, closeErr := w.Close(nil); !errors.Is(closeErr, err) {
			t.Errorf("after %s, Close gives %v", c.name, closeErr)
		}
	}
}

var errDiskFull = errors.New("the disk is full")

// A faultyOutput fails its write number failAt, and only that one.
type faultyOutput struct{ writes, failAt int }

func (o *faultyOutput) Write(data []byte) (int, error) {
	if o.writes++; o.writes == o.failAt {
		return 0, errDiskFull
	}
	return len(data), nil
}

func TestWritesAreFewAndAnyFailureIsReported(t *testing.T) {
	for rows, most := range map[int]int{10: 1, 30_000: 8} {
		batch := waybills(rows)
		for failAt := 1; ; failAt++ {
			out := &faultyOutput{failAt: failAt}
			w := must(NewWriter(out, batch.Schema(), WriterOptions{Workers: 3}))
			groupErr := w.WriteRowGroup(t.Context(), rows, func(i int, _ *columns.Scratch) ([]arrow.Array, error) { return batch.Columns()[i : i+1], nil })
			_, err := w.Close(nil)
			if out.writes < failAt {
				if err != nil || out.writes > most {
					t.Errorf("%d rows took %d writes and gave %v", rows, out.writes, err)
				}
				break
			}
			if !errors.Is(err, errDiskFull) || out.writes > failAt {
				t.Fatalf("write %d of %d failed, giving %v and %v", failAt, out.writes, groupErr, err)
			}
		}
	}
}

func TestFooterKeepsMetadataAndForgetsEarlierFiles(t *testing.T) {
	must(writeWhole(varied()).open())
	var out bytes.Buffer
	schema, meta := schemaOfOne(arrow.PrimitiveTypes.Int64, false), map[string]string{"a": "世界", "empty": ""}
	w := must(NewWriter(&out, schema, WriterOptions{}))
	summary := must(w.Close(meta))
	file := &testFile{Summary: summary, data: out.Bytes()}
	f := must(file.open())
	must(writeWhole(varied()).open())
	if got := map[string]string{"a": f.Meta("a"), "empty": f.Meta("owner")}; !maps.Equal(got, meta) || !f.Schema().Equal(schema) || f.Rows() != 0 {
		t.Errorf("got %v and %d rows of %s", got, f.Rows(), f.Schema())
	}
	if _, err := w.Close(nil); !errors.Is(err, errClosed) {
		t.Errorf("a second Close gives %v", err)
	}
	if _, err := must(NewWriter(io.Discard, schema, WriterOptions{})).Close(map[string]string{"a": "\xff"}); err == nil {
		t.Error("metadata that is not UTF-8 was accepted")
	}
}
