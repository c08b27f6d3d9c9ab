package storagetest

import (
	"cmp"
	"context"
	"slices"

	"github.com/tarn-table/tarn/internal/storage"
)

// ListAll returns the objects under a folder, sorted by name.
func ListAll(ctx context.Context, store storage.Store, folder string) ([]storage.Object, error) {
	var objects []storage.Object
	for object, err := range store.List(ctx, folder) {
		if err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
	slices.SortFunc(objects, func(a, b storage.Object) int { return cmp.Compare(a.Name, b.Name) })
	return objects, nil
}

// Write creates and commits an object, in pieces as a file's writer would.
func Write(ctx context.Context, store storage.Store, name string, data []byte) error {
	w, err := store.Create(ctx, name)
	if err != nil {
		return err
	}
	defer w.Abort()
	for piece := range slices.Chunk(data, 300_000) {
		if _, err := w.Write(piece); err != nil {
			return err
		}
	}
	return w.Commit()
}

// ReadRange opens an object of a known size and reads one part of it.
func ReadRange(ctx context.Context, store storage.Store, name string, size, offset, length int64) ([]byte, error) {
	r, err := store.Open(ctx, name, size)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data := make([]byte, length)
	return data, r.Read(ctx, storage.Range{Offset: offset, Data: data})
}
