package dns

import (
	"fmt"
	"net/netip"
	"os"
	"strings"
	"sync"

	"github.com/miekg/dns"
)

// hosts has the addresses of names in their canonical form.
type hosts map[string][]netip.Addr

// parseHosts reads the format of /etc/hosts. It returns what it could read, and an error for the first line that it could not.
func parseHosts(text string) (all hosts, err error) {
	all = hosts{}
	for i, line := range strings.Split(text, "\n") {
		line, _, _ = strings.Cut(line, "#")
		fields := strings.Fields(line)
		if len(fields) == 0 {
			continue
		}
		address, _ := netip.ParseAddr(fields[0])
		if !address.IsValid() || len(fields) == 1 {
			if err == nil {
				err = fmt.Errorf("line %d is not an address and its names, as in `192.168.1.20 printer`", i+1)
			}
			continue
		}
		// In a pod, that would be the pod itself.
		if address.IsLoopback() {
			continue
		}
		for _, name := range fields[1:] {
			all[dns.CanonicalName(name)] = append(all[dns.CanonicalName(name)], address.Unmap())
		}
	}
	return all, err
}

// hostsFile reads a file again whenever it has changed.
type hostsFile struct {
	mu    sync.Mutex
	info  os.FileInfo
	names hosts
}

func (f *hostsFile) read(path string) hosts {
	info, err := os.Stat(path)
	if err != nil {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.info == nil || !os.SameFile(info, f.info) || info.Size() != f.info.Size() || !info.ModTime().Equal(f.info.ModTime()) {
		// As the host's own resolver does, this passes over what it cannot read.
		text, _ := os.ReadFile(path)
		f.names, _ = parseHosts(string(text))
		f.info = info
	}
	return f.names
}
