package harness

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// ReportTimes reports the median and the slowest of times that a benchmark
// took itself, in place of the mean that includes its set-up.
func ReportTimes(b *testing.B, times []time.Duration) {
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(times[len(times)/2].Seconds(), "median-s")
	b.ReportMetric(times[len(times)-1].Seconds(), "max-s")
}

// ProcField reads a number from a file of "name: value" lines in /proc/PID.
func ProcField(pid int, file, name string) float64 {
	_, rest, _ := strings.Cut(string(Must(os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file)))), "\n"+name+":")
	return Must(strconv.ParseFloat(strings.Fields(rest)[0], 64))
}

// FreePort is for programs that cannot pick a port of loopback and report it.
func FreePort(t testing.TB) string {
	listener := Must(net.Listen("tcp", "127.0.0.1:0"))
	if err := listener.Close(); err != nil {
		t.Fatal(err)
	}
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}
