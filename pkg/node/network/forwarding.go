//go:build linux

package network

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containernetworking/plugins/pkg/netlinksafe"
	"github.com/vishvananda/netlink"
)

const forwardingSwitch = "/proc/sys/net/ipv4/ip_forward"

func forwards() bool {
	value, _ := os.ReadFile(forwardingSwitch) // writing it says what is wrong
	return strings.TrimSpace(string(value)) == "1"
}

// notRouterFile exists if it was lite that turned forwarding on. The rules then
// keep the host from joining its other networks, as it did not before.
func notRouterFile(stateDir string) string { return filepath.Join(stateDir, "not-a-router") }

func (n Network) noteForwarding() error {
	if err := os.MkdirAll(n.StateDir, 0o700); err != nil || forwards() || !n.OwnCNI {
		return err
	}
	return os.WriteFile(notRouterFile(n.StateDir), nil, 0o600)
}

func isRouter(stateDir string) bool {
	_, err := os.Stat(notRouterFile(stateDir))
	return err != nil
}

// restoreForwarding leaves it on if another bridge, such as Docker's, may have come to depend on it.
func restoreForwarding(stateDir string) error {
	links, err := netlinksafe.LinkList()
	if isRouter(stateDir) || slices.ContainsFunc(links, func(l netlink.Link) bool { return l.Type() == "bridge" }) {
		return err
	}
	return errors.Join(err, os.WriteFile(forwardingSwitch, []byte("0"), 0))
}
