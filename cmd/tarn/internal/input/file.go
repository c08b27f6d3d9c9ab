// Package input reads the files that the command is given: Parquet, Arrow IPC
// or JSON Lines, told apart by their first bytes, compressed or not.
package input

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// Stdin is the name that stands for standard input.
const Stdin = "-"

type format int

const (
	jsonLines format = iota
	parquetFile
	arrowFile
	arrowStream
)

// Files says where input comes from, and counts how much of it has been read.
type Files struct {
	Stdin io.Reader
	// SpillDir takes the copy of a pipe that must be read twice or from its end.
	// If it is empty, the system's temporary folder does.
	SpillDir string
	// Memory, if set, is the budget that the batches read ahead must be a small part of.
	Memory int64

	done atomic.Int64
}

// Size returns the bytes of the named files, or 0 if one of them is a pipe. It
// fails for a file that cannot be read, so that a long write does not begin.
func Size(names []string) (int64, error) {
	var total int64
	known := true
	for i, name := range names {
		if name == Stdin {
			if known = false; slices.Contains(names[:i], Stdin) {
				return 0, errors.New("standard input can be named only once")
			}
			continue
		}
		info, err := os.Stat(name)
		if err == nil && info.IsDir() {
			err = errors.New("this is a folder; name the files in it")
		}
		if err != nil {
			return 0, named(name, err)
		}
		total, known = total+info.Size(), known && info.Mode().IsRegular()
	}
	if !known {
		return 0, nil
	}
	return total, nil
}

// Done returns about how many bytes of input have been turned into rows.
func (f *Files) Done() int64 { return f.done.Load() }

func displayName(name string) string {
	if name == Stdin {
		return "standard input"
	}
	return name
}

func named(name string, err error) error {
	if path, ok := errors.AsType[*fs.PathError](err); ok && path.Path == name {
		err = path.Err
	}
	return fmt.Errorf("%s: %w", displayName(name), err)
}

// A file is one open input.
type file struct {
	files  *Files
	format format
	// stream reads the content from its start.
	stream *bufio.Reader
	// disk holds the same content, if it can be read at any position.
	disk    *os.File
	size    int64
	counted atomic.Int64
	closers []func()
}

func (f *Files) open(ctx context.Context, name string) (*file, error) {
	in := &file{files: f}
	err := in.open(ctx, name)
	if err != nil {
		in.close()
	}
	return in, err
}

func (in *file) open(ctx context.Context, name string) error {
	source := in.files.Stdin
	if name != Stdin {
		opened, err := os.Open(name)
		if err != nil {
			return err
		}
		source, in.closers = opened, append(in.closers, func() { opened.Close() })
		if info, err := opened.Stat(); err == nil && info.Mode().IsRegular() {
			in.disk, in.size = opened, info.Size()
		}
	}
	if in.disk == nil {
		source = in.interruptible(ctx, source)
	}
	in.stream = buffered(&meter{ctx, source, in})
	if err := in.decompress(); err != nil {
		return err
	}
	start, err := in.stream.Peek(8)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	switch magic := string(start); {
	case strings.HasPrefix(magic, "PAR1"):
		in.format = parquetFile
	case strings.HasPrefix(magic, "PARE"):
		return errors.New("encrypted Parquet files cannot be read")
	case strings.HasPrefix(magic, "ARROW1"):
		in.format = arrowFile
	case strings.HasPrefix(magic, "\xff\xff\xff\xff"):
		in.format = arrowStream
	case magic == "" && slices.Contains([]string{".parquet", ".arrow", ".arrows", ".feather"}, filepath.Ext(name)):
		return errors.New("the file is empty, so it is cut off")
	}
	if in.format == parquetFile || in.format == arrowFile {
		return in.spool()
	}
	return nil
}

func buffered(r io.Reader) *bufio.Reader { return bufio.NewReaderSize(r, 256<<10) }

// interruptible reads source in the background, since a read of a silent pipe
// or terminal cannot itself be cancelled.
func (in *file) interruptible(ctx context.Context, source io.Reader) io.Reader {
	reader, writer := io.Pipe()
	stop := context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	in.closers = append(in.closers, func() { stop(); reader.Close() })
	go func() {
		_, err := io.Copy(writer, source)
		writer.CloseWithError(err)
	}()
	return reader
}

func (in *file) decompress() error {
	var plain io.Reader
	switch start, err := in.stream.Peek(4); {
	case err != nil && !errors.Is(err, io.EOF):
		return err
	case strings.HasPrefix(string(start), "\x1f\x8b"):
		if plain, err = gzip.NewReader(in.stream); err != nil {
			return damaged("gzip", err)
		}
	case string(start) == "\x28\xb5\x2f\xfd":
		decoder, err := zstd.NewReader(in.stream, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return damaged("zstd", err)
		}
		plain, in.closers = decoder, append(in.closers, decoder.Close)
	default:
		return nil
	}
	in.stream, in.disk = buffered(strictEOF{plain, false}), nil
	return nil
}

// spool copies the content to disk, if it is not there.
func (in *file) spool() error {
	if in.disk != nil {
		return nil
	}
	copied, err := os.CreateTemp(in.files.SpillDir, "tarn-input-*")
	if err != nil {
		return err
	}
	// Where an open file can be removed, not even a kill leaves the copy behind.
	removed := os.Remove(copied.Name()) == nil
	in.disk, in.closers = copied, append(in.closers, func() {
		if copied.Close(); !removed {
			os.Remove(copied.Name())
		}
	})
	in.size, err = io.Copy(copied, in.stream)
	return err
}

// rewind starts the stream again. The file must be on disk.
func (in *file) rewind(ctx context.Context) {
	in.reach(0)
	in.stream = buffered(&meter{ctx, io.NewSectionReader(in.disk, 0, in.size), in})
}

// reach records that the first n bytes have been read.
func (in *file) reach(n int64) { in.files.done.Add(n - in.counted.Swap(n)) }

func (in *file) close() {
	for _, closer := range slices.Backward(in.closers) {
		closer()
	}
}

// meter counts the bytes that are read, and stops when its context ends.
type meter struct {
	ctx    context.Context
	source io.Reader
	file   *file
}

func (m *meter) Read(p []byte) (int, error) {
	if err := m.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := m.source.Read(p)
	m.file.reach(m.file.counted.Load() + int64(n))
	return n, err
}

var errCutOff = errors.New("the file is cut off")

// strictEOF keeps an early end from being taken for a regular one. With marked
// set, the content has an end marker, so every end of the source is early.
type strictEOF struct {
	source io.Reader
	marked bool
}

func (s strictEOF) Read(p []byte) (int, error) {
	n, err := s.source.Read(p)
	if errors.Is(err, io.ErrUnexpectedEOF) || s.marked && n == 0 && errors.Is(err, io.EOF) {
		err = errCutOff
	}
	return n, err
}

func damaged(format string, cause error) error {
	switch {
	case errors.Is(cause, errCutOff):
		return errCutOff
	case errors.Is(cause, context.Canceled):
		return cause
	}
	return fmt.Errorf("the %s data is cut off or damaged: %w", format, cause)
}
