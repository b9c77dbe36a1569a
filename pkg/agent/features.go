//go:build linux

package agent

import (
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/lifecycle"
)

// features run on every node, in this order. Their problems are those of the part node-services in `lite status`.
var features = lifecycle.Table[env]{
	{Name: "proxy", Disable: config.FeatureProxy, New: newProxy},
	{Name: "resolv.conf", New: newResolvConf},
	{Name: "dns", Disable: config.FeatureDNS, Objects: "dns.yaml", New: newDNS},
	{Name: "servicelb", Disable: config.FeatureServiceLB, New: newPortProber},
	{Name: "ingress", Disable: config.FeatureIngress, FirstUse: firstIngress, New: newIngress},
	{Name: "local-storage", Disable: config.FeatureLocalStorage, Objects: "local-storage.yaml", New: newLocalStorage},
	{Name: "quiescing", New: newQuiescer},
	{Name: "cni", Disable: config.FeatureCNI, New: newCNI},
	{Name: "network-policy", Disable: config.FeatureNetworkPolicy, When: config.Config.EnforcesPolicies, New: newEnforcer},
	{Name: "wireguard", Disable: config.FeatureWireGuard, When: hasPeers, New: newOverlay},
	{Name: "wasm", Disable: config.FeatureWasm, Objects: "wasm.yaml", New: newWasm},
}
