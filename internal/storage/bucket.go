package storage

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"os"
	"strings"
	"sync/atomic"

	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"
)

const (
	defaultPrefetchBytes = 64 << 20
	listPageSize         = 1000
	// maxPresize limits what is allocated on a server's word alone.
	maxPresize = 64 << 20
)

// BucketOptions tunes a store over a bucket. The zero value is ready to use.
type BucketOptions struct {
	// PrefetchBytes caps the memory that holds bytes read ahead. Zero means
	// 64 MiB, and a negative value turns reading ahead off.
	PrefetchBytes int64
	// Folder is where the table lies in a bucket that is given to NewBucket.
	Folder string
}

// bucket keeps objects in a gocloud bucket.
//
// Every request is safe to send twice, so each goes through retry: an
// immutable object has a name of its own, and the caller of PutIfAbsent knows
// that it may lose to itself. What a failure means is decided by reply.
type bucket struct {
	blobs  *blob.Bucket
	prefix string
	owned  bool
	window *window
	// exists is set once the bucket itself is known to be there.
	exists atomic.Bool
}

// NewBucket returns a store over a bucket, which Close leaves open.
func NewBucket(b *blob.Bucket, opts BucketOptions) (Store, error) {
	store, err := newBucket(b, opts)
	if err != nil {
		return nil, err
	}
	if folder := strings.Trim(opts.Folder, "/"); folder != "" {
		if err := CheckName(folder); err != nil {
			return nil, err
		}
		store.prefix = folder + "/"
	}
	return store, nil
}

func newBucket(b *blob.Bucket, opts BucketOptions) (*bucket, error) {
	if b == nil {
		return nil, errors.New("the bucket is nil")
	}
	// Only fileblob offers this type, and it does not tell where its folder is.
	if b.As(new(os.FileInfo)) {
		return nil, fmt.Errorf("%w: fileblob lets two processes both win a commit, and never syncs; "+
			"give the folder's path or file:// URL instead of a bucket", ErrUnsafeStore)
	}
	if opts.PrefetchBytes == 0 {
		opts.PrefetchBytes = defaultPrefetchBytes
	}
	return &bucket{blobs: b, window: &window{capacity: opts.PrefetchBytes}}, nil
}

func (b *bucket) Remote() bool { return true }

func (b *bucket) Close() error {
	if first := b.window.close(); first && b.owned {
		return bucketError("close", b.prefix, b.blobs.Close())
	}
	return nil
}

func bucketError(verb, name string, err error) error {
	if err == nil {
		return nil
	}
	return fileError(verb, name, withoutSecrets(err))
}

// download has consume read the body of a range, anew if the body is cut. A
// negative length is the whole object.
func (b *bucket) download(ctx context.Context, name string, offset, length int64, consume func(*blob.Reader) error) error {
	err := retry(ctx, func(ctx context.Context, expect func(int64)) error {
		body, err := b.blobs.NewRangeReader(ctx, b.prefix+name, offset, length, nil)
		if err != nil {
			return err
		}
		defer body.Close()
		b.exists.Store(true)
		if length < 0 {
			expect(body.Size())
		} else {
			expect(length)
		}
		return consume(body)
	})
	if err != nil {
		err = b.explainRead(ctx, err)
	}
	return bucketError("read", name, err)
}

func (b *bucket) explainRead(ctx context.Context, err error) error {
	r := replyOf(err)
	switch {
	case r.status == http.StatusRequestedRangeNotSatisfiable:
		return fmt.Errorf("the file is too short: %w", io.ErrUnexpectedEOF)
	case !r.absent():
		return err
	case r.vague && !b.exists.Load():
		if _, _, err := b.listPage(ctx, blob.FirstPageToken, 1, b.prefix); err != nil {
			return err
		}
		b.exists.Store(true)
	}
	return ErrNotFound
}

func (b *bucket) Get(ctx context.Context, name string) ([]byte, error) {
	if err := CheckName(name); err != nil {
		return nil, err
	}
	var data bytes.Buffer
	err := b.download(ctx, name, 0, -1, func(body *blob.Reader) error {
		data.Reset()
		data.Grow(int(max(0, min(body.Size(), maxPresize))) + bytes.MinRead)
		n, err := data.ReadFrom(body)
		if n < body.Size() && (err == nil || errors.Is(err, io.ErrUnexpectedEOF)) {
			return errCut
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return data.Bytes(), nil
}

func (b *bucket) Open(_ context.Context, name string, size int64) (Reader, error) {
	if err := CheckName(name); err != nil {
		return nil, err
	}
	return &bucketReader{bucket: b, name: name, size: size}, nil
}

func (b *bucket) Create(ctx context.Context, name string) (Writer, error) {
	if err := CheckName(name); err != nil {
		return nil, err
	}
	return &bucketWriter{ctx: ctx, bucket: b, name: name}, nil
}

// put stores an object with one request.
func (b *bucket) put(ctx context.Context, name string, data []byte, ifAbsent bool) error {
	if err := CheckName(name); err != nil {
		return err
	}
	// A driver uploads in parts unless its buffer is larger than the object.
	opts := &blob.WriterOptions{ContentType: contentType, IfNotExist: ifAbsent, BufferSize: max(len(data)+1, minPartSize)}
	err := retry(ctx, func(ctx context.Context, expect func(int64)) error {
		expect(int64(len(data)))
		return b.blobs.Upload(ctx, b.prefix+name, bytes.NewReader(data), opts)
	})
	if err == nil {
		b.exists.Store(true)
	} else if ifAbsent && replyOf(err).taken() {
		err = ErrExists
	}
	return bucketError("put", name, err)
}

func (b *bucket) PutIfAbsent(ctx context.Context, name string, data []byte) error {
	return b.put(ctx, name, data, true)
}

func (b *bucket) Replace(ctx context.Context, name string, data []byte) error {
	return b.put(ctx, name, data, false)
}

func (b *bucket) Delete(ctx context.Context, name string) error {
	if err := CheckName(name); err != nil {
		return err
	}
	err := retry(ctx, func(ctx context.Context, _ func(int64)) error { return b.blobs.Delete(ctx, b.prefix+name) })
	// S3's driver asks with a HEAD first, whose 404 has no body to say more.
	if r := replyOf(err); r.absent() || r.portable == gcerrors.NotFound && r.code == "NotFound" {
		return nil
	}
	return bucketError("delete", name, err)
}

func (b *bucket) listPage(ctx context.Context, token []byte, size int, prefix string) (page []*blob.ListObject, next []byte, err error) {
	err = retry(ctx, func(ctx context.Context, _ func(int64)) (err error) {
		page, next, err = b.blobs.ListPage(ctx, token, size, &blob.ListOptions{Prefix: prefix})
		return err
	})
	return page, next, err
}

func (b *bucket) List(ctx context.Context, folder string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		prefix := b.prefix
		if folder != "" {
			if err := CheckName(folder); err != nil {
				yield(Object{}, err)
				return
			}
			prefix += folder + "/"
		}
		for token := blob.FirstPageToken; len(token) > 0; {
			page, next, err := b.listPage(ctx, token, listPageSize, prefix)
			if err != nil {
				yield(Object{}, bucketError("list", folder, err))
				return
			}
			for _, object := range page {
				// Consoles leave markers such as "data/", which no call can name.
				name := strings.TrimPrefix(object.Key, b.prefix)
				if CheckName(name) == nil && !yield(Object{name, object.Size}, nil) {
					return
				}
			}
			token = next
		}
	}
}
