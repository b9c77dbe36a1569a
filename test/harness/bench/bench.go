// Package bench has what benchmarks against other programs need. Unlike the
// harness, it imports nothing of lite's, so any package's tests can use it.
package bench

import (
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
)

// ProcField reads a number from a file of "name: value" lines in /proc/PID.
func ProcField(t testing.TB, pid int, file, name string) (value float64) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	if err == nil {
		_, rest, _ := strings.Cut(string(text), "\n"+name+":")
		_, err = fmt.Sscan(rest, &value)
	}
	if err != nil {
		t.Fatalf("%s of process %d: %v", name, pid, err)
	}
	return value
}

// lastPort is below those that the kernel hands out, and far from another test process's.
var lastPort = func() *atomic.Int32 {
	port := new(atomic.Int32)
	port.Store(int32(11_000 + os.Getpid()%190*100))
	return port
}()

// FreePort is for programs that cannot pick a port and report it, or must have
// the same one after a restart. No connection or listener on port 0 takes it meanwhile.
func FreePort(t testing.TB) string {
	for range 1000 {
		port := strconv.Itoa(int(lastPort.Add(1)))
		if listener, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil && listener.Close() == nil {
			return port
		}
	}
	t.Fatal("no port is free")
	return ""
}
