package ci

import (
	"crypto"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/harness/bench"
)

// plane starts a directory's programs as controller-runtime's envtest does, with its flags, files and checks.
type plane struct {
	assets, tmp, etcdDir, certDir string
	etcdPort, apiPort             string
	// One key serves for the authority, the server and every user.
	signer     crypto.Signer
	ca         *x509.Certificate
	key, caPEM []byte
}

func assets(t testing.TB) string {
	return strings.TrimSpace(h.Lite(t, "envtest", "--dir", t.TempDir()).Expect(t, 0).Stdout)
}

func newPlane(t testing.TB, assets string) *plane {
	p := &plane{assets: assets, tmp: t.TempDir(), etcdPort: bench.FreePort(t), apiPort: bench.FreePort(t)}
	p.etcdDir, p.certDir = h.Must(os.MkdirTemp(p.tmp, "k8s_test_framework_")), h.Must(os.MkdirTemp(p.tmp, "k8s_test_framework_"))
	key := h.Must(keyutil.MakeEllipticPrivateKeyPEM())
	p.signer = h.Must(keyutil.ParsePrivateKeyPEM(key)).(crypto.Signer)
	p.ca = h.Must(cert.NewSelfSignedCACert(cert.Config{CommonName: "envtest"}, p.signer))
	p.key, p.caPEM = key, h.Must(cert.EncodeCertificates(p.ca))
	for name, content := range map[string][]byte{
		"apiserver.crt": p.issue("localhost"), "apiserver.key": key,
		"sa-signer.crt": p.caPEM, "sa-signer.key": key, "client-ca.crt": p.caPEM,
	} {
		h.WriteFile(t, filepath.Join(p.certDir, name), string(content))
	}
	return p
}

func (p *plane) issue(name string, groups ...string) []byte {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name, Organization: groups}, NotAfter: time.Now().Add(time.Hour),
		IPAddresses: []net.IP{{127, 0, 0, 1}},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
	}
	der := h.Must(x509.CreateCertificate(rand.Reader, template, p.ca, p.signer.Public(), p.signer))
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

func (p *plane) etcd() *exec.Cmd {
	url := "http://127.0.0.1:" + p.etcdPort
	return exec.Command(filepath.Join(p.assets, "etcd"),
		"--advertise-client-urls="+url, "--data-dir="+p.etcdDir, "--listen-client-urls="+url, "--listen-peer-urls=http://localhost:0")
}

func (p *plane) apiServer(more ...string) *exec.Cmd {
	return exec.Command(filepath.Join(p.assets, "kube-apiserver"), append([]string{
		"--allow-privileged=true", "--authorization-mode=RBAC", "--bind-address=127.0.0.1", "--cert-dir=" + p.certDir,
		"--client-ca-file=" + p.certDir + "/client-ca.crt", "--disable-admission-plugins=ServiceAccount",
		"--etcd-servers=http://127.0.0.1:" + p.etcdPort, "--secure-port=" + p.apiPort,
		"--service-account-issuer=https://127.0.0.1:" + p.apiPort + "/", "--service-account-key-file=" + p.certDir + "/sa-signer.crt",
		"--service-account-signing-key-file=" + p.certDir + "/sa-signer.key", "--service-cluster-ip-range=10.0.0.0/24",
	}, more...)...)
}

func (p *plane) client(user string, groups ...string) *kubernetes.Clientset {
	return kubernetes.NewForConfigOrDie(&rest.Config{
		Host:            "https://127.0.0.1:" + p.apiPort,
		TLSClientConfig: rest.TLSClientConfig{CAData: p.caPEM, CertData: p.issue(user, groups...), KeyData: p.key},
	})
}

func (p *plane) admin() *kubernetes.Clientset { return p.client("admin", "system:masters") }

func (p *plane) awaitEtcd(t testing.TB) { p.await(t, "http://127.0.0.1:"+p.etcdPort+"/health") }
func (p *plane) awaitAPI(t testing.TB)  { p.await(t, "https://127.0.0.1:"+p.apiPort+"/healthz") }

func (p *plane) await(t testing.TB, url string) {
	t.Helper()
	roots := &tls.Config{RootCAs: h.Must(cert.NewPoolFromBytes(p.caPEM))}
	client := http.Client{Timeout: time.Minute, Transport: &http.Transport{TLSClientConfig: roots, DisableKeepAlives: true}}
	h.Eventually(t, url, func() error {
		response, err := client.Get(url)
		if err == nil && response.StatusCode != http.StatusOK {
			return errors.Join(errors.New(response.Status), response.Body.Close())
		} else if err == nil {
			return response.Body.Close()
		}
		return err
	})
}

// launch returns a function that stops the program, and expects a clean exit.
func launch(t testing.TB, cmd *exec.Cmd) (stop func()) {
	var log h.Buffer
	cmd.Stderr = &log
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	stop = sync.OnceFunc(func() {
		if err := errors.Join(cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()); err != nil || t.Failed() {
			t.Errorf("%s: %v\n%s", cmd.Path, err, &log)
		}
	})
	t.Cleanup(stop)
	return stop
}

func (p *plane) start(t testing.TB, api *exec.Cmd) (stopAPI func()) {
	launch(t, p.etcd())
	p.awaitEtcd(t)
	defer p.awaitAPI(t)
	return launch(t, api)
}

