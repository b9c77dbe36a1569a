package server

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"github.com/lite/lite/pkg/config"
)

// bypassProxy keeps a proxy that is meant for pulls out of the calls to kubelets, webhooks and aggregated APIs.
// It must come before the first request, when Go reads the variables for good.
func bypassProxy(cfg config.Config) error {
	get := func(name string) string { return cmp.Or(os.Getenv(name), os.Getenv(strings.ToLower(name))) }
	if get("HTTP_PROXY")+get("HTTPS_PROXY") == "" || get("NO_PROXY") == "*" {
		return nil
	}
	own := []string{get("NO_PROXY"), ".svc", "." + cfg.ClusterDomain, config.JoinCIDRs(slices.Concat(cfg.ClusterCIDRs, cfg.ServiceCIDRs))}
	return os.Setenv("NO_PROXY", strings.TrimPrefix(strings.Join(own, ","), ","))
}
