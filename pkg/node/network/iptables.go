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

// Docker and ufw have iptables drop packets, and no rule in another table can
// overrule that. These go last, so that the user's own rules win. The first is
// for DNS and the API, which pods reach through Services.
var acceptRules = []struct{ chain, rule string }{
	{"INPUT", "-i " + Bridge + " -m conntrack --ctstate DNAT -j ACCEPT"},
	{"FORWARD", "-i " + Bridge + " -j ACCEPT"},
	{"FORWARD", "-o " + Bridge + " -j ACCEPT"},
}

// filtersWithIptables reports, cheaply, whether anything on the host has used iptables to filter.
func filtersWithIptables() bool {
	legacy, _ := os.ReadFile("/proc/net/ip_tables_names") // absent without that module
	if !slices.Contains(strings.Fields(string(legacy)), "filter") && !hasTable("filter") {
		return false
	}
	_, err := exec.LookPath("iptables")
	return err == nil
}

func openIptables() error {
	return eachAcceptRule((*iptables.IPTables).AppendUnique)
}

func closeIptables() error {
	if !filtersWithIptables() {
		return nil
	}
	return eachAcceptRule((*iptables.IPTables).DeleteIfExists)
}

func eachAcceptRule(do func(t *iptables.IPTables, table, chain string, rule ...string) error) error {
	t, err := iptables.New(iptables.Timeout(5))
	if err != nil {
		return err
	}
	for _, o := range acceptRules {
		err = errors.Join(err, do(t, "filter", o.chain, strings.Fields(o.rule)...))
	}
	return err
}
