package storage

import (
	"context"
	"io"
	"sync"

	"gocloud.dev/blob"
)

const (
	contentType = "application/octet-stream"
	// An object up to partSize is held back and sent as one request.
	partSize      = 8 << 20
	minPartSize   = 5 << 20 // S3's limit
	parallelParts = 3
)

// bucketWriter holds a small object until Commit, so that it is one request
// that can be sent again. A larger one streams to the driver, which keeps a few
// parts in memory and retries each by itself.
type bucketWriter struct {
	ctx    context.Context
	bucket *bucket
	name   string
	held   []byte
	stream *stream // nil while the object is small
	err    error   // the first failure; an object with a gap must not commit
}

type stream struct {
	*io.PipeWriter
	abort func()
	done  chan error
}

func (s *stream) wait() error { return <-s.done }

func (w *bucketWriter) startStream() {
	ctx, cancel := context.WithCancel(context.WithoutCancel(w.ctx))
	source, sink := io.Pipe()
	// Some drivers publish what they have when their input breaks, unless they
	// see that they were cancelled. A cancellation takes time to reach derived
	// contexts, so the pipe may break only after cancel has returned.
	abort := sync.OnceFunc(func() {
		cancel()
		sink.CloseWithError(context.Canceled)
	})
	stop := context.AfterFunc(w.ctx, abort)
	s := &stream{sink, abort, make(chan error, 1)}
	go func() {
		opts := &blob.WriterOptions{ContentType: contentType, BufferSize: partSize, MaxConcurrency: parallelParts}
		err := w.bucket.blobs.Upload(ctx, w.bucket.prefix+w.name, source, opts)
		source.CloseWithError(err)
		stop()
		cancel()
		s.done <- err
	}()
	w.stream = s
}

func (w *bucketWriter) Write(data []byte) (n int, err error) {
	if w.err == nil && w.stream == nil {
		if len(w.held)+len(data) <= partSize {
			w.held = append(w.held, data...)
			return len(data), nil
		}
		w.startStream()
		_, w.err = w.stream.Write(w.held)
		w.held = nil
	}
	if w.err == nil {
		n, w.err = w.stream.Write(data)
	}
	return n, w.failure()
}

func (w *bucketWriter) failure() error {
	if w.err != nil && w.ctx.Err() != nil {
		return fileError("write", w.name, w.ctx.Err())
	}
	return bucketError("write", w.name, w.err)
}

func (w *bucketWriter) Commit() error {
	defer w.Abort()
	if w.err == nil {
		w.err = w.ctx.Err()
	}
	switch {
	case w.err != nil:
	case w.stream == nil:
		return w.bucket.put(w.ctx, w.name, w.held, false)
	default:
		w.stream.Close()
		w.err, w.stream = w.stream.wait(), nil
	}
	return w.failure()
}

func (w *bucketWriter) Abort() {
	if w.stream != nil {
		w.stream.abort()
		_ = w.stream.wait()
	}
	w.stream, w.held, w.err = nil, nil, errFinished
}
