// Package bench has what benchmarks against other programs need. Unlike the
// harness, it imports nothing of lite's, so any package's tests can use it.
package bench

import (
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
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

// FreePort is for programs that cannot pick a port of loopback and report it.
func FreePort(t testing.TB) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err == nil {
		err = listener.Close()
	}
	if err != nil {
		t.Fatal(err)
	}
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}
