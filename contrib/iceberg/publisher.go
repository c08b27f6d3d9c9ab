package iceberg

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	icetable "github.com/apache/iceberg-go/table"

	"github.com/tarn-table/tarn/table"
)

const maxAttempts = 20

// Publisher keeps an Iceberg view of one Tarn table. It is safe for concurrent use,
// and holds no state: any number may publish one view, and be killed at any point.
//
// An attempt reads the view, exports Tarn's newest snapshot under a new pin, writes
// what differs, and commits only if the view has not moved. Reading the view first
// means that it never goes back in Tarn's history. The pin and the files carry the
// sequence number that the attempt aims for. Once another snapshot has that number
// the attempt can never commit, so anyone may remove them, with no need of a clock.
type Publisher struct {
	table    *table.Table
	view     *view
	registry registry
	opts     Options
}

// Publication describes the view's current snapshot.
type Publication struct {
	// Metadata is the location of the metadata file, which engines open.
	Metadata   string
	SnapshotID int64
	// Commit is the Tarn commit whose rows it holds, and Watermark that commit's.
	Commit    int64
	Watermark time.Time
	// Skipped says that this call made no snapshot, since the view was up to date.
	Skipped bool
}

// Open opens the Tarn table at a path or a gocloud.dev/blob URL, whose driver the
// program must import. It writes nothing.
func Open(ctx context.Context, location string, opts *Options) (*Publisher, error) {
	p := &Publisher{}
	if opts != nil {
		p.opts = *opts
	}
	o := &p.opts
	if o.Retain == (table.Retention{}) {
		o.Retain = table.Retention{Age: DefaultRetention}
	}
	if err := o.check(); err != nil {
		return nil, err
	}
	root, err := o.root(location)
	if err != nil {
		return nil, err
	}
	o.Table.Maintenance = table.Manual
	if p.table, err = table.Open(ctx, location, &o.Table); err != nil {
		return nil, err
	}
	p.view = &view{root: root, folder: o.folder()}
	if p.view.files, err = p.table.Annex(p.view.folder); err != nil {
		return nil, errors.Join(err, p.table.Close(ctx))
	}
	if p.registry = (folderRegistry{p.view}); o.Catalog != nil {
		p.registry = catalogRegistry{p.view, o.Catalog, slices.Clone(o.Identifier)}
	}
	return p, nil
}

// Close closes the Tarn table. The view stays.
func (p *Publisher) Close(ctx context.Context) error { return p.table.Close(ctx) }

// Publish makes the view hold every Tarn commit made before the call, and expires
// old snapshots. With nothing new and nothing to expire, it writes nothing.
//
// A column that Iceberg cannot describe is a *table.InputError. After any error
// the view is whole, at its earlier snapshot or the new one.
func (p *Publisher) Publish(ctx context.Context) (Publication, error) {
	h, err := p.load(ctx)
	if err != nil {
		return Publication{}, err
	}
	// A rival's snapshot will do if it has reached this commit.
	goal := int64(math.MaxInt64)
	for range maxAttempts {
		snap, err := p.table.Snapshot(ctx, nil)
		if err != nil {
			return Publication{}, err
		}
		attempt := stamp{h.LastSequenceNumber() + 1, 1 + rand.Int64N(math.MaxInt64)}
		fresh, tried, failure := p.advance(ctx, h, snap, goal, attempt)
		if !tried && failure == nil {
			return p.finish(ctx, h, true)
		}
		goal = min(goal, snap.Number())
		next, err := p.load(ctx)
		switch {
		case err != nil && failure != nil && !errors.Is(err, ErrForeignCommit):
			return Publication{}, failure
		case err != nil:
			return Publication{}, err
		case next.SnapshotByID(attempt.id) != nil, fresh && failure == nil:
			return p.finish(ctx, next, fresh)
		case next.file == h.file && failure != nil:
			return Publication{}, failure
		}
		h = next
	}
	return Publication{}, fmt.Errorf("publish: %w", table.ErrConflict)
}

func (p *Publisher) load(ctx context.Context) (*head, error) {
	h, err := p.registry.load(ctx)
	if err != nil {
		return nil, err
	} else if h == nil {
		return blankHead(p.view.location())
	}
	return h, h.check(p.view.location())
}

