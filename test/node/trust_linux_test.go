package node

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/lite/lite/pkg/join"
	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/node/box"
)

// applicant speaks the agents' protocol from the server's loopback, as a request that has come through a proxy does.
type applicant struct {
	server *h.Server
	key    *ecdsa.PrivateKey
}

func newApplicant(s *h.Server) applicant {
	return applicant{s, h.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}
}

// ask returns a client that acts as the node, or the server's refusal.
func (a applicant) ask(t *testing.T, as kubernetes.Interface, path string, asked join.Request) (kubernetes.Interface, string) {
	asked.CSR = h.Must(x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, a.key))
	answer, err := as.Discovery().RESTClient().Post().AbsPath(path).Body(h.Must(json.Marshal(asked))).DoRaw(t.Context())
	var grant join.Grant
	if err != nil || json.Unmarshal(answer, &grant) != nil {
		return nil, fmt.Sprint(string(answer), err)
	}
	config := rest.AnonymousClientConfig(a.server.REST)
	config.CertData, config.KeyData = grant.Client, h.Must(keyutil.MarshalPrivateKeyToPEM(a.key))
	return kubernetes.NewForConfigOrDie(config), "granted"
}

func (a applicant) join(t *testing.T, token kubernetes.Interface, name, address, want string) (node kubernetes.Interface) {
	t.Helper()
	node, got := a.ask(t, token, join.JoinPath, join.Request{Name: name, Address: netip.MustParseAddr(address)})
	if !strings.Contains(got, want) {
		t.Errorf("joining as %s at %s: got %q, want %q", name, address, got, want)
	}
	if node != nil {
		h.Eventually(t, name+" to be known", func() error {
			_, err := node.CoreV1().Nodes().Get(t.Context(), name, metav1.GetOptions{})
			return err
		})
	}
	return node
}

func newToken(t *testing.T, s *h.Server) kubernetes.Interface {
	token := h.Must(join.ParseToken(box.Sh(t, "lite token create")))
	client := kubernetes.NewForConfigOrDie(s.WithToken(token.Bearer()))
	h.Eventually(t, "the token to be known", func() error {
		_, err := client.Discovery().ServerGroups()
		return err
	})
	return client
}

// bareServer takes agents, and has no node.
func bareServer(t *testing.T) *h.Server {
	if !alone(t) {
		return nil
	}
	box.Sh(t, plugIn)
	return h.StartIn(t, box.Data, outward)
}

func TestADeletedNodeStaysOut(t *testing.T) {
	s := bareServer(t)
	if s == nil {
		return
	}
	used, unused, stolen := newToken(t, s), newToken(t, s), newApplicant(s)
	node := stolen.join(t, used, "field", "198.51.100.20", "granted")
	watch := h.Must(node.CoreV1().Services("").Watch(t.Context(), metav1.ListOptions{}))
	box.Sh(t, "kubectl delete node field")
	for _, token := range []kubernetes.Interface{used, unused} {
		stolen.join(t, token, "renamed", "198.51.100.21", "deleted after the token was made")
		newApplicant(s).join(t, token, "field", "198.51.100.22", "deleted after the token was made")
	}
	h.Eventually(t, "its watch to end", func() error {
		select {
		case _, open := <-watch.ResultChan():
			if !open {
				return nil
			}
		default:
		}
		return os.ErrExist
	})
	newApplicant(s).join(t, used, "other", "198.51.100.23", "granted")
	newApplicant(s).join(t, newToken(t, s), "field", "198.51.100.24", "granted")
}

func TestARestoreKeepsRevocations(t *testing.T) {
	s := bareServer(t)
	if s == nil {
		return
	}
	token, stolen, dir := newToken(t, s), newApplicant(s), t.TempDir()
	stolen.join(t, token, "stolen", "198.51.100.20", "granted")
	newApplicant(s).join(t, token, "sound", "198.51.100.21", "granted")
	const administrators = "kubectl get clusterrolebindings -l lite.internal/kubeconfig -o jsonpath={..metadata.name}"
	revoked := box.Sh(t, "lite kubeconfig -o "+dir+"/revoked; "+administrators)
	box.Sh(t, "cd "+dir+"; lite kubeconfig -o kept; lite backup create -o backup.tar.gz")
	box.Sh(t, "kubectl delete node/stolen clusterrolebinding/"+revoked)
	kept := box.Sh(t, administrators)
	restore := func(phrases ...string) {
		box.Sh(t, "lite restore "+dir+"/backup.tar.gz", phrases...)
		s = h.StartIn(t, box.Data, outward)
	}

	s.Kill()
	restore("left out of the restore", "agent stolen", "administrator "+revoked)
	expect(t, box.Sh(t, "kubectl get nodes -o name"), "node/sound")
	expect(t, box.Sh(t, administrators), kept)
	expect(t, box.Sh(t, "kubectl -n kube-system get secrets --field-selector type=bootstrap.kubernetes.io/token -o name"), "")

	t.Log("with no database to go by, it says who is back")
	s.Kill()
	box.Sh(t, "rm -r "+box.Data.DB())
	restore("get their access back", "agent stolen", "administrator "+revoked, "token ")
	expect(t, box.Sh(t, "kubectl get nodes -o name"), "node/sound\nnode/stolen")
	box.Sh(t, "lite backup create")
	s.Kill()
	box.Sh(t, "rm -r "+box.Data.DB())
	h.Eventually(t, "the notice", h.Launch(t, box.Data, h.Command(t, "server", outward, "--auto-restore")).LogHas("agent stolen"))
}

