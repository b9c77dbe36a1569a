//go:build linux

package wasm

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"strings"
	"syscall"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/manager"
	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/lite/lite/pkg/node/runtime/cri"
)

// cgroup is below the pod's, and made through systemd if that one was.
func (c containerRecord) cgroup() (cgroups.Manager, error) {
	// cAdvisor would take a name with 64 hex digits for a container of containerd's.
	name := strings.TrimPrefix(c.Status.Id, cri.WasmPrefix)[:32]
	config := &cgroups.Cgroup{Path: path.Join("/", c.Cgroup, "wasm-"+name), Resources: resourcesOf(c.Status.Resources.GetLinux())}
	if strings.HasSuffix(c.Cgroup, ".slice") {
		config.Path, config.Systemd, config.Parent, config.ScopePrefix, config.Name = "", true, path.Base(c.Cgroup), "wasm", name
	}
	return manager.New(config)
}

func resourcesOf(r *runtimeapi.LinuxContainerResources) *cgroups.Resources {
	resources := &cgroups.Resources{
		SkipDevices: true, // no mount of the guest's has any
		CpuShares:   uint64(r.GetCpuShares()), CpuQuota: r.GetCpuQuota(), CpuPeriod: uint64(r.GetCpuPeriod()),
		CpusetCpus: r.GetCpusetCpus(), CpusetMems: r.GetCpusetMems(), Memory: r.GetMemoryLimitInBytes(),
	}
	if cgroups.IsCgroup2UnifiedMode() {
		resources.CpuWeight, resources.Unified = cgroups.ConvertCPUSharesToCgroupV2Value(resources.CpuShares), maps.Clone(r.GetUnified())
		// The monitor has to outlive its guest, to say how that ended.
		delete(resources.Unified, "memory.oom.group")
	} else if cgroups.PathExists("/sys/fs/cgroup/memory/memory.memsw.limit_in_bytes") {
		resources.MemorySwap = r.GetMemorySwapLimitInBytes()
	}
	return resources
}

// resized keeps what a change leaves out.
func resized(old, change *runtimeapi.LinuxContainerResources) *runtimeapi.LinuxContainerResources {
	merged := &runtimeapi.LinuxContainerResources{}
	proto.Merge(merged, old)
	proto.Merge(merged, change)
	merged.HugepageLimits = nil
	return merged
}

// enterCgroup returns the file in which the kernel counts the cgroup's OOM kills.
func (c containerRecord) enterCgroup(pid int) (string, error) {
	m, err := c.cgroup()
	if err == nil {
		err = m.Apply(pid)
	}
	if err == nil {
		err = m.Set(resourcesOf(c.Status.Resources.GetLinux()))
	}
	if err != nil {
		return "", fmt.Errorf("setting up the container's cgroup: %w", err)
	}
	if cgroups.IsCgroup2UnifiedMode() {
		return path.Join(m.Path(""), "memory.events"), nil
	}
	return path.Join(m.Path("memory"), "memory.oom_control"), nil
}

func (c containerRecord) limit(resources *runtimeapi.LinuxContainerResources) error {
	m, err := c.cgroup()
	if err != nil {
		return err
	}
	return m.Set(resourcesOf(resources))
}

// leaveCgroup removes it, with a guest that has outlived its monitor.
func (c containerRecord) leaveCgroup() (oomKilled bool, err error) {
	m, err := c.cgroup()
	if err != nil {
		return false, err
	}
	// These fail if the cgroup has gone.
	kills, _ := m.OOMKillCount()
	pids, _ := m.GetAllPids()
	for _, pid := range pids {
		if failure := syscall.Kill(pid, syscall.SIGKILL); failure != syscall.ESRCH {
			err = errors.Join(err, failure)
		}
	}
	return kills > 0, errors.Join(err, m.Destroy())
}
