package storage

import (
	"os"

	"golang.org/x/sys/unix"
)

// eagerFile has the disk start on its bytes while more are being made, which
// leaves little for Sync to wait for.
type eagerFile struct {
	*os.File
	started, written int64
}

func writtenEagerly(file *os.File) File { return &eagerFile{File: file} }

func (f *eagerFile) Write(data []byte) (int, error) {
	const step = 1 << 20
	n, err := f.File.Write(data)
	if f.written += int64(n); err == nil && f.written-f.started >= step {
		// Whole steps, so that no page is written to again. It is only a hint: Sync
		// reports any failure.
		end := f.written / step * step
		_ = unix.SyncFileRange(int(f.Fd()), f.started, end-f.started, unix.SYNC_FILE_RANGE_WRITE)
		f.started = end
	}
	return n, err
}
