//go:build linux

package guest

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"
)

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
