package table

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarn-table/tarn/internal/columns"
	"github.com/tarn-table/tarn/internal/parallel"
)

const (
	// Below smallBatchRows, a write spends more on a batch's arrays than on its rows.
	smallBatchRows = 256
	// The arrays of so many batches stay in the processor's cache while they are joined.
	mostJoined = 256
)

// coalesced returns batches as input, with small neighbours of one schema joined.
func coalesced(batches []arrow.RecordBatch) array.RecordReader {
	var out []arrow.RecordBatch
	for len(batches) > 0 {
		n, rows := 0, int64(0)
		for ; n < min(len(batches), mostJoined); n++ {
			if batches[n].NumRows() >= smallBatchRows || !batches[n].Schema().Equal(batches[0].Schema()) {
				break
			}
			rows += batches[n].NumRows()
		}
		if n < 2 {
			n, out = 1, append(out, batches[0])
		} else if joined, err := join(batches[:n], rows); err == nil {
			out = append(out, joined)
		} else {
			out = append(out, batches[:n]...) // such as dictionaries, which only a write decodes
		}
		batches = batches[n:]
	}
	return Batches(out...)
}

func join(batches []arrow.RecordBatch, rows int64) (_ arrow.RecordBatch, err error) {
	defer parallel.Recover(&err) // a column that writes ignore has not been checked
	schema := batches[0].Schema()
	joined, pieces := make([]arrow.Array, schema.NumFields()), make([]arrow.Array, len(batches))
	for at := range joined {
		for i, batch := range batches {
			if pieces[i] = batch.Column(at); int64(pieces[i].Len()) > batch.NumRows() {
				pieces[i] = columns.Slice(pieces[i], 0, int(batch.NumRows()))
			}
		}
		if joined[at], err = columns.Concat(schema.Field(at).Type, pieces); err != nil {
			return nil, err
		}
	}
	return array.NewRecordBatch(schema, joined, rows), nil
}
