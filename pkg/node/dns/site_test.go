package dns

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/lite/lite/pkg/nodes"
)

func TestTheSitesNames(t *testing.T) {
	never := func(netip.Addr) bool { return false }
	internet, office := testZone(t), testZone(t)
	internet.Domain, office.Domain = "public.example", "office.example"
	node := func(name string) *corev1.Node {
		return &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{Addresses: nodes.Addresses(name, netip.MustParseAddr("192.0.2.1"))},
		}
	}
	configMap := &corev1.ConfigMap{Data: map[string]string{
		"hosts":       "192.0.2.20 Printer # the till's\r\n192.0.2.21 both\r\n",
		"stubDomains": fmt.Sprintf(`{"Office.Example": [%q]}`, serve(t, &Server{Zone: office, MayForward: never})),
	}}
	site := &Site{
		ConfigMap: func() *corev1.ConfigMap { return configMap }, HostsFile: filepath.Join(t.TempDir(), "hosts"),
		Nodes: corelisters.NewNodeLister(indexer(t, node("till"), node("till.shop.example"), node("web.app.svc.public.example"))),
	}
	upstreams := []netip.AddrPort{serve(t, &Server{Zone: internet, MayForward: never})}
	s := &Server{Zone: testZone(t), Site: site, Upstreams: func() []netip.AddrPort { return upstreams }, forwards: make(chan struct{}, 1)}
	expect := func(name string, kind uint16, want string) {
		t.Helper()
		reply := s.answer(new(dns.Msg).SetQuestion(name, kind), "udp", true, 0)
		got := dns.RcodeToString[reply.Rcode]
		for _, record := range reply.Answer {
			got += " " + dns.Field(record, 1)
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
	for _, address := range []string{"192.0.2.3", "192.0.2.30"} {
		if err := os.WriteFile(site.HostsFile, []byte("127.0.1.1 till\nnonsense\n"+address+" plc both\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		expect("plc.", dns.TypeA, "NOERROR "+address)
	}
	expect("printer.", dns.TypeA, "NOERROR 192.0.2.20")
	expect("printer.", dns.TypeAAAA, "NOERROR")
	expect("both.", dns.TypeA, "NOERROR 192.0.2.21")
	expect("TILL.", dns.TypeA, "NOERROR 192.0.2.1")
	expect("till.shop.example.", dns.TypeA, "NOERROR 192.0.2.1")
	expect("web.app.svc.public.example.", dns.TypeA, "NOERROR 10.43.0.5")
	expect("web.app.svc.office.example.", dns.TypeA, "NOERROR 10.43.0.5")
	if err := site.Problem(); err != nil {
		t.Error(err)
	}

	for want, data := range map[string]map[string]string{
		"hosts line 2":                    {"hosts": "192.0.2.20 printer\nprinter 192.0.2.20"},
		"stubDomains is not JSON":         {"stubDomains": "office.example: 192.0.2.1"},
		"upstreamNameservers is not JSON": {"upstreamNameservers": "192.0.2.1", "stubDomains": "{}"},
		`the server "dns.example"`:        {"upstreamNameservers": `["dns.example"]`},
		"Corefile is none of the keys":    {"Corefile": ""},
	} {
		configMap = &corev1.ConfigMap{Data: data}
		if err := site.Problem(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTheCacheRespectsTTLs(t *testing.T) {
	const soa = "example. 3600 SOA a. b. 1 1 1 1 "
	for name, c := range map[string]struct {
		code              int
		answer, authority string
		lasts             time.Duration
	}{
		"an answer":            {answer: "a.example. 60 A 192.0.2.1", lasts: time.Minute},
		"one for a week":       {answer: "a.example. 604800 A 192.0.2.1", lasts: maxTTL * time.Second},
		"one for this time":    {answer: "a.example. 0 A 192.0.2.1"},
		"a denial":             {code: dns.RcodeNameError, authority: soa + "10", lasts: 10 * time.Second},
		"a long denial":        {authority: soa + "3600", lasts: maxDenialTTL * time.Second},
		"a denial with no SOA": {code: dns.RcodeNameError},
		"a failure":            {code: dns.RcodeServerFailure, authority: soa + "10"},
	} {
		synctest.Test(t, func(t *testing.T) {
			records := func(text string) []dns.RR {
				if record, _ := dns.NewRR(text); record != nil {
					return []dns.RR{record}
				}
				return nil
			}
			request, answers := new(dns.Msg).SetQuestion("a.example.", dns.TypeA), &answerCache{}
			reply := new(dns.Msg).SetRcode(request, c.code)
			reply.Answer, reply.Ns = records(c.answer), records(c.authority)
			answers.put(keyOf(request, nil), reply)
			if answers.get(keyOf(request, []netip.AddrPort{{}})) != nil {
				t.Errorf("%s stands for that of other servers", name)
			}
			began := time.Now()
			for got := answers.get(keyOf(request, nil)); got != nil; got = answers.get(keyOf(request, nil)) {
				if len(got.Answer) > 0 && got.Answer[0].Header().Ttl != reply.Answer[0].Header().Ttl-uint32(time.Since(began).Seconds()) {
					t.Fatalf("%s has not aged after %s: %v", name, time.Since(began), got.Answer[0])
				}
				time.Sleep(time.Second)
			}
			if time.Since(began) != c.lasts {
				t.Errorf("%s was kept for %s, want %s", name, time.Since(began), c.lasts)
			}
		})
	}
}
