package table

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tarn-table/tarn/timeline"
)

// A transaction's own pins have names that a caller cannot use.
const (
	ownPrefix  = "_"
	holdPrefix = ownPrefix + "hold/"
	turnPrefix = ownPrefix + "turn/"

	longestTurn = 30 * time.Second
)

// pin commits a pin on the newest state, which the transaction's own commit
// will remove.
func (x *transaction) pin(ctx context.Context, prefix string, pin timeline.Pin, ttl time.Duration) error {
	name := prefix + x.commit.ID
	if !slices.Contains(x.pins, name) {
		x.pins = append(x.pins, name)
	}
	err := x.quickly(ctx, strings.Trim(prefix, "_/"), func(draft *timeline.State) {
		pin.Commit, pin.Expires = draft.Number, time.Now().Add(ttl).UTC()
		draft.Pins[name] = pin
	})
	if unknown, ok := err.(*UnknownOutcomeError); ok { //nolint:errorlint // run returns it unwrapped
		return unknown.Err // the transaction itself has certainly not committed
	}
	return err
}

// dropPins tidies up after a failure. Pins that it leaves behind expire.
func (x *transaction) dropPins(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	_ = x.quickly(ctx, "unpin", func(draft *timeline.State) {
		maps.DeleteFunc(draft.Pins, func(name string, _ timeline.Pin) bool { return slices.Contains(x.pins, name) })
	})
}

// quickly commits a change that needs no files and cannot conflict.
func (x *transaction) quickly(ctx context.Context, operation string, change func(*timeline.State)) error {
	t := x.table
	commit := t.newTransaction(operation).commit
	for {
		base, err := t.timeline.Head(ctx)
		if err == nil {
			err = x.awaitTurn(ctx, base)
		}
		if err != nil {
			return err
		}
		draft := base.Draft()
		maps.DeleteFunc(draft.Pins, func(name string, pin timeline.Pin) bool { return strings.HasPrefix(name, turnPrefix) && expired(pin) })
		change(draft)
		if _, _, err := t.timeline.Append(ctx, base, draft, commit, timeline.Change{}); err != timeline.ErrLost { //nolint:errorlint // never wrapped
			return err
		}
	}
}

// starving reports whether to claim a turn. A transaction whose retries take
// longer than the gaps between other commits would otherwise never win.
func (x *transaction) starving(losses int, lastAttempt time.Duration) bool {
	const slow = 20 * time.Millisecond
	return losses%12 == 0 || losses%4 == 0 && lastAttempt >= slow
}

// claimTurn asks other writers to stand back for about as long as an attempt
// takes. It is a courtesy and no lock: the outcome is right if they do not.
func (x *transaction) claimTurn(ctx context.Context, attempt time.Duration) error {
	return x.pin(ctx, turnPrefix, timeline.Pin{}, min(3*attempt+200*time.Millisecond, longestTurn))
}

// awaitTurn waits while a state shows another transaction's turn.
func (x *transaction) awaitTurn(ctx context.Context, state *timeline.State) error {
	t := x.table
	for _, name := range slices.Sorted(maps.Keys(state.Pins)) {
		pin := state.Pins[name]
		turn := name + pin.Expires.String()
		if !strings.HasPrefix(name, turnPrefix) || slices.Contains(x.pins, name) || t.waited.Load() == turn {
			continue
		}
		// The claimant's clock may be ahead of ours.
		limit := time.Now().Add(min(time.Until(pin.Expires), longestTurn))
		for pause := time.Millisecond; time.Now().Before(limit); pause = min(2*pause, 50*time.Millisecond) {
			head, err := t.timeline.Head(ctx)
			if err != nil {
				return err
			}
			if _, ok := head.Pins[name]; !ok {
				break
			}
			if err := sleep(ctx, pause); err != nil {
				return err
			}
		}
		if !expired(pin) {
			t.waited.Store(turn)
		}
	}
	return nil
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
