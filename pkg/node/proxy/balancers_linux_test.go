package proxy

import (
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestALoadBalancersClients(t *testing.T) {
	for _, c := range []struct{ field, annotation, want string }{
		{"", "", ""},
		{"0.0.0.0/0 ::/0", "", ""},
		{"192.0.2.0/24 2001:db8::/32", "", "192.0.2.0/24"},
		{"2001:db8::/32", "", nobody},
		{"", "192.0.2.0/24, 10.0.0.0/8", "10.0.0.0/8 192.0.2.0/24"},
		{"192.0.2.0/24", "10.0.0.0/8", "192.0.2.0/24"},
		{"", "the office", nobody},
	} {
		service := &corev1.Service{Spec: corev1.ServiceSpec{
			LoadBalancerSourceRanges: strings.Fields(c.field), Ports: []corev1.ServicePort{{NodePort: 30080}},
		}}
		service.Annotations = map[string]string{corev1.AnnotationLoadBalancerSourceRangesKey: c.annotation}
		got := Balancers{Addresses: func() []netip.Addr { return nil }}.widen(service, netip.Addr{}).Spec
		if strings.Join(got.LoadBalancerSourceRanges, " ") != c.want || (got.Ports[0].NodePort != 0) != (c.want == "") {
			t.Errorf("%+v: got %v and the node port %d", c, got.LoadBalancerSourceRanges, got.Ports[0].NodePort)
		}
	}
}
