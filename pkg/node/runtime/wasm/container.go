//go:build linux

package wasm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/util/wait"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/node/runtime/wasm/guest"
	"github.com/lite/lite/pkg/node/runtime/wasm/monitor"
)

const (
	// The codes of containerd's for the same cases.
	exitKilled  = 137
	exitUnknown = 255
)

type container struct {
	id     string
	record containerRecord
	// ended is closed once the record says so.
	ended chan struct{}
	// saving keeps the records on disk in the order of the changes.
	saving sync.Mutex

	// busy guards the rest.
	busy sync.Mutex
	// spec may hold secrets, so it is only in memory, and only until the start.
	spec    *guest.Spec
	process *guest.Process
}

func newContainer(record containerRecord) *container {
	return &container{id: record.Status.Id, record: record, ended: make(chan struct{})}
}

func (r *Runtime) container(id string) (*container, containerRecord) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c := r.containers[id]; c != nil {
		return c, c.record
	}
	return nil, containerRecord{}
}

func (r *Runtime) containersOf(sandbox string) (found []*container) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.containers {
		if c.record.Sandbox == sandbox {
			found = append(found, c)
		}
	}
	return found
}

// update changes a container's status even if that cannot be saved.
func (r *Runtime) update(c *container, change func(*runtimeapi.ContainerStatus)) error {
	c.saving.Lock()
	defer c.saving.Unlock()
	_, record := r.container(c.id)
	if record.Status == nil {
		return notFound("container", c.id)
	}
	record.Status = proto.CloneOf(record.Status)
	change(record.Status)
	err := save(r, containersDir, c.id, record)
	r.mu.Lock()
	defer r.mu.Unlock()
	c.record = record
	return err
}

// CreateContainer compiles the module if need be, and refuses what could not run.
func (r *Runtime) CreateContainer(
	ctx context.Context, req *runtimeapi.CreateContainerRequest,
) (*runtimeapi.CreateContainerResponse, error) {
	config, id := req.GetConfig(), newID()
	image, found := r.Images.Get(config.GetImage().GetImage())
	if !found {
		return nil, notFound("WebAssembly image", cmp.Or(config.GetImage().GetUserSpecifiedImage(), config.GetImage().GetImage()))
	}
	spec, err := specOf(req.SandboxConfig, config, image)
	if err != nil {
		return nil, err
	}
	file := spec.Args[0]
	if !path.IsAbs(file) {
		file = path.Join("/", cmp.Or(config.WorkingDir, image.Config.WorkingDir), file)
	}
	module, err := r.Images.Module(ctx, image, file)
	if err != nil {
		return nil, fmt.Errorf("%s of %s %w", file, config.Image.UserSpecifiedImage, err)
	}
	spec.Component = module.Component
	if err := setNetwork(&spec, req.SandboxConfig.GetDnsConfig(), config.Annotations[portsAnnotation]); err != nil {
		return nil, err
	}
	pod, release, err := r.holdReady(req.PodSandboxId)
	if err != nil {
		return nil, err
	}
	defer release()
	spec.Dir, spec.Root, spec.Module, spec.Compiled = r.runDir(id), r.Images.Root(image), module.Path, module.Compiled
	if pod.Network != nil {
		spec.Network = r.namespaceFile(req.PodSandboxId)
	}
	c := newContainer(containerRecord{Sandbox: req.PodSandboxId, Cgroup: pod.Cgroup, Status: &runtimeapi.ContainerStatus{
		Id: id, Metadata: config.Metadata, State: runtimeapi.ContainerState_CONTAINER_CREATED, CreatedAt: time.Now().UnixNano(),
		Image: &runtimeapi.ImageSpec{Image: cmp.Or(config.Image.UserSpecifiedImage, image.ID)}, ImageId: image.ID, ImageRef: refOf(image),
		Labels: config.Labels, Annotations: config.Annotations, Mounts: config.Mounts, LogPath: spec.Log,
		Resources: &runtimeapi.ContainerResources{Linux: config.GetLinux().GetResources()},
		User: &runtimeapi.ContainerUser{
			Linux: &runtimeapi.LinuxContainerUser{
				Uid: int64(spec.UID), Gid: int64(spec.GID),
				SupplementalGroups: config.GetLinux().GetSecurityContext().GetSupplementalGroups(),
			},
		},
	}})
	c.spec = &spec
	// It is first saved when it starts: without its spec, there would be nothing to take up.
	r.mu.Lock()
	defer r.mu.Unlock()
	r.containers[id] = c
	return &runtimeapi.CreateContainerResponse{ContainerId: id}, nil
}

