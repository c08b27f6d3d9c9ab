package storage

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"
)

const (
	maxAttempts  = 5
	firstBackoff = 20 * time.Millisecond
	// An attempt may take patience, plus the time for its bytes at slowestRate.
	// Without a limit, a silent connection would hang a call for good, and so
	// would Google's client, which retries without end.
	patience    = 30 * time.Second
	slowestRate = 32 << 10 // bytes a second
)

var errStalled = errors.New("the store did not answer in time")

// final marks an attempt's error as one that another attempt would not cure.
type final struct{ error }

// retry makes a request until it succeeds, fails for good, or has used up its
// attempts. The request calls expect once it knows how many bytes it will move.
func retry(ctx context.Context, request func(ctx context.Context, expect func(bytes int64)) error) error {
	start := time.Now()
	for attempt := 1; ctx.Err() == nil; attempt++ {
		err := attemptOnce(ctx, request)
		var last final
		switch {
		case err == nil:
			return nil
		case errors.As(err, &last):
			return last.error
		case ctx.Err() != nil:
			return ctx.Err()
		// Slow failures have been retried inside the SDK already.
		case attempt == maxAttempts || attempt > 1 && time.Since(start) > patience/2 || !replyOf(err).transient():
			return err
		}
		backoff := firstBackoff << (2 * (attempt - 1))
		select {
		case <-time.After(backoff/2 + rand.N(backoff/2)):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func attemptOnce(ctx context.Context, request func(context.Context, func(int64)) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	timer := time.AfterFunc(patience, cancel)
	defer timer.Stop()
	err := request(ctx, func(bytes int64) {
		timer.Reset(patience + time.Duration(min(bytes, 1<<40)/slowestRate)*time.Second)
	})
	if err != nil && ctx.Err() != nil {
		return errStalled
	}
	return err
}
