package iceberg

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	ice "github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"

	"github.com/tarn-table/tarn/table"
)

const (
	manifestEntries = 1024
	// smallManifests is how many under-filled manifests of a kind stay unmerged.
	smallManifests = 8
)

// draft is an Iceberg snapshot in the making: the difference between an export
// and the view's current snapshot.
//
// It keeps each manifest whose files all stay. The survivors of the others go to
// manifests apart from the new files, so long-lived bases settle in manifests that
// later drafts leave alone. After a change of shape it describes every file anew,
// since bounds and partition values are typed, and a restore can narrow a type.
type draft struct {
	*shape
	view   *view
	stamp  stamp
	export *table.Export
	base   icetable.Metadata

	kept    []ice.ManifestFile
	planned []plannedManifest
	// counts becomes the figures of the snapshot's summary.
	counts map[string]int64
}

// entry is a file of the draft or of its parent, or of both.
type entry struct {
	source *table.ExportedFile // nil if the file is removed
	old    ice.ManifestEntry   // nil if it is added
	file   ice.DataFile
}

type plannedManifest struct {
	content ice.ManifestContent
	spec    ice.PartitionSpec
	schema  *ice.Schema
	entries []*entry
}

// write stores the snapshot's files, and returns it ready to commit.
func (d *draft) write(ctx context.Context) (*icetable.Snapshot, error) {
	parent, err := d.view.manifests(ctx, d.base.CurrentSnapshot(), func(ice.ManifestFile) bool { return true })
	if err != nil {
		return nil, err
	}
	d.counts = map[string]int64{
		"total-data-files": 0, "total-delete-files": 0, "total-records": 0,
		"total-files-size": 0, "total-position-deletes": 0, "total-equality-deletes": 0,
	}
	data, deletes := map[string]*table.ExportedFile{}, map[string]*table.ExportedFile{}
	for i := range d.export.Files {
		file := &d.export.Files[i]
		if data[d.view.root+"/"+file.Path] = file; file.Deleted > 0 {
			deletes[deletesLabel(*file, d.version)] = file
		}
	}
	d.plan(ice.ManifestContentData, parent, data)
	d.plan(ice.ManifestContentDeletes, parent, deletes)
	manifests := make([]ice.ManifestFile, len(d.planned))
	for _, m := range d.planned {
		if err := each(ctx, len(m.entries), func(ctx context.Context, i int) error { return d.fill(ctx, m.content, m.entries[i]) }); err != nil {
			return nil, err
		}
		for _, e := range m.entries {
			d.count(e)
		}
	}
	err = each(ctx, len(manifests), func(ctx context.Context, i int) (err error) {
		manifests[i], err = d.writeManifest(ctx, d.stamp.file(fmt.Sprintf("m%d.avro", i)), d.planned[i])
		return err
	})
	if err != nil {
		return nil, err
	}
	snapshot := d.snapshot()
	return snapshot, d.writeList(ctx, snapshot, append(manifests, d.kept...))
}

// plan decides the manifests of one kind. It uses up wanted, which holds the
// export's files by identity.
func (d *draft) plan(content ice.ManifestContent, parent []manifest, wanted map[string]*table.ExportedFile) {
	parent = slices.DeleteFunc(slices.Clone(parent), func(m manifest) bool { return m.ManifestContent() != content || len(m.entries) == 0 })
	small := 0
	for _, m := range parent {
		if len(m.entries) < manifestEntries/2 {
			small++
		}
	}
	sameShape := d.hasSchemaOf(d.base) && d.spec.ID() == d.base.DefaultPartitionSpec()
	var survivors, removed, added []*entry
	for _, m := range parent {
		var stay []*entry
		for _, old := range m.entries {
			key := identity(old.DataFile())
			if e := (&entry{source: wanted[key], old: old, file: old.DataFile()}); e.source != nil {
				stay = append(stay, e)
			} else {
				removed = append(removed, e)
			}
			delete(wanted, key)
		}
		if !sameShape || len(stay) < len(m.entries) || mendBounds(m.Partitions()) || small > smallManifests && len(stay) < manifestEntries/2 {
			survivors = append(survivors, stay...)
			continue
		}
		d.kept = append(d.kept, m.ManifestFile)
		for _, e := range stay {
			d.count(e)
		}
	}
	for _, source := range wanted {
		added = append(added, &entry{source: source})
	}
	// Paths start with the partition, so this narrows each manifest's range of them.
	for _, entries := range [][]*entry{survivors, added} {
		slices.SortFunc(entries, func(a, b *entry) int { return cmp.Compare(a.source.Path, b.source.Path) })
	}
	if sameShape {
		added, removed = append(added, removed...), nil
	}
	d.planManifests(plannedManifest{content, d.spec, d.schema, added})
	d.planManifests(plannedManifest{content, d.spec, d.schema, survivors})
	d.planManifests(plannedManifest{content, d.base.PartitionSpec(), d.base.CurrentSchema(), removed})
}

func (d *draft) planManifests(all plannedManifest) {
	for chunk := range slices.Chunk(all.entries, manifestEntries) {
		d.planned = append(d.planned, plannedManifest{all.content, all.spec, all.schema, chunk})
	}
}

func identity(file ice.DataFile) string {
	if file.ContentType() == ice.EntryContentData {
		return file.FilePath()
	}
	_, label, _ := parseStamp(file.FilePath())
	return label
}

