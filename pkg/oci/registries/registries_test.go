package registries

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func source(t *testing.T, text string) Source {
	path := filepath.Join(t.TempDir(), "registries.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Source{File: path, OnlyMirrors: true}
}

func TestEndpoints(t *testing.T) {
	s := source(t, `
mirrors:
  docker.io: {endpoint: ["a.example", "localhost:5000", "https://b.example/v2/hub/"]}
  "*": {endpoint: ["http://all.example"]}
  direct.example:
configs:
  "https://index.docker.io/v2": {auth: {auth: YW5uOnB3}}
  a.example:
`)
	s.OnlyMirrors = false
	f, err := s.read()
	if err != nil {
		t.Fatal(err)
	}
	for registry, want := range map[string]string{
		"docker.io":      "https://a.example/v2 http://localhost:5000/v2 https://b.example/v2/hub ann@https://registry-1.docker.io/v2",
		"quay.io":        "http://all.example/v2 https://quay.io/v2",
		"direct.example": "https://direct.example/v2",
	} {
		all, err := s.endpoints(f, registry)
		var got []string
		for _, e := range all {
			got = append(got, strings.TrimPrefix(e.credential.Username+"@"+e.url.String(), "@"))
		}
		if err != nil || strings.Join(got, " ") != want {
			t.Errorf("%s has %s, %v", registry, got, err)
		}
	}
}

func TestFaultsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"mirrors: {a: {endpoints: [b]}}":          `unknown field "endpoints"`,
		"mirrors: {a: {endpoint: ['ftp://b']}}":   "is not a URL",
		"mirrors: {a: {rewrite: {'(': b}}}":       "the rewrite of a",
		"configs: {a: {tls: {ca_file: /absent}}}": "ca_file",
		"configs: {a: {auth: {auth: '!'}}}":       "base64",
	} {
		if err := source(t, text).Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: want %q in %v", text, want, err)
		}
	}
	if err := (Source{File: "/absent", Required: true}).Check(); err == nil {
		t.Error("a file that was named may be missing")
	}
}

func TestATokenIsFetchedForTheRewrittenNameWithThePodsSecret(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		switch {
		case r.URL.Path == "/token" && password == "pods" && r.URL.Query().Get("scope") == "repository:hub/app:pull":
			_, _ = io.WriteString(w, `{"token": "good"}`)
		case r.Header.Get("Authorization") == "Bearer good":
			_, _ = io.WriteString(w, r.URL.String())
		default:
			w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+r.Host+`/token",scope="repository:hub/app:pull"`)
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	defer server.Close()
	s := source(t, fmt.Sprintf("mirrors: {docker.io: {endpoint: [%q], rewrite: {^library: hub}}}\n"+
		"configs: {'*': {auth: {username: a, password: stale}}}", server.URL))
	if pull, err := source(t, "").Begin("docker.io", Credential{}); pull != nil || err != nil {
		t.Fatal("an empty file covers a registry", err)
	}
	pull, err := s.Begin("docker.io", Credential{Username: "a", Password: "pods"})
	if err != nil {
		t.Fatal(err)
	}
	defer pull.Close()
	response, err := pull.RoundTrip(httptest.NewRequest(http.MethodGet, "/v2/library/app/manifests/1", nil))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	if got, _ := io.ReadAll(response.Body); string(got) != "/v2/hub/app/manifests/1?ns=docker.io" {
		t.Errorf("the mirror was asked for %s", got)
	}
}
