package apiserver

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"
	"k8s.io/kubernetes/plugin/pkg/admission/noderestriction"

	"github.com/lite/lite/pkg/config"
	joinserver "github.com/lite/lite/pkg/join/server"
	"github.com/lite/lite/pkg/nodes"
	"github.com/lite/lite/pkg/pki"
	"github.com/lite/lite/pkg/upstream"
)

// component holds every departure from kube-apiserver's defaults.
func component(cfg config.Config, keys pki.Files) upstream.Component {
	issuer := "https://kubernetes.default.svc." + cfg.ClusterDomain
	const own, peers = "use --datastore-endpoint and the other --datastore-* flags", "lite publishes its servers itself"
	return upstream.Component{
		Defaults: []upstream.Default{
			// lite's own settings.
			{Name: "service-cluster-ip-range", Value: config.JoinCIDRs(cfg.ServiceCIDRs)},
			{Name: "allow-privileged", Value: strconv.FormatBool(cfg.AllowPrivileged)},
			{Name: "disable-http2-serving", Value: strconv.FormatBool(cfg.DisableHTTP2)},

			// Upstream's default lets anyone do anything.
			{Name: "authorization-mode", Value: "Node,RBAC", Unless: []string{"authorization-config"}},
			{Name: "enable-admission-plugins", Value: noderestriction.PluginName, Keep: true},
			{Name: "enable-bootstrap-token-auth", Value: strconv.FormatBool(cfg.Joinable())},
			{Name: "profiling", Value: "false"},

			// Keys and identities.
			{Name: "tls-cert-file", Value: keys.Serving},
			{Name: "tls-private-key-file", Value: keys.Serving},
			{Name: "client-ca-file", Value: keys.ClientCA.Cert},
			{Name: "kubelet-certificate-authority", Value: keys.KubeletCAs},
			{Name: "kubelet-client-certificate", Value: keys.KubeletClient},
			{Name: "kubelet-client-key", Value: keys.KubeletClient},
			{
				Name: "service-account-key-file", Value: keys.ServiceAccountKey, Keep: true,
				Unless: []string{"service-account-signing-endpoint"},
			},
			{Name: "service-account-signing-key-file", Value: keys.ServiceAccountKey, Unless: []string{"service-account-signing-endpoint"}},
			{Name: "service-account-issuer", Value: issuer},
			{Name: "service-account-jwks-uri", Value: issuer + "/openid/v1/jwks", Unless: []string{"service-account-issuer"}},

			// Aggregation needs a front proxy, and upstream has no default for it.
			{Name: "requestheader-client-ca-file", Value: keys.FrontProxyCA.Cert},
			{Name: "requestheader-allowed-names", Value: pki.FrontProxyName, Keep: true},
			{Name: "requestheader-username-headers", Value: "X-Remote-User"},
			{Name: "requestheader-uid-headers", Value: "X-Remote-Uid"},
			{Name: "requestheader-group-headers", Value: "X-Remote-Group"},
			{Name: "requestheader-extra-headers-prefix", Value: "X-Remote-Extra-"},
			{Name: "proxy-client-cert-file", Value: keys.FrontProxyClient},
			{Name: "proxy-client-key-file", Value: keys.FrontProxyClient},

			// Without a proxy on this host, a cluster IP leads nowhere.
			{Name: "enable-aggregator-routing", Value: "true"},
			// Small devices seldom have their host names in DNS.
			{Name: "kubelet-preferred-address-types", Value: string(nodes.TunnelAddressType) + ",InternalIP,ExternalIP,Hostname"},
			// The first two each renew a lease every 10 s: one is for peers, and one for peers of another version.
			// Native histograms repeat the classic ones, in buckets that take megabytes more with every hour of work.
			{
				Name: "feature-gates", Keep: true,
				Value: fmt.Sprintf("APIServerIdentity=%t,UnknownVersionInteroperabilityProxy=false,NativeHistograms=false",
					cfg.Datastore.Shared()),
			},
			// Open watches must not hold up a stop.
			{Name: "shutdown-watch-termination-grace-period", Value: watchGrace.String()},
			// SQLite is in this process, and has the objects and their history already: see package direct.
			{Name: "watch-cache", Value: strconv.FormatBool(cfg.Datastore.Shared())},
			// The datastore compacts itself.
			{Name: "etcd-compaction-interval", Value: "0"},
		},
		Refused: map[string]string{
			"bind-address":             "use --bind-address",
			"secure-port":              "use --https-listen-port",
			"advertise-address":        "use --advertise-address",
			"service-cluster-ip-range": "use --service-cidr",
			"tls-cert-file": "the kubeconfig trusts only lite's authority: use --tls-san, " +
				"or tls-sni-cert-key for a certificate of your own",
			"tls-private-key-file": "use tls-sni-cert-key",
			"client-ca-file": "the kubeconfig depends on lite's authority: " +
				"append your own to pki/client-ca.crt in the data directory",
			"cert-dir":                 "keys are kept in the data directory",
			"permit-*":                 "lite opens the listener itself",
			"shutdown-*":               "lite stops within two seconds",
			"etcd-*":                   own,
			"storage-backend":          own,
			"endpoint-reconciler-type": peers,
			"apiserver-count":          peers,
			"peer-*":                   peers,
		},
	}
}

// Options are the API server's flags, parsed.
type Options struct {
	upstream *options.ServerRunOptions
	cfg      config.Config
}

// ParseOptions applies lite's defaults and the user's arguments. It touches no file.
func ParseOptions(cfg config.Config, keys pki.Files) (Options, error) {
	o := Options{options.NewServerRunOptions(), cfg}
	admission := o.upstream.Admission.GenericAdmission
	// It comes last, as it writes to the join tokens when it lets a Node be deleted.
	admission.Plugins.Register(joinserver.PluginName, joinserver.NewPlugin)
	admission.RecommendedPluginOrder = append(slices.Clone(admission.RecommendedPluginOrder), joinserver.PluginName)
	flags := component(cfg, keys)
	if cfg.Envtest.StandIn {
		flags = forEnvtest(flags)
	}
	err := flags.Apply(o.upstream.Flags(), cfg.APIServerArgs)
	if i := slices.Index(admission.EnablePlugins, noderestriction.PluginName); i >= 0 &&
		slices.Contains(admission.DisablePlugins, noderestriction.PluginName) {
		admission.EnablePlugins = slices.Delete(admission.EnablePlugins, i, i+1)
	}
	return o, err
}

// Validate runs those of upstream's checks that need no keys yet. Feature
// gates must be set first.
func (o Options) Validate() error {
	s := o.upstream
	s.Authorization.Complete()
	errs := slices.Concat(
		s.GenericServerRunOptions.Validate(), s.Authentication.Validate(), s.Authorization.Validate(),
		s.Audit.Validate(), s.Admission.Validate(), s.Metrics.Validate(), s.EgressSelector.Validate(), s.Traces.Validate(),
	)
	for _, arg := range o.cfg.APIServerArgs {
		if strings.HasSuffix(arg.Name, "-file") && arg.Value != "" {
			if _, err := os.Stat(arg.Value); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", arg.Name, err))
			}
		}
	}
	return errors.Join(errs...)
}
