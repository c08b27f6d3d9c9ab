package mysql

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/tink-crypto/tink-go/v2/aead"
	"github.com/tink-crypto/tink-go/v2/keyset"
	"github.com/tink-crypto/tink-go/v2/tink"

	"github.com/tarn-table/tarn/contrib/mysql/internal/column"
)

// backlog holds the rows that readers have decoded and writers not yet committed.
//
// Readers wait for writers before it is full, but twice they cannot: inside a
// transaction, which must be whole before any of it is committed, and while a
// round waits for the binlog. Those rows go to disk. Sensitive columns are still
// in the clear here, so the files are encrypted with a key that is never stored.
type backlog struct {
	limit  int64
	dir    string
	memory atomic.Int64
	cipher tink.AEAD

	mu      sync.Mutex // guards current, and the size and users of every segment
	current *segment
}

const segmentBytes = 256 << 20

// segment is a temporary file that lasts as long as any rows in it.
type segment struct {
	file  *os.File
	size  int64
	users int
}

// heldRows is a batch in the backlog, either in memory or in a segment.
type heldRows struct {
	count, bytes int64
	rows         column.Rows
	segment      *segment
	offset, size int64
}

func newBacklog(limit int64, dir string) (*backlog, error) {
	handle, err := keyset.NewHandle(aead.AES256GCMKeyTemplate())
	if err != nil {
		return nil, err
	}
	cipher, err := aead.New(handle)
	return &backlog{limit: limit, dir: dir, cipher: cipher}, err
}

// crowded tells writers to commit without waiting for their interval.
func (b *backlog) crowded() bool { return b.memory.Load() > b.limit*2/5 }

// full tells readers to wait for writers.
func (b *backlog) full() bool { return b.memory.Load() > b.limit*4/5 }

// hold takes rows of some size. Those that must wait long leave most of the memory to others.
func (b *backlog) hold(rows column.Rows, size int64, long bool) (*heldRows, error) {
	h := &heldRows{count: rows.Batch.NumRows(), bytes: size}
	limit := b.limit
	if long {
		limit /= 4
	}
	if b.memory.Add(size) <= limit {
		h.rows = rows
		return h, nil
	}
	b.memory.Add(-size)
	if err := b.spill(h, rows); err != nil {
		return nil, fmt.Errorf("spilling changes to disk: %w", err)
	}
	return h, nil
}

func (b *backlog) spill(h *heldRows, rows column.Rows) error {
	plain := bytes.NewBuffer(binary.LittleEndian.AppendUint32(make([]byte, 0, h.bytes+4096), uint32(len(rows.Deletes))))
	if err := binary.Write(plain, binary.LittleEndian, rows.Deletes); err != nil {
		return err
	}
	writer := ipc.NewWriter(plain, ipc.WithSchema(rows.Batch.Schema()))
	if err := writer.Write(rows.Batch); err != nil {
		return err
	}
	sealed, err := b.cipher.Encrypt(plain.Bytes(), nil)
	if err != nil {
		return err
	}
	if err := b.allot(h, int64(len(sealed))); err != nil {
		return err
	}
	if _, err = h.segment.file.WriteAt(sealed, h.offset); err != nil {
		b.release(h)
	}
	return err
}

func (b *backlog) allot(h *heldRows, size int64) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.current == nil || b.current.size >= segmentBytes {
		file, err := os.CreateTemp(b.dir, "tarn-mysql-")
		if err != nil {
			return err
		}
		_ = os.Remove(file.Name()) // where an open file can lose its name, a kill leaves nothing
		b.current = &segment{file: file}
	}
	h.segment, h.offset, h.size = b.current, b.current.size, size
	b.current.size += size
	b.current.users++
	return nil
}

func (b *backlog) load(h *heldRows) (column.Rows, error) {
	if h.segment == nil {
		return h.rows, nil
	}
	sealed := make([]byte, h.size)
	if _, err := h.segment.file.ReadAt(sealed, h.offset); err != nil {
		return column.Rows{}, err
	}
	plain, err := b.cipher.Decrypt(sealed, nil)
	if err != nil {
		return column.Rows{}, stopf("changes that were spilled to disk are damaged; start the mirror again")
	}
	deletes, rest := make([]int32, binary.LittleEndian.Uint32(plain)), bytes.NewReader(plain[4:])
	if err := binary.Read(rest, binary.LittleEndian, deletes); err != nil {
		return column.Rows{}, err
	}
	reader, err := ipc.NewReader(rest)
	if err != nil {
		return column.Rows{}, err
	}
	batch, err := reader.Read()
	return column.Rows{Batch: batch, Deletes: deletes}, err
}

func (b *backlog) release(h *heldRows) {
	if h.segment == nil {
		b.memory.Add(-h.bytes)
		h.rows = column.Rows{}
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if h.segment.users--; h.segment.users == 0 {
		h.segment.file.Close()
		_ = os.Remove(h.segment.file.Name())
		if b.current == h.segment {
			b.current = nil
		}
	}
}

func (b *backlog) releaseSteps(steps []step) {
	for _, s := range steps {
		if s.rows != nil {
			b.release(s.rows)
		}
	}
}
