// Package apiflags turns the flags that envtest gives kube-apiserver into lite's settings.
package apiflags

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/envtest"
)

// Invocation is what envtest has asked for.
type Invocation struct {
	Sources          config.Sources
	EtcdDir, CertDir string
}

// ownSettings are the flags that lite has as settings of its own.
var ownSettings = map[string]string{
	"bind-address": "bind-address", "secure-port": "https-listen-port", "advertise-address": "advertise-address",
	"logging-format": "log-format",
}

var readBelow = []string{"etcd-servers", "service-cluster-ip-range", "insecure-port", "insecure-bind-address"}

// Parse asks the stand-in for etcd where the data is. controllers is the value of config.EnvtestControllersVar.
func Parse(args []string, base config.Config, controllers string) (Invocation, error) {
	flags, err := envtest.ParseFlags(args)
	if err != nil {
		return Invocation{}, err
	}
	full, err := strconv.ParseBool(cmp.Or(controllers, "false"))
	if err != nil {
		return Invocation{}, fmt.Errorf("%s is %q: use true or false", config.EnvtestControllersVar, controllers)
	}
	base.Envtest.StandIn = true
	if !full {
		base.Role, base.Node = config.RoleAPI, config.NodeNone
	}
	given, settings := map[string]string{}, map[string][]string{}
	add := func(setting, value string) { settings[setting] = append(settings[setting], value) }
	for _, flag := range flags {
		given[flag.Name] = flag.Value
		switch name, value := flag.Name, flag.Value; {
		case name == "advertise-address" && net.ParseIP(value).IsLoopback(): // no endpoint may have it, with stock either
		case ownSettings[name] != "":
			settings[ownSettings[name]] = []string{value}
		case name == "v" && value != "0":
			settings["log-level"] = []string{"debug"}
		case slices.Contains(readBelow, name):
		case name == "v", name == "storage-backend" && value == "etcd3":
		case flag.Bare:
			add("kube-apiserver-arg", name)
		default:
			add("kube-apiserver-arg", name+"="+value)
		}
	}
	in := Invocation{CertDir: given["cert-dir"]}
	if given["etcd-servers"] == "" {
		return in, errors.New("this stand-in for kube-apiserver is envtest's to start, with --etcd-servers")
	}
	in.EtcdDir, err = envtest.DataDirOf(given["etcd-servers"])
	if err != nil {
		return in, fmt.Errorf("--etcd-servers: %w", err)
	}
	add("data-dir", filepath.Join(in.EtcdDir, "lite"))
	if _, chosen := given["anonymous-auth"]; !chosen && given["authentication-config"] == "" {
		add("kube-apiserver-arg", "anonymous-auth=true")
	}
	if in.CertDir == "" {
		add("kube-apiserver-arg", "cert-dir="+filepath.Join(in.EtcdDir, "certificates"))
	}
	if key := given["service-account-signing-key-file"]; full && key != "" {
		add("kube-controller-manager-arg", "service-account-private-key-file="+key)
	}
	if full && in.CertDir != "" {
		add("kube-controller-manager-arg", "root-ca-file="+cmp.Or(given["tls-cert-file"], filepath.Join(in.CertDir, "apiserver.crt")))
	}
	if services := given["service-cluster-ip-range"]; services != "" {
		settings["service-cidr"], settings["cluster-cidr"], err = ranges(services)
		if err != nil {
			return in, fmt.Errorf("--service-cluster-ip-range: %w", err)
		}
	}
	base.Envtest.Insecure, err = insecureAddress(given["insecure-bind-address"], given["insecure-port"])
	in.Sources = config.Sources{Base: base, Flags: settings}
	return in, err
}

// ranges drops host bits, as kube-apiserver does. The pods' ranges are of the same families as the Services', and clear of them.
func ranges(list string) (services, pods []string, err error) {
	for text := range strings.SplitSeq(list, ",") {
		taken, err := netip.ParsePrefix(text)
		if err != nil {
			return nil, nil, fmt.Errorf("%q is not a range such as 10.0.0.0/24", text)
		}
		choices := []string{"10.42.0.0/16", "172.30.0.0/16"}
		if taken.Addr().Is6() {
			choices = []string{"fd42::/56", "fd43::/56"}
		}
		if taken.Overlaps(netip.MustParsePrefix(choices[0])) {
			choices = choices[1:]
		}
		services, pods = append(services, taken.Masked().String()), append(pods, choices[0])
	}
	return services, pods, nil
}

func insecureAddress(host, port string) (netip.AddrPort, error) {
	if port == "" || port == "0" {
		return netip.AddrPort{}, nil
	}
	address, err := netip.ParseAddrPort(net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port))
	if err != nil || !address.Addr().IsLoopback() {
		return address, errors.New("--insecure-port lets anyone do anything: give it a number, and --insecure-bind-address=127.0.0.1")
	}
	return address, nil
}
