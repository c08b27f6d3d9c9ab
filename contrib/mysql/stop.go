package mysql

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tarn-table/tarn/contrib/mysql/internal/source"
	"github.com/tarn-table/tarn/table"
)

// TableError reports a table that has stopped. It keeps what it had committed,
// and the other tables go on.
type TableError struct {
	Table string
	Err   error
}

func (e *TableError) Error() string { return fmt.Sprintf("table %s stopped: %v", e.Table, e.Err) }
func (e *TableError) Unwrap() error { return e.Err }

// ErrPurged reports that a server has deleted binlog that a table still needs.
var ErrPurged = errors.New("the binlog that it needs has been purged")

const (
	resyncAdvice   = "take a new snapshot with --resync"
	recreateAdvice = "move the Tarn table away, and the mirror will create it anew"
)

// stopf returns an error that no retry can cure.
func stopf(format string, args ...any) error { return source.Unsupported(fmt.Sprintf(format, args...)) }

// permanent tells the errors that stop a table from those after which it tries again.
func permanent(err error) bool {
	_, unsupported := errors.AsType[source.Unsupported](err)
	_, input := errors.AsType[*table.InputError](err)
	_, corrupt := errors.AsType[*table.CorruptError](err)
	return unsupported || input || corrupt || source.IsDenied(err) || source.IsMissing(err) ||
		errors.Is(err, ErrPurged) || errors.Is(err, table.ErrNewerFormat) || errors.Is(err, table.ErrUnsafeStore)
}

// backoff spaces out retries.
type backoff struct{ pause time.Duration }

func (b *backoff) next() time.Duration {
	b.pause = min(max(2*b.pause, 50*time.Millisecond), 15*time.Second)
	return b.pause
}

func (b *backoff) wait(ctx context.Context) error { return sleep(ctx, b.next()) }

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
