//go:build linux

package network

import (
	_ "embed"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"text/template"

	"github.com/alexflint/go-filemutex"
	"github.com/google/nftables"

	"github.com/lite/lite/pkg/wellknown"
)

const table = "lite"

//go:embed rules.nft
var rulesText string

// locked is for reading the state and writing rules from it, as both the server and the plugin do that.
func (n Network) locked(do func() error) error {
	if err := os.MkdirAll(n.portsDir(), 0o700); err != nil {
		return err
	}
	lock, err := filemutex.New(filepath.Join(n.StateDir, "rules.lock"))
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	if err := lock.Lock(); err != nil {
		return err
	}
	return do()
}

// applyRules replaces lite's table in one transaction.
func (n Network) applyRules() error { return n.locked(n.writeRules) }

func (n Network) writeRules() error {
	ports, err := n.hostPorts()
	if err != nil {
		return err
	}
	var plain, encrypted []Peer
	var ingress netip.Addr
	layout := n.Layout()
	if len(layout.Peers) > 0 {
		ingress = IngressAddress(layout.PodCIDR)
	}
	for _, peer := range layout.Peers {
		if peer.Encrypted {
			encrypted = append(encrypted, peer)
		} else {
			plain = append(plain, peer)
		}
	}
	open, err := peerLinks(plain)
	if err != nil {
		return err
	}
	toKubelet, err := peerLinks(slices.Concat(plain, encrypted))
	if err != nil {
		return err
	}
	var rules strings.Builder
	if err := template.Must(template.New("").Parse(rulesText)).Execute(&rules, struct {
		Network
		Bridge, OverlayLink, Table string
		Ports                      []hostPort
		Router                     bool
		PeerLinks, KubeletLinks    []peerLink
		Encrypted                  []Peer
		IngressAddress             netip.Addr
		Mark                       int
	}{n, Bridge, OverlayLink, table, ports, isRouter(n.StateDir), open, toKubelet, encrypted, ingress, wellknown.IngressMark}); err != nil {
		return err
	}
	return nft(rules.String())
}

// RemoveTable deletes an IPv4 table, if it exists.
func RemoveTable(name string) error {
	return nft(fmt.Sprintf("table ip %s\ndelete table ip %[1]s\n", name))
}

// nft is not knftables, whose constructor runs nft twice more: a plugin call would take 60 ms, and not 41.
func nft(script string) error {
	cmd := exec.Command("nft", "-f", "-")
	cmd.Stdin = strings.NewReader(script)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("nft: %w: %s: the kernel needs nftables, with NAT and fib", err, strings.Join(strings.Fields(string(out)), " "))
	}
	return nil
}

// hasTable asks the kernel, which costs far less than running nft.
func hasTable(name string) bool {
	_, err := new(nftables.Conn).ListTableOfFamily(name, nftables.TableFamilyIPv4)
	return err == nil
}
