package apiserver

import (
	"slices"
	"strings"

	"github.com/lite/lite/pkg/upstream"
)

// forEnvtest undoes the defaults by which a test could tell lite from kube-apiserver, and lets envtest bring the keys.
func forEnvtest(c upstream.Component) upstream.Component {
	undone := []string{
		"allow-privileged", "authorization-mode", "enable-admission-plugins", "profiling", "service-account-jwks-uri",
		"tls-", "client-ca-file", "kubelet-", "requestheader-", "proxy-client-",
	}
	c.Defaults = slices.DeleteFunc(c.Defaults, func(d upstream.Default) bool {
		return slices.ContainsFunc(undone, func(prefix string) bool { return strings.HasPrefix(d.Name, prefix) })
	})
	for i, d := range c.Defaults {
		if d.Name == "service-account-key-file" {
			c.Defaults[i].Unless = append(d.Unless, "service-account-signing-key-file")
		}
	}
	for _, name := range []string{"tls-cert-file", "tls-private-key-file", "client-ca-file", "cert-dir"} {
		delete(c.Refused, name)
	}
	// The usual remedies are flags of `lite server`.
	const sqlite = "lite keeps the cluster in SQLite: leave it out"
	c.Refused["etcd-*"], c.Refused["storage-backend"], c.Refused["[logs]"] = sqlite, sqlite, "lite takes only --v and --logging-format"
	return c
}
