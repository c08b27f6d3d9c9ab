package ops

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sort"

	"github.com/tarn-table/tarn/internal/budget"
	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/internal/parallel"
	"github.com/tarn-table/tarn/internal/scratch"
)

const (
	// sortBytes is the scratch memory that sorting and routing a row take,
	// apart from copies of its key.
	sortBytes = 48
	// columnBytes is what an array costs however few rows it has.
	columnBytes = 400
	// maxRuns bounds the blocks at a chunk's edges, which are read whole.
	maxRuns = 256
)

// SortOptions configures a Sorter.
type SortOptions struct {
	Budget  *budget.Budget
	Workers int
	// Dir is the folder for the spill file, or empty for the system's.
	Dir string
	// Order, if set, gives the bytes by which rows are cut into chunks, in place
	// of their keys. It must give the same for rows of one key.
	Order func(*Batch) (keys.List, error)
	// StoredBytes is the size of the stored row that may be fetched for each key,
	// however narrow the input is.
	StoredBytes int64
	// KeepAll turns off the dropping of operations that make no difference.
	KeepAll bool
}

// Sorter cuts any number of operations into chunks that fit in memory, such
// that all operations on a key are in one chunk.
//
// Input that fits the budget's buffer pool is one chunk, and is never copied.
// More is written to a spill file as sorted runs of small blocks. The blocks'
// first keys then give ranges of even size, and each range can be loaded and
// sorted on its own, in parallel and as often as a retry needs.
//
// Add and Finish are called from one goroutine; Load from any.
type Sorter struct {
	opts   SortOptions
	layout *Layout // of the last batch

	pending  []held
	reserved int64 // by pending
	runs     []*run
	spill    scratch.File
	spare    scratches
	// running delivers the outcome of each of the spills in flight.
	running  chan error
	inFlight int
	// Spills outlive the call that started them, and end at Close.
	life context.Context
	stop context.CancelFunc
	// sorted is all the input, if none was spilled.
	sorted *Sequence
}

type held struct {
	*Batch
	bytes   int64
	release func()
}

// Chunk is a range of the sorted input.
type Chunk struct {
	// from and to bound the range; nil is open.
	from, to []byte
	// Bytes is the size of the rows, and Memory what it takes to process them.
	Bytes, Memory int64
}

// NewSorter returns an empty Sorter, which must be closed.
func NewSorter(opts SortOptions) *Sorter {
	s := &Sorter{opts: opts, spill: scratch.File{Dir: opts.Dir}, running: make(chan error, opts.Workers)}
	s.life, s.stop = context.WithCancel(context.Background())
	return s
}

// scratch returns the memory that processing a batch takes, apart from its own.
func (s *Sorter) scratch(b *Batch, order keys.List) int64 {
	size := int64(sortBytes*b.Len + 2*order.Size())
	for _, at := range b.Layout.Partition {
		// A row that may move is fetched, put in order and replayed.
		if at >= 0 && b.Columns[at] != nil && b.Layout.Moving.Has(b.Layout.Schema.ID(at)) {
			return size + 3*max(s.opts.StoredBytes*int64(b.Len)-b.Size(), 0)
		}
	}
	return size
}

// StoredBytes returns that of the options.
func (s *Sorter) StoredBytes() int64 { return s.opts.StoredBytes }

// Spilled reports whether the input has outgrown memory.
func (s *Sorter) Spilled() bool { return len(s.runs) > 0 }

// Add takes a batch with keys. It calls release, which may be nil, once it no
// longer needs the batch's memory.
func (s *Sorter) Add(ctx context.Context, b *Batch, release func()) error {
	h := held{b, b.Size() + int64(b.Keys.Size()+b.Ops.Size()+columnBytes*len(b.Columns)), release}
	// What stays in memory is one chunk, so narrow rows count by its scratch space.
	h.bytes = max(h.bytes, s.scratch(b, b.Keys)*3/4)
	if release == nil {
		h.release = func() {}
	}
	if b.Len == 0 {
		h.release()
		return nil
	}
	s.layout = b.Layout
	pool := s.opts.Budget
	runBytes := pool.BufferBytes() / 3
	var err error
	for !pool.Reserve(h.bytes) {
		if s.inFlight > 0 && err == nil {
			err = s.await(s.inFlight - 1)
		} else if s.reserved >= runBytes/16 && err == nil {
			err = s.startRuns(ctx, 1)
		} else {
			// Others hold the pool. Runs any smaller would be too many.
			pool.Overdraw(h.bytes)
			break
		}
	}
	s.pending, s.reserved = append(s.pending, h), s.reserved+h.bytes
	if err == nil && s.Spilled() && s.reserved >= runBytes {
		err = s.startRuns(ctx, 1)
	}
	return err
}

