package iceberg_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	ice "github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"
	"gocloud.dev/blob/memblob"

	"github.com/tarn-table/tarn/contrib/iceberg"
	"github.com/tarn-table/tarn/table"
)

func (f *fixture) manifests(s *icetable.Snapshot) []ice.ManifestFile {
	return must(ice.ReadManifestList(bytes.NewReader(f.read(s.ManifestList))))(f.t)
}

func (f *fixture) liveFiles(s *icetable.Snapshot) (files []ice.DataFile) {
	for _, m := range f.manifests(s) {
		for _, e := range must(ice.ReadManifest(m, bytes.NewReader(f.read(m.FilePath())), true))(f.t) {
			files = append(files, e.DataFile())
		}
	}
	return files
}

// checkTidy makes sure that the pins and the view's files are just those of its snapshots.
func (f *fixture) checkTidy(p iceberg.Publication) {
	f.t.Helper()
	metadata := f.metadata(p)
	if pins := f.head().Pins(); len(pins) != len(metadata.Snapshots()) {
		f.t.Errorf("%d snapshots have the pins %v", len(metadata.Snapshots()), pins)
	}
	var want []string
	for _, s := range metadata.Snapshots() {
		want = append(want, s.ManifestList)
		for _, m := range f.manifests(&s) {
			want = append(want, m.FilePath())
		}
		for _, file := range f.liveFiles(&s) {
			if file.ContentType() != ice.EntryContentData {
				want = append(want, file.FilePath())
			}
		}
	}
	slices.Sort(want)
	folder := metadata.Location()[strings.LastIndex(metadata.Location(), "/iceberg")+1:]
	var got []string
	for _, file := range f.files(folder + "/snapshots") {
		name, _, _ := strings.Cut(strings.TrimPrefix(file, folder), " ")
		got = append(got, metadata.Location()+name)
	}
	if want = slices.Compact(want); !slices.Equal(got, want) {
		f.t.Errorf("the view has the files\n%q, and needs\n%q", got, want)
	}
}

func TestAnEmptyTableIsPublished(t *testing.T) {
	f := newTyped(t, onDisk(t), nil, "string")
	f.verify(f.publish(f.publisher(iceberg.Options{})))
}

func TestNothingNewWritesNothing(t *testing.T) {
	onEachStore(t, func(t *testing.T, location string) {
		f := newParcels(t, location)
		f.put(0, 10, 1)
		want := f.publish(f.publisher(iceberg.Options{Retain: keepNone}))
		must(f.table.Clean(f.ctx, &table.CleanOptions{Retain: keepNone}))(t)
		before := f.files("")
		want.Skipped = true
		if got := f.publish(f.publisher(iceberg.Options{Retain: keepNone})); got != want || !slices.Equal(before, f.files("")) {
			t.Errorf("got %+v and the files %q, want %+v and %q", got, f.files(""), want, before)
		}
	})
}

func TestOnlyWhatChangedIsWritten(t *testing.T) {
	for _, version := range []int{2, 3} {
		f := newParcels(t, onDisk(t))
		f.scrape()
		bases := f.files("data")
		p := f.publisher(iceberg.Options{FormatVersion: version})
		f.publish(p)
		f.put(0, 5, 1)
		second := f.metadata(f.publish(p)).CurrentSnapshot()
		f.put(30, 37, 1)
		third := f.metadata(f.publish(p)).CurrentSnapshot()
		for key, want := range map[string]string{
			"added-data-files": "1", "added-records": "7", "added-delete-files": "1", "deleted-data-files": "",
			"total-data-files": "5", "total-records": "102", "total-position-deletes": "12", "total-equality-deletes": "0",
		} {
			if got := third.Summary.Properties[key]; got != want {
				t.Errorf("v%d: %s is %q, want %q", version, key, got, want)
			}
		}
		if got, want := len(f.manifests(third)), len(f.manifests(second))+2; got != want {
			t.Errorf("v%d: %d manifests, want %d", version, got, want)
		}
		for _, file := range f.liveFiles(third) {
			if file.ContentType() != ice.EntryContentData && (file.FileFormat() == ice.PuffinFile) != (version == 3) {
				t.Errorf("v%d has deletes in %s", version, file.FileFormat())
			}
		}
		if now := slices.DeleteFunc(f.files("data"), func(name string) bool { return strings.Contains(name, ".fold.") }); !slices.Equal(now, bases) {
			t.Errorf("the bases are %q, and were %q", now, bases)
		}
	}
}

