package device

import (
	"bytes"
	"os"
	"strings"
	"syscall"
	"testing"

	"k8s.io/client-go/rest"

	h "github.com/lite/lite/test/harness"
)

func TestAddressAndHostNameChange(t *testing.T) {
	t.Parallel()
	if !h.InNetworkNamespace(t) {
		return
	}
	must(t, syscall.Sethostname([]byte("before")))
	s := h.Start(t, "--bind-address=0.0.0.0", "--node=simulated")
	identity := []string{"get", "nodes", "-o", "jsonpath={.items[*].metadata.uid}"}
	node, kubeconfig := s.Kubectl(t, identity...), h.Must(os.ReadFile(s.Dir.Kubeconfig()))
	expectWork(t, s, "only-loopback")

	// DHCP answers after the start, and later hands out another address. There is never a default route.
	for _, address := range []string{"198.51.100.1", "198.51.100.2"} {
		h.AddAddress(t, address)
		s.KubectlShows(t, `<["`+address+`"]>`, "get", "endpointslice", "kubernetes", "-o", "jsonpath=<{.endpoints[*].addresses}>")
		s.KubectlShows(t, "kube-system", "--server", strings.Replace(s.REST.Host, "127.0.0.1", address, 1),
			"--kubeconfig", s.Dir.Kubeconfig(), "get", "namespaces")
	}

	must(t, syscall.Sethostname([]byte("After")))
	h.Eventually(t, "the new name", func() error { return served(s).VerifyHostname("after") })
	if old := served(s); old.VerifyHostname("before") == nil || old.VerifyHostname("198.51.100.1") == nil {
		t.Errorf("the certificate still covers %v and %v", old.DNSNames, old.IPAddresses)
	}
	expectWork(t, s, "renamed")
	if !bytes.Equal(kubeconfig, h.Must(os.ReadFile(s.Dir.Kubeconfig()))) {
		t.Error("the kubeconfig changed")
	}

	s.Stop(t)
	s = h.StartIn(t, s.Dir, "--bind-address=0.0.0.0", "--node=simulated", "--tls-san=edge.example.com")
	named := rest.CopyConfig(s.REST)
	named.ServerName = "edge.example.com"
	if got := h.WhoAmI(t, named); got != "system:admin" {
		t.Errorf("by the name in --tls-san: %s", got)
	}
	if got := s.Kubectl(t, identity...); got != node {
		t.Errorf("the node was %s, and is %s", node, got)
	}
}
