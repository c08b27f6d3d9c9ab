package storagetest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"gocloud.dev/blob"
	"gocloud.dev/blob/driver"
	"gocloud.dev/gcerrors"

	"github.com/tarn-table/tarn/internal/storage"
)

// Requests counts what a Bucket has served.
type Requests struct {
	Get, Put, List, Delete, Head int64
	BytesRead, BytesWritten      int64
}

// Total returns the number of requests of all kinds.
func (r Requests) Total() int64 { return r.Get + r.Put + r.List + r.Delete + r.Head }

// Bucket is a gocloud bucket in memory that counts requests, and can delay
// them as a network would. An upload of any size is one PUT. Pass its Bucket
// field to the code under test.
type Bucket struct {
	*blob.Bucket
	// Objects holds the content, and is not counted.
	Objects *Memory

	mu     sync.Mutex
	counts Requests
	delay  time.Duration
	hook   func(method, key string) error
}

// NewBucket returns an empty bucket with no delay.
func NewBucket() *Bucket {
	b := &Bucket{Objects: NewMemory()}
	b.Bucket = blob.NewBucket(bucketDriver{b})
	return b
}

// SetDelay adds a wait to each request.
func (b *Bucket) SetDelay(delay time.Duration) { b.locked(func() { b.delay = delay }) }

// SetHook has a function called before each request, with "GET", "PUT", "LIST",
// "DELETE" or "HEAD". An error from it fails the request.
func (b *Bucket) SetHook(hook func(method, key string) error) { b.locked(func() { b.hook = hook }) }

// Requests returns the counts since the last Reset.
func (b *Bucket) Requests() (counts Requests) {
	b.locked(func() { counts = b.counts })
	return counts
}

// Reset returns the counts and sets them to zero.
func (b *Bucket) Reset() (counts Requests) {
	b.locked(func() { counts, b.counts = b.counts, Requests{} })
	return counts
}

func (b *Bucket) locked(do func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	do()
}

func (b *Bucket) request(ctx context.Context, count *int64, method, key string) error {
	b.mu.Lock()
	*count++
	delay, hook := b.delay, b.hook
	b.mu.Unlock()
	if delay > 0 {
		select {
		case <-time.After(delay):
		case <-ctx.Done():
		}
	}
	if hook != nil && ctx.Err() == nil {
		return hook(method, key)
	}
	return ctx.Err()
}

type bucketDriver struct{ b *Bucket }

func (bucketDriver) As(any) bool                        { return false }
func (bucketDriver) ErrorAs(err error, target any) bool { return errors.As(err, target) }
func (bucketDriver) Close() error                       { return nil }

func (bucketDriver) Copy(context.Context, string, string, *driver.CopyOptions) error {
	return errors.ErrUnsupported
}

func (bucketDriver) SignedURL(context.Context, string, *driver.SignedURLOptions) (string, error) {
	return "", errors.ErrUnsupported
}

func (bucketDriver) ErrorCode(err error) gcerrors.ErrorCode {
	switch {
	case errors.Is(err, storage.ErrNotFound):
		return gcerrors.NotFound
	case errors.Is(err, storage.ErrExists):
		return gcerrors.FailedPrecondition
	case errors.Is(err, errors.ErrUnsupported):
		return gcerrors.Unimplemented
	}
	return gcerrors.Unknown
}

func (d bucketDriver) Attributes(ctx context.Context, key string) (*driver.Attributes, error) {
	if err := d.b.request(ctx, &d.b.counts.Head, "HEAD", key); err != nil {
		return nil, err
	}
	data, err := d.b.Objects.lookup(key)
	return &driver.Attributes{Size: int64(len(data))}, err
}

func (d bucketDriver) ListPaged(ctx context.Context, opts *driver.ListOptions) (*driver.ListPage, error) {
	if err := d.b.request(ctx, &d.b.counts.List, "LIST", opts.Prefix); err != nil {
		return nil, err
	}
	if opts.Delimiter != "" {
		return nil, errors.ErrUnsupported
	}
	size, page := 1000, new(driver.ListPage)
	if opts.PageSize > 0 {
		size = min(size, opts.PageSize)
	}
	names := d.b.Objects.Names()
	first, _ := slices.BinarySearch(names, max(opts.Prefix, string(opts.PageToken)))
	for _, name := range names[first:] {
		if !strings.HasPrefix(name, opts.Prefix) {
			break
		}
		if len(page.Objects) == size {
			page.NextPageToken = []byte(name)
			break
		}
		if data, err := d.b.Objects.lookup(name); err == nil {
			page.Objects = append(page.Objects, &driver.ListObject{Key: name, Size: int64(len(data))})
		}
	}
	return page, nil
}

func (d bucketDriver) Delete(ctx context.Context, key string, _ *driver.DeleteOptions) error {
	if err := d.b.request(ctx, &d.b.counts.Delete, "DELETE", key); err != nil {
		return err
	}
	return d.b.Objects.Delete(ctx, key)
}

func (d bucketDriver) NewRangeReader(ctx context.Context, key string, offset, length int64, _ *driver.ReaderOptions) (driver.Reader, error) {
	if err := d.b.request(ctx, &d.b.counts.Get, "GET", key); err != nil {
		return nil, err
	}
	data, err := d.b.Objects.lookup(key)
	if err != nil {
		return nil, err
	}
	size := int64(len(data))
	data = data[min(offset, size):]
	if length >= 0 && length < int64(len(data)) {
		data = data[:length]
	}
	d.b.locked(func() { d.b.counts.BytesRead += int64(len(data)) })
	return &download{io.NopCloser(bytes.NewReader(data)), driver.ReaderAttributes{Size: size}}, nil
}

type download struct {
	io.ReadCloser
	attributes driver.ReaderAttributes
}

func (r *download) Attributes() *driver.ReaderAttributes { return &r.attributes }
func (r *download) As(any) bool                          { return false }

func (d bucketDriver) NewTypedWriter(ctx context.Context, key, _ string, opts *driver.WriterOptions) (driver.Writer, error) {
	return &upload{ctx: ctx, b: d.b, key: key, ifAbsent: opts.IfNotExist}, nil
}

type upload struct {
	bytes.Buffer
	ctx      context.Context
	b        *Bucket
	key      string
	ifAbsent bool
}

func (w *upload) Close() error {
	if err := w.ctx.Err(); err != nil {
		return err
	}
	if err := w.b.request(w.ctx, &w.b.counts.Put, "PUT", w.key); err != nil {
		return err
	}
	w.b.locked(func() { w.b.counts.BytesWritten += int64(w.Len()) })
	if w.ifAbsent {
		return w.b.Objects.PutIfAbsent(w.ctx, w.key, w.Bytes())
	}
	return w.b.Objects.Replace(w.ctx, w.key, w.Bytes())
}
