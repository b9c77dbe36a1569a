package config

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"strings"
)

// BypassProxy keeps a proxy that is meant for pulls out of the calls to kubelets, webhooks and aggregated APIs.
// It must come before the first request, when Go reads the variables for good.
func (c Config) BypassProxy() error {
	get := func(name string) string { return cmp.Or(os.Getenv(strings.ToLower(name)), os.Getenv(name)) }
	if get("HTTP_PROXY")+get("HTTPS_PROXY") == "" || get("NO_PROXY") == "*" {
		return nil
	}
	own := []string{get("NO_PROXY"), ".svc", "." + c.ClusterDomain, JoinCIDRs(slices.Concat(c.ClusterCIDRs, c.ServiceCIDRs))}
	// Programs differ in which spelling they prefer.
	list := strings.TrimPrefix(strings.Join(own, ","), ",")
	return errors.Join(os.Setenv("NO_PROXY", list), os.Setenv("no_proxy", list))
}
