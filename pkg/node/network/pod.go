//go:build linux

package network

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/containernetworking/cni/pkg/skel"
	"github.com/containernetworking/cni/pkg/types"
	cni "github.com/containernetworking/cni/pkg/types/100"
	"github.com/containernetworking/plugins/pkg/ip"
	"github.com/containernetworking/plugins/pkg/netlinksafe"
	"github.com/containernetworking/plugins/pkg/ns"
	"github.com/containernetworking/plugins/plugins/ipam/host-local/backend/allocator"
	"github.com/containernetworking/plugins/plugins/ipam/host-local/backend/disk"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/lite/lite/pkg/hostfs"
)

const (
	mtu          = 1500
	addressesDir = "addresses"
)

// connect needs no undoing when it fails, as the runtime then calls disconnect.
func connect(args *skel.CmdArgs, c pluginConfig, result *cni.Result) error {
	n := c.Network
	if err := n.noteOwner(args); err != nil {
		return err
	}
	given, err := n.allocate(args)
	if err != nil {
		return err
	}
	addr := toAddr(given.Address.IP)
	// The rules come before the link.
	if err := n.protect(args.ContainerID, addr); err != nil {
		return err
	}
	if err := ns.WithNetNSPath(args.Netns, func(host ns.NetNS) error {
		if _, _, err := ip.SetupVethWithName(args.IfName, hostEnd(args), mtu, macOf(addr).String(), host); err != nil {
			return err
		}
		return n.configurePod(args.IfName, &given.Address)
	}); err != nil {
		return err
	}
	bridge, err := netlinksafe.LinkByName(Bridge)
	if err != nil {
		return fmt.Errorf("%s: %w", Bridge, err)
	}
	end, err := netlinksafe.LinkByName(hostEnd(args))
	if err != nil {
		return err
	}
	if err := attach(end, bridge); err != nil {
		return err
	}
	given.Interface, given.Gateway = new(0), n.Address().AsSlice()
	result.Interfaces, result.IPs = []*cni.Interface{
		{Name: args.IfName, Mac: macOf(addr).String(), Sandbox: args.Netns},
	}, []*cni.IPConfig{given}
	return n.addHostPorts(args.ContainerID, addr, c.RuntimeConfig.PortMappings)
}

// attach also marks the link as lite's. Where br_netfilter is loaded, a pod's
// packet to its own Service must leave by the port that it came from.
func attach(end, bridge netlink.Link) error {
	return errors.Join(netlink.LinkSetAlias(end, Bridge), netlink.LinkSetMaster(end, bridge), netlink.LinkSetHairpin(end, true))
}

// configurePod runs in the pod's namespace, and leaves it no route but through the bridge's address.
func (n Network) configurePod(name string, address *net.IPNet) error {
	link, err := netlinksafe.LinkByName(name)
	if err != nil {
		return err
	}
	index := link.Attrs().Index
	return errors.Join(
		netlink.AddrAdd(link, &netlink.Addr{IPNet: address, Flags: unix.IFA_F_NOPREFIXROUTE}),
		netlink.LinkSetUp(link),
		netlink.RouteAdd(&netlink.Route{LinkIndex: index, Dst: toIPNet(netip.PrefixFrom(n.Address(), 32)), Scope: netlink.SCOPE_LINK}),
		netlink.RouteAdd(&netlink.Route{LinkIndex: index, Gw: n.Address().AsSlice()}),
	)
}

// disconnect may be called twice, or after a reboot.
func disconnect(args *skel.CmdArgs, c pluginConfig) error {
	if err := c.Network.removeHostPorts(args.ContainerID); err != nil {
		return err
	}
	if err := ip.DelLinkByName(hostEnd(args)); err != nil && !errors.Is(err, ip.ErrLinkNotFound) {
		return err
	}
	if err := c.Network.withAddresses(nil, func(addresses *allocator.IPAllocator) error {
		return addresses.Release(args.ContainerID, args.IfName)
	}); err != nil {
		return err
	}
	// The rules may name the address for a while yet. They are written again before another pod has it.
	return hostfs.Remove(c.Network.ownerFile(args.ContainerID))
}

func hostEnd(args *skel.CmdArgs) string {
	// Network managers leave links alone whose names start like this.
	return fmt.Sprintf("veth%x", sha256.Sum256([]byte(args.ContainerID+args.IfName)))[:unix.IFNAMSIZ-1]
}

// allocate never gives out a pod CIDR's first address, which in one of them is the bridge's.
func (n Network) allocate(args *skel.CmdArgs) (given *cni.IPConfig, err error) {
	podCIDR := n.Layout().PodCIDR
	if !podCIDR.IsValid() {
		return nil, errors.New("the node has no range for pods yet: it gets one from the node-ipam-controller, " +
			"if cluster-cidr has one left")
	}
	ranges := allocator.RangeSet{{Subnet: types.IPNet(*toIPNet(podCIDR))}}
	if err := ranges.Canonicalize(); err != nil {
		return nil, err
	}
	err = n.withAddresses(ranges, func(addresses *allocator.IPAllocator) (err error) {
		given, err = n.choose(addresses, args)
		return err
	})
	return given, err
}

func (n Network) withAddresses(ranges allocator.RangeSet, use func(*allocator.IPAllocator) error) error {
	store, err := disk.New(addressesDir, n.StateDir)
	if err != nil {
		return err
	}
	return errors.Join(use(allocator.NewIPAllocator(&ranges, store, 0)), store.Close())
}
