package mysql

import (
	"iter"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/tarn-table/tarn/contrib/mysql/internal/column"
	"github.com/tarn-table/tarn/table"
)

type batch = arrow.RecordBatch

// projection turns a shard's rows into a table's input. It is safe for concurrent use.
type projection struct {
	shard    string
	merged   bool
	keys     *Keys
	bindings []binding
	names    []string // of the table's columns
}

func (e *edit) project(at place, bindings []binding) *projection {
	p := &projection{shard: at.String(), merged: e.merged, keys: e.mirror.options.Keys, bindings: bindings}
	fields := e.fields()
	for _, b := range bindings {
		p.names = append(p.names, fields[b.Field].Name)
	}
	return p
}

func (p *projection) apply(rows column.Rows) (batch, error) {
	var fields []arrow.Field
	var columns []arrow.Array
	add := func(name string, values arrow.Array) {
		fields, columns = append(fields, arrow.Field{Name: name, Type: values.DataType(), Nullable: true}), append(columns, values)
	}
	n := int(rows.Batch.NumRows())
	if p.merged {
		add(ShardColumn, repeated(p.shard, n))
	}
	for i, b := range p.bindings {
		values := rows.Batch.Column(i)
		if b.Key && values.NullN() > 0 {
			return nil, stopf("%s: the key column %s has a zero or impossible date, which would be a null key; correct the row, and %s",
				p.shard, b.Name, resyncAdvice)
		}
		if b.Seal != unsealed {
			sealed, err := p.keys.encryptColumn(values, b.Seal)
			if err != nil {
				return nil, err
			}
			values = sealed
		}
		add(p.names[i], values)
	}
	if len(rows.Deletes) > 0 {
		add(table.OpColumn, operations(rows.Deletes, n))
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, int64(n)), nil
}

func repeated(text string, n int) arrow.Array {
	return equalLengths([]byte(strings.Repeat(text, n)), len(text), n)
}

func operations(deletes []int32, n int) arrow.Array {
	const size = len("upsert")
	text := []byte(strings.Repeat("upsert", n))
	for _, row := range deletes {
		copy(text[int(row)*size:], "delete")
	}
	return equalLengths(text, size, n)
}

// equalLengths cuts text into n strings of one size.
func equalLengths(text []byte, size, n int) arrow.Array {
	offsets := make([]int32, n+1)
	for i := range offsets {
		offsets[i] = int32(i * size)
	}
	buffers := []*memory.Buffer{nil, memory.NewBufferBytes(arrow.GetBytes(offsets)), memory.NewBufferBytes(text)}
	return array.NewStringData(array.NewData(arrow.BinaryTypes.String, n, buffers, nil, 0, 0))
}

// upsert gives the table a sequence of batches, and returns the sequence's own error as it is.
func (e *edit) upsert(batches iter.Seq2[batch, error]) (failure error) {
	rows := array.ReaderFromIter(e.tx.Schema(), func(yield func(batch, error) bool) {
		for b, err := range batches {
			if failure = err; !yield(b, err) || err != nil {
				return
			}
		}
	})
	defer rows.Release()
	if err := e.tx.Upsert(e.ctx, rows, nil); failure == nil {
		return err
	}
	return failure
}
