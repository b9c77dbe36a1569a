//go:build linux

package agent

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lite/lite/pkg/channel"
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
		if running, _ := k.env.Runtime.client.RunningPods(ctx); len(running) > 0 {
			patch := fmt.Appendf(nil, `{"spec": {"renewTime": %q}}`, time.Now().UTC().Format(metav1.RFC3339Micro))
			_, _ = leases.Patch(ctx, k.env.Name, types.MergePatchType, patch, metav1.PatchOptions{}) // the next may do
		}
	}
	return nil
}
