package server

import (
	"errors"
	"net/http"
	"net/netip"
	"slices"

	"github.com/lite/lite/pkg/admin"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/join"
	"github.com/lite/lite/pkg/pki"
)

// Refusal says why a server with these settings takes no agents, or is nil.
func Refusal(cfg config.Config) error {
	if !cfg.Joinable() {
		return errors.New("no other machine can reach this server: start it with --bind-address=0.0.0.0")
	}
	return cfg.NodesFit()
}

// ClusterOf is what agents are told of the cluster.
func ClusterOf(cfg config.Config, apiPort uint16) join.Cluster {
	c := join.Cluster{Pods: cfg.ClusterCIDRs[0], Services: cfg.ServiceCIDRs[0], Domain: cfg.ClusterDomain, APIPort: apiPort}
	c.Encrypted = cfg.Local.EncryptPodTraffic
	for _, feature := range slices.Concat(cfg.Local.Disabled, []config.Feature{config.FeatureCNI, config.FeatureNetworkPolicy}) {
		if !cfg.Runs(feature) && !slices.Contains(c.Disabled, string(feature)) {
			c.Disabled = append(c.Disabled, string(feature))
		}
	}
	return c
}

// ServeInvitations tells `lite token create` how agents find and check this server, or gives the refusal.
func ServeInvitations(mux *http.ServeMux, keys pki.Files, address func() netip.AddrPort, refusal error) {
	mux.HandleFunc("GET "+join.InvitationPath, func(w http.ResponseWriter, _ *http.Request) {
		pin, err := keys.Pin()
		if err := errors.Join(err, refusal); err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
			return
		}
		admin.WriteJSON(w, join.Invitation{Pin: pin, URL: "https://" + address().String()})
	})
}
