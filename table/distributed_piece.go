package table

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/internal/parallel"
	"github.com/tarn-table/tarn/internal/wire"
)

// pieceHeader begins a piece, which is how a planned write travels between workers.
//
// Rows are checked, sorted and packed once, before there is a plan, into blocks that
// each hold a range of keys. Splitting then passes on unopened every block that lies
// within one task's range. A piece is a checksum of the rest, the length of the
// header, the header as JSON, and the blocks.
type pieceHeader struct {
	// Config is what the rows were checked against. Splitting fits them to the plan,
	// and sets Nonce and Task in its place.
	Config json.RawMessage `json:"config,omitempty"`
	Nonce  uint64          `json:"nonce,omitempty"`
	Task   int             `json:"task,omitempty"`
	// Brief is set in the one piece of a task that has no rows.
	Brief *taskBrief `json:"brief,omitempty"`

	Rank []byte `json:"rank,omitempty"`
	// Part counts the pieces of a call of PrepareWrite.
	Part int `json:"part,omitempty"`
	// Columns holds the positions of the columns. Without Uniform, one more column
	// holds the rows' headers.
	Columns []int  `json:"columns,omitempty"`
	Uniform ops.Op `json:"uniform,omitempty"`
	// Counts is set in one piece of each part.
	Counts rowCounts `json:"counts,omitzero"`
	// No key is in two Blocks.
	Blocks []pieceBlock `json:"blocks,omitempty"`
}

type pieceBlock struct {
	Rows  int `json:"rows"`
	Bytes int `json:"bytes"`
	// First and Last are keys. Splitting drops them.
	First  []byte `json:"first,omitempty"`
	Last   []byte `json:"last,omitempty"`
	packed []byte
}

type rowCounts struct {
	Puts    int64 `json:"puts,omitempty"`
	Deletes int64 `json:"deletes,omitempty"`
	Late    int64 `json:"late,omitempty"`
}

func (c *rowCounts) add(other rowCounts) {
	c.Puts, c.Deletes, c.Late = c.Puts+other.Puts, c.Deletes+other.Deletes, c.Late+other.Late
}

func (h *pieceHeader) encode() ([]byte, error) {
	text, err := json.Marshal(h)
	if err != nil {
		return nil, err
	}
	parts := [][]byte{binary.BigEndian.AppendUint32(make([]byte, 4), uint32(len(text))), text}
	for _, block := range h.Blocks {
		parts = append(parts, block.packed)
	}
	piece := slices.Concat(parts...)
	binary.BigEndian.PutUint32(piece, crc32.ChecksumIEEE(piece[4:]))
	return piece, nil
}

func openPiece(piece []byte) (h pieceHeader, err error) {
	damaged := func() (pieceHeader, error) { return pieceHeader{}, inputf("", "a piece is damaged") }
	if len(piece) < 8 || binary.BigEndian.Uint32(piece) != crc32.ChecksumIEEE(piece[4:]) {
		return damaged()
	}
	size, rest := int64(binary.BigEndian.Uint32(piece[4:])), piece[8:]
	if size > int64(len(rest)) || json.Unmarshal(rest[:size], &h) != nil {
		return damaged()
	}
	rest = rest[size:]
	for i, block := range h.Blocks {
		if block.Bytes < 0 || block.Bytes > len(rest) {
			return damaged()
		}
		h.Blocks[i].packed, rest = rest[:block.Bytes], rest[block.Bytes:]
	}
	return h, nil
}

// packBlocks makes a block of each list of picks, none of which is empty.
func (t *Table) packBlocks(ctx context.Context, h *pieceHeader, sources []*ops.Batch, picks [][]ops.Pick) ([]pieceBlock, error) {
	blocks := make([]pieceBlock, len(picks))
	return blocks, parallel.Each(ctx, t.opts.Workers, len(picks), func(_ context.Context, i int) error {
		rows, err := (&ops.Selection{Layout: sources[0].Layout, Sources: sources, Picks: picks[i]}).Batch(h.Columns)
		if err != nil {
			return err
		}
		var columns []arrow.Array
		for _, at := range h.Columns {
			columns = append(columns, rows.Columns[at])
		}
		if h.Uniform == nil {
			columns = append(columns, rows.OpColumn())
		}
		packed := wire.Pack(columns)
		blocks[i] = pieceBlock{Rows: rows.Len, Bytes: len(packed), packed: packed}
		return nil
	})
}

// unpackBlocks returns a batch with keys for each of a piece's blocks.
func (t *Table) unpackBlocks(ctx context.Context, h *pieceHeader, l *ops.Layout) ([]*ops.Batch, error) {
	var types []arrow.DataType
	for _, at := range h.Columns {
		types = append(types, l.Schema.Field(at).Type)
	}
	if h.Uniform == nil {
		types = append(types, arrow.BinaryTypes.Binary)
	}
	batches := make([]*ops.Batch, len(h.Blocks))
	return batches, parallel.Each(ctx, t.opts.Workers, len(batches), func(_ context.Context, i int) error {
		columns, err := wire.Unpack(h.Blocks[i].packed, types, h.Blocks[i].Rows)
		if err != nil {
			return err
		}
		b := ops.NewBatch(l, h.Blocks[i].Rows, h.Uniform)
		for j, at := range h.Columns {
			b.Columns[at] = columns[j]
		}
		if batches[i] = b; h.Uniform == nil {
			if err := b.SetOpColumn(columns[len(h.Columns)]); err != nil {
				return err
			}
		}
		return b.EncodeKeys()
	})
}
