//go:build linux

package proxy

import (
	"context"
	"reflect"
	"unsafe"

	"k8s.io/kubernetes/pkg/proxy/nftables"
	"sigs.k8s.io/knftables"
)

var protocolNames = map[string]string{"6": "tcp", "17": "udp", "132": "sctp"}

// nameProtocols is for a host with no /etc/protocols, where nft lists protocols by number. At each full sync, the proxier would
// take every element of its maps for a stale one, and delete it, and so no Service would work until the next.
func nameProtocols(proxier *nftables.Proxier) {
	field := (*knftables.Interface)(unsafe.Pointer(reflect.ValueOf(proxier).Elem().FieldByName("nftables").UnsafeAddr()))
	*field = namedProtocols{*field}
}

type namedProtocols struct{ knftables.Interface }

func (n namedProtocols) ListElements(ctx context.Context, objectType, name string) ([]*knftables.Element, error) {
	elements, err := n.Interface.ListElements(ctx, objectType, name)
	for _, element := range elements {
		// A key is one address, or ends in a protocol and a port.
		if at := len(element.Key) - 2; at >= 0 && protocolNames[element.Key[at]] != "" {
			element.Key[at] = protocolNames[element.Key[at]]
		}
	}
	return elements, err
}
