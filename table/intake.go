package table

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarn-table/tarn/internal/columns"
	"github.com/tarn-table/tarn/internal/filter"
	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/internal/schema"
)

// Names of columns that say something about a row, and are not part of it.
const (
	// OpColumn holds "upsert" or "delete", in input and in changes.
	OpColumn = "_op"
	// AbsentPrefix, before a column's name, names a bool column of the input that
	// is true where the row lacks that column.
	AbsentPrefix = "_absent."
	// BeforeColumn holds the earlier row in changes. Input may have it, to no effect.
	BeforeColumn = "_before"
)

const (
	maxKeyBytes = 16 << 10
	maxRowBytes = 64 << 20
	// Input is cut into pieces, so that one huge batch can be spilled bit by bit.
	pieceRows  = 128 << 10
	pieceBytes = 8 << 20
)

// intake turns one call's input into checked operations.
type intake struct {
	opts     WriteOptions
	deleting bool
	layout   *ops.Layout
	// evolved is told of each input schema that may add columns, and of the layout after it.
	evolved   func(input *arrow.Schema, l *ops.Layout)
	watermark time.Time
	// within, if set, is the partitions that the rows must lie in.
	within *filter.Bound

	plan                intakePlan
	puts, deletes, late int64
}

// intakePlan says, for one input schema, where each of the table's columns is.
// Lacking ones are -1.
type intakePlan struct {
	input          *arrow.Schema
	values, absent []int
	op             int
}

// read passes on the operations of every batch, each with the batch whose
// memory it may share.
func (in *intake) read(ctx context.Context, rows array.RecordReader, take func(*ops.Batch, arrow.RecordBatch) error) error {
	if rows == nil {
		return inputf("", "the input is nil")
	}
	if guided, ok := rows.(guidedReader); ok {
		guided.guide(in.layout.Schema.Arrow(), in.opts.Reject)
	}
	var passed int64
	for rows.Next() {
		batch := rows.RecordBatch()
		if guided, ok := rows.(guidedReader); ok {
			passed = guided.passed()
		}
		if err := in.readBatch(ctx, batch, passed, take); err != nil {
			return err
		}
		passed += batch.NumRows()
	}
	if err := rows.Err(); err != nil {
		return err
	}
	if s := rows.Schema(); in.plan.input == nil && s != nil && s.NumFields() > 0 {
		return in.prepare(s)
	}
	return nil
}

func (in *intake) readBatch(ctx context.Context, batch arrow.RecordBatch, passed int64, take func(*ops.Batch, arrow.RecordBatch) error) error {
	if err := in.prepare(batch.Schema()); err != nil {
		return err
	}
	rows, size := int(batch.NumRows()), int64(1)
	for _, column := range batch.Columns() {
		size += decodedSize(column)
	}
	most := int(min(pieceRows, int64(rows)*pieceBytes/size+1))
	// Each bad row wastes a try, so the next try is only as long as the last clean stretch suggests.
	step, suspect := most, -1
	for from := 0; from < rows; {
		if err := ctx.Err(); err != nil {
			return err
		}
		to := min(from+step, rows)
		if suspect >= from {
			to = min(to, max(suspect, from+1))
		}
		b, err := in.conform(batch, from, to)
		bad, ok := errors.AsType[*InputError](err)
		switch {
		case err == nil:
			in.count(b)
			err, step = take(b, batch), min(max(step, 2*b.Len), most)
		case !ok || bad.Row == 0:
		case in.opts.Reject == nil:
			bad.Row += passed + int64(from)
			return bad
		case to-from > 1:
			// Another column may fault an earlier row, so those come first, and then this one alone.
			suspect, step = min(from+int(bad.Row), to)-1, min(2*int(bad.Row), most)
			continue
		default:
			bad.Row += passed + int64(from)
			err = in.opts.Reject(Rejected{batch, from, bad})
		}
		if from = to; err != nil {
			return err
		}
	}
	return nil
}

// decodedSize estimates a column's size once the values that it shares are copied.
func decodedSize(column arrow.Array) (size int64) {
	var values arrow.Array
	switch column := column.(type) {
	case *array.Dictionary:
		values = column.Dictionary()
	case *array.RunEndEncoded:
		values = column.Values()
	case array.ViewLike:
		for row := range column.Len() {
			size += int64(column.ValueHeader(row).Len()) + 4
		}
		return size
	default:
		return columns.Size(column)
	}
	return decodedSize(values) / int64(max(values.Len(), 1)) * int64(column.Len())
}

