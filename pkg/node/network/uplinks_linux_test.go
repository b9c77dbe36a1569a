package network

import (
	"fmt"
	"net/netip"
	"testing"
)

func TestTheNodesAddress(t *testing.T) {
	ip := netip.MustParseAddr
	lan, unplugged := uplink{ip("192.168.1.5"), "eth0", true, false}, uplink{ip("192.168.1.5"), "eth0", false, false}
	modem, docker := uplink{ip("100.64.0.9"), "wwan0", true, true}, uplink{ip("172.17.0.1"), "docker0", true, false}
	own := []uplink{{ip("127.0.0.1"), "lo", true, false}, {ip("10.42.0.1"), "lite0", true, false}}
	for name, c := range map[string]struct {
		links       []uplink
		last, fixed netip.Addr
		interfaces  []string
		want        string
	}{
		"at first, the default route's":    {links: []uplink{modem, lan}, want: "[100.64.0.9 192.168.1.5]"},
		"a modem comes up":                 {links: []uplink{modem, lan}, last: lan.address, want: "[192.168.1.5 100.64.0.9]"},
		"the cable is pulled":              {links: []uplink{modem, unplugged}, last: lan.address, want: "[192.168.1.5 100.64.0.9]"},
		"the lease ends":                   {links: []uplink{modem}, last: lan.address, want: "[100.64.0.9]"},
		"Docker was up first":              {links: []uplink{docker, lan}, last: docker.address, want: "[192.168.1.5 172.17.0.1]"},
		"no link":                          {want: "[10.42.0.1]"},
		"a link that never had a carrier":  {links: []uplink{unplugged}, want: "[10.42.0.1 192.168.1.5]"},
		"limited to some interfaces":       {links: []uplink{modem, lan}, last: modem.address, interfaces: []string{"eth*"}, want: "[192.168.1.5]"},
		"limited to one that is not there": {links: []uplink{modem}, interfaces: []string{"eth0"}, want: "[10.42.0.1]"},
		"node-ip":                          {links: []uplink{modem, lan}, last: modem.address, fixed: lan.address, want: "[192.168.1.5 100.64.0.9]"},
	} {
		u := Uplinks{
			Network: Network{Cluster: netip.MustParsePrefix("10.42.0.0/16"), OwnCNI: true}, Fixed: c.fixed, Interfaces: c.interfaces, last: c.last,
		}
		if got := fmt.Sprint(u.choose(append(c.links, own...))); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
