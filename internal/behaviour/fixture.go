package behaviour

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarn-table/tarn/compaction"
	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
	"github.com/tarn-table/tarn/table"
)

// fixture is one test's table, with calls that end the test if they fail.
type fixture struct {
	*testing.T
	site
	variant
	ctx   context.Context
	table *table.Table
	// hook, on a site with onStore, sees every call of the store.
	hook atomic.Pointer[func(storagetest.Call) error]
}

// site is where a test's table lies.
type site struct {
	location string
	opts     table.Options
	store    storage.Store
	onStore  OnStore
}

func (p Place) site(t testing.TB) site {
	location, opts := p(t)
	return site{location: location, opts: opts, store: openStore(t, location, opts)}
}

func (o OnStore) site(testing.TB) site {
	return site{location: "memory", store: storagetest.NewMemory(), onStore: o}
}

// variant is a choice that must not change an answer. The zero one is the defaults.
type variant struct {
	kind  table.Type
	index string
	// compacts has each write of a script followed by a fold or a full compaction.
	compacts bool
}

func (v variant) String() string {
	if v.compacts {
		return fmt.Sprintf("%s,%s,compacted", v.kind, v.index)
	}
	return fmt.Sprintf("%s,%s", v.kind, v.index)
}

// plainSpec has the columns that scripts use.
func plainSpec() table.Spec {
	text, number := arrow.BinaryTypes.String, arrow.PrimitiveTypes.Int64
	return table.Spec{Key: []string{"id"}, OrderBy: "version", Schema: arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: text}, {Name: "version", Type: number}, {Name: "a", Type: number}, {Name: "b", Type: number}, {Name: "p", Type: text},
	}, nil)}
}

func partitioned(s *table.Spec) { s.PartitionBy = []table.Partitioning{{Column: "p"}} }

func groupsOf(bytes int64) func(*table.Spec) { return func(s *table.Spec) { s.GroupBytes = bytes } }

func withColumns(columns ...string) func(*table.Spec) {
	return func(s *table.Spec) {
		s.Schema = arrow.NewSchema(append(s.Schema.Fields(), schemaOf(columns...).Fields()...), nil)
	}
}

// create makes the table. One with the bucket index has its partition in its key.
func (f *fixture) create(changes ...func(*table.Spec)) {
	f.Helper()
	spec := plainSpec()
	spec.Type, spec.Index = f.kind, f.index
	for _, change := range changes {
		change(&spec)
	}
	if f.index == table.BucketIndex {
		spec.KeyScope = table.PartitionScope
	}
	f.table = f.keep(table.Create(f.ctx, f.location, spec, f.options()))
}

func (f *fixture) options(changes ...func(*table.Options)) *table.Options {
	opts := f.opts
	opts.Maintenance = table.Manual
	for _, change := range changes {
		change(&opts)
	}
	if f.onStore == nil {
		return &opts
	}
	return f.onStore(opts, storagetest.Intercept(f.store, func(call storagetest.Call) error {
		if hook := f.hook.Load(); hook != nil {
			return (*hook)(call)
		}
		return nil
	}), nil)
}

func (f *fixture) intercept(hook func(storagetest.Call) error) { f.hook.Store(&hook) }

func commits(call storagetest.Call) bool {
	return call.Kind == storagetest.PutIfAbsent && strings.HasSuffix(call.Name, ".commit")
}

// open returns another handle on the table.
func (f *fixture) open(changes ...func(*table.Options)) *table.Table {
	f.Helper()
	return f.keep(table.Open(f.ctx, f.location, f.options(changes...)))
}

func (f *fixture) keep(t *table.Table, err error) *table.Table {
	f.Helper()
	check(f, err)
	f.Cleanup(func() { check(f, t.Close(context.Background())) })
	return t
}

func (f *fixture) ok(commit table.Commit, err error) table.Commit {
	f.Helper()
	check(f, err)
	return commit
}

// write commits each script.
func (f *fixture) write(scripts ...string) (last table.Commit) {
	f.Helper()
	for _, text := range scripts {
		last = f.upsert(f.script(text))
	}
	return last
}

func (f *fixture) upsert(rows array.RecordReader) table.Commit {
	f.Helper()
	commit := f.ok(f.table.Upsert(f.ctx, rows, nil))
	if f.compacts {
		f.compact([]compaction.Action{compaction.Fold, compaction.Full}[commit.Number/2%2])
	}
	return commit
}

func (f *fixture) compact(action compaction.Action) {
	f.Helper()
	f.ok(f.table.Compact(f.ctx, &table.CompactOptions{Strategy: compaction.All(action)}))
}

func (f *fixture) transact(change func(*table.Tx) error) table.Commit {
	f.Helper()
	return f.ok(f.table.Transact(f.ctx, change))
}

// begin stages a script on a handle of its own, which learns of no later commit
// until it loses to one.
func (f *fixture) begin(script string, opts *table.WriteOptions, changes ...func(*table.Options)) *table.Tx {
	f.Helper()
	tx, err := f.open(changes...).Begin(f.ctx, nil)
	check(f, err)
	f.Cleanup(tx.Abort)
	check(f, tx.Upsert(f.ctx, f.script(script), opts))
	return tx
}

// clean keeps no history.
func (f *fixture) clean() table.CleanReport {
	f.Helper()
	report, err := f.table.Clean(f.ctx, &table.CleanOptions{Retain: table.Retention{Commits: 1}})
	check(f, err)
	return report
}

func (f *fixture) snapshot() *table.Snapshot {
	f.Helper()
	s, err := f.table.Snapshot(f.ctx, nil)
	check(f, err)
	return s
}

func (f *fixture) files() (names []string) {
	f.Helper()
	objects, err := storagetest.ListAll(f.ctx, f.store, "")
	check(f, err)
	for _, object := range objects {
		names = append(names, object.Name)
	}
	return names
}

// want checks all the table's rows, and that it is sound.
func (f *fixture) want(rows ...string) {
	f.Helper()
	s := f.snapshot()
	f.same(f.lines(s.Scan(f.ctx, nil)), rows...)
	check(f, s.Verify(f.ctx))
}

func (f *fixture) wantCount(rows int) {
	f.Helper()
	count, err := f.snapshot().Count(f.ctx)
	check(f, err)
	equal(f, "rows", count, int64(rows))
}

// same compares lines in any order.
func (f *fixture) same(got []string, want ...string) {
	f.Helper()
	if got, want = slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)); !slices.Equal(got, want) {
		f.Fatalf("got %q, want %q", got, want)
	}
}

func (f *fixture) is(err, want error) {
	f.Helper()
	if !errors.Is(err, want) {
		f.Fatalf("got the error %v, want %v", err, want)
	}
}

// refused checks that an error is an *InputError about a column and a row.
func (f *fixture) refused(err error, column string, row int64) {
	f.Helper()
	if bad := as[*table.InputError](f, err); bad.Column != column || bad.Row != row {
		f.Fatalf("the error %q names column %q and row %d, want %q and %d", bad, bad.Column, bad.Row, column, row)
	}
}

func as[E error](t testing.TB, err error) E {
	t.Helper()
	typed, ok := errors.AsType[E](err)
	if !ok {
		t.Fatalf("got the error %v, want a %T", err, typed)
	}
	return typed
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func errorOf[T any](_ T, err error) error { return err }
