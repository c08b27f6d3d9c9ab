package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"golang.org/x/time/rate"

	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/internal/schema"
	"github.com/tarn-table/tarn/timeline"
)

// StreamOptions says when a Stream commits, and how fast it may go.
type StreamOptions struct {
	// A commit starts when MaxRows or MaxBytes have gathered, or Interval after
	// the first write since the last one. By default these are no limit, a
	// sixteenth of the budget, and a second.
	MaxRows, MaxBytes int64
	Interval          time.Duration
	// RowsPerSecond, if set, makes writes wait so as not to exceed it.
	RowsPerSecond float64
	// OnCommit is called after each commit, one call at a time. It must not call the Stream.
	OnCommit func(Commit)
}

// Stream gathers small writes from many goroutines into few commits. Writes
// apply in the order in which their calls returned. While one commit is made the
// next gathers; once that is full too, writes wait.
//
// If a commit fails, so do all later writes, so that no source's offset can pass
// rows that were lost. Start a new Stream from the offsets that the table has.
type Stream struct {
	table   *Table
	opts    StreamOptions
	limiter *rate.Limiter
	// stopped is closed when the committer has ended. wake makes it look again.
	stopped, wake chan struct{}
	// fitted spares small writes a comparison that costs more than their rows.
	fitted atomic.Pointer[fitting]

	mu          sync.Mutex
	queue       []*streamWrite
	rows, bytes int64
	since       time.Time // of the first write in the queue
	// last is the newest write. taken is closed when the queue is next emptied.
	last          *Ack
	taken         chan struct{}
	urgent, ended bool
	err           error
}

type streamWrite struct {
	batches []arrow.RecordBatch
	opts    WriteOptions
	ack     *Ack
}

// Ack tells when a write is durable.
type Ack struct {
	done   chan struct{}
	commit Commit
	err    error
}

// Done is closed once Wait would not block.
func (a *Ack) Done() <-chan struct{} { return a.done }

// Wait returns the commit that made the write durable. It is Skipped if the
// write's offsets had been applied before.
func (a *Ack) Wait(ctx context.Context) (Commit, error) {
	select {
	case <-a.done:
		return a.commit, a.err
	case <-ctx.Done():
		return Commit{}, ctx.Err()
	}
}

// NewStream returns a Stream, which must be closed before the table. If ctx ends,
// the writes that are not durable yet fail.
func (t *Table) NewStream(ctx context.Context, opts *StreamOptions) *Stream {
	s := &Stream{table: t, opts: orZero(opts), stopped: make(chan struct{}), wake: make(chan struct{}, 1), taken: make(chan struct{})}
	if most := t.budget.BufferBytes() / 2; s.opts.MaxBytes <= 0 {
		s.opts.MaxBytes = most / 2
	} else {
		s.opts.MaxBytes = min(s.opts.MaxBytes, most)
	}
	s.opts.Interval, s.limiter = cmp.Or(max(s.opts.Interval, 0), time.Second), newLimiter(s.opts.RowsPerSecond)
	go s.run(ctx)
	return s
}

// Write checks rows as Upsert does, and queues them in memory, up to a quarter of
// the budget. Rows may be nil, for progress alone.
// An error here concerns only this write, unless the Stream has failed.
func (s *Stream) Write(ctx context.Context, rows array.RecordReader, opts *WriteOptions) (*Ack, error) {
	w := &streamWrite{opts: orZero(opts), ack: &Ack{done: make(chan struct{})}}
	w.opts.Progress = slices.Clone(w.opts.Progress)
	var count, size int64
	err := s.table.do(ctx, "stream", func(ctx context.Context) (err error) {
		if count, size, err = w.read(ctx, s, rows); err != nil {
			return err
		}
		return pace(ctx, s.limiter, count)
	})
	if err == nil {
		err = s.enqueue(ctx, w, count, size)
	}
	if err != nil {
		w.release()
		return nil, err
	}
	return w.ack, nil
}

