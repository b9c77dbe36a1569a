package device

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/transport"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/lite/lite/pkg/pki"
	h "github.com/lite/lite/test/harness"
)

func credential(t *testing.T, s *h.Server, flags ...string) *rest.Config {
	t.Helper()
	return h.Must(clientcmd.RESTConfigFromKubeConfig([]byte(s.Lite(t, append([]string{"kubeconfig"}, flags...)...).Expect(t, 0).Stdout)))
}

func TestRotate(t *testing.T) {
	t.Parallel()
	s := h.Start(t)
	port := "--https-listen-port=" + s.REST.Host[strings.LastIndexByte(s.REST.Host, ':')+1:]
	first, serving, user := s.REST, served(s), credential(t, s, "--user=operator")
	watch := h.Must(s.Client.CoreV1().Secrets("default").Watch(t.Context(), metav1.ListOptions{}))
	defer watch.Stop()

	s.Lite(t, "certificate", "rotate").Expect(t, 0, "serving", "never", "kubernetes.default.svc")
	h.Eventually(t, "a new serving certificate", func() error {
		if served(s).Equal(serving) {
			return errors.New("it is the old one")
		}
		return nil
	})
	s.Connect(t)
	if string(s.REST.KeyData) == string(first.KeyData) || h.WhoAmI(t, first) != "system:admin" {
		t.Error("the kubeconfig must have a new key, and the old one must still work")
	}
	s.Kubectl(t, "create", "secret", "generic", "after")
	if event := <-watch.ResultChan(); event.Type != "ADDED" {
		t.Errorf("the open watch gives %v", event)
	}

	// A running server mends what is lost or damaged.
	must(t, os.Remove(s.Dir.Kubeconfig()))
	h.WriteFile(t, pki.In(s.Dir.PKI()).Serving, "noise")
	statusIs(t, s, 0)
	s.Lite(t, "certificate", "check").Expect(t, 0)

	s.Lite(t, "certificate", "rotate", "--client-ca").Expect(t, 1, "stop it first")
	s.Stop(t)
	h.WriteFile(t, pki.In(s.Dir.PKI()).Admin, "")
	s.Lite(t, "certificate", "check").Expect(t, 1, "admin.pem cannot be read", "lite certificate rotate")
	s.Lite(t, "certificate", "rotate", "--client-ca", "-o", "json").Expect(t, 0, `"name": "admin"`)
	s = h.StartIn(t, s.Dir, port)
	for _, old := range []*rest.Config{first, user} {
		h.Eventually(t, "the old credential to be refused", func() error {
			if got := h.WhoAmI(t, old); got != "Unauthorized" {
				return errors.New(got)
			}
			return nil
		})
	}
	s.Kubectl(t, "get", "secret", "after")
}

func TestEachAdministratorCanBeRevoked(t *testing.T) {
	t.Parallel()
	s := h.Start(t)
	export := func() string {
		file := filepath.Join(t.TempDir(), "kubeconfig")
		s.Lite(t, "kubeconfig", "-o", file).Expect(t, 0)
		s.Lite(t, "kubectl", "--kubeconfig", file, "auth", "can-i", "*", "*").Expect(t, 0)
		return file
	}
	lost, kept := export(), export()
	s.Kubectl(t, "delete", "clusterrolebinding", h.WhoAmI(t, h.Must(clientcmd.BuildConfigFromFlags("", lost))))
	s.KubectlShows(t, "Forbidden", "--kubeconfig", lost, "get", "secrets")
	s.Kubectl(t, "--kubeconfig", kept, "get", "secrets")

	s.Lite(t, "kubeconfig", "-o", h.WriteFile(t, lost, "notes")).Expect(t, 1)
	if left := s.Kubectl(t, "get", "clusterrolebindings", "-l", "lite.internal/kubeconfig", "-o", "name"); strings.Count(left, "\n") != 1 {
		t.Errorf("one administrator is left, with these bindings:\n%s", left)
	}
	s.Stop(t)
	s.Lite(t, "kubeconfig").Expect(t, 1, "no server is running")
}

