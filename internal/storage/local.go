package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
)

// createAttempts is how often a new file may lose its folder to a Delete.
const createAttempts = 100

// local keeps objects as files under a folder.
//
// Several processes share the folder with no lock, and any of them may lose
// power. A hard link decides PutIfAbsent: it fails if the name is taken, and
// gives a complete, synced file its name in one step. A file survives power
// loss only if its bytes, its entry and the entry of each folder above it are
// synced. For folders the invariant is that nothing is made inside one until
// its own entry is durable. Another process may have made a folder and died
// before syncing it, so each store syncs once for each folder that it writes
// to, and the invariant vouches for those above.
//
// Partition folders are the exception, because Delete removes the empty ones,
// and another process may make one again. What is known of them goes stale, so
// they are synced for each new file, once it is inside and holds them in place.
type local struct {
	fs      FileSystem
	root    string
	durable sync.Map // paths of folders whose entries this store has synced
}

// NewLocal returns a store in a folder, which the first write creates.
func NewLocal(dir string) (Store, error) {
	if dir == "" {
		return nil, errors.New("the table's location is empty")
	}
	root, err := filepath.Abs(dir)
	if err != nil {
		return nil, fileError("resolve", dir, err)
	}
	return NewLocalOn(osFileSystem{}, root), nil
}

// NewLocalOn returns a store in a folder of the given file system.
func NewLocalOn(fileSystem FileSystem, root string) Store {
	return &local{fs: fileSystem, root: filepath.Clean(root)}
}

func (l *local) Remote() bool { return false }
func (l *local) Close() error { return nil }

// resolve admits a call, and returns the path of the object that it names.
func (l *local) resolve(ctx context.Context, name string) (string, error) {
	if err := ctx.Err(); err != nil {
		return "", fileError("use", name, err)
	}
	if err := CheckName(name); err != nil {
		return "", err
	}
	relative, err := filepath.Localize(name)
	if err != nil {
		return "", fileError("use", name, errBadName)
	}
	return filepath.Join(l.root, relative), nil
}

func (l *local) open(ctx context.Context, name string) (File, error) {
	target, err := l.resolve(ctx, name)
	if err != nil {
		return nil, err
	}
	file, err := l.fs.Open(target)
	if errors.Is(err, fs.ErrNotExist) {
		err = ErrNotFound
	}
	return file, fileError("open", name, err)
}

func (l *local) Get(ctx context.Context, name string) ([]byte, error) {
	file, err := l.open(ctx, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, fileError("read", name, err)
	}
	data := make([]byte, info.Size())
	if err := readAt(file, data, 0); err != nil {
		return nil, fileError("read", name, err)
	}
	return data, nil
}

func (l *local) Open(ctx context.Context, name string, size int64) (Reader, error) {
	file, err := l.open(ctx, name)
	if err != nil {
		return nil, err
	}
	return &localReader{file: file, name: name, size: size}, nil
}

func (l *local) Create(ctx context.Context, name string) (Writer, error) {
	target, err := l.resolve(ctx, name)
	if err != nil {
		return nil, err
	}
	file, err := l.create(target)
	if err != nil {
		return nil, fileError("create", name, err)
	}
	return &localWriter{ctx: ctx, store: l, file: file, name: name, path: target}, nil
}

// isPartition reports whether a folder is, or lies in, one named column=value.
func (l *local) isPartition(dir string) bool {
	return len(dir) > len(l.root) && strings.Contains(dir[len(l.root):], "=")
}

// create makes a new file in a durable folder.
func (l *local) create(target string) (file File, err error) {
	dir := filepath.Dir(target)
	for attempt := range createAttempts {
		if attempt > 0 {
			l.durable.Clear()
		}
		if err = l.makeFolder(dir); err == nil {
			file, err = l.fs.Create(target)
		}
		// macOS gives EINVAL in a folder that is being removed.
		if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.EINVAL) {
			break
		}
	}
	for ; err == nil && l.isPartition(dir); dir = filepath.Dir(dir) {
		if err = l.fs.SyncDir(filepath.Dir(dir)); err != nil {
			_ = file.Close()
			_ = l.fs.Remove(target)
		}
	}
	return file, err
}

