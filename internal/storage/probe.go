package storage

import (
	"context"
	"errors"
)

// ErrUnsafeStore means that a store ignores the condition of PutIfAbsent.
var ErrUnsafeStore = errors.New("the store does not honour put-if-absent")

// CheckPutIfAbsent proves that a store honours the condition of PutIfAbsent,
// with a scratch object of the given name.
func CheckPutIfAbsent(ctx context.Context, store Store, name string) error {
	defer func() { _ = store.Delete(ctx, name) }() // Cleaning collects what this leaves.
	if err := store.PutIfAbsent(ctx, name, []byte("first")); err != nil && !errors.Is(err, ErrExists) {
		return err
	}
	switch err := store.PutIfAbsent(ctx, name, []byte("second")); {
	case err == nil:
		return ErrUnsafeStore
	case !errors.Is(err, ErrExists):
		return err
	}
	return nil
}
