//go:build linux

package network

import (
	"encoding/json"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"github.com/containernetworking/cni/pkg/skel"
	cni "github.com/containernetworking/cni/pkg/types/100"
	"github.com/containernetworking/plugins/plugins/ipam/host-local/backend/allocator"

	"github.com/lite/lite/pkg/atomicfile"
)

func (n Network) reservedFile() string { return filepath.Join(n.StateDir, "reserved.json") }

// Reserve keeps addresses for pods, by UID, in place of those that it kept before.
func (n Network) Reserve(addresses map[string]netip.Addr) error {
	if err := os.MkdirAll(n.StateDir, 0o700); err != nil {
		return err
	}
	return atomicfile.WriteJSON(n.reservedFile(), addresses)
}

// Reserved returns what Reserve was given.
func (n Network) Reserved() (addresses map[string]netip.Addr) {
	data, _ := os.ReadFile(n.reservedFile())
	_ = json.Unmarshal(data, &addresses) // only an agent has any
	return addresses
}

// choose gives a pod the address that is kept for it if that is free, and else one that is kept for no other.
func (n Network) choose(addresses *allocator.IPAllocator, args *skel.CmdArgs) (*cni.IPConfig, error) {
	reserved := n.Reserved()
	if own, ok := reserved[ownerOf(args).UID]; ok {
		if given, err := addresses.Get(args.ContainerID, args.IfName, own.AsSlice()); err == nil {
			return given, nil
		}
	}
	others := slices.Collect(maps.Values(reserved))
	// The allocator goes round its range.
	for tries := len(others); ; tries-- {
		given, err := addresses.Get(args.ContainerID, args.IfName, nil)
		if err != nil || tries == 0 || !slices.Contains(others, toAddr(given.Address.IP)) {
			return given, err
		}
		if err := addresses.Release(args.ContainerID, args.IfName); err != nil {
			return nil, err
		}
	}
}
