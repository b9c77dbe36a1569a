//go:build linux

package guest

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lite/lite/pkg/node/runtime/wasm/monitor"
)

// idleAfter is how long a guest stays without a connection. Its monitor starts another for the next.
const idleAfter = 20 * time.Second

// serve answers on the monitor's listeners until it is told to stop or falls idle, and then finishes the requests that it has.
func serve(s Spec, p runnable, notes io.Writer, logger *log.Logger) int {
	busy, untouched := newActivity(), usedSpace()
	server := &http.Server{
		ReadHeaderTimeout: s.Limits.Timeout, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10, ErrorLog: logger,
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				busy.begin()
			case http.StateClosed:
				busy.end()
			}
		},
		Handler: p.handler(s, func(slot int) (end func()) {
			busy.begin()
			_, _ = notes.Write([]byte{byte(monitor.NoteBegan + slot)})
			return func() {
				_, _ = notes.Write([]byte{byte(monitor.NoteEnded + slot)})
				busy.end()
			}
		}, logger),
	}
	stop, failed := make(chan os.Signal, 1), make(chan error, len(s.Ports))
	signal.Notify(stop, syscall.SIGTERM)
	var listeners []net.Listener
	for i := range s.Ports {
		file := os.NewFile(uintptr(monitor.FirstListenerFD+i), "listener")
		listener, err := net.FileListener(file)
		if err != nil {
			logger.Print(err)
			return 1
		}
		_, listeners = file.Close(), append(listeners, listener)
		go func() { failed <- server.Serve(listener) }()
	}
	_, _ = notes.Write([]byte{monitor.NoteReady})
	for {
		select {
		case err := <-failed:
			logger.Print(err)
			return 1
		case <-stop:
			_ = server.Shutdown(context.Background()) // the kubelet bounds the wait
			busy.wait()
			return 0
		case <-busy.idle.C:
			// What it has written outside its volumes would go with it.
			if usedSpace() != untouched {
				debug.FreeOSMemory()
				continue
			}
			// Shutdown would drop a connection that has just been accepted.
			for _, listener := range listeners {
				_, _ = listener.Close(), <-failed
			}
			server.SetKeepAlivesEnabled(false)
			busy.wait()
			_, _ = notes.Write([]byte{monitor.NoteIdle})
			return 0
		}
	}
}

// usedSpace has the blocks and the files of the root.
func usedSpace() [2]uint64 {
	var root unix.Statfs_t
	_ = unix.Statfs("/", &root) // the root is there
	return [2]uint64{root.Blocks - root.Bfree, root.Files - root.Ffree}
}

// activity counts connections and instances.
type activity struct {
	mu    sync.Mutex
	count int
	none  sync.Cond
	// idle fires when there has been none for a while.
	idle *time.Timer
}

func newActivity() *activity {
	a := &activity{idle: time.NewTimer(idleAfter)}
	a.none.L = &a.mu
	return a
}

func (a *activity) begin() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.count++
	a.idle.Stop()
}

func (a *activity) end() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.count--
	if a.count == 0 {
		a.idle.Reset(idleAfter)
		a.none.Broadcast()
	}
}

func (a *activity) wait() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for a.count > 0 {
		a.none.Wait()
	}
}
