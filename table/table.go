package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"sync"
	"sync/atomic"

	"github.com/tarn-table/tarn/filegroup"
	"github.com/tarn-table/tarn/index"
	"github.com/tarn-table/tarn/internal/budget"
	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/internal/parallel"
	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/metadata"
	"github.com/tarn-table/tarn/timeline"
)

// Table is an open table. It is safe for concurrent use, and must be closed.
//
// It holds caches and no truth: all that a table is lies in its storage, so any
// number of Tables, in any processes, may have one location open.
type Table struct {
	location string
	opts     Options
	budget   *budget.Budget
	// store may have a cache in front of origin.
	store, origin storage.Store
	timeline      *timeline.Timeline
	files         *filegroup.Files
	metadata      *metadata.Tables
	indexes       map[string]index.Index
	observer      *observer
	keeper        keeper

	lastLayout atomic.Pointer[ops.Layout]
	// waited holds the name of the last turn that was waited out.
	waited atomic.Value

	// life ends at Close, which then waits for the calls in progress.
	life  context.Context
	stop  context.CancelFunc
	mu    sync.Mutex
	calls sync.WaitGroup
}

// Create makes a table at a path or a gocloud.dev/blob URL, whose driver the
// program must import. Its first commit is number 0.
func Create(ctx context.Context, location string, spec Spec, opts *Options) (*Table, error) {
	return connect(ctx, location, opts, func(t *Table) (err error) {
		first := &timeline.State{Sources: map[string]timeline.Source{}}
		if first.Config, err = spec.config(fmt.Sprintf("%08x", uint32(t.opts.random()))); err != nil {
			return err
		}
		if _, err := t.indexOf(first.Config); err != nil {
			return err
		}
		for _, name := range spec.Sources {
			if err := (Progress{Source: name}).check(); err != nil {
				return err
			}
			first.Sources[sourceName(name)] = timeline.Source{}
		}
		commit := Commit{ID: t.newID(0), Operation: "create", Writer: t.opts.Writer}
		t.timeline, err = timeline.Create(ctx, t.store, t.opts.random, first, commit)
		return err
	})
}

// Open opens the table at a path or a gocloud.dev/blob URL.
func Open(ctx context.Context, location string, opts *Options) (*Table, error) {
	return connect(ctx, location, opts, func(t *Table) (err error) {
		if t.timeline, err = timeline.Open(ctx, t.store, t.opts.random); err == nil {
			_, err = t.indexOf(t.timeline.Known().Config)
		}
		return err
	})
}

// OpenOrCreate opens a table, and makes it first if there is none, so that a
// program starts the same way each time. It refuses an existing table whose key,
// key scope or ordering columns are not the spec's, since writes would then mean
// something else. The rest of the spec can change over a table's life, and is
// not compared.
func OpenOrCreate(ctx context.Context, location string, spec Spec, opts *Options) (*Table, error) {
	wanted, err := spec.config("")
	if err != nil {
		return nil, err
	}
	t, err := Open(ctx, location, opts)
	if errors.Is(err, ErrNoTable) {
		if t, err = Create(ctx, location, spec, opts); errors.Is(err, ErrTableExists) {
			t, err = Open(ctx, location, opts)
		}
	}
	if err != nil {
		return nil, err
	}
	if has, wants := rulesOf(t.timeline.Known().Config), rulesOf(wanted); has != wants {
		_ = t.release()
		return nil, inputf("", "the table at %s has %s, but the spec has %s", t.location, has, wants)
	}
	return t, nil
}

func connect(ctx context.Context, location string, opts *Options, start func(*Table) error) (*Table, error) {
	t := &Table{location: storage.Redact(location), opts: orZero(opts).withDefaults(), indexes: map[string]index.Index{}}
	t.budget = t.opts.Budget.pool
	var err error
	if t.origin, err = t.openStore(ctx, location); err != nil {
		return nil, err
	}
	if t.store = t.origin; t.origin.Remote() && t.opts.store == nil {
		isIndex := func(name string) bool { return path.Dir(name) == timeline.MetadataFolder }
		if t.store, err = storage.NewCache(t.origin, t.opts.CacheDir, t.opts.CacheBytes, isIndex); err != nil {
			return nil, errors.Join(err, t.origin.Close())
		}
	}
	t.life, t.stop = context.WithCancel(context.WithoutCancel(ctx))
	t.files = filegroup.NewFiles(t.store, t.budget.Total()/32)
	t.metadata = metadata.New(t.store, t.budget.Total()/16, t.opts.Workers)
	for _, x := range []index.Index{t.opts.Index, index.Record(), index.Bloom(), index.Bucket()} {
		if x != nil {
			t.indexes[x.Name()] = x
		}
	}
	t.keeper.init(t)
	err = func() (err error) {
		defer parallel.Recover(&err)
		if t.observer, err = newObserver(t.location, t.opts); err != nil {
			return err
		}
		return start(t)
	}()
	if err != nil {
		_ = t.release()
		if errors.As(err, new(*InputError)) {
			return nil, err
		}
		return nil, fmt.Errorf("%s: %w", t.location, err)
	}
	return t, nil
}

