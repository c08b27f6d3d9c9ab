package storage

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
)

var errBadName = errors.New("not a relative path inside the table")

// CheckName refuses a name that could lead outside a table on any store.
func CheckName(name string) error {
	unsafe := func(r rune) bool { return r < ' ' || r == '\\' }
	if name == "." || !fs.ValidPath(name) || strings.ContainsFunc(name, unsafe) {
		return fileError("use", name, errBadName)
	}
	return nil
}

// CheckRanges reports io.ErrUnexpectedEOF if a range lies outside an object.
func CheckRanges(name string, size int64, ranges []Range) error {
	for _, r := range ranges {
		if r.Offset < 0 || r.Offset > size || int64(len(r.Data)) > size-r.Offset {
			return fmt.Errorf("read %d bytes at %d of %q, which has %d: %w",
				len(r.Data), r.Offset, name, size, io.ErrUnexpectedEOF)
		}
	}
	return nil
}

// fileError names the file that an error is about. It passes nil through.
func fileError(verb, name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %q: %w", verb, name, err)
}

// tempName returns a unique name beside a final one.
func tempName(final string) string {
	var id [8]byte
	rand.Read(id[:])
	return final + "." + hex.EncodeToString(id[:]) + ".tmp"
}
