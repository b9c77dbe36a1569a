//go:build linux

package wasm

import (
	"context"
	"time"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/manager"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

func value(n uint64) *runtimeapi.UInt64Value { return &runtimeapi.UInt64Value{Value: n} }

// usageOf is nil for a cgroup that has gone.
func usageOf(m cgroups.Manager, err error) (*runtimeapi.CpuUsage, *runtimeapi.MemoryUsage) {
	if err != nil {
		return nil, nil
	}
	stats, err := m.Stats(&cgroups.StatsOptions{Controllers: cgroups.CPU | cgroups.Memory})
	if err != nil {
		return nil, nil
	}
	now, used, detail := time.Now().UnixNano(), stats.MemoryStats.Usage.Usage, stats.MemoryStats.Stats
	inactive, anonymous := detail["total_inactive_file"], detail["total_rss"]
	if cgroups.IsCgroup2UnifiedMode() {
		inactive, anonymous = detail["inactive_file"], detail["anon"]
	}
	return &runtimeapi.CpuUsage{Timestamp: now, UsageCoreNanoSeconds: value(stats.CpuStats.CpuUsage.TotalUsage)},
		&runtimeapi.MemoryUsage{
			Timestamp: now, UsageBytes: value(used), WorkingSetBytes: value(used - min(inactive, used)), RssBytes: value(anonymous),
		}
}

// ListContainerStats covers the running ones.
func (r *Runtime) ListContainerStats(
	_ context.Context, req *runtimeapi.ListContainerStatsRequest,
) (*runtimeapi.ListContainerStatsResponse, error) {
	return &runtimeapi.ListContainerStatsResponse{Stats: r.containerStats(req.GetFilter())}, nil
}

func (r *Runtime) containerStats(f *runtimeapi.ContainerStatsFilter) (list []*runtimeapi.ContainerStats) {
	for _, record := range r.containerRecords() {
		s := record.Status
		if s.State != runtimeapi.ContainerState_CONTAINER_RUNNING || !matches(f.GetId(), s.Id) ||
			!matches(f.GetPodSandboxId(), record.Sandbox) || !hasLabels(s.Labels, f.GetLabelSelector()) {
			continue
		}
		stats := &runtimeapi.ContainerStats{
			Attributes: &runtimeapi.ContainerAttributes{Id: s.Id, Metadata: s.Metadata, Labels: s.Labels, Annotations: s.Annotations},
		}
		stats.Cpu, stats.Memory = usageOf(record.cgroup())
		if stats.Cpu != nil {
			list = append(list, stats)
		}
	}
	return list
}

// ContainerStats is the same for one.
func (r *Runtime) ContainerStats(_ context.Context, req *runtimeapi.ContainerStatsRequest) (*runtimeapi.ContainerStatsResponse, error) {
	for _, stats := range r.containerStats(&runtimeapi.ContainerStatsFilter{Id: req.ContainerId}) {
		return &runtimeapi.ContainerStatsResponse{Stats: stats}, nil
	}
	return nil, notFound("running container", req.ContainerId)
}

// ListPodSandboxStats covers the ready ones.
func (r *Runtime) ListPodSandboxStats(
	_ context.Context, req *runtimeapi.ListPodSandboxStatsRequest,
) (*runtimeapi.ListPodSandboxStatsResponse, error) {
	list, f := &runtimeapi.ListPodSandboxStatsResponse{}, req.GetFilter()
	for _, record := range r.sandboxRecords() {
		s := record.Status
		if s.State != runtimeapi.PodSandboxState_SANDBOX_READY || !matches(f.GetId(), s.Id) || !hasLabels(s.Labels, f.GetLabelSelector()) {
			continue
		}
		usage := &runtimeapi.LinuxPodSandboxStats{Containers: r.containerStats(&runtimeapi.ContainerStatsFilter{PodSandboxId: s.Id})}
		usage.Cpu, usage.Memory = usageOf(manager.New(&cgroups.Cgroup{Path: record.Cgroup, Resources: &cgroups.Resources{}}))
		if usage.Cpu != nil {
			list.Stats = append(list.Stats, &runtimeapi.PodSandboxStats{
				Attributes: &runtimeapi.PodSandboxAttributes{
					Id: s.Id, Metadata: s.Metadata, Labels: s.Labels, Annotations: s.Annotations,
				}, Linux: usage,
			})
		}
	}
	return list, nil
}
