package admin

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/lite/lite/pkg/datadir"
)

// Root reads this file, and the service's user can write it.
func TestAKubeconfigNamesNoProgramOrFile(t *testing.T) {
	dir := datadir.Dir(t.TempDir())
	if err := os.WriteFile(dir.Kubeconfig(), []byte(`
apiVersion: v1
kind: Config
clusters:
- name: lite
  cluster: {server: "https://127.0.0.1:6443", certificate-authority-data: Y2E=, certificate-authority: ca.crt,
    proxy-url: "http://127.0.0.1:1", insecure-skip-tls-verify: true}
users:
- name: admin
  user: {client-certificate-data: Y2VydA==, client-key-data: a2V5, client-key: key.pem, tokenFile: token,
    exec: {command: plugin}, auth-provider: {name: oidc}}
`), 0o600); err != nil {
		t.Fatal(err)
	}
	config, err := Kubeconfig(dir)
	if err != nil {
		t.Fatal(err)
	}
	cluster := &api.Cluster{Server: "https://127.0.0.1:6443", CertificateAuthorityData: []byte("ca")}
	user := &api.AuthInfo{ClientCertificateData: []byte("cert"), ClientKeyData: []byte("key")}
	if !reflect.DeepEqual(config.Clusters["lite"], cluster) || !reflect.DeepEqual(config.AuthInfos["admin"], user) {
		t.Errorf("got %+v and %+v", config.Clusters["lite"], config.AuthInfos["admin"])
	}

	link := datadir.Dir(t.TempDir())
	if err := os.Symlink(dir.Kubeconfig(), link.Kubeconfig()); err != nil {
		t.Fatal(err)
	}
	if _, err := Kubeconfig(link); err == nil || !strings.Contains(err.Error(), "is a link") {
		t.Errorf("got %v for a link, want a refusal", err)
	}
}

func TestAnUnlockedDirectoryHasNoServer(t *testing.T) {
	if _, err := Connect(datadir.Dir(t.TempDir())); !errors.Is(err, ErrNotRunning) {
		t.Errorf("got %v, want %v", err, ErrNotRunning)
	}
}

func TestAnswersBecomeErrors(t *testing.T) {
	for _, c := range []struct {
		code       int
		body, want string
		final      bool
	}{
		{http.StatusForbidden, `{"kind": "Status", "message": "not for you"}`, "not for you", false},
		{http.StatusInternalServerError, "the disk is full\n", "the disk is full", false},
		{http.StatusServiceUnavailable, "", "503 Service Unavailable", false},
		{http.StatusConflict, "not with etcd", "not with etcd", true},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.code)
			_, _ = io.WriteString(w, c.body)
		}))
		client := Client{REST: &rest.Config{Host: server.URL}, http: server.Client()}
		err := client.Call(t.Context(), http.MethodGet, "/", nil, nil)
		if _, final := errors.AsType[Refusal](err); err == nil || err.Error() != c.want || final != c.final {
			t.Errorf("%d: got %#v, want %q, as a Refusal: %t", c.code, err, c.want, c.final)
		}
		server.Close()
	}
}
