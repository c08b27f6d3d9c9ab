package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// family returns a process and its descendants, such as the JVM of a Python driver.
func family(pid int) []int {
	all := []int{pid}
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		for word := range strings.FieldsSeq(string(text)) {
			if child, err := strconv.Atoi(word); err == nil {
				all = append(all, family(child)...)
			}
		}
	}
	return all
}

// procField returns the rest of the line of a file in /proc that has the given name.
func procField(file, name string) string {
	text, _ := os.ReadFile(file)
	_, rest, _ := strings.Cut("\n"+string(text), "\n"+name)
	line, _, _ := strings.Cut(rest, "\n")
	return strings.Trim(line, ": \t")
}

func procNumber(pid int, file, name string) int64 {
	digits, _, _ := strings.Cut(procField(fmt.Sprintf("/proc/%d/%s", pid, file), name), " ")
	number, _ := strconv.ParseInt(digits, 10, 64)
	return number
}

func usageOf(pid int) (u usage) {
	for _, member := range family(pid) {
		// This is the clock that clock_getcpuclockid names.
		var cpu unix.Timespec
		if unix.ClockGettime(int32(^member<<3|2), &cpu) == nil {
			u.cpu += float64(cpu.Nano()) / 1e9
		}
		u.peak += procNumber(member, "status", "VmHWM") << 10
		u.written += procNumber(member, "io", "wchar")
	}
	return u
}

// resetPeak sets the peak resident memory back to what is resident now. Where
// the kernel refuses, later peaks are overstated.
func resetPeak(pid int) {
	for _, member := range family(pid) {
		_ = os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", member), []byte("5"), 0)
	}
}

// ownGroup makes the cancelling of a command end its descendants too.
func ownGroup(command *exec.Cmd) {
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
}

// settle writes out the dirty pages of a folder's file system, so that the next
// timed sync does not pay for them.
func settle(dir string) {
	folder := must(os.Open(dir))
	defer folder.Close()
	check(unix.Syncfs(int(folder.Fd())))
}

// evict drops a folder's files from the page cache, and reports whether it could.
func evict(dir string) bool {
	settle(dir)
	dropped := true
	for name := range fileSizes(dir) {
		file := must(os.Open(filepath.Join(dir, name)))
		dropped = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED) == nil && dropped
		file.Close()
	}
	return dropped
}

func freeBytes(dir string) (free int64, known bool) {
	var stat unix.Statfs_t
	err := unix.Statfs(dir, &stat)
	return int64(stat.Bavail * uint64(stat.Bsize)), err == nil
}

func hardware() string {
	memory, _, _ := strings.Cut(procField("/proc/meminfo", "MemTotal"), " ")
	kib, _ := strconv.ParseFloat(memory, 64)
	return fmt.Sprintf("%s, %.0f GiB", procField("/proc/cpuinfo", "model name"), kib/(1<<20))
}
