package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Local holds the settings of --node=local.
type Local struct {
	Name            string     // empty means the one on record, or the host's
	IP              netip.Addr // the zero value means detect
	Interfaces      []string   // patterns for the names of links; empty means all
	RuntimeEndpoint string     // empty means a containerd of lite's own
	Disabled        []Feature
	KubeletArgs     []Arg
	ProxyArgs       []Arg
	// ShutdownGrace is the most that pods get to stop in.
	ShutdownGrace time.Duration
	// NoNetworkPolicy is k3s's way to say disable=network-policy.
	NoNetworkPolicy bool
	// EncryptPodTraffic extends WireGuard to the nodes that share a link.
	EncryptPodTraffic bool
	// Declined means that the user has asked for --node=none, and not just left the setting out.
	Declined bool
}

// Feature is a word of --disable. The tables of features say which there are.
type Feature string

// The words that code outside their own rows asks about.
const (
	FeatureCNI           Feature = "cni"
	FeatureConsole       Feature = "console"
	FeatureDNS           Feature = "dns"
	FeatureIngress       Feature = "ingress"
	FeatureHelm          Feature = "helm-controller"
	FeatureLocalStorage  Feature = "local-storage"
	FeatureMetrics       Feature = "metrics"
	FeatureProxy         Feature = "proxy"
	FeatureServiceLB     Feature = "servicelb"
	FeatureWireGuard     Feature = "wireguard"
	FeatureWasm          Feature = "wasm"
	FeatureNetworkPolicy Feature = "network-policy"
)

// Runs reports whether lite supplies the feature. Another runtime's own configuration picks its CNI.
func (c Config) Runs(feature Feature) bool {
	if feature == FeatureNetworkPolicy && c.Local.NoNetworkPolicy {
		return false
	}
	return !slices.Contains(c.Local.Disabled, feature) && (feature != FeatureCNI || c.Local.RuntimeEndpoint == "")
}

// EnforcesPolicies reports whether lite enforces NetworkPolicy, which it can only on its own network.
func (c Config) EnforcesPolicies() bool { return c.Runs(FeatureCNI) && c.Runs(FeatureNetworkPolicy) }

// HasOverlay reports whether lite joins the pods of nodes on different networks.
func (c Config) HasOverlay() bool { return c.Runs(FeatureCNI) && c.Runs(FeatureWireGuard) }

// DNSAddress is the tenth of the Services' range, as is the custom.
func (c Config) DNSAddress() netip.Addr {
	addr := c.ServiceCIDRs[0].Addr()
	for range 10 {
		addr = addr.Next()
	}
	return addr
}

func nodeSettings() []Setting {
	return []Setting{
		scalar("node", "what runs pods: `KIND` is none, local or simulated",
			oneOf(NodeNone, NodeLocal, NodeSimulated), func(c *Config) *Node { return &c.Node }),
		list("simulated-node", "simulated `NODE` with its labels and taints, as in a,zone=east,disk=ssd,gpu=yes:NoSchedule; repeatable",
			simulatedNode, func(c *Config) *[]SimulatedNode { return &c.SimulatedNodes }),
		scalar("node-name", "`NAME` of the local node (default: the host's name at the first start)",
			orEmpty(domain), func(c *Config) *string { return &c.Local.Name }),
		scalar("node-ip", "`IP` address of the local node (default: detected, and followed)",
			address, func(c *Config) *netip.Addr { return &c.Local.IP }),
		commaList("interfaces", "`NAME` of a link, such as eth0 or eth*, to which the node's address, "+
			"load balancers and the Ingress keep; "+
			"repeatable (default: all)", linkPattern, func(c *Config) *[]string { return &c.Local.Interfaces }),
		scalar("container-runtime-endpoint", "`SOCKET` of a CRI runtime for the local node (default: a containerd of lite's own)",
			orEmpty(socket), func(c *Config) *string { return &c.Local.RuntimeEndpoint }),
		commaList("disable", "`FEATURE` to leave out; repeatable",
			featureName, func(c *Config) *[]Feature { return &c.Local.Disabled }),
		scalar("disable-network-policy", "enforce no NetworkPolicy, as with --disable=network-policy",
			boolean, func(c *Config) *bool { return &c.Local.NoNetworkPolicy }),
		scalar("encrypt-pod-traffic", "use WireGuard also between nodes that share a network; on a server, this holds for every node",
			boolean, func(c *Config) *bool { return &c.Local.EncryptPodTraffic }),
		scalar("shutdown-grace-period", "`DURATION` within which the pods are stopped when the machine shuts down",
			period(false), func(c *Config) *time.Duration { return &c.Local.ShutdownGrace }),
		list("kubelet-arg", "`NAME=VALUE` flag of the local node's kubelet; repeatable",
			upstreamArg, func(c *Config) *[]Arg { return &c.Local.KubeletArgs }),
		list("kube-proxy-arg", "`NAME=VALUE` flag of its kube-proxy; repeatable",
			upstreamArg, func(c *Config) *[]Arg { return &c.Local.ProxyArgs }),
	}
}

