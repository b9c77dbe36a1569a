package node

import (
	"net"
	"testing"

	"github.com/miekg/dns"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/node/box"
)

func TestAResolvConfThatComesLate(t *testing.T) {
	if !alone(t) {
		return
	}
	box.Sh(t, plugIn+"; rm /etc/resolv.conf")
	s := box.Start(t)
	s.Apply(t, pod("early", "sleep 1000", "dnsPolicy: Default", ""))
	awaitPods(t, "early")

	// It knows one name, and like a router with no uplink it fails for all others.
	upstream := &dns.Server{PacketConn: h.Must(net.ListenPacket("udp", device+":53")),
		Handler: dns.HandlerFunc(func(w dns.ResponseWriter, request *dns.Msg) {
			reply := new(dns.Msg).SetRcode(request, dns.RcodeServerFailure)
			if request.Question[0].Name == "printer.lan." {
				reply.Rcode, reply.Answer = dns.RcodeSuccess, []dns.RR{h.Must(dns.NewRR("printer.lan. A 192.0.2.9"))}
			}
			_ = w.WriteMsg(reply)
		})}
	go func() { _ = upstream.ActivateAndServe() }()
	h.WriteFile(t, "/etc/resolv.conf", "search lan\nnameserver "+device+"\n")
	box.Await(t, "kubectl exec early -- nslookup -type=a printer.lan. | grep 192.0.2.9")
	box.Await(t, "grep lan /run/lite/resolv.conf")
	s.Apply(t, pod("late", "sleep 1000", "", ""))
	awaitPods(t, "late")
	box.Sh(t, "kubectl exec late -- cat /etc/resolv.conf", "cluster.local lan")
	box.Sh(t, "kubectl exec late -- nslookup -type=a kubernetes.default.svc.cluster.local.lan. || true", "NXDOMAIN")
}
