package testenv

import (
	"os/exec"
	"syscall"
)

// dieWithParent covers the ends that skip cleanups: a panic, a timeout, SIGKILL.
func dieWithParent(cmd *exec.Cmd) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
}
