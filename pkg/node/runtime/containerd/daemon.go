//go:build linux

package containerd

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/containernetworking/cni/libcni"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// StopGrace is how long containerd gets before it is killed. Containers outlive it either way.
	StopGrace    = time.Second
	firstPause   = 200 * time.Millisecond
	longestPause = 30 * time.Second
)

// Daemon keeps containerd running.
type Daemon struct {
	RunDir string
	Log    *slog.Logger

	failure atomic.Pointer[error]
	process atomic.Pointer[os.Process]
}

// Kill ends a containerd that hangs. Run then starts another.
func (d *Daemon) Kill() {
	if process := d.process.Load(); process != nil {
		_ = process.Kill() // it may have ended
	}
}

// LastFailure is why containerd last ended by itself, or nil.
func (d *Daemon) LastFailure() error {
	if failure := d.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// Run starts containerd, and again whenever it ends, until ctx does.
func (d *Daemon) Run(ctx context.Context) error {
	// Pdeathsig comes when the thread ends that started the child.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	initial := wait.Backoff{Duration: firstPause, Factor: 2, Cap: longestPause, Steps: math.MaxInt}
	backoff := initial
	_ = wait.DelayFunc(backoff.Step).Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		began := time.Now()
		if err := d.once(ctx); ctx.Err() == nil {
			d.failure.Store(&err)
			d.Log.Error("starting containerd again", "err", err)
		}
		if time.Since(began) > longestPause {
			backoff = initial
		}
		return false, nil
	})
	return nil
}

// dropTornResults deletes what a power cut has left of the CNI library's cache, which it never syncs.
// Before containerd 2, such a file keeps its pod from ever being stopped, and so from starting again.
func dropTornResults() {
	results, _ := filepath.Glob(filepath.Join(libcni.CacheDir, "results", "*"))
	for _, file := range results {
		if content, err := os.ReadFile(file); err == nil && !json.Valid(content) {
			_ = os.Remove(file) // the kubelet reports what it then cannot stop
		}
	}
}

func (d *Daemon) once(ctx context.Context) error {
	dropTornResults()
	cmd := exec.CommandContext(ctx, "containerd", "--config", ConfigFile(d.RunDir))
	// Its own group keeps a terminal's Ctrl-C from it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, StopGrace
	output, writer := io.Pipe()
	cmd.Stdout, cmd.Stderr = writer, writer
	last := make(chan string)
	go func() { last <- d.relay(output) }()
	err := cmd.Start()
	if err == nil {
		d.process.Store(cmd.Process)
		err = cmd.Wait()
	}
	_ = writer.Close()
	return fmt.Errorf("containerd ended (%v), and last said: %s", err, <-last)
}

// relay logs at debug level, since the kubelet reports what fails for a pod. It returns the last line.
func (d *Daemon) relay(output io.Reader) string {
	last := "nothing"
	for lines := bufio.NewReader(output); ; {
		line, err := lines.ReadString('\n')
		line = strings.TrimSpace(line)
		if line != "" {
			last = line
			d.Log.Debug(line, "logger", "containerd")
		}
		if err != nil {
			return last
		}
	}
}
