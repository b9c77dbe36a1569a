package config

import (
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// DefaultRegistries is read if it exists and no other file is named.
const DefaultRegistries = "/etc/lite/registries.yaml"

// FeatureRuntimes is the RuntimeClasses of the runtimes that the host has.
const FeatureRuntimes Feature = "runtimes"

// Runtime holds the settings of the local node's pulls and containers.
type Runtime struct {
	Registries       string
	OnlyMirrors      bool
	ContainerdConfig string
	Default          string
}

// Label is one of the local node's.
type Label struct{ Key, Value string }

func runtimeSettings() []Setting {
	return []Setting{
		commaList("node-label", "`KEY=VALUE` label of the local node; repeatable",
			nodeLabel, func(c *Config) *[]Label { return &c.NodeLabels }),
		commaList("node-taint", "`KEY=VALUE:EFFECT` taint of the local node; repeatable",
			nodeTaint, func(c *Config) *[]corev1.Taint { return &c.NodeTaints }),
		scalar("private-registry", "`FILE` of registry mirrors, credentials and CAs (default: "+DefaultRegistries+")",
			orEmpty(pathOf[string]()), func(c *Config) *string { return &c.Runtime.Registries }),
		scalar("disable-default-registry-endpoint", "never pull from a registry itself if that file gives it a mirror",
			boolean, func(c *Config) *bool { return &c.Runtime.OnlyMirrors }),
		scalar("containerd-config", "TOML `FILE` that is laid over the configuration of lite's containerd",
			orEmpty(pathOf[string]()), func(c *Config) *string { return &c.Runtime.ContainerdConfig }),
		scalar("default-runtime", "`NAME` of the runtime for pods with no RuntimeClass, such as crun or nvidia (default: runc)",
			orEmpty(domain), func(c *Config) *string { return &c.Runtime.Default }),
	}
}

var nodeLabel = codec[Label]{
	parse: func(s, _ string) (Label, error) {
		key, value, _ := strings.Cut(s, "=")
		if !strings.Contains(s, "=") || len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(value)) > 0 {
			return Label{}, errors.New("is not a label such as disk=ssd")
		}
		return Label{key, value}, nil
	},
	format: func(l Label) string { return l.Key + "=" + l.Value },
}

var nodeTaint = codec[corev1.Taint]{
	parse: func(s, _ string) (corev1.Taint, error) {
		node, err := parseSimulatedNode("node,"+s, "")
		if err != nil || len(node.Taints) == 0 {
			return corev1.Taint{}, errors.New("is not a taint such as gpu=yes:NoSchedule, or one with PreferNoSchedule or NoExecute")
		}
		return node.Taints[0], nil
	},
	format: func(t corev1.Taint) string { return t.ToString() },
}

func (c Config) validateRuntime(p *Problems) {
	switch r := c.Runtime; {
	case c.Node != NodeLocal && len(c.Fleet.Sources) == 0 && (r != Runtime{} || len(c.NodeLabels)+len(c.NodeTaints) > 0):
		p.Warnf("node: is %s, so node-label, node-taint and the settings of pulls and runtimes have no effect: set it to local", c.Node)
	case c.Local.RuntimeEndpoint != "" && r.ContainerdConfig+r.Default != "":
		p.Errorf("container-runtime-endpoint: that runtime has its own configuration: leave out containerd-config and default-runtime")
	case c.Local.RuntimeEndpoint != "" && r.Registries != "":
		p.Warnf("private-registry: with container-runtime-endpoint, it applies only to WebAssembly")
	}
}
