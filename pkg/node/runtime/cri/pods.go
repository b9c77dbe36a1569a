package cri

import (
	"context"
	"errors"
	"net/netip"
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

// User is a running container.
type User struct {
	ID                     string
	Namespace, Pod, PodUID string
}

// UsersOf lists the running containers that mount a path of the host which matches.
func (c *Client) UsersOf(ctx context.Context, match func(hostPath string) bool) (users []User, err error) {
	list, err := c.running(ctx)
	for _, container := range list.GetContainers() {
		// One that has just ended has no mounts.
		state, _ := c.Runtime.ContainerStatus(ctx, &runtimeapi.ContainerStatusRequest{ContainerId: container.Id})
		if slices.ContainsFunc(state.GetStatus().GetMounts(), func(m *runtimeapi.Mount) bool { return match(m.HostPath) }) {
			l := container.Labels
			users = append(users, User{
				container.Id, l[kubelet.KubernetesPodNamespaceLabel], l[kubelet.KubernetesPodNameLabel], l[kubelet.KubernetesPodUIDLabel],
			})
		}
	}
	return users, err
}

// StopUsersOf stops the containers that have a PersistentVolume mounted, and names their pods. They get only a moment
// after SIGTERM, as they are filling the disk.
func (c *Client) StopUsersOf(ctx context.Context, volume string) ([]string, error) {
	const graceSeconds = 2
	users, err := c.UsersOf(ctx, func(path string) bool { return slices.Contains(strings.Split(path, "/"), volume) })
	pods := sets.New[string]()
	for _, user := range users {
		pods.Insert(user.Namespace + "/" + user.Pod)
		_, failure := c.Runtime.StopContainer(ctx, &runtimeapi.StopContainerRequest{ContainerId: user.ID, Timeout: graceSeconds})
		err = errors.Join(err, failure)
	}
	return sets.List(pods), err
}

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
