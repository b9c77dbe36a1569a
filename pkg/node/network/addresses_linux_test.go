package network

import (
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
)

// These touch no link, route or rule.

func TestTheBridgesAddress(t *testing.T) {
	for _, c := range []struct {
		cluster string
		ownCNI  bool
		want    string
	}{
		{"10.42.0.0/16", true, "10.42.0.1"},
		{"10.42.0.0/16", false, "10.42.255.254"},
		{"172.20.16.0/20", false, "172.20.31.254"},
		{"192.168.7.0/24", false, "192.168.7.254"},
	} {
		if got := (Network{Cluster: netip.MustParsePrefix(c.cluster), OwnCNI: c.ownCNI}).Address(); got.String() != c.want {
			t.Errorf("%s with lite's CNI %t: got %s, want %s", c.cluster, c.ownCNI, got, c.want)
		}
	}
}

// The file outlives an upgrade, so its text is fixed.
func TestWhatIsRoutedToTheBridge(t *testing.T) {
	services, podCIDR := netip.MustParsePrefix("10.43.0.0/16"), netip.MustParsePrefix("10.42.3.0/24")
	const known = `{"share": "10.42.3.0/24", "peers": [{"name": "b", "address": "192.168.1.11", "share": "10.42.4.0/24"}]}`
	for name, c := range map[string]struct {
		layout string
		ownCNI bool
		want   []netip.Prefix
	}{
		"its own pods, and not its peer's": {known, true, []netip.Prefix{services, podCIDR}},
		"before it has a range":            {"{}", true, []netip.Prefix{services}},
		"with a damaged file":              {known[:30], true, []netip.Prefix{services}},
		"with another CNI":                 {known, false, []netip.Prefix{services}},
	} {
		n := Network{Cluster: netip.MustParsePrefix("10.42.0.0/16"), Services: services, OwnCNI: c.ownCNI, StateDir: t.TempDir()}
		if err := os.WriteFile(n.layoutFile(), []byte(c.layout), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := n.routed(); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestHostPortsThatCannotBeRules(t *testing.T) {
	// With no such directory, a mapping that is accepted by mistake fails before it reaches nftables.
	n := Network{StateDir: os.DevNull}
	for want, mapping := range map[string]portMapping{
		"unknown protocol": {HostPort: 80, Protocol: "icmp"},
		`asks for "::1"`:   {HostPort: 80, Protocol: "TCP", HostIP: "::1"},
		`asks for "eth0"`:  {HostPort: 80, Protocol: "UDP", HostIP: "eth0"},
	} {
		err := n.addHostPorts("pod", netip.MustParseAddr("10.42.0.2"), []portMapping{mapping})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
