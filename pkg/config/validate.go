package config

import (
	"net/netip"
	"os"
)

// validate checks what no single value shows.
func (c Config) validate(p *Problems) {
	if c.DataDir == "" {
		p.Errorf("data-dir: there is no home directory to put it in: pass --data-dir")
	}
	if !c.BindAddress.IsValid() {
		p.Errorf("bind-address: is empty: give 127.0.0.1, or 0.0.0.0 for every address")
	}
	c.validateRanges(p)
	if addr := c.AdvertiseAddress; addr.IsValid() {
		if !addr.IsGlobalUnicast() {
			p.Errorf("advertise-address: Kubernetes does not accept %s as an endpoint: give an address that other hosts can reach, or none",
				addr)
		} else if len(c.ServiceCIDRs) > 0 && addr.Is4() != c.ServiceCIDRs[0].Addr().Is4() {
			p.Errorf("advertise-address: %s is not of the same IP family as the first service-cidr, %s", addr, c.ServiceCIDRs[0])
		} else if c.BindAddress.IsLoopback() {
			p.Warnf("advertise-address: %s is published, but the API listens only on %s: set bind-address too", addr, c.BindAddress)
		}
	}
	if c.WriteKubeconfigMode&0o007 != 0 {
		p.Warnf("write-kubeconfig-mode: %s makes every user who can reach %s a cluster administrator",
			fileMode.format(c.WriteKubeconfigMode), c.WriteKubeconfig)
	}
	for _, dir := range c.ManifestsDirs {
		if _, err := os.Stat(dir); os.IsNotExist(err) && dir != c.DataDir.Manifests() {
			p.Warnf("manifests-dir: %s does not exist", dir)
		}
	}
	c.Datastore.validate(p)
	c.validateBackup(p)
	c.validateNode(p)
	c.validateRuntime(p)
	c.validateSimulatedNodes(p)
	c.validateRole(p)
	c.validateFleet(p)
}

func (c Config) validateRanges(p *Problems) {
	validateFamilies(p, "service-cidr", c.ServiceCIDRs)
	validateFamilies(p, "cluster-cidr", c.ClusterCIDRs)
	for _, services := range c.ServiceCIDRs {
		if services.Addr().BitLen()-services.Bits() < 3 {
			p.Errorf("service-cidr: %s is too small: it needs at least 8 addresses", services)
		}
		for _, pods := range c.ClusterCIDRs {
			if services.Overlaps(pods) {
				p.Errorf("service-cidr %s overlaps cluster-cidr %s: choose separate ranges", services, pods)
			}
		}
	}
	for _, pods := range c.ClusterCIDRs {
		// Upstream gives each node a /24 or a /64, and counts at most 2^16 of the latter.
		if pods.Addr().Is4() && pods.Bits() > 24 {
			p.Errorf("cluster-cidr: %s is too small: it must be /24 or larger", pods)
		} else if pods.Addr().Is6() && (pods.Bits() > 64 || pods.Bits() < 48) {
			p.Errorf("cluster-cidr: %s must be between /48 and /64", pods)
		}
	}
}

func validateFamilies(p *Problems, name string, ranges []netip.Prefix) {
	dualStack := len(ranges) == 2 && ranges[0].Addr().Is4() != ranges[1].Addr().Is4()
	if len(ranges) != 1 && !dualStack {
		p.Errorf("%s: give one range, or one IPv4 and one IPv6 range", name)
	}
}
