//go:build linux

package network

import (
	"encoding/json"
	"errors"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containernetworking/cni/pkg/skel"
	"github.com/containernetworking/plugins/plugins/ipam/host-local/backend/disk"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/lite/lite/pkg/atomicfile"
)

// owner is the pod that a sandbox belongs to. It is kept in a file for each, and is empty if an earlier release connected it.
type owner struct {
	Namespace string `json:"namespace"`
	UID       string `json:"uid"`
}

// bridgePort is a sandbox that has an address.
type bridgePort struct {
	owner
	// Link is the host's end, and MAC that of the pod's.
	Link    string
	MAC     net.HardwareAddr
	Address netip.Addr
}

func (n Network) ownerFile(id string) string { return filepath.Join(n.StateDir, "owners", id+".json") }

// noteOwner comes before the address, which is then never seen without it.
func (n Network) noteOwner(args *skel.CmdArgs) error {
	file := n.ownerFile(args.ContainerID)
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	return atomicfile.WriteJSON(file, ownerOf(args))
}

func ownerOf(args *skel.CmdArgs) (o owner) {
	for pair := range strings.SplitSeq(args.Args, ";") {
		switch key, value, _ := strings.Cut(pair, "="); key {
		case "K8S_POD_NAMESPACE":
			o.Namespace = value
		case "K8S_POD_UID":
			o.UID = value
		}
	}
	return o
}

// bridgePorts reads the allocator's files. Each is named after an address, and holds a sandbox's id and its interface's name.
func (n Network) bridgePorts() (ports []bridgePort, err error) {
	store, err := disk.New(addressesDir, n.StateDir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = store.Close() }() // which unlocks it
	if err := store.Lock(); err != nil {
		return nil, err
	}
	dir := filepath.Join(n.StateDir, addressesDir)
	files, err := os.ReadDir(dir)
	for _, file := range files {
		address, other := netip.ParseAddr(file.Name())
		if other != nil {
			continue
		}
		text, err := os.ReadFile(filepath.Join(dir, file.Name()))
		if err != nil {
			return nil, err
		}
		id, name, _ := strings.Cut(string(text), disk.LineBreak)
		port := bridgePort{Link: hostEnd(&skel.CmdArgs{ContainerID: id, IfName: name}), MAC: macOf(address), Address: address}
		text, err = os.ReadFile(n.ownerFile(id))
		if err == nil {
			err = json.Unmarshal(text, &port.owner)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		ports = append(ports, port)
	}
	return ports, err
}

// protect puts a new pod's rules in place, and forgets the connections of the last pod that had its address.
func (n Network) protect(id string, address netip.Addr) error {
	if err := n.applyFilter(); err != nil {
		return n.unlessUnfiltered(id, err)
	}
	if len(filterTables()) == 0 {
		return nil
	}
	var opened, answered netlink.ConntrackFilter
	err := errors.Join(
		opened.AddIP(netlink.ConntrackOrigSrcIP, address.AsSlice()), answered.AddIP(netlink.ConntrackReplySrcIP, address.AsSlice()))
	if err == nil {
		_, err = netlink.ConntrackDeleteFilters(netlink.ConntrackTable, unix.AF_INET, &opened, &answered)
	}
	if errors.Is(err, netlink.ErrDumpInterrupted) || errors.Is(err, unix.ENOENT) {
		return nil // connections that ended meanwhile
	}
	return err
}

// unlessUnfiltered drops the error for a pod that no policy can select, so that it runs on a kernel which refuses the rules.
func (n Network) unlessUnfiltered(id string, failure error) error {
	var o owner
	text, _ := os.ReadFile(n.ownerFile(id)) // then it does not parse
	f, err := n.Filter()
	if errors.Join(err, json.Unmarshal(text, &o)) != nil || slices.Contains(f.Namespaces, o.Namespace) || len(filterTables()) > 0 {
		return failure
	}
	return nil
}
