package config

import (
	"net/url"
	"testing"

	"golang.org/x/net/http/httpproxy"
)

func TestTheClusterIsReachedWithoutTheProxy(t *testing.T) {
	t.Setenv("HTTPS_PROXY", "http://proxy.example")
	t.Setenv("NO_PROXY", "")
	t.Setenv("no_proxy", "own.example")
	if err := Default().BypassProxy(); err != nil {
		t.Fatal(err)
	}
	for host, want := range map[string]bool{
		"registry.example": true, "own.example": false, "10.42.0.1:10250": false, "10.43.0.1": false, "hook.default.svc": false,
	} {
		if proxy, _ := httpproxy.FromEnvironment().ProxyFunc()(&url.URL{Scheme: "https", Host: host}); (proxy != nil) != want {
			t.Errorf("%s goes through %v", host, proxy)
		}
	}
}
