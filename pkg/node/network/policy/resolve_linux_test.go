package policy

import (
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/lite/lite/pkg/join"
	"github.com/lite/lite/pkg/node/network"
)

var settings = Settings{Bridge: netip.MustParseAddr("10.42.0.1"), DNS: netip.MustParseAddr("10.43.0.10")}

func podAt(namespace, name, node, address string, http int32) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(name), Labels: map[string]string{"app": name}},
		Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{
			{Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: http, Protocol: corev1.ProtocolTCP}}},
		}},
		Status: corev1.PodStatus{PodIP: address},
	}
}

// site has shop/web and shop/db on the node a, and ops/probe on b.
func site(t *testing.T, spec string) (o objects) {
	for i, name := range []string{"a", "b"} {
		o.nodes = append(o.nodes, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{PodCIDR: fmt.Sprintf("10.42.%d.0/24", i)},
		})
	}
	for _, name := range []string{"shop", "ops", "kube-system"} {
		o.namespaces = append(o.namespaces, &corev1.Namespace{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelMetadataName: name}},
		})
	}
	o.pods = []*corev1.Pod{
		podAt("shop", "web", "a", "10.42.0.2", 80), podAt("shop", "db", "a", "", 81), podAt("ops", "probe", "b", "10.42.1.2", 82),
	}
	p := &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: "shop"}}
	if err := yaml.UnmarshalStrict([]byte("{podSelector: {matchLabels: {app: web}}, "+spec+"}"), &p.Spec); err != nil {
		t.Fatal(err)
	}
	o.policies = append(o.policies, p)
	return o
}

func describe(f network.Filter, allowed *network.Allowed) string {
	if allowed == nil {
		return "open"
	}
	var lines []string
	for _, i := range allowed.Rules {
		rule, words := f.Rules[i], []string{}
		if rule.Group != nil {
			words = append(words, f.Groups[*rule.Group].Local...)
			for _, address := range f.Groups[*rule.Group].Addresses {
				words = append(words, address.String())
			}
		} else if rule.Block.IsValid() {
			words = append(words, fmt.Sprint(rule.Block, rule.Except))
		} else {
			words = append(words, "all")
		}
		if p := rule.Ports; p.Protocol != "" {
			words = append(words, fmt.Sprintf("%s:%d-%d", p.Protocol, p.First, p.Last))
		}
		lines = append(lines, strings.Join(words, " "))
	}
	for _, protocol := range allowed.DNS {
		lines = append(lines, "dns:"+protocol)
	}
	return strings.Join(lines, "; ")
}