// read checks the input now, so that a bad write cannot fail its neighbours.
func (w *streamWrite) read(ctx context.Context, s *Stream, rows array.RecordReader) (count, size int64, err error) {
	t := s.table
	for _, p := range w.opts.Progress {
		if err := p.check(); err != nil {
			return 0, 0, err
		}
	}
	if rows == nil {
		return 0, 1, nil
	}
	if input := rows.Schema(); input != nil && !s.fits(input) {
		// Another writer may have changed the table since this one last looked.
		if _, err := t.timeline.Head(ctx); err != nil {
			return 0, 0, err
		}
	}
	in := &intake{opts: w.opts, layout: t.layout(t.timeline.Known().Config), evolved: func(*arrow.Schema, *ops.Layout) {}}
	err = in.read(ctx, rows, func(b *ops.Batch, from arrow.RecordBatch) error {
		if n := len(w.batches); n == 0 || w.batches[n-1] != from {
			from.Retain()
			w.batches = append(w.batches, from)
		}
		const columnBytes = 400
		count, size = count+int64(b.Len), size+b.Size()+int64(columnBytes*len(b.Columns))
		if size > t.budget.BufferBytes() {
			return inputf("", "one write to a stream is at most a quarter of the memory budget: use Upsert")
		}
		return nil
	})
	if w.opts.Reject != nil {
		w.opts.Reject = func(Rejected) error { return nil } // the caller has been told
	}
	return count, size, err
}

// fitting is an input schema that is known to fit a table's.
type fitting struct {
	input *arrow.Schema
	table *schema.Schema
}

func (s *Stream) fits(input *arrow.Schema) bool {
	pair := fitting{input, s.table.timeline.Known().Config.Schema}
	if last := s.fitted.Load(); last != nil && *last == pair {
		return true
	}
	fits := fitsSchema(pair.input, pair.table)
	if fits {
		s.fitted.Store(&pair)
	}
	return fits
}

// fitsSchema reports whether input has no column or field that a schema lacks,
// and no number that is wider.
func fitsSchema(input *arrow.Schema, s *schema.Schema) bool {
	return len(s.Additions(input)) == 0 && !slices.ContainsFunc(input.Fields(), func(f arrow.Field) bool {
		offered, fixed := f.Type.(arrow.FixedWidthDataType)
		if at := s.Index(f.Name); fixed && at >= 0 && (arrow.IsInteger(f.Type.ID()) || arrow.IsFloating(f.Type.ID())) {
			stored, ok := s.Field(at).Type.(arrow.FixedWidthDataType)
			return ok && offered.BitWidth() > stored.BitWidth()
		}
		return false
	})
}

func (w *streamWrite) release() {
	for _, batch := range w.batches {
		batch.Release()
	}
	w.batches = nil
}

func (s *Stream) full() bool {
	return s.bytes >= s.opts.MaxBytes || s.opts.MaxRows > 0 && s.rows >= s.opts.MaxRows
}

func (s *Stream) enqueue(ctx context.Context, w *streamWrite, rows, bytes int64) error {
	s.mu.Lock()
	for s.err == nil && !s.ended && s.full() {
		taken := s.taken
		s.mu.Unlock()
		select {
		case <-taken:
		case <-ctx.Done():
			return ctx.Err()
		}
		s.mu.Lock()
	}
	defer s.mu.Unlock()
	if s.err != nil || s.ended {
		return cmp.Or(s.err, fmt.Errorf("stream %w", ErrClosed))
	}
	s.queue, s.last, s.rows, s.bytes = append(s.queue, w), w.ack, s.rows+rows, s.bytes+bytes
	if len(s.queue) == 1 {
		s.since = time.Now()
	}
	if len(s.queue) == 1 || s.full() {
		s.signal()
	}
	return nil
}

func (s *Stream) signal() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// Flush commits what has been written, and waits until it is durable.
func (s *Stream) Flush(ctx context.Context) error {
	s.mu.Lock()
	last := s.last
	s.urgent = len(s.queue) > 0
	s.mu.Unlock()
	if s.signal(); last == nil {
		return nil
	}
	_, err := last.Wait(ctx)
	return err
}

