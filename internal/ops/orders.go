package ops

import (
	"bytes"
	"encoding/binary"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/internal/keys"
)

// Orders compares the values of one ordering column of many batches.
type Orders struct {
	sources []orderSource
	encoded [2][8]byte
}

// orderSource has numbers if the column is of signed 64-bit integers, as most
// are, and otherwise values, unless it is null throughout.
type orderSource struct {
	numbers []int64
	values  keys.List
	// nullable is the column, if it has nulls.
	nullable arrow.Array
}

// NewOrders reads column at of each source. Column -1 is null throughout.
func NewOrders(sources []*Batch, at int) (_ *Orders, err error) {
	o := &Orders{sources: make([]orderSource, len(sources))}
	for i, source := range sources {
		if at < 0 || source.Columns[at] == nil {
			continue
		}
		column := source.Columns[at]
		if id := column.DataType().ID(); id == arrow.INT64 || id == arrow.TIMESTAMP {
			o.sources[i].numbers = arrow.GetValues[int64](column.Data(), 1)
		} else if o.sources[i].values, err = keys.Values(column); err != nil {
			return nil, err
		}
		if column.NullN() > 0 {
			o.sources[i].nullable = column
		}
	}
	return o, nil
}

// At returns a row's value as keys.Values encodes it, valid until the next call.
// Null is nil, which is below every other.
func (o *Orders) At(p Pick) []byte { return o.encode(p, &o.encoded[0]) }

func (o *Orders) encode(p Pick, room *[8]byte) []byte {
	if p.Source < 0 {
		return nil
	}
	switch s := &o.sources[p.Source]; {
	case s.nullable != nil && s.nullable.IsNull(int(p.Row)):
	case s.numbers != nil:
		return binary.BigEndian.AppendUint64(room[:0], uint64(s.numbers[p.Row])^1<<63)
	case s.values.Data != nil:
		return s.values.At(int(p.Row))
	}
	return nil
}

// AtLeast reports whether one row's value is at least another's.
func (o *Orders) AtLeast(p, other Pick) bool {
	if p.Source >= 0 && other.Source >= 0 {
		if a, b := &o.sources[p.Source], &o.sources[other.Source]; a.numbers != nil && b.numbers != nil && a.nullable == nil && b.nullable == nil {
			return a.numbers[p.Row] >= b.numbers[other.Row]
		}
	}
	return bytes.Compare(o.At(p), o.encode(other, &o.encoded[1])) >= 0
}
