//go:build linux

// Package teardown takes off the host what the local node has put there: pods,
// mounts, cgroups, the bridge and the rules. It keeps the data.
package teardown

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/lite/lite/pkg/node/host"
	"github.com/lite/lite/pkg/node/network"
	"github.com/lite/lite/pkg/node/proxy"
	"github.com/lite/lite/pkg/node/runtime/containerd"
	"github.com/lite/lite/pkg/node/runtime/cri"
	"github.com/lite/lite/pkg/node/runtime/wasm"
)

const (
	patience = longestGrace*time.Second + 3*time.Minute
	// A container gets its pod's grace period to end by itself. These are in seconds.
	defaultGrace, longestGrace = 10, 600
	graceAnnotation            = "io.kubernetes.pod.terminationGracePeriod"
)

// Run reports whether a node had run since the last boot. It can be repeated after a failure.
func Run(ctx context.Context) (bool, error) {
	record, found, err := host.Current()
	if !found {
		return false, err
	}
	lock, err := host.Lock()
	if err != nil {
		return true, err
	}
	defer func() { _ = lock.Close() }()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := removePods(ctx, record); err != nil {
		return true, fmt.Errorf("ending the pods: %w", err)
	}
	if err := errors.Join(unmountBelow(record.KubeletRoot), unmountBelow(host.RunDir), network.Remove(host.NetworkDir)); err != nil {
		return true, err
	}
	if record.Proxy {
		if err := network.RemoveTable(proxy.Table); err != nil {
			return true, err
		}
	}
	removeCgroups(ctx)
	return true, os.RemoveAll(host.RunDir)
}

// Pods is Run for the pods alone. The caller holds host.Lock, and has not started the runtimes.
func Pods(ctx context.Context) error {
	record, found, err := host.Current()
	if !found {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return removePods(ctx, record)
}

func removePods(ctx context.Context, record host.Record) error {
	return removeChosen(ctx, record, func(*runtimeapi.PodSandboxStatus) bool { return true })
}

func removeChosen(ctx context.Context, record host.Record, chosen func(*runtimeapi.PodSandboxStatus) bool) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	containers, err := connect(ctx, record, &running)
	if err != nil {
		return err
	}
	router := cri.Router{Containers: containers}
	if containers != nil {
		defer func() { _ = containers.Close() }()
	}
	if _, err := os.Stat(host.WasmDir); err == nil {
		router.Wasm, err = wasm.Open(wasm.Options{
			Dir: record.DataDir.Wasm(), RunDir: host.WasmDir, CNIBin: record.WasmCNI, Log: slog.New(slog.DiscardHandler),
		})
		if err != nil {
			return err
		}
	} else if containers == nil {
		return nil
	}
	route, err := router.Listen(host.RouterSocket)
	if err != nil {
		return err
	}
	running.Go(func() { _ = route(ctx) })
	runtime, err := cri.Dial("unix://" + host.RouterSocket)
	if err != nil {
		return err
	}
	defer func() { _ = runtime.Close() }()
	pods, err := runtime.Runtime.ListPodSandbox(ctx, &runtimeapi.ListPodSandboxRequest{})
	if err != nil {
		return err
	}
	var removing errgroup.Group
	for _, pod := range pods.Items {
		// Another's runtime may have other pods.
		if _, err := os.Stat(filepath.Join(record.KubeletRoot, "pods", pod.Metadata.Uid)); record.Endpoint == "" || err == nil {
			removing.Go(func() error {
				// A pod that cannot be described is past saving.
				described, err := runtime.Runtime.PodSandboxStatus(ctx, &runtimeapi.PodSandboxStatusRequest{PodSandboxId: pod.Id})
				if err == nil && !chosen(described.Status) {
					return nil
				}
				return removePod(ctx, runtime.Runtime, pod, record.PodLogs)
			})
		}
	}
	return removing.Wait()
}

