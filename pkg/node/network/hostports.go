//go:build linux

package network

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/lite/lite/pkg/atomicfile"
)

// portMapping is how the runtime asks for a host port.
type portMapping struct {
	HostIP                  string
	HostPort, ContainerPort uint16
	Protocol                string
}

// A hostPort is kept in a file for each pod, from which the rules can be made again.
type hostPort struct {
	HostIP   netip.Addr     `json:"hostIP"` // the zero value means every address
	Port     uint16         `json:"port"`
	Protocol string         `json:"protocol"`
	Pod      netip.AddrPort `json:"pod"`
}

func (n Network) portsDir() string           { return filepath.Join(n.StateDir, "ports") }
func (n Network) portsFile(id string) string { return filepath.Join(n.portsDir(), id+".json") }

func (n Network) addHostPorts(id string, pod netip.Addr, mappings []portMapping) error {
	var ports []hostPort
	for _, m := range mappings {
		port := hostPort{Port: m.HostPort, Protocol: strings.ToLower(m.Protocol), Pod: netip.AddrPortFrom(pod, m.ContainerPort)}
		if !slices.Contains([]string{"tcp", "udp", "sctp"}, port.Protocol) {
			return fmt.Errorf("host port %d has the unknown protocol %q", m.HostPort, m.Protocol)
		}
		if m.HostIP != "" && m.HostIP != "0.0.0.0" {
			port.HostIP, _ = netip.ParseAddr(m.HostIP)
			if !port.HostIP.Is4() {
				return fmt.Errorf("host port %d asks for %q: give an IPv4 address, or none", m.HostPort, m.HostIP)
			}
		}
		ports = append(ports, port)
	}
	if ports == nil {
		return nil
	}
	if err := atomicfile.WriteJSON(n.portsFile(id), ports); err != nil {
		return err
	}
	if err := n.applyRules(); err != nil {
		return err
	}
	// A sensor that has been sending all along would stay bound to where its first packet went.
	for _, port := range ports {
		var stale netlink.ConntrackFilter
		if port.Protocol == "udp" &&
			errors.Join(stale.AddProtocol(unix.IPPROTO_UDP), stale.AddPort(netlink.ConntrackOrigDstPort, port.Port)) == nil {
			_, _ = netlink.ConntrackDeleteFilters(netlink.ConntrackTable, unix.AF_INET, &stale) // no reason to refuse the pod
		}
	}
	return nil
}

func (n Network) removeHostPorts(id string) error {
	if err := os.Remove(n.portsFile(id)); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return n.applyRules()
}

func (n Network) hostPorts() (all []hostPort, err error) {
	files, err := filepath.Glob(n.portsFile("*"))
	for _, file := range files {
		var ports []hostPort
		text, err := os.ReadFile(file)
		if err == nil {
			err = json.Unmarshal(text, &ports)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		all = append(all, ports...)
	}
	return all, err
}
