package server

import (
	"bytes"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	h "github.com/lite/lite/test/harness"
)

// TestSettingsReachUpstream starts one server from a file full of settings.
func TestSettingsReachUpstream(t *testing.T) {
	dir := t.TempDir()
	issuer, idToken := startIssuer(t, filepath.Join(dir, "issuer.crt"))
	h.WriteFile(t, filepath.Join(dir, "audit.yaml"),
		"apiVersion: audit.k8s.io/v1\nkind: Policy\nomitStages: [RequestReceived]\nrules: [{level: Metadata}]")
	h.WriteFile(t, filepath.Join(dir, "scheduler.yaml"),
		"apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\nprofiles: [{schedulerName: other}]")
	h.WriteFile(t, filepath.Join(dir, "config.yaml.d", "oidc.yaml"), fmt.Sprintf(
		"kube-apiserver-arg+: [oidc-issuer-url=%s, oidc-client-id=lite, oidc-ca-file=../issuer.crt, 'oidc-username-prefix=oidc:']", issuer))
	s := h.Start(t, "--config", h.WriteFile(t, filepath.Join(dir, "config.yaml"), `
disable-http2: true
allow-privileged: false
controllers: "*,-cronjob-controller,tokencleaner"
service-cidr: 10.99.0.0/24,fd00:99::/112
advertise-address: 198.51.100.7
tls-san: [lite.example.com]
write-kubeconfig: out/admin.conf
write-kubeconfig-mode: 0640
log-format: json
kube-apiserver-arg: [audit-policy-file=audit.yaml, audit-log-path=audit.log, enable-admission-plugins=AlwaysPullImages]
kube-controller-manager-arg: [node-cidr-mask-size=26]
kube-scheduler-arg: [config=scheduler.yaml]
`))
	ctx := t.Context()

	expectProtocol(t, s, 1)
	expectEndpoint(t, s, "198.51.100.7")
	s.KubectlShows(t, "10.99.0.1", "get", "service", "kubernetes")
	s.KubectlShows(t, "fd00:99::/112", "get", "servicecidr")
	if _, err := s.Client.CoreV1().Pods("default").Create(ctx, privilegedPod("no"), metav1.CreateOptions{}); !apierrors.IsInvalid(err) {
		t.Errorf("a privileged pod gives %v", err)
	}
	if running := s.Status(t).Controllers; slices.Contains(running, "cronjob-controller") ||
		!slices.Contains(running, "token-cleaner-controller") {
		t.Errorf("controllers: %v", running)
	}

	exported := filepath.Join(dir, "out", "admin.conf")
	if mode := h.Must(os.Stat(exported)).Mode(); mode != 0o640 {
		t.Errorf("the kubeconfig has mode %v", mode)
	}
	named := h.Must(clientcmd.BuildConfigFromFlags("", exported))
	named.ServerName = "lite.example.com"
	if got := h.WhoAmI(t, named); got != "system:admin" {
		t.Errorf("by the extra name: %s", got)
	}

	h.Eventually(t, "OIDC", func() error {
		if got := h.WhoAmI(t, rest.CopyConfig(s.WithToken(idToken))); got != "oidc:someone" {
			return fmt.Errorf("got %s", got)
		}
		return nil
	})

	pod := h.Pod("elsewhere")
	pod.Spec.SchedulerName, pod.Spec.Containers[0].ImagePullPolicy = "other", "Never"
	pod = h.Must(s.Client.CoreV1().Pods("default").Create(ctx, pod, metav1.CreateOptions{}))
	if pod.Spec.Containers[0].ImagePullPolicy != "Always" {
		t.Error("AlwaysPullImages is not on")
	}
	s.KubectlShows(t, "Unschedulable", "get", "pod", "elsewhere", "-o", "jsonpath={..reason}")
	s.Apply(t, "apiVersion: v1\nkind: Node\nmetadata: {name: one}")
	s.KubectlShows(t, "10.42.0.0/26", "get", "node", "one", "-o", "jsonpath={.spec.podCIDR}")

	s.Kubectl(t, "create", "deployment", "web", "--image=nginx")
	s.KubectlShows(t, "pod/web-", "get", "pods", "-o", "name")
	s.Stop(t)
	expectIdentities(t, filepath.Join(dir, "audit.log"))
	for line := range strings.Lines(s.Log()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}
}

// expectIdentities finds each controller under its own name in the audit log, and none refused.
func expectIdentities(t *testing.T, log string) {
	const account = "system:serviceaccount:kube-system:"
	missing := map[string]bool{
		account + "deployment-controller create replicasets":          true,
		account + "replicaset-controller create pods":                 true,
		account + "service-account-controller create serviceaccounts": true,
		"system:kube-scheduler patch pods":                            true,
	}
	for line := range bytes.Lines(h.Must(os.ReadFile(log))) {
		var event auditv1.Event
		if err := json.Unmarshal(line, &event); err != nil {
			t.Fatal(err)
		}
		if event.ObjectRef != nil {
			delete(missing, fmt.Sprint(event.User.Username, " ", event.Verb, " ", event.ObjectRef.Resource))
		}
		if event.Annotations["authorization.k8s.io/decision"] == "forbid" {
			t.Errorf("%s may not %s %s", event.User.Username, event.Verb, event.RequestURI)
		}
		if strings.HasPrefix(event.User.Username, account) && slices.Contains(event.User.Groups, "system:masters") {
			t.Fatalf("%s is an administrator", event.User.Username)
		}
	}
	if len(missing) > 0 {
		t.Errorf("not in the audit log: %v", missing)
	}
}

// startIssuer serves an OIDC provider on loopback, and returns its URL and a token.
func startIssuer(t *testing.T, caFile string) (url, token string) {
	key, encode := h.Must(rsa.GenerateKey(rand.Reader, 2048)), base64.RawURLEncoding.EncodeToString
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.URL.Path == "/keys" {
			_, _ = fmt.Fprintf(w, `{"keys": [{"kty": "RSA", "alg": "RS256", "e": "AQAB", "n": %q}]}`, encode(key.N.Bytes()))
		} else {
			_, _ = fmt.Fprintf(w, `{"issuer": "https://%[1]s", "jwks_uri": "https://%[1]s/keys"}`, r.Host)
		}
	}))
	t.Cleanup(server.Close)
	h.WriteFile(t, caFile, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	signed := encode([]byte(`{"alg": "RS256"}`)) + "." +
		encode(fmt.Appendf(nil, `{"iss": %q, "aud": "lite", "sub": "someone", "exp": %d}`, server.URL, time.Now().Add(time.Hour).Unix()))
	digest := sha256.Sum256([]byte(signed))
	return server.URL, signed + "." + encode(h.Must(rsa.SignPKCS1v15(nil, key, crypto.SHA256, digest[:])))
}

func TestUpstreamLogsOnlyAtDebug(t *testing.T) {
	s := h.Start(t, "--log-level=debug", "--controllers=job-controller")
	h.Eventually(t, "klog's output", s.LogHas("DBG Serving securely on"))
	if got := s.Status(t).Controllers; !slices.Equal(got, []string{"job-controller"}) {
		t.Errorf("controllers: %v", got)
	}
}
