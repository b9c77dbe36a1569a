//go:build linux

package network

import (
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/coreos/go-iptables/iptables"
)

// Docker and ufw have iptables drop what is forwarded, and no rule in another
// table can overrule that. These go last, so that the user's own rules win.
var forwardingRules = [][]string{{"-i", Bridge, "-j", "ACCEPT"}, {"-o", Bridge, "-j", "ACCEPT"}}

// FiltersWithIptables reports, cheaply, whether anything on the host has used iptables to filter.
func FiltersWithIptables() bool {
	legacy, _ := os.ReadFile("/proc/net/ip_tables_names") // absent without that module
	if !slices.Contains(strings.Fields(string(legacy)), "filter") && !hasTable("filter") {
		return false
	}
	_, err := exec.LookPath("iptables")
	return err == nil
}

// OpenForwarding lets pods' traffic past iptables.
func OpenForwarding() error {
	return eachForwardingRule((*iptables.IPTables).AppendUnique)
}

func closeForwarding() error {
	if !FiltersWithIptables() {
		return nil
	}
	return eachForwardingRule((*iptables.IPTables).DeleteIfExists)
}

func eachForwardingRule(do func(t *iptables.IPTables, table, chain string, rule ...string) error) error {
	t, err := iptables.New(iptables.Timeout(5))
	if err != nil {
		return err
	}
	for _, rule := range forwardingRules {
		err = errors.Join(err, do(t, "filter", "FORWARD", rule...))
	}
	return err
}
