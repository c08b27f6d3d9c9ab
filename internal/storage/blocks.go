package storage

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/tarn-table/tarn/internal/scratch"
)

const (
	// blockFolderName changes with the layout of what is in the folder.
	blockFolderName = "tarn-blocks-1"
	// A block is fetched and evicted whole, and checked a page at a time.
	blockSize    = 256 << 10
	pageSize     = 8 << 10
	checksumSize = 8
	storedPage   = pageSize + checksumSize
	// minCharge is what a small block counts for, which bounds the number of
	// files that a sweep has to look at.
	minCharge = 32 << 10
	// touchAfter is how coarsely the time of a block's last use is kept.
	touchAfter = time.Minute
)

// blockFolder is a folder of cached blocks that processes share with no lock.
//
// An object has a folder, and each block a file in it. Each page of a block is
// followed by a checksum that also covers which page of which object it is, so
// a torn, damaged or misplaced file is simply a miss, and nothing needs to be
// atomic or synced. No method reports an error, for the same reason.
//
// The folder itself is the only record of its size. A process sweeps it before
// its first write, leaving an eighth of the capacity free, and again whenever
// it has written that much. So each further process can add an eighth at most.
type blockFolder struct {
	capacity  int64
	temporary bool
	root      atomic.Pointer[string] // nil until a temporary folder is made
	private   atomic.Bool            // root has been made ours alone

	mu        sync.Mutex // held through a write, but never for a read
	allowance int64      // bytes that may be written before the next sweep
	closed    bool
	made      *scratch.Folder // the temporary root
}

type objectKey [16]byte

func objectKeyOf(name string) objectKey {
	sum := sha256.Sum256([]byte(name))
	return objectKey(sum[:16])
}

func (k objectKey) checksum(offset int64, page []byte) uint64 {
	return xxh3.HashSeed(page, binary.LittleEndian.Uint64(k[:])+uint64(offset))
}

type block struct {
	key          objectKey
	offset, size int64
}

// folderOf returns an object's folder, or "" if the cache cannot be used yet.
// Others could forge checksums, so a root that cannot be closed to them is out.
func (f *blockFolder) folderOf(key objectKey) string {
	root := f.root.Load()
	if root == nil || !f.private.Load() && os.Chmod(*root, 0o700) != nil {
		return ""
	}
	f.private.Store(true)
	return filepath.Join(*root, hex.EncodeToString(key[:]))
}

func (f *blockFolder) pathOf(b block) string {
	folder := f.folderOf(b.key)
	if folder == "" {
		return ""
	}
	return filepath.Join(folder, strconv.FormatInt(b.offset/blockSize, 10))
}

func (f *blockFolder) has(b block) bool {
	_, err := os.Stat(f.pathOf(b))
	return err == nil
}

type storedBlock [blockSize / pageSize * storedPage]byte

var blockBuffers = sync.Pool{New: func() any { return new(storedBlock) }}

// read fills parts of a block, and reports whether it could.
func (f *blockFolder) read(b block, parts []Range) bool {
	file, err := os.Open(f.pathOf(b))
	if err != nil {
		return false
	}
	defer file.Close()
	buffer := blockBuffers.Get().(*storedBlock)
	defer blockBuffers.Put(buffer)
	for _, part := range parts {
		first, end := (part.Offset-b.offset)/pageSize, (part.end()-b.offset+pageSize-1)/pageSize
		stored := buffer[first*storedPage : min(end*pageSize, b.size)+end*checksumSize]
		if readAt(file, stored, first*storedPage) != nil {
			return false
		}
		at := b.offset + first*pageSize
		for page := range slices.Chunk(stored, storedPage) {
			data, sum := page[:len(page)-checksumSize], page[len(page)-checksumSize:]
			if binary.LittleEndian.Uint64(sum) != b.key.checksum(at, data) {
				return false
			}
			part.fillFrom(Range{at, data})
			at += pageSize
		}
	}
	if info, err := file.Stat(); err == nil && time.Since(info.ModTime()) > touchAfter {
		_ = os.Chtimes(file.Name(), time.Time{}, time.Now())
	}
	return true
}

// write stores a whole block, if it can.
func (f *blockFolder) write(key objectKey, whole Range) {
	buffer := blockBuffers.Get().(*storedBlock)
	defer blockBuffers.Put(buffer)
	stored, at := buffer[:0], whole.Offset
	for page := range slices.Chunk(whole.Data, pageSize) {
		stored = binary.LittleEndian.AppendUint64(append(stored, page...), key.checksum(at, page))
		at += pageSize
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	charge := max(int64(len(stored)), minCharge)
	if f.closed || charge > f.capacity || !f.makeRoot() {
		return
	}
	path := f.pathOf(block{key: key, offset: whole.Offset})
	if path == "" {
		return
	}
	if charge > f.allowance {
		f.allowance = max(f.capacity/8, charge)
		sweep(*f.root.Load(), f.capacity-f.allowance)
	}
	f.allowance -= charge
	if err := os.Mkdir(filepath.Dir(path), 0o700); errors.Is(err, fs.ErrNotExist) {
		f.private.Store(false) // Somebody removed the root.
	} else if os.WriteFile(path, stored, 0o600) != nil {
		_ = os.Remove(path)
	}
}

func (f *blockFolder) makeRoot() bool {
	if f.private.Load() {
		return true
	}
	if !f.temporary {
		return os.MkdirAll(*f.root.Load(), 0o700) == nil
	}
	f.made.Remove()
	var err error
	if f.made, err = scratch.NewFolder("tarn-cache-"); err == nil {
		f.root.Store(&f.made.Path)
	}
	return err == nil
}

// sweep removes the blocks that were used longest ago, until the rest fit.
func sweep(root string, room int64) {
	type cached struct {
		path   string
		charge int64
		used   time.Time
	}
	var blocks []cached
	objects, _ := os.ReadDir(root)
	for _, object := range objects {
		if !object.IsDir() {
			continue
		}
		folder := filepath.Join(root, object.Name())
		files, _ := os.ReadDir(folder)
		for _, file := range files {
			if info, err := file.Info(); err == nil {
				blocks = append(blocks, cached{filepath.Join(folder, file.Name()), max(info.Size(), minCharge), info.ModTime()})
			}
		}
		if len(files) == 0 {
			_ = os.Remove(folder)
		}
	}
	slices.SortFunc(blocks, func(a, b cached) int { return b.used.Compare(a.used) })
	for _, b := range blocks {
		if room -= b.charge; room < 0 {
			_ = os.Remove(b.path)
			_ = os.Remove(filepath.Dir(b.path)) // if that was its last block
		}
	}
}

func (f *blockFolder) evict(key objectKey) {
	if folder := f.folderOf(key); folder != "" {
		_ = os.RemoveAll(folder)
	}
}

func (f *blockFolder) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	f.made.Remove()
}
