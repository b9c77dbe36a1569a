//go:build linux && !core

package server

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"sync/atomic"

	utilfeature "k8s.io/apiserver/pkg/util/feature"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/join"
	joinclient "github.com/lite/lite/pkg/join/client"
	joinserver "github.com/lite/lite/pkg/join/server"
	"github.com/lite/lite/pkg/node/host"
	"github.com/lite/lite/pkg/node/images"
	"github.com/lite/lite/pkg/node/kubelet"
	"github.com/lite/lite/pkg/node/network"
	"github.com/lite/lite/pkg/node/proxy"
	"github.com/lite/lite/pkg/node/registration"
	"github.com/lite/lite/pkg/node/runtime/containerd"
	"github.com/lite/lite/pkg/node/runtime/cri"
	"github.com/lite/lite/pkg/node/storage"
	"github.com/lite/lite/pkg/node/teardown"
	"github.com/lite/lite/pkg/pki"
	"github.com/lite/lite/pkg/status"
)

type localOptions struct {
	network network.Network
	kubelet kubelet.Options
	proxy   proxy.Options
	// watches are the agents', on a server that takes any.
	watches *joinserver.Watches
}

// localNode is what --node=local adds to a server, and most of an agent.
type localNode struct {
	*server
	localOptions

	keeper     *network.Keeper
	runtime    *cri.Client        // through the router
	containers *cri.Client        // nil on a host with no container runtime
	daemon     *containerd.Daemon // nil unless that is lite's own
	// noContainers says what to install, on such a host.
	noContainers error
	importer     *images.Importer
	node         registration.Node
	heartbeat    *kubelet.Heartbeat
	proxier      *proxy.Proxy
	volumes      *storage.Provisioner
	// runtimeReady is closed when the kubelet may start.
	runtimeReady chan struct{}
	// cached is closed when the informers know the cluster.
	cached chan struct{}
	// strays is an earlier range of the node's, in which pods may still run.
	strays netip.Prefix

	// Only an agent has these.
	member   *joinclient.Member
	cluster  join.Cluster
	relaying atomic.Bool
}

func newLocalNode(s *server) *localNode {
	return &localNode{server: s, localOptions: s.localOptions, runtimeReady: make(chan struct{}), cached: make(chan struct{})}
}

func (s *server) localSteps() localSteps { return newLocalNode(s).steps() }

func (n *localNode) steps() localSteps {
	return localSteps{
		first:          []step{{"host", func(context.Context) error { return CheckHost(n.cfg) }, nil}},
		beforeListener: []step{{"network", n.startNetwork, n.reportNetwork}},
		afterScheduler: []step{
			// Pods that have outlived a restart are waiting for these.
			{"node-services", n.startServices, n.reportServices},
			{"runtime", n.startRuntime, n.reportRuntime},
			{"node", n.startKubelet, n.reportNode},
		},
	}
}

func networkOf(cfg config.Config) network.Network {
	return network.Network{Cluster: cfg.ClusterCIDRs[0], Services: cfg.ServiceCIDRs[0], OwnCNI: cfg.Runs(config.PartCNI), StateDir: host.NetworkDir}
}

// checkLocal needs valid ranges, and the feature gates set.
func (c *Checked) checkLocal(problems *config.Problems) {
	o := &c.localOptions
	o.network = networkOf(c.cfg)
	machine := kubelet.Host{
		Address: o.network.Address(), ResolvConf: host.ResolvConf,
		RuntimeEndpoint: "unix://" + host.RouterSocket, ContainersEndpoint: cmp.Or(c.cfg.Local.RuntimeEndpoint, "unix://"+containerd.Socket(host.RunDir)),
		Systemd: host.UsesSystemd(), MayLowerOOMScore: host.MayLowerOOMScore(),
	}
	problems.Add("feature-gates", utilfeature.DefaultMutableFeatureGate.SetFromMap(map[string]bool{cri.HandlerGate: true}))
	var err error
	if o.kubelet, err = kubelet.ParseOptions(c.cfg, c.keys, machine); err == nil {
		if err = o.kubelet.Validate(); o.kubelet.Address == machine.Address.String() {
			o.network.KubeletPort, o.network.OpenKubelet = int(o.kubelet.Port), c.cfg.Role == config.RoleAgent || c.cfg.Joinable() && c.cfg.Datastore.Shared()
		}
	}
	problems.Add("kubelet-arg", err)
	o.proxy, err = proxy.ParseOptions(c.cfg)
	problems.Add("kube-proxy-arg", err)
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

func (n *localNode) startNetwork(ctx context.Context) error {
	record := host.Record{
		DataDir: n.cfg.DataDir, KubeletRoot: n.kubelet.RootDirectory, PodLogs: n.kubelet.PodLogsDir,
		Endpoint: n.cfg.Local.RuntimeEndpoint, Proxy: n.cfg.Runs(config.PartProxy), Address: n.network.Address(), Services: n.network.Services,
	}
	if n.cfg.Runs(config.PartWasm) {
		record.WasmCNI, _ = n.network.PluginDirs()
	}
	if err := teardown.Adjust(ctx, record, n.log); err != nil {
		return err
	}
	lock, err := host.Lock()
	if err != nil {
		return err
	}
	n.parts.onStop(lock.Close)
	if err := record.Claim(); err != nil {
		return err
	}
	if n.keeper, err = network.Keep(n.network, n.cfg.Local.IP, n.log); err != nil {
		return err
	}
	n.parts.add("network", partGrace).run(n.keeper.Run)
	n.podsAddress, n.nodeAddress = n.network.Address(), n.keeper.HostAddress
	return n.kubelet.CheckPort()
}

func (n *localNode) reportNetwork(context.Context, *status.Report) []string {
	if err := cmp.Or(n.keeper.Problem(), n.network.CheckRoutes()); err != nil {
		return []string{fmt.Sprint("the pods' network: ", err)}
	}
	return nil
}
