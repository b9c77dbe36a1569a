//go:build linux

package kubelet

import (
	"context"
	"fmt"
	"net"
	"runtime"
	"strconv"
	"strings"

	cadvisor "github.com/google/cadvisor/lib/container/containerd"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/kubernetes/cmd/kubelet/app"
	"k8s.io/kubernetes/pkg/volume/util/fs"

	"github.com/lite/lite/pkg/version"
)

// CheckPort says so plainly if the kubelet could not listen.
func (o Options) CheckPort() error {
	if !o.EnableServer {
		return nil
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(o.Address, strconv.Itoa(int(o.Port))))
	if err != nil {
		return fmt.Errorf("the kubelet cannot have its port: %w: stop the other kubelet, or pass --kubelet-arg=port=PORT", err)
	}
	return listener.Close()
}

// Capacity is what the machine has, for a Node on which the kubelet has yet to report.
func (o Options) Capacity() corev1.ResourceList {
	capacity := corev1.ResourceList{
		corev1.ResourcePods: *resource.NewQuantity(int64(o.MaxPods), resource.DecimalSI),
		corev1.ResourceCPU:  *resource.NewQuantity(int64(runtime.NumCPU()), resource.DecimalSI),
	}
	var machine unix.Sysinfo_t
	if unix.Sysinfo(&machine) == nil {
		capacity[corev1.ResourceMemory] = *resource.NewQuantity(int64(machine.Totalram)*int64(machine.Unit), resource.BinarySI)
	}
	// Where that directory does not exist yet, no pod has run.
	if _, size, _, _, _, _, err := fs.Info(o.RootDirectory); err == nil {
		capacity[corev1.ResourceEphemeralStorage] = *resource.NewQuantity(size, resource.BinarySI)
	}
	return capacity
}

// Run runs the kubelet of the named node until ctx ends. Pods run on after that.
func (o Options) Run(ctx context.Context, name string, identity *rest.Config, heartbeat *Heartbeat) error {
	o.HostnameOverride = name
	// With none, upstream would drop the clients and stand alone. It is never opened.
	o.KubeConfig = "in process"
	// cAdvisor would look for lite's containers in Docker's containerd.
	*cadvisor.ArgContainerdEndpoint = strings.TrimPrefix(o.ContainersEndpoint, "unix://")
	deps, err := app.UnsecuredDependencies(ctx, o.KubeletServer, utilfeature.DefaultFeatureGate)
	if err != nil {
		return err
	}
	client := func(qps, burst int32) kubernetes.Interface {
		c := rest.CopyConfig(identity)
		c.QPS, c.Burst, c.ContentType, c.UserAgent = float32(qps), int(burst), o.ContentType, "kubelet/"+version.Kubernetes
		if qps == 0 {
			c.QPS = -1
		}
		return kubernetes.NewForConfigOrDie(c)
	}
	deps.KubeClient, deps.EventClient = client(o.KubeAPIQPS, o.KubeAPIBurst), client(o.EventRecordQPS, o.EventBurst).CoreV1()
	// As upstream's, so that a server that hangs is noticed.
	identity = rest.CopyConfig(identity)
	identity.Timeout = o.NodeStatusUpdateFrequency.Duration
	deps.HeartbeatClient, deps.OnHeartbeatFailure = heartbeatClient{client(0, 0), heartbeat}, heartbeat.failed
	deps.Options = append(deps.Options, heartbeat.Kubelet.kubelet.Store)
	return app.Run(ctx, o.KubeletServer, deps, utilfeature.DefaultFeatureGate)
}
