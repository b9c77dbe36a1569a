// Package config holds the server's one typed configuration, and reads it from
// defaults, a file, drop-ins, LITE_* variables and flags, in rising priority.
package config

import (
	"cmp"
	"io/fs"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lite/lite/pkg/datadir"
)

// Config is the effective configuration. Its paths are absolute.
type Config struct {
	// File is the configuration file, if one was looked for.
	File          string
	DataDir       datadir.Dir
	ManifestsDirs []string
	Fleet         Fleet

	Role       Role
	Kubeconfig string // of the role controllers
	Agent      Agent
	Election   Election
	Envtest    Envtest

	BindAddress      netip.Addr
	HTTPSListenPort  int
	AdvertiseAddress netip.Addr // the zero value means detect
	TLSSANs          []string
	DisableHTTP2     bool

	WriteKubeconfig     string
	WriteKubeconfigMode fs.FileMode

	Datastore Datastore
	Backup    Backup
	// UpgradeKey is the file of the key that releases must be signed with, if any.
	UpgradeKey string

	Node            Node
	Local           Local
	SimulatedNodes  []SimulatedNode
	NodeLabels      []Label
	NodeTaints      []corev1.Taint
	Runtime         Runtime
	Storage         Storage
	AllowPrivileged bool
	Controllers     []string
	KubeAPIQPS      int
	KubeAPIBurst    int

	ServiceCIDRs  []netip.Prefix
	ClusterCIDRs  []netip.Prefix
	ClusterDomain string

	APIServerArgs         []Arg
	ControllerManagerArgs []Arg
	SchedulerArgs         []Arg

	WorkqueueMetrics bool
	LogLevel         slog.Level
	LogFormat        LogFormat

	// SetByK3sKeys names the settings that a file has set through a key of k3s's.
	SetByK3sKeys []string
}

// Node says what runs pods.
type Node string

// The values of --node.
const (
	NodeNone      Node = "none"
	NodeLocal     Node = "local"
	NodeSimulated Node = "simulated"
)

// LogFormat says how log lines look.
type LogFormat string

// The values of --log-format.
const (
	LogAuto LogFormat = "auto"
	LogText LogFormat = "text"
	LogJSON LogFormat = "json"
)

// Default returns the configuration of a plain `lite server`, less the paths
// that follow from the data directory.
func Default() Config {
	return Config{
		DataDir:             defaultDataDir(),
		Role:                RoleAll,
		Fleet:               defaultFleet(),
		Election:            Election{LeaseDuration: 15 * time.Second, RenewDeadline: 10 * time.Second, RetryPeriod: 3 * time.Second},
		BindAddress:         netip.MustParseAddr("127.0.0.1"),
		HTTPSListenPort:     6443,
		WriteKubeconfigMode: 0o600,
		Datastore:           defaultDatastore(),
		Backup:              defaultBackup(),
		Local:               Local{ShutdownGrace: time.Minute},
		Node:                NodeNone,
		Storage:             Storage{TrashRetention: 7 * 24 * time.Hour},
		AllowPrivileged:     true,
		Controllers:         []string{"*"},
		KubeAPIQPS:          100,
		KubeAPIBurst:        200,
		ServiceCIDRs:        []netip.Prefix{netip.MustParsePrefix("10.43.0.0/16")},
		ClusterCIDRs:        []netip.Prefix{netip.MustParsePrefix("10.42.0.0/16")},
		ClusterDomain:       "cluster.local",
		LogLevel:            slog.LevelInfo,
		LogFormat:           LogAuto,
	}
}

func defaultDataDir() datadir.Dir {
	if os.Geteuid() == 0 {
		return "/var/lib/lite"
	}
	if base := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(base) {
		return datadir.Dir(filepath.Join(base, "lite"))
	}
	if home, err := os.UserHomeDir(); err == nil {
		return datadir.Dir(filepath.Join(home, ".local", "share", "lite"))
	}
	return ""
}

// complete fills in the paths that follow from the data directory.
func (c *Config) complete() {
	if len(c.ManifestsDirs) == 0 {
		c.ManifestsDirs = []string{c.DataDir.Manifests()}
	}
	c.WriteKubeconfig = cmp.Or(c.WriteKubeconfig, c.DataDir.Kubeconfig())
	c.Storage.Path = cmp.Or(c.Storage.Path, c.DataDir.Storage())
	c.Datastore.BackupDir = cmp.Or(c.Datastore.BackupDir, c.DataDir.Backups())
}

// Rate is a client's request limit. A negative QPS means no limit.
type Rate struct {
	QPS   float32
	Burst int
}

// Rate is the limit of the scheduler, the informers and the manifests controller.
func (c Config) Rate() Rate {
	if c.KubeAPIQPS < 0 || c.KubeAPIBurst < 0 {
		return Rate{QPS: -1}
	}
	return Rate{float32(c.KubeAPIQPS), c.KubeAPIBurst}
}

// ControllerRate is the limit of each upstream controller: a tenth plus one.
func (c Config) ControllerRate() Rate {
	if rate := c.Rate(); rate.QPS < 0 {
		return rate
	}
	return Rate{float32(c.KubeAPIQPS/10 + 1), c.KubeAPIBurst/10 + 1}
}