// startRuns spills all pending batches, as at least so many runs.
func (s *Sorter) startRuns(ctx context.Context, runs int64) error {
	runBytes := min(s.opts.Budget.BufferBytes()/3, s.reserved/runs)
	for len(s.pending) > 0 {
		if err := cmp.Or(s.await(s.opts.Workers-1), ctx.Err()); err != nil {
			return err
		}
		n, size := 0, int64(0)
		for ; n < len(s.pending) && (size < runBytes || s.reserved-size < runBytes/4); n++ {
			size += s.pending[n].bytes
		}
		input, layout, out := slices.Clone(s.pending[:n]), s.layout, new(run)
		s.pending, s.reserved, s.runs = slices.Delete(s.pending, 0, n), s.reserved-size, append(s.runs, out)
		work := func() (err error) {
			defer parallel.Recover(&err)
			defer s.free(input)
			release, err := s.opts.Budget.Acquire(s.life, size*3/2)
			if err != nil {
				return err
			}
			defer release()
			return s.writeRun(s.life, out, layout, batchesOf(input))
		}
		s.inFlight++
		if s.opts.Workers == 1 {
			s.running <- work()
		} else {
			go func() { s.running <- work() }()
		}
	}
	return nil
}

func batchesOf(input []held) []*Batch {
	batches := make([]*Batch, len(input))
	for i, h := range input {
		batches[i] = h.Batch
	}
	return batches
}

func (s *Sorter) free(input []held) {
	for _, h := range input {
		h.release()
		s.opts.Budget.Return(h.bytes)
	}
}

// await waits until at most so many spills are in flight.
func (s *Sorter) await(inFlight int) (err error) {
	for ; s.inFlight > inFlight; s.inFlight-- {
		if failed := <-s.running; err == nil {
			err = failed
		}
	}
	return err
}

// Finish ends the input and returns its chunks, in order.
func (s *Sorter) Finish(ctx context.Context) ([]Chunk, error) {
	if !s.Spilled() {
		if len(s.pending) == 0 {
			return nil, nil
		}
		var whole Chunk
		for _, h := range s.pending {
			whole.Bytes += h.Size()
			whole.Memory += s.scratch(h.Batch, h.Keys)
		}
		whole.Memory += 2 * min(whole.Bytes, s.opts.Budget.WindowBytes())
		return []Chunk{whole}, nil
	}
	if err := s.startRuns(ctx, 2); err != nil {
		return nil, err
	}
	if err := s.await(0); err != nil {
		return nil, err
	}
	for len(s.runs) > maxRuns {
		if err := s.mergeRuns(ctx); err != nil {
			return nil, err
		}
	}
	return s.cut(s.runs), nil
}

// cut chooses ranges of which a few fit the task pool at once.
func (s *Sorter) cut(runs []*run) []Chunk {
	var blocks []*block
	for _, r := range runs {
		blocks = append(blocks, r.blocks...)
	}
	slices.SortStableFunc(blocks, func(a, b *block) int { return bytes.Compare(a.first, b.first) })
	limit := s.opts.Budget.TaskBytes() / int64(min(max(s.opts.Workers, 2), 8)) * 7 / 8
	chunks := []Chunk{{}}
	for i, b := range blocks {
		last := &chunks[len(chunks)-1]
		if last.Memory >= limit && bytes.Compare(b.first, blocks[i-1].first) > 0 {
			last.to = b.first
			chunks = append(chunks, Chunk{from: b.first})
			last = &chunks[len(chunks)-1]
		}
		last.Bytes += b.bytes
		last.Memory += b.memory
	}
	return chunks
}

