package mysql

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tarn-table/tarn/contrib/mysql/internal/column"
	"github.com/tarn-table/tarn/contrib/mysql/internal/source"
)

// pass is a round's share of the reading of one shard: all its columns for a
// load, and otherwise the key and the stale ones.
type pass struct {
	at         place
	table      *source.Table
	columns    column.Definition
	projection *projection
	cursor     source.Bound
	finished   bool
	rows       atomic.Int64
	// shape is that of the last full batch.
	shape atomic.Pointer[column.Shape]
}

// chunkReading is what the goroutines of one round share.
type chunkReading struct {
	group    *errgroup.Group
	sizes    sizes
	deadline time.Time
	bytes    atomic.Int64
	batches  chan batch
}

// readChunks reads in parallel until the passes end or the round is large or long
// enough. Every chunk begun is finished, so one cursor says how far a pass has come.
func (e *edit) readChunks(passes []*pass) error {
	if len(passes) == 0 {
		return nil
	}
	byFeed := map[*feed][]*pass{}
	for _, p := range passes {
		if err := e.beginPass(p); err != nil {
			return err
		}
		byFeed[p.at.feed] = append(byFeed[p.at.feed], p)
	}
	ctx, cancel := context.WithCancel(e.ctx)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	r := &chunkReading{group: group, sizes: e.mirror.sizes, deadline: time.Now().Add(e.roundTime), batches: make(chan batch, 1)}
	for _, passes := range byFeed {
		group.Go(func() error { return r.split(ctx, passes) })
	}
	go func() {
		_ = group.Wait() // the sequence below reports it
		close(r.batches)
	}()
	err := e.upsert(func(yield func(batch, error) bool) {
		for b := range r.batches {
			if !yield(b, nil) {
				return
			}
		}
		if err := group.Wait(); err != nil {
			yield(nil, err)
		}
	})
	cancel()
	if failed := group.Wait(); err == nil {
		err = failed
	}
	for _, p := range passes {
		if err == nil {
			err = e.endPass(p)
		}
	}
	return err
}

func (e *edit) beginPass(p *pass) error {
	s := e.shard(p.at)
	if s.Load && s.Cursor == nil {
		s.clearStale()
		e.setShard(p.at, s)
	}
	var bindings []binding
	for i, b := range s.Columns {
		if s.Load || b.Key || b.Stale {
			bindings, p.columns.Columns = append(bindings, b), append(p.columns.Columns, p.table.Columns[i])
		}
	}
	p.projection = e.project(p.at, bindings)
	cursor := s.Cursor
	if cursor == nil {
		return nil
	}
	if e.mirror.options.Keys != nil && !bytes.HasPrefix(cursor, []byte("[")) {
		var err error
		if cursor, err = e.mirror.options.Keys.Decrypt(cursor); err != nil {
			return stopf("%s: the place of its snapshot cannot be read: %v", p.at, err)
		}
	}
	if json.Unmarshal(cursor, &p.cursor) != nil || !p.cursor.Valid() {
		return stopf("%s: the place of its snapshot is damaged; %s", p.at, resyncAdvice)
	}
	return nil
}

func (e *edit) endPass(p *pass) (err error) {
	s := e.shard(p.at)
	s.Read, s.Estimate = s.Read+p.rows.Load(), p.table.Rows
	switch {
	case p.finished:
		if e.note("read to the end", p.at, "rows", s.Read); !s.Load {
			s.clearStale()
		}
		s.Load, s.Estimate = false, 0
		s.restartPass()
	case p.cursor != nil:
		s.Cursor, err = json.Marshal(p.cursor)
		// A cursor is a key, and is stored in the table.
		if err == nil && slices.ContainsFunc(s.Columns, func(b binding) bool { return b.Key && b.Seal != unsealed }) {
			s.Cursor, err = e.mirror.options.Keys.encrypt(nil, s.Cursor, randomized)
		}
	}
	e.setShard(p.at, s)
	return err
}

// split walks one server's passes, has the server find the end of each chunk, and starts its reading.
func (r *chunkReading) split(ctx context.Context, passes []*pass) error {
	server, begun := passes[0].at.feed.server, false
	for _, p := range passes {
		rows := server.chunkRows(p.table, r.sizes)
		for !p.finished {
			if begun && (r.bytes.Load() >= r.sizes.roundBytes || time.Now().After(r.deadline)) {
				return nil
			}
			if err := server.admitChunk(ctx, rows); err != nil {
				return err
			}
			after := p.cursor
			err := server.With(ctx, func(c *source.Conn) (err error) {
				p.cursor, err = c.NextBound(p.table, after, rows)
				return err
			})
			if err != nil {
				<-server.chunkSlots
				return fmt.Errorf("%s: %w", p.at, err)
			}
			query := p.table.ChunkQuery(p.columns.Columns, after, p.cursor)
			p.finished, begun = p.cursor == nil, true
			r.group.Go(func() error {
				defer func() { <-server.chunkSlots }()
				return server.With(ctx, func(c *source.Conn) error { return r.read(ctx, c, p, query, int(rows)) })
			})
		}
	}
	return nil
}

// admitChunk takes a slot. It pays the rate limit first, so that no query is left waiting on the server.
func (s *server) admitChunk(ctx context.Context, rows int64) error {
	if s.snapshotRow != nil {
		if err := s.snapshotRow.WaitN(ctx, int(rows)); err != nil {
			return err
		}
	}
	select {
	case s.chunkSlots <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// read sends on a chunk of at most so many rows.
func (r *chunkReading) read(ctx context.Context, c *source.Conn, p *pass, query string, left int) error {
	builder := column.NewBuilder(&p.columns)
	send := func() error {
		rows := int64(builder.Len())
		if rows == 0 {
			return nil
		}
		r.bytes.Add(int64(builder.Bytes()))
		p.rows.Add(rows)
		p.at.feed.reading.Add(rows)
		out, err := p.projection.apply(builder.Finish())
		if err != nil {
			return err
		}
		select {
		case r.batches <- out:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	received := 0
	err := c.Select(query, builder, func(bytes int) error {
		if shape := p.shape.Load(); received == 0 && shape != nil {
			builder.Reserve(shape, max(min(shape.Rows, left), 0))
		}
		left--
		// A null takes a bit on the wire and several bytes in a column.
		if received += bytes + 2*len(p.columns.Columns); received < r.sizes.batchBytes {
			return nil
		}
		received = 0
		p.shape.Store(builder.Shape())
		return send()
	})
	if err != nil {
		return fmt.Errorf("%s: %w", p.at, err)
	}
	return send()
}
