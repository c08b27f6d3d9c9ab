package behaviour

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/cockroachdb/pebble/v2/sstable"

	"github.com/tarn-table/tarn/compaction"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
	"github.com/tarn-table/tarn/table"
)

func eager(mode table.Maintenance) func(*table.Options) {
	return func(o *table.Options) { o.Maintenance, o.Strategy = mode, compaction.All(compaction.Full) }
}

var upkeepTests = []test{
	{"erased bytes leave the storage", everywhere, erasedBytesLeave},
	{"a clean spares foreign files", defaults, func(f *fixture) {
		f.create(partitioned)
		f.write("k@1 p=x", "k@2 p=x")
		// Names like the table's own, but for another table or in another place.
		foreign := []string{"README", "data/notes.parquet", "data/p=x/part-0.parquet", "_tarn/logs/notes.txt", "metadata/v1.metadata.json"}
		for _, name := range f.files() {
			if strings.HasSuffix(name, ".parquet") {
				foreign = append(foreign, "backup/"+name, name+".bak")
			}
		}
		for _, name := range foreign {
			check(f, storagetest.Write(f.ctx, f.store, name, []byte("foreign")))
		}
		f.compact(compaction.Full)
		before := f.files()
		planned, err := f.table.Clean(f.ctx, &table.CleanOptions{Retain: table.Retention{Commits: 1}, DryRun: true})
		check(f, err)
		f.same(f.files(), before...)
		removed, after := f.clean().Files, f.files()
		f.same(removed, planned.Files...)
		f.same(slices.DeleteFunc(before, func(name string) bool { return slices.Contains(after, name) }), removed...)
		if len(removed) < 2 || slices.ContainsFunc(removed, func(name string) bool { return slices.Contains(foreign, name) }) {
			f.Errorf("the clean removed %q", removed)
		}
		f.want("k@2 p=x")
	}},
	{"maintenance runs when it is told to", defaults, func(f *fixture) {
		f.create()
		f.write("k@0")
		logsAfter := func(t *table.Table) int {
			f.ok(t.Upsert(f.ctx, f.script("k@1"), nil))
			return f.snapshot().Info().Logs
		}
		equal(f, "logs after inline maintenance", logsAfter(f.open(eager(table.Inline))), 0)
		manual := f.open(eager(table.Manual))
		equal(f, "logs before manual maintenance", logsAfter(manual), 1)
		check(f, manual.Maintain(f.ctx))
		equal(f, "logs after manual maintenance", f.snapshot().Info().Logs, 0)
		background := f.open(eager(table.Background))
		logsAfter(background)
		check(f, background.Close(f.ctx))
		equal(f, "logs after background maintenance", f.snapshot().Info().Logs, 0)
		f.want("k@1")
	}},
	{"a pin with a time to live lapses", defaults, func(f *fixture) {
		f.create()
		f.write("k@1")
		f.ok(f.table.Pin(f.ctx, "brief", &table.PinOptions{Hold: true, TTL: time.Nanosecond}))
		lasting := f.ok(f.table.Pin(f.ctx, "lasting", &table.PinOptions{Hold: true, TTL: time.Hour}))
		f.write("k@2")
		equal(f, "oldest snapshot", f.clean().Oldest, lasting.Number-1)
		f.same(slices.Collect(maps.Keys(f.snapshot().Pins())), "lasting")
	}},
	{"a compaction reports its progress", defaults, func(f *fixture) {
		f.create(groupsOf(2000))
		f.upsert(table.Structs(items(0, 200, 1)))
		f.upsert(table.Structs(items(0, 200, 2)))
		var shares []float64
		f.ok(f.table.Compact(f.ctx, &table.CompactOptions{OnProgress: func(done, total int64) { shares = append(shares, float64(done)/float64(total)) }}))
		if len(shares) < 2 || !slices.IsSorted(shares) || shares[len(shares)-1] != 1 {
			f.Errorf("the progress was %v", shares)
		}
		equal(f, "skipped with no work", f.ok(f.table.Compact(f.ctx, nil)).Skipped, true)
	}},
}

func erasedBytesLeave(f *fixture) {
	// The keys come first and last, where files and commits note their bounds.
	secrets := []string{"!q7Zx9Kw2-first", "~v3Jm8Tr5-last", "h4Np6Ys1-value"}
	f.create()
	f.write(fmt.Sprintf("%s@1; k@1", secrets[0]), fmt.Sprintf("%s@1 p=%s; j@1", secrets[1], secrets[2]), fmt.Sprintf("delete %s@2", secrets[0]))
	for _, secret := range secrets {
		if len(f.holders(secret)) == 0 {
			f.Fatalf("the search cannot find %q even before it is erased", secret)
		}
	}
	f.write(fmt.Sprintf("delete %s; delete %s", secrets[0], secrets[1]))
	f.ok(f.table.Compact(f.ctx, &table.CompactOptions{Scrub: true}))
	f.clean()
	for _, secret := range secrets {
		f.same(f.holders(secret))
	}
	f.want("j@1", "k@1")
}

// holders returns the files that have the middle of a text, plainly or in base 64.
func (f *fixture) holders(text string) []string {
	needles := [][]byte{[]byte(text[1:9])}
	for start := 1; start <= 3; start++ {
		needles = append(needles, base64.StdEncoding.AppendEncode(nil, []byte(text[start:start+6])))
	}
	return slices.DeleteFunc(f.files(), func(name string) bool {
		data, err := f.store.Get(f.ctx, name)
		check(f, err)
		if strings.HasSuffix(name, ".parquet") {
			data = append(data, f.pages(data)...)
		} else if strings.HasSuffix(name, ".sst") {
			data = append(data, f.entries(data)...)
		}
		return !slices.ContainsFunc(needles, func(needle []byte) bool { return bytes.Contains(data, needle) })
	})
}

// pages returns a Parquet file's pages, decompressed.
func (f *fixture) pages(data []byte) (plain []byte) {
	r, err := file.NewParquetReader(bytes.NewReader(data))
	check(f, err)
	for i := range r.NumRowGroups() {
		for column := range r.RowGroup(i).NumColumns() {
			pages, err := r.RowGroup(i).GetColumnPageReader(column)
			check(f, err)
			for pages.Next() {
				plain = append(plain, pages.Page().Data()...)
			}
			if err := pages.Err(); err != io.EOF { //nolint:errorlint // never wrapped
				check(f, err)
			}
		}
	}
	return plain
}

// entries returns an SSTable's keys and values, decompressed.
func (f *fixture) entries(data []byte) (plain []byte) {
	r, err := sstable.NewMemReader(data, sstable.ReaderOptions{})
	check(f, err)
	defer r.Close()
	entries, err := r.NewIter(sstable.NoTransforms, nil, nil, sstable.AssertNoBlobHandles)
	check(f, err)
	for entry := entries.First(); entry != nil; entry = entries.Next() {
		value, _, err := entry.Value(nil)
		check(f, err)
		plain = append(append(plain, entry.K.UserKey...), value...)
	}
	check(f, entries.Close())
	return plain
}
