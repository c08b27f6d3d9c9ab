// Package parallel runs numbered pieces of work on several goroutines.
package parallel

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// Each calls do for 0 to n-1 on at most workers goroutines, starting them in
// order, and returns the first error. With one worker it starts no goroutine.
func Each(ctx context.Context, workers, n int, do func(ctx context.Context, i int) error) error {
	var next atomic.Int64
	work := func(ctx context.Context) (err error) {
		defer Recover(&err)
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := do(ctx, i); err != nil {
				return err
			}
		}
		return nil
	}
	if workers <= 1 || n <= 1 {
		return work(ctx)
	}
	group, ctx := errgroup.WithContext(ctx)
	for range min(workers, n) {
		group.Go(func() error { return work(ctx) })
	}
	return group.Wait()
}

// Serial returns a function that many goroutines may call, and that calls visit
// one at a time. Callers wait on a channel, which unlike a mutex lets
// testing/synctest see that they are blocked.
func Serial[T any](visit func(T) error) func(T) error {
	turn := make(chan struct{}, 1)
	return func(value T) error {
		turn <- struct{}{}
		defer func() { <-turn }()
		return visit(value)
	}
}

// Split calls do for consecutive parts of 0 to n, each on a goroutine of its own
// unless n is too small to pay for that. Only a panic there makes it fail.
func Split(workers, n int, do func(from, to int)) error {
	const leastPart = 16 << 10
	parts := min(workers, n/leastPart)
	if parts <= 1 {
		do(0, n)
		return nil
	}
	return Each(context.Background(), parts, parts, func(_ context.Context, i int) error {
		do(i*n/parts, (i+1)*n/parts)
		return nil
	})
}

// Recover, when deferred, turns a panic into an error. Arrow panics on
// malformed arrays, and a caller cannot catch a panic on our goroutines.
func Recover(err *error) {
	if r := recover(); r != nil {
		*err = fmt.Errorf("internal error: %v\n%s", r, debug.Stack())
	}
}
