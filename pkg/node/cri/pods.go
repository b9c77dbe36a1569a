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

func (c *Client) running(ctx context.Context) (*runtimeapi.ListContainersResponse, error) {
	filter := &runtimeapi.ContainerFilter{State: &runtimeapi.ContainerStateValue{State: runtimeapi.ContainerState_CONTAINER_RUNNING}}
	return c.Runtime.ListContainers(ctx, &runtimeapi.ListContainersRequest{Filter: filter})
}

// RunningPods returns the UIDs of the pods that have a running container.
func (c *Client) RunningPods(ctx context.Context) (map[string]bool, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	list, err := c.running(ctx)
	pods := map[string]bool{}
	for _, container := range list.GetContainers() {
		pods[container.Labels[kubelet.KubernetesPodUIDLabel]] = true
	}
	return pods, err
}

// StopUsersOf stops the containers that have a PersistentVolume mounted, and names their pods. They get only a moment
// after SIGTERM, as they are filling the disk.
func (c *Client) StopUsersOf(ctx context.Context, volume string) ([]string, error) {
	const graceSeconds = 2
	list, err := c.running(ctx)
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
