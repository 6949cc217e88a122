package testenv

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
)

// shownOutput is how many of a process's last bytes a failed test prints.
const shownOutput = 16 << 10

// Process is a child process that is killed when its test ends. If the test
// failed, the end of its output goes to the test's log.
type Process struct {
	tb     TB
	cmd    *exec.Cmd
	name   string
	log    string
	exited chan struct{}
}

// Start runs a program in the background.
func Start(tb TB, path string, args ...string) *Process {
	tb.Helper()
	return StartCmd(tb, exec.Command(path, args...))
}

// StartCmd is [Start] for a command with its own environment or folder. It
// takes over the command's standard output and error.
func StartCmd(tb TB, cmd *exec.Cmd) *Process {
	tb.Helper()
	p := &Process{
		tb:     tb,
		cmd:    cmd,
		name:   filepath.Base(cmd.Path),
		log:    filepath.Join(tb.TempDir(), "output"),
		exited: make(chan struct{}),
	}
	log, err := os.Create(p.log)
	must(tb, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	dieWithParent(cmd)

	started := make(chan error)
	go p.run(started)
	must(tb, <-started)
	tb.Cleanup(p.cleanUp)
	return p
}

func (p *Process) run(started chan<- error) {
	// To Linux the parent is the thread that forked, so it must outlive the child.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := p.cmd.Start()
	started <- err
	if err == nil {
		_ = p.cmd.Wait() // The outcome is in cmd.ProcessState.
		close(p.exited)
	}
}

func (p *Process) cleanUp() {
	p.Kill()
	if p.tb.Failed() {
		output := p.Output()
		p.tb.Logf("output of %s:\n%s", p.cmd, output[max(0, len(output)-shownOutput):])
	}
}

// Pid returns the process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Output returns all that the process has written to standard output and error.
func (p *Process) Output() string {
	p.tb.Helper()
	output, err := os.ReadFile(p.log)
	must(p.tb, err)
	return string(output)
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Await is [Eventually] that fails at once if the process ends first.
func (p *Process) Await(what string, done func() bool) {
	p.tb.Helper()
	Eventually(p.tb, what, func() bool {
		exited := p.Exited()
		if done() {
			return true
		}
		if exited {
			p.tb.Fatalf("%s ended (%v) during the wait for %s", p.name, p.cmd.ProcessState, what)
		}
		return false
	})
}

// AwaitOutput waits until the process has printed text.
func (p *Process) AwaitOutput(text string) {
	p.tb.Helper()
	p.Await(p.name+" to print "+text, func() bool { return strings.Contains(p.Output(), text) })
}

// Signal sends sig, unless the process has ended.
func (p *Process) Signal(sig os.Signal) {
	p.tb.Helper()
	if err := p.cmd.Process.Signal(sig); !errors.Is(err, os.ErrProcessDone) {
		must(p.tb, err)
	}
}

// Wait waits for the process to end and returns its exit code, -1 after a
// fatal signal.
func (p *Process) Wait() int {
	p.tb.Helper()
	Eventually(p.tb, p.name+" to exit", p.Exited)
	return p.cmd.ProcessState.ExitCode()
}

// Stop sends SIGTERM and returns what [Process.Wait] does.
func (p *Process) Stop() int {
	p.tb.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Kill ends the process as a crash would, and returns once it is gone.
func (p *Process) Kill() {
	p.Signal(os.Kill)
	<-p.exited
}

// Freeze suspends the process. Its sockets stay open and nothing answers on them.
func (p *Process) Freeze() { p.Signal(syscall.SIGSTOP) }

// Thaw resumes a frozen process.
func (p *Process) Thaw() { p.Signal(syscall.SIGCONT) }
