//go:build !(linux || darwin || freebsd || netbsd || openbsd)

package scratch

import (
	"os"
	"runtime"
)

// hold has nothing to do on Windows, which will not remove an open file.
func hold(*os.File) bool { return true }

func isFree(path string) bool { return runtime.GOOS == "windows" && os.Remove(path) == nil }