func TestWhatAPolicyAllows(t *testing.T) {
	const (
		in, out    = "policyTypes: [Ingress], ingress: ", "policyTypes: [Egress], egress: "
		everywhere = in + "[{from: [{namespaceSelector: {}, podSelector: {matchLabels: {app: probe}}}]}]"
		system     = "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}"
		traefik    = in + "[{from: [{" + system + ", podSelector: {matchLabels: {app.kubernetes.io/name: traefik}}}]}]"
		ingresses  = "10.42.0.0 10.42.0.1 10.42.1.0"
	)
	for name, c := range map[string]struct {
		spec, in, out string
		change        func(*objects)
	}{
		"deny all":                {spec: "policyTypes: [Ingress, Egress]"},
		"allow all":               {spec: in + "[{}]", in: "all", out: "open"},
		"its own namespace":       {spec: in + "[{from: [{podSelector: {}}]}]", in: "shop/db shop/web", out: "open"},
		"peers that do not exist": {spec: in + "[{from: [{podSelector: {matchLabels: {app: probe}}}]}]", out: "open"},
		"another node's pod":      {spec: everywhere, in: "10.42.1.2", out: "open"},
		"a pod that has ended":    {spec: everywhere, out: "open", change: func(o *objects) { o.pods[2].Status.Phase = corev1.PodFailed }},
		"a pod on the host":       {spec: everywhere, out: "open", change: func(o *objects) { o.pods[2].Spec.HostNetwork = true }},
		"a node that lies":        {spec: everywhere, in: "", out: "open", change: func(o *objects) { o.pods[2].Status.PodIP = "10.42.0.9" }},
		"blocks": {
			spec: in + "[{from: [{ipBlock: {cidr: 010.1.2.3/8, except: [10.1.0.0/16]}}, {ipBlock: {cidr: '::/0'}}]}]",
			in:   "10.0.0.0/8 [10.1.0.0/16]", out: "open",
		},
		"ports": {
			spec: in + "[{ports: [{protocol: UDP}, {protocol: SCTP, port: 1, endPort: 9}, {protocol: TCP, port: http}]}]",
			in:   "all udp:0-0; all sctp:1-9; all tcp:80-80", out: "open",
		},
		"a name that the pod lacks": {spec: in + "[{ports: [{protocol: UDP, port: http}]}]", out: "open"},
		"the destinations' names": {
			spec: out + "[{ports: [{protocol: TCP, port: http}]}]",
			in:   "open", out: "shop/web tcp:80-80; shop/db tcp:81-81; 10.42.1.2 tcp:82-82",
		},
		"every namespace, but not the host": {
			spec: out + "[{to: [{namespaceSelector: {}}]}]", in: "open", out: "shop/db shop/web 10.42.1.2; dns:tcp; dns:udp",
		},
		"kube-dns": {
			spec: out + "[{to: [{" + system + ", podSelector: {matchLabels: {k8s-app: kube-dns}}}], ports: [{protocol: UDP, port: 53}]}]",
			in:   "open", out: "dns:udp",
		},
		"DNS by name":         {spec: out + "[{ports: [{protocol: TCP, port: dns-tcp}]}]", in: "open", out: "dns:tcp"},
		"DNS by its address":  {spec: out + "[{to: [{ipBlock: {cidr: 10.43.0.10/32}}]}]", in: "open", out: "10.43.0.10/32 []; dns:tcp; dns:udp"},
		"high ports, not DNS": {spec: out + "[{ports: [{protocol: UDP, port: 54, endPort: 65535}]}]", in: "open", out: "all udp:54-65535"},
		"in place of Traefik": {spec: traefik, in: ingresses, out: "open"},
		"in place of nginx":   {spec: in + "[{from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ingress-nginx}}}]}]", in: ingresses, out: "open"},
		"not from an agent that may not serve it": {spec: traefik, in: "10.42.0.0 10.42.0.1", out: "open", change: func(o *objects) {
			o.nodes[1].Annotations = map[string]string{join.KeyAnnotation: "k"}
		}},
		"not beside a Traefik": {spec: traefik, in: "10.42.1.3", out: "open", change: func(o *objects) {
			o.pods = append(o.pods, podAt("kube-system", "traefik", "b", "10.42.1.3", 80))
			o.pods[3].Labels[nameLabel] = "traefik"
		}},
		"a mirror that claims the pod's UID": {spec: "policyTypes: [Ingress, Egress]", change: func(o *objects) {
			o.pods[2].Spec.NodeName, o.pods[2].Annotations = "a", map[string]string{corev1.MirrorPodAnnotationKey: "web"}
		}},
	} {
		o := site(t, c.spec)
		if c.change != nil {
			c.change(&o)
		}
		f := newCluster(o, settings).resolve("a")
		web := f.Pods[slices.IndexFunc(f.Pods, func(p network.Pod) bool { return p.ID == "shop/web" })]
		if in, out := describe(f, web.Ingress), describe(f, web.Egress); in != c.in || out != c.out {
			t.Errorf("%s: got in %q and out %q, want %q and %q", name, in, out, c.in, c.out)
		}
		slices.Reverse(o.pods)
		if again := newCluster(o, settings).resolve("a"); !reflect.DeepEqual(f, again) {
			t.Errorf("%s: the result depends on the order of the pods", name)
		}
	}
}

func TestANodeLearnsNothingOfPoliciesForOthers(t *testing.T) {
	got := newCluster(site(t, "policyTypes: [Ingress], ingress: [{from: [{podSelector: {}}]}]"), settings).resolve("b")
	want := network.Filter{Namespaces: []string{"shop"}, Pods: []network.Pod{{ID: "ops/probe", Address: netip.MustParseAddr("10.42.1.2")}}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
