package iceberg

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"time"

	ice "github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"

	"github.com/tarn-table/tarn/table"
)

// mostVersions bounds the metadata files that are kept, each of which lists every snapshot.
const mostVersions = 100

// expiry returns the update that removes the snapshots past the retention, if any.
// History is newest first. Only its tail ever goes, and sweep relies on that.
func (p *Publisher) expiry(history []*icetable.Snapshot, pins map[string]table.Pin) []icetable.Update {
	cutoff := time.Now().Add(-p.opts.Retain.Age).UnixMilli()
	var ids []int64
	for i := 1; i < len(history); i++ {
		replaced := history[i-1].TimestampMs
		aged := int64(i) >= p.opts.Retain.Commits && (replaced <= cutoff || p.opts.Retain.Age == 0)
		// Without its pin, a snapshot may have lost its files.
		if _, pinned := pins[p.view.pin(stampOf(history[i]))]; aged || !pinned || len(ids) > 0 {
			ids = append(ids, history[i].SnapshotID)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	return []icetable.Update{icetable.NewRemoveSnapshotsUpdate(ids, false)}
}

// sweep releases the pins and deletes the files of expired snapshots, and of
// attempts that lost or were killed. An attempt that aims beyond the head may
// still commit, and is left alone. What is dead stays dead, so the head may be stale.
func (p *Publisher) sweep(ctx context.Context, h *head) error {
	history := h.history()
	retained := make(map[stamp]bool, len(history))
	for _, s := range history {
		retained[stampOf(s)] = true
	}
	dead := func(s stamp) bool { return s.sequence <= h.LastSequenceNumber() && !retained[s] }
	if err := p.unpin(ctx, dead); err != nil {
		return err
	}
	names, err := p.view.files.List(ctx, "")
	if err != nil {
		return err
	}
	version, _ := versionOf(h.file)
	oldestVersion := version - min(max(len(history), loggedVersions), mostVersions)
	names = slices.DeleteFunc(names, func(name string) bool {
		if path.Dir(name) == metadataFolder {
			n, ok := versionOf(name)
			return !ok || n >= oldestVersion
		}
		s, _, ok := parseStamp(name)
		return !ok || path.Dir(name) != snapshotFolder || !dead(s)
	})
	if len(names) == 0 {
		return nil
	}
	// A snapshot takes over files from its parent alone. So if any retained snapshot
	// uses an expired one's file, the oldest does.
	used, err := p.view.filesOf(ctx, history[len(history)-1])
	if errors.Is(err, fs.ErrNotExist) {
		return nil // A later sweep has been here.
	} else if err != nil {
		return err
	}
	return p.view.delete(ctx, slices.DeleteFunc(names, func(name string) bool { return used[name] }))
}

// filesOf returns the names of a snapshot's manifests and delete files.
func (v *view) filesOf(ctx context.Context, s *icetable.Snapshot) (map[string]bool, error) {
	manifests, err := v.manifests(ctx, s, func(m ice.ManifestFile) bool { return m.ManifestContent() == ice.ManifestContentDeletes })
	if err != nil {
		return nil, err
	}
	names := map[string]bool{}
	for _, m := range manifests {
		names[v.nameOf(m.FilePath())] = true
		for _, e := range m.entries {
			names[v.nameOf(e.DataFile().FilePath())] = true
		}
	}
	return names, nil
}

// unpin removes those of the view's pins that are chosen.
func (p *Publisher) unpin(ctx context.Context, chosen func(stamp) bool) error {
	for {
		snap, err := p.table.Snapshot(ctx, nil)
		if err != nil {
			return err
		}
		var names []string
		for name := range snap.Pins() {
			if s, _, ok := parseStamp(name); ok && name == p.view.pin(s) && chosen(s) {
				names = append(names, name)
			}
		}
		if len(names) == 0 {
			return nil
		}
		if _, err := p.table.Unpin(ctx, names...); !errors.Is(err, table.ErrNoPin) {
			return err
		}
	}
}

// discard removes what an attempt made before it failed short of committing. What
// it cannot remove, a sweep will.
func (p *Publisher) discard(ctx context.Context, attempt stamp) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	_ = p.unpin(ctx, func(s stamp) bool { return s == attempt })
	names, _ := p.view.files.List(ctx, snapshotFolder)
	_ = p.view.delete(ctx, slices.DeleteFunc(names, func(name string) bool {
		s, _, _ := parseStamp(name)
		return s != attempt
	}))
}

// Unpublish removes the view: its entry in the catalog, its files and its pins. The
// Tarn table keeps its rows. Stop other publishers of the view first. If it is cut
// short, call it again.
func (p *Publisher) Unpublish(ctx context.Context) error {
	if err := p.registry.drop(ctx); err != nil {
		return err
	}
	// Metadata goes first, so that none is left to name a missing file.
	for _, folder := range []string{metadataFolder, ""} {
		names, err := p.view.files.List(ctx, folder)
		if err == nil {
			err = p.view.delete(ctx, names)
		}
		if err != nil {
			return err
		}
	}
	return p.unpin(ctx, func(stamp) bool { return true })
}
