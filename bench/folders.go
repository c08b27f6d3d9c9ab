package main

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"

	"github.com/tarn-table/tarn/internal/storage/storagetest"
)

// fileSizes returns the size of each file under dir, by its path from there.
func fileSizes(dir string) map[string]int64 {
	sizes := map[string]int64{}
	check(fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var info fs.FileInfo
			if info, err = entry.Info(); err == nil {
				sizes[name] = info.Size()
			}
		}
		if errors.Is(err, fs.ErrNotExist) { // Maintenance may be deleting files.
			return nil
		}
		return err
	}))
	return sizes
}

// growth returns how many files are new or longer in after, and by how many bytes.
func growth(before, after map[string]int64) (files, bytes int64) {
	for name, size := range after {
		if old, ok := before[name]; !ok || size > old {
			files++
			bytes += size - old
		}
	}
	return files, bytes
}

func folderBytes(dir string) int64 {
	_, bytes := growth(nil, fileSizes(dir))
	return bytes
}

// place returns the path of a named file under dir, and makes its folder.
func place(dir, name string) string {
	file := filepath.Join(dir, name)
	check(os.MkdirAll(filepath.Dir(file), 0o755))
	return file
}

// linkFolder copies a Tarn table by hard links, as none of its files changes in place.
func linkFolder(to, from string) {
	for name := range fileSizes(from) {
		check(os.Link(filepath.Join(from, name), place(to, name)))
	}
}

// readFiles reads some files under dir, which leaves them in the page cache.
func readFiles(dir string, files map[string]int64) {
	buffer := make([]byte, 1<<20)
	for name := range files {
		file := must(os.Open(filepath.Join(dir, name)))
		// Hiding the methods for copying makes the reads as large as the buffer.
		must(io.CopyBuffer(struct{ io.Writer }{io.Discard}, struct{ io.Reader }{file}, buffer))
		file.Close()
	}
}

// inBucket is where the benchmarks keep a table inside a bucket.
const inBucket = "table"

// upload copies a table into a new bucket in memory, which counts requests.
func upload(ctx context.Context, dir string) *storagetest.Bucket {
	bucket := storagetest.NewBucket()
	for name := range fileSizes(dir) {
		check(bucket.Objects.Replace(ctx, inBucket+"/"+name, must(os.ReadFile(filepath.Join(dir, name)))))
	}
	return bucket
}

// download is the reverse of upload.
func download(ctx context.Context, bucket *storagetest.Bucket, dir string) {
	for _, name := range bucket.Objects.Names() {
		check(os.WriteFile(place(dir, name[len(inBucket):]), must(bucket.Objects.Get(ctx, name)), 0o644))
	}
}

// indexFiles returns the sizes of a table's metadata SSTables, by their paths from dir.
func indexFiles(dir string) map[string]int64 {
	sizes := fileSizes(dir)
	maps.DeleteFunc(sizes, func(name string, _ int64) bool {
		matched, _ := path.Match("_tarn/metadata/*.sst", name)
		return !matched
	})
	return sizes
}

func indexBytes(dir string) int64 {
	_, bytes := growth(nil, indexFiles(dir))
	return bytes
}
