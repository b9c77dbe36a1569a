//go:build linux

// Package kubelet runs upstream's kubelet in this process.
package kubelet

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/kubelet/config/v1beta1"
	"k8s.io/kubernetes/cmd/kubelet/app/options"
	kubeletconfig "k8s.io/kubernetes/pkg/kubelet/apis/config"
	conversion "k8s.io/kubernetes/pkg/kubelet/apis/config/v1beta1"
	"sigs.k8s.io/yaml"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/pki"
	"github.com/lite/lite/pkg/upstream"
)

// Host is what the kubelet's settings take from the machine.
type Host struct {
	// Address is the one that only the host and its pods can reach.
	Address netip.Addr
	// The kubelet talks to the router at RuntimeEndpoint, and its cAdvisor to the container runtime behind that.
	RuntimeEndpoint, ContainersEndpoint string
	ResolvConf                          string
	Systemd, MayLowerOOMScore           bool
}

// component holds every departure from the kubelet's defaults that has a flag.
func component(cfg config.Config, keys pki.Files, host Host) upstream.Component {
	const inside = "lite connects the kubelet to the API server"
	c := upstream.Component{
		Defaults: []upstream.Default{
			// lite's own settings.
			{Name: "root-dir", Value: filepath.Join(cfg.DataDir.Node(), "kubelet")},
			{Name: "volume-plugin-dir", Value: cfg.DataDir.VolumePlugins()},
			{Name: "container-runtime-endpoint", Value: host.RuntimeEndpoint},
			{Name: "cluster-domain", Value: cfg.ClusterDomain},
			{Name: "cluster-dns", Value: cfg.DNSAddress().String()},
			{Name: "resolv-conf", Value: host.ResolvConf},
			// lite gives the Node its addresses. The kubelet's own way needs DNS and a default route.
			{Name: "cloud-provider", Value: "external"},

			// Upstream's flags default to an open API on every address.
			{Name: "address", Value: host.Address.String()},
			{Name: "read-only-port", Value: "0"},
			{Name: "healthz-port", Value: "0"},
			{Name: "anonymous-auth", Value: "false"},
			{Name: "authentication-token-webhook", Value: "true"},
			{Name: "authorization-mode", Value: "Webhook"},
			{Name: "client-ca-file", Value: keys.ClientCA.Cert},
			{Name: "tls-cert-file", Value: keys.Serving},
			{Name: "tls-private-key-file", Value: keys.Serving},

			// Small devices have swap, old kernels, and less memory than upstream keeps free.
			{Name: "fail-swap-on", Value: "false"},
			{Name: "fail-cgroupv1", Value: "false"},
			{
				Name:  "eviction-hard",
				Value: "memory.available<24Mi,nodefs.available<5%,nodefs.inodesFree<5%,imagefs.available<5%,imagefs.inodesFree<5%",
			},
			// A lone node has nowhere else to run its pods while it waits out a pressure that is over.
			{Name: "eviction-pressure-transition-period", Value: "30s"},
			{Name: "kube-reserved", Value: "memory=192Mi"},
			{Name: "container-log-max-size", Value: "5Mi"},
			{Name: "container-log-max-files", Value: "2"},
			// Nothing reads these chains when the proxy uses nftables.
			{Name: "make-iptables-util-chains", Value: "false"},
		},
		Refused: map[string]string{
			"hostname-override":          "use --node-name",
			"node-ip":                    "use --node-ip",
			"container-runtime-endpoint": "use --container-runtime-endpoint",
			"image-service-endpoint":     "use --container-runtime-endpoint",
			"cluster-domain":             "use --cluster-domain",
			"pod-cidr":                   "use --cluster-cidr",
			"feature-gates":              "the gates hold for the whole process: pass them with --kube-apiserver-arg",
			"config-dir":                 "use config, which may hold just the fields to change",
			"cloud-provider":             "lite gives the node its addresses",
			"register-node":              "lite registers the node",
			"kubeconfig":                 inside,
			"bootstrap-kubeconfig":       inside,
			"rotate-*":                   "lite renews the certificates",
			"cert-dir":                   "keys are kept in the data directory",
			"lock-file":                  "lite keeps the host to one node",
			"exit-on-lock-contention":    "lite keeps the host to one node",
			"runonce":                    "the kubelet runs as long as lite does",
		},
	}
	for _, name := range []string{"v", "vmodule", "log-*", "logging-format"} {
		c.Refused[name] = "lite has one log: use --log-level and --log-format"
	}
	if host.Systemd {
		c.Defaults = append(c.Defaults, upstream.Default{Name: "cgroup-driver", Value: "systemd"})
	}
	if score, err := os.ReadFile("/proc/self/oom_score_adj"); err == nil && !host.MayLowerOOMScore {
		c.Defaults = append(c.Defaults, upstream.Default{Name: "oom-score-adj", Value: strings.TrimSpace(string(score))})
	}
	return c
}

// Options are the kubelet's flags and configuration.
type Options struct {
	*options.KubeletServer
	ContainersEndpoint string
}

// ParseOptions applies lite's defaults, any configuration file, and then the user's arguments.
func ParseOptions(cfg config.Config, keys pki.Files, host Host) (Options, error) {
	s, err := options.NewKubeletServer()
	if err != nil {
		return Options{}, err
	}
	// The status is still sent as soon as it changes. Each report in between wears the disk.
	s.NodeStatusReportFrequency.Duration = time.Hour
	var flags cliflag.NamedFlagSets
	s.AddFlags(flags.FlagSet("kubelet"))
	c := component(cfg, keys, host)
	if err := c.Apply(flags, cfg.Local.KubeletArgs); err != nil || s.KubeletConfigFile == "" {
		return Options{s, host.ContainersEndpoint}, err
	}
	if err := overlay(&s.KubeletConfiguration, s.KubeletConfigFile); err != nil {
		return Options{s, host.ContainersEndpoint}, fmt.Errorf("config: %s: %w", s.KubeletConfigFile, err)
	}
	// A second use of the same flags would add to lists, and not replace them.
	flags = cliflag.NamedFlagSets{}
	s.AddFlags(flags.FlagSet("kubelet"))
	return Options{s, host.ContainersEndpoint}, upstream.Component{}.Apply(flags, cfg.Local.KubeletArgs)
}

// overlay changes the fields that a KubeletConfiguration file has. Upstream's
// loader would put all others back to its own defaults.
func overlay(c *kubeletconfig.KubeletConfiguration, file string) error {
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	var versioned v1beta1.KubeletConfiguration
	if err := conversion.Convert_config_KubeletConfiguration_To_v1beta1_KubeletConfiguration(c, &versioned, nil); err != nil {
		return err
	}
	if err := yaml.UnmarshalStrict(text, &versioned); err != nil {
		return err
	}
	if len(versioned.FeatureGates) > 0 || versioned.RotateCertificates || versioned.ServerTLSBootstrap ||
		versioned.ContainerRuntimeEndpoint != c.ContainerRuntimeEndpoint {
		return errors.New("lite sets featureGates, rotateCertificates, serverTLSBootstrap and containerRuntimeEndpoint itself: " +
			"leave them out")
	}
	return conversion.Convert_v1beta1_KubeletConfiguration_To_config_KubeletConfiguration(&versioned, c, nil)
}

// Validate runs upstream's checks. Feature gates must be set first.
func (o Options) Validate() error { return options.ValidateKubeletServer(o.KubeletServer) }
