package parquetio

import (
	"bytes"
	"sync"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// A tailEncoder gathers small pieces of output, of which the footer is the last.
type tailEncoder struct {
	pending bytes.Buffer
	thrift  *thrift.Encoder
	columns []format.ColumnChunk
}

var tailEncoders = sync.Pool{New: func() any {
	t := new(tailEncoder)
	t.thrift = thrift.NewEncoder(new(thrift.CompactProtocol).NewWriter(&t.pending))
	return t
}}

// A tailDecoder decodes footers and page indexes into memory that it reuses.
type tailDecoder struct {
	reader  boundedReader
	thrift  *thrift.Decoder
	tail    []byte
	footer  format.FileMetaData
	offsets format.OffsetIndex
}

var tailDecoders = sync.Pool{New: func() any {
	d := new(tailDecoder)
	d.reader.BytesReader = new(thrift.CompactProtocol).NewReaderFromBytes(nil)
	d.thrift = thrift.NewDecoder(&d.reader)
	return d
}}

// decode may leave v pointing into data.
func (d *tailDecoder) decode(data []byte, v any) bool {
	d.reader.ResetBytes(data)
	d.reader.size = len(data)
	defer d.reader.ResetBytes(nil)
	return d.thrift.Decode(v) == nil
}

// A boundedReader refuses a list that is longer than the input, for which
// parquet-go would allocate without looking.
type boundedReader struct {
	thrift.BytesReader
	size int
}

func (r *boundedReader) ReadList() (thrift.List, error) {
	list, err := r.BytesReader.ReadList()
	if err == nil && int(list.Size) > r.size-r.BytesRead() {
		return thrift.List{}, errFooter
	}
	return list, err
}
