//go:build linux && !core

package server

import (
	"errors"
	"net"
	"net/http"
	"net/netip"
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/join"
	joinserver "github.com/lite/lite/pkg/join/server"
	"github.com/lite/lite/pkg/node/metrics"
	"github.com/lite/lite/pkg/server/apiserver"
)

// addNodeParts gives the API server what nodes need of it.
func (s *server) addNodeParts(given *apiserver.Parts) {
	// An agent that has joined stays subject to this, whatever the settings are later.
	given.Authenticate = joinserver.WhileRegistered
	if s.mayHaveNodes() && s.cfg.Runs(config.PartMetrics) {
		given.Group = metrics.Group
	}
	if s.takesAgents() == nil {
		given.Roles, given.Bindings = joinserver.Policy()
		s.localOptions.watches = &joinserver.Watches{}
		given.Filter = s.localOptions.watches.Filter
	}
}

func (s *server) takesAgents() error {
	if !s.cfg.Joinable() {
		return errors.New("no other machine can reach this server: start it with --bind-address=0.0.0.0")
	}
	return s.cfg.NodesFit()
}

// serveAgents is called once the API server is built.
func (s *server) serveAgents() {
	port := uint16(s.listener.Addr().(*net.TCPAddr).Port)
	s.own.HandleFunc("GET "+join.InvitationPath, func(w http.ResponseWriter, _ *http.Request) {
		pin, err := s.keys.Pin()
		if err = errors.Join(err, s.takesAgents()); err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
			return
		}
		writeJSON(w, join.Invitation{Pin: pin, URL: "https://" + netip.AddrPortFrom(s.outwardEndpoint(), port).String()})
	})
	if s.takesAgents() != nil {
		return
	}
	_ = s.localOptions.watches.Follow(s.api.Informers().Core().V1().Nodes().Informer()) // only one that has stopped refuses
	cluster := join.Cluster{Pods: s.cfg.ClusterCIDRs[0], Services: s.cfg.ServiceCIDRs[0], Domain: s.cfg.ClusterDomain, APIPort: port}
	for _, part := range []config.Part{config.PartCNI, config.PartDNS, config.PartLocalStorage, config.PartProxy, config.PartServiceLB, config.PartWasm} {
		if !s.cfg.Runs(part) {
			cluster.Disabled = append(cluster.Disabled, string(part))
		}
	}
	joinserver.Registrar{
		Keys: s.keys, Cluster: cluster, Admin: s.adminConfig("node"), Nodes: s.api.Informers().Core().V1().Nodes().Lister(), Log: s.log,
		IsServer: func(address netip.Addr) bool {
			return s.keys.Covers(address.String()) || slices.ContainsFunc(published(s.api.Informers(), s.cfg), func(a netip.AddrPort) bool { return a.Addr() == address })
		},
	}.Serve(s.own)
}

// published lists the servers behind the kubernetes Service that another host could reach.
func published(cache informers.SharedInformerFactory, cfg config.Config) (servers []netip.AddrPort) {
	slice, err := cache.Discovery().V1().EndpointSlices().Lister().EndpointSlices(metav1.NamespaceDefault).Get("kubernetes")
	if err != nil || len(slice.Ports) == 0 || slice.Ports[0].Port == nil || slice.AddressType != discoveryv1.AddressTypeIPv4 {
		return nil
	}
	for _, endpoint := range slice.Endpoints {
		if addr, err := netip.ParseAddr(endpoint.Addresses[0]); err == nil && addr != placeholder4 && !cfg.ClusterCIDRs[0].Contains(addr) {
			servers = append(servers, netip.AddrPortFrom(addr, uint16(*slice.Ports[0].Port)))
		}
	}
	slices.SortFunc(servers, netip.AddrPort.Compare)
	return servers
}
