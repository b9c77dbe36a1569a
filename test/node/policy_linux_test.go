package node

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/containernetworking/plugins/pkg/ns"
	"github.com/vishvananda/netlink"

	nodehost "github.com/lite/lite/pkg/node/host"
	"github.com/lite/lite/pkg/wellknown"
	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/node/box"
)

func policy(name, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: %s}, spec: {%s}}\n", name, spec)
}

const (
	denyAll    = "podSelector: {}, policyTypes: [Ingress, Egress]"
	kubeSystem = "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}"
)

// fails turns a script that connects into one that succeeds only if that times out or is refused.
func fails(script string) string {
	return "{ " + script + "; } 2>&1 | grep -E 'timed out|refused|no servers could be reached'"
}

// awaitAll waits for scripts side by side, as those that expect silence take their time.
func awaitAll(t *testing.T, scripts ...string) {
	t.Helper()
	var all sync.WaitGroup
	for _, script := range scripts {
		all.Go(func() { t.Run("", func(t *testing.T) { box.Await(t, script) }) })
	}
	if all.Wait(); t.Failed() {
		t.FailNow()
	}
}

// inPod runs one of the host's programs in a pod's network, which needs neither lite nor a capability of the pod's.
func inPod(host *box.Host, pod, script string) string {
	return host.On(fmt.Sprintf("exec nsenter --net --target $(for p in $(pidof httpd); do nsenter -u -t $p hostname | grep -qx %s && echo $p; "+
		"done | head -1) sh -ec %q", pod, script))
}

// connections counts those that a server's host tracks from one address to another.
func connections(t *testing.T, server *h.Server, from, to string) (count int) {
	t.Helper()
	h.Eventually(t, "the tracked connections", func() error {
		return ns.WithNetNSPath(fmt.Sprintf("/proc/%d/ns/net", server.Cmd.Process.Pid), func(ns.NetNS) error {
			flows, err := netlink.ConntrackTableList(netlink.ConntrackTable, netlink.FAMILY_V4)
			count = len(slices.DeleteFunc(flows, func(f *netlink.ConntrackFlow) bool {
				return f.Forward.SrcIP.String() != from || f.Forward.DstIP.String() != to
			}))
			return err
		})
	})
	return count
}