func TestKubeconfigForSomeoneElse(t *testing.T) {
	t.Parallel()
	s := h.Start(t)
	const name = `On call, "night": é`
	file := filepath.Join(t.TempDir(), "kubeconfig")
	s.Lite(t, "kubeconfig", "--user", name, "--group=viewers", "--group=a,b", "--ttl=30d", "--server",
		strings.Replace(s.REST.Host, "127.0.0.1", "localhost", 1), "-o", file).Expect(t, 0)
	s.Lite(t, "kubectl", "--kubeconfig", file, "auth", "whoami").Expect(t, 0, name, "viewers", "a,b")
	s.Lite(t, "kubectl", "--kubeconfig", file, "get", "pods").Expect(t, 1, "Forbidden")
	s.Kubectl(t, "create", "clusterrolebinding", "viewers", "--clusterrole=view", "--group=viewers")
	s.KubectlShows(t, "No resources found", "--kubeconfig", file, "get", "pods")
	cert := h.Must(certutil.ParseCertsPEM(h.Must(clientcmd.BuildConfigFromFlags("", file)).CertData))[0]
	if left := time.Until(cert.NotAfter); (left-30*24*time.Hour).Abs() > time.Hour || h.Must(os.Stat(file)).Mode() != 0o600 {
		t.Errorf("it lasts %v, and has mode %v", left, h.Must(os.Stat(file)).Mode())
	}
	brief := credential(t, s, "--user=brief", "--ttl=1s")
	h.Eventually(t, "the credential to expire", func() error {
		if got := h.WhoAmI(t, brief); got != "Unauthorized" {
			return errors.New(got)
		}
		return nil
	})

	s.Lite(t, "kubeconfig", "--server=https://edge.example.com:6443").Expect(t, 0, "--tls-san=edge.example.com")
	s.Lite(t, "kubeconfig", "--user=a", "--group=system:masters").Expect(t, 0, "no role can limit")
	s.Lite(t, "kubeconfig", "-o", h.WriteFile(t, file, "notes")).Expect(t, 1, "would be lost")
	for flag, phrase := range map[string]string{
		"--user=": "--user", "--group=viewers": "--user", "--server=edge:6443": "not a URL", "--server=http://edge": "not a URL",
	} {
		s.Lite(t, "kubeconfig", flag).Expect(t, 2, phrase)
	}
	for _, ttl := range []string{"0", "-1h", "soon", "1.5d", "999999999d", ""} {
		s.Lite(t, "kubeconfig", "--user=a", "--ttl="+ttl).Expect(t, 2, "--ttl")
	}
	h.Lite(t, "kubeconfig", "--data-dir", t.TempDir()).Expect(t, 1, "holds no cluster")
}

type authority struct {
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// newAuthority is a root if parent is nil.
func newAuthority(name string, parent *authority, expires time.Time) *authority {
	a := &authority{
		key: h.Must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader)),
		cert: &x509.Certificate{
			Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: expires,
			IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
		},
	}
	if parent == nil {
		parent = a
	}
	a.cert = h.Must(x509.ParseCertificate(h.Must(x509.CreateCertificate(rand.Reader, a.cert, parent.cert, a.key.Public(), parent.key))))
	return a
}

func (a *authority) put(t *testing.T, files pki.AuthorityFiles, above ...*x509.Certificate) {
	h.WriteFile(t, files.Cert, string(h.Must(certutil.EncodeCertificates(append([]*x509.Certificate{a.cert}, above...)...))))
	h.WriteFile(t, files.Key, string(h.Must(keyutil.MarshalPrivateKeyToPEM(a.key))))
}

