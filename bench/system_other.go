//go:build !linux

package main

import (
	"os/exec"
	"runtime"
)

// Only times and sizes are measured on other systems.

func usageOf(int) usage                         { return usage{} }
func resetPeak(int)                             {}
func ownGroup(*exec.Cmd)                        {}
func settle(string)                             {}
func evict(string) bool                         { return false }
func freeBytes(string) (free int64, known bool) { return 0, false }
func hardware() string                          { return runtime.GOARCH }
