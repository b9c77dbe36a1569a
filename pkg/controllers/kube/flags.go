package kube

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"k8s.io/kubernetes/cmd/kube-controller-manager/app"
	managerconfig "k8s.io/kubernetes/cmd/kube-controller-manager/app/config"
	"k8s.io/kubernetes/cmd/kube-controller-manager/app/options"
	componentconfig "k8s.io/kubernetes/pkg/controller/apis/config"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/pki"
	"github.com/lite/lite/pkg/upstream"
)

// refusedInProcess holds the flags that make sense only for a separate program.
func refusedInProcess() map[string]string {
	const (
		noPort = "it has no port of its own: its metrics are on lite's /metrics"
		inside = "lite connects it to the API server: for one elsewhere, use --role=controllers and --kubeconfig"
		shared = "the setting holds for the whole process: pass it with --kube-apiserver-arg"
		elects = "lite elects one leader for all its controllers: use its own --leader-elect-* flags"
	)
	return map[string]string{
		"[secure serving]":          noPort,
		"[authentication]":          noPort,
		"[authorization]":           noPort,
		"[metrics]":                 shared,
		"profiling":                 shared,
		"contention-profiling":      shared,
		"emulated-version":          shared,
		"min-compatibility-version": shared,
		"master":                    inside,
		"kubeconfig":                inside,
		"kube-api-content-type":     inside,
		"kube-api-qps":              "use --kube-api-qps",
		"kube-api-burst":            "use --kube-api-burst",
		"leader-*":                  elects,
		"enable-leader-migration":   elects,
	}
}

// managerComponent holds every departure from kube-controller-manager's defaults.
func managerComponent(cfg config.Config, keys pki.Files) upstream.Component {
	c := upstream.Component{
		Defaults: []upstream.Default{
			// lite's own settings.
			{Name: "controllers", Value: strings.Join(cfg.Controllers, ",")},
			{Name: "cluster-cidr", Value: config.JoinCIDRs(cfg.ClusterCIDRs)},
			{Name: "service-cluster-ip-range", Value: config.JoinCIDRs(cfg.ServiceCIDRs)},
			// Each node takes its pods' addresses from its share of the range.
			{Name: "allocate-node-cidrs", Value: "true"},
			// Upstream's is under /usr/libexec, which the controllers would create.
			{Name: "flex-volume-plugin-dir", Value: cfg.DataDir.VolumePlugins()},
		},
		Refused: refusedInProcess(),
	}
	// Away from the API server, the keys are there only if the user has copied them.
	if _, err := os.Stat(keys.ServiceAccountKey); err == nil || cfg.Role.ServesAPI() {
		c.Defaults = append(c.Defaults, keyDefaults(keys)...)
	}
	c.Refused["controllers"] = "use --controllers"
	c.Refused["cluster-cidr"] = "use --cluster-cidr"
	c.Refused["service-cluster-ip-range"] = "use --service-cidr"
	c.Refused["use-service-account-credentials"] = "each controller always acts as its own service account"
	c.Refused["min-resync-period"] = "lite makes the informers"
	c.Refused["controller-start-interval"] = "lite starts the controllers together"
	c.Refused["controller-shutdown-timeout"] = "lite stops within two seconds"
	return c
}

func keyDefaults(keys pki.Files) []upstream.Default {
	defaults := []upstream.Default{
		{Name: "root-ca-file", Value: keys.ServerCA.Cert},
		{Name: "service-account-private-key-file", Value: keys.ServiceAccountKey},
	}
	// Serving certificates and client certificates have separate authorities.
	oneSigner := []string{"cluster-signing-cert-file", "cluster-signing-key-file"}
	for signer, ca := range map[string]pki.AuthorityFiles{
		"kubelet-serving": keys.ServerCA, "legacy-unknown": keys.ServerCA,
		"kubelet-client": keys.ClientCA, "kube-apiserver-client": keys.ClientCA,
	} {
		defaults = append(defaults,
			upstream.Default{Name: "cluster-signing-" + signer + "-cert-file", Value: ca.Signer, Unless: oneSigner},
			upstream.Default{Name: "cluster-signing-" + signer + "-key-file", Value: ca.Key, Unless: oneSigner})
	}
	return defaults
}

// Options are the controller manager's flags, parsed.
type Options struct {
	upstream *options.KubeControllerManagerOptions
	cfg      config.Config
}

// ParseOptions applies lite's defaults and the user's arguments. It touches no file.
func ParseOptions(cfg config.Config, keys pki.Files) (Options, error) {
	o, err := options.NewKubeControllerManagerOptions()
	if err != nil {
		return Options{}, err
	}
	flags := o.Flags(app.KnownControllers(), app.ControllersDisabledByDefault(), app.ControllerAliases())
	o.SecureServing.BindPort = 0
	return Options{o, cfg}, managerComponent(cfg, keys).Apply(flags, cfg.ControllerManagerArgs)
}

// Validate runs upstream's checks. Feature gates must be set first.
func (o Options) Validate(problems *config.Problems) {
	known, aliases := app.KnownControllers(), app.ControllerAliases()
	selection := &o.upstream.Generic.Controllers
	*selection = slices.DeleteFunc(*selection, func(entry string) bool {
		name := strings.TrimPrefix(entry, "-")
		if entry == "*" || slices.Contains(known, name) || aliases[name] != "" {
			return false
		}
		problems.Errorf("controllers: there is no controller %q: did you mean %q?", name, config.Nearest(name, known))
		return true
	})
	if len(*selection) > 0 && !slices.ContainsFunc(*selection, func(entry string) bool { return entry[0] != '-' }) {
		problems.Warnf("controllers: no controller is selected: write '*,%s' to keep the others", strings.Join(*selection, ","))
	}
	problems.Add("kube-controller-manager-arg", o.upstream.Validate(known, app.ControllersDisabledByDefault(), aliases))
}

func (o Options) componentConfig() (componentconfig.KubeControllerManagerConfiguration, error) {
	var c managerconfig.Config
	if err := o.upstream.ApplyTo(&c, app.KnownControllers(), app.ControllersDisabledByDefault(), app.ControllerAliases()); err != nil {
		return c.ComponentConfig, fmt.Errorf("kube-controller-manager-arg: %w", err)
	}
	return c.ComponentConfig, nil
}

// HasKeys reports whether the controllers can sign certificates and the tokens of Secrets.
func (o Options) HasKeys() bool {
	signing := o.upstream.CSRSigningController
	return o.upstream.SAController.ServiceAccountKeyFile != "" &&
		cmp.Or(signing.ClusterSigningKeyFile, signing.KubeAPIServerClientSignerConfiguration.KeyFile) != ""
}
