package server

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"net/http"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apiserver/pkg/server/healthz"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/lite/lite/pkg/pki"
	"github.com/lite/lite/pkg/server/apiserver"
	"github.com/lite/lite/pkg/status"
)

// ownPort serves health, metrics and lite's own paths for a role that has no
// API server. Its authorities are this process's alone, so that `lite status`
// works whatever the state of the cluster.
type ownPort struct {
	*server
	// elsewhere takes the local administrator's requests for the API.
	elsewhere http.Handler
	// delegated serves everyone else, once it is set.
	delegated atomic.Pointer[http.Handler]

	admins *x509.CertPool
	paths  *http.ServeMux
}

var openPaths = []string{"/healthz", "/livez", "/readyz"}

func (p *ownPort) steps() []step {
	return []step{{"listener", p.listen, nil}, {"health", p.start, p.report}}
}

func (p *ownPort) start(context.Context) (err error) {
	keys := pki.In(filepath.Join(p.cfg.DataDir.PKI(), "local"))
	p.keeper = &pki.Keeper{Files: keys, Hosts: p.ownHosts, Log: p.log, Publish: p.writeKubeconfigs, Published: []string{p.cfg.DataDir.Kubeconfig()}}
	if err := p.keepKeys(); err != nil {
		return err
	}
	if p.admins, err = certutil.NewPool(keys.ClientCA.Cert); err != nil {
		return err
	}
	p.paths = http.NewServeMux()
	healthz.InstallHandler(p.paths)
	healthz.InstallLivezHandler(p.paths)
	healthz.InstallReadyzHandler(p.paths, apiserver.ReadyzChecks(p.readiness())...)
	p.paths.Handle("GET /metrics", legacyregistry.Handler())
	p.paths.Handle(apiserver.OwnPrefix, p.own)

	web := &http.Server{
		Handler: p, ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 90 * time.Second,
		ErrorLog: slog.NewLogLogger(p.log.Handler(), slog.LevelDebug),
		TLSConfig: &tls.Config{ClientAuth: tls.RequestClientCert, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			cert, err := tls.LoadX509KeyPair(keys.Serving, keys.Serving)
			return &cert, err
		}},
	}
	p.parts.add("health", partGrace).run(func(ctx context.Context) error {
		context.AfterFunc(ctx, func() { _ = web.Close() })
		return web.ServeTLS(p.listener, "", "")
	})
	return nil
}

func (p *ownPort) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	admin, delegated := p.isAdmin(r) == nil, p.delegated.Load()
	_, own := p.paths.Handler(r)
	if own == apiserver.OwnPrefix {
		_, own = p.own.Handler(r)
	}
	switch {
	case admin && own == "":
		p.elsewhere.ServeHTTP(w, r)
	case admin || slices.Contains(openPaths, r.URL.Path):
		p.paths.ServeHTTP(w, r)
	case delegated != nil:
		(*delegated).ServeHTTP(w, r)
	default:
		http.Error(w, "Unauthorized", http.StatusUnauthorized)
	}
}

func (p *ownPort) isAdmin(r *http.Request) error {
	if len(r.TLS.PeerCertificates) == 0 {
		return errors.New("no certificate")
	}
	_, err := r.TLS.PeerCertificates[0].Verify(x509.VerifyOptions{Roots: p.admins, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
	return err
}

func (p *ownPort) report(context.Context, *status.Report) []string {
	_, problems := p.keeper.Report()
	return problems
}
