package overlay

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"testing"
	"time"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lite/lite/pkg/join"
	"github.com/lite/lite/pkg/nodes"
)

var someKey = wgtypes.Key{1}.String()

// agentAt takes an address with the length of its network.
func agentAt(address, public string) Self {
	own := netip.MustParsePrefix(address)
	return Self{Networks: []netip.Prefix{own.Masked()}, Node: &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{join.KeyAnnotation: "key", nodes.PublicAnnotation: public}},
		Status:     corev1.NodeStatus{Addresses: nodes.Addresses("node", own.Addr())},
	}}
}

func (s Self) offer() {
	text, _ := json.Marshal(Offer{Key: someKey, Port: firstPort, Networks: s.Networks})
	s.Node.Annotations[nodes.WireGuardAnnotation] = string(text)
}

func TestBothEndsComeToTheSameChoice(t *testing.T) {
	insisting, cloud, device := agentAt("192.168.1.10/24", ""), agentAt("172.31.0.5/20", ""), agentAt("192.168.1.20/24", "203.0.113.1")
	insisting.Networks, device.Servers = nil, []netip.Addr{netip.MustParseAddr("198.51.100.1")}
	delete(cloud.Node.Annotations, join.KeyAnnotation)
	for name, c := range map[string]struct {
		a, b Self
		// want is where a looks for b, or empty for a plain route.
		want string
	}{
		"one network":            {agentAt("192.168.1.10/24", ""), agentAt("192.168.1.11/24", ""), ""},
		"behind one router":      {agentAt("192.168.1.10/24", "203.0.113.1"), agentAt("192.168.1.11/24", "203.0.113.1"), ""},
		"routed networks":        {agentAt("192.168.1.10/24", ""), agentAt("192.168.2.10/24", ""), "[192.168.2.10:51820]"},
		"masks that differ":      {agentAt("192.168.1.10/16", ""), agentAt("192.168.2.10/24", ""), "[192.168.2.10:51820]"},
		"one that insists":       {insisting, agentAt("192.168.1.11/24", ""), "[192.168.1.11:51820]"},
		"sites with one network": {agentAt("192.168.1.10/24", ""), agentAt("192.168.1.11/24", "203.0.113.2"), "[203.0.113.2:51820 192.168.1.11:51820]"},
		"a server in a cloud":    {device, cloud, "[198.51.100.1:51820 172.31.0.5:51820]"},
	} {
		for range 2 {
			for _, pair := range [][2]Self{{c.a, c.b}, {c.b, c.a}} {
				if _, encrypted := pair[0].PeerOf(pair[1].Node); encrypted {
					pair[0].offer()
				}
			}
		}
		peer, forth := c.a.PeerOf(c.b.Node)
		_, back := c.b.PeerOf(c.a.Node)
		if forth != back || forth != (c.want != "") || forth && fmt.Sprint(peer.Endpoints) != c.want {
			t.Errorf("%s: encrypted %t and %t, at %v; want %q", name, forth, back, peer.Endpoints, c.want)
		}
	}
}

func TestABadOfferHarmsOnlyItsNode(t *testing.T) {
	for _, offer := range []string{"{", `{"key": "short", "port": 1}`, `{"key": "` + someKey + `"}`, `{"key": "` + someKey + `", "port": 70000}`} {
		other := agentAt("192.168.2.10/24", "").Node
		other.Annotations[nodes.WireGuardAnnotation] = offer
		if peer, encrypted := agentAt("192.168.1.10/24", "").PeerOf(other); !encrypted || len(remotesOf([]Peer{peer})) > 0 {
			t.Errorf("%s gives %+v", offer, peer)
		}
	}
	owner := Peer{Key: someKey, PodCIDR: netip.MustParsePrefix("10.42.1.0/24"), Endpoints: []netip.AddrPort{netip.MustParseAddrPort("192.0.2.1:1")}}
	copier := Peer{Key: someKey, PodCIDR: netip.MustParsePrefix("10.42.2.0/24")}
	if got := fmt.Sprint(remotesOf([]Peer{owner, copier})[wgtypes.Key{1}].endpoints); got != "[192.0.2.1:1]" {
		t.Errorf("with its key copied, a node is looked for at %s", got)
	}
}

func TestEveryEndpointIsTriedInTurn(t *testing.T) {
	last, offered := netip.MustParseAddrPort("192.0.2.1:7"), []netip.AddrPort{netip.MustParseAddrPort("192.0.2.1:1"), netip.MustParseAddrPort("192.0.2.2:1")}
	var c contact
	var tried []string
	for range 4 {
		tried, c.tried = append(tried, c.next(last, offered).String()), time.Time{}
	}
	if got := fmt.Sprint(tried); got != "[192.0.2.1:7 192.0.2.1:1 192.0.2.2:1 192.0.2.1:7]" {
		t.Errorf("tried %s", got)
	}
	if c.shaken = time.Now(); c.next(last, offered) != nil {
		t.Error("a peer that answers is moved")
	}
}
