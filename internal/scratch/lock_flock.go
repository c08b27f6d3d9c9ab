//go:build linux || darwin || freebsd || netbsd || openbsd

package scratch

import (
	"os"
	"syscall"
)

// hold may fail where there are no locks, but there isFree never says yes.
func hold(file *os.File) bool {
	return syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil
}

// isFree reports whether a lock exists and nobody holds it. The folder may be
// anyone's, so the open neither follows a link nor waits for a pipe.
func isFree(path string) bool {
	file, err := os.OpenFile(path, os.O_RDWR|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	return hold(file)
}