func TestAnAgentErasesItsToken(t *testing.T) {
	hosts := site(t, "server", "agent")
	if hosts == nil {
		return
	}
	server, agent := hosts[0], hosts[1]
	server.Start(t, "server", outward)
	dir := t.TempDir()
	settings := h.WriteFile(t, filepath.Join(dir, "config.yaml"),
		"# mine\ntoken: "+box.Sh(t, server.On("lite token create"))+"\nnode-name: field\n")
	agent.Start(t, "agent", urlOf(server), "--config="+settings)
	expect(t, box.Sh(t, "cat "+settings), "# mine\ntoken: \nnode-name: field")
	for _, content := range []string{"server: https://server.test", "token-file: token"} {
		partial := " --config=" + h.WriteFile(t, filepath.Join(dir, "partial.yaml"), content)
		box.Await(t, agent.On("lite status"+partial+" && lite images list"+partial))
	}
	box.Sh(t, server.On("kubectl delete node field"))
	box.Await(t, agent.On("lite status | grep 'no longer accept'"))

	t.Log("a new token brings it back")
	agent.Kill(t)
	file := h.WriteFile(t, filepath.Join(dir, "token"), box.Sh(t, server.On("lite token create")))
	agent.Start(t, "agent", urlOf(server), "--config="+settings, "--token-file="+file)
	box.Await(t, server.On(ready+"node field"))
	expect(t, box.Sh(t, "cat "+file), "")
}

func TestAnAgentJoinsAgainAfterNewKeys(t *testing.T) {
	hosts := site(t, "server", "agent", "other")
	if hosts == nil {
		return
	}
	server, agent, other := hosts[0], hosts[1], hosts[2]
	restart := func(at, tokenOf *box.Host) (file string) {
		agent.Kill(t)
		file = h.WriteFile(t, filepath.Join(t.TempDir(), "token"), box.Sh(t, tokenOf.On("lite token create")))
		agent.Start(t, "agent", urlOf(at), "--token-file="+file)
		return file
	}
	server.Start(t, "server", outward)
	agent.Start(t, "agent", urlOf(server), "--token="+box.Sh(t, server.On("lite token create")))
	applyOn(t, server, pod("a", "sleep 1000", "volumes: [{name: data, persistentVolumeClaim: {claimName: a}}]",
		"volumeMounts: [{name: data, mountPath: /tmp}]")+
		"---\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: a}, spec: {accessModes: [ReadWriteOnce], resources: "+
		"{requests: {storage: 1Mi}}}}")
	box.Await(t, server.On("kubectl exec a -- touch /tmp/kept"))
	identity := server.On("kubectl get node agent -o jsonpath='{.metadata.uid} {.metadata.labels}'")
	before := box.Sh(t, identity)

	t.Log("another cluster's token neither moves nor stops it")
	other.Start(t, "server", outward)
	box.Sh(t, "test -s "+restart(server, other))
	box.Await(t, agent.On("lite status | grep 'token is another cluster'"))
	server.Kill(t)
	restart(other, other)
	box.Await(t, agent.On("lite status | grep 'to join as a new node'"))
	expect(t, box.Sh(t, other.On("kubectl get nodes -o name")), "")

	t.Log("its own cluster's does, with new keys")
	box.Sh(t, "cd "+server.Data+"/pki; rm *.crt *.key *.pem")
	server.Start(t, "server", outward)
	agent.Kill(t)
	agent.Start(t, "agent", urlOf(server))
	box.Await(t, agent.On("lite status | grep 'keys were replaced'"))
	file := restart(server, server)
	box.Await(t, server.On("kubectl exec a -- ls /tmp/kept"))
	box.Await(t, agent.On("lite status && lite volumes list | grep pvc-"))
	expect(t, box.Sh(t, identity)+box.Sh(t, "cat "+file), before)
}

