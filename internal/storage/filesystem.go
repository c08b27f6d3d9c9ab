package storage

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"runtime"
	"syscall"
)

// FileSystem is what the local store asks of the operating system, so that a
// test can stand in a disk that fills up or loses power. Paths and errors are
// those of package os.
type FileSystem interface {
	// Create makes a file for writing, and fails if the name is taken.
	Create(path string) (File, error)
	Open(path string) (File, error)
	Stat(path string) (fs.FileInfo, error)
	ReadDir(path string) ([]fs.DirEntry, error)
	Mkdir(path string) error
	Link(from, to string) error
	Rename(from, to string) error
	Remove(path string) error
	// RemoveDir removes an empty folder, and nothing else: not a link to one.
	RemoveDir(path string) error
	// SyncDir makes a folder's entries durable.
	SyncDir(path string) error
}

// File is an open file of a FileSystem.
type File interface {
	io.ReaderAt
	io.WriteCloser
	Stat() (fs.FileInfo, error)
	Sync() error
}

type osFileSystem struct{}

func (osFileSystem) Create(path string) (File, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, err
	}
	return writtenEagerly(file), nil
}

func (osFileSystem) Open(path string) (File, error)             { return os.Open(path) }
func (osFileSystem) Stat(path string) (fs.FileInfo, error)      { return os.Stat(path) }
func (osFileSystem) ReadDir(path string) ([]fs.DirEntry, error) { return os.ReadDir(path) }
func (osFileSystem) Mkdir(path string) error                    { return os.Mkdir(path, 0o777) }
func (osFileSystem) Link(from, to string) error                 { return os.Link(from, to) }
func (osFileSystem) Rename(from, to string) error               { return os.Rename(from, to) }
func (osFileSystem) Remove(path string) error                   { return os.Remove(path) }

func (osFileSystem) RemoveDir(path string) error {
	if runtime.GOOS == "windows" {
		return errors.ErrUnsupported // A folder that is being removed refuses new files there.
	}
	return syscall.Rmdir(path)
}

func (osFileSystem) SyncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil // A folder opened by package os cannot be flushed there.
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	// Some network file systems have no such call.
	if err := dir.Sync(); !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}
