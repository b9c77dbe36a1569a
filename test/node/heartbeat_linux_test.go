package node

import (
	"testing"
	"time"

	"github.com/lite/lite/test/node/box"
)

// The grace has room for two of the heartbeats that come every ten seconds.
var quickToJudge = []string{
	"--kube-controller-manager-arg=node-monitor-grace-period=25s", "--kube-controller-manager-arg=node-monitor-period=1s",
}

func expectNoMissedHeartbeat(t *testing.T) {
	t.Helper()
	time.Sleep(40 * time.Second)
	expect(t, box.Sh(t, "kubectl get events --field-selector=reason=NodeNotReady -o name"), "")
}

func TestPodsStayInTheirServicesWhileTheRuntimeIsSlowToStart(t *testing.T) {
	if !alone(t) {
		return
	}
	s := box.Start(t)
	drop(t)
	page := box.Await(t, get+"10.42.0.1:8080")
	s.Stop(t)
	box.Sh(t, `printf '#!/bin/sh\nexit 1' >/run/bin/containerd; chmod +x /run/bin/containerd`)
	box.Start(t, quickToJudge...)
	expectNoMissedHeartbeat(t)
	expect(t, box.Sh(t, get+"10.42.0.1:8080"), page)
	box.Try(t, "lite status").Expect(t, 3, "the kubelet does not run")
}

func TestANodeStaysReadyWhenItsClockHasGoneBack(t *testing.T) {
	if !alone(t) {
		return
	}
	box.Start(t, quickToJudge...)
	// This is what the controller finds after a boot with no time, on a device whose kubelet starts some seconds after it.
	box.Await(t, `kubectl -n kube-node-lease patch lease box -p '{"spec": {"renewTime": "2099-01-01T00:00:00.000000Z"}}'`)
	expectNoMissedHeartbeat(t)
}
