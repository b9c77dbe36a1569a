package server

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/rest"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/pki"
	"github.com/lite/lite/pkg/version"
)

func (s *server) prepareKeys(context.Context) error {
	if err := s.keys.Ensure(s.servingHosts(), time.Now(), s.log); err != nil {
		return err
	}
	kubeconfig, err := s.keys.Kubeconfig(s.url)
	if err != nil {
		return err
	}
	// lite's verbs use the data directory's kubeconfig, wherever else one goes.
	own, mode := s.cfg.DataDir.Kubeconfig(), s.cfg.WriteKubeconfigMode
	if s.cfg.WriteKubeconfig != own {
		if err := pki.ExportKubeconfig(s.cfg.WriteKubeconfig, kubeconfig, mode); err != nil {
			return err
		}
		mode = 0o600
	}
	if err := atomicfile.Write(own, kubeconfig, mode); err != nil {
		return fmt.Errorf("writing the kubeconfig: %w", err)
	}
	s.log.Info("keys are in place", "kubeconfig", s.cfg.WriteKubeconfig)
	return nil
}

// servingHosts are the names and addresses that clients may know the API by.
func (s *server) servingHosts() []string {
	hosts := slices.Concat(s.cfg.TLSSANs, []string{
		"localhost", "127.0.0.1", "::1",
		"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc." + s.cfg.ClusterDomain,
	})
	addresses := append(s.outwardAddresses(), s.cfg.BindAddress, s.cfg.AdvertiseAddress)
	for _, services := range s.cfg.ServiceCIDRs {
		addresses = append(addresses, services.Addr().Next())
	}
	for _, addr := range addresses {
		if addr.IsValid() && !addr.IsUnspecified() {
			hosts = append(hosts, addr.String())
		}
	}
	if name, err := os.Hostname(); err == nil && len(validation.IsDNS1123Subdomain(strings.ToLower(name))) == 0 {
		hosts = append(hosts, strings.ToLower(name))
	}
	return hosts
}

// adminConfig is the client configuration of one of lite's own parts, which
// act for the administrator. Audit logs show the user lite:NAME.
func (s *server) adminConfig(name string) *rest.Config {
	c := s.api.ClientConfig("lite:"+name, user.SystemPrivilegedGroup)
	rate := s.cfg.Rate()
	c.QPS, c.Burst, c.UserAgent = rate.QPS, rate.Burst, "lite-"+name+"/"+version.Lite()
	return c
}
