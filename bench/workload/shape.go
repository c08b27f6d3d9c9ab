// Package workload generates the rows of the benchmarks, and says what a table
// must hold after any series of batches.
//
// Every cell is a pure function of a row's number and of the version that last
// wrote it. So nothing needs to be stored to check a table: a model of one
// version for each row gives the expected rows at any size.
package workload

import (
	"fmt"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// Keys is a way to turn a row's number into its key.
type Keys string

const (
	UUID        Keys = "uuid"         // random UUID text
	TimeOrdered Keys = "time-ordered" // UUID text that ascends, as version 7 does
	Ascending   Keys = "ascending"    // dense int64
	Gapped      Keys = "gapped"       // int64 that ascends with random gaps of 1 to 7
	Composite   Keys = "composite"    // one of 1,000 depots, and an int64
)

// Width is a choice of the columns after the key and the version.
type Width string

const (
	Waybill Width = "waybill" // 12 columns in all
	Narrow  Width = "narrow"  // one int32 below 16
	Wide    Width = "wide"    // 100 columns in all
)

// OrderBy names the ordering column of every shape.
const OrderBy = "version"

// Shape describes the columns of a table.
type Shape struct {
	Keys  Keys
	Width Width
	// Origins, if set, fixes each row's origin to one of so many (at most
	// 1,000), and partitions by it.
	Origins int
	// Span, if set, adds a column that numbers ranges of so many rows, and
	// partitions by it.
	Span int64
}

// Reference is the shape that most targets speak of.
var Reference = Shape{Keys: UUID, Width: Waybill}

// String returns a name that is fit for a file.
func (s Shape) String() string {
	name := fmt.Sprintf("%s-%s", s.Keys, s.Width)
	if s.Partition() != "" {
		name += fmt.Sprintf("-%s%d", s.Partition(), max(int64(s.Origins), s.Span))
	}
	return name
}

// Key returns the names of the key columns.
func (s Shape) Key() []string {
	if s.Keys == Composite {
		return []string{"depot", "id"}
	}
	return []string{"id"}
}

// Partition returns the name of the partition column, or "".
func (s Shape) Partition() string {
	switch {
	case s.Span > 0:
		return "span"
	case s.Origins > 0:
		return "origin"
	}
	return ""
}

// Schema returns the shape's columns.
func (s Shape) Schema() *arrow.Schema { return s.Rows(nil, 0).Schema() }

// Rows returns the numbered rows as the given version writes them.
func (s Shape) Rows(ids []int64, version uint16) arrow.RecordBatch {
	rows := cells{ids: ids, versions: slices.Repeat([]uint16{version}, len(ids))}
	return s.batch(rows, rows)
}

// Range returns the rows from first up to end as they are loaded, at version 0.
// Ten billion rows pass through it, so it allocates only what it returns.
func (s Shape) Range(first, end int64) arrow.RecordBatch {
	scratch := idBuffers.Get().(*[]int64)
	defer idBuffers.Put(scratch)
	ids := slices.Grow((*scratch)[:0], int(end-first))[:end-first]
	for i := range ids {
		ids[i] = first + int64(i)
	}
	*scratch = ids
	return s.batch(cells{ids: ids}, cells{ids: ids})
}

var idBuffers = sync.Pool{New: func() any { return new([]int64) }}

// patched lists the columns that a partial put carries besides the key.
var patched = []string{OrderBy, "state", "fee_cents"}

// batch draws the columns that a partial put carries from patch, and the others
// from full.
func (s Shape) batch(full, patch cells) arrow.RecordBatch {
	var fields []arrow.Field
	var columns []arrow.Array
	for place, column := range s.columns() {
		from := full
		if slices.Contains(patched, column.name) {
			from = patch
		}
		from.salt = saltOf(place)
		values := column.draw(from)
		columns = append(columns, values)
		fields = append(fields, arrow.Field{Name: column.name, Type: values.DataType(), Nullable: !slices.Contains(s.Key(), column.name)})
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, int64(len(full.ids)))
}

// Select returns the named columns of a batch.
func Select(batch arrow.RecordBatch, names ...string) arrow.RecordBatch {
	var fields []arrow.Field
	var columns []arrow.Array
	for i, field := range batch.Schema().Fields() {
		if slices.Contains(names, field.Name) {
			fields, columns = append(fields, field), append(columns, batch.Column(i))
		}
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, batch.NumRows())
}

// chunkRows is the size of the record batches of a long run of rows.
const chunkRows = 1 << 16

// Reader generates the rows from first up to end while they are read.
func (s Shape) Reader(first, end int64) array.RecordReader {
	return array.ReaderFromIter(s.Schema(), func(yield func(arrow.RecordBatch, error) bool) {
		for at := first; at < end && yield(s.Range(at, min(at+chunkRows, end)), nil); at += chunkRows {
		}
	})
}

// Chunks returns what Reader yields, all in memory.
func (s Shape) Chunks(first, end int64) (chunks []arrow.RecordBatch) {
	for at := first; at < end; at += chunkRows {
		chunks = append(chunks, s.Range(at, min(at+chunkRows, end)))
	}
	return chunks
}
