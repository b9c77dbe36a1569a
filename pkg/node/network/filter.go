//go:build linux

package network

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/nftables"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/hostfs"
)

// filterTable is the name of two tables: one for IPv4, and one for the bridge.
const filterTable = "lite-policy"

// Filter is what the cluster's NetworkPolicies mean for one node, with every selector resolved.
// Servers send it to agents, and the CNI plugin reads it from a file, so fields are only ever added.
type Filter struct {
	// Namespaces are those that have a policy. With none, there are no rules.
	Namespaces []string `json:"namespaces,omitempty"`
	// Pods are this node's.
	Pods   []Pod   `json:"pods,omitempty"`
	Groups []Group `json:"groups,omitempty"`
	Rules  []Rule  `json:"rules,omitempty"`
}

// Pod is one of this node's.
type Pod struct {
	// ID is from PodID.
	ID string `json:"id"`
	// Address is from its status. It counts only for a pod that an earlier release connected.
	Address netip.Addr `json:"address,omitzero"`
	// Ingress and Egress are nil if no policy restricts that direction.
	Ingress *Allowed `json:"ingress,omitempty"`
	Egress  *Allowed `json:"egress,omitempty"`
}

// PodID includes the namespace, as a mirror pod can claim any UID.
func PodID(namespace, uid string) string { return namespace + "/" + uid }

// Allowed is all that passes in one direction.
type Allowed struct {
	// Rules are indexes of the Filter's.
	Rules []int `json:"rules,omitempty"`
	// DNS lists the protocols by which the pod may ask the node's own name server.
	DNS []string `json:"dns,omitempty"`
}

// Group is a set of pods.
type Group struct {
	// Local holds the IDs of those on this node, which knows their addresses before the cluster does.
	Local     []string     `json:"local,omitempty"`
	Addresses []netip.Addr `json:"addresses,omitempty"`
}

// Rule allows traffic. What it leaves empty matches everything.
type Rule struct {
	// Group is an index of the Filter's.
	Group  *int           `json:"group,omitempty"`
	Block  netip.Prefix   `json:"block,omitzero"`
	Except []netip.Prefix `json:"except,omitempty"`
	Ports  Ports          `json:"ports,omitzero"`
}

// Ports is a range of them, or with no First all of a protocol's.
type Ports struct {
	// Protocol is tcp, udp or sctp.
	Protocol string `json:"protocol"`
	First    uint16 `json:"first,omitempty"`
	Last     uint16 `json:"last,omitempty"`
}

func (n Network) filterFile() string { return filepath.Join(n.StateDir, "filter.json") }

// Filter returns the last that was set since the boot, or fs.ErrNotExist.
func (n Network) Filter() (f Filter, err error) {
	text, err := os.ReadFile(n.filterFile())
	if err == nil {
		err = json.Unmarshal(text, &f)
	}
	return f, err
}

// SetFilter puts one into effect. It lasts until a reboot.
func (n Network) SetFilter(f Filter) error {
	return n.locked(func() error {
		if err := atomicfile.WriteJSON(n.filterFile(), f); err != nil {
			return err
		}
		if len(f.Namespaces) == 0 {
			return removeFilterTables()
		}
		return n.writeFilter(f)
	})
}

// RemoveFilter undoes SetFilter.
func (n Network) RemoveFilter() error {
	return n.locked(func() error { return errors.Join(hostfs.Remove(n.filterFile()), removeFilterTables()) })
}

// applyFilter has the rules follow the pods as they come and go.
func (n Network) applyFilter() error {
	return n.locked(func() error {
		f, err := n.Filter()
		if errors.Is(err, fs.ErrNotExist) || err == nil && len(f.Namespaces) == 0 {
			return nil
		} else if err != nil {
			return err
		}
		return n.writeFilter(f)
	})
}

func (n Network) writeFilter(f Filter) error {
	ports, err := n.bridgePorts()
	if err != nil {
		return err
	}
	script, err := n.filterScript(f, ports, n.Layout())
	// A firewall may load a copy of the ruleset that it saved earlier. A chain named after these rules tells them from that.
	stamp := fmt.Sprintf("version-%.8x", sha256.Sum256([]byte(script)))
	for _, family := range []string{"ip", "bridge"} {
		script += fmt.Sprintf("\nadd chain %[1]s %[2]s %[3]s\nadd rule %[1]s %[2]s %[3]s return\n", family, filterTable, stamp)
	}
	if err == nil {
		err = nft(script)
	}
	if err != nil {
		return RefusedError{err}
	}
	return atomicfile.Write(n.stampFile(), []byte(stamp), 0o600)
}

func (n Network) stampFile() string { return filepath.Join(n.StateDir, "filter-version") }

// RefusedError means that a Filter is stored, but that the kernel does not take its rules.
type RefusedError struct{ error }

func (e RefusedError) Error() string {
	return e.error.Error() + ", and for NetworkPolicy its bridge family"
}

func filterTables() (found []*nftables.Table) {
	for _, family := range []nftables.TableFamily{nftables.TableFamilyIPv4, nftables.TableFamilyBridge} {
		if table, err := new(nftables.Conn).ListTableOfFamily(filterTable, family); err == nil {
			found = append(found, table)
		}
	}
	return found
}

func removeFilterTables() error {
	var conn nftables.Conn
	for _, table := range filterTables() {
		conn.DelTable(table)
	}
	return conn.Flush()
}

// FilterIntact reports whether the rules that were last written are there. A table that was flushed exists, but is empty.
func (n Network) FilterIntact() bool {
	return n.locked(func() error {
		stamp, err := os.ReadFile(n.stampFile())
		tables := slices.DeleteFunc(filterTables(), func(table *nftables.Table) bool {
			rules, err := new(nftables.Conn).GetRules(table, &nftables.Chain{Name: string(stamp)})
			return err != nil || len(rules) == 0
		})
		if len(tables) != 2 {
			return fs.ErrNotExist
		}
		return err
	}) == nil
}
