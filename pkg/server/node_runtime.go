//go:build linux && !core

package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/node/host"
	"github.com/lite/lite/pkg/node/images"
	"github.com/lite/lite/pkg/node/runtime/containerd"
	"github.com/lite/lite/pkg/node/runtime/cri"
	"github.com/lite/lite/pkg/node/runtime/wasm"
	"github.com/lite/lite/pkg/status"
)

const (
	// runtimePatience bounds the start's wait for a runtime that does not answer.
	runtimePatience = 30 * time.Second
	tendEvery       = 10 * time.Second
	// hungAfter outlasts a stalled disk, which a restart would not help.
	hungAfter = 5 * time.Minute
)

// startRuntime does not fail for the runtime's sake: the API is needed to mend
// things, and the kubelet starts whenever the runtime does answer.
func (n *localNode) startRuntime(ctx context.Context) (err error) {
	if n.network.OwnCNI {
		if err := n.network.InstallPlugin(); err != nil {
			return fmt.Errorf("installing the CNI plugin: %w", err)
		}
	}
	part := n.parts.add("runtime", containerd.StopGrace)
	n.importer = &images.Importer{Dir: n.cfg.DataDir, Log: n.log}
	router := &cri.Router{Pinned: n.importer.Pinned, AdmitMount: n.admitMount}
	if err := errors.Join(n.addContainers(part, router), n.addWasm(part, router)); err != nil {
		return err
	}
	route, err := router.Listen(host.RouterSocket)
	if err != nil {
		return err
	}
	part.run(route)
	if n.runtime, err = cri.Dial(n.kubelet.ContainerRuntimeEndpoint); err != nil {
		return err
	}
	n.parts.onStop(n.runtime.Close)
	part.run(n.tendRuntime)
	part.run(func(ctx context.Context) error {
		if err := await(ctx, n.runtimeReady); err != nil {
			return err
		}
		return n.importer.Run(ctx)
	})

	began := time.Now()
	if err := n.answering().Await(ctx, func(cause error) error {
		if time.Since(began) > runtimePatience {
			return cause
		}
		return n.containerdFailure()
	}); err != nil {
		n.log.Error("no pod can run yet", "err", err)
		return nil
	}
	return await(ctx, n.runtimeReady)
}

func (n *localNode) containerdFailure() error {
	if n.daemon == nil {
		return nil
	}
	return n.daemon.LastFailure()
}

// answering is the runtime that has to answer before pods can run.
func (n *localNode) answering() *cri.Client { return cmp.Or(n.containers, n.runtime) }

func (n *localNode) addContainers(part *part, router *cri.Router) (err error) {
	own := n.cfg.Local.RuntimeEndpoint == ""
	if lacks := host.LackingForContainers(); own && lacks != nil {
		n.noContainers = fmt.Errorf("this node runs only WebAssembly, in pods with `runtimeClassName: wasm`; containers need %s, and then a restart of lite", strings.Join(lacks, "; "))
		router.NoContainers = n.noContainers
		n.log.Info(n.noContainers.Error())
		return nil
	}
	if n.containers, err = cri.Dial(n.kubelet.ContainersEndpoint); err != nil {
		return err
	}
	n.parts.onStop(n.containers.Close)
	if router.Containers = n.containers; !own {
		return nil
	}
	c := containerd.Config{
		Root: filepath.Join(n.cfg.DataDir.Node(), "containerd"), RunDir: host.RunDir, SandboxImage: images.SandboxImage,
		SystemdCgroups: n.kubelet.CgroupDriver == "systemd", MayLowerOOMScore: host.MayLowerOOMScore(),
	}
	c.CNIBin, c.CNIConf = n.network.PluginDirs()
	if err := c.Write(); err != nil {
		return fmt.Errorf("configuring containerd: %w", err)
	}
	n.daemon = &containerd.Daemon{RunDir: host.RunDir, Log: n.log}
	n.importer.Containers, router.AfterPull = &images.Containerd{Runtime: n.containers.Images, Load: c.Import}, c.Sync
	part.run(n.daemon.Run)
	return nil
}

func (n *localNode) addWasm(part *part, router *cri.Router) error {
	if !n.cfg.Runs(config.PartWasm) {
		return nil
	}
	events := newRecorder(part.ctx, kubernetes.NewForConfigOrDie(n.adminConfig("node")), config.PartWasm)
	o := wasm.Options{
		Dir: n.cfg.DataDir.Wasm(), RunDir: host.WasmDir, SystemdCgroups: n.kubelet.CgroupDriver == "systemd", Local: n.importer.Supply, Log: n.log,
		Warn: func(pod *runtimeapi.PodSandboxMetadata, reason, message string) {
			events.Event(&corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: types.UID(pod.Uid)}, corev1.EventTypeWarning, reason, message)
		},
	}
	o.CNIBin, o.CNIConf = n.network.PluginDirs()
	runtime, err := wasm.Open(o)
	if err != nil {
		return err
	}
	n.parts.onStop(runtime.Close)
	router.Wasm, n.importer.Wasm = runtime, runtime.Images
	return nil
}

// tendRuntime readies the runtime for the kubelet, and then looks after it.
func (n *localNode) tendRuntime(ctx context.Context) error {
	if n.awaitRuntime(ctx); ctx.Err() != nil {
		return nil
	}
	forget := func(ctx context.Context, beforeKubelet bool) {
		call, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		if err := n.runtime.ForgetTheFuture(call, beforeKubelet); err != nil {
			n.log.Debug("cannot look through the containers", "err", err)
		}
	}
	forget(ctx, true)
	// So the kubelet pulls nothing that is at hand.
	n.importer.Pass(ctx)
	close(n.runtimeReady)
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		n.awaitRuntime(ctx)
		forget(ctx, false)
	}, tendEvery)
	return nil
}

// awaitRuntime returns once it answers or ctx ends. A containerd of lite's that hangs is killed meanwhile.
func (n *localNode) awaitRuntime(ctx context.Context) {
	since := time.Now()
	_ = n.answering().Await(ctx, func(error) error {
		if time.Since(since) > hungAfter && n.daemon != nil {
			n.daemon.Kill()
			since = time.Now()
		}
		return nil
	})
}

func (n *localNode) reportRuntime(ctx context.Context, r *status.Report) (problems []string) {
	r.LocalNode = &status.LocalNode{Name: n.node.Name, Address: n.keeper.HostAddress(), OwnNetwork: n.network.OwnCNI}
	if running, err := n.runtime.RunningPods(ctx); err == nil {
		r.LocalNode.RunningPods = running
	}
	if n.cfg.Runs(config.PartWasm) {
		r.LocalNode.Wasm = wasm.Name()
	}
	r.Warnings = append(r.Warnings, n.importer.Warnings()...)
	if n.containers == nil {
		r.Warnings = append(r.Warnings, n.noContainers.Error())
		return n.importer.Problems()
	}
	var err error
	switch r.LocalNode.Runtime, err = n.containers.Version(ctx); {
	case err == nil:
	case n.daemon == nil:
		problems = append(problems, err.Error()+": start it, with its CRI plugin on")
	default:
		problems = append(problems, cmp.Or(n.daemon.LastFailure(), err).Error()+": lite keeps starting it")
	}
	if n.daemon == nil {
		r.Warnings = append(r.Warnings, "with container-runtime-endpoint, lite imports no container images, and the pods' network and the sandbox image are those of that runtime's configuration")
	}
	return append(problems, n.importer.Problems()...)
}
