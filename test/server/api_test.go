package server

import (
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509/pkix"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	h "github.com/lite/lite/test/harness"
)

// TestDefaults shares one server, started with no flags that matter.
func TestDefaults(t *testing.T) {
	s := h.Start(t)
	for name, test := range map[string]func(*testing.T, *h.Server){
		"a pod can be made at once": podAtOnce,
		"version":                   reportsVersion,
		"controllers":               runsDefaultControllers,
		"kubernetes endpoint":       publishesPlaceholder,
		"anonymous":                 limitsAnonymous,
		"file modes":                keepsFilesPrivate,
		"node restriction":          restrictsNodes,
		"token secrets":             fillsTokenSecrets,
		"HTTP/2":                    func(t *testing.T, s *h.Server) { expectProtocol(t, s, 2) },
	} {
		t.Run(name, func(t *testing.T) { test(t, s) })
	}
}

func privilegedPod(name string) *corev1.Pod {
	pod := h.Pod(name)
	pod.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{Privileged: new(true)}
	return pod
}

func podAtOnce(t *testing.T, s *h.Server) {
	pod := h.Must(s.Client.CoreV1().Pods("default").Create(t.Context(), privilegedPod("first"), metav1.CreateOptions{}))
	if pod.Spec.ServiceAccountName != "default" || len(pod.Spec.Tolerations) == 0 {
		t.Errorf("default admission did not run: %+v", pod.Spec)
	}
}

func reportsVersion(t *testing.T, s *h.Server) {
	if v := h.Must(s.Client.Discovery().ServerVersion()); v.GitVersion != "v1.37.2" || v.Major != "1" || v.Minor != "37" {
		t.Errorf("got %#v", v)
	}
	s.Lite(t, "kubectl", "version").Expect(t, 0, "Client Version: v1.37.2", "Server Version: v1.37.2")
	s.Lite(t, "version", "-o", "json").Expect(t, 0, `"kubernetesVersion": "v1.37.2"`)
}

func runsDefaultControllers(t *testing.T, s *h.Server) {
	running := s.Status(t).Controllers
	for _, name := range []string{
		"serviceaccount-token-controller", "garbage-collector-controller", "namespace-controller", "resourcequota-controller",
		"job-controller", "cronjob-controller", "statefulset-controller", "daemonset-controller", "node-ipam-controller",
		"certificatesigningrequest-signing-controller", "horizontal-pod-autoscaler-controller", "persistentvolume-binder-controller",
	} {
		if !slices.Contains(running, name) {
			t.Errorf("%s is not among %v", name, running)
		}
	}
	if slices.Contains(running, "token-cleaner-controller") {
		t.Error("a controller runs that upstream leaves off")
	}
}

func publishesPlaceholder(t *testing.T, s *h.Server) { expectEndpoint(t, s, "192.0.2.1") }

func expectEndpoint(t *testing.T, s *h.Server, address string) {
	t.Helper()
	port := s.REST.Host[strings.LastIndexByte(s.REST.Host, ':'):]
	s.KubectlShows(t, `["`+address+`"]`+port, "get", "endpointslice", "kubernetes", "-o",
		"jsonpath={.endpoints[*].addresses}:{.ports[*].port}")
}

func get(t *testing.T, config *rest.Config, path string) *http.Response {
	t.Helper()
	response := h.Must(h.Must(rest.HTTPClientFor(config)).Get(config.Host + path))
	_ = response.Body.Close()
	return response
}

func expectProtocol(t *testing.T, s *h.Server, major int) {
	t.Helper()
	if got := get(t, s.REST, "/version"); got.ProtoMajor != major {
		t.Errorf("the server speaks %s", got.Proto)
	}
}

