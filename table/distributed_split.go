package table

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/timeline"
)

// InputOptions says what the rows of a planned write mean.
type InputOptions struct {
	// Delete makes the rows keys to delete, as for [Tx.Delete].
	Delete bool `json:"delete,omitempty"`
	// Evolve and Replace are as in WriteOptions.
	Evolve  bool `json:"evolve,omitempty"`
	Replace bool `json:"replace,omitempty"`
}

// PrepareOptions configures one call of [Table.PrepareWrite].
type PrepareOptions struct {
	Input InputOptions
	// Rank orders these rows among those of other calls: lower bytes apply first,
	// so on a tie the highest rank wins. Within a call, rows apply in order. Calls
	// with equal ranks apply in no defined order.
	Rank []byte
	// Reject is as in WriteOptions.
	Reject func(Rejected) error
}

// blockBytes is large enough to compress well, and small enough that with few
// tasks most blocks belong to one.
const blockBytes = 384 << 10

// PrepareWrite checks rows and packs them into pieces for [Table.SplitWrite], which
// emit may keep. It returns their summary, for [Table.PlanWrite].
func (t *Table) PrepareWrite(ctx context.Context, rows array.RecordReader, opts *PrepareOptions, emit func(piece []byte) error) (WriteSample, error) {
	o := orZero(opts)
	return call(ctx, t, "prepare", func(ctx context.Context) (WriteSample, error) {
		head, err := t.timeline.Head(ctx)
		if err != nil {
			return WriteSample{}, err
		}
		var evolutions []*arrow.Schema
		in := &intake{
			opts: WriteOptions{Evolve: o.Input.Evolve, Replace: o.Input.Replace, Reject: o.Reject}, deleting: o.Input.Delete, layout: t.layout(head.Config),
			evolved: func(input *arrow.Schema, _ *ops.Layout) { evolutions = append(evolutions, input) },
		}
		in.watermark, _ = watermark(head)
		s, part := sample{Volumes: volumes{}}, 0
		err = in.read(ctx, rows, func(b *ops.Batch, _ arrow.RecordBatch) error {
			header := pieceHeader{Rank: o.Rank, Part: part, Counts: rowCounts{in.puts, in.deletes, in.late}}
			part, in.puts, in.deletes, in.late = part+1, 0, 0, 0
			// Collapsed, a hot key costs its task one row a batch.
			sorted := ops.Sort(b.Layout, []*ops.Batch{b})
			if err := sorted.Collapse(); err != nil {
				return err
			}
			if err := s.add(sorted, t.opts.random()); err != nil {
				return err
			}
			piece, err := t.packSorted(ctx, header, sorted)
			if err != nil {
				return err
			}
			return emit(piece)
		})
		for i := 0; err == nil && i < len(evolutions); i++ {
			var encoded bytes.Buffer
			err = ipc.NewWriter(&encoded, ipc.WithSchema(evolutions[i])).Close()
			s.merge(sample{Evolutions: [][]byte{encoded.Bytes()}})
		}
		return WriteSample{s}, err
	})
}

func (t *Table) packSorted(ctx context.Context, h pieceHeader, sorted *ops.Sequence) (piece []byte, err error) {
	if h.Config, err = json.Marshal(sorted.Layout.Config); err != nil {
		return nil, err
	}
	h.Columns, h.Uniform = ops.Present(sorted.Layout, sorted.Sources), sorted.Sources[0].Uniform
	rows := len(sorted.Picks)
	step := rows / int(int64(rows)*sorted.RowBytes()/blockBytes+1)
	var picks [][]ops.Pick
	for from, to := 0, 0; from < rows; from = to {
		to = sorted.End(min(from+step, rows-1))
		picks = append(picks, sorted.Picks[from:to])
	}
	if h.Blocks, err = t.packBlocks(ctx, &h, sorted.Sources, picks); err != nil {
		return nil, err
	}
	for i, block := range picks {
		h.Blocks[i].First, h.Blocks[i].Last = sorted.KeyOf(block[0]), sorted.KeyOf(block[len(block)-1])
	}
	return h.encode()
}

