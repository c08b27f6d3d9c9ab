// Package budget shares a fixed amount of memory among the work of tables.
package budget

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// Budget divides its bytes into a quarter for buffered input, a third for
// running tasks and some caches. The rest is headroom for the garbage
// collector, which lets the heap grow to twice what is live.
//
// Buffers never wait, because their owner can spill instead. A task waits, but
// holds nothing else of the task pool while it does, so none waits forever.
type Budget struct {
	total           int64
	buffered        atomic.Int64
	tasks, services *semaphore.Weighted
}

// New returns a budget of so many bytes.
func New(total int64) *Budget {
	b := &Budget{total: total}
	b.tasks, b.services = semaphore.NewWeighted(b.TaskBytes()), semaphore.NewWeighted(b.ServiceBytes())
	return b
}

// Total returns the whole budget.
func (b *Budget) Total() int64 { return b.total }

// BufferBytes returns the size of the pool for buffered input.
func (b *Budget) BufferBytes() int64 { return b.total / 4 }

// TaskBytes returns the size of the pool for running tasks.
func (b *Budget) TaskBytes() int64 { return b.total / 3 }

// ServiceBytes returns how much of the task pool all services together may hold.
// They may sleep on it to keep to a rate, so the rest is left for writers.
func (b *Budget) ServiceBytes() int64 { return b.TaskBytes() * 2 / 3 }

// WindowBytes returns how much of a file group is held in memory at a time.
func (b *Budget) WindowBytes() int64 { return min(b.total/64, 16<<20) }

// Reserve takes buffer space if there is room.
func (b *Budget) Reserve(bytes int64) bool {
	if b.buffered.Add(bytes) > b.BufferBytes() {
		b.buffered.Add(-bytes)
		return false
	}
	return true
}

// Overdraw takes buffer space whether or not there is room.
func (b *Budget) Overdraw(bytes int64) { b.buffered.Add(bytes) }

// Return gives buffer space back.
func (b *Budget) Return(bytes int64) { b.buffered.Add(-bytes) }

// Acquire waits for room to run a task. One that exceeds the pool runs alone.
func (b *Budget) Acquire(ctx context.Context, bytes int64) (release func(), err error) {
	bytes = min(bytes, b.TaskBytes())
	if err := b.tasks.Acquire(ctx, bytes); err != nil {
		return nil, err
	}
	return func() { b.tasks.Release(bytes) }, nil
}

// AcquireForService is Acquire within the services' share.
func (b *Budget) AcquireForService(ctx context.Context, bytes int64) (release func(), err error) {
	bytes = min(bytes, b.ServiceBytes())
	if err := b.services.Acquire(ctx, bytes); err != nil {
		return nil, err
	}
	releaseTask, err := b.Acquire(ctx, bytes)
	if err != nil {
		b.services.Release(bytes)
		return nil, err
	}
	return func() {
		releaseTask()
		b.services.Release(bytes)
	}, nil
}
