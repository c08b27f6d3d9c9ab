package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
	"gocloud.dev/blob"

	"github.com/tarn-table/tarn/contrib/mysql/internal/ddl"
	"github.com/tarn-table/tarn/contrib/mysql/internal/source"
	"github.com/tarn-table/tarn/table"
)

// Options are what a program can add to a Config.
type Options struct {
	// Logger gets findings, progress and retries. By default nothing is logged.
	Logger *slog.Logger
	// Keys take the place of Sensitive.KeysFile.
	Keys *Keys
	// Bucket, if set, holds the tables, and Config.Lake is a folder in it.
	Bucket *blob.Bucket
	// Maintenance says when the tables are compacted and cleaned.
	Maintenance table.Maintenance
	// Resync names tables that forget their progress and take a new snapshot.
	Resync []string
}

// maxRounds is how many tables read their snapshots at once.
const maxRounds = 4

// Mirror keeps Tarn tables equal to their MySQL sources. It is safe for concurrent use.
type Mirror struct {
	config       *Config
	options      Options
	tableOptions *table.Options
	sizes        sizes
	backlog      *backlog
	servers      []*server
	roundSlots   chan struct{}

	cancel  context.CancelFunc
	ended   <-chan struct{}
	running sync.WaitGroup

	mu      sync.Mutex // guards writers
	writers map[string]*writer
}

func connect(config *Config) (_ *Config, servers []*server, err error) {
	if config == nil {
		return nil, nil, errors.New("there is no config")
	}
	if config, err = config.complete(); err != nil {
		return nil, nil, err
	}
	for i := range config.Sources {
		s, err := newServer(&config.Sources[i])
		if err != nil {
			return nil, nil, err
		}
		servers = append(servers, s)
	}
	return config, servers, nil
}

func closeServers(servers []*server) {
	for _, s := range servers {
		s.Close()
	}
}

// Start checks the sources, opens the tables, and mirrors in the background
// until ctx ends or Close is called. A fatal finding gives a *CheckError.
func Start(ctx context.Context, config *Config, options *Options) (*Mirror, error) {
	m, err := newMirror(config, options)
	if err != nil {
		return nil, err
	}
	ctx, m.cancel = context.WithCancel(ctx)
	m.ended = ctx.Done()
	readers, err := m.prepare(ctx)
	if err != nil {
		m.cancel()
		_ = m.Close(ctx) // the first error says more
		return nil, err
	}
	for _, w := range m.writers {
		m.running.Go(func() { w.run(ctx) })
	}
	for _, r := range readers {
		m.running.Go(func() { r.run(ctx) })
	}
	return m, nil
}

func newMirror(config *Config, options *Options) (m *Mirror, err error) {
	m = &Mirror{options: *cmp.Or(options, &Options{}), writers: map[string]*writer{}, roundSlots: make(chan struct{}, maxRounds)}
	if m.config, m.servers, err = connect(config); err != nil {
		return nil, err
	}
	m.options.Logger = cmp.Or(m.options.Logger, slog.New(slog.DiscardHandler))
	if sensitive := m.config.Sensitive; m.options.Keys == nil && sensitive.KeysFile != "" {
		if m.options.Keys, err = LoadKeys(sensitive.KeysFile); err != nil {
			return nil, err
		}
	} else if m.options.Keys == nil && len(sensitive.Encrypt)+len(sensitive.Joinable) > 0 {
		return nil, errors.New("sensitive columns need keys_file; `tarn-mysql keygen FILE` makes one")
	}
	m.sizes = divideMemory(m.config.Memory, m.config.Sources)
	m.tableOptions = &table.Options{
		Bucket: m.options.Bucket, Budget: table.NewBudget(m.sizes.tables), SpillDir: m.config.SpillDir,
		Writer: "tarn-mysql", Maintenance: m.options.Maintenance, Logger: slog.New(warningsOnly{m.options.Logger.Handler()}),
	}
	m.backlog, err = newBacklog(m.sizes.backlog, m.config.SpillDir)
	return m, err
}

