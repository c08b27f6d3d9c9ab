package iceberg

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"

	ice "github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/tarn-table/tarn/table"
)

const (
	metadataFolder = "metadata"
	// snapshotFolder holds manifest lists, manifests and delete files.
	snapshotFolder = "snapshots"
	// requests is how many files are read, written or deleted at once.
	requests = 16
)

// view is the folder of the Iceberg table. Tarn's data files lie outside it, so
// an engine that tidies or drops the Iceberg table's location cannot reach them.
type view struct {
	files *table.Annex
	// root is the Tarn table's folder as engines spell it; folder is relative to it.
	root, folder string
}

func (v *view) location() string { return v.root + "/" + v.folder }

func (v *view) locate(name string) string { return v.location() + "/" + name }

func (v *view) nameOf(location string) string { return strings.TrimPrefix(location, v.locate("")) }

// create writes a file whose name nobody else uses, and returns its location.
func (v *view) create(ctx context.Context, name string, data []byte) (string, error) {
	err := v.files.Create(ctx, name, data)
	if errors.Is(err, fs.ErrExist) { // A repeated request met its own first try.
		err = nil
	}
	return v.locate(name), err
}

func (v *view) delete(ctx context.Context, names []string) error {
	return each(ctx, len(names), func(ctx context.Context, i int) error { return v.files.Delete(ctx, names[i]) })
}

// decode reads one of the view's files.
func decode[T any](ctx context.Context, v *view, location string, parse func(*bytes.Reader) (T, error)) (value T, err error) {
	name := v.nameOf(location)
	data, err := v.files.Get(ctx, name)
	if err != nil {
		return value, err
	}
	if value, err = parse(bytes.NewReader(data)); err != nil {
		err = &table.CorruptError{File: v.folder + "/" + name, Err: err}
	}
	return value, err
}

// manifest is one manifest of a snapshot, with its live entries.
type manifest struct {
	ice.ManifestFile
	entries []ice.ManifestEntry
}

// manifests lists a snapshot's manifests, with the entries of those that are wanted.
func (v *view) manifests(ctx context.Context, snapshot *icetable.Snapshot, wanted func(ice.ManifestFile) bool) ([]manifest, error) {
	if snapshot == nil {
		return nil, nil
	}
	files, err := decode(ctx, v, snapshot.ManifestList, func(r *bytes.Reader) ([]ice.ManifestFile, error) { return ice.ReadManifestList(r) })
	if err != nil {
		return nil, err
	}
	manifests := make([]manifest, len(files))
	return manifests, each(ctx, len(files), func(ctx context.Context, i int) (err error) {
		m := &manifests[i]
		if m.ManifestFile = files[i]; wanted(m.ManifestFile) {
			m.entries, err = decode(ctx, v, m.FilePath(), func(r *bytes.Reader) ([]ice.ManifestEntry, error) {
				return ice.ReadManifest(m.ManifestFile, r, true)
			})
		}
		return err
	})
}

// each calls do for the numbers below count, several at a time.
func each(ctx context.Context, count int, do func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(requests)
	for i := range count {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return do(ctx, i)
		})
	}
	return group.Wait()
}

// stamp marks the pin and the files of one attempt to publish, with the sequence
// number that it aims for and its snapshot's id.
type stamp struct{ sequence, id int64 }

func stampOf(s *icetable.Snapshot) stamp { return stamp{s.SequenceNumber, s.SnapshotID} }

func (s stamp) String() string { return fmt.Sprintf("%d-%d", s.sequence, s.id) }

func (s stamp) file(label string) string { return fmt.Sprintf("%s/%s-%s", snapshotFolder, s, label) }

func (v *view) pin(s stamp) string { return v.folder + "/" + s.String() }

// parseStamp is the inverse of stamp.file and of view.pin.
func parseStamp(name string) (s stamp, label string, ok bool) {
	sequence, rest, _ := strings.Cut(path.Base(name), "-")
	id, label, _ := strings.Cut(rest, "-")
	var sequenceErr, idErr error
	s.sequence, sequenceErr = strconv.ParseInt(sequence, 10, 64)
	s.id, idErr = strconv.ParseInt(id, 10, 64)
	return s, label, sequenceErr == nil && idErr == nil
}
