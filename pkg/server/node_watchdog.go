//go:build linux && !core

package server

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// stuckAfter is when a kubelet whose loop stands still makes lite degraded.
const stuckAfter = time.Minute

// watchKubelet ends lite, for systemd to start it again, if the kubelet hangs for the watchdog's period. Time in which the
// runtime or the disk does not answer is not counted: the kubelet waits for those, and a restart would not mend them.
func (n *localNode) watchKubelet(ctx context.Context) error {
	period, excused := n.systemd.watchdog, time.Now()
	disk := watchdog{period: period, disk: func() error { return probeDisk(string(n.cfg.DataDir)) }}
	return wait.PollUntilContextCancel(ctx, period/5, false, func(ctx context.Context) (bool, error) {
		stuck := n.heartbeat.Stuck()
		if stuck < period/5 {
			return false, nil
		}
		if _, err := n.answering().Version(ctx); err != nil || !disk.diskIsBrisk() {
			excused = time.Now()
		}
		if min(stuck, time.Since(excused)) < period {
			return false, nil
		}
		return false, fmt.Errorf("the kubelet has hung for %v, though its runtime and the disk answer: "+
			"if this recurs, check any network mounts of pods", stuck.Round(time.Second))
	})
}
