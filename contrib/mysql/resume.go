package mysql

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tarn-table/tarn/contrib/mysql/internal/ddl"
	"github.com/tarn-table/tarn/table"
)

// openWriter opens a table, if it exists, and reads its progress. What is wrong
// with the table itself stops the writer, and is no error here.
func (m *Mirror) openWriter(ctx context.Context, name string) (*writer, error) {
	_, merged := m.config.Merge[name]
	w := &writer{
		mirror: m, name: name, merged: merged, log: m.options.Logger.With("table", name), woken: make(chan struct{}, 1),
		stored: map[string]*progress{}, roundTime: m.config.SnapshotInterval,
	}
	t, err := table.Open(ctx, m.config.Location(name), m.tableOptions)
	if errors.Is(err, table.ErrNoTable) {
		return w, nil
	}
	if err == nil {
		w.table = t
		err = w.readTable(ctx)
	}
	if permanent(err) {
		w.stop(err)
	} else if err != nil {
		if t != nil {
			err = errors.Join(err, t.Close(ctx))
		}
		return nil, fmt.Errorf("opening the table %s: %w", name, err)
	}
	return w, nil
}

func (w *writer) readTable(ctx context.Context) error {
	snapshot, err := w.table.Snapshot(ctx, nil)
	if err != nil {
		return err
	}
	key := snapshot.KeyColumns()
	if w.merged != (key[0] == ShardColumn) {
		return stopf("it was created with another [merge] setting; %s", recreateAdvice)
	}
	w.setKey(snapshot.Schema(), key)
	for name, source := range snapshot.Sources() {
		if !strings.HasPrefix(name, progressPrefix) {
			continue
		}
		p, err := decodeProgress(source)
		if err != nil {
			return err
		}
		w.stored[name] = p
		if !source.Retired {
			w.unretired = append(w.unretired, name)
		}
	}
	if len(w.stored) == 0 {
		return stopf("there is a table at its place that is no mirror")
	}
	return nil
}

// storedProgress returns a copy of what the table held for a server when it was opened.
func (w *writer) storedProgress(s *server) *progress {
	if p := w.stored[s.progressName()]; p != nil {
		return p.clone()
	}
	return &progress{shards: map[ddl.Table]shard{}}
}

// resume matches a server's stored progress with the shards that it has now.
func (w *writer) resume(r *reader, in *inspection, tables []ddl.Table) {
	p, resync := w.storedProgress(r.server), slices.Contains(w.mirror.options.Resync, w.name)
	if len(tables) == 0 && (!w.merged || w.stored[r.server.progressName()] == nil) {
		return
	}
	if p.stored == "" || resync {
		p.position, p.seen = in.head.Visible, in.head.Visible
	}
	w.wipe = resync && w.table != nil && (w.merged || !slices.Contains(w.unretired, r.server.progressName()))
	for name, s := range p.shards {
		switch present := slices.Contains(tables, name); {
		case resync && !present:
			delete(p.shards, name)
			continue
		case resync || s.Detached && present:
			s.reload()
		case !r.server.config.selects(name) || w.mirror.config.tableFor(name) != w.name:
			s.Detached = true
		}
		p.shards[name] = s
	}
	for _, name := range tables {
		if _, known := p.shards[name]; !known {
			p.shards[name] = shard{Load: true}
		}
		if t := in.described[name]; t != nil {
			w.expectedRows, w.expectedBytes = w.expectedRows+t.Rows, w.expectedBytes+t.Bytes
		}
	}
	if err := w.checkResumable(r.server, p, resync); err != nil {
		w.stop(err)
	}
	f := w.addFeed(r, p)
	for name, s := range p.shards {
		if !s.Detached {
			r.route(f, name)
		}
	}
}

func (w *writer) checkResumable(s *server, p *progress, resync bool) error {
	for _, name := range w.unretired {
		if !w.merged && name != s.progressName() && !resync {
			return stopf("it mirrors the source %q, not %q; restore that name, or %s", strings.TrimPrefix(name, progressPrefix), s.config.Name, resyncAdvice)
		}
	}
	if keys := w.mirror.options.Keys; p.fingerprint != nil {
		if keys == nil {
			return stopf("it has encrypted columns, and there is no keys_file")
		}
		fingerprint, err := keys.fingerprint()
		if err != nil {
			return err
		}
		if !resync && !bytes.Equal(fingerprint, p.fingerprint) {
			return stopf("it was encrypted with other keys; use those, or %s", resyncAdvice)
		}
	}
	for name, shard := range p.shards {
		for _, b := range shard.Columns {
			if err := w.checkSeal(name, b); err != nil && shard.live() {
				return err
			}
		}
	}
	return nil
}

// checkSeal refuses to go on writing a column otherwise than the config marks it.
func (w *writer) checkSeal(name ddl.Table, b binding) error {
	switch want := w.mirror.config.Sensitive.sealFor(name, b.Name, b.Key); {
	case b.Seal == randomized && want == deterministic:
		return stopf("%s: the column %s is marked joinable, but the table has it encrypted at random; %s", name, b.Name, resyncAdvice)
	case b.Seal == unsealed && want != unsealed:
		return stopf("%s: the column %s is marked sensitive, but the table has it in the clear; %s (history keeps the clear values until it is cleaned), or %s",
			name, b.Name, resyncAdvice, recreateAdvice)
	}
	return nil
}

func (w *writer) addFeed(r *reader, p *progress) *feed {
	f := &feed{server: r.server, writer: w, delivered: p.position}
	f.committed.Store(p)
	r.feeds = append(r.feeds, f)
	w.mu.Lock()
	defer w.mu.Unlock()
	f.closed = w.failure != nil
	w.feeds = append(w.feeds, f)
	return f
}
