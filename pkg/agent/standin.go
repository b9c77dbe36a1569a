//go:build linux

package agent

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/node/network"
)

const (
	// standInEvery is the kubelet's own pace, so a start that is no slower than usual writes nothing.
	standInEvery = 10 * time.Second
	longestStart = 15 * time.Minute
)

// standIn renews the node's Lease until the kubelet does, if pods have outlived a restart. A slow device may first import
// images for minutes, and the cluster would meanwhile take those pods out of their Services.
func (k *nodeKubelet) standIn(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, longestStart)
	defer cancel()
	leases := k.env.Clients.Admin("node").CoordinationV1().Leases(corev1.NamespaceNodeLease)
	for channel.Sleep(ctx, standInEvery) && !k.heartbeat.Beating() {
		if k.hasPods(ctx) {
			_ = k.heartbeat.Renew(ctx, leases, k.env.Name) // the next may do
		}
	}
	return nil
}

// hasPods goes by the pods' links while the runtime does not answer, as that may be what is slow to start. A link outlives its containers.
func (k *nodeKubelet) hasPods(ctx context.Context) bool {
	running, err := k.env.Runtime.client.RunningPods(ctx)
	return len(running) > 0 || err != nil && network.HasPods()
}
