package main

import "fmt"

// aborted carries an error up to attempt. A benchmark can do nothing about an
// error but stop, so it stops the way a test's Fatal does.
type aborted struct{ error }

func check(err error) {
	if err != nil {
		panic(aborted{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func abortf(format string, args ...any) { check(fmt.Errorf(format, args...)) }

// expect aborts unless a result is the one computed independently.
func expect[T comparable](what string, got, want T) {
	if got != want {
		abortf("wrong result: %s: got %v, want %v", what, got, want)
	}
}

// attempt returns the error that aborted do, if any.
func attempt(do func()) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case aborted:
			err = cause.error
		default:
			panic(cause)
		}
	}()
	do()
	return nil
}
