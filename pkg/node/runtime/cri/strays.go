package cri

import (
	"context"
	"errors"
	"net/netip"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// StopPodsIn stops the sandboxes that have an address in a range. The kubelet then makes new ones.
func (c *Client) StopPodsIn(ctx context.Context, addresses netip.Prefix) error {
	list, err := c.Runtime.ListPodSandbox(ctx, &runtimeapi.ListPodSandboxRequest{})
	for _, sandbox := range list.GetItems() {
		state, failure := c.Runtime.PodSandboxStatus(ctx, &runtimeapi.PodSandboxStatusRequest{PodSandboxId: sandbox.Id})
		if addr, _ := netip.ParseAddr(state.GetStatus().GetNetwork().GetIp()); addresses.Contains(addr) {
			_, failure = c.Runtime.StopPodSandbox(ctx, &runtimeapi.StopPodSandboxRequest{PodSandboxId: sandbox.Id})
		}
		err = errors.Join(err, failure)
	}
	return err
}
