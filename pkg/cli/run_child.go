package cli

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"
)

// runChild runs the command, passes signals on, and returns its exit code as a
// silent error. The command is told to end if the cluster stops under it.
func runChild(argv, env []string, signals <-chan os.Signal, stopped <-chan struct{}) error {
	child := exec.Command(argv[0], argv[1:]...)
	child.Stdin, child.Stdout, child.Stderr = os.Stdin, os.Stdout, os.Stderr
	child.Env = append(os.Environ(), env...)
	child.SysProcAttr = endWithParent()
	// The kernel ties that to the thread that starts the child.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := child.Start(); err != nil {
		return cannotRun(err)
	}
	exited := make(chan error, 1)
	go func() { exited <- child.Wait() }()
	for {
		select {
		case s := <-signals:
			// The terminal has sent Ctrl-C to the command too, and to many a second one means "abort".
			if (s != syscall.SIGINT && s != syscall.SIGQUIT) || !inForeground() {
				_ = child.Process.Signal(s) // it may have just exited
			}
		case <-stopped:
			stopped = nil
			_ = child.Process.Signal(syscall.SIGTERM)
		case err := <-exited:
			exit, ok := errors.AsType[*exec.ExitError](err)
			if !ok {
				return err
			}
			if status := exit.Sys().(syscall.WaitStatus); status.Signaled() {
				return cli.Exit("", signalExitCode(status.Signal()))
			}
			return cli.Exit("", exit.ExitCode())
		}
	}
}

// cannotRun uses the shells' exit codes.
func cannotRun(err error) error {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return cli.Exit(err, 127)
	}
	return cli.Exit(err, 126)
}

// inForeground reports whether a terminal's keys signal this process's group.
func inForeground() bool {
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer func() { _ = terminal.Close() }()
	group, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && group == unix.Getpgrp()
}
