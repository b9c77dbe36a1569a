package dns

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	discoverylisters "k8s.io/client-go/listers/discovery/v1"
	"k8s.io/client-go/tools/cache"
)

const suffix = ".app.svc.cluster.local."

func indexer(t *testing.T, objects ...metav1.Object) cache.Indexer {
	all := cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	for _, object := range objects {
		if err := all.Add(object); err != nil {
			t.Fatal(err)
		}
	}
	return all
}

func testZone(t *testing.T) Zone {
	service := func(name string, spec corev1.ServiceSpec) *corev1.Service {
		return &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "app", Name: name}, Spec: spec}
	}
	slice := func(name string, endpoints ...discoveryv1.Endpoint) *discoveryv1.EndpointSlice {
		return &discoveryv1.EndpointSlice{
			ObjectMeta: metav1.ObjectMeta{Namespace: "app", Name: name, Labels: map[string]string{discoveryv1.LabelServiceName: name}},
			Ports: []discoveryv1.EndpointPort{
				{Name: new("sql"), Protocol: new(corev1.ProtocolTCP), Port: new(int32(5432))},
			}, Endpoints: endpoints,
		}
	}
	headless := corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}
	alias := func(target string) corev1.ServiceSpec {
		return corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: target}
	}
	var many []discoveryv1.Endpoint
	for i := range 100 {
		many = append(many, discoveryv1.Endpoint{Addresses: []string{fmt.Sprint("10.42.1.", i)}})
	}
	return Zone{
		Domain: "cluster.local", Ranges: []netip.Prefix{netip.MustParsePrefix("10.42.0.0/15")},
		Services: corelisters.NewServiceLister(indexer(t,
			service("web", corev1.ServiceSpec{
				ClusterIPs: []string{"10.43.0.5"}, Ports: []corev1.ServicePort{{Name: "http", Protocol: corev1.ProtocolTCP, Port: 80}},
			}),
			service("db", headless), service("empty", headless), service("many", headless),
			service("inner", alias("web"+suffix)), service("outer", alias("example.com")), service("loop", alias("loop"+suffix)),
		)),
		Slices: discoverylisters.NewEndpointSliceLister(indexer(t, slice("many", many...), slice("db",
			discoveryv1.Endpoint{Addresses: []string{"10.42.0.2"}, Hostname: new("db-0")},
			discoveryv1.Endpoint{Addresses: []string{"10.42.0.3"}},
			discoveryv1.Endpoint{
				Addresses: []string{"10.42.0.4"}, Hostname: new("db-2"), Conditions: discoveryv1.EndpointConditions{Ready: new(false)},
			},
		))),
	}
}

// serve starts a server on a port that is free for both protocols.
func serve(t *testing.T, s *Server) netip.AddrPort {
	for range 20 {
		probe, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil || probe.Close() != nil {
			t.Fatal(err)
		}
		address := netip.MustParseAddrPort(probe.Addr().String())
		if run, err := s.Listen(address); err == nil {
			go func() { _ = run(t.Context()) }()
			return address
		}
	}
	t.Fatal("found no free port")
	return netip.AddrPort{}
}

// ask returns the code, and then the answers' data in order.
func ask(t *testing.T, server netip.AddrPort, network, kind, name string) string {
	reply, _, err := (&dns.Client{Net: network}).Exchange(new(dns.Msg).SetQuestion(name, dns.StringToType[kind]), server.String())
	if err != nil {
		t.Fatal(err)
	}
	var data []string
	for _, record := range reply.Answer {
		data = append(data, strings.TrimPrefix(record.String(), record.Header().String()))
	}
	if len(data) > 0 && reply.Answer[0].Header().Name != name {
		t.Errorf("asked for %s, and got %v", name, reply.Answer[0])
	}
	if reply.Truncated {
		return "truncated"
	}
	slices.Sort(data)
	return strings.ReplaceAll(strings.Join(append([]string{dns.RcodeToString[reply.Rcode]}, data...), "; "), suffix, "")
}

