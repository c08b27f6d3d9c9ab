package storagetest

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/tarn-table/tarn/internal/storage"
)

// Disk is a file system in memory that can fill up and lose power. Use it with
// storage.NewLocalOn.
//
// It promises only what POSIX does. A file's bytes are safe once the file is
// synced, and a name once its folder is. At a power loss each unsynced change
// of a name survives or not on its own, in no order, and the unsynced end of a
// file is cut anywhere or turns to zeros.
type Disk struct {
	mu       sync.Mutex
	root     *node
	capacity int64 // negative for no limit
	syncs    int
	hook     func(op, path string) error
}

type node struct {
	data   []byte
	synced int
	// entries is nil in a file. durable is entries as of the last sync.
	entries, durable map[string]*node
}

func newFolder() *node { return &node{entries: map[string]*node{}, durable: map[string]*node{}} }

// NewDisk returns an empty disk with no limit.
func NewDisk() *Disk { return &Disk{root: newFolder(), capacity: -1} }

// SetCapacity limits the bytes of all files. A write past it is cut short with
// syscall.ENOSPC. A negative capacity is no limit.
func (d *Disk) SetCapacity(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.capacity = bytes
}

// SetHook has a function called before each operation, with the name of its
// method ("Link", "Sync", "SyncDir"). It may call AfterPowerLoss, block, or
// fail the operation.
func (d *Disk) SetHook(hook func(op, path string) error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.hook = hook
}

// Used returns the bytes of all files.
func (d *Disk) Used() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.root.used(map[*node]bool{})
}

// Syncs returns how many files and folders have been synced.
func (d *Disk) Syncs() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.syncs
}

// AfterPowerLoss returns a new disk that holds what a power loss at this moment
// might leave. Seed 0 loses all that is unsynced. The disk itself runs on, so
// one run can be examined at each of its steps.
func (d *Disk) AfterPowerLoss(seed uint64) *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	choose := rand.New(rand.NewPCG(seed, 0)).IntN
	if seed == 0 {
		choose = func(int) int { return 0 }
	}
	return &Disk{root: d.root.survivor(choose, map[*node]*node{}), capacity: d.capacity}
}

func (n *node) survivor(choose func(int) int, done map[*node]*node) *node {
	if copied := done[n]; copied != nil {
		return copied
	}
	if n.entries == nil {
		data := bytes.Clone(n.data[:n.synced+choose(len(n.data)-n.synced+1)])
		if choose(2) == 1 {
			data = append(data, make([]byte, len(n.data)-len(data))...)
		}
		done[n] = &node{data: data, synced: len(data)}
		return done[n]
	}
	names := maps.Clone(n.durable)
	maps.Copy(names, n.entries)
	folder := newFolder()
	for _, name := range slices.Sorted(maps.Keys(names)) {
		child := n.durable[name]
		if child != n.entries[name] && choose(2) == 1 {
			child = n.entries[name]
		}
		if child != nil {
			folder.entries[name] = child.survivor(choose, done)
		}
	}
	folder.durable = maps.Clone(folder.entries)
	return folder
}

func (n *node) used(seen map[*node]bool) int64 {
	if seen[n] {
		return 0
	}
	seen[n] = true
	total := int64(len(n.data))
	for _, child := range n.entries {
		total += child.used(seen)
	}
	return total
}

// do runs one operation, after the hook and under the lock.
func (d *Disk) do(op, path string, run func() error) (err error) {
	d.mu.Lock()
	hook := d.hook
	d.mu.Unlock()
	if hook != nil {
		err = hook(op, path)
	}
	if err == nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		err = run()
	}
	if err != nil {
		return &fs.PathError{Op: op, Path: path, Err: err}
	}
	return nil
}

func (d *Disk) find(path string) *node {
	n := d.root
	for name := range strings.SplitSeq(filepath.ToSlash(path), "/") {
		if n != nil && name != "" && name != "." {
			n = n.entries[name]
		}
	}
	return n
}

// with runs an operation on something that exists.
func (d *Disk) with(op, path string, run func(*node) error) error {
	return d.do(op, path, func() error {
		if n := d.find(path); n != nil {
			return run(n)
		}
		return fs.ErrNotExist
	})
}

func (d *Disk) attach(path string, n *node, replace bool) error {
	folder := d.find(filepath.Dir(path))
	switch {
	case folder == nil || folder.entries == nil:
		return fs.ErrNotExist
	case !replace && d.find(path) != nil:
		return fs.ErrExist
	}
	folder.entries[filepath.Base(path)] = n
	return nil
}

