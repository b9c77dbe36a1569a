package cri

import (
	"context"
	"errors"
	"slices"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/kubelet/pkg/types"
)

// RemoveFutureContainers removes ended containers that a clock gone backwards makes
// look newer than their successors. The kubelet would take such a one for the
// current container for good, and its pod would never be ready again.
//
// Before the kubelet starts, those go too that would outdate any successor.
func (c *Client) RemoveFutureContainers(ctx context.Context, beforeKubelet bool) error {
	list, err := c.Runtime.ListContainers(ctx, &runtimeapi.ListContainersRequest{})
	for _, id := range futureContainers(list.GetContainers(), time.Now(), beforeKubelet) {
		_, failure := c.Runtime.RemoveContainer(ctx, &runtimeapi.RemoveContainerRequest{ContainerId: id})
		err = errors.Join(err, failure)
	}
	return err
}

func futureContainers(all []*runtimeapi.Container, now time.Time, beforeKubelet bool) (ids []string) {
	for _, c := range all {
		pod := c.Labels[types.KubernetesPodUIDLabel]
		if c.State == runtimeapi.ContainerState_CONTAINER_RUNNING || pod == "" {
			continue
		}
		if beforeKubelet && c.CreatedAt > now.UnixNano() || slices.ContainsFunc(all, func(later *runtimeapi.Container) bool {
			return later.CreatedAt < c.CreatedAt && later.Metadata.Attempt > c.Metadata.Attempt &&
				later.Metadata.Name == c.Metadata.Name && later.Labels[types.KubernetesPodUIDLabel] == pod
		}) {
			ids = append(ids, c.Id)
		}
	}
	return ids
}
