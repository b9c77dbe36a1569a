//go:build linux

package wasm

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/hostfs"
	"github.com/lite/lite/pkg/node/runtime/cri"
	"github.com/lite/lite/pkg/node/runtime/wasm/guest"
)

// Records are kept past a reboot, so that the kubelet knows which containers
// have run. Later releases read them, so fields are only ever added.
const (
	sandboxesDir  = "sandboxes"
	containersDir = "containers"
)

type sandboxRecord struct {
	Status *runtimeapi.PodSandboxStatus `json:"status"`
	Cgroup string                       `json:"cgroup"`
	// Network is nil in the host's network, and once the pod has left its own.
	Network *attachment `json:"network,omitempty"`
}

type containerRecord struct {
	Status  *runtimeapi.ContainerStatus `json:"status"`
	Sandbox string                      `json:"sandbox"`
	// Cgroup is the pod's.
	Cgroup string `json:"cgroup"`
}

func newID() string {
	random := make([]byte, 30)
	_, _ = rand.Read(random) // it never fails
	return fmt.Sprintf("%s%x", cri.WasmPrefix, random)
}

func (r *Runtime) runDir(id string) string { return filepath.Join(r.RunDir, id) }

func save[T sandboxRecord | containerRecord](r *Runtime, kind, id string, record T) error {
	return atomicfile.WriteJSON(filepath.Join(r.Dir, kind, id), record)
}

func (r *Runtime) erase(kind, id string) error {
	if err := hostfs.Remove(filepath.Join(r.Dir, kind, id)); err != nil {
		return err
	}
	return os.RemoveAll(r.runDir(id))
}

// load gives use each record of a kind, and drops those that it cannot use.
func load[T sandboxRecord | containerRecord](r *Runtime, kind string, use func(T) bool) error {
	dir := filepath.Join(r.Dir, kind)
	if err := atomicfile.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		var record T
		text, failure := os.ReadFile(filepath.Join(dir, entry.Name()))
		if failure == nil && (!strings.HasPrefix(entry.Name(), cri.WasmPrefix) || json.Unmarshal(text, &record) != nil || !use(record)) {
			r.Log.Warn("dropping a damaged record of the WebAssembly runtime", "file", filepath.Join(dir, entry.Name()))
			failure = os.Remove(filepath.Join(dir, entry.Name()))
		}
		err = errors.Join(err, failure)
	}
	return err
}

func (r *Runtime) recover() error {
	if err := load(r, sandboxesDir, func(record sandboxRecord) bool {
		if record.Status.GetMetadata() == nil {
			return false
		}
		record.Status.State = runtimeapi.PodSandboxState_SANDBOX_NOTREADY
		if ips, err := os.ReadFile(r.readyFile(record.Status.Id)); err == nil {
			setReady(record.Status, strings.Fields(string(ips)))
		}
		r.sandboxes[record.Status.Id] = &sandbox{record: record}
		return true
	}); err != nil {
		return err
	}
	var unfinished []*container
	err := load(r, containersDir, func(record containerRecord) bool {
		if record.Status.GetMetadata() == nil || r.sandboxes[record.Sandbox] == nil {
			return false
		}
		c := newContainer(record)
		r.containers[c.id] = c
		if record.Status.State == runtimeapi.ContainerState_CONTAINER_EXITED {
			close(c.ended)
		} else {
			unfinished = append(unfinished, c)
		}
		return true
	})
	for _, c := range unfinished {
		c.process = guest.Find(r.runDir(c.id))
		if c.process.Running() {
			go r.await(c, nil)
		} else {
			r.await(c, nil)
		}
	}
	return err
}

func notFound(what, id string) error {
	return status.Errorf(codes.NotFound, "there is no %s %s", what, id)
}