func (t *Table) openStore(ctx context.Context, location string) (storage.Store, error) {
	opts := storage.BucketOptions{PrefetchBytes: t.budget.Total() / 8}
	switch {
	case t.opts.store != nil:
		return t.opts.store, nil
	case t.opts.Bucket != nil:
		opts.Folder = location
		return storage.NewBucket(t.opts.Bucket, opts)
	}
	return storage.Open(ctx, location, opts)
}

// Location returns where the table is, without any secrets.
func (t *Table) Location() string { return t.location }

// Close finishes the upkeep that this Table's writes made due, unless ctx ends
// first, and then stops all calls in progress. It may return a
// *MaintenanceError, which leaves every commit intact.
func (t *Table) Close(ctx context.Context) error {
	if t.life.Err() != nil {
		return nil
	}
	t.keeper.drain(ctx)
	return cmp.Or(t.release(), t.keeper.failure())
}

func (t *Table) release() error {
	t.mu.Lock()
	closed := t.life.Err() != nil
	t.stop()
	t.mu.Unlock()
	if closed {
		return nil
	}
	t.calls.Wait()
	return errors.Join(t.metadata.Close(), t.store.Close())
}

// enter admits a call, which Close will cancel and wait for.
func (t *Table) enter(ctx context.Context) (_ context.Context, leave func(), _ error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.life.Err() != nil {
		return nil, nil, fmt.Errorf("table %w", ErrClosed)
	}
	t.calls.Add(1)
	ctx, cancel := context.WithCancel(ctx)
	forget := context.AfterFunc(t.life, cancel)
	return ctx, func() {
		forget()
		cancel()
		t.calls.Done()
	}, nil
}

// do runs one public operation: it is traced, ends at Close, and cannot panic.
func (t *Table) do(ctx context.Context, operation string, work func(context.Context) error) (err error) {
	caller := ctx
	ctx, leave, err := t.enter(ctx)
	if err != nil {
		return err
	}
	defer leave()
	ctx, finish := t.observer.start(ctx, operation)
	defer func() {
		if errors.Is(err, context.Canceled) && caller.Err() == nil && t.life.Err() != nil && !errors.As(err, new(*UnknownOutcomeError)) {
			err = fmt.Errorf("table %w", ErrClosed)
		}
		finish(err)
	}()
	defer parallel.Recover(&err)
	return work(ctx)
}

// call is do for an operation with a result.
func call[T any](ctx context.Context, t *Table, operation string, work func(context.Context) (T, error)) (result T, err error) {
	err = t.do(ctx, operation, func(ctx context.Context) (err error) {
		result, err = work(ctx)
		return err
	})
	return result, err
}

// layout resolves a configuration. One configuration keeps giving one Layout,
// which spares batches a projection.
func (t *Table) layout(c *timeline.Config) *ops.Layout {
	l := t.lastLayout.Load()
	if l == nil || l.Config != c {
		l = ops.NewLayout(c)
		t.lastLayout.Store(l)
	}
	return l
}

func (t *Table) sortOptions() ops.SortOptions {
	var bytes, rows int64
	for _, g := range t.timeline.Known().Groups {
		if g.Base != nil {
			bytes, rows = bytes+g.Base.Bytes, rows+g.Base.Rows
		}
	}
	return ops.SortOptions{Budget: t.budget, Workers: t.opts.Workers, Dir: t.opts.SpillDir, StoredBytes: bytes / max(rows, 1)}
}

// readers returns how many reads to run at once. Remote ones mostly wait.
func (t *Table) readers() int {
	const most = 16
	if t.store.Remote() && t.opts.Workers > 1 {
		return min(4*t.opts.Workers, most)
	}
	return min(t.opts.Workers, most)
}

// newReader returns a reader whose windows are small enough to stay in a core's
// cache, and for the most readers to fit the budget.
func (t *Table) newReader(l *ops.Layout, columns []int) *filegroup.Reader {
	return t.files.NewReader(l, columns, t.budget.WindowBytes()/4)
}