var featureName = codec[Feature]{
	parse:  func(s, _ string) (Feature, error) { return cmp.Or(k3sWords[s], Feature(s)), nil },
	format: func(f Feature) string { return string(f) },
}

var linkPattern = codec[string]{
	parse: func(s, _ string) (string, error) {
		_, err := path.Match(s, "")
		if _, notAddress := netip.ParseAddr(s); err != nil || notAddress == nil || s == "" || strings.ContainsAny(s, "/ ") {
			return "", errors.New("is not the name of a link, such as eth0, or a pattern such as eth*")
		}
		return s, nil
	},
	format: same,
}

var socket = codec[string]{
	parse: func(s, _ string) (string, error) {
		path := strings.TrimPrefix(s, "unix://")
		if !filepath.IsAbs(path) {
			return "", errors.New("is not a socket such as unix:///run/containerd/containerd.sock")
		}
		return "unix://" + path, nil
	},
	format: same,
}

func orEmpty(k codec[string]) codec[string] {
	parse := k.parse
	k.parse = func(s, base string) (string, error) {
		if s == "" {
			return "", nil
		}
		return parse(s, base)
	}
	return k
}

// NodesFit returns why lite's nodes could not work with the ranges, or nil.
func (c Config) NodesFit() error {
	if slices.ContainsFunc(slices.Concat(c.ServiceCIDRs, c.ClusterCIDRs), func(r netip.Prefix) bool { return !r.Addr().Is4() }) {
		return errors.New("node: the local node has only IPv4: give one IPv4 range each as service-cidr and cluster-cidr")
	}
	if len(c.ServiceCIDRs) > 0 && !c.ServiceCIDRs[0].Contains(c.DNSAddress()) {
		return fmt.Errorf("service-cidr: %s has no tenth address for DNS: it must be /28 or larger", c.ServiceCIDRs[0])
	}
	return nil
}

// MayHaveNodes reports whether the cluster may get a node of lite's, here or elsewhere.
func (c Config) MayHaveNodes() bool {
	return c.NodesFit() == nil && (c.Node == NodeLocal || c.Joinable() || c.Elects())
}

func (c Config) validateNode(p *Problems) {
	l := c.Local
	if l.EncryptPodTraffic && !c.HasOverlay() {
		p.Errorf("encrypt-pod-traffic: needs lite's own network and its WireGuard: leave it out, or disable neither cni nor wireguard")
	}
	if c.Node != NodeLocal {
		// A device of a fleet has a name, with or without a node.
		named := l.Name != "" && len(c.Fleet.Sources) == 0 && c.Fleet.ReportURL == ""
		if named || l.IP.IsValid() || l.RuntimeEndpoint != "" || len(l.Interfaces)+len(l.KubeletArgs)+len(l.ProxyArgs) > 0 {
			p.Warnf("node: is %s, so the settings of the local node have no effect: set it to local", c.Node)
		}
		return
	}
	if err := c.NodesFit(); err != nil {
		p.Errorf("%v", err)
	}
	if l.IP.IsValid() && (!l.IP.Is4() || !l.IP.IsGlobalUnicast()) {
		p.Errorf("node-ip: pods could not reach %s: give an IPv4 address of this host that is not loopback, or none", l.IP)
	}
	if len(l.Name) > 63 {
		p.Errorf("node-name: is also a label, so it may have 63 characters at most")
	}
}
