// Package operator runs a small controller-runtime operator against lite.
package operator

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/yaml"

	h "github.com/lite/lite/test/harness"
)

func TestOperator(t *testing.T) {
	if !h.InNetworkNamespace(t) {
		return
	}
	h.AddAddress(t, "198.51.100.1")
	s := h.Start(t, "--manifests-dir", onlyFiles(t, "rbac.yaml", "services.yaml"))
	s.Lite(t, "status").Expect(t, 0)
	manager := startOperator(t, s)

	t.Run("wins the election", func(t *testing.T) {
		h.Eventually(t, "leadership", func() error {
			select {
			case <-manager.Elected():
				return nil
			default:
				return errors.New("not yet")
			}
		})
		s.Kubectl(t, "-n", "shop", "get", "lease", "gadgets")
	})
	gadget := func(version, name, field string) string {
		return h.WriteFile(t, filepath.Join(t.TempDir(), "gadget.yaml"),
			fmt.Sprintf("apiVersion: example.com/%s\nkind: Gadget\nmetadata: {name: %s, namespace: shop}\n%s", version, name, field))
	}
	t.Run("validates and mutates", func(t *testing.T) {
		s.KubectlShows(t, "there is no tartan paint", "create", "--dry-run=server", "-f", gadget("v1", "loud", "color: tartan"))
		s.KubectlShows(t, "paint: grey", "create", "--dry-run=server", "-o", "yaml", "-f", gadget("v2", "plain", ""))
	})
	t.Run("converts and reconciles", func(t *testing.T) {
		s.Kubectl(t, "create", "-f", gadget("v1", "first", "color: red"))
		s.Lite(t, "kubectl", "-n", "shop", "get", "gadgets.v2.example.com", "first", "-o", "yaml").Expect(t, 0, "paint: red")
		s.KubectlShows(t, "paint: red", "-n", "shop", "get", "configmap", "first", "-o", "yaml")
	})
	t.Run("is held to its quota", func(t *testing.T) {
		s.KubectlShows(t, "exceeded quota", "create", "--dry-run=server", "-f", gadget("v2", "second", ""))
		s.Kubectl(t, "-n", "shop", "delete", "gadget", "first")
		h.Eventually(t, "its ConfigMap to be collected", s.Gone("/api/v1/namespaces/shop/configmaps/first"))
		s.KubectlShows(t, "second created", "create", "-f", gadget("v2", "second", ""))
	})
	t.Run("has no more than its role", func(t *testing.T) {
		if err := manager.GetAPIReader().List(t.Context(), &GadgetList{}); !apierrors.IsForbidden(err) {
			t.Errorf("listing all namespaces gives %v", err)
		}
	})
	t.Run("serves an aggregated API", func(t *testing.T) {
		s.KubectlShows(t, "asked-by: system:admin", "-n", "shop", "get", "flunder", "any", "-o", "yaml")
		s.KubectlShows(t, "referenceType", "explain", "flunder.spec")
		s.KubectlShows(t, "/apis/wardle.example.com/v1alpha1/namespaces/{namespace}/flunders/{name}", "get", "--raw", "/openapi/v2")
		// This user is no administrator, so the operator's server has to ask lite.
		s.Kubectl(t, "-n", "shop", "create", "role", "reader", "--verb=get", "--resource=flunders.wardle.example.com")
		s.Kubectl(t, "-n", "shop", "create", "rolebinding", "reader", "--role=reader", "--user=reader")
		s.KubectlShows(t, "asked-by: reader", "-n", "shop", "get", "flunder", "any", "-o", "yaml", "--as=reader")

		// Called directly, it has lite check the token too.
		direct := &rest.Config{Host: "https://127.0.0.1:8443", TLSClientConfig: rest.TLSClientConfig{Insecure: true}}
		direct.BearerToken = strings.TrimSpace(s.Kubectl(t, "-n", "shop", "create", "token", "operator"))
		err := kubernetes.NewForConfigOrDie(direct).RESTClient().Get().AbsPath(
			"/apis/wardle.example.com/v1alpha1/namespaces/shop/flunders/any").Do(t.Context()).Error()
		if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "system:serviceaccount:shop:operator") {
			t.Errorf("a direct call gives %v", err)
		}
	})
}

