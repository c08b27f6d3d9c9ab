// Package storage is the narrow door to a table's files: a local folder or a
// bucket, behind one interface that promises what the commit protocol needs.
package storage

import (
	"context"
	"errors"
	"io"
	"iter"

	"github.com/tarn-table/tarn/internal/failure"
)

var (
	// ErrNotFound means that the store itself said that the object is absent.
	// A refusal or a network failure is never reported as this.
	ErrNotFound = errors.New("file not found")
	// ErrExists means that PutIfAbsent found the name taken, possibly by an
	// earlier attempt of the same call.
	ErrExists = errors.New("file already exists")
)

// Blame is for the reading of a file that must exist. It reports a missing or
// short one as damage, and passes other errors on.
func Blame(name string, err error) error {
	for _, cause := range []error{ErrNotFound, io.ErrUnexpectedEOF} {
		if errors.Is(err, cause) {
			return &failure.Corrupt{File: name, Err: cause}
		}
	}
	return err
}

// Store holds the objects of one table. Names are slash-separated and relative
// to the table's root; a name that could lead outside it is refused. A Store is
// safe for concurrent use.
type Store interface {
	// Get reads a whole object of unknown size, bypassing any cache.
	Get(ctx context.Context, name string) ([]byte, error)
	// Open prepares to read an immutable object whose size is known. It makes
	// no request, so a missing object may be reported only by the first read.
	Open(ctx context.Context, name string, size int64) (Reader, error)
	// Create starts an immutable object under a name that nobody else uses.
	Create(ctx context.Context, name string) (Writer, error)
	// PutIfAbsent stores data atomically and durably, unless the name is taken.
	// After any other error the object may or may not exist.
	PutIfAbsent(ctx context.Context, name string, data []byte) error
	// Replace overwrites an object, with no promise of durability.
	Replace(ctx context.Context, name string, data []byte) error
	// Delete removes an object. A missing one is no error.
	Delete(ctx context.Context, name string) error
	// List yields every object under a folder ("" for the root), in any order.
	List(ctx context.Context, folder string) iter.Seq2[Object, error]
	// Remote reports whether a request costs a network round trip, so that
	// reading ahead and reading more than is needed pay off.
	Remote() bool
	Close() error
}

// Object is one entry of a listing.
type Object struct {
	Name string
	Size int64
}

// Range asks for len(Data) bytes at Offset.
type Range struct {
	Offset int64
	Data   []byte
}

// Reader reads parts of one object. It is safe for concurrent use.
type Reader interface {
	// Read fills every range or fails. A remote store joins nearby ranges and
	// fetches the rest in parallel.
	Read(ctx context.Context, ranges ...Range) error
	// Prefetch says that these bytes will be read soon. It does not block, and
	// a store may ignore it. Close stops what is still in flight.
	Prefetch(ctx context.Context, offset, length int64)
	Close() error
}

// Writer writes one object. Exactly one of Commit and Abort takes effect, so
// Abort may be deferred.
type Writer interface {
	io.Writer
	// Commit makes the object durable and visible.
	Commit() error
	Abort()
}
