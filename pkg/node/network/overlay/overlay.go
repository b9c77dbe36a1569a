//go:build linux

package overlay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"time"

	"golang.zx2c4.com/wireguard/wgctrl"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/hostfs"
	"github.com/lite/lite/pkg/node/network"
	"github.com/lite/lite/pkg/nodes"
)

const (
	// The node takes the first of these ports that is free, as the host may have a WireGuard of its own.
	firstPort, lastPort = 51820, 51829
	// keepAlive holds a router's mapping open, and so has the peers shake hands every two minutes.
	keepAlive = 25 * time.Second
	// sessionLife is when WireGuard stops using the keys of a handshake.
	sessionLife = 3 * time.Minute
	// checkEvery is WireGuard's pause between handshakes that get no answer. Each endpoint gets two.
	checkEvery = 5 * time.Second
	tryFor     = 2 * checkEvery
)

// state is on a tmpfs, for a restart that cannot reach a server. So a key lasts until a reboot, or until its Node goes.
type state struct {
	Node       types.UID    `json:"node"`
	PrivateKey wgtypes.Key  `json:"privateKey"`
	Port       uint16       `json:"port"`
	PodCIDR    netip.Prefix `json:"podCIDR"`
	Peers      []Peer       `json:"peers"`
	// Heard holds, by key, where each peer last was. Behind NAT, it could not be found again.
	Heard map[string]netip.AddrPort `json:"heard,omitempty"`
}

// contact is how things stand with one key.
type contact struct {
	// handshake is by the wall clock, which may jump, so it is only compared with itself. shaken is when it was new.
	handshake, shaken time.Time
	// tries counts the endpoints tried since the last handshake, and tried is when the last was set.
	tries int
	tried time.Time
}

func (c *contact) alive() bool { return !c.shaken.IsZero() && time.Since(c.shaken) < sessionLife }

// Overlay is this node's end.
type Overlay struct {
	file string
	log  *slog.Logger
	wake chan struct{}

	mu          sync.Mutex
	state       state
	contacts    map[wgtypes.Key]*contact
	userspace   func() // stops wireguard-go, if it runs
	failure     error
	unreachable []string
	listener    func()
	stopped     bool
}

// New takes up what the last run has left in a directory.
func New(stateDir string, log *slog.Logger) *Overlay {
	o := &Overlay{file: filepath.Join(stateDir, "overlay.json"), log: log, wake: make(chan struct{}, 1)}
	if text, _ := os.ReadFile(o.file); json.Unmarshal(text, &o.state) != nil {
		o.state = state{}
	}
	return o
}

// Follow has the link serve these peers, and returns the node's offer. With none, there is no link and no offer.
func (o *Overlay) Follow(self Self, peers []Peer) (offer string, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	podCIDR := nodes.PodCIDROf(self.Node)
	if len(peers) == 0 || !podCIDR.IsValid() {
		if o.state.Peers == nil {
			return "", nil
		}
		o.stopUserspace()
		o.state, o.contacts, o.failure, o.unreachable = state{}, nil, nil, nil
		return "", errors.Join(network.RemoveOverlayLink(), hostfs.Remove(o.file))
	}
	before := o.state
	if o.state.Node != self.Node.UID {
		key, err := wgtypes.GeneratePrivateKey()
		if err != nil {
			return "", err
		}
		o.state, o.contacts = state{Node: self.Node.UID, PrivateKey: key}, nil
	}
	o.state.PodCIDR, o.state.Peers = podCIDR, peers
	if !reflect.DeepEqual(before, o.state) && !o.stopped {
		o.reconcile()
		channel.Signal(o.wake)
	}
	if o.state.Port == 0 {
		return "", o.failure
	}
	text, err := json.Marshal(Offer{Key: o.state.PrivateKey.PublicKey().String(), Port: o.state.Port, Networks: self.Networks})
	return string(text), err
}

