//go:build linux

package agent

import (
	"cmp"
	"net/netip"
	"path/filepath"
	"slices"

	utilfeature "k8s.io/apiserver/pkg/util/feature"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/join"
	"github.com/lite/lite/pkg/node/dns"
	"github.com/lite/lite/pkg/node/host"
	"github.com/lite/lite/pkg/node/images"
	"github.com/lite/lite/pkg/node/kubelet"
	"github.com/lite/lite/pkg/node/network"
	"github.com/lite/lite/pkg/node/proxy"
	"github.com/lite/lite/pkg/node/runtime/containerd"
	"github.com/lite/lite/pkg/node/runtime/cri"
	"github.com/lite/lite/pkg/pki"
)

// options are the node's settings, as upstream has checked them.
type options struct {
	cfg     config.Config
	keys    pki.Files
	network network.Network
	uplinks *network.Uplinks
	kubelet kubelet.Options
	proxy   proxy.Options
}

func networkOf(cfg config.Config) network.Network {
	n := network.Network{
		Cluster: cfg.ClusterCIDRs[0], Services: cfg.ServiceCIDRs[0], OwnCNI: cfg.Runs(config.FeatureCNI), StateDir: host.NetworkDir,
	}
	n.Overlay = cfg.HasOverlay()
	if cfg.Runs(config.FeatureDNS) {
		n.DNSPort = dns.Port
	}
	return n
}

func parseOptions(cfg config.Config, keys pki.Files, problems *config.Problems) options {
	o := options{cfg: cfg, keys: keys, network: networkOf(cfg)}
	o.uplinks = &network.Uplinks{Network: o.network, Fixed: cfg.Local.IP, Interfaces: cfg.Local.Interfaces, File: cfg.DataDir.NodeAddress()}
	machine := kubelet.Host{
		Address: o.network.Address(), ResolvConf: host.ResolvConf, RuntimeEndpoint: "unix://" + host.RouterSocket,
		ContainersEndpoint: cmp.Or(cfg.Local.RuntimeEndpoint, "unix://"+containerd.Socket(host.RunDir)),
		Systemd:            host.UsesSystemd(), MayLowerOOMScore: host.MayLowerOOMScore(),
	}
	problems.Add("feature-gates", utilfeature.DefaultMutableFeatureGate.SetFromMap(map[string]bool{cri.HandlerGate: true}))
	var err error
	o.kubelet, err = kubelet.ParseOptions(cfg, keys, machine)
	if err == nil {
		o.checkRuntime(problems)
		err = o.kubelet.Validate()
		if o.kubelet.Address == machine.Address.String() {
			o.network.KubeletPort = int(o.kubelet.Port)
			o.network.OpenKubelet = cfg.Role == config.RoleAgent || cfg.Joinable() && cfg.Datastore.Shared()
		}
	}
	problems.Add("kubelet-arg", err)
	o.proxy, err = proxy.ParseOptions(cfg)
	problems.Add("kube-proxy-arg", err)
	return o
}

// adopt replaces the settings that are the cluster's to choose.
func (o options) adopt(c join.Cluster) (options, error) {
	cfg := o.cfg
	var problems config.Problems
	if !cfg.Runs(config.FeatureCNI) && !slices.Contains(c.Disabled, string(config.FeatureCNI)) {
		problems.Errorf("this cluster's pods are on lite's network, which container-runtime-endpoint and disable=cni rule out: " +
			"leave them out, or start the servers with --disable=cni")
	}
	cfg.ClusterCIDRs, cfg.ServiceCIDRs, cfg.ClusterDomain = []netip.Prefix{c.Pods}, []netip.Prefix{c.Services}, c.Domain
	for _, feature := range c.Disabled {
		cfg.Local.Disabled = append(cfg.Local.Disabled, config.Feature(feature))
	}
	cfg.Local.EncryptPodTraffic = cfg.Local.EncryptPodTraffic || c.Encrypted
	if cfg.Local.EncryptPodTraffic && !cfg.HasOverlay() {
		problems.Errorf("encrypt-pod-traffic: is set here or on the servers, but cni or wireguard is disabled: leave one of those out")
	}
	adopted := parseOptions(cfg, o.keys, &problems)
	return adopted, problems.Err()
}

// CheckHost lists what this machine lacks for the configured node. It changes nothing.
func CheckHost(cfg config.Config) error {
	if cfg.Node != config.NodeLocal {
		return nil
	}
	// A cluster that has run must come up on any network. Its status then tells of a clash.
	// An agent does not know its ranges yet.
	if err := host.Check(cfg); err != nil || cfg.Role == config.RoleAgent || pki.In(cfg.DataDir.PKI()).Exist() {
		return err
	}
	return networkOf(cfg).CheckRoutes()
}

func (o options) containerd() containerd.Config {
	c := containerd.Config{
		Root: filepath.Join(o.cfg.DataDir.Node(), "containerd"), RunDir: host.RunDir, SandboxImage: images.SandboxImage,
		SystemdCgroups: o.kubelet.CgroupDriver == "systemd", MayLowerOOMScore: host.MayLowerOOMScore(),
		Runtimes: hostRuntimes(o.cfg), DefaultRuntime: o.cfg.Runtime.Default, Additions: o.cfg.Runtime.ContainerdConfig,
	}
	c.CNIBin, c.CNIConf = o.network.PluginDirs()
	return c
}

// checkRuntime only warns of the registries: the API and the pods that have their images work without them.
func (o options) checkRuntime(problems *config.Problems) {
	if err := registriesOf(o.cfg).Check(); err != nil {
		problems.Warnf("private-registry: %s", registriesProblem(err))
	}
	if r := o.cfg.Runtime; r.Default != "" || r.ContainerdConfig != "" {
		_, err := o.containerd().Text()
		problems.Add("configuring containerd", err)
	}
}
