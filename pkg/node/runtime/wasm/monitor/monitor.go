//go:build linux

package monitor

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// The monitor's files after the three standard ones.
const (
	// reportFD takes the reason for a failed start, and is closed after any start.
	reportFD = 3 + iota
	// aliveFD stays open until the monitor ends.
	aliveFD
)

// overdue is how long after its timeout an instance has to end by itself.
const overdue = 2 * time.Second

type monitor struct {
	Spec
	// whole is the spec for the guest.
	whole     []byte
	log       *containerLog
	listeners []*os.File
	signals   chan os.Signal
	report    *os.File
	stopping  bool
}

// Run returns an exit code, and must run on the main thread.
func Run() int {
	var s Spec
	whole, ok := ReadSpec(&s)
	if !ok {
		return ExitMisused
	}
	Rename(Name)
	syscall.CloseOnExec(reportFD)
	syscall.CloseOnExec(aliveFD)
	m := monitor{Spec: s, whole: whole, signals: make(chan os.Signal, 4), report: os.NewFile(reportFD, "report")}
	signal.Notify(m.signals, syscall.SIGTERM, syscall.SIGHUP)
	exit, err := m.run()
	if err != nil {
		exit.Code = ExitNotStarted
		// After the first start, only the log is left to tell.
		if _, closed := io.WriteString(m.report, err.Error()); closed != nil && m.log != nil {
			_, _ = fmt.Fprintln(m.log.stream("stderr"), "lite:", err)
		}
	}
	exit.At = time.Now().UnixNano()
	text, _ := json.Marshal(exit) // it has only numbers
	if os.WriteFile(filepath.Join(s.Dir, ExitFile), text, 0o600) != nil {
		return 1
	}
	return 0
}

func (m *monitor) run() (exit Exit, err error) {
	m.log, err = openLog(m.Log)
	if err != nil {
		return exit, err
	}
	if err := m.listen(); err != nil {
		return exit, err
	}
	for {
		var why ending
		exit, why, err = m.watchGuest()
		if why == endedIdle && !m.stopping {
			m.awaitClient()
		}
		if why == endedItself || err != nil || m.stopping {
			return exit, err
		}
	}
}

// ending is why a guest has gone.
type ending int

const (
	endedItself ending = iota
	// endedStuck means that it was killed because a request would not end, which nothing inside it could bring about.
	endedStuck
	endedIdle
)

// awaitClient returns when a connection is waiting, or the container is to stop. Until then it needs no engine.
func (m *monitor) awaitClient() {
	var ports []unix.PollFd
	for _, listener := range m.listeners {
		ports = append(ports, unix.PollFd{Fd: int32(listener.Fd()), Events: unix.POLLIN})
	}
	waiting := make(chan struct{})
	go func() {
		defer close(waiting)
		for err := error(unix.EINTR); err == unix.EINTR; {
			_, err = unix.Poll(ports, -1)
		}
	}()
	for !m.stopping {
		select {
		case <-waiting:
			return
		case received := <-m.signals:
			if received == syscall.SIGHUP {
				m.log.reopen()
			} else {
				m.stopping = true
			}
		}
	}
}

// listen moves this thread, and so its children, into the pod's network. The
// ports are bound here, as low ones need root, and so that they outlast a guest.
func (m *monitor) listen() error {
	if m.Network != "" {
		network, err := os.Open(m.Network)
		if err != nil {
			return err
		}
		if err := errors.Join(unix.Setns(int(network.Fd()), unix.CLONE_NEWNET), network.Close()); err != nil {
			return fmt.Errorf("entering the pod's network: %w", err)
		}
		// A component with sockets of its own is never root. This is the pod's setting, and containerd 2 makes the same.
		if m.HasSockets {
			_ = os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0) // then a low port is refused
		}
	}
	for _, port := range m.Ports {
		listener, err := listenOn(int(port))
		if err != nil {
			return fmt.Errorf("listening on port %d: %w", port, err)
		}
		m.listeners = append(m.listeners, listener)
	}
	return nil
}