func limitsAnonymous(t *testing.T, s *h.Server) {
	// Not even this mistake lets them in.
	s.Kubectl(t, "create", "clusterrolebinding", "mistake", "--clusterrole=cluster-admin", "--user=system:anonymous")
	for path, want := range map[string]int{
		"/healthz": 200, "/livez": 200, "/readyz": 200, "/version": 200,
		"/": 401, "/api": 401, "/api/v1/secrets": 401, "/metrics": 401, "/openapi/v2": 401, "/lite/status": 401,
	} {
		if got := get(t, s.WithToken(""), path).StatusCode; got != want {
			t.Errorf("anonymous GET %s gives %d, want %d", path, got, want)
		}
	}
	token := h.Must(s.Client.CoreV1().ServiceAccounts("default").CreateToken(t.Context(), "default",
		&authenticationv1.TokenRequest{}, metav1.CreateOptions{}))
	if got := get(t, s.WithToken(token.Status.Token), "/lite/status").StatusCode; got != 403 {
		t.Errorf("a service account's GET /lite/status gives %d", got)
	}
	if got := get(t, s.WithToken("made-up"), "/api").StatusCode; got != 401 {
		t.Errorf("a made-up token gives %d", got)
	}
}

func keepsFilesPrivate(t *testing.T, s *h.Server) {
	err := filepath.WalkDir(string(s.Dir), func(path string, entry fs.DirEntry, err error) error {
		if info, statErr := entry.Info(); statErr == nil && (info.Mode().Perm()&0o077 != 0 || info.Mode()&fs.ModeSocket != 0) {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"server-ca", "client-ca", "front-proxy-ca"} {
		base := filepath.Join(s.Dir.PKI(), name)
		if _, ok := h.Must(tls.LoadX509KeyPair(base+".crt", base+".key")).PrivateKey.(*ecdsa.PrivateKey); !ok {
			t.Errorf("%s is not ECDSA", name)
		}
	}
}

// restrictsNodes gets a kubelet's certificate as a kubelet would, and oversteps with it.
func restrictsNodes(t *testing.T, s *h.Server) {
	ctx := t.Context()
	keyPEM := h.Must(keyutil.MakeEllipticPrivateKeyPEM())
	name := "node-" + strings.ToLower(rand.Text())
	requests := s.Client.CertificatesV1().CertificateSigningRequests()
	h.Must(requests.Create(ctx, &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			SignerName: certificatesv1.KubeAPIServerClientKubeletSignerName,
			Usages:     []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageClientAuth},
			Request: h.Must(certutil.MakeCSR(h.Must(keyutil.ParsePrivateKeyPEM(keyPEM)), &pkix.Name{
				CommonName: "system:node:one", Organization: []string{"system:nodes"},
			}, nil, nil)),
		},
	}, metav1.CreateOptions{}))
	s.Lite(t, "kubectl", "certificate", "approve", name)
	config := s.WithToken("")
	config.KeyData = keyPEM
	h.Eventually(t, "the certificate", func() error {
		config.CertData = h.Must(requests.Get(ctx, name, metav1.GetOptions{})).Status.Certificate
		if config.CertData == nil {
			return errors.New("not signed")
		}
		return nil
	})
	kubelet := kubernetes.NewForConfigOrDie(config).CoreV1()
	dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	if _, err := kubelet.Nodes().Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "one"}}, dryRun); err != nil {
		t.Errorf("a kubelet cannot register itself: %v", err)
	}
	if _, err := kubelet.Nodes().Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "two"}},
		dryRun); !apierrors.IsForbidden(err) {
		t.Errorf("a kubelet registers another node: %v", err)
	}
	if _, err := kubelet.Secrets("kube-system").List(ctx, metav1.ListOptions{}); !apierrors.IsForbidden(err) {
		t.Errorf("a kubelet lists secrets: %v", err)
	}
}

func fillsTokenSecrets(t *testing.T, s *h.Server) {
	s.Apply(t, `
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata: {name: legacy, annotations: {kubernetes.io/service-account.name: default}}`)
	var data map[string][]byte
	h.Eventually(t, "the token", func() error {
		data = h.Must(s.Client.CoreV1().Secrets("default").Get(t.Context(), "legacy", metav1.GetOptions{})).Data
		if data["token"] == nil {
			return errors.New("empty")
		}
		return nil
	})
	if ca := h.Must(os.ReadFile(filepath.Join(s.Dir.PKI(), "server-ca.crt"))); string(data["ca.crt"]) != string(ca) {
		t.Error("the secret does not hold the serving authority")
	}
	if got := h.WhoAmI(t, s.WithToken(string(data["token"]))); got != "system:serviceaccount:default:default" {
		t.Errorf("the token is %s's", got)
	}
}