func onlyFiles(t *testing.T, names ...string) string {
	dir := t.TempDir()
	for _, name := range names {
		h.WriteFile(t, filepath.Join(dir, name), string(h.Must(os.ReadFile(filepath.Join("testdata", name)))))
	}
	return dir
}

// startOperator does everything with the token of the operator's service account.
func startOperator(t *testing.T, s *h.Server) ctrl.Manager {
	ctrl.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	config, dir := s.WithToken(strings.TrimSpace(s.Kubectl(t, "-n", "shop", "create", "token", "operator"))), t.TempDir()
	cert, key, err := certutil.GenerateSelfSignedCertKey("webhooks.shop.svc", nil, []string{"api.shop.svc"})
	if err != nil {
		t.Fatal(err)
	}
	h.WriteFile(t, filepath.Join(dir, "tls.crt"), string(cert))
	h.WriteFile(t, filepath.Join(dir, "tls.key"), string(key))
	kubeconfig := h.WriteFile(t, filepath.Join(dir, "kubeconfig"), string(h.Must(clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"lite": {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"operator": {Token: config.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{"lite": {Cluster: "lite", AuthInfo: "operator"}},
		CurrentContext: "lite",
	}))))

	installer := h.Must(client.New(config, client.Options{}))
	install := strings.ReplaceAll(string(h.Must(os.ReadFile("testdata/install.yaml"))), "CA_BUNDLE",
		base64.StdEncoding.EncodeToString(cert))
	for document := range strings.SplitSeq(install, "\n---\n") {
		var object unstructured.Unstructured
		if err := errors.Join(yaml.Unmarshal([]byte(document), &object), installer.Create(t.Context(), &object)); err != nil {
			t.Fatal(err)
		}
	}
	s.Kubectl(t, "wait", "--for=condition=Established", "crd/gadgets.example.com")

	manager := h.Must(ctrl.NewManager(config, ctrl.Options{
		Scheme:         h.Must(newScheme()),
		Cache:          cache.Options{DefaultNamespaces: map[string]cache.Config{"shop": {}}},
		LeaderElection: true, LeaderElectionNamespace: "shop", LeaderElectionID: "gadgets",
		WebhookServer: webhook.NewServer(webhook.Options{Host: "198.51.100.1", Port: 9443, CertDir: dir}),
		Metrics:       metrics.Options{BindAddress: "0"},
	}))
	if err := addGadgets(manager); err != nil {
		t.Fatal(err)
	}
	aggregated := h.Must(newAggregatedServer(kubeconfig, dir)).PrepareRun()

	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	for _, run := range []func(context.Context) error{manager.Start, aggregated.RunWithContext} {
		running.Go(func() {
			if err := run(t.Context()); err != nil && t.Context().Err() == nil {
				t.Error(err)
			}
		})
	}
	return manager
}

// TestEnvtestSuiteRunsUnchanged runs itself under `lite run`, where it knows only envtest.
func TestEnvtestSuiteRunsUnchanged(t *testing.T) {
	if os.Getenv("USE_EXISTING_CLUSTER") == "" {
		h.Lite(t, "run", "--", h.Must(os.Executable()), "-test.v", "-test.run=^"+t.Name()+"$").Expect(t, 0, "--- PASS")
		return
	}
	environment := &envtest.Environment{CRDDirectoryPaths: []string{"../../manifests/examples"}, ErrorIfCRDPathMissing: true}
	clients := kubernetes.NewForConfigOrDie(h.Must(environment.Start()))
	h.Must(clients.RESTClient().Get().AbsPath("/apis/example.com/v1/greetings").DoRaw(t.Context()))
	h.Must(clients.CoreV1().Pods("default").Create(t.Context(), h.Pod("app"), metav1.CreateOptions{}))
	if err := environment.Stop(); err != nil {
		t.Fatal(err)
	}
}