// listenOn takes both families where the kernel has IPv6.
func listenOn(port int) (*os.File, error) {
	const kind = unix.SOCK_STREAM | unix.SOCK_CLOEXEC
	var address unix.Sockaddr = &unix.SockaddrInet6{Port: port}
	fd, err := unix.Socket(unix.AF_INET6, kind, 0)
	if err == nil {
		err = unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0)
	} else {
		address = &unix.SockaddrInet4{Port: port}
		fd, err = unix.Socket(unix.AF_INET, kind, 0)
	}
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "listener"),
		cmp.Or(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1), unix.Bind(fd, address), unix.Listen(fd, unix.SOMAXCONN))
}

// watchGuest starts a guest and waits for its end.
func (m *monitor) watchGuest() (exit Exit, why ending, err error) {
	notes, theirs, err := os.Pipe()
	if err != nil {
		return exit, why, err
	}
	defer func() { _ = notes.Close() }()
	stdout, stderr := m.log.stream("stdout"), m.log.stream("stderr")
	cmd := Self(GuestName)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = bytes.NewReader(m.whole), stdout, stderr, append([]*os.File{theirs}, m.listeners...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS}
	if err := errors.Join(cmd.Start(), theirs.Close()); err != nil {
		return exit, why, err
	}
	late, ended := make(chan struct{}, 1), make(chan error)
	go func() {
		failure := m.readNotes(bufio.NewReader(notes), late)
		_ = cmd.Wait() // the state says it all
		ended <- failure
	}()
	for {
		select {
		case <-late:
			why = endedStuck
			_, _ = fmt.Fprintf(m.log.stream("stderr"),
				"lite: a request has not ended after %s: starting afresh, without the others under way\n", m.Timeout)
			_ = cmd.Process.Kill()
		case received := <-m.signals:
			if received == syscall.SIGHUP {
				m.log.reopen()
			} else if m.stopping = true; len(m.Ports) > 0 {
				_ = cmd.Process.Signal(syscall.SIGTERM)
			} else {
				_ = cmd.Process.Kill() // WASI has no signals, so there is nothing to wait for
			}
		case err := <-ended:
			stdout.flush()
			stderr.flush()
			if err == errIdle {
				return exit, endedIdle, nil
			}
			return m.exitOf(cmd.ProcessState), why, err
		}
	}
}

var errIdle = errors.New("the guest is idle")

// readNotes returns when the guest has ended, with errIdle or with its reason if it could not start.
func (m *monitor) readNotes(notes *bufio.Reader, late chan<- struct{}) error {
	var requests [MaxConcurrency]*time.Timer
	for i := range requests {
		requests[i] = time.AfterFunc(time.Hour, sync.OnceFunc(func() {
			select {
			case late <- struct{}{}:
			default:
			}
		}))
		requests[i].Stop()
		defer requests[i].Stop()
	}
	for {
		switch note, err := notes.ReadByte(); {
		case err != nil:
			return nil
		case note == NoteFailed:
			reason, _ := io.ReadAll(io.LimitReader(notes, 4<<10))
			return errors.New(string(reason))
		case note == NoteIdle:
			return errIdle
		case note == NoteReady:
			_ = m.report.Close()
		case note < NoteEnded:
			requests[note].Reset(m.Timeout + overdue)
		default:
			requests[note%MaxConcurrency].Stop()
		}
	}
}

func (m *monitor) exitOf(state *os.ProcessState) Exit {
	status := state.Sys().(syscall.WaitStatus)
	if !status.Signaled() {
		return Exit{Code: int32(status.ExitStatus())}
	}
	counts, _ := os.ReadFile(m.OOMCounter) // then it shows as an error
	_, kills, _ := strings.Cut(string(counts), "\noom_kill ")
	if oom := kills != "" && kills[0] != '0'; oom || !m.stopping {
		return Exit{Code: 128 + int32(status.Signal()), OOMKilled: oom}
	}
	return Exit{Code: 128 + int32(syscall.SIGTERM)}
}
