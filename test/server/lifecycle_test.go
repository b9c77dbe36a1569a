package server

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lite/lite/pkg/datadir"
	h "github.com/lite/lite/test/harness"
)

func TestRestartKeepsEverything(t *testing.T) {
	// Longer than a socket's path may be, and full of what a URI would misread.
	dir := datadir.Dir(filepath.Join(t.TempDir(), "a b#c%20d?e=f&g,h:i'j", strings.Repeat("x", 200), strings.Repeat("y", 100)))
	s := h.StartIn(t, dir)
	h.Eventually(t, "a quoted path", s.LogHas("export KUBECONFIG='"+strings.ReplaceAll(dir.Kubeconfig(), "'", `'\''`)+"'"))
	old, kubeconfig := s.Client.CoreV1().ConfigMaps("default"), h.Must(os.ReadFile(dir.Kubeconfig()))
	port := "--https-listen-port=" + s.REST.Host[strings.LastIndexByte(s.REST.Host, ':')+1:]
	token := strings.TrimSpace(s.Kubectl(t, "create", "token", "default"))

	for round, end := range []func(){func() { s.Stop(t) }, func() { s.Kill() }} {
		made := h.Must(old.Create(t.Context(), &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: strconv.Itoa(round)},
		}, metav1.CreateOptions{}))
		watch := h.Must(old.Watch(t.Context(), metav1.ListOptions{ResourceVersion: made.ResourceVersion}))
		end()
		for range watch.ResultChan() {
		}
		s.Lite(t, "status").Expect(t, 1, "down")

		s = h.StartIn(t, dir, port)
		h.Eventually(t, "the object, through the old kubeconfig", func() error {
			got, err := old.Get(t.Context(), made.Name, metav1.GetOptions{})
			if err == nil && got.UID != made.UID {
				t.Fatalf("got another object: %v", got)
			}
			return err
		})
	}
	if got := h.WhoAmI(t, s.WithToken(token)); got != "system:serviceaccount:default:default" {
		t.Errorf("the old token: %s", got)
	}
	if string(h.Must(os.ReadFile(dir.Kubeconfig()))) != string(kubeconfig) {
		t.Error("the kubeconfig changed")
	}
	s.Stop(t)
	expectEndpoint(t, h.StartIn(t, dir), "192.0.2.1") // with the new port
}

// TestInterruptedFirstStart stops a first start as each of its steps begins.
func TestInterruptedFirstStart(t *testing.T) {
	exists := func(name string) func(*h.Server) bool {
		return func(s *h.Server) bool {
			_, err := os.Stat(s.Dir.Join(name))
			return err == nil
		}
	}
	logged := func(phrase string) func(*h.Server) bool {
		return func(s *h.Server) bool { return strings.Contains(s.Log(), phrase) }
	}
	for name, c := range map[string]struct {
		reached func(*h.Server) bool
		signal  syscall.Signal
	}{
		"lock":            {exists("lock"), syscall.SIGKILL},
		"keys":            {exists("pki/client-ca.key"), syscall.SIGKILL},
		"database":        {exists("db"), syscall.SIGKILL},
		"API":             {logged("Serving securely"), syscall.SIGKILL},
		"roles":           {logged("Reconciling a built-in role"), syscall.SIGKILL},
		"controllers":     {logged("serving the API"), syscall.SIGKILL},
		"API, gently":     {logged("Serving securely"), syscall.SIGTERM},
		"storage, gently": {exists("db"), syscall.SIGTERM},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := h.NewDir(t)
			s := h.Launch(t, dir, h.ServerCommand(t, dir, "--log-level=debug"))
			for began := time.Now(); !c.reached(s); time.Sleep(200 * time.Microsecond) {
				if time.Since(began) > h.Patience {
					t.Fatal("the step never came")
				}
			}
			_ = s.Cmd.Process.Signal(c.signal)
			if state := s.Wait(t); c.signal == syscall.SIGTERM && !state.Success() {
				t.Errorf("after SIGTERM: %v", state)
			}
			s = h.StartIn(t, dir)
			s.Lite(t, "status").Expect(t, 0)
			h.Must(s.Client.CoreV1().Pods("default").Create(t.Context(), h.Pod("after"), metav1.CreateOptions{}))
		})
	}
}

// A request that waits on a webhook makes a stop take its full grace period.
func TestStopWithStuckRequest(t *testing.T) {
	for name, twice := range map[string]bool{"one signal": false, "two signals": true} {
		t.Run(name, func(t *testing.T) {
			s := h.Start(t)
			called, release := make(chan struct{}, 100), make(chan struct{})
			hook := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
				called <- struct{}{}
				<-release
			}))
			defer hook.Close()
			defer close(release)
			s.Apply(t, h.Webhook(hook, "secrets"))
			h.Eventually(t, "a stuck request", func() error {
				done := make(chan error, 1)
				go func() {
					_, err := s.Client.CoreV1().Secrets("default").Create(t.Context(), &corev1.Secret{
						ObjectMeta: metav1.ObjectMeta{GenerateName: "s"},
					}, metav1.CreateOptions{})
					done <- fmt.Errorf("it ended: %v", err)
				}()
				select {
				case err := <-done:
					return err
				case <-called:
					return nil
				}
			})
			if !twice {
				s.Stop(t)
				return
			}
			// Two kinds, since the kernel merges two of one.
			_, _ = s.Cmd.Process.Signal(syscall.SIGINT), s.Cmd.Process.Signal(syscall.SIGTERM)
			if code := s.Wait(t).ExitCode(); code != 128+int(syscall.SIGTERM) && code != 128+int(syscall.SIGINT) {
				t.Errorf("exit code %d", code)
			}
		})
	}
}

func TestStatusWaits(t *testing.T) {
	dir := h.NewDir(t)
	h.Lite(t, "status", "--data-dir", string(dir), "-o", "json").Expect(t, 1, `"state": "down"`)
	h.Lite(t, "status", "--data-dir", string(dir), "--wait", "--timeout=100ms").Expect(t, 1,
		"no server is running", "not ready after 100ms")
	h.Lite(t, "kubectl", "--data-dir", string(dir), "get", "pods").Expect(t, 1, "no server is running")
	h.Lite(t, "kubectl", "--data-dir", string(dir), "version", "--client").Expect(t, 0)

	h.WriteFile(t, filepath.Join(dir.Manifests(), "bad.yaml"), "kind: [")
	h.WriteFile(t, filepath.Join(dir.Manifests(), "good.yml"), "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: good}")
	s := h.Launch(t, dir, h.ServerCommand(t, dir))
	s.Lite(t, "status", "--wait").Expect(t, 3, "degraded", "bad.yaml")
	s.Kubectl(t, "get", "configmap", "good")

	other := h.WriteFile(t, filepath.Join(t.TempDir(), "other"), "apiVersion: v1\nkind: Config\ncurrent-context: elsewhere")
	s.Lite(t, "kubectl", "config", "current-context").Expect(t, 0, "lite")
	s.Lite(t, "kubectl", "config", "current-context", "--kubeconfig", other).Expect(t, 0, "elsewhere")
	cmd := h.Command(t, "kubectl", "config", "current-context")
	cmd.Env = append(cmd.Env, "KUBECONFIG="+other, "LITE_DATA_DIR="+string(dir))
	h.Run(t, cmd).Expect(t, 0, "elsewhere")
}
