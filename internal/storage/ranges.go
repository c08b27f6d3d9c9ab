package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"gocloud.dev/blob"

	"github.com/tarn-table/tarn/internal/parallel"
)

const (
	// maxGap is about what a connection carries in a fifth of a round trip.
	maxGap           = 256 << 10
	maxRequest       = 4 << 20
	parallelRequests = 16
)

// errCut is not io.ErrUnexpectedEOF, which would accuse the file.
var errCut = errors.New("the connection ended before the reply did")

func (r Range) end() int64 { return r.Offset + int64(len(r.Data)) }

// part returns the bytes of a range that lie between two offsets.
func (r Range) part(from, to int64) Range {
	from = min(max(from, r.Offset), r.end())
	to = max(min(to, r.end()), from)
	return Range{from, r.Data[from-r.Offset : to-r.Offset]}
}

// fillFrom copies the bytes that two ranges share.
func (r Range) fillFrom(source Range) {
	copy(r.part(source.Offset, source.end()).Data, source.part(r.Offset, r.end()).Data)
}

// request is one GET that serves ranges in ascending order.
type request struct {
	from, to int64
	ranges   []Range
}

// planRequests cuts long ranges and joins near ones.
func planRequests(ranges []Range) []request {
	var parts []Range
	for _, r := range ranges {
		for at := r.Offset; at < r.end(); at += maxRequest {
			parts = append(parts, r.part(at, at+maxRequest))
		}
	}
	slices.SortFunc(parts, func(a, b Range) int { return cmp.Compare(a.Offset, b.Offset) })
	var requests []request
	for _, part := range parts {
		n := len(requests)
		if n == 0 || part.Offset-requests[n-1].to > maxGap || part.end()-requests[n-1].from > maxRequest {
			requests = append(requests, request{from: part.Offset})
		}
		last := &requests[len(requests)-1]
		last.to, last.ranges = max(last.to, part.end()), append(last.ranges, part)
	}
	return requests
}

// fill reads a reply straight into the ranges.
func (q request) fill(body io.Reader) error {
	furthest := Range{Offset: q.from} // of the ranges so far, the one that ends last
	for _, r := range q.ranges {
		at := furthest.end()
		r.fillFrom(furthest)
		if r.end() <= at {
			continue
		}
		if r.Offset > at {
			if _, err := io.CopyN(io.Discard, body, r.Offset-at); err != nil {
				return err
			}
		}
		if _, err := io.ReadFull(body, r.part(at, r.end()).Data); err != nil {
			return err
		}
		furthest = r
	}
	return nil
}

type bucketReader struct {
	bucket *bucket
	name   string
	size   int64

	// The lock of the bucket's window guards these.
	pieces []*piece // ascending and disjoint
	closed bool
}

func (r *bucketReader) Read(ctx context.Context, ranges ...Range) error {
	if err := ctx.Err(); err != nil {
		return fileError("read", r.name, err)
	}
	if err := CheckRanges(r.name, r.size, ranges); err != nil {
		return err
	}
	claims, rest := r.bucket.window.claim(r, ranges)
	if err := r.fetch(ctx, rest...); err != nil {
		return err
	}
	rest = rest[:0]
	for _, c := range claims {
		select {
		case <-c.piece.landed:
		case <-ctx.Done():
			return fileError("read", r.name, ctx.Err())
		}
		if !r.bucket.window.serve(c) {
			rest = append(rest, c.into)
		}
	}
	return r.fetch(ctx, rest...)
}

func (r *bucketReader) fetch(ctx context.Context, ranges ...Range) error {
	requests := planRequests(ranges)
	return parallel.Each(ctx, parallelRequests, len(requests), func(ctx context.Context, i int) error {
		q := requests[i]
		return r.bucket.download(ctx, r.name, q.from, q.to-q.from, func(body *blob.Reader) error {
			if body.Size() < q.to {
				return final{fmt.Errorf("the file ends before byte %d: %w", q.to, io.ErrUnexpectedEOF)}
			}
			err := q.fill(body)
			if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
				return errCut
			}
			return err
		})
	})
}

func (r *bucketReader) Prefetch(ctx context.Context, offset, length int64) {
	if offset >= 0 && offset < r.size && length > 0 {
		r.bucket.window.announce(ctx, r, offset, offset+min(length, r.size-offset))
	}
}

func (r *bucketReader) Close() error {
	r.bucket.window.forget(r)
	return nil
}