// Close flushes, and ends the Stream.
func (s *Stream) Close(ctx context.Context) error {
	s.mu.Lock()
	s.ended = true
	s.mu.Unlock()
	if err := s.Flush(ctx); err != nil {
		return err
	}
	select {
	case <-s.stopped:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Stream) run(ctx context.Context) {
	defer close(s.stopped)
	for {
		writes, last, err := s.next(ctx)
		if err == nil && len(writes) > 0 {
			err = s.commit(ctx, writes)
		}
		if err != nil {
			s.mu.Lock()
			s.err, last = err, true
			writes = append(writes, s.take()...)
			s.mu.Unlock()
		}
		for _, w := range writes {
			if w.release(); w.ack.commit == (Commit{}) {
				w.ack.err = err
			}
			close(w.ack.done)
		}
		if last {
			return
		}
	}
}

// take empties the queue. It must be called with mu held.
func (s *Stream) take() (writes []*streamWrite) {
	writes, s.queue, s.rows, s.bytes, s.urgent = s.queue, nil, 0, 0, false
	close(s.taken)
	s.taken = make(chan struct{})
	return writes
}

// next waits until a commit is due.
func (s *Stream) next(ctx context.Context) (writes []*streamWrite, last bool, err error) {
	for {
		var due <-chan time.Time
		s.mu.Lock()
		left := s.opts.Interval - time.Since(s.since)
		if s.ended || len(s.queue) > 0 && (s.urgent || s.full() || left <= 0) {
			defer s.mu.Unlock()
			return s.take(), s.ended, nil
		} else if len(s.queue) > 0 {
			due = time.After(left)
		}
		s.mu.Unlock()
		select {
		case <-s.wake:
		case <-due:
		case <-ctx.Done():
			return nil, true, ctx.Err()
		case <-s.table.life.Done():
			return nil, true, fmt.Errorf("table %w", ErrClosed)
		}
	}
}

// upsertAll adds the rows of writes to a transaction, in as few calls as their options allow.
func upsertAll(ctx context.Context, tx *Tx, writes []*streamWrite) error {
	for len(writes) > 0 {
		opts := writes[0].opts
		alike := func(o WriteOptions) bool {
			return o.Evolve == opts.Evolve && o.Replace == opts.Replace && (o.Reject == nil) == (opts.Reject == nil)
		}
		var batches []arrow.RecordBatch
		for ; len(writes) > 0 && alike(writes[0].opts); writes = writes[1:] {
			batches = append(batches, writes[0].batches...)
		}
		opts.Progress = nil
		if err := tx.Upsert(ctx, coalesced(batches), &opts); err != nil {
			return err
		}
	}
	return nil
}

// commit makes writes durable together, less those that were applied before. If
// another writer has moved their sources meanwhile, it takes them one by one.
func (s *Stream) commit(ctx context.Context, writes []*streamWrite) error {
	tx, err := s.table.Begin(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Abort()
	sources := (&timeline.State{Sources: tx.begun.Sources}).Draft()
	var included, repeated []*streamWrite
	for _, w := range writes {
		reports := make([]report, len(w.opts.Progress))
		for i, p := range w.opts.Progress {
			reports[i].Progress = p
		}
		if err = applyReports(sources, reports); errors.Is(err, errNothing) {
			repeated, err = append(repeated, w), nil
		} else if err == nil {
			included, err = append(included, w), tx.Advance(w.opts.Progress...)
		}
		if err != nil {
			break
		}
	}
	if err == nil {
		err = upsertAll(ctx, tx, included)
	}
	commit := Commit{Number: tx.begun.Number, Skipped: true}
	if err == nil && len(included) > 0 {
		commit, err = tx.Commit(ctx)
	} else if err == nil {
		err = s.table.timeline.Sync(ctx)
	}
	if len(writes) > 1 && (errors.As(err, new(*PositionError)) || errors.As(err, new(*InputError)) || commit.Skipped && len(included) > 0) {
		tx.Abort()
		for _, w := range writes {
			if err := s.commit(ctx, []*streamWrite{w}); err != nil {
				return err
			}
		}
		return nil
	} else if err != nil {
		return err
	}
	for _, w := range included {
		w.ack.commit = commit
	}
	for _, w := range repeated {
		w.ack.commit = Commit{Number: commit.Number, Skipped: true}
	}
	if s.opts.OnCommit != nil && !commit.Skipped {
		s.opts.OnCommit(commit)
	}
	return nil
}
