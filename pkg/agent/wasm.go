//go:build linux

package agent

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/lite/lite/pkg/clients"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/lifecycle"
	"github.com/lite/lite/pkg/node/host"
	"github.com/lite/lite/pkg/node/runtime/wasm"
)

func newWasm(ctx context.Context, env env) (lifecycle.Service, error) {
	events := clients.Recorder(ctx, env.Clients.Admin("node"), config.FeatureWasm)
	o := wasm.Options{
		Dir: env.cfg.DataDir.Wasm(), RunDir: host.WasmDir, SystemdCgroups: env.kubelet.CgroupDriver == "systemd",
		Local: env.Runtime.importer.ImportWasm, Log: env.Log,
		Warn: func(pod *runtimeapi.PodSandboxMetadata, reason, message string) {
			object := &corev1.ObjectReference{
				APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: types.UID(pod.Uid),
			}
			events.Event(object, corev1.EventTypeWarning, reason, message)
		},
	}
	o.CNIBin, o.CNIConf = env.network.PluginDirs()
	runtime, err := wasm.Open(o)
	if err != nil {
		return lifecycle.Service{}, err
	}
	runtime.Images.Registries = registriesOf(env.cfg)
	env.Runtime.router.Wasm, env.Runtime.importer.Wasm, env.Runtime.wasmName = runtime, runtime.Images, wasm.Name()
	return lifecycle.Service{Run: func(ctx context.Context) error {
		<-ctx.Done()
		return runtime.Close()
	}}, nil
}
