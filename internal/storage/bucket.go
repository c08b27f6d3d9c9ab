package storage

import (
	"bytes"
	"context"
	"errors"
	"io"
	"iter"
	"os"
	"strings"

	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"
)

// BucketOptions tunes a store over a bucket. The zero value is ready to use.
type BucketOptions struct {
	// PrefetchBytes caps the memory that holds bytes read ahead.
	PrefetchBytes int64
}

type bucket struct {
	blobs  *blob.Bucket
	prefix string
	owned  bool
}

// NewBucket returns a store over a bucket, which Close leaves open.
func NewBucket(b *blob.Bucket, opts BucketOptions) (Store, error) {
	var dir os.FileInfo
	if b.As(&dir) {
		return nil, errors.New("a fileblob bucket cannot hold a table")
	}
	return &bucket{blobs: b}, nil
}

// Open returns the store at a path or URL.
func Open(ctx context.Context, location string, opts BucketOptions) (Store, error) {
	if !strings.Contains(location, "://") || strings.HasPrefix(location, "file://") {
		return NewLocal(strings.TrimPrefix(location, "file://"))
	}
	b, err := blob.OpenBucket(ctx, location)
	if err != nil {
		return nil, err
	}
	return &bucket{blobs: b, owned: true}, nil
}

// Redact returns a location without its secrets.
func Redact(location string) string {
	location, _, _ = strings.Cut(location, "?")
	return location
}

// ErrUnsafeStore means that a store ignores the condition of PutIfAbsent.
var ErrUnsafeStore = errors.New("the store does not honour put-if-absent")

// CheckPutIfAbsent proves that a store honours the condition of PutIfAbsent.
func CheckPutIfAbsent(ctx context.Context, store Store, name string) error {
	defer store.Delete(ctx, name)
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

func (b *bucket) Remote() bool { return true }
func (b *bucket) Close() error {
	if b.owned {
		return b.blobs.Close()
	}
	return nil
}

func translate(name string, err error) error {
	switch gcerrors.Code(err) {
	case gcerrors.NotFound:
		err = ErrNotFound
	case gcerrors.FailedPrecondition:
		err = ErrExists
	}
	return fileError("use", name, err)
}

func (b *bucket) Get(ctx context.Context, name string) ([]byte, error) {
	data, err := b.blobs.ReadAll(ctx, b.prefix+name)
	return data, translate(name, err)
}
func (b *bucket) Open(_ context.Context, name string, size int64) (Reader, error) {
	return &bucketReader{b, name, size}, CheckName(name)
}
func (b *bucket) Create(ctx context.Context, name string) (Writer, error) {
	return &bucketWriter{ctx: ctx, bucket: b, name: name}, CheckName(name)
}
func (b *bucket) PutIfAbsent(ctx context.Context, name string, data []byte) error {
	return translate(name, b.blobs.WriteAll(ctx, b.prefix+name, data, &blob.WriterOptions{IfNotExist: true}))
}
func (b *bucket) Replace(ctx context.Context, name string, data []byte) error {
	return translate(name, b.blobs.WriteAll(ctx, b.prefix+name, data, nil))
}
func (b *bucket) Delete(ctx context.Context, name string) error {
	if err := translate(name, b.blobs.Delete(ctx, b.prefix+name)); !errors.Is(err, ErrNotFound) {
		return err
	}
	return nil
}
func (b *bucket) List(ctx context.Context, folder string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		objects := b.blobs.List(&blob.ListOptions{Prefix: strings.TrimPrefix(folder+"/", "/")})
		for {
			o, err := objects.Next(ctx)
			if err != nil {
				if !errors.Is(err, io.EOF) {
					yield(Object{}, err)
				}
				return
			}
			if !yield(Object{o.Key, o.Size}, nil) {
				return
			}
		}
	}
}

type bucketReader struct {
	bucket *bucket
	name   string
	size   int64
}

func (r *bucketReader) Read(ctx context.Context, ranges ...Range) error {
	if err := CheckRanges(r.name, r.size, ranges); err != nil {
		return err
	}
	for _, part := range ranges {
		body, err := r.bucket.blobs.NewRangeReader(ctx, r.name, part.Offset, int64(len(part.Data)), nil)
		if err == nil {
			_, err = io.ReadFull(body, part.Data)
			body.Close()
		}
		if err != nil {
			return translate(r.name, err)
		}
	}
	return nil
}
func (r *bucketReader) Prefetch(context.Context, int64, int64) {}
func (r *bucketReader) Close() error                           { return nil }

type bucketWriter struct {
	bytes.Buffer
	ctx    context.Context
	bucket *bucket
	name   string
}

func (w *bucketWriter) Commit() error { return w.bucket.Replace(w.ctx, w.name, w.Bytes()) }
func (w *bucketWriter) Abort()        {}
