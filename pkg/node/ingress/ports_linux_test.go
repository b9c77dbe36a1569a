package ingress

import (
	"fmt"
	"io"
	"net/netip"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func TestAPortIsNeverFoughtOver(t *testing.T) {
	file := filepath.Join(t.TempDir(), "taken")
	synctest.Test(t, func(t *testing.T) {
		programHas80, podHas443 := true, false
		isTaken := func(_ corev1.Protocol, a netip.AddrPort) bool { return programHas80 && a.Port() == httpPort }
		var p *ports
		boot := func() {
			p = newPorts(file, func(a netip.AddrPort) (io.Closer, error) {
				if isTaken(corev1.ProtocolTCP, a) {
					return nil, syscall.EADDRINUSE
				}
				return io.NopCloser(nil), nil
			})
			p.isTaken = isTaken
		}
		expect := func(when, want, warning string) {
			t.Helper()
			open, warnings := p.follow([]netip.Addr{netip.IPv6Unspecified()}, func(port int32) string {
				if podHas443 && port == httpsPort {
					return "the Pod a/own"
				}
				return ""
			}, func() {})
			if fmt.Sprint(open) != want || len(p.open) != len(open) || !strings.Contains(fmt.Sprint(warnings), warning) {
				t.Errorf("%s: got %v, %d listeners and %v", when, open, len(p.open), warnings)
			}
		}
		boot()
		expect("at first", "[443]", "port 80, as another program has that")
		for range 3 {
			programHas80 = false
			expect("while the program restarts", "[443]", "until lately")
			time.Sleep(vacancy - time.Second)
			programHas80 = true
			expect("when it is back", "[443]", "has that")
		}
		programHas80 = false
		boot()
		expect("after a reboot", "[443]", "until lately")
		time.Sleep(vacancy)
		expect("when it has stayed away", "[80 443]", "[]")
		podHas443 = true
		expect("when a pod asks for a port", "[80]", "the Pod a/own has that")
		if open, _ := p.follow(nil, func(int32) string { return "" }, nil); open != nil || len(p.open) > 0 {
			t.Errorf("with no Ingress, %v are open", p.open)
		}
	})
}
