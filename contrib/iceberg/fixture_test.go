package iceberg_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	icetable "github.com/apache/iceberg-go/table"
	_ "gocloud.dev/blob/s3blob"

	"github.com/tarn-table/tarn/contrib/iceberg"
	"github.com/tarn-table/tarn/internal/model"
	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/table"
)

func onDisk(t *testing.T) string { return t.TempDir() }

func onS3(t *testing.T) string {
	bucket, parameters, ok := strings.Cut(os.Getenv("TARN_TEST_S3"), "?")
	if !ok {
		t.Fatal(`TARN_TEST_S3 is not set: run eval "$(.ci/servers start)"`)
	}
	return bucket + "/iceberg-" + rand.Text() + "?" + parameters
}

func onEachStore(t *testing.T, test func(t *testing.T, location string)) {
	t.Run("disk", func(t *testing.T) { test(t, onDisk(t)) })
	t.Run("s3", func(t *testing.T) { test(t, onS3(t)) })
}

// fixture is a Tarn table, with a writer's handle on it.
type fixture struct {
	t        *testing.T
	ctx      context.Context
	location string
	table    *table.Table
	store    storage.Store
	// unfit names the engines that cannot read this table.
	unfit []string
}

func newFixture(t *testing.T, location string, spec table.Spec) *fixture {
	f := &fixture{t: t, ctx: t.Context(), location: location}
	f.table = must(table.Create(f.ctx, location, spec, model.WithIndex(&table.Options{Maintenance: table.Manual})))(t)
	closeAfter(t, f.table)
	f.store = must(storage.Open(f.ctx, location, storage.BucketOptions{}))(t)
	t.Cleanup(func() { check(t, f.store.Close()) })
	return f
}

type parcel struct {
	ID      int64
	Version int64
	City    string
	At      time.Time
	Weight  int32
}

var (
	cities   = []string{"Oslo", "São Paulo", "a/b%20c+d"}
	firstDay = time.Date(2024, 2, 29, 5, 0, 0, 0, time.UTC)
	keepNone = table.Retention{Commits: 1}
)

// newParcels makes a table of 90 parcels in three cities.
func newParcels(t *testing.T, location string) *fixture {
	f := newFixture(t, location, table.Spec{
		Schema: must(table.SchemaOf[parcel]())(t), Key: []string{"id"}, OrderBy: "version",
		PartitionBy: []table.Partitioning{{Column: "city"}},
	})
	f.put(0, 90, 0)
	return f
}

// parcels returns rows that move to another city with every third version.
func parcels(first, end, version int64) (rows []parcel) {
	for id := first; id < end; id++ {
		rows = append(rows, parcel{id, version, cities[(id/30+version/3)%3], firstDay.AddDate(0, 0, int(id/45)), int32(id*10 + version)})
	}
	return rows
}

func (f *fixture) put(first, end, version int64) table.Commit {
	f.t.Helper()
	return must(f.table.Upsert(f.ctx, table.Structs(parcels(first, end, version)), nil))(f.t)
}

func (f *fixture) change(change func(*table.Tx) error) table.Commit {
	f.t.Helper()
	return must(f.table.Transact(f.ctx, change))(f.t)
}

func (f *fixture) alter(changes ...table.SchemaChange) {
	f.t.Helper()
	f.change(func(tx *table.Tx) error { return tx.Alter(f.ctx, changes...) })
}

// scrape compacts, and cleans all that no pin keeps.
func (f *fixture) scrape() {
	f.t.Helper()
	must(f.table.Compact(f.ctx, nil))(f.t)
	must(f.table.Clean(f.ctx, &table.CleanOptions{Retain: keepNone}))(f.t)
}

func (f *fixture) head() *table.Snapshot { return must(f.table.Snapshot(f.ctx, nil))(f.t) }

func (f *fixture) publisher(opts iceberg.Options) *iceberg.Publisher {
	f.t.Helper()
	opts.Table = *model.WithIndex(&opts.Table)
	p := must(iceberg.Open(f.ctx, f.location, &opts))(f.t)
	closeAfter(f.t, p)
	return p
}

func (f *fixture) publish(p *iceberg.Publisher) iceberg.Publication {
	f.t.Helper()
	return must(p.Publish(f.ctx))(f.t)
}

// files lists a folder of the table, with sizes.
func (f *fixture) files(folder string) (files []string) {
	for object, err := range f.store.List(f.ctx, folder) {
		check(f.t, err)
		files = append(files, fmt.Sprint(object.Name, " ", object.Size))
	}
	slices.Sort(files)
	return files
}

// read returns a file of a view, given its location.
func (f *fixture) read(location string) []byte {
	f.t.Helper()
	return must(f.store.Get(f.ctx, location[strings.LastIndex(location, "/iceberg")+1:]))(f.t)
}

func (f *fixture) metadata(p iceberg.Publication) icetable.Metadata {
	f.t.Helper()
	return must(icetable.ParseMetadataBytes(f.read(p.Metadata)))(f.t)
}