func (l *local) makeFolder(dir string) error {
	parent := filepath.Dir(dir)
	if _, ok := l.durable.Load(dir); ok || parent == dir {
		return nil
	}
	if _, err := l.fs.Stat(dir); err != nil {
		if err := l.makeFolder(parent); err != nil {
			return err
		}
		if err := l.fs.Mkdir(dir); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	if l.isPartition(dir) {
		return nil
	}
	// A folder above the table may be one that we can enter but not open.
	err := l.fs.SyncDir(parent)
	if err != nil && (len(parent) >= len(l.root) || !errors.Is(err, fs.ErrPermission)) {
		return err
	}
	l.durable.Store(dir, nil)
	return nil
}

// remove deletes a file, and the partition folders that it leaves empty.
func (l *local) remove(target string) error {
	if err := l.fs.Remove(target); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for dir := filepath.Dir(target); l.isPartition(dir) && l.fs.RemoveDir(dir) == nil; {
		dir = filepath.Dir(dir)
	}
	return nil
}

// stage writes a temporary file beside a target, and returns its path.
func (l *local) stage(target string, data []byte, durable bool) (string, error) {
	temp := tempName(target)
	file, err := l.create(temp)
	if err != nil {
		return "", err
	}
	if _, err = file.Write(data); err == nil && durable {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err != nil {
		_ = l.fs.Remove(temp)
	}
	return temp, err
}

// link gives data a name, and fails with fs.ErrExist if the name is taken.
func (l *local) link(target string, data []byte) error {
	temp, err := l.stage(target, data, true)
	if err != nil {
		return err
	}
	err = l.fs.Link(temp, target)
	_ = l.fs.Remove(temp) // Cleaning collects what this leaves.
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EPERM) {
		return fmt.Errorf("%w: the file system must allow hard links: %w", ErrUnsafeStore, err)
	}
	return err
}

func (l *local) PutIfAbsent(ctx context.Context, name string, data []byte) error {
	target, err := l.resolve(ctx, name)
	if err != nil {
		return err
	}
	// Looking first saves a loser a sync, and lets it learn the outcome of an
	// earlier attempt on a full disk.
	outcome := ErrExists
	if _, err := l.fs.Stat(target); err != nil {
		if err := l.link(target, data); err == nil {
			outcome = nil
		} else if !errors.Is(err, fs.ErrExist) {
			return fileError("put", name, err)
		}
	}
	// A loser syncs too: it is about to rely on the winner, which may be its
	// own earlier attempt, whose sync failed.
	if err := l.fs.SyncDir(filepath.Dir(target)); err != nil {
		outcome = err
	}
	return fileError("put", name, outcome)
}

func (l *local) Replace(ctx context.Context, name string, data []byte) error {
	target, err := l.resolve(ctx, name)
	if err != nil {
		return err
	}
	temp, err := l.stage(target, data, false)
	if err == nil {
		if err = l.fs.Rename(temp, target); err != nil {
			_ = l.fs.Remove(temp)
		}
	}
	return fileError("replace", name, err)
}

func (l *local) Delete(ctx context.Context, name string) error {
	target, err := l.resolve(ctx, name)
	if err != nil {
		return err
	}
	return fileError("delete", name, l.remove(target))
}

func (l *local) List(ctx context.Context, folder string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		dir := l.root
		var err error
		if folder != "" {
			dir, err = l.resolve(ctx, folder)
		}
		if err == nil {
			err = l.walk(ctx, dir, folder, yield)
		}
		if err != nil && !errors.Is(err, errStopped) {
			yield(Object{}, fileError("list", folder, err))
		}
	}
}

var errStopped = errors.New("the caller ended the listing")

// walk passes over whatever vanishes while it runs.
func (l *local) walk(ctx context.Context, dir, folder string, yield func(Object, error) bool) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	entries, err := l.fs.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		name := path.Join(folder, entry.Name())
		if entry.IsDir() {
			if err := l.walk(ctx, filepath.Join(dir, entry.Name()), name, yield); err != nil {
				return err
			}
			continue
		}
		switch info, err := entry.Info(); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return err
		case !yield(Object{Name: name, Size: info.Size()}, nil):
			return errStopped
		}
	}
	return nil
}

type localReader struct {
	file File
	name string
	size int64
}

func (r *localReader) Read(ctx context.Context, ranges ...Range) error {
	if err := ctx.Err(); err != nil {
		return fileError("read", r.name, err)
	}
	if err := CheckRanges(r.name, r.size, ranges); err != nil {
		return err
	}
	for _, part := range ranges {
		if err := readAt(r.file, part.Data, part.Offset); err != nil {
			return fileError("read", r.name, err)
		}
	}
	return nil
}

func (r *localReader) Prefetch(context.Context, int64, int64) {}
func (r *localReader) Close() error                           { return r.file.Close() }

// readAt fills data or fails.
func readAt(file io.ReaderAt, data []byte, offset int64) error {
	n, err := file.ReadAt(data, offset)
	switch {
	case n == len(data):
		return nil
	case errors.Is(err, io.EOF):
		return fmt.Errorf("the file ends before byte %d: %w", offset+int64(len(data)), io.ErrUnexpectedEOF)
	}
	return err
}

var errFinished = errors.New("the file was already committed or aborted")

// localWriter writes straight to the final name, which is unique and which
// nothing refers to yet.
type localWriter struct {
	ctx        context.Context
	store      *local
	file       File // nil once committed or aborted
	name, path string
	err        error // the first failure; a file with a gap must not commit
}

func (w *localWriter) Write(data []byte) (n int, err error) {
	if w.err == nil {
		w.err = w.ctx.Err()
	}
	if w.err == nil {
		n, w.err = w.file.Write(data)
	}
	return n, fileError("write", w.name, w.err)
}

func (w *localWriter) Commit() error {
	defer w.Abort()
	if w.err == nil {
		w.err = w.ctx.Err()
	}
	if w.err == nil {
		w.err = errors.Join(w.file.Sync(), w.file.Close())
	}
	if w.err == nil {
		w.err = w.store.fs.SyncDir(filepath.Dir(w.path))
	}
	if w.err != nil {
		return fileError("write", w.name, w.err)
	}
	w.file, w.err = nil, errFinished
	return nil
}

func (w *localWriter) Abort() {
	if w.file == nil {
		return
	}
	_ = w.file.Close()
	_ = w.store.remove(w.path) // Cleaning collects what this leaves.
	w.file, w.err = nil, errFinished
}
