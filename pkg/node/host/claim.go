//go:build linux

// Package host checks that this machine can run pods, and keeps it to one node.
package host

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/datadir"
)

// RunDir holds what lasts as long as the pods do: past a restart of lite, but not a reboot.
const RunDir = "/run/lite"

// NetworkDir holds the pods' addresses and host ports.
const NetworkDir = RunDir + "/network"

// RouterSocket is where the kubelet finds the runtimes, and WasmDir holds the state of running WebAssembly pods.
const (
	RouterSocket = RunDir + "/cri.sock"
	WasmDir      = RunDir + "/wasm"
)

// ResolvConf is what pods get of the host's.
const ResolvConf = RunDir + "/resolv.conf"

// Quiesced exists while a backup has pods quiesced.
const Quiesced = RunDir + "/quiesced"

const recordFile = RunDir + "/node.json"

// Record says whose pods are on this host, and how to be rid of them. A later
// release reads it after an upgrade, so fields are only ever added.
type Record struct {
	DataDir     datadir.Dir `json:"dataDir"`
	KubeletRoot string      `json:"kubeletRoot"`
	PodLogs     string      `json:"podLogs"`
	// Endpoint is empty for lite's own containerd.
	Endpoint string `json:"endpoint,omitempty"`
	Proxy    bool   `json:"proxy"`
	// WasmCNI is the directory of the plugins for WebAssembly pods, or empty if there can be none.
	WasmCNI string `json:"wasmCNI,omitempty"`
	// Running pods depend on these two.
	Address  netip.Addr   `json:"address"`
	Services netip.Prefix `json:"services"`
}

// Lock keeps any other lite from the node, until the file is closed.
func Lock() (*os.File, error) {
	if err := os.MkdirAll(RunDir, 0o711); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(RunDir+"/lock", os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		_ = file.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, errors.New("another lite runs this host's node: stop it first")
		}
		return nil, err
	}
	return file, nil
}

// Current returns the record of the node that has run since the last boot, if one has.
func Current() (r Record, found bool, err error) {
	text, err := os.ReadFile(recordFile)
	if errors.Is(err, fs.ErrNotExist) {
		return r, false, nil
	} else if err != nil {
		return r, false, err
	}
	if err := json.Unmarshal(text, &r); err != nil {
		return r, false, fmt.Errorf("%s is damaged: %w: reboot", recordFile, err)
	}
	return r, true, nil
}

// Claim makes this the host's node. The caller holds the Lock.
func (r Record) Claim() error {
	earlier, found, err := Current()
	switch {
	case err != nil:
		return err
	case found && earlier.DataDir != r.DataDir:
		return fmt.Errorf("this host may still run the pods of another node, from %s: reboot, or end them with `lite uninstall`, "+
			"which keeps the data", earlier.DataDir)
	}
	return atomicfile.WriteJSON(recordFile, r)
}

// ImportsFor reports whether a server of this data directory is running, and has had a node.
func ImportsFor(dir datadir.Dir) bool {
	record, found, _ := Current() // a record that cannot be read is not the caller's
	_, held, _ := dir.Holder()
	return found && held && record.DataDir == dir
}