// StartContainer returns when the module runs, or its ports are served.
func (r *Runtime) StartContainer(ctx context.Context, req *runtimeapi.StartContainerRequest) (*runtimeapi.StartContainerResponse, error) {
	c, record := r.container(req.ContainerId)
	if c == nil {
		return nil, notFound("container", req.ContainerId)
	}
	_, release, err := r.holdReady(record.Sandbox)
	if err != nil {
		return nil, err
	}
	defer release()
	c.busy.Lock()
	defer c.busy.Unlock()
	spec := c.spec
	c.spec = nil
	if spec == nil {
		return nil, errors.New("a container can be started only once")
	}
	running := func(s *runtimeapi.ContainerStatus) {
		s.State, s.StartedAt = runtimeapi.ContainerState_CONTAINER_RUNNING, time.Now().UnixNano()
	}
	// On disk it runs already, so that the next lite looks for it if this one dies now.
	record.Status = proto.CloneOf(record.Status)
	running(record.Status)
	if err = save(r, containersDir, c.id, record); err == nil {
		c.process, err = guest.Start(ctx, spec, func(pid int) (err error) {
			spec.OOMCounter, err = record.enterCgroup(pid)
			return err
		})
	}
	if guest.NeedsCompiling(err) {
		_ = os.RemoveAll(spec.Compiled) // or the next try fails as this one has
	}
	if err != nil {
		r.await(c, err)
		return nil, err
	}
	r.mu.Lock()
	c.record = record
	r.mu.Unlock()
	go r.await(c, nil)
	return &runtimeapi.StartContainerResponse{}, nil
}

// await records how a container ends. failure is why it did not start, if it did not.
func (r *Runtime) await(c *container, failure error) {
	defer close(c.ended)
	exit, known := monitor.Exit{}, false
	if c.process != nil {
		exit, known = c.process.Wait()
	}
	_, record := r.container(c.id)
	oomKilled, err := record.leaveCgroup()
	if !known {
		exit = monitor.Exit{Code: exitKilled, OOMKilled: oomKilled, At: time.Now().UnixNano()}
	}
	if err = errors.Join(err, r.update(c, func(s *runtimeapi.ContainerStatus) {
		s.State, s.FinishedAt, s.ExitCode, s.Reason = runtimeapi.ContainerState_CONTAINER_EXITED, exit.At, exit.Code, "Error"
		switch {
		case exit.OOMKilled:
			s.Reason = "OOMKilled"
		case failure != nil:
			s.ExitCode, s.Reason, s.Message = monitor.ExitNotStarted, "StartError", failure.Error()
		case !known && (c.process == nil || !c.process.Running()):
			s.ExitCode, s.Reason = exitUnknown, "Unknown"
		case exit.Code == 0:
			s.Reason = "Completed"
		}
	})); err != nil {
		r.Log.Warn("cannot clean up after a WebAssembly container", "id", c.id, "err", err)
	}
}

// StopContainer gives requests under way the grace period to finish.
func (r *Runtime) StopContainer(
	ctx context.Context, req *runtimeapi.StopContainerRequest,
) (_ *runtimeapi.StopContainerResponse, err error) {
	if c, _ := r.container(req.ContainerId); c != nil {
		err = r.stop(ctx, c, time.Duration(req.Timeout)*time.Second)
	}
	return &runtimeapi.StopContainerResponse{}, err
}