func TestAnAgentsCertificateNamesNoOtherMachine(t *testing.T) {
	s := bareServer(t)
	if s == nil {
		return
	}
	token, second := newToken(t, s), newApplicant(s)
	newApplicant(s).join(t, token, "first", "198.51.100.20", "granted")
	node := second.join(t, token, "second", "198.51.100.21", "granted")
	for address, want := range map[string]string{
		device: "a server's address", "10.43.0.1": "cannot be", "198.51.100.20": "the node first",
	} {
		newApplicant(s).join(t, token, "at-"+address, address, want)
		if _, got := second.ask(t, node, join.RenewPath,
			join.Request{Name: "second", Address: netip.MustParseAddr(address)}); !strings.Contains(got, want) {
			t.Errorf("renewing for %s: got %q, want %q", address, got, want)
		}
	}
}

// A stopped server's address looks free, and any free one may become a server's.
func TestNoClientTakesAnAgentForAServer(t *testing.T) {
	s := bareServer(t)
	if s == nil {
		return
	}
	asked := join.Request{Name: "field", Address: netip.MustParseAddr("198.51.100.13")}
	asked.CSR = h.Must(x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, newApplicant(s).key))
	var grant join.Grant
	request := newToken(t, s).Discovery().RESTClient().Post().AbsPath(join.JoinPath).Body(h.Must(json.Marshal(asked)))
	if err := json.Unmarshal(h.Must(request.DoRaw(t.Context())), &grant); err != nil {
		t.Fatal(err)
	}
	serving := h.Must(certutil.ParseCertsPEM(grant.Serving))[0]
	// Without its address in the certificate, an agent asks again and again.
	if err := serving.VerifyHostname(asked.Address.String()); err != nil {
		t.Error(err)
	}
	for whom, script := range map[string]string{
		"a kubeconfig": "kubectl config view --raw -o jsonpath={..certificate-authority-data} | base64 -d",
		"a pod":        "kubectl get configmap kube-root-ca.crt -o jsonpath='{.data.ca\\.crt}'",
	} {
		roots := h.Must(certutil.NewPoolFromBytes([]byte(box.Await(t, script+" | grep ."))))
		if _, err := serving.Verify(x509.VerifyOptions{Roots: roots}); err == nil {
			t.Errorf("%s takes the agent for a server", whom)
		}
	}
}

func TestAnAddressIsFreedWithoutRevokingItsNode(t *testing.T) {
	s := bareServer(t)
	if s == nil {
		return
	}
	token, off, heir := newToken(t, s), newApplicant(s), newApplicant(s)
	offNode, heirNode := off.join(t, token, "off", "198.51.100.20", "granted"), heir.join(t, token, "heir", "198.51.100.21", "granted")
	moved := join.Request{Name: "heir", Address: netip.MustParseAddr("198.51.100.20")}
	_, refusal := heir.ask(t, heirNode, join.RenewPath, moved)
	remedy := regexp.MustCompile(`lite kubectl .*'`).FindString(refusal)
	if remedy == "" {
		t.Fatalf("no command in %q", refusal)
	}
	box.Sh(t, remedy)
	h.Eventually(t, "the address to be free", func() error {
		if node, refusal := heir.ask(t, heirNode, join.RenewPath, moved); node == nil {
			return errors.New(refusal)
		}
		return nil
	})
	_, got := off.ask(t, offNode, join.RenewPath, join.Request{Name: "off", Address: netip.MustParseAddr("198.51.100.22")})
	expect(t, got, "granted")
}

func TestAnAgentBesideAServerNeedsItsOwnAddress(t *testing.T) {
	if !alone(t) {
		return
	}
	box.Sh(t, plugIn+"; ip address add 198.51.100.3/24 dev eth0")
	s := h.StartIn(t, "/var/lib/server", "--bind-address="+device)
	agent := []string{"agent", "--server=" + s.REST.Host, "--token=" + strings.TrimSpace(s.Lite(t, "token", "create").Stdout)}
	h.Lite(t, agent...).Expect(t, 2, "is a server's address")
	h.Launch(t, box.Data, h.Command(t, append(agent, "--node-ip=198.51.100.3")...)).WaitReady(t)
	box.Await(t, "lite status && kubectl --data-dir /var/lib/server top node box")
}

