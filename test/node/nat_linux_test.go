package node

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/containernetworking/plugins/pkg/ns"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/node/box"
)

// behindRouter moves hosts to 192.168.1.20 and up, behind a masquerading router whose own address ends in number. It picks
// ports at random, so nothing gets in unasked. It returns the prefix of commands that run there.
func behindRouter(t *testing.T, number int, hosts ...*box.Host) string {
	t.Helper()
	name := fmt.Sprint("router", number)
	in := "ip netns exec " + name + " "
	box.Sh(t, fmt.Sprintf(`ip netns add %s; ip link add %[1]s up master lan type veth peer name wan netns %[1]s
		%[2]s sh -ec 'ip address add 198.51.100.%[3]d/24 dev wan; ip link set wan up; ip route add default via %[4]s
		ip link add home up type bridge; ip address add 192.168.1.1/24 dev home; echo 1 >/proc/sys/net/ipv4/ip_forward
		nft "add table nat; add chain nat out {type nat hook postrouting priority srcnat;}; add rule nat out oifname wan masquerade fully-random"
		nft "add chain nat seen {type filter hook prerouting priority raw;}; add rule nat seen ip daddr 10.42.0.0/16 counter"'`,
		name, in, number, box.Gateway))
	for i, host := range hosts {
		box.Sh(t, fmt.Sprintf("ip link set %s netns %s; %s ip link set %[1]s up master home", host.Name, name, in))
		host.Address = fmt.Sprint("192.168.1.", 20+i)
		box.Sh(t, host.On("ip address flush eth0; ip address add "+host.Address+"/24 dev eth0; ip route add default via 192.168.1.1"))
	}
	return in
}

// bulky adds a file of many packets to what serve has.
const bulky = "head -c 3000000 /dev/zero >/tmp/bulk; echo started; " + serve

func TestAgentsBehindNAT(t *testing.T) {
	hosts := site(t, "server", "north", "south")
	if hosts == nil {
		return
	}
	server, north, south := hosts[0], hosts[1], hosts[2]
	router := behindRouter(t, 101, north)
	behindRouter(t, 102, south) // at the same private address
	box.Sh(t, north.On("ip link set eth0 mtu 1400"))
	server.Start(t, "server", "--node=local", outward)
	box.Sh(t, server.On("! ip link show lite-wg"))
	token := "--token=" + box.Sh(t, server.On("lite token create"))
	north.Start(t, "agent", urlOf(server), token)
	south.Start(t, "agent", urlOf(server), token)
	var objects strings.Builder
	for _, host := range hosts {
		objects.WriteString(pod(host.Name, bulky, on(host), "") + service(host.Name, "selector: {app: "+host.Name+"}, ports: [{port: 80}]"))
	}
	applyOn(t, server, objects.String()+service("port", "type: NodePort, selector: {app: north}, ports: [{port: 80, nodePort: 30080}]"))
	box.Await(t, server.On(ready+"pod --all"))

	t.Log("the server reaches each agent over the agent's own connection")
	for _, name := range []string{"north", "south"} {
		expect(t, box.Await(t, server.On("kubectl exec "+name+" -- hostname")), name)
		expect(t, box.Await(t, server.On("kubectl logs "+name+" | grep .")), "started")
		expect(t, box.Await(t, server.On("kubectl get --raw /api/v1/namespaces/default/services/"+name+"/proxy/")), name)
		box.Await(t, server.On("kubectl top node "+name))
	}
	box.Sh(t, server.On("kubectl port-forward south 8080:80 >/dev/null 2>&1 &"))
	expect(t, box.Await(t, server.On(get+"127.0.0.1:8080/bulk | wc -c | grep -x 3000000")), "3000000")

	t.Log("pods keep their addresses across WireGuard, whose MTU fits the link")
	fetch := func(from, url string) string { return server.On("kubectl exec " + from + " -- " + get + url) }
	expect(t, box.Await(t, fetch("north", "server/cgi-bin/peer")), box.Sh(t, server.On("kubectl get pod north -o jsonpath={.status.podIP}")))
	awaitAll(t, fetch("server", "north/bulk | wc -c | grep -x 3000000"), fetch("north", "server/bulk | wc -c | grep -x 3000000"),
		fetch("south", "server"), get+server.Address+":30080/bulk | wc -c | grep -x 3000000",
		server.On("kubectl exec north -- nc -w 3 kubernetes.default 443 </dev/null"))
	box.Sh(t, north.On("ip link show lite-wg"), "mtu 1320")

	t.Log("status names the pair that has no path, and no other")
	const pair = "pods on north cannot reach those on south, as WireGuard"
	box.Await(t, north.On("lite status | grep '"+pair+"'"))
	box.Await(t, server.On("lite status | grep '"+pair+"'"))
	box.Await(t, server.On("lite status >/run/status; ! grep -E 'pods on server|those on server|no tunnel' /run/status"))

	t.Log("nothing leaves unencrypted while lite is stopped, and everything comes back")
	target := box.Sh(t, server.On("kubectl get pod server -o jsonpath={.status.podIP}"))
	north.Kill(t)
	box.Try(t, inPod(north, "north", get+target))
	box.Sh(t, router+"nft list chain nat seen", "packets 0 ")
	north.Start(t, "agent", urlOf(server))
	expect(t, box.Await(t, fetch("north", "server")), "server")
	server.Kill(t)
	server.Start(t, "server", "--node=local", outward)
	expect(t, box.Await(t, fetch("server", "north")), "north")
	expect(t, box.Await(t, fetch("south", "server")), "server")

	t.Log("a deleted Node loses its key, and with the last the link goes")
	box.Sh(t, server.On("kubectl delete node south"))
	// The agent may or may not hear of that before it is shut out, so the packets are dropped at either end.
	box.Await(t, inPod(south, "south", "! busybox nc -w 1 "+target+" 80 </dev/null"))
	box.Await(t, north.On("lite status >/run/status; ! grep south /run/status"))
	expect(t, box.Await(t, fetch("north", "server")), "server")
	box.Sh(t, server.On("kubectl delete node north"))
	box.Await(t, server.On("! ip link show lite-wg && ! kubectl get node server -o yaml | grep wireguard"))
}

