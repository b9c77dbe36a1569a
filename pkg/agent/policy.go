//go:build linux

package agent

import (
	"context"
	"path/filepath"

	"github.com/dustin/go-humanize/english"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/join"
	"github.com/lite/lite/pkg/lifecycle"
	"github.com/lite/lite/pkg/node/network/policy"
	"github.com/lite/lite/pkg/status"
)

// PolicySource resolves NetworkPolicies on a server, for its own node or for agents.
func PolicySource(cfg config.Config, caches informers.SharedInformerFactory, client kubernetes.Interface) (*policy.Source, error) {
	settings := policy.Settings{Bridge: networkOf(cfg).Address()}
	if cfg.Runs(config.FeatureDNS) {
		settings.DNS = cfg.DNSAddress()
	}
	return policy.NewSource(settings, caches, client.NetworkingV1())
}

// newEnforcer has no FirstUse, as a pod that starts just after the first policy must not get ahead of it.
func newEnforcer(_ context.Context, env env) (lifecycle.Service, error) {
	enforcer, client := &policy.Enforcer{Network: env.network, Log: env.Log}, env.Clients.Admin("node")
	if env.Member != nil {
		enforcer.Kept = filepath.Join(env.cfg.DataDir.Node(), "policies.json")
		enforcer.Ask = policy.Remote(client.CoreV1().RESTClient(), join.PoliciesPath)
	} else {
		source, err := PolicySource(env.cfg, env.Informers, client)
		if err != nil {
			return lifecycle.Service{}, err
		}
		enforcer.Ask = func(ctx context.Context, q policy.Query) (policy.Answer, error) { return source.Get(ctx, env.Name, q) }
	}
	env.Runtime.router.BeforePod = enforcer.BeforePod
	return lifecycle.Service{Run: enforcer.Run, Health: func(context.Context, *status.Report) []string { return enforcer.Problems() }}, nil
}

// withoutPolicies takes away the rules of a run that enforced them, if this one does not, and warns of those that it ignores.
func withoutPolicies(env env) (lifecycle.Service, error) {
	if env.cfg.EnforcesPolicies() {
		return lifecycle.Service{}, nil
	}
	if err := env.network.RemoveFilter(); err != nil || env.Member != nil {
		return lifecycle.Service{}, err
	}
	policies := env.Informers.Networking().V1().NetworkPolicies().Informer().GetStore()
	return lifecycle.Service{Health: func(_ context.Context, r *status.Report) []string {
		if count := len(policies.ListKeys()); count > 0 {
			r.Warnf("lite ignores %s, as network-policy is disabled", english.Plural(count, "NetworkPolicy object", ""))
		}
		return nil
	}}, nil
}
