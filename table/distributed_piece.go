package table

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"os"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/internal/schema"
)

// SplitOptions configures one call of [Table.SplitWrite].
type SplitOptions struct {
	// Rank orders these rows among those of other calls: lower bytes apply first,
	// so on a tie the highest rank wins. Within a call, rows apply in order. Calls
	// with equal ranks apply in no defined order.
	Rank []byte
	// Reject is as in WriteOptions.
	Reject func(Rejected) error
}

// pieceHeader begins a piece. A piece is a checksum of the rest, the length of
// the header, the header as JSON, and an Arrow IPC stream of one batch.
type pieceHeader struct {
	Nonce uint64 `json:"nonce"`
	Task  int    `json:"task"`
	Rank  []byte `json:"rank,omitempty"`
	// Part counts the batches of a call.
	Part int `json:"part"`
	// Columns holds the positions of the columns. Without Uniform, one more column
	// holds the rows' headers.
	Columns []int  `json:"columns"`
	Uniform ops.Op `json:"uniform,omitempty"`
	// Counts is set in one piece of each part.
	Counts rowCounts `json:"counts,omitzero"`
}

type rowCounts struct {
	Puts    int64 `json:"puts,omitempty"`
	Deletes int64 `json:"deletes,omitempty"`
	Late    int64 `json:"late,omitempty"`
}

func (c *rowCounts) add(other rowCounts) {
	c.Puts, c.Deletes, c.Late = c.Puts+other.Puts, c.Deletes+other.Deletes, c.Late+other.Late
}

// SplitWrite checks rows and passes emit pieces of them, each for one task. A
// piece is Arrow IPC behind a short header, and emit may keep it.
func (t *Table) SplitWrite(ctx context.Context, plan *WritePlan, rows array.RecordReader, opts *SplitOptions, emit func(task int, piece []byte) error) error {
	o := orZero(opts)
	return t.do(ctx, "split", func(ctx context.Context) error {
		b, err := t.bind(ctx, plan)
		if err != nil {
			return err
		}
		in := b.Input.intake(b.layout, o.Reject)
		in.watermark, _ = watermark(b.begun)
		in.evolved = func(*arrow.Schema, *ops.Layout) {}
		header := pieceHeader{Nonce: b.Nonce, Rank: o.Rank}
		return in.read(ctx, rows, func(batch *ops.Batch, _ arrow.RecordBatch) error {
			if batch.Layout != b.layout {
				return inputf("", "the input adds columns that the plan's sample did not have")
			}
			header.Part, header.Counts = header.Part+1, rowCounts{in.puts, in.deletes, in.late}
			in.puts, in.deletes, in.late = 0, 0, 0
			return b.split(batch, header, emit)
		})
	})
}

func (b *boundPlan) split(batch *ops.Batch, header pieceHeader, emit func(int, []byte) error) error {
	sorted, err := collapsed(batch)
	if err != nil {
		return err
	}
	tasks, err := b.tasksOf(batch)
	if err != nil {
		return err
	}
	picks := make([][]ops.Pick, b.Tasks)
	for _, pick := range sorted.Picks {
		picks[tasks[pick.Row]] = append(picks[tasks[pick.Row]], pick)
	}
	header.Columns = ops.Present(b.layout, sorted.Sources)
	for header.Task = range picks {
		if len(picks[header.Task]) == 0 {
			continue
		}
		rows, err := (&ops.Selection{Layout: b.layout, Sources: sorted.Sources, Picks: picks[header.Task]}).Batch(header.Columns)
		if err != nil {
			return err
		}
		piece, err := encodePiece(header, rows)
		if err == nil {
			err = emit(header.Task, piece)
		}
		if err != nil {
			return err
		}
		header.Counts = rowCounts{}
	}
	return nil
}

