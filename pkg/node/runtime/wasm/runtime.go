//go:build linux

// Package wasm is a container runtime for WebAssembly. It sits behind CRI, so
// the kubelet gives its pods all that it gives any other.
package wasm

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/labels"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/lite/lite/pkg/node/runtime/wasm/guest"
	"github.com/lite/lite/pkg/node/runtime/wasm/store"
)

// Options say where the runtime keeps things.
type Options struct {
	// Dir outlasts a reboot, and RunDir must not.
	Dir, RunDir     string
	CNIBin, CNIConf string
	SystemdCgroups  bool
	// Local imports a name under localhost/ from the images directory, or says why it cannot.
	Local func(ctx context.Context, name string) error
	// Warn records an event of a pod's.
	Warn func(pod *runtimeapi.PodSandboxMetadata, reason, message string)
	Log  *slog.Logger
}

// Runtime serves both of CRI's services. Its containers outlive it.
type Runtime struct {
	runtimeapi.UnimplementedRuntimeServiceServer
	runtimeapi.UnimplementedImageServiceServer
	Options
	Images *store.Store

	streams streams

	// mu guards the maps, and the record of each entry. A record is replaced, and never changed.
	mu         sync.Mutex
	sandboxes  map[string]*sandbox
	containers map[string]*container
}

// Open takes up the pods that an earlier runtime with these directories has left.
func Open(o Options) (*Runtime, error) {
	r := &Runtime{Options: o, sandboxes: map[string]*sandbox{}, containers: map[string]*container{}}
	var err error
	r.Images, err = store.Open(filepath.Join(o.Dir, "images"))
	if err == nil {
		err = r.recover()
	}
	if err != nil {
		return nil, fmt.Errorf("opening the WebAssembly runtime: %w", err)
	}
	return r, nil
}

// Close stops port-forwards. The pods go on.
func (r *Runtime) Close() error { return r.streams.close() }

// Name is the engine and its version.
func Name() string { return "wazero " + guest.EngineVersion() }

// Version and the next three are for a node with no other runtime.
func (r *Runtime) Version(context.Context, *runtimeapi.VersionRequest) (*runtimeapi.VersionResponse, error) {
	return &runtimeapi.VersionResponse{
		Version: "0.1.0", RuntimeName: "wazero", RuntimeVersion: guest.EngineVersion(), RuntimeApiVersion: "v1",
	}, nil
}

// Status says whether there is a network for pods.
func (r *Runtime) Status(context.Context, *runtimeapi.StatusRequest) (*runtimeapi.StatusResponse, error) {
	network := &runtimeapi.RuntimeCondition{Type: runtimeapi.NetworkReady, Status: true}
	if _, err := r.networkConfig(); err != nil {
		network.Status, network.Reason, network.Message = false, "NetworkPluginNotReady", err.Error()
	}
	return &runtimeapi.StatusResponse{
		Status: &runtimeapi.RuntimeStatus{
			Conditions: []*runtimeapi.RuntimeCondition{{Type: runtimeapi.RuntimeReady, Status: true}, network},
		},
	}, nil
}

// RuntimeConfig names the cgroup driver.
func (r *Runtime) RuntimeConfig(context.Context, *runtimeapi.RuntimeConfigRequest) (*runtimeapi.RuntimeConfigResponse, error) {
	driver := runtimeapi.CgroupDriver_CGROUPFS
	if r.SystemdCgroups {
		driver = runtimeapi.CgroupDriver_SYSTEMD
	}
	return &runtimeapi.RuntimeConfigResponse{Linux: &runtimeapi.LinuxRuntimeConfiguration{CgroupDriver: driver}}, nil
}

// UpdateRuntimeConfig brings the node's range, which a CNI plugin learns by itself.
func (r *Runtime) UpdateRuntimeConfig(
	context.Context, *runtimeapi.UpdateRuntimeConfigRequest,
) (*runtimeapi.UpdateRuntimeConfigResponse, error) {
	return &runtimeapi.UpdateRuntimeConfigResponse{}, nil
}

// Runs reports whether it has a sandbox that matches.
func (r *Runtime) Runs(match func(*runtimeapi.PodSandboxStatus) bool) bool {
	return slices.ContainsFunc(r.sandboxRecords(), func(s sandboxRecord) bool { return match(s.Status) })
}

func (r *Runtime) sandboxRecords() (records []sandboxRecord) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for s := range maps.Values(r.sandboxes) {
		records = append(records, s.record)
	}
	return records
}

func (r *Runtime) containerRecords() (records []containerRecord) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for c := range maps.Values(r.containers) {
		records = append(records, c.record)
	}
	return records
}

// matches applies one field of a filter, where empty means any.
func matches(wanted, value string) bool { return wanted == "" || wanted == value }

func hasLabels(has, selector labels.Set) bool {
	return labels.SelectorFromValidatedSet(selector).Matches(has)
}
