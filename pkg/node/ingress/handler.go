//go:build linux

package ingress

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	discoverylisters "k8s.io/client-go/listers/discovery/v1"

	"github.com/lite/lite/pkg/ingress"
)

// challengePath is where ACME's servers ask, over HTTP, before there is a certificate.
const challengePath = "/.well-known/acme-challenge/"

// handler answers every request by the current table.
type handler struct {
	table      atomic.Pointer[table]
	transports transports
	requests   atomic.Int32
	// patience is stallTimeout, but in tests.
	patience time.Duration
}

func newHandler(dial func(ctx context.Context, network, address string) (net.Conn, error)) *handler {
	h := &handler{transports: newTransports(dial), patience: stallTimeout}
	h.table.Store(&table{})
	return h
}

// follow keeps the backends that stay, so that a request which is being tried again sees their new endpoints.
func (h *handler) follow(routes []ingress.Route, endpoints discoverylisters.EndpointSliceLister) {
	before, now := h.table.Load(), &table{hosts: map[string][]route{}, backends: map[ingress.Backend]*backend{}}
	for _, r := range routes {
		b := now.backends[r.Backend]
		if b == nil {
			b = before.backends[r.Backend]
			if b == nil {
				b = newBackend(r.Backend, h.transports)
			}
			b.follow(endpoints)
			now.backends[r.Backend] = b
		}
		now.hosts[r.Host] = append(now.hosts[r.Host], route{r, b})
	}
	h.table.Store(now)
}

func (h *handler) warnings() (all []string) {
	for name, b := range h.table.Load().backends {
		if failure := b.failure.Load(); failure != nil {
			all = append(all, fmt.Sprintf("the Ingress's last request to the Service %s has failed: %v: "+
				"check its pods, its selector, its targetPort and any NetworkPolicy", name.Service, *failure))
		}
	}
	slices.Sort(all)
	return all
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// A gRPC stream may be silent for as long as it likes.
	if r.ContentLength != 0 && !isGRPC(r) {
		body := &watchedBody{ReadCloser: r.Body, patience: h.patience, client: http.NewResponseController(w)}
		body.setDeadline(time.Now().Add(h.patience))
		defer body.end()
		r = r.WithContext(r.Context()) // a copy, as the server goes by the type of its own body
		r.Body = body
	}
	requests := h.requests.Add(1)
	defer h.requests.Add(-1)
	path, isPlain := plainPath(r.URL.Path)
	found := h.table.Load().find(r.Host, path)
	switch {
	case requests > maxRequests:
		http.Error(w, "too many requests are under way", http.StatusServiceUnavailable)
	case !isPlain || r.Method == http.MethodConnect || r.URL.Opaque != "":
		http.Error(w, "that is not a plain path", http.StatusBadRequest)
	case found == nil:
		http.Error(w, "no Ingress has this host and path", http.StatusNotFound)
	case found.Refused:
		http.Error(w, "this Ingress is not served: its events say why", http.StatusServiceUnavailable)
	case found.Allowed != nil && !slices.ContainsFunc(found.Allowed, func(p netip.Prefix) bool { return p.Contains(clientOf(r)) }):
		http.Error(w, "this client is not allowed", http.StatusForbidden)
	case found.HTTPSOnly && r.TLS == nil && !strings.HasPrefix(path, challengePath):
		http.Redirect(w, r, "https://"+withoutPort(r.Host)+r.URL.RequestURI(), http.StatusPermanentRedirect)
	default:
		found.backend.proxy.ServeHTTP(w, r)
	}
}

func isGRPC(r *http.Request) bool {
	kind := r.Header.Get("Content-Type")
	return r.ProtoMajor == 2 && strings.HasPrefix(kind, "application/grpc") && !strings.HasPrefix(kind, "application/grpc-web")
}

func clientOf(r *http.Request) netip.Addr {
	client, _ := netip.ParseAddrPort(r.RemoteAddr) // a socket's always parses
	return client.Addr().Unmap().WithZone("")
}

// forgeable are the beginnings of the headers by which a backend may judge its client.
var forgeable = []string{
	"X-Forwarded", "Forwarded", "X-Real-Ip", "X-Client-Ip", "True-Client-Ip", "X-Original-Forwarded", "X-Original-Ur", "X-Rewrite-Url",
	"X-Scheme", "Ssl-Client-",
}

// rewrite passes a request on as it came, but for what only the proxy can know.
func rewrite(r *httputil.ProxyRequest) {
	for name := range r.Out.Header {
		// To CGI and its heirs, an underscore is a hyphen, and Proxy sets HTTP_PROXY.
		read := http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-"))
		if read == "Proxy" || slices.ContainsFunc(forgeable, func(start string) bool { return strings.HasPrefix(read, start) }) {
			delete(r.Out.Header, name)
		}
	}
	r.SetXForwarded()
	r.Out.Header["X-Real-Ip"], r.Out.Header["X-Forwarded-Port"] = r.Out.Header["X-Forwarded-For"], []string{"80"}
	if r.In.TLS != nil {
		r.Out.Header["X-Forwarded-Port"] = []string{"443"}
	}
	r.Out.URL.RawQuery = r.In.URL.RawQuery // ReverseProxy drops what Go cannot parse
	// After a switch to HTTP/2, the client could ask the backend for paths that no rule gives it.
	if strings.Contains(strings.ToLower(r.Out.Header.Get("Upgrade")), "h2c") {
		r.Out.Header.Del("Upgrade")
		r.Out.Header.Del("Connection")
	}
}

const copyBuffer = 16 << 10

// buffers is an httputil.BufferPool.
type buffers struct{}

var bufferPool = sync.Pool{New: func() any { return new([copyBuffer]byte) }}

func (buffers) Get() []byte  { return bufferPool.Get().(*[copyBuffer]byte)[:] }
func (buffers) Put(b []byte) { bufferPool.Put((*[copyBuffer]byte)(b)) }
