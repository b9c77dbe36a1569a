package cri

import (
	"strings"
	"testing"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/kubelet/pkg/types"
)

func TestMisleadingContainers(t *testing.T) {
	const running, exited = runtimeapi.ContainerState_CONTAINER_RUNNING, runtimeapi.ContainerState_CONTAINER_EXITED
	container := func(id, pod string, attempt uint32, created int64, state runtimeapi.ContainerState) *runtimeapi.Container {
		return &runtimeapi.Container{
			Id: id, CreatedAt: created, State: state, Labels: map[string]string{types.KubernetesPodUIDLabel: pod},
			Metadata: &runtimeapi.ContainerMetadata{Name: "main", Attempt: attempt},
		}
	}
	all := []*runtimeapi.Container{
		container("earlier", "a", 0, 10, exited), container("current", "a", 1, 20, running),
		container("outdating", "b", 0, 90, exited), container("successor", "b", 1, 30, running),
		container("future", "c", 0, 200, exited), container("running", "d", 0, 200, running), container("foreign", "", 0, 200, exited),
	}
	for beforeKubelet, want := range map[bool]string{false: "outdating", true: "outdating future"} {
		if got := strings.Join(futureContainers(all, time.Unix(0, 100), beforeKubelet), " "); got != want {
			t.Errorf("before the kubelet %v: got %q, want %q", beforeKubelet, got, want)
		}
	}
}