func TestAServerWithNoNodeReachesPodsBehindNAT(t *testing.T) {
	hosts := site(t, "server", "one", "two")
	if hosts == nil {
		return
	}
	server, one, two := hosts[0], hosts[1], hosts[2]
	behindRouter(t, 101, one, two)
	server.Start(t, "server", outward, "--encrypt-pod-traffic")
	token := "--token=" + box.Sh(t, server.On("lite token create"))
	one.Start(t, "agent", urlOf(server), token)
	two.Start(t, "agent", urlOf(server), token)
	applyOn(t, server, pod("hook", serve, on(one), "")+pod("client", serve, on(two), "")+
		service("hook", "selector: {app: hook}, ports: [{name: https, port: 443}, {name: http, port: 80}]"))
	box.Await(t, server.On(ready+"pod --all"))

	t.Log("told to, nodes encrypt on a shared link too")
	box.Sh(t, one.On("nft 'add table seen; add chain seen in {type filter hook prerouting priority -500;}; "+
		"add rule seen in iifname eth0 ip daddr 10.42.0.0/16 counter'"))
	expect(t, box.Await(t, server.On("kubectl exec client -- "+get+"hook")), "hook")
	box.Sh(t, one.On("nft list table seen"), "packets 0 ")

	t.Log("an aggregated API and a webhook answer from a pod")
	backend := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		var review admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) != nil {
			_ = json.NewEncoder(w).Encode(metav1.APIResourceList{GroupVersion: "far.example.com/v1"})
			return
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Result: &metav1.Status{Message: "heard in the pod"}}
		_ = json.NewEncoder(w).Encode(review)
	}))
	process := box.Sh(t, "for p in $(pidof httpd); do nsenter -u -t $p hostname | grep -qx hook && echo $p; done | head -1")
	if err := ns.WithNetNSPath("/proc/"+process+"/ns/net", func(ns.NetNS) (err error) {
		backend.Listener, err = net.Listen("tcp", ":443")
		return err
	}); err != nil {
		t.Fatal(err)
	}
	cert, key, err := certutil.GenerateSelfSignedCertKey("hook.default.svc", nil, nil)
	backend.TLS = &tls.Config{Certificates: []tls.Certificate{h.Must(tls.X509KeyPair(h.Must(cert, err), key))}}
	backend.StartTLS()
	defer backend.Close()
	reach := "service: {namespace: default, name: hook}, caBundle: " + base64.StdEncoding.EncodeToString(cert)
	applyOn(t, server, `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.far.example.com},
  spec: {group: far.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, `+reach+`}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: hook}, webhooks: [{
  name: hook.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {`+reach+`},
  rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [secrets]}]}]}`)
	box.Await(t, server.On("kubectl get --raw /apis/far.example.com/v1 | grep far.example.com/v1"))
	box.Await(t, server.On("kubectl create secret generic probe --dry-run=server 2>&1 | grep 'heard in the pod'"))
	box.Await(t, server.On("lite status >/run/status; ! grep -E 'cannot reach|no tunnel' /run/status"))
}
