// Package device puts the built binary through what befalls an unattended
// device: wrong clocks, new addresses, stalled disks and absent backends.
package device

import (
	"crypto/tls"
	"crypto/x509"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	h "github.com/lite/lite/test/harness"
)

// Several tests spend a minute asleep, so more run at once than there are cores.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "5") // the command line is read later, and wins
	m.Run()
}

// expectWork fails unless the API, the controllers, the scheduler and the simulated node all do their part.
func expectWork(t *testing.T, s *h.Server, name string) {
	t.Helper()
	s.Kubectl(t, "create", "deployment", name, "--image=example.invalid/app")
	s.KubectlShows(t, "[1]", "get", "deployment", name, "-o", "jsonpath=[{.status.availableReplicas}]")
}

// served returns the certificate that a new connection gets.
func served(s *h.Server) *x509.Certificate {
	conn := h.Must(tls.Dial("tcp", strings.TrimPrefix(s.REST.Host, "https://"), &tls.Config{InsecureSkipVerify: true}))
	defer func() { _ = conn.Close() }()
	return conn.ConnectionState().PeerCertificates[0]
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// notifications is systemd's end of a notify socket.
type notifications struct{ heard h.Buffer }

// listenAsSystemd must be called before the command starts.
func listenAsSystemd(t *testing.T, cmd *exec.Cmd) *notifications {
	dir := h.Must(os.MkdirTemp("", "notify")) // short enough for a socket
	socket := h.Must(net.ListenPacket("unixgram", filepath.Join(dir, "s")))
	t.Cleanup(func() { _, _ = socket.Close(), os.RemoveAll(dir) })
	cmd.Env = append(cmd.Env, "NOTIFY_SOCKET="+socket.LocalAddr().String())
	n := &notifications{}
	go func() {
		for message := make([]byte, 4096); ; {
			size, _, err := socket.ReadFrom(message)
			if err != nil {
				return
			}
			_, _ = fmt.Fprintf(&n.heard, "%s\n", message[:size])
		}
	}()
	return n
}

// count returns how many of the fields so far start with prefix.
func (n *notifications) count(prefix string) int {
	return len(slices.DeleteFunc(strings.Split(n.heard.String(), "\n"), func(field string) bool {
		return !strings.HasPrefix(field, prefix)
	}))
}

func (n *notifications) await(t *testing.T, prefix string, count int) {
	t.Helper()
	h.Eventually(t, prefix, func() error {
		if n.count(prefix) < count {
			return fmt.Errorf("systemd heard:\n%s", n.heard.String())
		}
		return nil
	})
}