// connect starts lite's own containerd if need be. It returns nil if no container can have run.
func connect(ctx context.Context, record host.Record, running *sync.WaitGroup) (*cri.Client, error) {
	daemon := &containerd.Daemon{RunDir: host.RunDir, Log: slog.New(slog.DiscardHandler)}
	endpoint := record.Endpoint
	if endpoint == "" {
		if _, err := os.Stat(containerd.ConfigFile(host.RunDir)); errors.Is(err, fs.ErrNotExist) {
			return nil, nil
		}
		running.Go(func() { _ = daemon.Run(ctx) })
		endpoint = "unix://" + containerd.Socket(host.RunDir)
	}
	runtime, err := cri.Dial(endpoint)
	if err != nil {
		return nil, err
	}
	if err := runtime.Await(ctx, func(cause error) error {
		if record.Endpoint != "" {
			return fmt.Errorf("%w: start it, or reboot", cause)
		}
		return daemon.LastFailure()
	}); err != nil {
		return nil, errors.Join(err, runtime.Close())
	}
	return runtime, nil
}

func removePod(ctx context.Context, runtime runtimeapi.RuntimeServiceClient, pod *runtimeapi.PodSandbox, logs string) error {
	containers, err := runtime.ListContainers(ctx, &runtimeapi.ListContainersRequest{
		Filter: &runtimeapi.ContainerFilter{PodSandboxId: pod.Id},
	})
	if err != nil {
		return err
	}
	var stopping sync.WaitGroup
	for _, container := range containers.Containers {
		grace, err := strconv.ParseInt(container.Annotations[graceAnnotation], 10, 64)
		if err != nil {
			grace = defaultGrace
		}
		// Whatever is left is killed with the sandbox.
		stopping.Go(func() {
			_, _ = runtime.StopContainer(ctx, &runtimeapi.StopContainerRequest{
				ContainerId: container.Id, Timeout: min(grace, longestGrace),
			})
		})
		links, _ := filepath.Glob("/var/log/containers/*-" + container.Id + ".log")
		for _, link := range links {
			_ = os.Remove(link)
		}
	}
	stopping.Wait()
	if _, err := runtime.StopPodSandbox(ctx, &runtimeapi.StopPodSandboxRequest{PodSandboxId: pod.Id}); err != nil {
		return err
	}
	if _, err := runtime.RemovePodSandbox(ctx, &runtimeapi.RemovePodSandboxRequest{PodSandboxId: pod.Id}); err != nil {
		return err
	}
	return os.RemoveAll(filepath.Join(logs, pod.Metadata.Namespace+"_"+pod.Metadata.Name+"_"+pod.Metadata.Uid))
}

// unmountBelow leaves dir itself, which may be the user's disk.
func unmountBelow(dir string) error {
	real, err := filepath.EvalSymlinks(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	mounts, err := mountinfo.GetMounts(nil)
	for _, m := range slices.Backward(mounts) {
		// The kubelet binds its directory onto itself where the mount above is not shared.
		bound := m.Mountpoint == real && m.Root != "/" && strings.HasSuffix(m.Root, "/"+filepath.Base(real)) &&
			slices.ContainsFunc(mounts, func(above *mountinfo.Info) bool {
				return above.ID == m.Parent && above.Major == m.Major && above.Minor == m.Minor &&
					filepath.Join(above.Root, strings.TrimPrefix(real, above.Mountpoint)) == m.Root
			})
		if !bound && !strings.HasPrefix(m.Mountpoint, real+"/") {
			continue
		}
		// Propagation may have taken it along with another.
		if failure := unix.Unmount(m.Mountpoint, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW); failure != nil &&
			failure != unix.EINVAL && failure != unix.ENOENT {
			err = errors.Join(err, &fs.PathError{Op: "unmount", Path: m.Mountpoint, Err: failure})
		}
	}
	return err
}

// removeCgroups can only remove empty ones, so those of another kubelet's pods stay.
func removeCgroups(ctx context.Context) {
	var roots []string
	for _, pattern := range []string{"kubepods", "kubepods.slice", "*/kubepods", "*/kubepods.slice"} {
		found, _ := filepath.Glob("/sys/fs/cgroup/" + pattern)
		roots = append(roots, found...)
	}
	var dirs []string
	used := false
	for _, root := range roots {
		_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				processes, _ := os.ReadFile(filepath.Join(path, "cgroup.procs"))
				dirs, used = append(dirs, path), used || len(processes) > 0
			}
			return nil
		})
	}
	if used {
		return
	}
	if host.UsesSystemd() {
		_ = exec.CommandContext(ctx, "systemctl", "stop", "kubepods.slice").Run() // there may be none
	}
	for _, dir := range slices.Backward(dirs) {
		_ = os.Remove(dir)
	}
}
