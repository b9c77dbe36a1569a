//go:build linux

package agent

import (
	"context"
	"fmt"
	"net/netip"

	joinclient "github.com/lite/lite/pkg/join/client"
	"github.com/lite/lite/pkg/lifecycle"
	"github.com/lite/lite/pkg/node/network"
	"github.com/lite/lite/pkg/nodes"
	"github.com/lite/lite/pkg/status"
)

// startTunnels lets the servers reach this host and its pods, but not the rest of its network.
func startTunnels(m *lifecycle.Manager, o options, member *joinclient.Member, keeper *network.Manager) *joinclient.Tunnels {
	m.Begin("tunnel")
	tunnels := member.Tunnels(func(target netip.AddrPort) (netip.AddrPort, error) {
		switch own := keeper.HostAddress(); {
		case target.Addr() == own || target.Addr() == nodes.TunnelAddress(member.ID()):
			return netip.AddrPortFrom(own, target.Port()), nil
		case o.network.Layout().PodCIDR.Contains(target.Addr()):
			return target, nil
		}
		return target, fmt.Errorf("%s is neither this node nor one of its pods", target.Addr())
	})
	m.Go("tunnel", tunnels.Run)
	m.AddCheck(func(_ context.Context, r *status.Report) []string {
		r.Warnings = append(r.Warnings, tunnels.Warnings()...)
		return nil
	})
	return tunnels
}
