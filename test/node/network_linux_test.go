package node

import (
	"net/netip"
	"os"
	"testing"

	"github.com/miekg/dns"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/node/box"
)

func TestTraffic(t *testing.T) {
	if !alone(t) {
		return
	}
	h.Require(t, "iptables")
	box.Sh(t, plugIn+"; mkdir /run/www; cd /run/www; mkdir cgi-bin; printf '#!/bin/sh\\necho; echo $REMOTE_ADDR' >cgi-bin/peer; "+
		"chmod +x cgi-bin/peer; echo host >index.html"+
		"\n"+outside+"busybox httpd -p 0.0.0.0:80; busybox httpd -p 0.0.0.0:22; busybox httpd -p 127.0.0.1:7000")
	s := box.Start(t)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(box.Try(t, "kubectl get services; ip route; nft list table ip lite"))
		}
	})
	s.Apply(t, pod("a", "(sleep 1; httpd -p 81 -h /tmp) & "+serve, "",
		"ports: [{containerPort: 80, hostPort: 8000}, {containerPort: 81, hostPort: 8001, hostIP: 127.0.0.1}]")+
		pod("b", serve, "", "securityContext: {capabilities: {add: [NET_ADMIN]}}")+
		service("a", "type: NodePort, selector: {app: a}, ports: [{port: 80, nodePort: 30080}]")+
		service("lb", "type: LoadBalancer, selector: {app: a}, ports: [{port: 80}]"))
	awaitPods(t, "a", "b")
	a, b := box.Sh(t, "kubectl get pod a -o jsonpath={.status.podIP}"), box.Sh(t, "kubectl get pod b -o jsonpath={.status.podIP}")
	const inA, inB = "kubectl exec a -- " + get, "kubectl exec b -- " + get
	routes := func(t *testing.T, device string) {
		t.Helper()
		for script, want := range map[string]string{
			inB + a + "/cgi-bin/peer":         b,
			inB + "a/cgi-bin/peer":            b,
			inA + "a":                         "a",
			inB + neighbour + "/cgi-bin/peer": device,
			inA + device + ":8000":            "a",
			inB + device + ":8000":            "a",
			get + "127.0.0.1:8001":            "a",
			get + "$(kubectl get service a -o jsonpath={.spec.clusterIP})": "a",
			outside + get + device + ":30080":                              "a",
			outside + get + device + ":80":                                 "a",
			outside + get + device + ":8000/cgi-bin/peer":                  neighbour,
		} {
			if got := box.Await(t, script); got != want {
				t.Errorf("%s gives %q, want %q", script, got, want)
			}
		}
	}
	for _, filtered := range []string{"0", "1"} {
		t.Run("with bridge-nf-call-iptables at "+filtered, func(t *testing.T) {
			// Without the module, a bridge behaves as at 0.
			if err := os.WriteFile("/proc/sys/net/bridge/bridge-nf-call-iptables", []byte(filtered), 0); err != nil && !os.IsNotExist(err) {
				t.Fatal(err)
			} else if err != nil && filtered == "1" {
				h.Lacking(t, "the module br_netfilter")
			}
			routes(t, device)
		})
	}

	t.Log("nothing else answers outward, even to a host that routes through this one")
	clusterIP := box.Sh(t, "kubectl get service a -o jsonpath={.spec.clusterIP}")
	box.Sh(t, "ip -n outside route add default via "+device+`; ip netns add plant; ip link add eth1 type veth peer name eth0 netns plant
		ip address add 203.0.113.1/24 dev eth1; ip link set eth1 up; ip -n plant address add 203.0.113.2/24 dev eth0; ip -n plant link set eth0 up
		ip -n plant route add default via 203.0.113.1; ip netns exec plant busybox httpd -p 80 -h /run/www`)
	expect(t, box.Await(t, inA+"203.0.113.2"), "host")
	for _, closed := range []string{
		device + " 6443", device + " 10250", device + " 8001", "10.42.0.1 6443", "10.42.0.1 10250",
		"10.42.0.1 10053", "10.43.0.1 443", "10.43.0.10 53", a + " 80", clusterIP + " 80", "203.0.113.2 80",
	} {
		if box.Try(t, outside+"busybox nc -w 1 "+closed+" </dev/null").Code == 0 {
			t.Errorf("another host can connect to %s", closed)
		}
	}
	box.Sh(t, "kubectl exec b -- nc -w 1 "+device+" 10250 </dev/null")
	t.Log("a pod does not reach the host's loopback")
	inside := "nsenter --net --target $(for p in $(pidof httpd); do nsenter -u -t $p hostname | grep -qx b && echo $p; done | head -1) "
	box.Sh(t, inside+"sh -ec 'ip address flush lo; echo 1 >/proc/sys/net/ipv4/conf/eth0/route_localnet; ip route get 127.0.0.1'",
		"via 10.42.0.1")
	box.Try(t, inside+"busybox nc -w 1 127.0.0.1 7000 </dev/null").Expect(t, 1, "timed out")

	t.Log("a Service gets no port of the host's, nor another's")
	s.Apply(t, service("ssh", "type: LoadBalancer, selector: {app: a}, ports: [{port: 22}]")+service("second", "type: LoadBalancer, "+
		"selector: {app: b}, ports: [{port: 80}]"))
	h.Eventually(t, "the port to be tried several times", s.LogHas("default/ssh is waiting for this node's address"))
	box.Await(t, "lite status | grep -c 'listens on TCP port 22\\|port 80 belongs to the Service default/lb' | grep -x 2")
	expect(t, box.Sh(t, outside+get+device+":22"), "host")
	box.Sh(t, "kubectl delete service ssh second")

	t.Log("a firewall's reload, and Docker's way of dropping what is forwarded")
	box.Sh(t, `nft flush ruleset; iptables -P FORWARD DROP; iptables -P INPUT DROP
		iptables -A INPUT -i lo -j ACCEPT; iptables -A INPUT -m conntrack --ctstate ESTABLISHED -j ACCEPT`)
	routes(t, device)

	t.Log("the bridge is deleted, and forwarding turned off")
	box.Sh(t, "ip link delete lite0; echo 0 >/proc/sys/net/ipv4/ip_forward")
	routes(t, device)

	t.Log("a new address")
	const renewed = "198.51.100.77"
	box.Sh(t, "ip address flush eth0; ip address add "+renewed+"/24 dev eth0; ip route add default via "+neighbour)
	box.Await(t, "kubectl get service lb -o jsonpath={.status.loadBalancer.ingress[0].ip} | grep -x "+renewed)
	routes(t, renewed)
	expect(t, box.Sh(t, "kubectl get endpointslice kubernetes -o jsonpath={.endpoints[*].addresses[*]}"), "10.42.0.1")
}

