//go:build linux

package agent

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/lifecycle"
	"github.com/lite/lite/pkg/node/host"
	"github.com/lite/lite/pkg/node/network"
	"github.com/lite/lite/pkg/node/teardown"
	"github.com/lite/lite/pkg/status"
)

// startNetwork claims the host for this data directory, and makes the bridge and its rules.
func startNetwork(ctx context.Context, m *lifecycle.Manager, o options) (*network.Manager, error) {
	m.Begin("network")
	record := host.Record{
		DataDir: o.cfg.DataDir, KubeletRoot: o.kubelet.RootDirectory, PodLogs: o.kubelet.PodLogsDir,
		Endpoint: o.cfg.Local.RuntimeEndpoint, Proxy: o.cfg.Runs(config.FeatureProxy),
		Address: o.network.Address(), Services: o.network.Services,
	}
	if o.cfg.Runs(config.FeatureWasm) {
		record.WasmCNI, _ = o.network.PluginDirs()
	}
	if err := teardown.Adjust(ctx, record, m.Log); err != nil {
		return nil, err
	}
	lock, err := host.Lock()
	if err != nil {
		return nil, err
	}
	m.Defer(lock.Close)
	if err := record.Claim(); err != nil {
		return nil, err
	}
	keeper, err := network.NewManager(o.network, o.uplinks, m.Log)
	if err != nil {
		return nil, err
	}
	m.Go("network", keeper.Run)
	m.AddCheck(func(_ context.Context, r *status.Report) []string {
		if names := o.cfg.Local.Interfaces; len(names) > 0 && keeper.HostAddress() == o.network.Address() {
			r.Warnf("no other host can reach this node, as no link called %s is up with an address: see `ip address`, "+
				"or change the setting interfaces", strings.Join(names, " or "))
		}
		if err := cmp.Or(keeper.Problem(), o.network.CheckRoutes()); err != nil {
			return []string{fmt.Sprint("the pods' network: ", err)}
		}
		return nil
	})
	return keeper, o.kubelet.CheckPort()
}
