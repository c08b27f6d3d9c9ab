package table

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/timeline"
)

// Snapshot is the table as one commit left it. It is safe for concurrent use,
// and holds no resources. It stays readable for the table's Retention after it
// was replaced, or for as long as it is pinned; after that reads fail with
// ErrExpired.
type Snapshot struct {
	table  *Table
	state  *timeline.State
	layout *ops.Layout
}

// SnapshotOptions chooses an earlier snapshot by at most one of its fields.
type SnapshotOptions struct {
	Commit Opt[int64]
	// Time chooses the snapshot that was current then.
	Time time.Time
	Pin  string
}

// Snapshot returns the newest snapshot, or an earlier one.
func (t *Table) Snapshot(ctx context.Context, opts *SnapshotOptions) (*Snapshot, error) {
	return call(ctx, t, "snapshot", func(ctx context.Context) (*Snapshot, error) {
		head, err := t.timeline.Head(ctx)
		if err != nil {
			return nil, err
		}
		o := orZero(opts)
		number, byNumber := o.Commit.Get()
		byTime, byPin := !o.Time.IsZero(), o.Pin != ""
		switch {
		case byNumber && (byTime || byPin) || byTime && byPin:
			return nil, inputf("", "choose a snapshot by only one of commit, time and pin")
		case byTime:
			if number, err = t.timeline.NumberAt(ctx, o.Time); err == nil && number < 0 {
				err = fmt.Errorf("%w: the table was created after %s", ErrNoCommit, o.Time.Format(time.RFC3339Nano))
			}
		case byPin:
			pin, ok := head.Pins[o.Pin]
			if number = pin.Commit; !ok {
				err = fmt.Errorf("%w: %q", ErrNoPin, o.Pin)
			}
		case !byNumber:
			return t.snapshot(head), nil
		}
		if err != nil {
			return nil, err
		}
		state, err := t.timeline.At(ctx, number)
		if err != nil {
			return nil, err
		}
		return t.snapshot(state), nil
	})
}

func (t *Table) snapshot(state *timeline.State) *Snapshot {
	return &Snapshot{t, state, t.layout(state.Config)}
}

// Number returns the number of the commit.
func (s *Snapshot) Number() int64 { return s.state.Number }

// Time returns when the commit was made.
func (s *Snapshot) Time() time.Time { return s.state.Time }

// Schema returns the columns. Each field has its id under "PARQUET:field_id".
func (s *Snapshot) Schema() *arrow.Schema { return s.layout.Schema.Arrow() }

// Spec returns the table's definition, with defaults filled in.
func (s *Snapshot) Spec() Spec { return specOf(s.state) }

// KeyColumns names the columns that identify a row: the key, and then any other
// partition columns if the scope is PartitionScope.
func (s *Snapshot) KeyColumns() (names []string) {
	for _, at := range keyColumns(s.layout) {
		names = append(names, s.layout.Schema.Field(at).Name)
	}
	return names
}

func keyColumns(l *ops.Layout) []int {
	positions := slices.Clone(l.Key)
	for _, at := range l.Partition {
		if slices.Contains(l.Identity, at) && !slices.Contains(positions, at) {
			positions = append(positions, at)
		}
	}
	return positions
}

// Source returns the progress of one source, from which its writer resumes. One
// that the table has not heard of has a null Offset.
func (s *Snapshot) Source(name string) Source { return sourceOf(s.state.Sources[sourceName(name)]) }

// Sources returns the progress of every source, retired ones too.
func (s *Snapshot) Sources() map[string]Source {
	sources := make(map[string]Source, len(s.state.Sources))
	for name, stored := range s.state.Sources {
		sources[name] = sourceOf(stored)
	}
	return sources
}

// Watermark returns the event time up to which every source is complete. It is
// zero if there are no sources, or one has reported none.
func (s *Snapshot) Watermark() time.Time {
	at, _ := watermark(s.state)
	return at
}

// Pins returns the pins by name.
func (s *Snapshot) Pins() map[string]Pin {
	pins := map[string]Pin{}
	for name, pin := range s.state.Pins {
		if !strings.HasPrefix(name, turnPrefix) {
			pins[name] = Pin{pin.Commit, pin.Hold, pin.Expires}
		}
	}
	return pins
}

// explain tells a file that cleaning has taken from one that is lost.
func (t *Table) explain(ctx context.Context, number int64, err error) error {
	explained := t.timeline.Explain(ctx, number, err)
	if errors.Is(explained, ErrExpired) && t.timeline.Known().Retains(number) {
		return err
	}
	return explained
}

// Timeline yields the commits after a number, oldest first; -1 gives all. A
// commit's description outlives its snapshot.
func (t *Table) Timeline(ctx context.Context, after int64) iter.Seq2[Commit, error] {
	return func(yield func(Commit, error) bool) {
		head, err := call(ctx, t, "timeline", t.timeline.Head)
		for n := max(after, -1) + 1; err == nil && n <= head.Number; n++ {
			var commit Commit
			if commit, err = t.timeline.Commit(ctx, n); err == nil && !yield(commit, nil) {
				return
			}
		}
		if err != nil {
			yield(Commit{}, err)
		}
	}
}