func TestNetworkPolicy(t *testing.T) {
	hosts := site(t, "server", "agent")
	if hosts == nil {
		return
	}
	h.Require(t, "socat")
	server, agent := hosts[0], hosts[1]
	h.BuildWasm(t, "test/node/testdata/guest", filepath.Join(server.Data, "images", "guest.wasm"))
	first := server.Start(t, "server", "--node=local", outward)
	agent.Start(t, "agent", urlOf(server), "--token="+box.Sh(t, server.On("lite token create")))
	box.Await(t, server.On("kubectl label node agent lite.internal/ingress=true"))
	const probed = "ports: [{name: http, containerPort: 80}], readinessProbe: {httpGet: {port: 80}, periodSeconds: 1}"
	applyOn(t, server, pod("web", serve, on(server), probed)+pod("friend", serve, on(server), "")+pod("stranger", serve, on(server), "")+
		pod("former", serve, on(server), "")+pod("far", serve, on(agent), probed)+module("module", "", on(server), port80)+
		service("web", "type: NodePort, selector: {app: web}, ports: [{port: 80, nodePort: 30080}]"))
	box.Await(t, server.On(ready+"pod --all"))
	ip := map[string]string{"service": box.Sh(t, server.On("kubectl get service web -o jsonpath={.spec.clusterIP}"))}
	for _, name := range []string{"web", "friend", "stranger", "former", "far", "module"} {
		ip[name] = box.Sh(t, server.On("kubectl get pod "+name+" -o jsonpath={.status.podIP}"))
	}
	hostOf := func(pod string) *box.Host { return map[bool]*box.Host{false: server, true: agent}[pod == "far"] }
	const connect = "busybox nc -w 1 %s </dev/null"
	from := func(pod, target string) string { return inPod(hostOf(pod), pod, fmt.Sprintf(connect, target)) }
	to := func(pod, target string) string { return from(pod, ip[target]+" 80") }
	lookUp := func(pod string) string {
		return inPod(hostOf(pod), pod, "busybox nslookup -type=a -timeout=1 web.default.svc.cluster.local 10.43.0.10")
	}
	ingress := func(host *box.Host, target string) string { // SO_MARK is option 36
		return host.On(fmt.Sprintf("socat /dev/null TCP:%s:80,connect-timeout=1,setsockopt-listen=1:36:i%d", ip[target], wellknown.IngressMark))
	}
	nodePort := fmt.Sprintf(connect, server.Address+" 30080")
	awaitAll(t, to("stranger", "web"), to("stranger", "module"), to("far", "service"), lookUp("web"), nodePort, ingress(agent, "web"))
	box.Sh(t, server.On("! nft list tables | grep lite-policy"))

	t.Log("default-deny closes everything, and a new pod's first packet is too late")
	const early = "nc -w 1 " + box.Gateway + " 8000 </dev/null 2>&1; " + serve
	box.Sh(t, "busybox httpd -p 8000 -h /run/box")
	applyOn(t, server, policy("deny", denyAll)+pod("new", early, on(server), probed)+pod("new-far", early, on(agent), probed))
	box.Await(t, server.On(ready+"pod --all"))
	box.Await(t, server.On("kubectl logs new | grep 'timed out'; kubectl logs new-far | grep 'timed out'; lite status"))
	awaitAll(t, fails(to("friend", "web")), fails(to("far", "web")), fails(lookUp("web")), fails(lookUp("far")), fails(nodePort),
		fails(from("web", server.Address+" 6443")), to("web", "service"),
		ingress(server, "web")+" 2>&1 | grep refused", ingress(agent, "web")+" 2>&1 | grep refused")

	t.Log("what is allowed passes, and nothing else")
	box.Sh(t, server.On("kubectl label pod former app=friend --overwrite"))
	applyOn(t, server, policy("out", "podSelector: {}, policyTypes: [Egress], egress: [{to: [{podSelector: {}}]}, "+
		"{to: [{"+kubeSystem+", podSelector: {matchLabels: {k8s-app: kube-dns}}}], ports: [{port: 53, protocol: UDP}]}]")+
		policy("in", "podSelector: {matchExpressions: [{key: app, operator: In, values: [web, far]}]}, ingress: [{ports: [{port: http}], from: ["+
			"{podSelector: {matchExpressions: [{key: app, operator: In, values: [friend, far]}]}}, "+
			"{ipBlock: {cidr: 198.51.100.0/24, except: [198.51.100.8/29]}}, "+
			"{"+kubeSystem+", podSelector: {matchLabels: {app.kubernetes.io/name: lite-ingress}}}]}]"))
	awaitAll(t, to("friend", "web"), to("friend", "service"), to("friend", "far"), to("far", "service"), lookUp("web"), lookUp("far"),
		nodePort, ingress(server, "web"), ingress(agent, "web"), ingress(server, "far"))
	closed := []string{
		fails(to("stranger", "web")), fails(to("stranger", "service")), fails(to("stranger", "far")), fails(to("friend", "module")),
		fails(from("friend", box.Gateway+" 8000")), fails(ingress(agent, "friend")), fails(agent.On(fmt.Sprintf(connect, ip["web"]+" 80"))),
	}
	awaitAll(t, closed...)

	t.Log("a change of labels also cuts a connection that is open")
	box.Sh(t, inPod(server, "web", "nft add table seen; nft add chain seen in '{type filter hook input priority 0;}'; "+
		"nft add rule seen in ip saddr "+ip["friend"]+" tcp flags psh counter"))
	box.Sh(t, inPod(server, "friend", "exec >/dev/null 2>&1; { echo GET / HTTP/1.0; while sleep 0.1; do echo X: y; done; } | busybox nc "+ip["web"]+" 80 &"))
	seen := inPod(server, "web", "nft list table seen | grep -o 'packets [1-9][0-9]*'")
	box.Await(t, seen)
	box.Sh(t, server.On("kubectl label pod friend app=former --overwrite"))
	box.Await(t, fails(to("friend", "web")))
	before := box.Sh(t, seen)
	box.Sh(t, fails(to("friend", "web")))
	expect(t, box.Sh(t, seen), before)
	box.Sh(t, server.On("kubectl label pod friend app=friend --overwrite"))
	box.Await(t, to("friend", "web"))

	t.Log("a pod gets neither around the host, nor through with another's address")
	box.Sh(t, inPod(server, "web", "nft add table count; nft add chain count in '{type filter hook input priority 0;}'; "+
		"nft add rule count in ip saddr != 10.42.0.1 tcp flags syn counter"))
	box.Sh(t, inPod(server, "stranger", "ip route add "+ip["web"]+" dev eth0"))
	box.Sh(t, fails(to("stranger", "web")))
	box.Sh(t, inPod(server, "stranger", "ip route delete "+ip["web"]+"; ip address add "+ip["friend"]+" dev eth0"))
	box.Sh(t, fails(inPod(server, "stranger", "socat /dev/null TCP:"+ip["web"]+":80,connect-timeout=1,bind="+ip["friend"])))
	box.Sh(t, inPod(server, "web", "nft list table count"), "packets 0 ")
	box.Sh(t, inPod(server, "stranger", "ip address delete "+ip["friend"]+"/32 dev eth0"))

	t.Log("a pod that gets another's address has neither its rights nor its connections")
	box.Await(t, to("former", "web"))
	if connections(t, first, ip["former"], ip["web"]) == 0 {
		t.Fatal("the host tracks no connection for the next pod to inherit")
	}
	box.Sh(t, server.On("kubectl delete pod former"))
	addresses := filepath.Join(nodehost.NetworkDir, "addresses")
	box.Await(t, server.On("test ! -e "+addresses+"/"+ip["former"]))
	box.Sh(t, server.On(fmt.Sprintf("printf %s >%s/last_reserved_ip.0", netip.MustParseAddr(ip["former"]).Prev(), addresses)))
	applyOn(t, server, pod("heir", "nc -w 1 "+ip["web"]+" 80 </dev/null 2>&1; echo tried; "+serve, on(server), ""))
	box.Await(t, server.On("kubectl logs heir | grep tried"))
	box.Sh(t, server.On("kubectl logs heir"), "timed out")
	expect(t, box.Await(t, server.On("kubectl get pod heir -o jsonpath={.status.podIP} | grep .")), ip["former"])
	if count := connections(t, first, ip["former"], ip["web"]); count > 0 {
		t.Errorf("the new pod has inherited %d connections", count)
	}

	t.Log("a firewall that loads its saved copy of the ruleset does not bring old rules back")
	box.Sh(t, server.On("(echo delete table ip lite-policy; nft --stateless list table ip lite-policy) >/run/saved; "+
		"kubectl label pod friend app=former --overwrite"))
	box.Await(t, fails(to("friend", "web")))
	box.Sh(t, server.On("nft -f /run/saved"))
	box.Await(t, fails(to("friend", "web")))
	box.Sh(t, server.On("kubectl label pod friend app=friend --overwrite"))
	box.Await(t, to("friend", "web"))

	t.Log("the rules come back after a flush, also with no server, and hold while lite is stopped")
	box.Sh(t, server.On("nft flush ruleset"))
	box.Await(t, server.On("nft list chain ip lite-policy to-pod && nft list chain ip kube-proxy services | grep vmap"))
	server.Kill(t)
	box.Sh(t, agent.On("nft flush table ip lite-policy"))
	awaitAll(t, append(closed, to("friend", "web"), to("friend", "far"))...)
	if count := strings.Count(first.Log(), "enforcing NetworkPolicy"); count != 1 {
		t.Errorf("the log tells %d times that policies are enforced", count)
	}

	t.Log("turned off, it leaves no rule, and says so")
	server.Start(t, "server", "--node=local", outward, "--disable-network-policy")
	box.Await(t, to("stranger", "web"))
	box.Sh(t, server.On("! nft list tables | grep lite-policy"))
	box.Await(t, server.On("lite status | grep 'ignores 3 NetworkPolicy objects'"))
}
