//go:build linux

package wasm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/containernetworking/cni/libcni"
	cni "github.com/containernetworking/cni/pkg/types/100"
	"github.com/containernetworking/plugins/pkg/netlinksafe"
	"github.com/containernetworking/plugins/pkg/ns"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// attachment is what the plugins were told, as they must be told the same to undo it.
type attachment struct {
	Config json.RawMessage `json:"config"`
	Ports  []hostPort      `json:"ports,omitempty"`
}

type hostPort struct {
	HostPort      int32  `json:"hostPort"`
	ContainerPort int32  `json:"containerPort"`
	Protocol      string `json:"protocol"`
	HostIP        string `json:"hostIP"`
}

func (r *Runtime) namespaceFile(id string) string { return filepath.Join(r.runDir(id), "net") }

// networkConfig is the first in the directory, as with containerd.
func (r *Runtime) networkConfig() (*libcni.NetworkConfigList, error) {
	files, err := libcni.ConfFiles(r.CNIConf, []string{".conf", ".conflist", ".json"})
	if err != nil || len(files) == 0 {
		return nil, errors.Join(err, fmt.Errorf("there is no CNI configuration in %s", r.CNIConf))
	}
	first := slices.Min(files)
	if strings.HasSuffix(first, ".conflist") {
		return libcni.ConfListFromFile(first)
	}
	single, err := libcni.ConfFromFile(first) //nolint:staticcheck // flannel's and others' older files have this form
	if err != nil {
		return nil, err
	}
	return libcni.ConfListFromConf(single) //nolint:staticcheck // as above
}

func (r *Runtime) attachmentFor(pod *runtimeapi.PodSandboxConfig) (*attachment, error) {
	config, err := r.networkConfig()
	if err != nil {
		return nil, err
	}
	a := &attachment{Config: config.Bytes}
	for _, p := range pod.PortMappings {
		if p.HostPort > 0 {
			a.Ports = append(a.Ports, hostPort{p.HostPort, p.ContainerPort, strings.ToLower(p.Protocol.String()), p.HostIp})
		}
	}
	return a, nil
}

func (r *Runtime) plugins(s sandboxRecord) (*libcni.CNIConfig, *libcni.NetworkConfigList, *libcni.RuntimeConf, error) {
	id, pod := s.Status.Id, s.Status.Metadata
	call := &libcni.RuntimeConf{ContainerID: id, NetNS: r.namespaceFile(id), IfName: "eth0", Args: [][2]string{
		{"IgnoreUnknown", "1"}, {"K8S_POD_NAMESPACE", pod.Namespace}, {"K8S_POD_NAME", pod.Name},
		{"K8S_POD_UID", pod.Uid}, {"K8S_POD_INFRA_CONTAINER_ID", id},
	}}
	if ports := s.Network.Ports; ports != nil {
		call.CapabilityArgs = map[string]any{"portMappings": ports}
	}
	config, err := libcni.ConfListFromBytes(s.Network.Config)
	return libcni.NewCNIConfigWithCacheDir([]string{r.CNIBin}, filepath.Join(r.RunDir, "cni"), nil), config, call, err
}

// connect returns the pod's addresses.
func (r *Runtime) connect(ctx context.Context, s sandboxRecord, sysctls map[string]string) (ips []string, err error) {
	if err := os.MkdirAll(r.runDir(s.Status.Id), 0o700); err != nil || s.Network == nil {
		return nil, err
	}
	plugins, config, call, err := r.plugins(s)
	if err != nil {
		return nil, err
	}
	if err := newNamespace(call.NetNS); err != nil {
		return nil, fmt.Errorf("making a network namespace: %w", err)
	}
	answer, err := plugins.AddNetworkList(ctx, config, call)
	if err != nil {
		return nil, fmt.Errorf("setting up the pod's network: %w", err)
	}
	result, err := cni.NewResultFromResult(answer)
	if err != nil {
		return nil, err
	}
	for _, given := range result.IPs {
		ips = append(ips, given.Address.IP.String())
	}
	return ips, ns.WithNetNSPath(call.NetNS, func(ns.NetNS) error { return configureNamespace(sysctls) })
}

// configureNamespace sets only the network's sysctls. WASI can use nothing that the others govern.
func configureNamespace(sysctls map[string]string) error {
	loopback, err := netlinksafe.LinkByName("lo")
	if err != nil {
		return err
	}
	err = netlink.LinkSetUp(loopback)
	for _, name := range slices.Sorted(maps.Keys(sysctls)) {
		if strings.HasPrefix(name, "net.") {
			err = errors.Join(err, os.WriteFile("/proc/sys/"+strings.ReplaceAll(name, ".", "/"), []byte(sysctls[name]), 0))
		}
	}
	return err
}

// newNamespace keeps a new network namespace alive by a mount on a file.
func newNamespace(file string) error {
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		return err
	}
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		own, err := ns.GetCurrentNS()
		if err != nil {
			done <- err
			return
		}
		defer func() { _ = own.Close() }()
		if err = unix.Unshare(unix.CLONE_NEWNET); err == nil {
			err = unix.Mount("/proc/thread-self/ns/net", file, "", unix.MS_BIND, "")
		}
		// A thread that cannot go back ends with this goroutine.
		if own.Set() == nil {
			runtime.UnlockOSThread()
		}
		done <- err
	}()
	return <-done
}

// disconnect may be repeated, also after a reboot.
func (r *Runtime) disconnect(ctx context.Context, s sandboxRecord) error {
	if s.Network == nil {
		return nil
	}
	plugins, config, call, err := r.plugins(s)
	if err != nil {
		return err
	}
	file := call.NetNS
	if ns.IsNSorErr(file) != nil {
		call.NetNS = ""
	}
	if err := plugins.DelNetworkList(ctx, config, call); err != nil {
		return fmt.Errorf("taking down the pod's network: %w", err)
	}
	if call.NetNS == "" {
		return nil
	}
	return errors.Join(unix.Unmount(file, unix.MNT_DETACH), os.Remove(file))
}
