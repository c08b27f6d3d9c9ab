package output

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// A File appears under its name whole or not at all: it is written beside its
// place, and renamed by Publish. Pipes and devices are written directly.
type File struct {
	*os.File
	// target is empty if there is nothing left to rename.
	target string
}

// Create starts a file that will replace any other of that name.
func Create(name string) (*File, error) {
	old, err := os.Stat(name)
	// A redirected /dev/stderr looks like a regular file, but is not ours to replace.
	if err == nil && (!old.Mode().IsRegular() || strings.HasPrefix(name, "/dev/std") || strings.HasPrefix(name, "/dev/fd/")) {
		direct, err := os.OpenFile(name, os.O_WRONLY|os.O_APPEND, 0)
		return &File{File: direct}, err
	}
	target, mode := name, fs.FileMode(0o666)
	if err == nil {
		if target, err = filepath.EvalSymlinks(name); err != nil {
			return nil, err
		}
		mode = old.Mode().Perm()
	}
	draft, err := os.OpenFile(filepath.Join(filepath.Dir(target), ".tarn-"+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return nil, fmt.Errorf("cannot write %s: %w", name, errors.Unwrap(err))
	}
	return &File{draft, target}, nil
}

// Publish closes the file and gives it its name.
func (f *File) Publish() error {
	if f.target == "" {
		return f.Close()
	}
	if err := errors.Join(f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Rename(f.Name(), f.target); err != nil {
		return err
	}
	f.target = ""
	return nil
}

// Discard removes a file that has not been published.
func (f *File) Discard() {
	if f.Close(); f.target != "" {
		os.Remove(f.Name())
	}
}