// prepare matches an input schema to the table's.
func (in *intake) prepare(input *arrow.Schema) error {
	if in.plan.input == input {
		return nil
	}
	if in.opts.Evolve && !in.deleting {
		grown, err := evolve(in.layout.Config, input)
		if err != nil {
			return err
		}
		if grown != in.layout.Config {
			in.layout = ops.NewLayout(grown)
		}
		in.evolved(input, in.layout)
	}
	l := in.layout
	plan := intakePlan{input: input, values: slices.Repeat([]int{-1}, len(l.All)), absent: slices.Repeat([]int{-1}, len(l.All)), op: -1}
	for i, f := range input.Fields() {
		name, marks := strings.CutPrefix(f.Name, AbsentPrefix)
		at := l.Schema.Index(name)
		switch {
		case len(input.FieldIndices(f.Name)) > 1:
			return inputf(f.Name, "the input has two columns of this name")
		case f.Name == OpColumn:
			plan.op = i
		case f.Name == BeforeColumn, at < 0 && in.opts.Evolve && (marks || f.Type.ID() == arrow.NULL):
		case at < 0:
			return inputf(f.Name, "the table has no such column")
		case in.deleting && at != l.Order() && !slices.Contains(l.Identity, at):
		case marks:
			plan.absent[at] = i
		default:
			if err := schema.Check(f.Type, l.Schema.Field(at)); err != nil {
				return err
			}
			plan.values[at] = i
		}
	}
	for _, at := range l.Identity {
		if plan.values[at] < 0 {
			return inputf(l.Schema.Field(at).Name, "the input lacks this column, which is part of the key")
		}
	}
	in.plan = plan
	return nil
}

func rowError(l *ops.Layout, at, row int, reason string) error {
	return &InputError{Column: l.Schema.Field(at).Name, Row: int64(row) + 1, Reason: reason}
}

// conform converts and checks some rows. Its errors count rows from the first.
func (in *intake) conform(batch arrow.RecordBatch, from, to int) (b *ops.Batch, err error) {
	l := in.layout
	convert := func(i int, as arrow.Field) (arrow.Array, error) {
		column := batch.Column(i)
		if to-from < column.Len() {
			column = columns.Slice(column, from, to)
		}
		return schema.Convert(column, as)
	}
	b = ops.NewBatch(l, to-from, nil)
	absent := map[int]*array.Boolean{}
	for at, i := range in.plan.values {
		if i < 0 {
			continue
		}
		if b.Columns[at], err = convert(i, l.Schema.Field(at)); err != nil {
			return nil, err
		}
		if i = in.plan.absent[at]; i >= 0 {
			marks, err := convert(i, arrow.Field{Name: batch.ColumnName(i), Type: arrow.FixedWidthTypes.Boolean, Nullable: true})
			if err != nil {
				return nil, err
			}
			absent[at] = marks.(*array.Boolean)
		}
	}
	var verbs *array.String
	if in.plan.op >= 0 {
		column, err := convert(in.plan.op, arrow.Field{Name: OpColumn, Type: arrow.BinaryTypes.String, Nullable: true})
		if err != nil {
			return nil, err
		}
		verbs = column.(*array.String)
	}
	if err := in.setHeaders(b, verbs, absent); err != nil {
		return nil, err
	}
	if err := checkRows(b, absent); err != nil {
		return nil, err
	}
	if in.within != nil {
		return b, checkWithin(b, in.within)
	}
	return b, nil
}

