package config

import (
	"io/fs"
	"log/slog"
	"math"
	"net/netip"
	"slices"

	"github.com/lite/lite/pkg/datadir"
)

// Settings lists every setting, in the order of the help text.
func Settings() []Setting {
	return slices.Concat([]Setting{
		scalar("data-dir", "`DIR` that holds the database, keys and kubeconfig",
			pathOf[datadir.Dir](), func(c *Config) *datadir.Dir { return &c.DataDir }),
		list("manifests-dir", "`DIR` of manifests to apply; repeatable, and the later wins (default: <data-dir>/manifests)",
			pathOf[string](), func(c *Config) *[]string { return &c.ManifestsDirs }),
		scalar("bind-address", "`IP` address that the API listens on",
			address, func(c *Config) *netip.Addr { return &c.BindAddress }),
		scalar("https-listen-port", "`PORT` of the API; 0 takes a free one; the role controllers has its health and metrics on 10257",
			integer(0, math.MaxUint16), func(c *Config) *int { return &c.HTTPSListenPort }),
		scalar("advertise-address", "`IP` address published for the kubernetes Service (default: detected)",
			address, func(c *Config) *netip.Addr { return &c.AdvertiseAddress }),
		commaList("tls-san", "further host `NAME` or IP address for the serving certificate; repeatable",
			hostName, func(c *Config) *[]string { return &c.TLSSANs }),
		scalar("disable-http2", "serve HTTP/1.1 only",
			boolean, func(c *Config) *bool { return &c.DisableHTTP2 }),
		scalar("write-kubeconfig", "`FILE` to write the administrator's kubeconfig to (default: <data-dir>/kubeconfig)",
			pathOf[string](), func(c *Config) *string { return &c.WriteKubeconfig }),
		scalar("write-kubeconfig-mode", "octal `MODE` of that file",
			fileMode, func(c *Config) *fs.FileMode { return &c.WriteKubeconfigMode }),
	}, datastoreSettings(), backupSettings(), nodeSettings(), runtimeSettings(), storageSettings(),
		fleetSettings(), roleSettings(), []Setting{
			scalar("allow-privileged", "accept pods with privileged containers",
				boolean, func(c *Config) *bool { return &c.AllowPrivileged }),
			commaList("controllers", "`LIST` of upstream controllers: * is the default set, NAME adds one, -NAME drops one",
				text, func(c *Config) *[]string { return &c.Controllers }),
			scalar("kube-api-qps",
				"`N` requests a second for lite's own clients; each controller gets a tenth plus one; -1 lifts every limit",
				limit, func(c *Config) *int { return &c.KubeAPIQPS }),
			scalar("kube-api-burst", "`N` requests in a burst, divided in the same way",
				limit, func(c *Config) *int { return &c.KubeAPIBurst }),
			commaList("service-cidr", "`CIDR` of Service addresses; one of each family for dual stack",
				cidr, func(c *Config) *[]netip.Prefix { return &c.ServiceCIDRs }),
			commaList("cluster-cidr", "`CIDR` of Pod addresses; one of each family for dual stack",
				cidr, func(c *Config) *[]netip.Prefix { return &c.ClusterCIDRs }),
			scalar("cluster-domain", "DNS `DOMAIN` of the cluster",
				domain, func(c *Config) *string { return &c.ClusterDomain }),
			list("kube-apiserver-arg", "`NAME=VALUE` flag of kube-apiserver; repeatable",
				upstreamArg, func(c *Config) *[]Arg { return &c.APIServerArgs }),
			list("kube-controller-manager-arg", "`NAME=VALUE` flag of kube-controller-manager; repeatable",
				upstreamArg, func(c *Config) *[]Arg { return &c.ControllerManagerArgs }),
			list("kube-scheduler-arg", "`NAME=VALUE` flag of kube-scheduler; repeatable",
				upstreamArg, func(c *Config) *[]Arg { return &c.SchedulerArgs }),
			scalar("upgrade-key", "`FILE` of the public key with which 'lite upgrade' checks a release's signature",
				orEmpty(pathOf[string]()), func(c *Config) *string { return &c.UpgradeKey }),
			scalar("workqueue-metrics", "add upstream's workqueue_* series to /metrics, which doubles the CPU that an idle server uses",
				boolean, func(c *Config) *bool { return &c.WorkqueueMetrics }),
			scalar("log-level", "`LEVEL` is debug, info, warn or error",
				logLevel, func(c *Config) *slog.Level { return &c.LogLevel }),
			scalar("log-format", "`FORMAT` is auto, text or json",
				oneOf(LogAuto, LogText, LogJSON), func(c *Config) *LogFormat { return &c.LogFormat }),
		})
}
