package mysql

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/tarn-table/tarn/table"
)

// Phase is what a table is doing.
type Phase string

// The phases.
const (
	Snapshot  Phase = "snapshot"  // rows are still to be read
	Backfill  Phase = "backfill"  // DDL has changed values, which are being read again
	Streaming Phase = "streaming" // it follows the binlog
	Stopped   Phase = "stopped"
)

// Status is how far one source has come in one table.
type Status struct {
	Table  string `json:"table"`
	Source string `json:"source"`
	Phase  Phase  `json:"phase"`
	// ShardsDone of the source's Shards have nothing left to read.
	Shards     int `json:"shards"`
	ShardsDone int `json:"shards_done"`
	// RowsRead of about RowsExpected have been read from the shards in progress.
	RowsRead     int64 `json:"rows_read"`
	RowsExpected int64 `json:"rows_expected"`
	// Position is the GTID set that the table has committed.
	Position string `json:"position"`
	// Watermark is the source's time up to which the table is complete, and Lag
	// its age. Both are zero until the first snapshot ends.
	Watermark time.Time     `json:"watermark,omitzero"`
	Lag       time.Duration `json:"lag_ns"`
	// Backlog is the size of the changes that wait for a commit.
	Backlog int64 `json:"backlog_bytes"`
	// Problem is why the table has stopped, or what it is retrying.
	Problem string `json:"problem,omitempty"`
}

func (p *progress) status(table string, s *server) Status {
	status := Status{Table: table, Source: s.config.Name, Phase: Streaming, Position: p.position.String(), Watermark: p.watermark}
	if !p.watermark.IsZero() {
		status.Lag = max(time.Since(p.watermark), 0)
	}
	for _, shard := range p.shards {
		switch {
		case shard.Detached:
			continue
		case !shard.incomplete():
			status.ShardsDone++
		case shard.Load:
			status.Phase = Snapshot
		case status.Phase == Streaming:
			status.Phase = Backfill
		}
		status.Shards++
		status.RowsRead, status.RowsExpected = status.RowsRead+shard.Read, status.RowsExpected+shard.Estimate
	}
	return status
}

// Status returns a line for each table and source, in the order of the tables' names.
func (m *Mirror) Status() (all []Status) {
	for _, w := range m.currentWriters() {
		w.mu.Lock()
		failure, trouble := w.failure, w.trouble
		w.mu.Unlock()
		for _, f := range w.currentFeeds() {
			status := f.committed.Load().status(w.name, f.server)
			status.Backlog, _ = f.load()
			status.RowsRead += f.reading.Load()
			if lost := f.server.trouble.Load(); failure != nil {
				status.Phase, status.Problem = Stopped, errors.Unwrap(failure).Error()
			} else if trouble != nil {
				status.Problem = trouble.Error()
			} else if lost != nil {
				status.Problem = (*lost).Error()
			}
			all = append(all, status)
		}
	}
	return all
}

// ReadStatus reads the progress that the tables have stored, whether or not a
// mirror runs. It asks the sources which tables there are.
func ReadStatus(ctx context.Context, config *Config, options *Options) (all []Status, err error) {
	config, servers, err := connect(config)
	if err != nil {
		return nil, err
	}
	defer closeServers(servers)
	suppliers := map[string][]*server{}
	for _, s := range servers {
		tables, err := s.Tables(ctx)
		if err != nil {
			return nil, err
		}
		for _, t := range tables {
			if name := config.tableFor(t); s.config.selects(t) && !slices.Contains(suppliers[name], s) {
				suppliers[name] = append(suppliers[name], s)
			}
		}
	}
	reading := &table.Options{Maintenance: table.Manual}
	if options != nil {
		reading.Bucket = options.Bucket
	}
	for _, name := range slices.Sorted(maps.Keys(suppliers)) {
		sources, err := storedSources(ctx, config.Location(name), reading)
		if err != nil {
			return nil, err
		}
		for _, s := range suppliers[name] {
			p, err := decodeProgress(sources[s.progressName()])
			if err != nil {
				return nil, &TableError{name, err}
			}
			status := p.status(name, s)
			if p.stored == "" {
				status.Phase = Snapshot
			}
			all = append(all, status)
		}
	}
	return all, nil
}

func storedSources(ctx context.Context, location string, options *table.Options) (_ map[string]table.Source, err error) {
	t, err := table.Open(ctx, location, options)
	if errors.Is(err, table.ErrNoTable) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, t.Close(ctx)) }()
	snapshot, err := t.Snapshot(ctx, nil)
	if err != nil {
		return nil, err
	}
	return snapshot.Sources(), nil
}
