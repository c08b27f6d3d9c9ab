package storage

import (
	"context"
	"io"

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
	cancel context.CancelFunc
	done   chan error
}

func (s *stream) wait() error {
	defer s.cancel()
	return <-s.done
}

func (w *bucketWriter) startStream() {
	ctx, cancel := context.WithCancel(w.ctx)
	source, sink := io.Pipe()
	s := &stream{sink, cancel, make(chan error, 1)}
	// The pipe breaks only after the context ends, because some drivers publish
	// what they have unless they were cancelled.
	stop := context.AfterFunc(ctx, func() { sink.CloseWithError(ctx.Err()) })
	go func() {
		defer stop()
		opts := &blob.WriterOptions{ContentType: contentType, BufferSize: partSize, MaxConcurrency: parallelParts}
		err := w.bucket.blobs.Upload(ctx, w.bucket.prefix+w.name, source, opts)
		source.CloseWithError(err)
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
		w.stream.cancel()
		_ = w.stream.wait()
	}
	w.stream, w.held, w.err = nil, nil, errFinished
}
