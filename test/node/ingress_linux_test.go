package node

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"k8s.io/client-go/util/cert"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/node/box"
)

func ingressTo(service, spec string) string {
	return fmt.Sprintf(`---
{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: %s}, spec: {tls: [{hosts: [shop.test], secretName: shop}],
  rules: [{host: shop.test, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: %[1]s, port: {number: 80}}}}]}}], %s}}
`, service, spec)
}

// newShopKey returns the YAML of a Secret, and a function that asks for the shop at an address and trusts only that key.
func newShopKey(t *testing.T) (secret string, ask func(address string) error) {
	certificate, key, err := cert.GenerateSelfSignedCertKey("shop.test", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	secret = fmt.Sprintf("---\n{apiVersion: v1, kind: Secret, metadata: {name: shop}, type: kubernetes.io/tls, stringData: {tls.crt: %q, tls.key: %q}}\n",
		certificate, key)
	return secret, func(address string) error {
		client := http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{
			TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true, DisableKeepAlives: true,
			DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial("tcp", address+":443") },
		}}
		response, err := client.Get("https://shop.test/")
		if err != nil {
			return err
		}
		defer func() { _ = response.Body.Close() }()
		if body, _ := io.ReadAll(response.Body); string(body) != "web\n" || response.ProtoMajor != 2 {
			return fmt.Errorf("got %s %s: %s", response.Proto, response.Status, body)
		}
		return nil
	}
}

const (
	getShop        = get + "--header 'Host: shop.test' "
	ingressAddress = "kubectl get ingress web -o jsonpath={.status.loadBalancer.ingress[*].ip}"
)

func TestAnIngressOnADeviceWithTwoLinks(t *testing.T) {
	if !alone(t) {
		return
	}
	const modem, operator = "203.0.113.2", "ip netns exec operator "
	box.Sh(t, plugIn+"; ip route delete default")
	s := box.Start(t)
	closed := func(from, address string) {
		t.Helper()
		box.Await(t, "! "+from+"busybox nc -w 1 "+address+" </dev/null")
	}
	secret, ask := newShopKey(t)
	s.Apply(t, pod("web", serve, "", "")+service("web", "selector: {app: web}, ports: [{port: 80}]")+secret+
		service("open", "type: LoadBalancer, selector: {app: web}, ports: [{port: 8080, targetPort: 80}]")+
		service("staff", "type: LoadBalancer, selector: {app: web}, loadBalancerSourceRanges: ["+neighbour+"/32], "+
			"ports: [{port: 8081, targetPort: 80, nodePort: 30081}]"))
	closed("", device+" 80")
	s.Apply(t, ingressTo("web", "ingressClassName: traefik"))
	h.Eventually(t, "HTTPS", func() error { return ask(device) })
	box.Await(t, ingressAddress+" | grep -x "+device)

	t.Log("a new key is served at once")
	secret, ask = newShopKey(t)
	s.Apply(t, secret)
	h.Eventually(t, "the new key", func() error { return ask(device) })

	t.Log("a modem brings the default route, and both links are served")
	box.Sh(t, `ip netns add operator; ip link add wwan0 type veth peer name eth0 netns operator; ip address add `+modem+`/24 dev wwan0
		ip link set wwan0 up; ip -n operator address add 203.0.113.1/24 dev eth0; ip -n operator link set eth0 up
		ip route add default via 203.0.113.1`)
	for _, script := range []string{
		operator + get + modem + ":8080", operator + getShop + modem, outside + get + device + ":8080", outside + get + device + ":8081",
	} {
		expect(t, box.Await(t, script), "web")
	}
	closed(operator, modem+" 8081")
	closed(operator, modem+" 30081")

	t.Log("a Service does not get the Ingress's port, not even at a restart, and the node keeps its address")
	s.Apply(t, service("late", "type: LoadBalancer, selector: {app: none}, ports: [{port: 80}]"))
	const refused = `lite status | grep "port 80 belongs to lite's Ingress"`
	box.Await(t, refused)
	s.Stop(t)
	s = box.Start(t)
	expect(t, box.Await(t, outside+getShop+device), "web")
	box.Await(t, refused)
	expect(t, box.Sh(t, "kubectl get node box -o jsonpath={.status.addresses[0].address}"), device)
	expect(t, box.Await(t, "kubectl exec web -- wget -qO- box:8080"), "web")

	t.Log("interfaces keeps everything off the modem")
	s.Stop(t)
	s = box.Start(t, "--interfaces=eth*")
	expect(t, box.Await(t, outside+getShop+device), "web")
	closed(operator, modem+" 80")
	closed(operator, modem+" 8080")

	t.Log("the class gets a controller of its own, which gets the port")
	s.Apply(t, "{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: traefik}, spec: {controller: traefik.io/ingress-controller}}")
	box.Await(t, `test -z "$(`+ingressAddress+`)"`)
	box.Await(t, "kubectl get service late -o jsonpath={.status.loadBalancer.ingress[0].ip} | grep -x "+device)
	closed("", device+" 443")
}

func TestAnAgentServesTheIngressOnlyWhenItIsTrusted(t *testing.T) {
	hosts := site(t, "server", "agent")
	if hosts == nil {
		return
	}
	server, agent := hosts[0], hosts[1]
	server.Start(t, "server", outward)
	token := "--token=" + box.Sh(t, server.On("lite token create"))
	box.Try(t, agent.On("timeout 60 lite agent "+urlOf(server)+" "+token+" --kubelet-arg=node-labels=lite.internal/ingress=true")).
		Expect(t, 2, "only a server may set lite.internal/ingress")
	agent.Start(t, "agent", urlOf(server), token)
	secret, ask := newShopKey(t)
	applyOn(t, server, pod("web", serve, "", "")+service("web", "selector: {app: web}, ports: [{port: 80}]")+secret+ingressTo("web", "")+
		"---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: kube-dns, namespace: kube-system}, data: {hosts: "+agent.Address+" shop.test}}")
	box.Await(t, server.On("lite status | grep 'kubectl label node agent lite.internal/ingress=true'"))
	box.Sh(t, server.On("kubectl label node agent lite.internal/ingress=true"))
	h.Eventually(t, "HTTPS", func() error { return ask(agent.Address) })
	box.Await(t, server.On(ingressAddress)+" | grep -x "+agent.Address)
	expect(t, box.Await(t, server.On("kubectl exec web -- wget -qO- shop.test")), "web")

	box.Sh(t, server.On("kubectl label node agent lite.internal/ingress-"))
	box.Await(t, "! busybox nc -w 1 "+agent.Address+" 443 </dev/null")
}
