//go:build linux

package kubelet

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"

	cadvisor "github.com/google/cadvisor/lib/container/containerd"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/kubernetes/cmd/kubelet/app"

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
	deps.Options = append(deps.Options, heartbeat.kubelet.Store)
	return app.Run(ctx, o.KubeletServer, deps, utilfeature.DefaultFeatureGate)
}