func encodePiece(header pieceHeader, b *ops.Batch) ([]byte, error) {
	var fields []arrow.Field
	var columns []arrow.Array
	for _, at := range header.Columns {
		fields, columns = append(fields, b.Layout.Schema.Field(at)), append(columns, b.Columns[at])
	}
	if header.Uniform = b.Uniform; b.Uniform == nil {
		fields, columns = append(fields, arrow.Field{Name: OpColumn, Type: arrow.BinaryTypes.Binary}), append(columns, b.OpColumn())
	}
	text, err := json.Marshal(header)
	if err != nil {
		return nil, err
	}
	out := bytes.NewBuffer(make([]byte, 8, int(b.Size())+2*b.Ops.Size()+len(text)+512*(len(fields)+1)))
	out.Write(text)
	batch := array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, int64(b.Len))
	w := ipc.NewWriter(out, ipc.WithSchema(batch.Schema()))
	if err := cmp.Or(w.Write(batch), w.Close()); err != nil {
		return nil, err
	}
	piece := out.Bytes()
	binary.BigEndian.PutUint32(piece[4:], uint32(len(text)))
	binary.BigEndian.PutUint32(piece, crc32.ChecksumIEEE(piece[4:]))
	return piece, nil
}

func openPiece(piece []byte) (header pieceHeader, body []byte, err error) {
	if len(piece) < 8 || binary.BigEndian.Uint32(piece) != crc32.ChecksumIEEE(piece[4:]) || int64(binary.BigEndian.Uint32(piece[4:])) > int64(len(piece)-8) {
		return header, nil, inputf("", "a piece is damaged")
	}
	end := 8 + binary.BigEndian.Uint32(piece[4:])
	return header, piece[end:], json.Unmarshal(piece[8:end], &header)
}

func decodePiece(piece []byte, l *ops.Layout) (*ops.Batch, error) {
	header, body, err := openPiece(piece)
	if err != nil {
		return nil, err
	}
	reader, err := ipc.NewReader(bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	batch, err := reader.Read()
	if err != nil {
		return nil, err
	}
	b := ops.NewBatch(l, int(batch.NumRows()), header.Uniform)
	for i, at := range header.Columns {
		if b.Columns[at], err = schema.Project(batch.Column(i), l.Schema.Field(at), l.Schema.Field(at)); err != nil {
			return nil, err
		}
	}
	if header.Uniform == nil {
		if err := b.SetOpColumn(batch.Column(len(header.Columns))); err != nil {
			return nil, err
		}
	}
	return b, b.EncodeKeys()
}

// spool puts pieces, which come in any order, in the order in which they apply.
// Those that the budget has no room for wait in a temporary file.
type spool struct {
	table  *Table
	pieces []spooled
	file   *os.File
	size   int64
}

type spooled struct {
	rank []byte
	part int
	// data is nil for a piece in the file.
	data           []byte
	offset, length int64
}

func (s *spool) add(header pieceHeader, piece []byte) (err error) {
	p := spooled{rank: header.Rank, part: header.Part, offset: s.size, length: int64(len(piece))}
	if s.table.budget.Reserve(p.length) {
		p.data = piece
	} else {
		if s.file == nil {
			if s.file, err = os.CreateTemp(s.table.opts.SpillDir, "tarn-spill-"); err == nil {
				_ = os.Remove(s.file.Name()) // where this works, even a killed process leaves none
			}
		}
		if err == nil {
			_, err = s.file.Write(piece)
		}
		if err != nil {
			return fmt.Errorf("spilling input that exceeds the memory budget: %w", err)
		}
		s.size += p.length
	}
	s.pieces = append(s.pieces, p)
	return nil
}

func (s *spool) drain(visit func(piece []byte) error) error {
	slices.SortStableFunc(s.pieces, func(a, b spooled) int { return cmp.Or(bytes.Compare(a.rank, b.rank), a.part-b.part) })
	for i, p := range s.pieces {
		if s.release(i); p.data == nil {
			p.data = make([]byte, p.length)
			if _, err := s.file.ReadAt(p.data, p.offset); err != nil {
				return fmt.Errorf("reading the spill file: %w", err)
			}
		}
		if err := visit(p.data); err != nil {
			return err
		}
	}
	return nil
}

func (s *spool) release(i int) {
	s.table.budget.Return(int64(len(s.pieces[i].data)))
	s.pieces[i].data = nil
}

func (s *spool) close() {
	for i := range s.pieces {
		s.release(i)
	}
	if s.file != nil {
		s.file.Close()
		os.Remove(s.file.Name())
	}
}
