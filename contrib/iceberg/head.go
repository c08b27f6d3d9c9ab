package iceberg

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	ice "github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"
)

// Keys of an Iceberg snapshot's summary.
const (
	// CommitKey gives the number of the Tarn commit whose rows the snapshot holds.
	CommitKey = "tarn.commit"
	// WatermarkKey gives that commit's watermark in RFC 3339, if it has one.
	WatermarkKey = "tarn.watermark"

	fingerprintKey = "tarn.files"
)

const (
	// sealProperty repeats what the last publication made current.
	sealProperty = "tarn.published"
	// loggedVersions is how many earlier metadata files a metadata file names.
	loggedVersions = 10
)

// ErrForeignCommit means that something other than a Publisher has committed to
// the view. Its change is not in Tarn. Unpublish, and publish again.
var ErrForeignCommit = errors.New("someone else has committed to the Iceberg table, which is a read-only view of a Tarn table")

// ErrMisplaced means that the view was published for another location or catalog.
var ErrMisplaced = errors.New("the Iceberg view was published elsewhere")

func foreign(format string, args ...any) error {
	return fmt.Errorf("%w: %s; unpublish it and publish again, which drops that change", ErrForeignCommit, fmt.Sprintf(format, args...))
}

func viewProperties() ice.Properties {
	return ice.Properties{
		"comment":        "A read-only view of a Tarn table. Do not write to it, alter it or maintain it: use Tarn.",
		"tarn.read-only": "true",
		// Engines then refuse to expire snapshots or to purge, which would delete Tarn's files.
		"gc.enabled":                           "false",
		"write.metadata.previous-versions-max": strconv.Itoa(loggedVersions),
		// Spark's vectorized reader knows fewer encodings, which vary by release.
		"read.parquet.vectorization.enabled": "false",
	}
}

// head is the view's newest metadata.
type head struct {
	icetable.Metadata
	// file is where it is stored, or empty for the blank start of a new view.
	file string
}

// A registry holds the pointer to a view's newest metadata.
type registry interface {
	// load returns nil if there is no view.
	load(ctx context.Context) (*head, error)
	// commit applies updates, unless base's snapshot is no longer current. After an
	// error, and even without one, only load tells whether they took effect.
	commit(ctx context.Context, base *head, updates []icetable.Update) error
	// settle does what must follow a commit, if that is still undone.
	settle(ctx context.Context, h *head) error
	// drop makes load return nil once the view's files are deleted.
	drop(ctx context.Context) error
}

// blankHead returns a table with no columns, as catalogs start from.
func blankHead(location string) (*head, error) {
	metadata, err := icetable.NewMetadata(ice.NewSchema(0), nil, icetable.UnsortedSortOrder, location, nil)
	return &head{Metadata: metadata}, err
}

func (h *head) apply(updates []icetable.Update) (icetable.Metadata, error) {
	b, err := icetable.MetadataBuilderFromBase(h.Metadata, h.file)
	if err != nil {
		return nil, err
	}
	for _, update := range updates {
		if err := update.Apply(b); err != nil {
			return nil, err
		}
	}
	return b.TrimMetadataLogs(loggedVersions).Build()
}

func seal(snapshot int64, version, schema, spec int) string {
	return fmt.Sprintf("snapshot %d, format %d, schema %d, spec %d", snapshot, version, schema, spec)
}

// check makes sure that the head is as a Publisher left it. Catalogs add properties
// of their own, so only the view's are compared.
func (h *head) check(location string) error {
	sealed, current := h.Properties()[sealProperty], h.CurrentSnapshot()
	switch {
	case sealed == "":
		return fmt.Errorf("%w: %s was not published by Tarn", ErrForeignCommit, h.file)
	case h.Location() != location:
		return fmt.Errorf("%w: its location is %s, not %s; if the table has moved, unpublish it and publish again", ErrMisplaced, h.Location(), location)
	case current == nil:
		return foreign("it has no current snapshot")
	}
	if now := seal(current.SnapshotID, h.Version(), h.CurrentSchema().ID, h.DefaultPartitionSpec()); now != sealed {
		return foreign("it has %s, and Tarn published %s", now, sealed)
	}
	for name := range h.Refs() {
		if name != icetable.MainBranch {
			return foreign("it has the branch or tag %q", name)
		}
	}
	for name, value := range viewProperties() {
		if name != "comment" && h.Properties()[name] != value {
			return foreign("its property %s is no longer %s", name, value)
		}
	}
	history := h.history()
	if len(history) != len(h.Snapshots()) || current.SequenceNumber != h.LastSequenceNumber() {
		return foreign("it has snapshots outside the history that Tarn published")
	}
	for _, s := range history {
		if _, err := publicationOf(s); err != nil {
			return foreign("Tarn did not publish snapshot %d", s.SnapshotID)
		}
	}
	return nil
}

// history returns the current snapshot and its ancestors, newest first.
func (h *head) history() (history []*icetable.Snapshot) {
	for s := h.CurrentSnapshot(); s != nil; {
		history = append(history, s)
		if s.ParentSnapshotID == nil {
			break
		}
		parent := h.SnapshotByID(*s.ParentSnapshotID)
		if parent != nil && parent.SequenceNumber >= s.SequenceNumber {
			break
		}
		s = parent
	}
	return history
}

func publicationOf(s *icetable.Snapshot) (p Publication, err error) {
	if s.Summary == nil {
		return p, errors.New("the snapshot has no summary")
	}
	p.SnapshotID = s.SnapshotID
	if mark, ok := s.Summary.Properties[WatermarkKey]; ok {
		if p.Watermark, err = time.Parse(time.RFC3339Nano, mark); err != nil {
			return p, err
		}
	}
	p.Commit, err = strconv.ParseInt(s.Summary.Properties[CommitKey], 10, 64)
	return p, err
}