// prepare checks the sources and ties each of their tables to a writer.
func (m *Mirror) prepare(ctx context.Context) (readers []*reader, err error) {
	inspections, findings := inspect(ctx, m.config, m.servers)
	if fatal := slices.DeleteFunc(slices.Clone(findings), func(f Finding) bool { return f.Severity != Fatal }); len(fatal) > 0 {
		return nil, &CheckError{fatal}
	}
	for _, f := range findings {
		m.options.Logger.Warn(f.String(), "severity", string(f.Severity))
	}
	shards := map[string]map[*inspection][]ddl.Table{}
	for name := range m.config.Merge { // one may have lost its last shard on some server
		shards[name] = map[*inspection][]ddl.Table{}
	}
	for _, in := range inspections {
		readers = append(readers, &reader{
			mirror: m, server: in.server, log: m.options.Logger.With("source", in.config.Name), replica: uuid.New(),
			foldNames: in.variables["lower_case_table_names"] == "1", delivered: in.head.Visible,
			routes: map[ddl.Table]*route{}, prepared: map[string]*preparedXA{},
		})
		for _, t := range in.selected {
			name := m.config.tableFor(t)
			if shards[name] == nil {
				shards[name] = map[*inspection][]ddl.Table{}
			}
			shards[name][in] = append(shards[name][in], t)
		}
	}
	for _, name := range m.options.Resync {
		if shards[name] == nil {
			return nil, fmt.Errorf("there is no table %q to resync; the tables are %q", name, slices.Sorted(maps.Keys(shards)))
		}
	}
	for name, tables := range shards {
		w, err := m.openWriter(ctx, name)
		if err != nil {
			return nil, err
		}
		m.writers[name] = w
		for i, in := range inspections {
			w.resume(readers[i], in, tables[in])
		}
	}
	return readers, nil
}

var errNameTaken = errors.New("another source has a table of the same name; add both under [merge], or exclude one")

// attach returns the feed for a table that has appeared while the mirror runs.
func (m *Mirror) attach(ctx context.Context, r *reader, t ddl.Table) (_ *feed, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	name := m.config.tableFor(t)
	w := m.writers[name]
	if w == nil {
		if w, err = m.openWriter(ctx, name); err != nil {
			return nil, err
		}
		m.writers[name] = w
		defer m.running.Go(func() { w.run(ctx) })
	}
	feeds := w.currentFeeds()
	if i := slices.IndexFunc(feeds, func(f *feed) bool { return f.server == r.server }); i >= 0 {
		return feeds[i], nil
	}
	if !w.merged && len(feeds) > 0 {
		return nil, errNameTaken
	}
	p := w.storedProgress(r.server)
	p.position = p.position.Union(r.position).Clone()
	return w.addFeed(r, p), nil
}

func (m *Mirror) currentWriters() []*writer {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.SortedFunc(maps.Values(m.writers), func(a, b *writer) int { return cmp.Compare(a.name, b.name) })
}

// failures returns the errors of the tables that have stopped, and whether that is all of them.
func (m *Mirror) failures() (all bool, err error) {
	all = true
	for _, w := range m.currentWriters() {
		failure := w.stopped()
		all, err = all && failure != nil, errors.Join(err, failure)
	}
	return all, err
}

// ErrClosed reports a Sync that the mirror's end cut short.
var ErrClosed = errors.New("the mirror has ended")

// Sync returns once every table has finished its snapshot and holds all that
// its sources had committed when Sync was called. It does not wait for tables
// that have stopped, and returns a *TableError for each.
func (m *Mirror) Sync(ctx context.Context) error {
	heads := map[*server]*source.Head{}
	for {
		if m.reached(ctx, heads) {
			_, err := m.failures()
			return err
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-m.ended:
			return ErrClosed
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// reached fills in the heads that are missing, and reports whether all tables have got there.
func (m *Mirror) reached(ctx context.Context, heads map[*server]*source.Head) bool {
	for _, s := range m.servers {
		last := s.delivered.Load()
		if last != nil && last.failure != nil {
			continue
		}
		if heads[s] == nil && s.streaming.Load() {
			if head, err := s.Head(ctx); err == nil {
				heads[s] = &head
				s.awaited.Store(&head)
			}
		}
		// Once the reader is there, any table that was created on the way has its writer.
		if heads[s] == nil || last == nil || !last.seen.Contains(heads[s].Visible) {
			return false
		}
	}
	for _, w := range m.currentWriters() {
		for _, f := range w.currentFeeds() {
			p, head := f.committed.Load(), heads[f.server]
			if w.stopped() == nil && (head == nil || !p.seen.Contains(head.Visible) || p.any(shard.needsRound)) {
				return false
			}
		}
	}
	return true
}

// Wait returns when the mirror ends or every table has stopped, with a
// *TableError for each table that has.
func (m *Mirror) Wait() error {
	for {
		all, err := m.failures()
		if all {
			return err
		}
		select {
		case <-m.ended:
			_, err = m.failures()
			return err
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// Close ends the mirror; what was not committed is read again next time. Unless
// ctx is done, the tables first do the maintenance that is overdue.
func (m *Mirror) Close(ctx context.Context) (err error) {
	m.cancel()
	m.running.Wait()
	closeServers(m.servers)
	for _, w := range m.currentWriters() {
		if w.table != nil {
			err = errors.Join(err, w.table.Close(ctx))
			w.table = nil
		}
	}
	return err
}
