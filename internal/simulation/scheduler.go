package simulation

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/tarn-table/tarn/internal/storage/storagetest"
)

// maxSteps is far more than any run needs, unless it has stopped making progress.
const maxSteps = 100_000

var errDead = errors.New("the process is dead")

// request is a goroutine that waits for the scheduler: at a storage call, or
// between operations.
type request struct {
	// caller and what together are unique, and order the requests whichever came first.
	caller, what string
	ctx          context.Context
	process      *process
	job          *job
	kind         storagetest.Kind
	name         string
	// effect is nil between operations. reply is nil once the caller has given up.
	effect func() error
	reply  chan error
	// due is the step before which it is stalled.
	due     int
	stalled bool
}

// scheduler runs one request at a time.
type scheduler struct {
	*world
	actors atomic.Int32

	mu       sync.Mutex
	arrivals []*request

	waiting []*request
	step    int
	last    string
}

// await blocks until the scheduler has dealt with a request.
func (s *scheduler) await(r *request) error {
	reply := make(chan error, 1)
	r.reply = reply
	s.mu.Lock()
	s.arrivals = append(s.arrivals, r)
	s.mu.Unlock()
	return <-reply
}

func (s *scheduler) run() {
	for ; ; s.step++ {
		// The actor that was just served draws from the same source.
		synctest.Wait()
		// Odd lengths keep two goroutines' timers from firing at one instant.
		time.Sleep(time.Duration(1 + s.rand.IntN(2_000_000)))
		synctest.Wait()
		s.mu.Lock()
		slices.SortFunc(s.arrivals, func(a, b *request) int { return cmp.Or(cmp.Compare(a.caller, b.caller), cmp.Compare(a.what, b.what)) })
		s.waiting, s.arrivals = append(s.waiting, s.arrivals...), nil
		s.mu.Unlock()
		if len(s.waiting) == 0 && s.actors.Load() == 0 {
			return
		}
		if s.step >= maxSteps {
			s.violate("there is no end after %d steps", maxSteps)
		}
		if r := s.pick(); r != nil {
			s.serve(r)
		} else {
			s.step += 10
			time.Sleep(20 * time.Millisecond)
		}
	}
}

func (s *scheduler) pick() *request {
	var ready []int
	for i, r := range s.waiting {
		if r.due <= s.step {
			ready = append(ready, i)
		}
	}
	if len(ready) == 0 {
		return nil
	}
	same := slices.IndexFunc(ready, func(i int) bool { return s.waiting[i].caller == s.last })
	if same < 0 || s.chance(s.weather.switching) {
		same = s.rand.IntN(len(ready))
	}
	r := s.waiting[ready[same]]
	s.waiting, s.last = slices.Delete(s.waiting, ready[same], ready[same]+1), r.caller
	return r
}

// strikes draws a fault. The calls on which the protocol turns get more of them.
func (s *scheduler) strikes(r *request, odds int, fault string) bool {
	if r.kind == storagetest.PutIfAbsent || r.kind == storagetest.List {
		odds = (odds + 7) / 8
	}
	if !s.chance(odds) {
		return false
	}
	s.Counts[fault]++
	s.log("%s: %s at %s", r.caller, fault, r.what)
	return true
}

func (s *scheduler) serve(r *request) {
	p, weather := r.process, s.weather
	switch {
	case r.effect == nil:
		r.reply <- nil
		return
	case r.reply == nil:
		s.land(r)
		return
	case s.Err != nil:
		p.kill()
	case p.dead || p.outage > 0:
	case !r.stalled && s.strikes(r, weather.stall, "stall"):
		s.postpone(r)
		return
	case s.strikes(r, weather.crash, "crash"):
		p.kill()
	case s.strikes(r, weather.outage, "outage"):
		p.outage = 3 + s.rand.IntN(6)
	case s.strikes(r, weather.failure, "failure"):
		p.outage = 1
	case r.job != nil && s.strikes(r, weather.cancellation, "cancellation"):
		r.job.hurt = true
		r.job.cancel()
	case s.strikes(r, weather.clocks, "clock jump"):
		time.Sleep(oneOf(s.world, time.Second, 2*time.Minute, 2*time.Hour, 8*24*time.Hour))
	}
	synctest.Wait() // for what a cancellation or a timer has set off
	err := r.ctx.Err()
	if p.dead {
		err = errDead
	} else if p.outage > 0 {
		p.outage, err = p.outage-1, storagetest.ErrInjected
	}
	if err != nil {
		s.fail(r, err)
		return
	}
	// The worst moment for an abandoned request to land is just ahead of another job's.
	late := slices.IndexFunc(s.waiting, func(other *request) bool { return other.reply == nil && other.name == r.name && other.job != r.job })
	if late >= 0 && r.kind.Mutates() && s.chance(2) {
		s.land(s.waiting[late])
		s.waiting = slices.Delete(s.waiting, late, late+1)
	}
	r.reply <- s.perform(r)
}

// land performs a request whose caller has given up.
func (s *scheduler) land(r *request) {
	s.log("%s: late landing", r.caller)
	if s.perform(r) == nil {
		s.Counts["late "+string(r.kind)]++
	}
}

// fail gives the caller an error, and decides what becomes of its request.
func (s *scheduler) fail(r *request, err error) {
	p, reply := r.process, r.reply
	if p.hurt = true; r.job != nil {
		r.job.hurt = true
	}
	switch {
	case !r.kind.Mutates() || p.buried || !s.chance(s.weather.delivery):
		s.log("%s: %s fails", r.caller, r.what)
	case s.weather.remote && s.chance(s.weather.lateness):
		s.log("%s: %s fails, and is still on its way", r.caller, r.what)
		r.reply = nil
		s.postpone(r)
	default:
		s.Counts["lost reply"]++
		s.log("%s: the reply is lost", r.caller)
		_ = s.perform(r) // That is the reply.
	}
	p.buried = p.dead
	reply <- err
}

func (s *scheduler) postpone(r *request) {
	r.due, r.stalled = s.step+s.rand.IntN(oneOf(s.world, 20, 150, 600, 2000)), true
	s.waiting = append(s.waiting, r)
}

// perform lets a request take effect, in the auditor's sight.
func (s *scheduler) perform(r *request) error {
	if r.kind == storagetest.Delete {
		s.auditor.deleting(r.name)
	}
	err := r.effect()
	if err != nil {
		s.Trace = append(s.Trace, r.caller+": "+r.what+" is refused")
		return err
	}
	s.Trace = append(s.Trace, r.caller+": "+r.what)
	if r.kind == storagetest.PutIfAbsent {
		s.auditor.committed(r.job)
	}
	return nil
}
