package storagetest

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/tarn-table/tarn/internal/storage"
)

// Kind says which request a Call is.
type Kind string

// The kinds of Call. Open, Prefetch, Write and Abort are no requests of their
// own, and pass unseen.
const (
	Get         Kind = "Get"
	Read        Kind = "Read"
	Create      Kind = "Create"
	Commit      Kind = "Commit"
	PutIfAbsent Kind = "PutIfAbsent"
	Replace     Kind = "Replace"
	Delete      Kind = "Delete"
	List        Kind = "List"
)

// Mutates reports whether a call of this kind changes the store.
func (k Kind) Mutates() bool { return k == Commit || k == PutIfAbsent || k == Replace || k == Delete }

// Call is one request that is about to reach a store.
type Call struct {
	Kind Kind
	// Name is the object, or the folder of a List.
	Name string
	// Context is the caller's, for a hook that blocks or tells callers apart.
	Context context.Context
}

func (c Call) String() string { return string(c.Kind) + " " + c.Name }

// ErrInjected is a failure that no store gives by itself.
var ErrInjected = errors.New("injected failure")

type after struct{ then func(error) error }

func (after) Error() string { return "a hook's request to see the outcome" }

// After, returned by a hook, lets the call go ahead and passes its outcome to
// then, which may block. The caller gets what then returns.
func After(then func(outcome error) error) error { return after{then} }

// LoseReply, returned by a hook, lets the call take effect and then gives the
// caller err, whatever the outcome was.
func LoseReply(err error) error { return After(func(error) error { return err }) }

// Intercept returns a store that shows each call to a hook first, on the
// caller's goroutine. The hook may block. It returns nil to let the call pass,
// the result of After or LoseReply, or an error to fail it with no effect.
func Intercept(store storage.Store, hook func(Call) error) storage.Store {
	return &intercepted{store, hook}
}

type intercepted struct {
	storage.Store
	hook func(Call) error
}

func (s *intercepted) run(ctx context.Context, kind Kind, name string, do func() error) error {
	err := s.hook(Call{kind, name, ctx})
	var watch after
	switch {
	case err == nil:
		return do()
	case errors.As(err, &watch):
		if err = watch.then(do()); err == nil {
			return nil
		}
	}
	return fmt.Errorf("%s %q: %w", kind, name, err)
}

func (s *intercepted) Get(ctx context.Context, name string) (data []byte, err error) {
	err = s.run(ctx, Get, name, func() (err error) {
		data, err = s.Store.Get(ctx, name)
		return err
	})
	if err != nil {
		return nil, err
	}
	return data, nil
}

func (s *intercepted) Open(ctx context.Context, name string, size int64) (storage.Reader, error) {
	r, err := s.Store.Open(ctx, name, size)
	if err != nil {
		return nil, err
	}
	return &interceptedReader{r, s, name}, nil
}

func (s *intercepted) Create(ctx context.Context, name string) (storage.Writer, error) {
	var w storage.Writer
	err := s.run(ctx, Create, name, func() (err error) {
		w, err = s.Store.Create(ctx, name)
		return err
	})
	if err != nil {
		if w != nil {
			w.Abort()
		}
		return nil, err
	}
	return &interceptedWriter{w, ctx, s, name}, nil
}

func (s *intercepted) PutIfAbsent(ctx context.Context, name string, data []byte) error {
	return s.run(ctx, PutIfAbsent, name, func() error { return s.Store.PutIfAbsent(ctx, name, data) })
}

func (s *intercepted) Replace(ctx context.Context, name string, data []byte) error {
	return s.run(ctx, Replace, name, func() error { return s.Store.Replace(ctx, name, data) })
}

func (s *intercepted) Delete(ctx context.Context, name string) error {
	return s.run(ctx, Delete, name, func() error { return s.Store.Delete(ctx, name) })
}

// List takes the whole listing as one call, so that the hook does not stay
// open while the caller works through it.
func (s *intercepted) List(ctx context.Context, folder string) iter.Seq2[storage.Object, error] {
	return func(yield func(storage.Object, error) bool) {
		var objects []storage.Object
		err := s.run(ctx, List, folder, func() (err error) {
			objects, err = ListAll(ctx, s.Store, folder)
			return err
		})
		for _, object := range objects {
			if !yield(object, nil) {
				return
			}
		}
		if err != nil {
			yield(storage.Object{}, err)
		}
	}
}

type interceptedReader struct {
	storage.Reader
	store *intercepted
	name  string
}

func (r *interceptedReader) Read(ctx context.Context, ranges ...storage.Range) error {
	return r.store.run(ctx, Read, r.name, func() error { return r.Reader.Read(ctx, ranges...) })
}

type interceptedWriter struct {
	storage.Writer
	ctx   context.Context
	store *intercepted
	name  string
}

func (w *interceptedWriter) Commit() error {
	defer w.Abort()
	return w.store.run(w.ctx, Commit, w.name, w.Writer.Commit)
}
