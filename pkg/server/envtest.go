package server

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"

	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/rest"

	"github.com/lite/lite/pkg/lifecycle"
)

// heldListener leaves clients in the kernel's queue until it is released: envtest takes the first answer of /healthz to mean
// that all is ready, and sleeps after one that fails. Closing it cuts its connections, for which a stop would otherwise wait.
type heldListener struct {
	net.Listener
	released, closed context.Context
	release, cut     context.CancelFunc
}

func holdClients(l net.Listener) heldListener {
	held := heldListener{Listener: l}
	held.closed, held.cut = context.WithCancel(context.Background())
	held.released, held.release = context.WithCancel(held.closed)
	return held
}

func (l heldListener) Accept() (net.Conn, error) {
	<-l.released.Done()
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return heldConn{conn, context.AfterFunc(l.closed, func() { _ = conn.Close() })}, nil
}

func (l heldListener) Close() error {
	defer l.cut()
	return l.Listener.Close()
}

type heldConn struct {
	net.Conn
	forget func() bool
}

func (c heldConn) Close() error {
	c.forget()
	return c.Conn.Close()
}

// newInsecurePort serves the API as kube-apiserver's --insecure-port did.
func newInsecurePort(_ context.Context, env serverEnv) (lifecycle.Service, error) {
	admin := env.API.ClientConfig("system:unsecured", user.SystemPrivilegedGroup)
	transport, err := rest.TransportFor(admin)
	if err != nil {
		return lifecycle.Service{}, err
	}
	api, err := url.Parse(admin.Host)
	if err != nil {
		return lifecycle.Service{}, err
	}
	listener, err := net.Listen("tcp", env.Config.Envtest.Insecure.String())
	if err != nil {
		return lifecycle.Service{}, fmt.Errorf("--insecure-port: %w", err)
	}
	server := &http.Server{Handler: &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(api) }, Transport: transport, FlushInterval: -1,
		ErrorLog: slog.NewLogLogger(env.Log.Handler(), slog.LevelDebug),
	}}
	return lifecycle.Service{Run: func(ctx context.Context) error {
		defer context.AfterFunc(ctx, func() { _ = server.Close() })()
		if err := server.Serve(listener); ctx.Err() == nil {
			return err
		}
		return nil
	}}, nil
}