// setHeaders gives each row its kind and its set of columns.
func (in *intake) setHeaders(b *ops.Batch, verbs *array.String, absent map[int]*array.Boolean) error {
	l := b.Layout
	var carried ops.Mask
	for _, at := range ops.Present(l, []*ops.Batch{b}) {
		carried = carried.With(l.Schema.ID(at))
	}
	var flags byte
	if in.opts.Replace {
		flags = ops.Replace
	}
	put := append(ops.Op{byte(ops.Put) | flags}, carried...)
	if verbs == nil && len(absent) == 0 && !in.deleting {
		b.Uniform = put
		return nil
	}
	width := len(put)
	b.Ops = keys.List{Data: slices.Repeat(put, b.Len), Width: width}
	for _, at := range l.All {
		marks, id := absent[at], l.Schema.ID(at)
		for row := 0; marks != nil && row < b.Len; row++ {
			if marks.IsValid(row) && marks.Value(row) {
				if b.Columns[at].IsValid(row) {
					return rowError(l, at, row, "the row is marked as lacking this column, and yet has a value")
				}
				b.Ops.Data[row*width+1+id/8] &^= 1 << (id % 8)
			}
		}
	}
	var order arrow.Array
	if l.Order() >= 0 {
		order = b.Columns[l.Order()]
	}
	for row := range b.Len {
		deletes := in.deleting
		if verbs != nil && verbs.IsValid(row) {
			verb := verbs.Value(row)
			if deletes = verb == "delete"; !deletes && (in.deleting || verb != "upsert") {
				return &InputError{Column: OpColumn, Row: int64(row) + 1, Reason: `must be "delete" or, in an upsert, "upsert"`}
			}
		}
		if deletes {
			header := b.Ops.Data[row*width : (row+1)*width]
			if clear(header); order == nil || order.IsNull(row) {
				header[0] = byte(ops.Erase)
			} else {
				header[0] = byte(ops.Delete) | flags
			}
		}
	}
	return nil
}

// checkRows holds converted rows to the rules on keys, ordering and size, and
// encodes their keys.
func checkRows(b *ops.Batch, absent map[int]*array.Boolean) error {
	l := b.Layout
	for _, at := range l.Identity {
		inKey, marks := slices.Contains(l.Key, at), absent[at]
		for row := 0; b.Columns[at].NullN() > 0 && row < b.Len; row++ {
			if b.Columns[at].IsNull(row) && (inKey || marks != nil && marks.Value(row)) {
				return rowError(l, at, row, "a key cannot be null or lacking")
			}
		}
	}
	for group, g := range l.Groups {
		if g.Order >= 0 {
			if err := checkOrder(b, group); err != nil {
				return err
			}
		}
	}
	if b.Size() > maxRowBytes {
		for row := range b.Len {
			if b.Slice(row, row+1).Size() > maxRowBytes {
				return &InputError{Row: int64(row) + 1, Reason: "a row is at most 64 MiB"}
			}
		}
	}
	if err := b.EncodeKeys(); err != nil {
		return err
	}
	for row := 0; b.Keys.Size() > maxKeyBytes && row < b.Len; row++ {
		if len(b.Keys.At(row)) > maxKeyBytes {
			return rowError(l, l.Key[0], row, "a key is at most 16 KiB")
		}
		if b.Keys.Width > 0 {
			break
		}
	}
	return nil
}

func checkOrder(b *ops.Batch, group int) error {
	l := b.Layout
	at := l.Groups[group].Order
	column := b.Columns[at]
	isNaN := func(int) bool { return false }
	switch floats := column.(type) {
	case *array.Float32:
		isNaN = func(row int) bool { return math.IsNaN(float64(floats.Value(row))) }
	case *array.Float64:
		isNaN = func(row int) bool { return math.IsNaN(floats.Value(row)) }
	default:
		if column != nil && column.NullN() == 0 || b.Uniform != nil && !l.Carries(b.Uniform, group) {
			return nil
		}
	}
	for row := range b.Len {
		op := b.Op(row)
		if column != nil && column.IsValid(row) {
			if isNaN(row) {
				return rowError(l, at, row, "an ordering value cannot be NaN")
			}
			// A row that replaces may lack a group that the original never had.
		} else if op.Kind() == ops.Put && l.Carries(op, group) && (!op.Is(ops.Replace) || !l.Grouped()) {
			return rowError(l, at, row, "a put needs this ordering value, and it is null or lacking")
		}
	}
	return nil
}

// count adds accepted rows to the commit's figures.
func (in *intake) count(b *ops.Batch) {
	puts := b.Len
	for row := 0; b.Uniform == nil && row < b.Len; row++ {
		if b.Op(row).Kind() != ops.Put {
			puts--
		}
	}
	in.puts, in.deletes = in.puts+int64(puts), in.deletes+int64(b.Len-puts)
	at := b.Layout.Schema.IndexOfID(b.Layout.Config.EventTime)
	if at < 0 || b.Columns[at] == nil || in.watermark.IsZero() {
		return
	}
	// A watermark finer than the column, or beyond its range, still compares exactly.
	behind, err := filter.Bind(filter.Lt(b.Layout.Schema.Field(at).Name, in.watermark), b.Layout.Schema)
	if err == nil {
		late, _ := behind.Match(b.Columns, b.Len)
		in.late += int64(len(late))
	}
}
