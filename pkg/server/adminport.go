package server

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"net/http"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apiserver/pkg/server/healthz"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/lifecycle"
	"github.com/lite/lite/pkg/pki"
	"github.com/lite/lite/pkg/server/apiserver"
	"github.com/lite/lite/pkg/server/remote"
	"github.com/lite/lite/pkg/status"
)

// adminPort serves health, metrics and lite's own paths for a role that has no
// API server. Its authorities are this process's alone, so that `lite status`
// works whatever the state of the cluster.
type adminPort struct {
	report reporter
	admins *x509.CertPool
	// paths is all that it serves itself, and own those of them under /lite/.
	paths, own *http.ServeMux
	// elsewhere takes the local administrator's requests for the API.
	elsewhere http.Handler
	// delegated serves everyone else, once it is set.
	delegated atomic.Pointer[http.Handler]
}

var openPaths = []string{"/healthz", "/livez", "/readyz"}

func startAdminPort(m *lifecycle.Manager, cfg config.Config, elsewhere http.Handler, started time.Time) (*adminPort, error) {
	listener, err := listen(m, cfg, netip.Addr{})
	if err != nil {
		return nil, err
	}
	m.Begin("health")
	keys := adminPortKeys(cfg)
	keeper := &pki.Renewer{Files: keys, Hosts: addresses{cfg: cfg}.ownHosts, Published: []string{cfg.DataDir.Kubeconfig()}}
	if err := keepCertificates(m, cfg, keeper, listener.url); err != nil {
		return nil, err
	}
	m.AddCheck(func(context.Context, *status.Report) []string {
		_, problems := keeper.Report()
		return problems
	})
	admins, err := certutil.NewPool(keys.ClientCA.Cert)
	if err != nil {
		return nil, err
	}
	p := &adminPort{
		report: serveStatus(m, cfg, listener.url, started), admins: admins, paths: http.NewServeMux(), own: m.Routes, elsewhere: elsewhere,
	}
	healthz.InstallHandler(p.paths)
	healthz.InstallLivezHandler(p.paths)
	healthz.InstallReadyzHandler(p.paths, readiness(&m.Parts)...)
	p.paths.Handle("GET /metrics", legacyregistry.Handler())
	p.paths.Handle(apiserver.OwnPrefix, p.own)

	web := &http.Server{
		Handler: p, ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 90 * time.Second,
		ErrorLog: slog.NewLogLogger(m.Log.Handler(), slog.LevelDebug),
		TLSConfig: &tls.Config{ClientAuth: tls.RequestClientCert, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			cert, err := tls.LoadX509KeyPair(keys.Serving, keys.Serving)
			return &cert, err
		}},
	}
	m.Go("health", func(ctx context.Context) error {
		context.AfterFunc(ctx, func() { _ = web.Close() })
		return web.ServeTLS(listener, "", "")
	})
	return p, nil
}

// connect waits for the API server of the role controllers, which then says who else may use the port.
func (p *adminPort) connect(ctx context.Context, m *lifecycle.Manager, api *remote.API) error {
	m.Begin("api")
	if err := api.Await(ctx, m.Waiting); err != nil {
		return err
	}
	m.Log.Info("the API server is ready", "url", api.URL())
	delegated, err := api.Delegate(ctx, m.Group("delegation").Context, p.paths, m.Waiting)
	if err != nil {
		return err
	}
	p.delegated.Store(&delegated)
	m.AddCheck(func(ctx context.Context, r *status.Report) []string {
		r.Servers = []string{api.URL()}
		if err := api.Health(ctx); err != nil {
			return []string{err.Error()}
		}
		return nil
	})
	return nil
}

func (p *adminPort) ServeHTTP(w http.ResponseWriter, r *http.Request) {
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

func (p *adminPort) isAdmin(r *http.Request) error {
	if len(r.TLS.PeerCertificates) == 0 {
		return errors.New("no certificate")
	}
	_, err := r.TLS.PeerCertificates[0].Verify(x509.VerifyOptions{
		Roots: p.admins, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
	return err
}