// SplitWrite cuts a piece from [Table.PrepareWrite] into at most one for each task,
// which emit may keep.
func (t *Table) SplitWrite(ctx context.Context, plan *WritePlan, piece []byte, emit func(task int, piece []byte) error) error {
	return t.do(ctx, "split", func(ctx context.Context) error {
		b, err := t.bind(ctx, plan)
		if err != nil {
			return err
		}
		h, err := openPiece(piece)
		if err != nil {
			return err
		}
		shares, err := b.share(ctx, &h)
		if err != nil {
			return err
		}
		h.Config, h.Nonce = nil, b.Nonce
		for _, h.Task = range slices.Sorted(maps.Keys(shares)) {
			h.Blocks = shares[h.Task]
			piece, err := h.encode()
			if err == nil {
				err = emit(h.Task, piece)
			}
			if err != nil {
				return err
			}
			h.Counts = rowCounts{}
		}
		return nil
	})
}

// share returns each task's blocks of a piece, and leaves in h what describes them.
func (b *boundPlan) share(ctx context.Context, h *pieceHeader) (map[int][]pieceBlock, error) {
	shares, fits := map[int][]pieceBlock{}, bytes.Equal(h.Config, b.config)
	h.Blocks = slices.DeleteFunc(h.Blocks, func(block pieceBlock) bool {
		task := b.Ranges.of(block.First)
		whole := fits && (b.Tasks == 1 || !b.layout.Bucketed && task == b.Ranges.of(block.Last))
		if block.First, block.Last = nil, nil; whole {
			shares[task] = append(shares[task], block)
		}
		return whole
	})
	var sources []*ops.Batch
	var err error
	if fits {
		sources, err = b.table.unpackBlocks(ctx, h, b.layout)
	} else {
		sources, err = b.refit(ctx, h)
	}
	if err != nil {
		return nil, err
	}
	byTask := make([][]ops.Pick, b.Tasks)
	for i, source := range sources {
		tasks, err := b.tasksOf(source)
		if err != nil {
			return nil, err
		}
		for row, task := range tasks {
			byTask[task] = append(byTask[task], ops.Pick{Source: int32(i), Row: int32(row)})
		}
	}
	tasks := where(b.Tasks, func(task int) bool { return len(byTask[task]) > 0 })
	blocks, err := b.table.packBlocks(ctx, h, sources, slices.DeleteFunc(byTask, func(picks []ops.Pick) bool { return len(picks) == 0 }))
	for i, task := range tasks {
		shares[int(task)] = append(shares[int(task)], blocks[i])
	}
	return shares, err
}

// refit unpacks rows that were checked against another version of the table than
// the plan's, and matches their columns by name.
func (b *boundPlan) refit(ctx context.Context, h *pieceHeader) ([]*ops.Batch, error) {
	var config timeline.Config
	if json.Unmarshal(h.Config, &config) != nil || config.TableID != b.TableID || len(h.Blocks) == 0 {
		return nil, inputf("", "the piece was not prepared for this table, or has been split")
	}
	for _, at := range h.Columns {
		if name := config.Schema.Field(at).Name; b.layout.Schema.Index(name) < 0 {
			return nil, inputf(name, "the plan lacks this column: its sample did not have it, or another commit has taken it from the table")
		}
	}
	batches, err := b.table.unpackBlocks(ctx, h, ops.NewLayout(&config))
	for i := 0; err == nil && i < len(batches); i++ {
		batches[i], err = byName(batches[i], b.layout)
	}
	if err != nil {
		return nil, err
	}
	if h.Columns = ops.Present(b.layout, batches); h.Uniform != nil {
		h.Uniform = batches[0].Op(0)
	}
	return batches, nil
}
