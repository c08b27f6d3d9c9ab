package table

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/tarn-table/tarn/timeline"
)

// Pin keeps a snapshot from being cleaned.
type Pin struct {
	Commit int64 `json:"commit"`
	// Hold keeps every later snapshot too.
	Hold bool `json:"hold,omitempty"`
	// Expires, unless zero, is when cleaning may drop the pin.
	Expires time.Time `json:"expires,omitzero"`
}

// PinOptions configures a pin.
type PinOptions struct {
	// Commit is the snapshot to pin; by default the newest.
	Commit Opt[int64]
	// Hold keeps every later snapshot too, so that changes stay cheap to read.
	Hold bool
	// TTL, if set, lets cleaning drop the pin after so long.
	TTL time.Duration
}

func expired(pin timeline.Pin) bool { return !pin.Expires.IsZero() && !time.Now().Before(pin.Expires) }

func checkPinName(name string) error {
	if strings.HasPrefix(name, ownPrefix) {
		return inputf("", "the name of a pin cannot start with %q", ownPrefix)
	}
	return checkName("pin", name)
}

// Pin names a snapshot and keeps it, or moves the pin that has the name.
func (t *Table) Pin(ctx context.Context, name string, opts *PinOptions) (Commit, error) {
	o := orZero(opts)
	return t.edit(ctx, "pin", func(ctx context.Context, a *attempt) error {
		number, chosen := o.Commit.Get()
		if !chosen {
			number = a.base.Number
		}
		pin := timeline.Pin{Commit: number, Hold: o.Hold}
		if o.TTL > 0 {
			pin.Expires = time.Now().Add(o.TTL).UTC()
		}
		a.draft.Pins[name] = pin
		if err := checkPinName(name); err != nil {
			return err
		}
		return checkRetained(a.base, number)
	})
}

// checkRetained makes it safe for the commit after a state to adopt a snapshot's
// files: any clean that could delete them must commit its fence first.
func checkRetained(state *timeline.State, number int64) error {
	switch {
	case number < 0 || number > state.Number:
		return fmt.Errorf("%w: %d (the newest is %d)", ErrNoCommit, number, state.Number)
	case !state.Retains(number):
		return fmt.Errorf("%w: commit %d (the oldest kept is %d)", ErrExpired, number, state.Fence)
	}
	return nil
}

// Unpin removes pins. It fails with ErrNoPin if one does not exist.
func (t *Table) Unpin(ctx context.Context, names ...string) (Commit, error) {
	return t.edit(ctx, "unpin", func(_ context.Context, a *attempt) error {
		for _, name := range names {
			if _, ok := a.base.Pins[name]; !ok {
				return fmt.Errorf("%w: %q", ErrNoPin, name)
			}
			delete(a.draft.Pins, name)
		}
		if len(names) == 0 {
			return errNothing
		}
		return nil
	})
}
