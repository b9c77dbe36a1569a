//go:build linux

package guest

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/lite/lite/pkg/node/runtime/wasm/monitor"
)

// The files in a container's directory, beside monitor.ExitFile. A later release finds running containers by them.
const pidFile, aliveFile = "pid", "alive"

// Process is a container's monitor, which need not be a child of this process.
type Process struct {
	dir string
	// alive is a FIFO that reads as ended when the monitor has.
	alive   *os.File
	monitor *os.Process
}

// Start returns when the module runs. It calls place with the monitor's id
// before that does anything, and place completes the spec. With an error there may still be a Process.
func Start(ctx context.Context, spec *Spec, place func(pid int) error) (*Process, error) {
	fifo := filepath.Join(spec.Dir, aliveFile)
	if err := errors.Join(os.MkdirAll(spec.Dir, 0o700), unix.Mkfifo(fifo, 0o600)); err != nil {
		return nil, err
	}
	held, err := os.OpenFile(fifo, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = held.Close() }()
	report, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = report.Close() }()
	cmd := monitor.Self(monitor.Name)
	cmd.Env = []string{"GOMAXPROCS=1", "GOGC=25"}
	cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{theirs, held}, &syscall.SysProcAttr{Setsid: true}
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if _ = theirs.Close(); err != nil {
		return nil, err
	}
	p := &Process{dir: spec.Dir, monitor: cmd.Process}
	p.alive, err = os.OpenFile(fifo, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err = errors.Join(err, os.WriteFile(filepath.Join(spec.Dir, pidFile), []byte(strconv.Itoa(cmd.Process.Pid)), 0o600),
		place(cmd.Process.Pid)); err == nil {
		err = json.NewEncoder(stdin).Encode(spec)
	}
	// Without a spec the monitor ends by itself.
	if _ = stdin.Close(); err != nil {
		return p, err
	}
	spare := context.AfterFunc(ctx, p.Kill)
	if reason, _ := io.ReadAll(report); !spare() {
		return p, errors.New("the module has not loaded in time: its CPU or memory limit may be too low")
	} else if len(reason) > 0 {
		return p, errors.New(string(reason))
	}
	return p, nil
}

// NeedsCompiling reports whether an error of Start's came of damaged machine code.
func NeedsCompiling(err error) bool {
	return err != nil && strings.HasPrefix(err.Error(), errCompiled.Error())
}

// Find returns the process that was started with this directory. It may have ended.
func Find(dir string) *Process {
	p := &Process{dir: dir}
	text, _ := os.ReadFile(filepath.Join(dir, pidFile))
	pid, err := strconv.Atoi(string(text))
	if err != nil {
		return p
	}
	// The handle is taken first: if the monitor still lives after that, its id was not another's.
	monitor, _ := os.FindProcess(pid) // it cannot fail on Linux
	fd, err := unix.Open(filepath.Join(dir, aliveFile), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return p
	}
	if _, err := unix.Read(fd, make([]byte, 1)); err != unix.EAGAIN {
		_ = unix.Close(fd)
		return p
	}
	p.monitor, p.alive = monitor, os.NewFile(uintptr(fd), aliveFile)
	return p
}

// Running reports whether the monitor lived when it was started or found.
func (p *Process) Running() bool { return p.monitor != nil }

// Wait returns when the container has ended. known is false if its monitor was killed, or the host has booted since.
func (p *Process) Wait() (exit monitor.Exit, known bool) {
	if p.monitor != nil {
		_, _ = io.Copy(io.Discard, p.alive)
		_ = p.alive.Close()
		_, _ = p.monitor.Wait() // it fails for one that an earlier lite started, which init reaps
	}
	text, err := os.ReadFile(filepath.Join(p.dir, monitor.ExitFile))
	known = err == nil && json.Unmarshal(text, &exit) == nil
	return exit, known
}

// Stop asks the container to end.
func (p *Process) Stop() { p.signal(syscall.SIGTERM) }

// Kill ends the monitor, and so its guest.
func (p *Process) Kill() { p.signal(syscall.SIGKILL) }

// ReopenLog asks for a new log file.
func (p *Process) ReopenLog() { p.signal(syscall.SIGHUP) }

func (p *Process) signal(s syscall.Signal) {
	if p.monitor != nil {
		_ = p.monitor.Signal(s) // it may have ended just now
	}
}
