package mysql

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tarn-table/tarn/contrib/mysql/internal/column"
	"github.com/tarn-table/tarn/contrib/mysql/internal/ddl"
	"github.com/tarn-table/tarn/contrib/mysql/internal/gtid"
	"github.com/tarn-table/tarn/contrib/mysql/internal/source"
)

// step is either rows of one shard, or a statement's effect on it.
type step struct {
	ddl.Effect
	rows       *heldRows
	definition *column.Definition
}

// parcel is some whole transactions, as far as they concern one table.
type parcel struct {
	steps []step
	bytes int64
	// structural says that a step is an effect.
	structural bool
	// failure, if set, is why the table can go no further. There is nothing else.
	failure error

	position, seen gtid.Set // as in progress, once the parcel is applied
	watermark      time.Time
}

// feed carries one server's changes from its reader to one table's writer.
// Parcels stay in it until their commit has succeeded, so that a writer can
// abandon an attempt at any point without anyone reading the binlog again.
type feed struct {
	server *server
	writer *writer
	// committed is written by the writer alone.
	committed atomic.Pointer[progress]
	// inRound says that the writer waits for the binlog, so the reader must not wait for it.
	inRound atomic.Bool
	// reading counts the rows of the current round.
	reading atomic.Int64

	// The reader's own.
	delivered gtid.Set
	failed    bool
	gathering parcel

	// The writer's own.
	roundAfter *source.Head // a round begins once the binlog has come this far
	roundAt    time.Time    // and not before this

	mu     sync.Mutex
	queue  []parcel
	bytes  int64
	closed bool
}

func (f *feed) push(p parcel) {
	f.mu.Lock()
	switch n := len(f.queue); {
	case f.closed:
		f.writer.mirror.backlog.releaseSteps(p.steps)
	case n > 0 && p.steps == nil && p.failure == nil:
		// If the writer has already taken the last parcel this is lost, and the next heartbeat repeats it.
		last := &f.queue[n-1]
		last.position, last.seen, last.watermark = p.position, p.seen, p.watermark
	default:
		f.queue, f.bytes = append(f.queue, p), f.bytes+p.bytes
	}
	f.mu.Unlock()
	f.writer.wake()
}

// peek returns the parcels that wait, and their size.
func (f *feed) peek() ([]parcel, int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.queue), f.bytes
}

// drop removes the first n parcels.
func (f *feed) drop(n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, p := range f.queue[:n] {
		f.writer.mirror.backlog.releaseSteps(p.steps)
		f.bytes -= p.bytes
	}
	f.queue = slices.Delete(f.queue, 0, n)
}

// close discards what waits, and whatever comes later.
func (f *feed) close() {
	f.mu.Lock()
	f.closed = true
	n := len(f.queue)
	f.mu.Unlock()
	f.drop(n)
}

// load returns the size of what waits, and whether the writer has stopped.
func (f *feed) load() (bytes int64, closed bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.bytes, f.closed
}
