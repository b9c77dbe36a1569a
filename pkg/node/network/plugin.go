//go:build linux

package network

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"github.com/containernetworking/cni/pkg/skel"
	"github.com/containernetworking/cni/pkg/types"
	cni "github.com/containernetworking/cni/pkg/types/100"
	"github.com/containernetworking/cni/pkg/version"
	"github.com/containernetworking/plugins/pkg/netlinksafe"
	"github.com/containernetworking/plugins/pkg/ns"
	"github.com/vishvananda/netlink"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/hostfs"
)

// The names by which the runtime calls lite's binary. containerd always calls the second.
const (
	pluginName   = "lite-cni"
	loopbackName = "loopback"
)

// pluginConfig is the plugin's entry in the network's configuration, with what the runtime adds.
type pluginConfig struct {
	CNIVersion    string          `json:"cniVersion,omitempty"`
	Type          string          `json:"type"`
	Capabilities  map[string]bool `json:"capabilities"`
	Network       Network         `json:"network"`
	RuntimeConfig struct {
		PortMappings []portMapping `json:"portMappings"`
	} `json:"runtimeConfig,omitzero"`
}

// PluginDirs are where a runtime finds the plugins' programs and their configuration.
func (n Network) PluginDirs() (bin, conf string) {
	if !n.OwnCNI {
		return "/opt/cni/bin", "/etc/cni/net.d"
	}
	return filepath.Join(n.StateDir, "bin"), filepath.Join(n.StateDir, "conf")
}

// InstallPlugin makes this binary the runtime's CNI plugin.
func (n Network) InstallPlugin() error {
	bin, conf := n.PluginDirs()
	self, err := os.Executable()
	if err = errors.Join(err, os.MkdirAll(bin, 0o700), os.MkdirAll(conf, 0o700)); err != nil {
		return err
	}
	for _, name := range []string{pluginName, loopbackName} {
		link := filepath.Join(bin, name)
		if err := hostfs.Remove(link); err != nil {
			return err
		}
		if err := os.Symlink(self, link); err != nil {
			return err
		}
	}
	return atomicfile.WriteJSON(filepath.Join(conf, "lite.conflist"), struct {
		CNIVersion string         `json:"cniVersion"`
		Name       string         `json:"name"`
		Plugins    []pluginConfig `json:"plugins"`
	}{"1.0.0", "lite", []pluginConfig{{Type: pluginName, Capabilities: map[string]bool{"portMappings": true}, Network: n}}})
}

// Plugin returns the CNI plugin that a program of this name is, or nil. It
// takes its request from the environment and standard input, and reports success.
func Plugin(name string) func() bool {
	var funcs skel.CNIFuncs
	nothing := func(*skel.CmdArgs) error { return nil }
	switch name {
	case pluginName:
		funcs = skel.CNIFuncs{Add: answering(connect), Del: configured(disconnect), Check: nothing}
	case loopbackName:
		funcs = skel.CNIFuncs{Add: answering(raiseLoopback), Del: nothing, Check: nothing}
	default:
		return nil
	}
	return func() bool {
		failure := skel.PluginMainFuncsWithError(funcs, version.VersionsStartingFrom("0.3.1"), "lite's CNI plugin")
		if failure != nil {
			_ = failure.Print() // the exit code says enough
		}
		return failure == nil
	}
}

func configured(do func(*skel.CmdArgs, pluginConfig) error) func(*skel.CmdArgs) error {
	return func(args *skel.CmdArgs) error {
		var c pluginConfig
		if err := json.Unmarshal(args.StdinData, &c); err != nil {
			return err
		}
		return do(args, c)
	}
}

func answering(do func(*skel.CmdArgs, pluginConfig, *cni.Result) error) func(*skel.CmdArgs) error {
	return configured(func(args *skel.CmdArgs, c pluginConfig) error {
		result := &cni.Result{CNIVersion: cni.ImplementedSpecVersion}
		if err := do(args, c, result); err != nil {
			return err
		}
		return types.PrintResult(result, c.CNIVersion)
	})
}

func raiseLoopback(args *skel.CmdArgs, _ pluginConfig, result *cni.Result) error {
	result.Interfaces = []*cni.Interface{{Name: "lo", Sandbox: args.Netns}}
	return ns.WithNetNSPath(args.Netns, func(ns.NetNS) error {
		link, err := netlinksafe.LinkByName("lo")
		if err != nil {
			return err
		}
		return netlink.LinkSetUp(link)
	})
}