func TestRowIDsOutliveTheirManifest(t *testing.T) {
	f := newParcels(t, onDisk(t))
	f.put(0, 90, 1)
	p, ids := f.publisher(iceberg.Options{FormatVersion: 3}), map[string]int64{}
	for round := range int64(3) {
		f.put(round*30, round*30+5, 2)
		for _, file := range f.liveFiles(f.metadata(f.publish(p)).CurrentSnapshot()) {
			if file.ContentType() != ice.EntryContentData {
				continue
			}
			if id, seen := ids[file.FilePath()]; seen && id != *file.FirstRowID() {
				t.Errorf("%s starts at row %d, and did at %d", file.FilePath(), *file.FirstRowID(), id)
			}
			ids[file.FilePath()] = *file.FirstRowID()
		}
	}
}

func TestTheSummaryHasCommitAndWatermark(t *testing.T) {
	f := newParcels(t, onDisk(t))
	p := f.publisher(iceberg.Options{})
	f.publish(p)
	commit := f.change(func(tx *table.Tx) error { return tx.Advance(table.Progress{Watermark: firstDay}) })
	published := f.publish(p)
	metadata := f.metadata(published)
	summary := metadata.CurrentSnapshot().Summary.Properties
	if summary["tarn.commit"] != fmt.Sprint(commit.Number) || summary["tarn.watermark"] != "2024-02-29T05:00:00Z" ||
		published.Commit != commit.Number || !published.Watermark.Equal(firstDay) {
		t.Errorf("commit %d gave %+v with the summary %v", commit.Number, published, summary)
	}
	if metadata.Version() != 2 || metadata.Properties()["tarn.read-only"] != "true" || !slices.Equal(metadata.CurrentSchema().IdentifierFieldIDs, []int{1}) {
		t.Errorf("the view has version %d, %v and %v", metadata.Version(), metadata.Properties(), metadata.CurrentSchema())
	}
}

func TestSnapshotsAreReadableUntilTheyExpire(t *testing.T) {
	f := newParcels(t, onDisk(t))
	f.put(90, 900, 0)
	p := f.publisher(iceberg.Options{Retain: table.Retention{Commits: 3}})
	var all []iceberg.Publication
	for round := range int64(25) {
		if f.put(round*29, round*29+3, 1); round%10 == 2 {
			f.scrape()
		}
		all = append(all, f.publish(p))
		f.checkTidy(all[round])
	}
	f.scrape()
	last := all[len(all)-1]
	for _, old := range all[len(all)-3:] {
		f.compare(request{Metadata: last.Metadata, Snapshot: old.SnapshotID, Expected: f.rowsAt(old.Commit)})
	}
	if snapshots, versions := len(f.metadata(last).Snapshots()), len(f.files("iceberg/metadata")); snapshots != 3 || versions != 12 {
		t.Errorf("%d snapshots and %d metadata files are left", snapshots, versions)
	}
	if kept := f.metadata(f.publish(f.publisher(iceberg.Options{}))).Snapshots(); len(kept) != 4 {
		t.Errorf("the default retention keeps %d snapshots, want 4", len(kept))
	}
	expired := f.publish(f.publisher(iceberg.Options{Retain: keepNone}))
	f.checkTidy(expired)
	f.scrape()
	if data, live := f.files("data"), f.liveFiles(f.metadata(expired).CurrentSnapshot()); !expired.Skipped || len(data) != len(live) {
		t.Errorf("after %+v, Tarn keeps %d data files for the view's %d", expired, len(data), len(live))
	}
}

func TestSmallManifestsAreMerged(t *testing.T) {
	f := newTyped(t, onDisk(t), []table.Partitioning{{Column: "id"}}, "string")
	p := f.publisher(iceberg.Options{})
	var last iceberg.Publication
	for id := range 14 {
		f.putRandom(id, 1, 1)
		last = f.publish(p)
		if manifests := f.manifests(f.metadata(last).CurrentSnapshot()); len(manifests) > 9 {
			t.Fatalf("%d manifests", len(manifests))
		}
	}
	f.verify(last)
}

func TestARemovedPinIsNoticed(t *testing.T) {
	f := newParcels(t, onDisk(t))
	p := f.publisher(iceberg.Options{})
	f.publish(p)
	for name := range f.head().Pins() {
		must(f.table.Unpin(f.ctx, name))(t)
	}
	published := f.publish(p)
	f.checkTidy(published)
	f.scrape()
	f.verify(published)
}

