package harness

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/probe"
	"github.com/lite/lite/pkg/status"
)

// Server is one `lite server` process. It is killed when the test that
// launched it ends, and its log is shown if that test failed.
type Server struct {
	Dir datadir.Dir
	Cmd *exec.Cmd

	// These are set once the server is ready.
	REST    *rest.Config
	Client  kubernetes.Interface
	Dynamic dynamic.Interface

	log    Buffer
	exited chan struct{}
	ending os.Signal
}

// Start starts a server in a new directory on a free port, and waits until it is ready.
func Start(t testing.TB, flags ...string) *Server {
	t.Helper()
	return StartIn(t, NewDir(t), flags...)
}

// NewDir names a data directory that does not exist yet.
func NewDir(t testing.TB) datadir.Dir { return datadir.Dir(filepath.Join(t.TempDir(), "data")) }

// StartIn is Start for a given directory, as for a restart.
func StartIn(t testing.TB, dir datadir.Dir, flags ...string) *Server {
	t.Helper()
	s := Launch(t, dir, ServerCommand(t, dir, flags...))
	s.WaitReady(t)
	return s
}

// ServerCommand is the command that StartIn launches.
func ServerCommand(t testing.TB, dir datadir.Dir, flags ...string) *exec.Cmd {
	t.Helper()
	return Command(t, slices.Concat([]string{"server", "--data-dir", string(dir), "--https-listen-port=0"}, flags)...)
}

// Launch starts a prepared command and does not wait. Log gets the output that has no other place.
func Launch(t testing.TB, dir datadir.Dir, cmd *exec.Cmd) *Server {
	t.Helper()
	return LaunchThen(t, dir, cmd, func() {})
}

// LaunchUntil is Launch for another program, which a signal other than SIGKILL ends with its children.
func LaunchUntil(t testing.TB, cmd *exec.Cmd, ending os.Signal) *Server {
	t.Helper()
	s := Launch(t, "", cmd)
	s.ending = ending
	return s
}

// LaunchThen is Launch, and calls started before anything else waits for the process.
func LaunchThen(t testing.TB, dir datadir.Dir, cmd *exec.Cmd, started func()) *Server {
	t.Helper()
	s := &Server{Dir: dir, Cmd: cmd, exited: make(chan struct{}), ending: os.Kill}
	cmd.Stdout = &s.log
	if cmd.Stderr == nil {
		cmd.Stderr = &s.log
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	started()
	go func() {
		defer close(s.exited)
		_ = cmd.Wait() // ProcessState has the outcome
	}()
	t.Cleanup(func() {
		s.Kill()
		if t.Failed() {
			t.Logf("server log:\n%s", s.Log())
		}
	})
	return s
}

// WaitReady waits until the server is ready or degraded, and makes the clients.
func (s *Server) WaitReady(t testing.TB) {
	t.Helper()
	Eventually(t, "the server to be ready", func() error {
		select {
		case <-s.exited:
			t.Fatalf("the server ended: %v", s.Cmd.ProcessState)
		default:
		}
		if report := s.Status(t); !report.Up() {
			return errors.New(strings.Join(report.Problems, "; "))
		}
		return nil
	})
	s.Connect(t)
}

// Connect makes the clients from the kubeconfig as it is now.
func (s *Server) Connect(t testing.TB) {
	t.Helper()
	var err error
	s.REST, err = clientcmd.BuildConfigFromFlags("", s.Dir.Kubeconfig())
	if err != nil {
		t.Fatal(err)
	}
	s.REST.QPS, s.REST.WarningHandler = -1, rest.NoWarnings{}
	s.Client, s.Dynamic = kubernetes.NewForConfigOrDie(s.REST), dynamic.NewForConfigOrDie(s.REST)
}

// Status is what `lite status` would report.
func (s *Server) Status(t testing.TB) status.Report {
	t.Helper()
	report, err := probe.Get(context.Background(), s.Dir)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

// Healthy is nil if the status has no problem.
func (s *Server) Healthy(t testing.TB) error {
	t.Helper()
	if problems := s.Status(t).Problems; len(problems) > 0 {
		return errors.New(strings.Join(problems, "; "))
	}
	return nil
}

// Log is everything that the server has printed.
func (s *Server) Log() string { return s.log.String() }

// Lite runs a verb against this server.
func (s *Server) Lite(t testing.TB, args ...string) Result {
	t.Helper()
	return s.run(t, "", args)
}

// Kubectl runs `lite kubectl`, which must succeed, and returns its output.
func (s *Server) Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	return s.Lite(t, append([]string{"kubectl"}, args...)...).Expect(t, 0).Stdout
}

// Apply applies YAML with kubectl.
func (s *Server) Apply(t testing.TB, yaml string) {
	t.Helper()
	s.run(t, yaml, []string{"kubectl", "apply", "--server-side", "-f", "-"}).Expect(t, 0)
}

func (s *Server) run(t testing.TB, stdin string, args []string) Result {
	t.Helper()
	cmd := Command(t, args...)
	cmd.Env, cmd.Stdin = append(cmd.Env, "LITE_DATA_DIR="+string(s.Dir)), strings.NewReader(stdin)
	return Run(t, cmd)
}

// Stop sends SIGTERM, and fails the test unless the server exits with 0.
func (s *Server) Stop(t testing.TB) {
	t.Helper()
	if err := s.Cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if state := s.Wait(t); !state.Success() {
		t.Fatalf("after SIGTERM: %v", state)
	}
}

// Wait waits for the process to end.
func (s *Server) Wait(t testing.TB) *os.ProcessState {
	t.Helper()
	select {
	case <-s.exited:
	case <-time.After(Patience):
		t.Fatal("the server did not exit")
	}
	return s.Cmd.ProcessState
}

// Kill sends SIGKILL and waits.
func (s *Server) Kill() {
	_ = s.Cmd.Process.Signal(s.ending) // it may have ended
	<-s.exited
}

// Buffer can be read while a process writes to it.
type Buffer struct {
	mu   sync.Mutex
	data bytes.Buffer
}

func (b *Buffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.Write(data)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.String()
}
