package tarnbeam

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"reflect"

	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// messages is an ipc.MessageReader for a stream in memory. Unlike Arrow's own, it
// neither copies a message nor allocates the size that a damaged one claims.
type messages struct{ rest []byte }

func messagesOf(stream []byte) *messages {
	if reflect.ValueOf(stream).Pointer()%8 != 0 {
		stream = bytes.Clone(stream) // arrays must be aligned
	}
	return &messages{stream}
}

func (*messages) Retain()  {}
func (*messages) Release() {}

func (m *messages) Message() (*ipc.Message, error) {
	if len(m.rest) == 0 {
		return nil, io.EOF
	}
	prefix := m.take(8)
	if prefix == nil || binary.LittleEndian.Uint32(prefix.Bytes()) != math.MaxUint32 {
		return nil, errMalformed
	}
	size := binary.LittleEndian.Uint32(prefix.Bytes()[4:])
	if size == 0 {
		return nil, io.EOF
	}
	if meta := m.take(int64(size)); meta != nil {
		if body := m.take(ipc.NewMessage(meta, meta).BodyLen()); body != nil {
			return ipc.NewMessage(meta, body), nil
		}
	}
	return nil, errMalformed
}

// take returns nil if there are not so many bytes.
func (m *messages) take(size int64) (taken *memory.Buffer) {
	if 0 <= size && size <= int64(len(m.rest)) {
		taken, m.rest = memory.NewBufferBytes(m.rest[:size:size]), m.rest[size:]
	}
	return taken
}

var errMalformed = errors.New("a message is malformed or cut short")
