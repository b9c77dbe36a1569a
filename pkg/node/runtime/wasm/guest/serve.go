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
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"syscall"
	"time"

	"github.com/lite/lite/pkg/node/runtime/wasm/wagi"
)

// serve answers on the monitor's listeners until it is told to stop, and then finishes the requests that it has.
func serve(s Spec, p program, notes io.Writer, logger *log.Logger) int {
	// Go cannot preempt a module's machine code, so each instance may keep a processor for good.
	runtime.GOMAXPROCS(s.Limits.Concurrency + 2)
	garbage := collect()
	server := &http.Server{
		ReadHeaderTimeout: s.Limits.Timeout, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10, ErrorLog: logger,
		Handler: wagi.New(s.Limits, s.Env, func(ctx context.Context, c wagi.Call) error {
			defer garbage.during()()
			_, _ = notes.Write([]byte{byte(noteBegan + c.Slot)})
			defer func() { _, _ = notes.Write([]byte{byte(noteEnded + c.Slot)}) }()
			return p.run(ctx, s.Args, c.Env, c.Stdin, c.Stdout, os.Stderr)
		}, logger),
	}
	stop, failed := make(chan os.Signal, 1), make(chan error, len(s.Ports))
	signal.Notify(stop, syscall.SIGTERM)
	for i := range s.Ports {
		file := os.NewFile(uintptr(firstListenerFD+i), "listener")
		listener, err := net.FileListener(file)
		if err != nil {
			logger.Print(err)
			return 1
		}
		_ = file.Close()
		go func() { failed <- server.Serve(listener) }()
	}
	_, _ = notes.Write([]byte{noteReady})
	select {
	case err := <-failed:
		logger.Print(err)
		return 1
	case <-stop:
		_ = server.Shutdown(context.Background()) // the kubelet bounds the wait
		return 0
	}
}

// collector runs Go's garbage collection between requests where it can. A
// collection stops every request until each instance has left its machine code.
type collector struct {
	// running is shared by the instances. One that began during a collection could keep that from ending, and so stop its own timeout.
	running sync.RWMutex
	ended   chan struct{}
}

const (
	collectIdleAfter = 4 << 20
	collectBusyAfter = 24 << 20
	// quiet is how long after the last request memory goes back to the kernel.
	quiet = time.Second
)

func collect() *collector {
	c := &collector{ended: make(chan struct{}, 1)}
	if native {
		debug.SetGCPercent(-1)
	}
	go func() {
		allocated, collected := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}, uint64(0)
		for rest := time.NewTimer(0); ; {
			select {
			case <-rest.C:
				c.ifIdle(debug.FreeOSMemory)
			case <-c.ended:
				rest.Reset(quiet)
				metrics.Read(allocated)
				switch since := allocated[0].Value.Uint64() - collected; {
				case since > collectIdleAfter && c.ifIdle(runtime.GC):
					collected += since
				case since > collectBusyAfter:
					collected += since
					runtime.GC()
				}
			}
		}
	}()
	return c
}

// ifIdle calls work if no instance runs, and lets none begin until it returns.
func (c *collector) ifIdle(work func()) bool {
	if !c.running.TryLock() {
		return false
	}
	defer c.running.Unlock()
	work()
	return true
}

// during counts an instance as running until the result is called.
func (c *collector) during() func() {
	c.running.RLock()
	return func() {
		c.running.RUnlock()
		select {
		case c.ended <- struct{}{}:
		default:
		}
	}
}