// Run looks after the link while there is one, until ctx ends. The kernel's goes on working after that.
func (o *Overlay) Run(ctx context.Context) error {
	for ctx.Err() == nil {
		o.mu.Lock()
		used := o.state.Peers != nil
		if used {
			o.reconcile()
		}
		o.mu.Unlock()
		if used {
			channel.Sleep(ctx, checkEvery)
		} else {
			_ = channel.Await(ctx, o.wake)
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.stopUserspace()
	o.stopped = true
	return nil
}

// reconcile needs mu.
func (o *Overlay) reconcile() {
	link, err := o.ensureLink()
	if err == nil {
		// The kernel's link has its port only while it is up.
		err = errors.Join(configureLink(link, o.state), o.configureDevice())
	}
	o.failure = errors.Join(err, atomicfile.WriteJSON(o.file, o.state))
	if o.failure != nil {
		o.log.Error("cannot set up WireGuard", "err", o.failure)
	}
	o.noteUnreachable()
}

// configureDevice is the same for the kernel and wireguard-go. It leaves alone the peers that are as they should be.
func (o *Overlay) configureDevice() error {
	client, err := wgctrl.New()
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	device, err := client.Device(network.OverlayLink)
	if err != nil {
		return err
	}
	if device.PrivateKey != o.state.PrivateKey || device.ListenPort != int(o.state.Port) {
		if err := o.listen(client); err != nil {
			return err
		}
	}
	var changes []wgtypes.PeerConfig
	remotes, present := remotesOf(o.state.Peers), map[wgtypes.Key]wgtypes.Peer{}
	for _, peer := range device.Peers {
		if _, wanted := remotes[peer.PublicKey]; wanted {
			present[peer.PublicKey] = peer
		} else {
			changes = append(changes, wgtypes.PeerConfig{PublicKey: peer.PublicKey, Remove: true})
		}
	}
	contacts, heard := map[wgtypes.Key]*contact{}, map[string]netip.AddrPort{}
	for key, r := range remotes {
		peer, known := present[key]
		c, last := o.contacts[key], o.state.Heard[key.String()]
		if c == nil || !known {
			c = &contact{}
		}
		if !peer.LastHandshakeTime.Equal(c.handshake) && peer.Endpoint != nil {
			*c = contact{handshake: peer.LastHandshakeTime, shaken: time.Now()}
		}
		if c.alive() && peer.Endpoint != nil {
			last = netip.AddrPortFrom(peer.Endpoint.AddrPort().Addr().Unmap(), peer.Endpoint.AddrPort().Port())
		}
		change := wgtypes.PeerConfig{PublicKey: key, PersistentKeepaliveInterval: new(keepAlive), ReplaceAllowedIPs: true}
		for _, podCIDR := range r.ranges {
			change.AllowedIPs = append(change.AllowedIPs, *ipNet(podCIDR))
		}
		if last.IsValid() {
			heard[key.String()] = last
		}
		change.Endpoint, contacts[key] = c.next(last, r.endpoints), c
		if change.Endpoint != nil || !sameRanges(peer.AllowedIPs, r.ranges) {
			changes = append(changes, change)
		}
	}
	o.contacts, o.state.Heard = contacts, heard
	if changes == nil {
		return nil
	}
	return client.ConfigureDevice(network.OverlayLink, wgtypes.Config{Peers: changes})
}

// next is the endpoint to try now, or nil to stay with the current one.
func (c *contact) next(last netip.AddrPort, endpoints []netip.AddrPort) *net.UDPAddr {
	if last.IsValid() && !slices.Contains(endpoints, last) {
		endpoints = slices.Concat([]netip.AddrPort{last}, endpoints)
	}
	start := max(0, slices.Index(endpoints, last))
	if c.alive() || time.Since(c.tried) < tryFor || len(endpoints) == 0 {
		return nil
	}
	c.tries, c.tried = c.tries+1, time.Now()
	return net.UDPAddrFromAddrPort(endpoints[(start+c.tries-1)%len(endpoints)])
}

func sameRanges(allowed []net.IPNet, ranges []netip.Prefix) bool {
	return len(allowed) == len(ranges) && !slices.ContainsFunc(allowed, func(a net.IPNet) bool {
		return !slices.ContainsFunc(ranges, func(r netip.Prefix) bool { return r.String() == a.String() })
	})
}

// listen prefers the port that the node has offered.
func (o *Overlay) listen(client *wgctrl.Client) (err error) {
	ports := []uint16{o.state.Port}
	for port := uint16(firstPort); port <= lastPort; port++ {
		ports = append(ports, port)
	}
	for _, port := range slices.DeleteFunc(ports, func(port uint16) bool { return port == 0 }) {
		err = client.ConfigureDevice(network.OverlayLink, wgtypes.Config{PrivateKey: &o.state.PrivateKey, ListenPort: new(int(port))})
		if err == nil {
			o.state.Port = port
			return nil
		}
	}
	return fmt.Errorf("listening on a UDP port from %d to %d: %w", firstPort, lastPort, err)
}

// Problem is what is wrong with this node's end, or nil.
func (o *Overlay) Problem() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.failure
}

// Unreachable names the peers that have had time to answer, and do not.
func (o *Overlay) Unreachable() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.unreachable
}

// OnChange has f called when that list has changed. It must not block.
func (o *Overlay) OnChange(f func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.listener = f
}

// noteUnreachable needs mu.
func (o *Overlay) noteUnreachable() {
	var now []string
	for _, peer := range o.state.Peers {
		key, err := wgtypes.ParseKey(peer.Key)
		if c := o.contacts[key]; err != nil || c != nil && !c.alive() && (c.tries > len(peer.Endpoints) || !c.shaken.IsZero()) {
			now = append(now, peer.Name)
		}
	}
	if !slices.Equal(now, o.unreachable) && o.listener != nil {
		o.listener()
	}
	o.unreachable = now
}
