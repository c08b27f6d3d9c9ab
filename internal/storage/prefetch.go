package storage

import (
	"container/list"
	"context"
	"slices"
	"sort"
	"sync"
	"time"
)

const (
	maxPiece   = 2 << 20
	minPiece   = 4 << 10
	maxFlights = 64
	maxQueued  = 1 << 14
	// staleAfter is how long unread bytes may keep wanted ones out.
	staleAfter = time.Second
)

// window holds the bytes that the readers of one bucket have asked for ahead.
//
// Prefetch cuts its bytes into pieces, which wait in one queue and take no
// memory until there is room. A piece leaves once as many bytes were read from
// it as it has, which starts the next. So a caller may announce far more than
// fits, and the window slides along behind it.
//
// The queue may fill only three quarters of the window. The rest is for pieces
// that a Read needs before their turn, which also evicts stale ones. A piece is
// only ever a shortcut: if it fails or is evicted, Read fetches for itself.
type window struct {
	capacity int64
	running  sync.WaitGroup

	mu              sync.Mutex
	queued, started list.List // of *piece
	used            int64
	flights         int
	closed          bool
}

type piece struct {
	ctx      context.Context
	reader   *bucketReader
	from, to int64
	landed   chan struct{} // closed when its request has ended

	// The window's lock guards the rest.
	place   *list.Element      // in queued or started; nil once dropped
	cancel  context.CancelFunc // nil until started
	flying  bool
	data    []byte // nil unless the request succeeded
	served  int64
	touched time.Time
}

func (p *piece) size() int64 { return p.to - p.from }

// firstEndingAfter returns the position of the first piece past an offset.
func (r *bucketReader) firstEndingAfter(offset int64) int {
	return sort.Search(len(r.pieces), func(i int) bool { return r.pieces[i].to > offset })
}

// announce queues the bytes that no piece covers yet.
func (w *window) announce(ctx context.Context, r *bucketReader, from, to int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed || r.closed || w.capacity < 2*minPiece {
		return
	}
	step := max(minPiece, min(maxPiece, w.capacity/32))
	for i := r.firstEndingAfter(from); from < to && w.queued.Len() < maxQueued; i++ {
		end := from + min(step, to-from)
		if i < len(r.pieces) {
			end = min(end, r.pieces[i].from)
		}
		if end > from {
			p := &piece{ctx: ctx, reader: r, from: from, to: end, landed: make(chan struct{})}
			p.place = w.queued.PushBack(p)
			r.pieces = slices.Insert(r.pieces, i, p)
		}
		from = r.pieces[i].to
	}
	w.advance()
}

func (w *window) advance() {
	for w.queued.Len() > 0 && w.flights < maxFlights {
		p := w.queued.Front().Value.(*piece)
		if w.used+p.size() > w.capacity-w.capacity/4 {
			return
		}
		w.start(p)
	}
}

func (w *window) start(p *piece) {
	ctx, cancel := context.WithCancel(p.ctx)
	w.queued.Remove(p.place)
	p.place, p.cancel, p.flying = w.started.PushBack(p), cancel, true
	w.used += p.size()
	w.flights++
	w.running.Go(func() {
		defer close(p.landed)
		defer cancel()
		var data []byte
		err := ctx.Err()
		if err == nil {
			data = make([]byte, p.size())
			err = p.reader.fetch(ctx, Range{p.from, data})
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		w.flights--
		p.flying, p.touched = false, time.Now()
		switch {
		case p.place == nil:
			w.used -= p.size()
		case err != nil:
			w.drop(p)
		default:
			p.data = data
		}
		w.advance()
	})
}

// drop forgets a piece. One in flight gives its memory back when it lands.
func (w *window) drop(p *piece) {
	if p.place == nil {
		return
	}
	i := p.reader.firstEndingAfter(p.from)
	p.reader.pieces = slices.Delete(p.reader.pieces, i, i+1)
	if p.cancel == nil {
		w.queued.Remove(p.place)
		close(p.landed)
	} else {
		w.started.Remove(p.place)
		p.cancel()
		if !p.flying {
			w.used -= p.size()
		}
	}
	p.place = nil
}

// claim is the part of a range that one piece covers.
type claim struct {
	piece *piece
	into  Range
}

// claim splits ranges into what pieces cover and the rest.
func (w *window) claim(r *bucketReader, ranges []Range) (claims []claim, rest []Range) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, want := range ranges {
		at := want.Offset
		for i := r.firstEndingAfter(at); at < want.end() && i < len(r.pieces) && r.pieces[i].from < want.end(); i++ {
			p := r.pieces[i]
			p.touched = time.Now()
			rest = append(rest, want.part(at, p.from))
			claims = append(claims, claim{p, want.part(p.from, p.to)})
			at = p.to
		}
		rest = append(rest, want.part(at, want.end()))
	}
	// Nothing to wait for is left queued: it starts now, or joins the rest.
	claims = slices.DeleteFunc(claims, func(c claim) bool {
		if w.hurry(c.piece) {
			return false
		}
		rest = append(rest, c.into)
		return true
	})
	return claims, rest
}

// hurry starts a piece out of turn if need be, and reports whether it has begun.
func (w *window) hurry(p *piece) bool {
	if p.cancel != nil || p.place == nil {
		return p.cancel != nil
	}
	for e := w.started.Front(); e != nil; {
		old := e.Value.(*piece)
		e = e.Next()
		if !old.flying && time.Since(old.touched) > staleAfter {
			w.drop(old)
		}
	}
	if w.used+p.size() <= w.capacity {
		w.start(p)
	} else {
		w.drop(p)
	}
	w.advance()
	return p.cancel != nil
}

// serve fills a claim from its landed piece, unless the piece failed.
func (w *window) serve(c claim) bool {
	p := c.piece
	c.into.fillFrom(Range{p.from, p.data}) // data is fixed once the piece has landed
	w.mu.Lock()
	defer w.mu.Unlock()
	if p.served += int64(len(c.into.Data)); p.served >= p.size() {
		w.drop(p)
		w.advance()
	}
	return p.data != nil
}

// forget drops a reader's pieces, and waits for their requests to end.
func (w *window) forget(r *bucketReader) {
	w.mu.Lock()
	r.closed = true
	pieces := slices.Clone(r.pieces)
	for _, p := range slices.Backward(pieces) {
		w.drop(p)
	}
	w.advance()
	w.mu.Unlock()
	for _, p := range pieces {
		<-p.landed
	}
}

// close drops every piece, and reports whether the window was open.
func (w *window) close() bool {
	defer w.running.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, pieces := range []*list.List{&w.queued, &w.started} {
		for pieces.Len() > 0 {
			w.drop(pieces.Back().Value.(*piece))
		}
	}
	open := !w.closed
	w.closed = true
	return open
}
