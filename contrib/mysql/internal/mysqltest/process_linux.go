package mysqltest

import (
	"os/exec"
	"syscall"
)

// endWithParent keeps a server from outliving a test that crashed.
func endWithParent(c *exec.Cmd) { c.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