func TestNames(t *testing.T) {
	if !alone(t) {
		return
	}
	// This is the box's own name server.
	upstream := &dns.Server{Addr: "127.0.0.1:53", Net: "udp", Handler: dns.HandlerFunc(func(w dns.ResponseWriter, request *dns.Msg) {
		reply := new(dns.Msg).SetReply(request)
		if q := request.Question[0]; q.Name == "registry.example." && q.Qtype == dns.TypeA {
			reply.Answer = append(reply.Answer, h.Must(dns.NewRR("registry.example. A 192.0.2.9")))
		}
		_ = w.WriteMsg(reply)
	})}
	go func() { _ = upstream.ListenAndServe() }()

	s := box.Start(t, "--cluster-domain=edge.test", "--service-cidr=172.30.0.0/24", "--cluster-cidr=172.31.0.0/24")
	s.Apply(t, pod("db", "sleep 1000", "hostname: first, subdomain: db", "")+
		pod("host", "sleep 1000", "hostNetwork: true, dnsPolicy: ClusterFirstWithHostNet", "")+
		service("db", "clusterIP: None, selector: {app: db}, ports: [{name: sql, port: 5432}]")+
		service("alias", "type: ExternalName, externalName: registry.example"))
	awaitPods(t, "db", "host")
	db := box.Sh(t, "kubectl get pod db -o jsonpath={.status.podIP}")
	for _, from := range []string{"db", "host"} {
		for question, want := range map[string]string{
			"-type=a first.db.default.svc.edge.test":       db,
			"-type=srv _sql._tcp.db.default.svc.edge.test": "5432 first.db.default.svc.edge.test",
			"172.30.0.1":                          "kubernetes.default.svc.edge.test",
			"-type=a alias.default.svc.edge.test": "192.0.2.9",
			"-type=a registry.example":            "192.0.2.9",
		} {
			box.Await(t, "kubectl exec "+from+" -- nslookup "+question+" | grep -F '"+want+"'")
		}
	}
	reply, _, err := (&dns.Client{Net: "tcp"}).Exchange(new(dns.Msg).SetQuestion("db.default.svc.edge.test.", dns.TypeA), "172.30.0.10:53")
	if err != nil || len(reply.Answer) != 1 || !reply.Answer[0].(*dns.A).A.Equal(netip.MustParseAddr(db).AsSlice()) {
		t.Errorf("over TCP: %v, %v", reply, err)
	}
}
