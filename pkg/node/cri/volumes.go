package cri

import (
	"context"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	kubelet "k8s.io/kubelet/pkg/types"
)

// StopUsersOf stops the containers that have a PersistentVolume mounted, and names their pods. They get only a moment
// after SIGTERM, as they are filling the disk.
func (c *Client) StopUsersOf(ctx context.Context, volume string) ([]string, error) {
	const graceSeconds = 2
	running := &runtimeapi.ContainerFilter{State: &runtimeapi.ContainerStateValue{State: runtimeapi.ContainerState_CONTAINER_RUNNING}}
	list, err := c.Runtime.ListContainers(ctx, &runtimeapi.ListContainersRequest{Filter: running})
	pods := sets.New[string]()
	for _, container := range list.GetContainers() {
		state, failure := c.Runtime.ContainerStatus(ctx, &runtimeapi.ContainerStatusRequest{ContainerId: container.Id})
		if slices.ContainsFunc(state.GetStatus().GetMounts(), func(m *runtimeapi.Mount) bool {
			return slices.Contains(strings.Split(m.HostPath, "/"), volume)
		}) {
			pods.Insert(container.Labels[kubelet.KubernetesPodNamespaceLabel] + "/" + container.Labels[kubelet.KubernetesPodNameLabel])
			_, failure = c.Runtime.StopContainer(ctx, &runtimeapi.StopContainerRequest{ContainerId: container.Id, Timeout: graceSeconds})
		}
		err = errors.Join(err, failure)
	}
	return sets.List(pods), err
}