// mergeRuns joins each maxRuns neighbouring runs into one.
func (s *Sorter) mergeRuns(ctx context.Context) error {
	var merged []*run
	for runs := range slices.Chunk(s.runs, maxRuns) {
		out := new(run)
		for _, chunk := range s.cut(runs) {
			batches, err := s.read(ctx, runs, chunk, nil)
			if err == nil {
				err = s.writeRun(ctx, out, s.layout, batches)
			}
			if err != nil {
				return err
			}
		}
		merged = append(merged, out)
	}
	s.runs = merged
	return nil
}

// Load returns a chunk sorted by key, under a version of the schema. The result
// must not be changed. It may be handed back to Recycle.
func (s *Sorter) Load(ctx context.Context, chunk Chunk, l *Layout) (*Sequence, error) {
	if s.Spilled() {
		means := keys.Means{Scratch: s.spare.get()}
		batches, err := s.read(ctx, s.runs, chunk, means.Scratch)
		if err != nil {
			return nil, err
		}
		return s.sort(means, l, batches, nil)
	}
	var err error
	if s.sorted == nil || s.sorted.Layout != l {
		s.sorted, err = s.sort(keys.Means{Workers: s.opts.Workers}, l, batchesOf(s.pending), nil)
	}
	return s.sorted, err
}

// Recycle lends the memory of a loaded chunk to the next. Nothing may still
// share its rows or its keys.
func (s *Sorter) Recycle(loaded *Sequence) { s.spare.put(loaded.means.Scratch) }

func (s *Sorter) sort(means keys.Means, l *Layout, batches []*Batch, order func(*Batch) (keys.List, error)) (*Sequence, error) {
	stretches, lists := make([]Stretch, len(batches)), make([]keys.List, len(batches))
	for i, b := range batches {
		b, err := b.Project(l)
		if err == nil {
			lists[i], err = orderOf(b, order)
		}
		if err != nil {
			return nil, err
		}
		stretches[i] = Stretch{b, 0, b.Len}
	}
	sorted, err := sortBy(means, l, stretches, lists)
	if err != nil || s.opts.KeepAll {
		return sorted, err
	}
	return sorted, sorted.Collapse()
}

func orderOf(b *Batch, order func(*Batch) (keys.List, error)) (keys.List, error) {
	if order == nil {
		return b.Keys, nil
	}
	return order(b)
}

// Find calls found with the position, among chunks, of the chunk of each row
// of probes whose key is in the input. Every chunk must have been loaded. The
// cost follows the probes, not the input.
func (s *Sorter) Find(ctx context.Context, chunks []Chunk, probes *Batch, found func(chunk, row int)) error {
	if !s.Spilled() {
		for row := 0; row < probes.Len && s.sorted != nil; row++ {
			if contains(&s.sorted.Keys, probes.Keys.At(row)) {
				found(0, row)
			}
		}
		return nil
	}
	wanted, err := orderOf(probes, s.opts.Order)
	if err != nil {
		return err
	}
	rows := keys.Sort(wanted)
	for _, r := range s.runs {
		var loaded *block
		var held keys.List
		for _, row := range rows {
			key := wanted.At(int(row))
			at := sort.Search(len(r.blocks), func(i int) bool { return bytes.Compare(r.blocks[i].last, key) >= 0 })
			if at == len(r.blocks) || bytes.Compare(r.blocks[at].first, key) > 0 {
				continue
			}
			if loaded != r.blocks[at] {
				loaded = r.blocks[at]
				if _, held, err = s.readBlock(ctx, loaded, true, nil); err != nil {
					return err
				}
			}
			if contains(&held, key) {
				found(sort.Search(len(chunks)-1, func(i int) bool { return bytes.Compare(chunks[i].to, key) > 0 }), int(row))
			}
		}
	}
	return nil
}

func contains(sorted *keys.List, key []byte) bool {
	at := sorted.Search(0, key)
	return at < sorted.Len() && bytes.Equal(sorted.At(at), key)
}

// Close releases the input and removes the spill file.
func (s *Sorter) Close() {
	s.stop()
	_ = s.await(0)
	s.free(s.pending)
	s.pending, s.reserved, s.sorted = nil, 0, nil
	s.spill.Close()
}
