//go:build linux

package teardown

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/lite/lite/pkg/node/host"
	"github.com/lite/lite/pkg/node/network"
	"github.com/lite/lite/pkg/node/proxy"
	"github.com/lite/lite/pkg/node/runtime/cri"
)

// Adjust takes away what the node's last run has left that cannot go on under the next record. All other pods run on.
func Adjust(ctx context.Context, next host.Record, log *slog.Logger) error {
	last, found, _ := host.Current() // Claim reports a damaged record, and another node's
	if !found || last.DataDir != next.DataDir {
		return nil
	}
	// Every pod has the Services' range in its variables, whichever network it is in.
	if last.Endpoint != next.Endpoint || changed(last.KubeletRoot, next.KubeletRoot) || changed(last.Services, next.Services) {
		log.Info("ending the pods, as their runtime, their directory or the Services' range has changed")
		_, err := Run(ctx)
		return err
	}
	lock, err := host.Lock()
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()

	_, noWasm := os.Stat(host.WasmDir)
	moved, wasmGoes := changed(last.Address, next.Address), noWasm == nil && next.WasmCNI == ""
	if moved || wasmGoes {
		log.Info("ending the pods whose network has changed or whose runtime is turned off")
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		if err := removeChosen(ctx, last, func(pod *runtimeapi.PodSandboxStatus) bool {
			onHost := pod.GetLinux().GetNamespaces().GetOptions().GetNetwork() == runtimeapi.NamespaceMode_NODE
			return moved && !onHost || wasmGoes && strings.HasPrefix(pod.Id, cri.WasmPrefix)
		}); err != nil {
			return fmt.Errorf("ending the pods: %w", err)
		}
	}
	if wasmGoes {
		err = removeDir(host.WasmDir)
	}
	if moved {
		err = errors.Join(err, network.Remove(host.NetworkDir), removeDir(host.NetworkDir))
	}
	if last.Proxy && (moved || !next.Proxy) {
		err = errors.Join(err, network.RemoveTable(proxy.Table))
	}
	return err
}

// changed is false for a field that the record of an earlier release lacks.
func changed[T comparable](last, next T) bool {
	var absent T
	return last != absent && last != next
}

func removeDir(dir string) error {
	if err := unmountBelow(dir); err != nil {
		return err
	}
	return os.RemoveAll(dir)
}
