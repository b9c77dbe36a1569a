//go:build linux

package wasm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/lite/lite/pkg/hostfs"
)

// sandbox is a pod's network. It needs no process, as each container has its other namespaces to itself.
type sandbox struct {
	// busy is held while the sandbox is changed, or a container is added or started.
	busy   sync.Mutex
	record sandboxRecord
}

// readyFile exists while a sandbox is ready, and holds its addresses.
func (r *Runtime) readyFile(id string) string { return filepath.Join(r.runDir(id), "ready") }

func setReady(status *runtimeapi.PodSandboxStatus, ips []string) {
	status.State, status.Network = runtimeapi.PodSandboxState_SANDBOX_READY, &runtimeapi.PodSandboxNetworkStatus{}
	for i, ip := range ips {
		if i == 0 {
			status.Network.Ip = ip
		} else {
			status.Network.AdditionalIps = append(status.Network.AdditionalIps, &runtimeapi.PodIP{Ip: ip})
		}
	}
}

func (r *Runtime) sandbox(id string) (*sandbox, sandboxRecord) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s := r.sandboxes[id]; s != nil {
		return s, s.record
	}
	return nil, sandboxRecord{}
}

// holdReady locks a sandbox that is ready, until release is called.
func (r *Runtime) holdReady(id string) (record sandboxRecord, release func(), err error) {
	s, _ := r.sandbox(id)
	if s == nil {
		return record, nil, notFound("sandbox", id)
	}
	s.busy.Lock()
	if s.record.Status.State != runtimeapi.PodSandboxState_SANDBOX_READY {
		s.busy.Unlock()
		return record, nil, errors.New("the pod's sandbox has been stopped")
	}
	return s.record, s.busy.Unlock, nil
}

