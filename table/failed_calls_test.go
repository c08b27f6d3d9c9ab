package table_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/tarn-table/tarn/internal/storage/storagetest"
	"github.com/tarn-table/tarn/table"
)

// mishap is what goes wrong at one storage call.
type mishap struct {
	name string
	// lands lets the call take effect, and lasts fails every later call too.
	lands, lasts bool
	// cancels ends the caller's context instead of failing the call.
	cancels bool
}

var mishaps = []mishap{
	{name: "failure"},
	{name: "lost reply", lands: true},
	{name: "outage", lasts: true},
	{name: "lost reply and outage", lands: true, lasts: true},
	{name: "cancellation", cancels: true},
}

// saboteur brings a mishap on one call.
type saboteur struct {
	mishap
	at     int
	cancel func()

	mu    sync.Mutex
	armed bool
	calls []storagetest.Call
}

func (s *saboteur) arm(armed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.armed = armed
}

func (s *saboteur) hook(call storagetest.Call) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.armed {
		return nil
	}
	n := len(s.calls)
	s.calls = append(s.calls, call)
	switch {
	case n == s.at && s.cancels:
		s.cancel()
	case n == s.at && s.lands:
		return storagetest.LoseReply(storagetest.ErrInjected)
	case n == s.at || n > s.at && s.lasts:
		return storagetest.ErrInjected
	}
	return nil
}

// eachMishap yields a saboteur for each way in which each of the calls can go wrong.
func eachMishap(calls []storagetest.Call, try func(s *saboteur, what string)) {
	tried := 0
	for at, call := range calls {
		for _, m := range mishaps {
			// An outage or a cancellation at a read is much like one at the next write.
			if !call.Kind.Mutates() && (m.lands || (m.lasts || m.cancels) && at%8 != 0) {
				continue
			}
			if tried++; tried%stride(7) == 0 {
				try(&saboteur{mishap: m, at: at}, fmt.Sprintf("%s at call %d (%s)", m.name, at, call))
			}
		}
	}
}

func TestEveryStorageCallMayFail(t *testing.T) {
	for i, p := range allProbes {
		t.Run(p.name, func(t *testing.T) {
			// The bubble skips the pauses between retries, and fails if a goroutine is left.
			synctest.Test(t, func(t *testing.T) { failEachCall(t, p, i%2 == 1) })
		})
	}
}

func failEachCall(t *testing.T, p probe, remote bool) {
	start := newSpecimen(t)
	start.SetRemote(remote)
	healthy, counter := start.Clone(), &saboteur{at: -1}
	tbl := openSerial(t, storagetest.Intercept(healthy, counter.hook))
	counter.arm(true)
	want, err := p.run(t.Context(), tbl)
	if err = errors.Join(err, tbl.Close(t.Context())); err != nil {
		t.Fatal(err)
	}
	before, after := mustVerifiedText(t, start), mustVerifiedText(t, healthy)

	eachMishap(counter.calls, func(s *saboteur, what string) {
		store := start.Clone()
		tbl := openSerial(t, storagetest.Intercept(store, s.hook))
		defer tbl.Close(t.Context())
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		s.cancel = cancel
		s.arm(true)
		got, err := p.run(ctx, tbl)
		s.arm(false)

		if err == nil && got != want {
			t.Fatalf("%s: the answer is\n%s\nwant\n%s", what, got, want)
		}
		if err != nil && (!errors.Is(err, storagetest.ErrInjected) && !errors.Is(err, context.Canceled) || errors.As(err, new(*table.CorruptError))) {
			t.Fatalf("%s: the error misleads: %v", what, err)
		}
		committed := err == nil
		if unknown, ok := errors.AsType[*table.UnknownOutcomeError](err); ok {
			var outcomeErr error
			if _, committed, outcomeErr = tbl.Outcome(t.Context(), unknown.ID); outcomeErr != nil || !s.lasts {
				t.Fatalf("%s: %v, and then: %v", what, err, outcomeErr)
			}
		}
		expect := func(when, want string) {
			if slices.Equal(store.Names(), start.Names()) && want == before {
				return
			}
			if got, verifyErr := verifiedText(t.Context(), store); verifyErr != nil || got != want {
				t.Fatalf("%s: %s (%v) the table gives %v and\n%s\nwant\n%s", what, when, err, verifyErr, got, want)
			}
		}
		if committed {
			expect("after the commit", after)
			return
		}
		expect("after the failure", before)
		// What the failure left in the handle's caches must not harm the next try.
		if got, err = p.run(t.Context(), tbl); err != nil || got != want {
			t.Fatalf("%s: a second try gives %v and\n%s\nwant\n%s", what, err, got, want)
		}
		if after != before {
			expect("after a second try", after)
		}
	})
}

func TestEveryCallOfOpenMayFail(t *testing.T) {
	store := newSpecimen(t)
	open := func(s *saboteur) error {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		s.cancel, s.armed = cancel, true
		tbl, err := table.Open(ctx, "specimen", serialOn(storagetest.Intercept(store, s.hook), 1))
		if err != nil {
			return err
		}
		return tbl.Close(ctx)
	}
	counter := &saboteur{at: -1}
	if err := open(counter); err != nil {
		t.Fatal(err)
	}
	eachMishap(counter.calls, func(s *saboteur, what string) {
		if err := open(s); !errors.Is(err, storagetest.ErrInjected) && !errors.Is(err, context.Canceled) {
			t.Errorf("%s: %v", what, err)
		}
	})
}

func TestEveryCallOfCreateMayFail(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		create := func(store *storagetest.Memory, s *saboteur) error {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			s.cancel, s.armed = cancel, true
			tbl, err := table.Create(ctx, "specimen", crateSpec(), serialOn(storagetest.Intercept(store, s.hook), uint64(s.at)))
			if err != nil {
				return err
			}
			return tbl.Close(ctx)
		}
		counter := &saboteur{at: -1}
		if err := create(storagetest.NewMemory(), counter); err != nil {
			t.Fatal(err)
		}
		eachMishap(counter.calls, func(s *saboteur, what string) {
			store := storagetest.NewMemory()
			first := create(store, s)
			second := create(store, &saboteur{at: -1})
			exists := errors.Is(second, table.ErrTableExists)
			if second != nil && !exists || exists != (first == nil) && !errors.As(first, new(*table.UnknownOutcomeError)) {
				t.Fatalf("%s: the first try gave %v, and the second %v", what, first, second)
			}
			mustVerifiedText(t, store)
		})
	})
}
