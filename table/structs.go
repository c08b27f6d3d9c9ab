package table

import (
	"context"
	"errors"
	"iter"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarn-table/tarn/internal/structs"
)

// Opt is a value that is absent, null or set; the zero value is absent. In a
// put, an absent field keeps the stored value and a null one clears it. Its
// methods are Get() (T, bool), IsAbsent and IsNull, and it reads and writes JSON.
type Opt[T any] = structs.Opt[T]

// Set returns an Opt that holds v.
func Set[T any](v T) Opt[T] { return structs.Set(v) }

// Null returns an Opt that is null.
func Null[T any]() Opt[T] { return structs.Null[T]() }

// SchemaOf returns the columns of a table whose rows are the struct T. A field's
// column has the name in its tag, as in `tarn:"id"`, or else its own in
// snake_case; `tarn:"-"` leaves it out.
func SchemaOf[T any]() (*arrow.Schema, error) { return structs.Schema[T]() }

// guidedReader is input that is converted better once the table is known.
type guidedReader interface {
	guide(table *arrow.Schema, reject func(Rejected) error)
	// passed counts the rows before the current batch.
	passed() int64
}

var noColumns = arrow.NewSchema(nil, nil)

// batchReader is a RecordReader over a function.
type batchReader struct {
	schema  *arrow.Schema
	next    func() (arrow.RecordBatch, error)
	current arrow.RecordBatch
	err     error
}

func (*batchReader) Retain()                          {}
func (*batchReader) Release()                         {}
func (r *batchReader) Schema() *arrow.Schema          { return r.schema }
func (r *batchReader) RecordBatch() arrow.RecordBatch { return r.current }
func (r *batchReader) Record() arrow.RecordBatch      { return r.current }
func (r *batchReader) Err() error                     { return r.err }

func (r *batchReader) Next() bool {
	if r.err == nil {
		r.current, r.err = r.next()
	}
	return r.err == nil && r.current != nil
}

// Batches returns batches as input for a write. They may differ in their
// columns. The reader needs no Release, and can be read once.
func Batches(batches ...arrow.RecordBatch) array.RecordReader {
	r := &batchReader{schema: noColumns}
	if len(batches) > 0 && batches[0] != nil {
		r.schema = batches[0].Schema()
	}
	r.next = func() (batch arrow.RecordBatch, err error) {
		if len(batches) > 0 {
			if batch, batches = batches[0], batches[1:]; batch == nil {
				err = inputf("", "a batch is nil")
			}
		}
		return batch, err
	}
	return r
}

type structReader[T any] struct {
	batchReader
	rows   []T
	table  *arrow.Schema
	reject func(Rejected) error
	// The current batch is the rows from start up to end.
	start, end int
	// size is the next batch's. It follows the distance between bad rows, since each
	// wastes a try. bad is the next such row, if it is known.
	size int
	bad  *InputError
}

const structBatchRows = 32 << 10

// Structs returns structs as input for a write. Each field is a column, as for
// SchemaOf; use Opt for one that some rows lack. The reader needs no Release,
// and can be read once.
func Structs[T any](rows []T) array.RecordReader {
	r := &structReader[T]{rows: rows, size: structBatchRows}
	r.next = r.encode
	r.schema = noColumns
	if natural, err := structs.Schema[T](); err == nil {
		r.schema = natural
	}
	return r
}

func (r *structReader[T]) guide(table *arrow.Schema, reject func(Rejected) error) {
	r.table, r.reject, r.schema = table, reject, noColumns
}

func (r *structReader[T]) passed() int64 { return int64(r.start) }

func (r *structReader[T]) encode() (arrow.RecordBatch, error) {
	for r.start = r.end; r.start < len(r.rows); {
		if r.bad != nil && int(r.bad.Row)-1 == r.start {
			if err := r.reject(Rejected{Index: r.start, Err: r.bad}); err != nil {
				return nil, err
			}
			r.start, r.bad = r.start+1, nil
			continue
		}
		if r.end = min(r.start+r.size, len(r.rows)); r.bad != nil {
			r.end = int(r.bad.Row) - 1 // pass on the good rows before it first
		}
		batch, err := structs.Encode(r.rows[r.start:r.end], r.table)
		bad, ok := errors.AsType[*InputError](err)
		if !ok || bad.Row == 0 {
			r.size = min(2*(r.end-r.start), structBatchRows)
			return batch, err
		}
		if bad.Row += int64(r.start); r.reject == nil {
			return nil, bad
		}
		r.bad, r.size = bad, min(2*(int(bad.Row)-r.start), structBatchRows)
	}
	r.end = r.start
	return nil, nil
}

// Get returns the row with a key, given in the order of Snapshot.KeyColumns. It
// reads only the columns that T has.
func Get[T any](ctx context.Context, s *Snapshot, key ...any) (row T, found bool, err error) {
	keys, err := s.Key(key...)
	if err != nil {
		return row, false, err
	}
	names, err := structs.Columns[T](s.Schema())
	if err != nil {
		return row, false, err
	}
	batch, _, err := s.Get(ctx, keys, &GetOptions{Columns: names})
	if err != nil || batch.NumRows() == 0 {
		return row, false, err
	}
	rows, err := structs.Decode[T](batch)
	if err != nil {
		return row, false, err
	}
	return rows[0], true, nil
}

// Scan yields the rows of a snapshot as structs. By default it reads only the
// columns that T has.
func Scan[T any](ctx context.Context, s *Snapshot, opts *ScanOptions) iter.Seq2[T, error] {
	return decoded(func() (rows *Rows, err error) {
		o := orZero(opts)
		if o.Columns == nil {
			if o.Columns, err = structs.Columns[T](s.Schema()); err != nil {
				return nil, err
			}
		}
		return s.Scan(ctx, &o)
	}, structs.Decode[T])
}

// Change is what happened to one key.
type Change[T any] struct {
	// Deleted says that the row is gone. Row then has only its key.
	Deleted bool
	Row     T
	// Before is the earlier row, if ChangeOptions.Before is set and there was one.
	Before *T
}

// Changes yields the changes up to a snapshot as structs.
func Changes[T any](ctx context.Context, s *Snapshot, opts *ChangeOptions) iter.Seq2[Change[T], error] {
	o := orZero(opts)
	return decoded(func() (rows *Rows, err error) {
		if o.Columns == nil {
			if o.Columns, err = structs.Columns[T](s.Schema()); err != nil {
				return nil, err
			}
		}
		return s.Changes(ctx, &o)
	}, func(batch arrow.RecordBatch) ([]Change[T], error) {
		rows, err := structs.Decode[T](batch)
		changes := make([]Change[T], len(rows))
		for i, row := range rows {
			changes[i] = Change[T]{Deleted: batch.Column(0).(*array.String).Value(i) == "delete", Row: row}
		}
		if err != nil || !o.Before {
			return changes, err
		}
		before := batch.Column(int(batch.NumCols()) - 1).(*array.Struct)
		earlier, err := structs.Decode[T](array.RecordFromStructArray(before, nil))
		for i := range earlier {
			if before.IsValid(i) {
				changes[i].Before = &earlier[i]
			}
		}
		return changes, err
	})
}

func decoded[T any](open func() (*Rows, error), decode func(arrow.RecordBatch) ([]T, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var none T
		rows, err := open()
		if err != nil {
			yield(none, err)
			return
		}
		for batch, err := range rows.All() {
			var values []T
			if err == nil {
				values, err = decode(batch)
			}
			if err != nil {
				yield(none, err)
				return
			}
			for _, value := range values {
				if !yield(value, nil) {
					return
				}
			}
		}
	}
}
