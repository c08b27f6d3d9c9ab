//go:build !linux

package scratch

import "os"

// Dir returns the folder for large temporary files.
func Dir() string { return os.TempDir() }
