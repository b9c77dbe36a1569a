package kubelet

import (
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/pki"
)

// parse takes the fields of a KubeletConfiguration, if any, and flags.
func parse(t *testing.T, fields string, args ...string) (Options, error) {
	if fields != "" {
		file := filepath.Join(t.TempDir(), "kubelet.yaml")
		const header = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
		if err := os.WriteFile(file, []byte(header+fields), 0o600); err != nil {
			t.Fatal(err)
		}
		args = append(args, "config="+file)
	}
	cfg := config.Default()
	cfg.DataDir = "/data"
	for _, arg := range args {
		name, value, _ := strings.Cut(arg, "=")
		cfg.Local.KubeletArgs = append(cfg.Local.KubeletArgs, config.Arg{Name: name, Value: value})
	}
	host := Host{Address: netip.MustParseAddr("10.42.0.1"), RuntimeEndpoint: "unix:///run/lite/cri.sock"}
	return ParseOptions(cfg, pki.In("/data/pki"), host)
}

func TestAFileChangesOnlyItsFields(t *testing.T) {
	for fields, maxPods := range map[string]int32{"": 110, "maxPods: 20": 20} {
		o, err := parse(t, fields)
		if err != nil {
			t.Fatal(err)
		}
		for promise, kept := range map[string]bool{
			"the number of pods":         o.MaxPods == maxPods,
			"only the bridge's address":  o.Address == "10.42.0.1" && o.ReadOnlyPort == 0 && o.HealthzPort == 0,
			"no anonymous requests":      !o.Authentication.Anonymous.Enabled,
			"every request authorized":   o.Authorization.Mode == "Webhook",
			"DNS at the tenth address":   slices.Equal(o.ClusterDNS, []string{"10.43.0.10"}),
			"192 MiB reserved":           o.KubeReserved["memory"] == "192Mi",
			"eviction at 24 MiB and 5 %": o.EvictionHard["memory.available"] == "24Mi" && o.EvictionHard["nodefs.available"] == "5%",
			"swap and cgroup v1":         !o.FailSwapOn && !o.FailCgroupV1,
			"two logs of 5 MiB":          o.ContainerLogMaxSize == "5Mi" && o.ContainerLogMaxFiles == 2,
			"a status once an hour":      o.NodeStatusReportFrequency.Hours() == 1,
			"its files":                  o.RootDirectory == "/data/node/kubelet",
		} {
			if !kept {
				t.Errorf("with the file %q, this does not hold: %s", fields, promise)
			}
		}
	}
}

func TestAFlagWinsOverTheFile(t *testing.T) {
	o, err := parse(t, "maxPods: 20\nclusterDNS: [10.43.0.20]", "max-pods=30", "cluster-dns=10.43.0.30", "kube-reserved=cpu=100m")
	if err != nil {
		t.Fatal(err)
	}
	if o.MaxPods != 30 || !slices.Equal(o.ClusterDNS, []string{"10.43.0.30"}) ||
		!maps.Equal(o.KubeReserved, map[string]string{"cpu": "100m"}) {
		t.Errorf("got %d pods, DNS at %v and %v reserved", o.MaxPods, o.ClusterDNS, o.KubeReserved)
	}
}

func TestWhatCannotBeHonouredIsRefused(t *testing.T) {
	for _, c := range []struct{ fields, arg, want string }{
		{"", "hostname-override=a", "--node-name"},
		{"", "rotate-server-certificates=true", "lite renews"},
		{"", "feature-gates=A=true", "--kube-apiserver-arg"},
		{"", "max-pod=3", "max-pod"},
		{"maxPod: 3", "max-pods=3", "maxPod"},
		{"serverTLSBootstrap: true", "max-pods=3", "leave them out"},
		{"containerRuntimeEndpoint: unix:///run/crio.sock", "max-pods=3", "leave them out"},
	} {
		if _, err := parse(t, c.fields, c.arg); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q and %s: got %v, want %q", c.fields, c.arg, err, c.want)
		}
	}
}