func TestOwnAuthorities(t *testing.T) {
	t.Parallel()
	dir, later := h.NewDir(t), time.Now().AddDate(3, 0, 0)
	keys, root := pki.In(dir.PKI()), newAuthority("Example Root", nil, later)
	newAuthority("Example Servers", root, later).put(t, keys.ServerCA, root.cert)
	clients := newAuthority("Example Clients", root, time.Now().AddDate(0, 0, 10))
	clients.put(t, keys.ClientCA)
	s := h.StartIn(t, dir)

	onlyRoot := credential(t, s, "--user=operator")
	onlyRoot.CAData = h.Must(certutil.EncodeCertificates(root.cert))
	if got := h.WhoAmI(t, onlyRoot); got != "operator" {
		t.Errorf("a client that trusts only the root: %s", got)
	}
	s.Lite(t, "status").Expect(t, 3, "degraded: certificates", "client-ca expires on", "put a new certificate in "+keys.ClientCA.Cert)
	s.Lite(t, "certificate", "check").Expect(t, 1, "CN=Example Servers", "client-ca expires on")

	// Upstream's signers work with it too.
	key := h.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	s.Apply(t, fmt.Sprintf(`{apiVersion: certificates.k8s.io/v1, kind: CertificateSigningRequest, metadata: {name: asked},
spec: {signerName: kubernetes.io/kube-apiserver-client, usages: [client auth], request: %s}}`,
		base64.StdEncoding.EncodeToString(h.Must(certutil.MakeCSR(key, &pkix.Name{CommonName: "asked"}, nil, nil)))))
	s.Kubectl(t, "certificate", "approve", "asked")
	s.KubectlShows(t, "Approved,Issued", "get", "csr")

	// A longer certificate for the same key ends no credential.
	clients.cert.NotAfter = later
	clients.cert = h.Must(x509.ParseCertificate(h.Must(x509.CreateCertificate(rand.Reader, clients.cert,
		root.cert, clients.key.Public(), root.key))))
	s.Stop(t)
	clients.put(t, keys.ClientCA)
	s = h.StartIn(t, dir)
	s.Lite(t, "status").Expect(t, 0)
	onlyRoot.Host = s.REST.Host
	if h.WhoAmI(t, onlyRoot) != "operator" {
		t.Errorf("after the authority's renewal: %s", h.WhoAmI(t, onlyRoot))
	}

	// An existing cluster moves to another authority.
	s.Stop(t)
	other := newAuthority("Other Root", nil, later)
	other.put(t, keys.ServerCA)
	s = h.StartIn(t, dir)
	must(t, served(s).CheckSignatureFrom(other.cert))
	s.KubectlShows(t, string(h.Must(certutil.EncodeCertificates(other.cert))), "get", "configmap",
		"kube-root-ca.crt", "-o", `jsonpath={.data.ca\.crt}`)
}

// The server remembers a certificate's user for a moment, and must not confuse it with any other.
func TestACertificateThatIsNotTheUsersIsNotRemembered(t *testing.T) {
	t.Parallel()
	s := h.Start(t)
	proxy := rest.AnonymousClientConfig(s.REST)
	proxy.CertFile, proxy.KeyFile = pki.In(s.Dir.PKI()).FrontProxyClient, pki.In(s.Dir.PKI()).FrontProxyClient
	token := strings.TrimSpace(s.Kubectl(t, "create", "token", "default"))
	for _, name := range []string{"first", "second", "first"} {
		named := rest.CopyConfig(proxy)
		named.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return transport.NewAuthProxyRoundTripper(name, "", nil, nil, next)
		})
		withToken := rest.CopyConfig(proxy)
		withToken.BearerToken = token
		for want, config := range map[string]*rest.Config{
			name: named, "system:serviceaccount:default:default": withToken, "Unauthorized": proxy, "system:admin": s.REST,
		} {
			if got := h.WhoAmI(t, config); got != want {
				t.Errorf("want %s, got %s", want, got)
			}
		}
	}
}