func TestAnswers(t *testing.T) {
	server := serve(t, &Server{Zone: testZone(t), MayForward: func(netip.Addr) bool { return false }})
	for question, want := range map[string]string{
		"A web" + suffix:                     "NOERROR; 10.43.0.5",
		"A WeB.App.SVC.cluster.LOCAL.":       "NOERROR; 10.43.0.5",
		"AAAA web" + suffix:                  "NOERROR",
		"SRV _http._tcp.web" + suffix:        "NOERROR; 0 100 80 web",
		"SRV _http._udp.web" + suffix:        "NXDOMAIN",
		"PTR 5.0.43.10.in-addr.arpa.":        "NOERROR; web",
		"A db" + suffix:                      "NOERROR; 10.42.0.2; 10.42.0.3",
		"A db-0.db" + suffix:                 "NOERROR; 10.42.0.2",
		"A 10-42-0-3.db" + suffix:            "NOERROR; 10.42.0.3",
		"A db-2.db" + suffix:                 "NXDOMAIN",
		"SRV _sql._tcp.db" + suffix:          "NOERROR; 0 100 5432 10-42-0-3.db; 0 100 5432 db-0.db",
		"SRV db" + suffix:                    "NOERROR; 0 100 5432 10-42-0-3.db; 0 100 5432 db-0.db",
		"PTR 2.0.42.10.in-addr.arpa.":        "NOERROR; db-0.db",
		"PTR 4.0.42.10.in-addr.arpa.":        "NXDOMAIN",
		"A empty" + suffix:                   "NXDOMAIN",
		"A inner" + suffix:                   "NOERROR; 10.43.0.5; web",
		"CNAME outer" + suffix:               "NOERROR; example.com.",
		"A loop" + suffix:                    "NOERROR" + strings.Repeat("; loop", maxAliases+1),
		"A example.com" + suffix:             "NXDOMAIN",
		"A app.svc.cluster.local.":           "NOERROR",
		"A web.svc.cluster.local.":           "NXDOMAIN",
		"A 10-42-0-9.app.pod.cluster.local.": "NOERROR; 10.42.0.9",
		"TXT dns-version.cluster.local.":     `NOERROR; "1.1.0"`,
		"A example.com.":                     "REFUSED",
		"A web.app.svc.notcluster.local.":    "REFUSED",
		"PTR 1.2.0.192.in-addr.arpa.":        "REFUSED",
	} {
		kind, name, _ := strings.Cut(question, " ")
		for _, network := range []string{"udp", "tcp"} {
			if got := ask(t, server, network, kind, name); got != want {
				t.Errorf("%s over %s: got %q, want %q", question, network, got, want)
			}
		}
	}
	if udp, tcp := ask(t, server, "udp", "A", "many"+suffix), ask(t, server, "tcp", "A", "many"+suffix); udp != "truncated" ||
		strings.Count(tcp, ";") != 100 {
		t.Errorf("a long answer is %q over UDP, and %q over TCP", udp, tcp)
	}
}

func TestAnswersWithNoUplink(t *testing.T) {
	server := serve(t, &Server{
		Zone: testZone(t), MayForward: func(netip.Addr) bool { return true }, Upstreams: func() []netip.AddrPort { return nil },
	})
	for name, want := range map[string]string{
		"web" + suffix + "lan.":                "NXDOMAIN",
		"10-42-0-9.app.pod.cluster.local.lan.": "NXDOMAIN",
		"outer" + suffix:                       "SERVFAIL; example.com.",
		"example.com.lan.":                     "SERVFAIL",
	} {
		if got := ask(t, server, "udp", "A", name); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestADeadUpstreamIsAskedLast(t *testing.T) {
	dead, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	asked := make(chan int)
	go func() {
		for count := 0; ; count++ {
			if _, _, err := dead.ReadFrom(make([]byte, 512)); err != nil {
				asked <- count
				return
			}
		}
	}()
	other := testZone(t)
	other.Domain = "other.test"
	upstreams := []netip.AddrPort{
		netip.MustParseAddrPort(dead.LocalAddr().String()), serve(t, &Server{
			Zone: other, MayForward: func(netip.Addr) bool { return false },
		}),
	}
	s := &Server{Zone: testZone(t), Upstreams: func() []netip.AddrPort { return upstreams }, forwards: make(chan struct{}, 1)}
	for range 3 {
		if reply := s.forward(new(dns.Msg).SetQuestion("web.app.svc.other.test.", dns.TypeA), "udp"); len(reply.Answer) != 1 {
			t.Error(reply)
		}
	}
	_ = dead.Close()
	if count := <-asked; count != 1 {
		t.Errorf("it was asked %d times", count)
	}
}

func TestForwarding(t *testing.T) {
	never, always := func(netip.Addr) bool { return false }, func(netip.Addr) bool { return true }
	other := testZone(t)
	other.Domain = "other.test"
	refusing, knowing := serve(t, &Server{Zone: testZone(t), MayForward: never}), serve(t, &Server{Zone: other, MayForward: never})
	for want, upstreams := range map[string][]netip.AddrPort{"NOERROR; 10.43.0.5": {refusing, knowing}, "SERVFAIL": nil} {
		server := serve(t, &Server{Zone: testZone(t), MayForward: always, Upstreams: func() []netip.AddrPort { return upstreams }})
		for _, network := range []string{"udp", "tcp"} {
			if got := ask(t, server, network, "A", "web.app.svc.other.test."); got != want {
				t.Errorf("over %s: got %q, want %q", network, got, want)
			}
		}
	}
}
