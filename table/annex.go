package table

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/timeline"
)

// Annex is a folder at a table's location where a tool keeps files of its own,
// such as another format's metadata. It has the guarantees that commits rely on,
// on every kind of store, and cleaning leaves it alone. Names are relative to
// the folder and separated by "/".
type Annex struct {
	table  *Table
	folder string
}

// Annex returns a folder of the table's location, which need not exist yet.
func (t *Table) Annex(folder string) (*Annex, error) {
	top, _, _ := strings.Cut(folder, "/")
	if storage.CheckName(folder) != nil || strings.HasPrefix(top, "_") || strings.EqualFold(top, timeline.DataFolder) {
		return nil, inputf("", "%q cannot be an annex: give a relative folder that is not %q and does not start with _", folder, timeline.DataFolder)
	}
	return &Annex{table: t, folder: folder + "/"}, nil
}

// Get reads a file. If there is none, the error is fs.ErrNotExist.
func (a *Annex) Get(ctx context.Context, name string) (data []byte, err error) {
	err = a.use(name, func(store storage.Store, name string) error {
		data, err = store.Get(ctx, name)
		return err
	})
	return data, err
}

// Create makes a file, atomically and durably. Of all processes that try one
// name, one succeeds and the others get fs.ErrExist; so may the winner, if a
// reply was lost. After any other error the file may or may not exist.
func (a *Annex) Create(ctx context.Context, name string, data []byte) error {
	return a.use(name, func(store storage.Store, name string) error { return store.PutIfAbsent(ctx, name, data) })
}

// Replace makes or overwrites a file, with no promise of durability.
func (a *Annex) Replace(ctx context.Context, name string, data []byte) error {
	return a.use(name, func(store storage.Store, name string) error { return store.Replace(ctx, name, data) })
}

// Delete removes a file. A missing one is no error.
func (a *Annex) Delete(ctx context.Context, name string) error {
	return a.use(name, func(store storage.Store, name string) error { return store.Delete(ctx, name) })
}

// List returns the names of all files under a folder, or in the annex for "".
func (a *Annex) List(ctx context.Context, folder string) (names []string, err error) {
	err = a.use(folder, func(store storage.Store, folder string) error {
		for object, err := range store.List(ctx, strings.TrimSuffix(folder, "/")) {
			if err != nil {
				return err
			}
			names = append(names, strings.TrimPrefix(object.Name, a.folder))
		}
		return nil
	})
	return names, err
}

func (a *Annex) use(name string, do func(store storage.Store, name string) error) error {
	if a.table.life.Err() != nil {
		return ErrClosed
	}
	// Joining would resolve a "..", which the store must see in order to refuse it.
	name = a.folder + name
	switch err := do(a.table.origin, name); {
	case errors.Is(err, storage.ErrNotFound):
		return fmt.Errorf("%s: %w", name, fs.ErrNotExist)
	case errors.Is(err, storage.ErrExists):
		return fmt.Errorf("%s: %w", name, fs.ErrExist)
	default:
		return err
	}
}