// fill describes a live entry's file in the draft's shape.
func (d *draft) fill(ctx context.Context, content ice.ManifestContent, e *entry) (err error) {
	var b *ice.DataFileBuilder
	switch {
	case e.source == nil:
		return nil
	case content == ice.ManifestContentDeletes:
		b, err = d.deleteFile(ctx, *e.source, e.file)
	default:
		b, err = d.dataFile(*e.source, d.view.root+"/"+e.source.Path)
	}
	if err != nil {
		return err
	}
	if e.file != nil && e.file.FirstRowID() != nil {
		b.FirstRowID(*e.file.FirstRowID())
	}
	e.file = b.Build()
	return nil
}

func (d *draft) writeManifest(ctx context.Context, name string, m plannedManifest) (ice.ManifestFile, error) {
	var out bytes.Buffer
	w, err := ice.NewManifestWriter(d.version, &out, m.spec, m.schema, d.stamp.id, ice.WithManifestWriterContent(m.content))
	if err != nil {
		return nil, err
	}
	for _, e := range m.entries {
		switch {
		case e.source == nil:
			err = w.Delete(e.old)
		case e.old == nil:
			err = w.Add(ice.NewManifestEntry(ice.EntryStatusADDED, &d.stamp.id, nil, nil, e.file))
		default:
			id, sequence := e.old.SnapshotID(), e.old.SequenceNum()
			err = w.Existing(ice.NewManifestEntry(ice.EntryStatusEXISTING, &id, &sequence, e.old.FileSequenceNum(), e.file))
		}
		if err != nil {
			return nil, fmt.Errorf("describe %s: %w", e.file.FilePath(), err)
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	location, err := d.view.create(ctx, name, out.Bytes())
	if err != nil {
		return nil, err
	}
	f, err := w.ToManifestFile(location, int64(out.Len()), ice.WithManifestFileContent(m.content))
	if err != nil {
		return nil, err
	}
	if bounds := f.Partitions(); mendBounds(bounds) {
		f = ice.NewManifestFile(d.version, location, f.Length(), f.PartitionSpecID(), d.stamp.id).
			Content(m.content).SequenceNum(f.SequenceNum(), f.MinSequenceNum()).Partitions(bounds).
			AddedFiles(f.AddedDataFiles()).ExistingFiles(f.ExistingDataFiles()).DeletedFiles(f.DeletedDataFiles()).
			AddedRows(f.AddedRows()).ExistingRows(f.ExistingRows()).DeletedRows(f.DeletedRows()).Build()
	}
	return f, nil
}

// mendBounds reports whether it had to mend a bound that is the empty string.
// iceberg-go would store that as null, which tells engines to skip the manifest.
func mendBounds(summaries []ice.FieldSummary) (mended bool) {
	for _, s := range summaries {
		for _, bound := range []*[]byte{s.LowerBound, s.UpperBound} {
			if bound != nil && *bound == nil {
				*bound, mended = []byte{}, true
			}
		}
	}
	return mended
}

func (d *draft) writeList(ctx context.Context, s *icetable.Snapshot, manifests []ice.ManifestFile) (err error) {
	var out bytes.Buffer
	var w *ice.ManifestListWriter
	firstRow := d.base.NextRowID()
	if d.version >= 3 {
		w, err = ice.NewManifestListWriterV3(&out, s.SnapshotID, s.SequenceNumber, firstRow, s.ParentSnapshotID)
	} else {
		w, err = ice.NewManifestListWriterV2(&out, s.SnapshotID, s.SequenceNumber, s.ParentSnapshotID)
	}
	if err != nil {
		return err
	}
	if err := errors.Join(w.AddManifests(manifests), w.Close()); err != nil {
		return err
	}
	if d.version >= 3 {
		s.FirstRowID, s.AddedRows = &firstRow, new(*w.NextRowID()-firstRow)
	}
	s.ManifestList, err = d.view.create(ctx, d.stamp.file("list.avro"), out.Bytes())
	return err
}

// count adds a file to the summary, under the names that Iceberg gives its figures.
func (d *draft) count(e *entry) {
	files, rows, gone := "data-files", "records", "deleted-"
	if e.file.ContentType() != ice.EntryContentData {
		files, rows, gone = "delete-files", "position-deletes", "removed-"
	}
	add := func(prefix, sizePrefix string) {
		d.counts[prefix+files]++
		d.counts[prefix+rows] += e.file.Count()
		d.counts[sizePrefix+"files-size"] += e.file.FileSizeBytes()
	}
	if e.source == nil {
		add(gone, "removed-")
		return
	}
	if add("total-", "total-"); e.old == nil {
		add("added-", "added-")
	}
}

func (d *draft) snapshot() *icetable.Snapshot {
	from := d.export.Snapshot
	summary := &icetable.Summary{Operation: icetable.OpOverwrite, Properties: ice.Properties{
		CommitKey: strconv.FormatInt(from.Number(), 10), fingerprintKey: d.export.Fingerprint,
	}}
	if mark := from.Watermark(); !mark.IsZero() {
		summary.Properties[WatermarkKey] = mark.UTC().Format(time.RFC3339Nano)
	}
	for name, count := range d.counts {
		summary.Properties[name] = strconv.FormatInt(count, 10)
	}
	if d.counts["deleted-data-files"]+d.counts["added-delete-files"]+d.counts["removed-delete-files"] == 0 {
		summary.Operation = icetable.OpAppend
	}
	s := &icetable.Snapshot{
		SnapshotID: d.stamp.id, SequenceNumber: d.stamp.sequence, SchemaID: &d.schema.ID, Summary: summary,
		TimestampMs: max(time.Now().UnixMilli(), d.base.LastUpdatedMillis()),
	}
	if parent := d.base.CurrentSnapshot(); parent != nil {
		s.ParentSnapshotID = &parent.SnapshotID
	}
	return s
}