func TestOnlyAServerWritesLitesMarks(t *testing.T) {
	s := bareServer(t)
	if s == nil {
		return
	}
	token := newToken(t, s)
	node := newApplicant(s).join(t, token, "field", "198.51.100.20", "granted").CoreV1()
	s.Apply(t, pod("a", "true", "nodeName: field", ""))
	patch := func(resource, name, subresource, metadata string) error {
		request := node.RESTClient().Patch(types.MergePatchType).Resource(resource).Name(name).NamespaceIfScoped("default",
			resource == "pods")
		if subresource != "" {
			request.SubResource(subresource)
		}
		return request.Param("dryRun", "All").Body([]byte(`{"metadata": {` + metadata + `}}`)).Do(t.Context()).Error()
	}
	if err := patch("nodes", "field", "", `"labels": {"mine": "x"}, "annotations": {"lite.internal/ports": "{}"}`); err != nil {
		t.Error(err)
	}
	for _, c := range [][4]string{
		{"nodes", "field", "", `"labels": {"lite.internal/local": "another"}`},
		{"nodes", "field", "status", `"labels": {"lite.internal/local": null}`},
		{"nodes", "field", "", `"labels": {"lite.internal/simulated": "true"}`},
		{"nodes", "field", "status", `"annotations": {"lite.internal/agent-key": null}`},
		{"nodes", "field", "", `"finalizers": ["example.com/stay"]`},
		{"pods", "a", "status", `"annotations": {"lite.internal/prune": "false"}`},
	} {
		if err := patch(c[0], c[1], c[2], c[3]); err == nil ||
			!strings.Contains(err.Error(), "only a server") && !strings.Contains(err.Error(), "may not change") {
			t.Errorf("%q: %v", c, err)
		}
	}
	asked := join.Request{
		Name: "marked", Address: netip.MustParseAddr("198.51.100.21"), Labels: map[string]string{"lite.internal/simulated": "true"},
	}
	if _, got := newApplicant(s).ask(t, token, join.JoinPath, asked); !strings.Contains(got, "only a server") {
		t.Errorf("joining with a mark: %s", got)
	}
}

func TestOnlyPeersReachPods(t *testing.T) {
	if !alone(t) {
		return
	}
	box.Sh(t, plugIn+`; ip netns add plant; ip link add eth1 type veth peer name eth0 netns plant
		ip address add 203.0.113.1/24 dev eth1; ip link set eth1 up; ip -n plant address add 203.0.113.2/24 dev eth0; ip -n plant link set eth0 up
		ip -n plant route add default via 203.0.113.1; ip -n outside route add default via `+device+`
		for file in /proc/sys/net/ipv4/conf/*/rp_filter; do echo 0 >$file; done`)
	s := box.Start(t, outward)
	s.Apply(t, pod("a", serve, "", ""))
	a := podIP(t, "a")
	newApplicant(s).join(t, newToken(t, s), "peer", neighbour, "granted")
	share := netip.MustParsePrefix(box.Await(t, "kubectl get node peer -o jsonpath={.spec.podCIDR} | grep ."))
	box.Await(t, "ip route | grep ^"+share.String())

	// These rules come after lite's, so they show what got through, whether or not it could be answered.
	box.Sh(t, `nft 'add table ip seen; add set ip seen sources { type ipv4_addr; flags dynamic; }
		add chain ip seen forward { type filter hook forward priority 100; }; add rule ip seen forward iifname != lite0 add @sources { ip saddr }
		add chain ip seen input { type filter hook input priority 100; }; add rule ip seen input iifname != { lo, lite0 } tcp dport 10250 add @sources { ip saddr }'`)
	send := func(host string, source netip.Addr) (passed bool) {
		box.Sh(t, fmt.Sprintf(`ip -n %s address add %s/32 dev eth0; ip -n %[1]s route change $(ip -n %[1]s route show default | cut -d' ' -f1-3) src %[2]s
			for target in '%[3]s 80' '10.42.0.1 10250'; do ip netns exec %[1]s busybox nc -w 1 $target </dev/null || true; done`,
			host, source, a))
		return strings.Contains(box.Sh(t, "nft list set ip seen sources"), source.String())
	}
	if source := share.Addr().Next().Next(); !send("outside", source) {
		t.Errorf("the peer's pod %s is kept out", source)
	}
	if source := netip.MustParseAddr("10.42.200.9"); send("outside", source) {
		t.Errorf("%s is let in, though it is no node's", source)
	}
	if source := share.Addr().Next().Next().Next(); send("plant", source) {
		t.Errorf("%s is let in from a network that its node is not on", source)
	}
}
