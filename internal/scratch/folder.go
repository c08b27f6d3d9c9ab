// Package scratch chooses where temporary files go, and makes temporary folders
// that do not pile up when processes are killed.
package scratch

import (
	"os"
	"path/filepath"
	"strings"
)

// lockName is the file in a Folder that its process holds locked.
const lockName = "lock"

// Folder is a private temporary folder. The operating system drops its lock
// however the process ends, and whoever next makes a Folder with the same prefix
// removes those whose lock is free.
//
// A Folder that is caught between being made and being locked can be removed too,
// so it suits only what may be lost, such as a cache.
type Folder struct {
	Path string
	lock *os.File
}

// NewFolder makes a folder in Dir whose name starts with a prefix.
func NewFolder(prefix string) (*Folder, error) {
	parent := Dir()
	removeAbandoned(parent, prefix)
	path, err := os.MkdirTemp(parent, prefix)
	if err != nil {
		return nil, err
	}
	f := &Folder{Path: path}
	if f.lock, err = os.OpenFile(filepath.Join(path, lockName), os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		f.Remove()
		return nil, err
	}
	hold(f.lock)
	return f, nil
}

// Remove deletes the folder, as far as it can. A nil Folder is none.
func (f *Folder) Remove() {
	if f != nil {
		f.lock.Close()
		_ = os.RemoveAll(f.Path)
	}
}

func removeAbandoned(parent, prefix string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), prefix) {
			continue
		}
		if path := filepath.Join(parent, entry.Name()); isFree(filepath.Join(path, lockName)) {
			_ = os.RemoveAll(path)
		}
	}
}
