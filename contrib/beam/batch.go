package tarnbeam

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"reflect"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/zeebo/xxh3"

	"github.com/tarn-table/tarn/table"
)

// Batch is some rows, and the element of every collection of rows. Some thousands
// of rows, or a few megabytes, make a good one.
//
// A collection has no order, so this is the order in which a write applies its
// batches: by Sequence, then by Offset, then by a hash of Arrow, which means
// nothing but is the same on every run. The rows of one batch apply in order. The
// order decides only among rows of one key whose ordering values tie, or that
// have none: the last one wins.
type Batch struct {
	// Arrow is an Arrow IPC stream. It may be empty, to carry a window's watermark.
	Arrow    []byte
	Sequence int64
	// Source, if set, names where the rows came from, and Offset is that of the last
	// one. The commit stores each source's greatest offset, as a table.Progress. Both
	// are ignored if Arrow is empty.
	Source string
	Offset int64
}

// Beam's package register would spare a reflective call for each element. That is
// nothing beside a batch, and its generics take minutes to compile.
func init() {
	beam.RegisterCoder(reflect.TypeFor[Batch](), encodeBatch, decodeBatch)
	beam.RegisterCoder(reflect.TypeFor[table.Commit](), encodeCommit, decodeCommit)
}

// encodeBatch does not compress, because Beam also calls it just to measure elements.
func encodeBatch(b Batch) []byte {
	var data []byte
	for _, n := range []int64{b.Sequence, b.Offset, int64(len(b.Source))} {
		data = binary.BigEndian.AppendUint64(data, uint64(n))
	}
	return bytes.Join([][]byte{data, []byte(b.Source), b.Arrow}, nil)
}

const batchHeader = 3 * 8

func decodeBatch(data []byte) (Batch, error) {
	number := func(i int) uint64 { return binary.BigEndian.Uint64(data[8*i:]) }
	if len(data) < batchHeader || number(2) > uint64(len(data)-batchHeader) {
		return Batch{}, errors.New("an encoded batch is cut short")
	}
	end := batchHeader + number(2)
	return Batch{Arrow: data[end:], Sequence: int64(number(0)), Offset: int64(number(1)), Source: string(data[batchHeader:end])}, nil
}

func encodeCommit(c table.Commit) ([]byte, error) { return json.Marshal(c) }

func decodeCommit(data []byte) (c table.Commit, err error) {
	err = json.Unmarshal(data, &c)
	return c, err
}

// buffers spares NewBatch the copies that growing a buffer takes.
var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// NewBatch copies rows into a Batch.
func NewBatch(rows arrow.RecordBatch) (Batch, error) {
	out := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(out)
	out.Reset()
	w := ipc.NewWriter(out, ipc.WithSchema(rows.Schema()))
	if err := cmp.Or(w.Write(rows), w.Close()); err != nil {
		return Batch{}, err
	}
	return Batch{Arrow: bytes.Clone(out.Bytes())}, nil
}

// Rows returns a reader of the rows, which share the memory of Arrow.
func (b Batch) Rows() (array.RecordReader, error) {
	if len(b.Arrow) == 0 {
		return table.Batches(), nil
	}
	reader, err := ipc.NewReaderFromMessageReader(messagesOf(b.Arrow))
	if err != nil {
		return nil, &table.InputError{Reason: "a batch is not an Arrow IPC stream: " + err.Error()}
	}
	return reader, nil
}

func (b Batch) rank() (rank []byte) {
	for _, n := range []int64{b.Sequence, b.Offset} {
		rank = binary.BigEndian.AppendUint64(rank, uint64(n)^1<<63)
	}
	hash := xxh3.Hash128(b.Arrow).Bytes()
	return append(rank, hash[:]...)
}