// RunPodSandbox gives a pod its network.
func (r *Runtime) RunPodSandbox(
	ctx context.Context, req *runtimeapi.RunPodSandboxRequest,
) (_ *runtimeapi.RunPodSandboxResponse, err error) {
	config, id := req.GetConfig(), newID()
	namespaces := config.GetLinux().GetSecurityContext().GetNamespaceOptions()
	s := &sandbox{record: sandboxRecord{Cgroup: config.GetLinux().GetCgroupParent(), Status: &runtimeapi.PodSandboxStatus{
		Id: id, Metadata: config.GetMetadata(), State: runtimeapi.PodSandboxState_SANDBOX_NOTREADY, CreatedAt: time.Now().UnixNano(),
		Labels: config.GetLabels(), Annotations: config.GetAnnotations(), RuntimeHandler: req.RuntimeHandler,
		Linux: &runtimeapi.LinuxPodSandboxStatus{Namespaces: &runtimeapi.Namespace{Options: namespaces}},
	}}}
	if _, err := limitsOf(config.GetAnnotations()); err != nil {
		return nil, err
	}
	if namespaces.GetNetwork() != runtimeapi.NamespaceMode_NODE {
		s.record.Network, err = r.attachmentFor(config)
		if err != nil {
			return nil, err
		}
	}
	// The record comes first, so that whatever follows is undone even after a crash.
	if err := save(r, sandboxesDir, id, s.record); err != nil {
		return nil, err
	}
	ips, err := r.connect(ctx, s.record, config.GetLinux().GetSysctls())
	if err == nil {
		err = os.WriteFile(r.readyFile(id), []byte(strings.Join(ips, " ")), 0o600)
	}
	if err == nil {
		setReady(s.record.Status, ips)
	} else if r.disconnect(context.WithoutCancel(ctx), s.record) == nil {
		return nil, errors.Join(err, r.erase(sandboxesDir, id))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sandboxes[id] = s
	return &runtimeapi.RunPodSandboxResponse{PodSandboxId: id}, err
}

// StopPodSandbox kills a pod's containers, and takes its network away.
func (r *Runtime) StopPodSandbox(ctx context.Context, req *runtimeapi.StopPodSandboxRequest) (*runtimeapi.StopPodSandboxResponse, error) {
	s, _ := r.sandbox(req.PodSandboxId)
	if s == nil {
		return &runtimeapi.StopPodSandboxResponse{}, nil
	}
	s.busy.Lock()
	defer s.busy.Unlock()
	for _, c := range r.containersOf(req.PodSandboxId) {
		if err := r.stop(ctx, c, 0); err != nil {
			return nil, err
		}
	}
	if err := hostfs.Remove(r.readyFile(req.PodSandboxId)); err != nil {
		return nil, err
	}
	stopped := s.record
	stopped.Status = proto.CloneOf(stopped.Status)
	stopped.Status.State, stopped.Status.Network = runtimeapi.PodSandboxState_SANDBOX_NOTREADY, nil
	err := r.disconnect(ctx, stopped)
	if err == nil && stopped.Network != nil {
		stopped.Network = nil
		// A full disk must not keep a pod from ending. Disconnecting twice does no harm.
		_ = save(r, sandboxesDir, req.PodSandboxId, stopped)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	s.record = stopped
	return &runtimeapi.StopPodSandboxResponse{}, err
}

// RemovePodSandbox forgets a pod and its containers.
func (r *Runtime) RemovePodSandbox(
	ctx context.Context, req *runtimeapi.RemovePodSandboxRequest,
) (*runtimeapi.RemovePodSandboxResponse, error) {
	id := req.PodSandboxId
	if s, _ := r.sandbox(id); s == nil {
		return &runtimeapi.RemovePodSandboxResponse{}, nil
	}
	if _, err := r.StopPodSandbox(ctx, &runtimeapi.StopPodSandboxRequest{PodSandboxId: id}); err != nil {
		return nil, err
	}
	for _, c := range r.containersOf(id) {
		if _, err := r.RemoveContainer(ctx, &runtimeapi.RemoveContainerRequest{ContainerId: c.id}); err != nil {
			return nil, err
		}
	}
	if err := r.erase(sandboxesDir, id); err != nil {
		return nil, fmt.Errorf("removing the sandbox: %w", err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.sandboxes, id)
	return &runtimeapi.RemovePodSandboxResponse{}, nil
}

// PodSandboxStatus describes one.
func (r *Runtime) PodSandboxStatus(
	_ context.Context, req *runtimeapi.PodSandboxStatusRequest,
) (*runtimeapi.PodSandboxStatusResponse, error) {
	s, record := r.sandbox(req.PodSandboxId)
	if s == nil {
		return nil, notFound("sandbox", req.PodSandboxId)
	}
	return &runtimeapi.PodSandboxStatusResponse{Status: record.Status}, nil
}

// ListPodSandbox describes those that pass a filter.
func (r *Runtime) ListPodSandbox(_ context.Context, req *runtimeapi.ListPodSandboxRequest) (*runtimeapi.ListPodSandboxResponse, error) {
	list, f := &runtimeapi.ListPodSandboxResponse{}, req.GetFilter()
	for _, record := range r.sandboxRecords() {
		if s := record.Status; matches(f.GetId(), s.Id) && (f.GetState() == nil || f.State.State == s.State) &&
			hasLabels(s.Labels, f.GetLabelSelector()) {
			list.Items = append(list.Items, &runtimeapi.PodSandbox{
				Id: s.Id, Metadata: s.Metadata, State: s.State, CreatedAt: s.CreatedAt, Labels: s.Labels,
				Annotations: s.Annotations, RuntimeHandler: s.RuntimeHandler,
			})
		}
	}
	return list, nil
}

// UpdatePodSandboxResources has nothing to do, as the pod's cgroup is the kubelet's.
func (r *Runtime) UpdatePodSandboxResources(
	context.Context, *runtimeapi.UpdatePodSandboxResourcesRequest,
) (*runtimeapi.UpdatePodSandboxResourcesResponse, error) {
	return &runtimeapi.UpdatePodSandboxResourcesResponse{}, nil
}
