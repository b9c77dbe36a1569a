//go:build linux

package ingress

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"os"
	"slices"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/hostport"
)

const (
	// vacancy is how long a port that another has had must stay free. Its holder may be restarting, or slower to boot than lite.
	vacancy = 30 * time.Second
	// lookEvery is for such a port, as no event tells of one that is freed.
	lookEvery = 5 * time.Second
)

// ports opens the Ingress's two, and fights over neither.
type ports struct {
	file    string
	listen  func(netip.AddrPort) (io.Closer, error)
	isTaken func(corev1.Protocol, netip.AddrPort) bool

	open map[netip.AddrPort]io.Closer
	// taken has the ports that others have had, with the time at which each was first seen free again, if it has been.
	taken map[int32]time.Time
	look  *time.Timer
}

func newPorts(file string, listen func(netip.AddrPort) (io.Closer, error)) *ports {
	p := &ports{file: file, listen: listen, isTaken: hostport.IsTaken, open: map[netip.AddrPort]io.Closer{}, taken: map[int32]time.Time{}}
	var remembered []int32
	text, _ := os.ReadFile(file)
	_ = json.Unmarshal(text, &remembered) // then none is known to be taken
	for _, port := range remembered {
		p.taken[port] = time.Time{}
	}
	return p
}

// follow listens on the addresses. holder names the object that has a port, if one does, and again is called when it is time to look again.
func (p *ports) follow(addresses []netip.Addr, holder func(int32) string, again func()) (open []int32, warnings []string) {
	before := slices.Sorted(maps.Keys(p.taken))
	for _, port := range []int32{httpPort, httpsPort} {
		var wanted []netip.AddrPort
		for _, address := range addresses {
			wanted = append(wanted, netip.AddrPortFrom(address, uint16(port)))
		}
		if wanted == nil {
			delete(p.taken, port)
		} else if err := p.take(port, wanted, holder(port)); err != nil {
			warnings, wanted = append(warnings, fmt.Sprintf("this node serves no Ingress on port %d, as %v", port, err)), nil
		} else {
			open = append(open, port)
		}
		for address, listener := range p.open {
			if int32(address.Port()) == port && !slices.Contains(wanted, address) {
				_ = listener.Close()
				delete(p.open, address)
			}
		}
	}
	if now := slices.Sorted(maps.Keys(p.taken)); !slices.Equal(now, before) {
		_ = atomicfile.WriteJSON(p.file, now) // it matters only after a reboot
	}
	if p.look != nil {
		p.look.Stop()
	}
	if warnings != nil {
		p.look = time.AfterFunc(lookEvery, again)
	}
	return open, warnings
}

func (p *ports) take(port int32, addresses []netip.AddrPort, holder string) error {
	heldBy := func(holder string) error {
		p.taken[port] = time.Time{}
		return fmt.Errorf("%s has that: free it or, if that is your ingress controller, pass --disable=ingress", holder)
	}
	const program = "another program"
	if holder != "" {
		return heldBy(holder)
	}
	if freeSince, wasTaken := p.taken[port]; wasTaken {
		if slices.ContainsFunc(addresses, func(a netip.AddrPort) bool { return p.isTaken(corev1.ProtocolTCP, a) }) {
			return heldBy(program)
		}
		if freeSince.IsZero() {
			p.taken[port] = time.Now()
		}
		if time.Since(p.taken[port]) < vacancy {
			return fmt.Errorf("%s had that until lately: lite takes it once it has been free for %s", program, vacancy)
		}
		delete(p.taken, port)
	}
	for _, address := range addresses {
		if p.open[address] != nil {
			continue
		}
		listener, err := p.listen(address)
		if errors.Is(err, syscall.EADDRINUSE) {
			return heldBy(program)
		} else if err != nil {
			return fmt.Errorf("it cannot listen: %w", err)
		}
		p.open[address] = listener
	}
	return nil
}

// podWith names a pod that has a host port. A pod on the host's network has one for each port that it declares.
func podWith(cache corelisters.PodLister, node string, port int32) string {
	pods, _ := cache.List(labels.Everything()) // a cache's cannot fail
	for _, pod := range pods {
		if pod.Spec.NodeName != node || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
			continue
		}
		for _, container := range pod.Spec.Containers {
			if slices.ContainsFunc(container.Ports, func(p corev1.ContainerPort) bool {
				return p.HostPort == port && p.Protocol == corev1.ProtocolTCP
			}) {
				return pod.Namespace + "/" + pod.Name
			}
		}
	}
	return ""
}

// balancerWith names a load balancer that has a port on one of the addresses.
func balancerWith(cache corelisters.ServiceLister, addresses []netip.Addr, port int32) string {
	services, _ := cache.List(labels.Everything()) // a cache's cannot fail
	for _, service := range services {
		if slices.ContainsFunc(service.Status.LoadBalancer.Ingress, func(i corev1.LoadBalancerIngress) bool {
			address, _ := netip.ParseAddr(i.IP)
			return slices.Contains(addresses, address)
		}) && slices.ContainsFunc(service.Spec.Ports, func(p corev1.ServicePort) bool {
			return p.Port == port && p.Protocol == corev1.ProtocolTCP
		}) {
			return service.Namespace + "/" + service.Name
		}
	}
	return ""
}
