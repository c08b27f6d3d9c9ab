//go:build !linux

package storage

import "os"

func writtenEagerly(file *os.File) File { return file }