func (d *Disk) detach(path string) { delete(d.find(filepath.Dir(path)).entries, filepath.Base(path)) }

func (d *Disk) Create(path string) (storage.File, error) {
	file := &diskFile{disk: d, path: path, node: new(node)}
	return file, d.do("Create", path, func() error { return d.attach(path, file.node, false) })
}

func (d *Disk) Open(path string) (storage.File, error) {
	file := &diskFile{disk: d, path: path}
	return file, d.with("Open", path, func(n *node) error {
		file.node = n
		return nil
	})
}

func (d *Disk) Stat(path string) (info fs.FileInfo, err error) {
	err = d.with("Stat", path, func(n *node) error {
		info = n.info(filepath.Base(path))
		return nil
	})
	return info, err
}

func (d *Disk) ReadDir(path string) (entries []fs.DirEntry, err error) {
	err = d.with("ReadDir", path, func(n *node) error {
		for _, name := range slices.Sorted(maps.Keys(n.entries)) {
			entries = append(entries, fs.FileInfoToDirEntry(n.entries[name].info(name)))
		}
		return nil
	})
	return entries, err
}

func (d *Disk) Mkdir(path string) error {
	return d.do("Mkdir", path, func() error { return d.attach(path, newFolder(), false) })
}

func (d *Disk) Link(from, to string) error {
	return d.with("Link", from, func(n *node) error { return d.attach(to, n, false) })
}

func (d *Disk) Rename(from, to string) error {
	return d.with("Rename", from, func(n *node) error {
		err := d.attach(to, n, true)
		if err == nil {
			d.detach(from)
		}
		return err
	})
}

func (d *Disk) Remove(path string) error {
	return d.remove("Remove", path)
}

func (d *Disk) RemoveDir(path string) error {
	return d.remove("RemoveDir", path)
}

func (d *Disk) remove(op, path string) error {
	return d.with(op, path, func(n *node) error {
		if len(n.entries) > 0 {
			return errors.New("the folder is not empty")
		}
		d.detach(path)
		return nil
	})
}

func (d *Disk) SyncDir(path string) error {
	return d.with("SyncDir", path, func(n *node) error {
		n.durable = maps.Clone(n.entries)
		d.syncs++
		return nil
	})
}

type diskFile struct {
	disk *Disk
	path string
	node *node
}

func (f *diskFile) Close() error { return nil }

func (f *diskFile) ReadAt(into []byte, offset int64) (int, error) {
	var data []byte
	if err := f.disk.do("ReadAt", f.path, func() error { data = f.node.data; return nil }); err != nil {
		return 0, err
	}
	return bytes.NewReader(data).ReadAt(into, offset)
}

func (f *diskFile) Write(data []byte) (n int, err error) {
	err = f.disk.do("Write", f.path, func() error {
		n = len(data)
		if f.disk.capacity >= 0 {
			n = int(max(0, min(int64(n), f.disk.capacity-f.disk.root.used(map[*node]bool{}))))
		}
		f.node.data = append(f.node.data, data[:n]...)
		if n < len(data) {
			return syscall.ENOSPC
		}
		return nil
	})
	return n, err
}

func (f *diskFile) Stat() (info fs.FileInfo, err error) {
	err = f.disk.do("Stat", f.path, func() error {
		info = f.node.info(filepath.Base(f.path))
		return nil
	})
	return info, err
}

func (f *diskFile) Sync() error {
	return f.disk.do("Sync", f.path, func() error {
		f.node.synced = len(f.node.data)
		f.disk.syncs++
		return nil
	})
}

type fileInfo struct {
	name string
	size int64
	mode fs.FileMode
}

func (n *node) info(name string) fileInfo {
	if n.entries != nil {
		return fileInfo{name: name, mode: fs.ModeDir}
	}
	return fileInfo{name: name, size: int64(len(n.data))}
}

func (i fileInfo) Name() string       { return i.name }
func (i fileInfo) Size() int64        { return i.size }
func (i fileInfo) Mode() fs.FileMode  { return i.mode }
func (i fileInfo) ModTime() time.Time { return time.Time{} }
func (i fileInfo) IsDir() bool        { return i.mode.IsDir() }
func (i fileInfo) Sys() any           { return nil }