func (r *Runtime) stop(ctx context.Context, c *container, grace time.Duration) error {
	c.busy.Lock()
	if c.spec != nil {
		c.spec = nil
		r.await(c, nil)
	}
	process := c.process
	c.busy.Unlock()
	if process == nil {
		return nil
	}
	process.Stop()
	defer time.AfterFunc(grace, process.Kill).Stop()
	return channel.Await(ctx, c.ended)
}

// RemoveContainer kills one if need be, and forgets it.
func (r *Runtime) RemoveContainer(
	ctx context.Context, req *runtimeapi.RemoveContainerRequest,
) (*runtimeapi.RemoveContainerResponse, error) {
	c, _ := r.container(req.ContainerId)
	if c == nil {
		return &runtimeapi.RemoveContainerResponse{}, nil
	}
	if err := r.stop(ctx, c, 0); err != nil {
		return nil, err
	}
	if err := r.erase(containersDir, c.id); err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.containers, c.id)
	return &runtimeapi.RemoveContainerResponse{}, nil
}

// ContainerStatus describes one.
func (r *Runtime) ContainerStatus(_ context.Context, req *runtimeapi.ContainerStatusRequest) (*runtimeapi.ContainerStatusResponse, error) {
	c, record := r.container(req.ContainerId)
	if c == nil {
		return nil, notFound("container", req.ContainerId)
	}
	return &runtimeapi.ContainerStatusResponse{Status: record.Status}, nil
}

// ListContainers describes those that pass a filter.
func (r *Runtime) ListContainers(_ context.Context, req *runtimeapi.ListContainersRequest) (*runtimeapi.ListContainersResponse, error) {
	list, f := &runtimeapi.ListContainersResponse{}, req.GetFilter()
	for _, record := range r.containerRecords() {
		if s := record.Status; matches(f.GetId(), s.Id) && matches(f.GetPodSandboxId(), record.Sandbox) &&
			(f.GetState() == nil || f.State.State == s.State) && hasLabels(s.Labels, f.GetLabelSelector()) {
			list.Containers = append(list.Containers, &runtimeapi.Container{
				Id: s.Id, PodSandboxId: record.Sandbox, Metadata: s.Metadata, Image: s.Image, ImageRef: s.ImageRef, ImageId: s.ImageId,
				State: s.State, CreatedAt: s.CreatedAt, Labels: s.Labels, Annotations: s.Annotations,
			})
		}
	}
	return list, nil
}

// ReopenContainerLog returns when the new file is there.
func (r *Runtime) ReopenContainerLog(
	ctx context.Context, req *runtimeapi.ReopenContainerLogRequest,
) (*runtimeapi.ReopenContainerLogResponse, error) {
	c, record := r.container(req.ContainerId)
	if record.Status.GetState() != runtimeapi.ContainerState_CONTAINER_RUNNING {
		return nil, notFound("running container", req.ContainerId)
	}
	c.process.ReopenLog()
	return &runtimeapi.ReopenContainerLogResponse{},
		wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, 10*time.Second, true, func(context.Context) (bool, error) {
			_, err := os.Stat(record.Status.LogPath)
			return err == nil, nil
		})
}

// UpdateContainerResources resizes one in place.
func (r *Runtime) UpdateContainerResources(
	_ context.Context, req *runtimeapi.UpdateContainerResourcesRequest,
) (*runtimeapi.UpdateContainerResourcesResponse, error) {
	c, record := r.container(req.ContainerId)
	if c == nil {
		return nil, notFound("container", req.ContainerId)
	}
	resources := resized(record.Status.Resources.GetLinux(), req.Linux)
	if record.Status.State == runtimeapi.ContainerState_CONTAINER_RUNNING {
		if err := record.limit(resources); err != nil {
			return nil, err
		}
	}
	return &runtimeapi.UpdateContainerResourcesResponse{}, r.update(c, func(s *runtimeapi.ContainerStatus) {
		s.Resources.Linux = resources
	})
}
