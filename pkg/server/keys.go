package server

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/rest"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/pki"
	"github.com/lite/lite/pkg/status"
	"github.com/lite/lite/pkg/version"
)

func (s *server) startKeeper(context.Context) error {
	s.keeper = &pki.Keeper{
		Files: s.keys, Hosts: s.servingHosts, Log: s.log,
		Publish: s.writeKubeconfigs, Published: []string{s.cfg.DataDir.Kubeconfig(), s.cfg.WriteKubeconfig},
	}
	if err := s.keepKeys(); err != nil {
		return err
	}
	var err error
	if s.publishedCA, err = os.ReadFile(s.keys.ServerCA.Cert); err != nil {
		return err
	}
	s.own.HandleFunc("POST "+pki.RotatePath, func(w http.ResponseWriter, _ *http.Request) {
		if err := s.keeper.Rotate(); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
	s.log.Info("keys are in place", "kubeconfig", s.cfg.WriteKubeconfig)
	return nil
}

func (s *server) keepKeys() error {
	// On a full disk, the certificates of the last run serve until there is room.
	if err := s.keeper.Ensure(); errors.Is(err, syscall.ENOSPC) && len(pki.Problems(s.keeper.Files.Inspect(time.Now()))) == 0 {
		s.log.Error("cannot renew the certificates", "err", err)
	} else if err != nil {
		return err
	}
	s.parts.add("certificates", partGrace).run(s.keeper.Run)
	return nil
}

func (s *server) writeKubeconfigs() error {
	kubeconfig, err := s.keeper.Files.Kubeconfig(s.url)
	if err != nil {
		return err
	}
	// lite's verbs use the data directory's kubeconfig, wherever else one goes.
	own, mode := s.cfg.DataDir.Kubeconfig(), s.cfg.WriteKubeconfigMode
	exported := s.cfg.WriteKubeconfig != own
	if exported {
		mode = 0o600
	}
	if err := atomicfile.Write(own, kubeconfig, mode); err != nil {
		return fmt.Errorf("writing the kubeconfig: %w", err)
	}
	if exported {
		if err := pki.ExportKubeconfig(s.cfg.WriteKubeconfig, kubeconfig, s.cfg.WriteKubeconfigMode); err != nil {
			return fmt.Errorf("%w: pass another --write-kubeconfig", err)
		}
	}
	return nil
}

func (s *server) reportCertificates(_ context.Context, r *status.Report) (problems []string) {
	r.Certificates, problems = s.keeper.Report()
	if now, err := os.ReadFile(s.keys.ServerCA.Cert); err == nil && !bytes.Equal(now, s.publishedCA) {
		problems = append(problems, s.keys.ServerCA.Cert+" has changed, and pods still trust the old one: restart lite")
	}
	return problems
}

// servingHosts are the names and addresses that clients may know the API by.
func (s *server) servingHosts() []string {
	addresses := []netip.Addr{s.podsAddress}
	if s.nodeAddress != nil {
		addresses = append(addresses, s.nodeAddress()) // the kubelet has this certificate too
	}
	for _, services := range s.cfg.ServiceCIDRs {
		addresses = append(addresses, services.Addr().Next())
	}
	names := []string{"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc." + s.cfg.ClusterDomain}
	return slices.Concat(s.ownHosts(), names, asHosts(addresses))
}

// ownHosts are the names and addresses of the listener.
func (s *server) ownHosts() []string {
	hosts := slices.Concat(s.cfg.TLSSANs, []string{"localhost", "127.0.0.1", "::1"}, asHosts(append(s.outwardAddresses(), s.cfg.BindAddress, s.cfg.AdvertiseAddress)))
	if name, err := os.Hostname(); err == nil && len(validation.IsDNS1123Subdomain(strings.ToLower(name))) == 0 {
		hosts = append(hosts, strings.ToLower(name))
	}
	return hosts
}

func asHosts(addresses []netip.Addr) (hosts []string) {
	for _, addr := range addresses {
		if addr.IsValid() && !addr.IsUnspecified() {
			hosts = append(hosts, addr.String())
		}
	}
	return hosts
}

// adminConfig is the client configuration of one of lite's own parts, which
// act for the administrator. Audit logs show the user lite:NAME.
func (s *server) adminConfig(name string) *rest.Config {
	return s.asPart(name, s.clientConfig("lite:"+name, user.SystemPrivilegedGroup))
}

func (s *server) asPart(name string, c *rest.Config) *rest.Config {
	rate := s.cfg.Rate()
	c.QPS, c.Burst, c.UserAgent = rate.QPS, rate.Burst, "lite-"+name+"/"+version.Lite()
	return c
}