// advance makes one attempt at what is due. It reports whether the view was fresh
// already, and whether it tried a commit: of a snapshot, or else of an expiry.
func (p *Publisher) advance(ctx context.Context, h *head, snap *table.Snapshot, goal int64, attempt stamp) (fresh, tried bool, err error) {
	s, err := shapeOf(snap, h, &p.opts)
	if err != nil {
		return false, false, err
	}
	var updates []icetable.Update
	if fresh = s.hasSchemaOf(h) && p.holds(h.CurrentSnapshot(), snap, goal); fresh {
		if updates = p.expiry(h.history(), snap.Pins()); updates == nil {
			return true, false, nil
		}
	} else if updates, err = p.prepare(ctx, h, attempt); err != nil {
		p.discard(ctx, attempt)
		return false, false, err
	}
	return fresh, true, p.registry.commit(ctx, h, updates)
}

// holds reports whether an Iceberg snapshot has reached the goal, or has the files
// and the watermark of a Tarn snapshot.
func (p *Publisher) holds(current *icetable.Snapshot, snap *table.Snapshot, goal int64) bool {
	if current == nil {
		return false
	}
	published, err := publicationOf(current)
	_, pinned := snap.Pins()[p.view.pin(stampOf(current))]
	same := current.Summary.Properties[fingerprintKey] == snap.Fingerprint() && published.Watermark.Equal(snap.Watermark())
	return err == nil && pinned && (same || published.Commit >= goal)
}

// prepare writes a snapshot's files, and returns the updates that commit it.
func (p *Publisher) prepare(ctx context.Context, h *head, attempt stamp) ([]icetable.Update, error) {
	export, err := p.table.Export(ctx, p.view.pin(attempt))
	if err != nil {
		return nil, err
	}
	s, err := shapeOf(export.Snapshot, h, &p.opts)
	if err != nil {
		return nil, err
	}
	s.setSpec(export, h)
	snapshot, err := (&draft{shape: s, view: p.view, stamp: attempt, export: export, base: h}).write(ctx)
	if err != nil {
		return nil, err
	}
	properties := viewProperties()
	properties[sealProperty] = seal(snapshot.SnapshotID, s.version, s.schema.ID, s.spec.ID())
	updates := append(s.updates(h),
		icetable.NewAddSnapshotUpdate(snapshot),
		icetable.NewSetSnapshotRefUpdate(icetable.MainBranch, snapshot.SnapshotID, icetable.BranchRef, 0, 0, 0),
		icetable.NewSetPropertiesUpdate(properties))
	if h.file == "" {
		updates = append(updates, icetable.NewRemoveSchemasUpdate([]int{h.CurrentSchema().ID}))
	}
	return append(updates, p.expiry(append([]*icetable.Snapshot{snapshot}, h.history()...), export.Snapshot.Pins())...), nil
}

// finish does what follows a commit, also for a publisher that was killed after one.
func (p *Publisher) finish(ctx context.Context, h *head, skipped bool) (Publication, error) {
	if err := p.registry.settle(ctx, h); err != nil {
		return Publication{}, err
	}
	if err := p.sweep(ctx, h); err != nil {
		return Publication{}, fmt.Errorf("remove what has expired: %w", err)
	}
	published, err := publicationOf(h.CurrentSnapshot())
	published.Metadata, published.Skipped = h.file, skipped
	return published, err
}

// Follow publishes at once and then at an interval, until ctx ends or the loop
// does. It yields the first publication and each that differs from the last. It
// yields errors too, and goes on after all but the lasting ones.
func (p *Publisher) Follow(ctx context.Context, interval time.Duration) iter.Seq2[Publication, error] {
	return func(yield func(Publication, error) bool) {
		if interval <= 0 {
			yield(Publication{}, refuse("", "the interval must be above zero"))
			return
		}
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for last := ""; ctx.Err() == nil; {
			published, err := p.Publish(ctx)
			if err != nil {
				if ctx.Err() != nil || !yield(published, err) || IsLasting(err) {
					return
				}
			} else if published.Metadata != last {
				if last = published.Metadata; !yield(published, nil) {
					return
				}
			}
			select {
			case <-ctx.Done():
			case <-ticker.C:
			}
		}
	}
}

// IsLasting reports whether an error of Publish will recur until a person acts.
func IsLasting(err error) bool {
	return errors.As(err, new(*table.InputError)) || errors.As(err, new(*table.CorruptError)) ||
		slices.ContainsFunc([]error{ErrForeignCommit, ErrMisplaced, table.ErrClosed, table.ErrNewerFormat}, func(kind error) bool { return errors.Is(err, kind) })
}
