package scratch

import (
	"fmt"
	"os"
	"sync"
)

// File takes what exceeds the memory budget. It is made on first use, is safe for
// concurrent use, and must be closed.
type File struct {
	// Dir is its folder, or empty for the system's.
	Dir string

	mu       sync.Mutex
	file     *os.File
	unlinked bool
	size     int64
}

// Append returns where it put the data.
func (f *File) Append(data []byte) (offset int64, err error) {
	f.mu.Lock()
	if f.file == nil {
		if f.file, err = os.CreateTemp(f.Dir, "tarn-spill-"); err == nil {
			// Where an open file can be unlinked, even a killed process leaves none.
			f.unlinked = os.Remove(f.file.Name()) == nil
		}
	}
	file, offset := f.file, f.size
	f.size += int64(len(data))
	f.mu.Unlock()
	if err == nil {
		_, err = file.WriteAt(data, offset)
	}
	if err != nil {
		return 0, fmt.Errorf("spilling input that exceeds the memory budget: %w", err)
	}
	return offset, nil
}

// Read fills data with what was appended at an offset.
func (f *File) Read(data []byte, offset int64) error {
	if _, err := f.file.ReadAt(data, offset); err != nil {
		return fmt.Errorf("reading the spill file: %w", err)
	}
	return nil
}

// Close removes the file.
func (f *File) Close() {
	if f.file == nil {
		return
	}
	f.file.Close()
	if !f.unlinked {
		os.Remove(f.file.Name())
	}
	f.file = nil
}