// foreignChanges are commits that other writers might make.
func foreignChanges(m icetable.Metadata) map[string][]icetable.Update {
	current := m.CurrentSnapshot()
	added := &icetable.Snapshot{
		SnapshotID: 7, ParentSnapshotID: &current.SnapshotID, SequenceNumber: current.SequenceNumber + 1, TimestampMs: current.TimestampMs,
		ManifestList: current.ManifestList, Summary: &icetable.Summary{Operation: icetable.OpAppend},
	}
	point := func(name string, id int64, kind icetable.RefType) icetable.Update {
		return icetable.NewSetSnapshotRefUpdate(name, id, kind, 0, 0, 0)
	}
	wider := ice.NewSchema(9, append(m.CurrentSchema().Fields(), ice.NestedField{ID: 99, Name: "extra", Type: ice.StringType{}})...)
	return map[string][]icetable.Update{
		"append":   {icetable.NewAddSnapshotUpdate(added), point("main", 7, icetable.BranchRef)},
		"stage":    {icetable.NewAddSnapshotUpdate(added)},
		"rollback": {point("main", *current.ParentSnapshotID, icetable.BranchRef)},
		"tag":      {point("mine", current.SnapshotID, icetable.TagRef)},
		"alter":    {icetable.NewAddSchemaUpdate(wider), icetable.NewSetCurrentSchemaUpdate(-1)},
		"property": {icetable.NewSetPropertiesUpdate(ice.Properties{"gc.enabled": "true"})},
	}
}

// checkForeign makes sure that publishing stops with no write, until the view is made anew.
func (f *fixture) checkForeign(p *iceberg.Publisher) {
	f.t.Helper()
	f.put(0, 5, 2)
	before := f.files("")
	if _, err := p.Publish(f.ctx); !errors.Is(err, iceberg.ErrForeignCommit) || !slices.Equal(before, f.files("")) {
		f.t.Fatalf("got %v, want ErrForeignCommit and no write", err)
	}
	check(f.t, p.Unpublish(f.ctx))
	if left := append(f.files("iceberg"), f.files("iceberg-catalog")...); len(left)+len(f.head().Pins()) > 0 {
		f.t.Errorf("unpublishing left %q and %v", left, f.head().Pins())
	}
	f.checkTidy(f.publish(p))
}

func TestAForeignCommitStopsPublishing(t *testing.T) {
	f := newParcels(t, onDisk(t))
	p := f.publisher(iceberg.Options{})
	f.publish(p)
	for _, name := range []string{"v3.metadata.json", "v3.gz.metadata.json", "00003-0a.metadata.json"} {
		f.put(0, 5, 2)
		b := must(icetable.MetadataBuilderFromBase(f.metadata(f.publish(p)), ""))(t)
		check(t, b.SetProperties(ice.Properties{"owner": "me"}))
		check(t, f.store.PutIfAbsent(f.ctx, "iceberg/metadata/"+name, must(json.Marshal(must(b.Build())(t)))(t)))
		f.checkForeign(p)
	}
}

func TestADamagedViewIsNamed(t *testing.T) {
	f := newParcels(t, onDisk(t))
	p := f.publisher(iceberg.Options{})
	published := f.publish(p)
	f.put(0, 5, 1)
	for _, file := range []string{f.metadata(published).CurrentSnapshot().ManifestList, published.Metadata} {
		check(t, os.WriteFile(file, []byte("{"), 0o600))
		_, err := p.Publish(f.ctx)
		if damage, ok := errors.AsType[*table.CorruptError](err); !ok || !strings.HasSuffix(file, damage.File) || len(f.head().Pins()) != 1 {
			t.Errorf("with %s damaged, got %v and the pins %v", file, err, f.head().Pins())
		}
	}
}

func TestAMovedTableIsPublishedAnew(t *testing.T) {
	f := newParcels(t, onDisk(t))
	f.publish(f.publisher(iceberg.Options{}))
	moved := filepath.Join(t.TempDir(), "moved here")
	check(t, os.CopyFS(moved, os.DirFS(f.location)))
	f.location = "file://" + strings.ReplaceAll(moved, " ", "%20")
	p := f.publisher(iceberg.Options{})
	if _, err := p.Publish(f.ctx); !errors.Is(err, iceberg.ErrMisplaced) {
		t.Fatalf("got %v, want ErrMisplaced", err)
	}
	check(t, p.Unpublish(f.ctx))
	if got, want := f.publish(p).Metadata, moved+"/iceberg/metadata/v1.metadata.json"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestBadOptionsAreRefused(t *testing.T) {
	f := newParcels(t, onDisk(t))
	f.publish(f.publisher(iceberg.Options{FormatVersion: 3}))
	for i, opts := range []iceberg.Options{
		{FormatVersion: 1},
		{FormatVersion: 2},
		{Retain: table.Retention{Age: -time.Second}},
		{Omit: []string{"nothing"}},
		{Omit: []string{"id", "version", "city", "at", "weight"}},
		{Identifier: []string{"a", "b"}},
		{Location: "relative"},
		{Table: table.Options{Bucket: memblob.OpenBucket(nil)}},
	} {
		t.Run(strconv.Itoa(i), func(t *testing.T) {
			p, err := iceberg.Open(f.ctx, f.location, &opts)
			if err == nil {
				closeAfter(t, p)
				_, err = p.Publish(f.ctx)
			}
			if !errors.As(err, new(*table.InputError)) {
				t.Errorf("got %v, want an InputError", err)
			}
		})
	}
}
