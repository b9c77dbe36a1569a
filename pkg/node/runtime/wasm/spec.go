//go:build linux

package wasm

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/lite/lite/pkg/node/runtime/wasm/guest"
	"github.com/lite/lite/pkg/node/runtime/wasm/monitor"
	"github.com/lite/lite/pkg/node/runtime/wasm/requests"
	"github.com/lite/lite/pkg/node/runtime/wasm/store"
)

// A pod's annotations that change the limits of each request.
const (
	timeoutAnnotation     = "lite.internal/wasm-timeout"
	maxBodyAnnotation     = "lite.internal/wasm-max-body"
	concurrencyAnnotation = "lite.internal/wasm-concurrency"
	reuseAnnotation       = "lite.internal/wasm-reuse"
)

// portsAnnotation is the only place where the kubelet tells a runtime which ports are a container's.
const portsAnnotation = "io.kubernetes.container.ports"

func limitsOf(annotations map[string]string) (l requests.Limits, err error) {
	l = requests.Limits{Timeout: 30 * time.Second, MaxBody: 32 << 20, Concurrency: 8, Reuse: 1}
	refuse := func(name, want string) error {
		return fmt.Errorf("the annotation %s is %q: give %s", name, annotations[name], want)
	}
	if text, ok := annotations[timeoutAnnotation]; ok {
		l.Timeout, err = time.ParseDuration(text)
		if err != nil || l.Timeout <= 0 || l.Timeout > 24*time.Hour {
			return l, refuse(timeoutAnnotation, "a time of up to a day, such as 30s")
		}
	}
	if text, ok := annotations[maxBodyAnnotation]; ok {
		size, err := resource.ParseQuantity(text)
		l.MaxBody = size.Value()
		if err != nil || l.MaxBody < 0 {
			return l, refuse(maxBodyAnnotation, "a size such as 32Mi")
		}
	}
	if text, ok := annotations[concurrencyAnnotation]; ok {
		l.Concurrency, err = strconv.Atoi(text)
		if err != nil || l.Concurrency < 1 || l.Concurrency > monitor.MaxConcurrency {
			return l, refuse(concurrencyAnnotation, fmt.Sprint("a number from 1 to ", monitor.MaxConcurrency))
		}
	}
	if text, ok := annotations[reuseAnnotation]; ok {
		l.Reuse, err = strconv.Atoi(text)
		if err != nil || l.Reuse < 1 {
			return l, refuse(reuseAnnotation, "a number of requests, such as 1000")
		}
	}
	return l, nil
}

// userOf gives an image that would run as root, or as a name, the user nobody.
func userOf(image store.Image) (uid, gid int) {
	number := func(text string) int {
		if n, err := strconv.ParseInt(text, 10, 32); err == nil && n > 0 {
			return int(n)
		}
		return guest.Nobody
	}
	user, group, _ := strings.Cut(image.Config.User, ":")
	return number(user), number(group)
}

// specOf does all but find the module and the cgroup, and what depends on the module.
func specOf(pod *runtimeapi.PodSandboxConfig, c *runtimeapi.ContainerConfig, image store.Image) (s guest.Spec, err error) {
	security := c.GetLinux().GetSecurityContext()
	s = guest.Spec{
		Hostname: pod.GetHostname(), Spec: monitor.Spec{Log: filepath.Join(pod.GetLogDirectory(), c.LogPath)},
		Env:          slices.Clone(image.Config.Env),
		ReadOnlyRoot: security.GetReadonlyRootfs(), OOMScore: c.GetLinux().GetResources().GetOomScoreAdj(),
	}
	s.Args = slices.Concat(c.Command, c.Args)
	switch {
	case len(c.Command) > 0:
	case len(c.Args) > 0:
		s.Args = slices.Concat(image.Config.Entrypoint, c.Args)
	default:
		s.Args = slices.Concat(image.Config.Entrypoint, image.Config.Cmd)
	}
	if len(s.Args) == 0 {
		return s, errors.New("the image has no entrypoint: give the module's path as the container's command")
	}
	// WASI has no working directory. Go takes this for one.
	if dir := cmp.Or(c.WorkingDir, image.Config.WorkingDir); dir != "" {
		s.Env = append(s.Env, "PWD="+dir)
	}
	s.Env = append(s.Env, "HOSTNAME="+s.Hostname)
	for _, variable := range c.Envs {
		s.Env = append(s.Env, variable.Key+"="+string(variable.Value))
	}
	s.Limits, err = limitsOf(pod.GetAnnotations())
	if err != nil {
		return s, err
	}
	s.Timeout = s.Limits.Timeout
	return s, errors.Join(setUser(&s, security, image), setMounts(&s, c.Mounts))
}

func setUser(s *guest.Spec, security *runtimeapi.LinuxContainerSecurityContext, image store.Image) error {
	s.UID, s.GID = userOf(image)
	if user := security.GetRunAsUser(); user != nil {
		s.UID = int(user.Value)
	}
	if group := security.GetRunAsGroup(); group != nil {
		s.GID = int(group.Value)
	}
	for _, group := range security.GetSupplementalGroups() {
		s.Groups = append(s.Groups, int(group))
	}
	if s.UID == 0 || security.GetPrivileged() || len(security.GetCapabilities().GetAddCapabilities()) > 0 {
		return errors.New("WebAssembly never runs as root, privileged or with capabilities: take that out of the securityContext, " +
			"and use fsGroup for volumes")
	}
	return nil
}

func setMounts(s *guest.Spec, mounts []*runtimeapi.Mount) error {
	for _, m := range mounts {
		if m.Image != nil {
			return fmt.Errorf("the volume at %s is an image, which WebAssembly pods cannot mount: put its files into the module's image",
				m.ContainerPath)
		}
		s.Mounts = append(s.Mounts, guest.Mount{
			From: m.HostPath, To: m.ContainerPath, ReadOnly: m.Readonly,
			Follow: m.Propagation != runtimeapi.MountPropagation_PROPAGATION_PRIVATE,
		})
	}
	return nil
}

// defaultPort is where runwasi serves a component.
const defaultPort = 8080

// setNetwork leaves the ports of a component that is only a command to itself, as it has sockets.
func setNetwork(s *guest.Spec, dns *runtimeapi.DNSConfig, annotation string) error {
	if s.Component == nil {
		return setPorts(s, annotation)
	}
	for _, server := range dns.GetServers() {
		s.ResolvConf += "nameserver " + server + "\n"
	}
	s.ResolvConf += fmt.Sprintf("search %s\noptions %s\n", strings.Join(dns.GetSearches(), " "), strings.Join(dns.GetOptions(), " "))
	s.HasSockets = true
	if !s.Component.Serves {
		return nil
	}
	err := setPorts(s, annotation)
	if s.Ports == nil && !s.Component.Runs {
		s.Ports = []int32{defaultPort}
	}
	return err
}

func setPorts(s *guest.Spec, annotation string) error {
	if annotation == "" {
		return nil
	}
	var ports []corev1.ContainerPort
	if err := json.Unmarshal([]byte(annotation), &ports); err != nil {
		return err
	}
	for _, port := range ports {
		if port.Protocol != corev1.ProtocolTCP {
			return fmt.Errorf("port %d is %s, and a module can only be served over HTTP: declare it as TCP, or not at all",
				port.ContainerPort, port.Protocol)
		}
		if !slices.Contains(s.Ports, port.ContainerPort) {
			s.Ports = append(s.Ports, port.ContainerPort)
		}
	}
	return nil
}
