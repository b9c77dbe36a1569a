package dns

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"time"

	"github.com/miekg/dns"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/lite/lite/pkg/atomicfile"
)

const (
	hostFile = "/etc/resolv.conf"
	// resolvedFile has the servers behind systemd-resolved's stub, which pods cannot reach.
	resolvedFile = "/run/systemd/resolve/resolv.conf"
	copyEvery    = 5 * time.Second
)

func parse(text []byte) *dns.ClientConfig {
	config, err := dns.ClientConfigFromReader(bytes.NewReader(text))
	if err != nil {
		return &dns.ClientConfig{}
	}
	return config
}

// HostUpstreams reads the host's resolv.conf, which changes with its network. It leaves out self.
func HostUpstreams(self netip.Addr) (servers []netip.AddrPort) {
	text, err := os.ReadFile(hostFile)
	if err != nil {
		text = forPods()
	}
	for _, server := range parse(text).Servers {
		if addr, err := netip.ParseAddr(server); err == nil && addr != self {
			servers = append(servers, netip.AddrPortFrom(addr, 53))
		}
	}
	return servers
}

// HostSearch returns the search domains that a new pod gets from the host.
func HostSearch() []string { return parse(forPods()).Search }

// forPods is empty on a host that has no such file, as one may not until it has an uplink.
func forPods() []byte {
	text, err := os.ReadFile(hostFile)
	if err != nil || bytes.Contains(text, []byte("127.0.0.53")) {
		if behind, err := os.ReadFile(resolvedFile); err == nil {
			return behind
		}
	}
	return text
}

// ResolvConf is the file from which the kubelet makes each new pod's. The kubelet takes its path once, and the host's may come later.
type ResolvConf struct {
	Path string
	// Fallback, if valid, is the server for pods that start while the host has none. It forwards to those that the host gets later.
	Fallback netip.Addr
}

// Write brings the file up to date.
func (r ResolvConf) Write() error {
	text := forPods()
	if r.Fallback.IsValid() && len(parse(text).Servers) == 0 {
		text = fmt.Appendf(text, "\nnameserver %s\n", r.Fallback)
	}
	return atomicfile.Write(r.Path, text, 0o644)
}

// Run does that until ctx ends.
func (r ResolvConf) Run(ctx context.Context, log *slog.Logger) {
	wait.UntilWithContext(ctx, func(context.Context) {
		if err := r.Write(); err != nil {
			log.Warn("new pods get the host's earlier name servers", "err", err)
		}
	}, copyEvery)
}
