package cri

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// side is a runtime with one sandbox, and with handlers of its own.
type side struct {
	noWasm
	id, handlers string
	broken       bool
}

func (s side) ListPodSandbox(context.Context, *runtimeapi.ListPodSandboxRequest) (*runtimeapi.ListPodSandboxResponse, error) {
	if s.broken {
		return nil, errors.New("broken")
	}
	return &runtimeapi.ListPodSandboxResponse{Items: []*runtimeapi.PodSandbox{{Id: s.id}}}, nil
}

func (s side) RunPodSandbox(_ context.Context, r *runtimeapi.RunPodSandboxRequest) (*runtimeapi.RunPodSandboxResponse, error) {
	if !strings.Contains(s.handlers, r.RuntimeHandler) {
		return nil, fmt.Errorf("failed to get sandbox runtime: no runtime for %q is configured", r.RuntimeHandler)
	}
	return &runtimeapi.RunPodSandboxResponse{PodSandboxId: s.id}, nil
}

func listen(t *testing.T, r Router) *Client {
	socket := filepath.Join(t.TempDir(), "s")
	serve, err := r.Listen(socket)
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = serve(t.Context()) }()
	client, err := Dial("unix://" + socket)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// both routes between two sides. The container runtime is a second router, which passes everything to its one side.
func both(t *testing.T, containers, wasm side) runtimeapi.RuntimeServiceClient {
	containers.id, wasm.id = "container", "module"
	return listen(t, Router{
		Containers: listen(t, Router{Wasm: containers, NoContainers: errors.New("no such handler")}), Wasm: wasm,
	}).Runtime
}

func TestAListIsWholeOrAnError(t *testing.T) {
	for _, c := range [][2]side{{{}, {}}, {{broken: true}, {}}, {{}, {broken: true}}} {
		list, err := both(t, c[0], c[1]).ListPodSandbox(t.Context(), &runtimeapi.ListPodSandboxRequest{})
		if broken := c[0].broken || c[1].broken; (err != nil) != broken || !broken && len(list.Items) != 2 {
			t.Errorf("%+v: got %v, %v", c, list, err)
		}
	}
}

func TestTheHostsOwnShimWins(t *testing.T) {
	runtime := both(t, side{handlers: "wasm wasmedge"}, side{handlers: "wasm wasmedge wasmtime"})
	for handler, want := range map[string]string{"wasm": "module", "wasmtime": "module", "wasmedge": "container", "kata": ""} {
		if sandbox, err := runtime.RunPodSandbox(t.Context(),
			&runtimeapi.RunPodSandboxRequest{RuntimeHandler: handler}); sandbox.GetPodSandboxId() != want {
			t.Errorf("%s: got %v, %v, want %q", handler, sandbox, err, want)
		}
	}
}
