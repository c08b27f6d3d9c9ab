package scratch

import (
	"os"

	"golang.org/x/sys/unix"
)

// Dir returns the folder for large temporary files. Many systems keep /tmp in
// memory, where spilling would defeat its purpose, and /var/tmp on a disk.
func Dir() string {
	if os.Getenv("TMPDIR") != "" {
		return os.TempDir()
	}
	return preferDisk(os.TempDir(), "/var/tmp")
}

func preferDisk(usual, other string) string {
	if inMemory(usual) && !inMemory(other) && unix.Access(other, unix.W_OK|unix.X_OK) == nil {
		return other
	}
	return usual
}

func inMemory(dir string) bool {
	var system unix.Statfs_t
	return unix.Statfs(dir, &system) == nil && system.Type == unix.TMPFS_MAGIC
}