func namespace(name string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func TestEnvtest(t *testing.T) {
	dir, ctx, create, get := assets(t), t.Context(), metav1.CreateOptions{}, metav1.GetOptions{}
	bare := newPlane(t, dir)
	stopAPI := bare.start(t, bare.apiServer())
	core := bare.admin().CoreV1()
	h.Must(core.Namespaces().Create(ctx, namespace("going"), create))
	if err := core.Namespaces().Delete(ctx, "going", metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	h.Must(core.Pods("default").Create(ctx, h.Pod("first"), create))

	t.Run("has users", func(t *testing.T) {
		if _, err := bare.client("nobody").CoreV1().Pods("default").Get(ctx, "first", get); !apierrors.IsForbidden(err) {
			t.Error(err)
		}
	})
	t.Run("has controllers if asked, and shares nothing", func(t *testing.T) {
		full := newPlane(t, dir)
		api := full.apiServer("--service-cluster-ip-range=10.0.0.1/8")
		api.Env = append(os.Environ(), "LITE_ENVTEST_CONTROLLERS=true")
		full.start(t, api)
		core := full.admin().CoreV1()
		h.Must(core.Nodes().Get(ctx, "simulated", get))
		h.Must(core.Namespaces().Create(ctx, namespace("going"), create))
		h.Must(core.Pods("going").Create(ctx, h.Pod("first"), create))
		h.Eventually(t, "the pod to run", func() error {
			if phase := h.Must(core.Pods("going").Get(ctx, "first", get)).Status.Phase; phase != corev1.PodRunning {
				return fmt.Errorf("it is %s", phase)
			}
			return core.Namespaces().Delete(ctx, "going", metav1.DeleteOptions{})
		})
		h.Eventually(t, "the namespace to go", func() error {
			if _, err := core.Namespaces().Get(ctx, "going", get); !apierrors.IsNotFound(err) {
				return fmt.Errorf("it is there: %v", err)
			}
			return nil
		})
	})
	t.Run("refuses what it cannot honour", func(t *testing.T) {
		h.Run(t, bare.apiServer("--etcd-prefix=/x", "--no-such=1")).Expect(t, 2, "etcd-prefix cannot be honoured", `no flag "no-such"`)
		h.Run(t, bare.apiServer("--insecure-port=1", "--insecure-bind-address=0.0.0.0")).Expect(t, 2, "--insecure-bind-address=127.0.0.1")
		h.Run(t, exec.Command(dir+"/etcd", "--auto-compaction-mode", "periodic")).Expect(t, 1, "--auto-compaction-mode cannot be honoured")
		help := h.Run(t, exec.Command(dir+"/kube-apiserver", "--help")).Expect(t, 0).Stdout
		if regexp.MustCompile(`(?m)^\s*--insecure-port\b`).MatchString(help) {
			t.Errorf("envtest would pass --insecure-port: %s", help)
		}
	})
	t.Run("keeps its objects, takes new flags, and runs no controller", func(t *testing.T) {
		stopAPI()
		plain := bench.FreePort(t)
		launch(t, bare.apiServer("--runtime-config", "batch/v1=false", "", "--insecure-port="+plain))
		bare.awaitAPI(t)
		if phase := h.Must(core.Namespaces().Get(ctx, "going", get)).Status.Phase; phase != corev1.NamespaceTerminating {
			t.Errorf("the namespace is %s", phase)
		}
		if _, err := core.ServiceAccounts("default").Get(ctx, "default", get); !apierrors.IsNotFound(err) {
			t.Errorf("the default service account: %v", err)
		}
		if _, err := bare.admin().BatchV1().Jobs("").List(ctx, metav1.ListOptions{}); !apierrors.IsNotFound(err) {
			t.Errorf("jobs: %v", err)
		}
		kubectl := exec.Command(dir+"/kubectl", "--server=http://127.0.0.1:"+plain, "--cache-dir="+t.TempDir(), "get", "pods")
		h.Run(t, kubectl).Expect(t, 0, "first")
	})
}

func TestEnvtestLeavesNothingAfterAKilledTest(t *testing.T) {
	p := newPlane(t, assets(t))
	var outputs []io.Reader
	var tests []*exec.Cmd
	for i, program := range []*exec.Cmd{p.etcd(), p.apiServer()} {
		test := exec.Command("sh", append([]string{"-c", `"$@" & wait`, "test"}, program.Args...)...)
		output, input, err := os.Pipe()
		test.Stdout = input
		if err := errors.Join(err, test.Start(), input.Close()); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _, _ = test.Process.Kill(), output.Close() })
		outputs, tests = append(outputs, output), append(tests, test)
		[]func(testing.TB){p.awaitEtcd, p.awaitAPI}[i](t)
	}
	for _, test := range tests {
		_, _ = test.Process.Kill(), test.Wait()
	}
	// The pipes end when the programs do.
	h.Must(io.ReadAll(io.MultiReader(outputs...)))
	expectEmpty(t, p.tmp)
}

func TestEnvtestReplacesOnlyItsOwnLinks(t *testing.T) {
	for program, code := range map[string]int{"kubectl-1.30": 1, "lite-old": 0} {
		dir := t.TempDir()
		h.WriteFile(t, filepath.Join(dir, program), "mine")
		if err := os.Symlink(program, filepath.Join(dir, "kubectl")); err != nil {
			t.Fatal(err)
		}
		h.Lite(t, "envtest", "--dir", dir).Expect(t, code)
		if target := h.Must(os.Readlink(filepath.Join(dir, "kubectl"))); (target == program) != (code == 1) {
			t.Errorf("the link to %s now leads to %s", program, target)
		}
	}
}

func TestEnvtestKeepsAFileThatIsNoLink(t *testing.T) {
	dir := t.TempDir()
	h.WriteFile(t, filepath.Join(dir, "kubectl"), "mine")
	h.Lite(t, "envtest", "--dir", dir).Expect(t, 1, "is not a link")
}
