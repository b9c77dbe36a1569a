//go:build linux

package ingress

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	discoverylisters "k8s.io/client-go/listers/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/ingress"
)

const (
	// A pod stops a moment before its endpoint goes, so a request that has reached none is tried again for this long.
	retryFor, retryPause = 3 * time.Second, 100 * time.Millisecond
	// maxSent bounds the tries that may have reached a pod, as the request may be what has ended it.
	maxSent = 3
)

var errNoEndpoints = errors.New("it has no pod that is ready")

type transports map[ingress.Protocol]*http.Transport

func protocols(http1, http2, h2c bool) (p *http.Protocols) {
	p = new(http.Protocols)
	p.SetHTTP1(http1)
	p.SetHTTP2(http2)
	p.SetUnencryptedHTTP2(h2c)
	return p
}

func newTransports(dial func(ctx context.Context, network, address string) (net.Conn, error)) transports {
	speaking := func(p *http.Protocols) *http.Transport {
		return &http.Transport{
			Protocols: p, DialContext: dial, DisableCompression: true, MaxResponseHeaderBytes: 2 * maxHeaderBytes,
			MaxIdleConns: 256, MaxIdleConnsPerHost: 128, IdleConnTimeout: time.Minute,
			TLSHandshakeTimeout: headerTimeout, ExpectContinueTimeout: time.Second,
			// A pod's certificate seldom names its address, so no ingress controller checks it.
			TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
			HTTP2:           &http.HTTP2Config{MaxReceiveBufferPerStream: receiveBuffer},
		}
	}
	return transports{
		ingress.HTTP1: speaking(protocols(true, false, false)),
		ingress.H2C:   speaking(protocols(false, false, true)),
		ingress.HTTPS: speaking(protocols(true, true, false)),
	}
}

// backend shares the requests for one port of a Service among its pods, in turn.
type backend struct {
	ingress.Backend
	transports transports
	proxy      *httputil.ReverseProxy

	endpoints atomic.Pointer[[]string]
	turn      atomic.Uint32
	// failure is that of the last request, if that reached no pod.
	failure atomic.Pointer[error]
}

func newBackend(name ingress.Backend, t transports) *backend {
	b := &backend{Backend: name, transports: t}
	b.proxy = &httputil.ReverseProxy{
		Rewrite: rewrite, Transport: b, BufferPool: buffers{}, ErrorLog: silent,
		ModifyResponse: func(response *http.Response) error {
			if response.Header["Server"] == nil {
				response.Header.Set("Server", "lite")
			}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if errors.Is(err, errNoEndpoints) {
				http.Error(w, "the Service has no pod that is ready", http.StatusServiceUnavailable)
			} else {
				http.Error(w, "the Service does not answer", http.StatusBadGateway)
			}
		},
	}
	return b
}

// follow takes the ready endpoints or, as kube-proxy does if there are none, those that still serve while they end.
func (b *backend) follow(cache discoverylisters.EndpointSliceLister) {
	all, _ := cache.EndpointSlices(b.Service.Namespace).List( // a cache's cannot fail
		labels.SelectorFromValidatedSet(labels.Set{discoveryv1.LabelServiceName: b.Service.Name}))
	var ready, ending []string
	for _, slice := range all {
		i := slices.IndexFunc(slice.Ports, func(p discoveryv1.EndpointPort) bool {
			return ptr.Deref(p.Name, "") == b.Port && p.Port != nil
		})
		if i < 0 || slice.AddressType != discoveryv1.AddressTypeIPv4 || b.Service.Name == "" {
			continue
		}
		for _, endpoint := range slice.Endpoints {
			address := net.JoinHostPort(endpoint.Addresses[0], strconv.Itoa(int(*slice.Ports[i].Port)))
			if c := endpoint.Conditions; ptr.Deref(c.Ready, true) {
				ready = append(ready, address)
			} else if ptr.Deref(c.Serving, true) && ptr.Deref(c.Terminating, false) {
				ending = append(ending, address)
			}
		}
	}
	if ready == nil {
		ready = ending
	}
	slices.Sort(ready)
	if before := b.endpoints.Swap(&ready); before != nil && !slices.Equal(*before, ready) {
		b.failure.Store(nil)
	}
}

// RoundTrip tries another pod if one cannot be reached, or breaks off a request that is safe to repeat.
func (b *backend) RoundTrip(r *http.Request) (*http.Response, error) {
	protocol, scheme := b.Protocol, "http"
	switch {
	case protocol == ingress.HTTPS:
		scheme = "https"
	case isGRPC(r):
		protocol = ingress.H2C
	case r.Header["Upgrade"] != nil:
		protocol = ingress.HTTP1
	}
	mayRepeat := r.Body == nil && (r.Method == http.MethodGet || r.Method == http.MethodHead || r.Method == http.MethodOptions)
	began, turn := time.Now(), b.turn.Add(1)
	for tries, sent := 0, 0; ; tries++ {
		endpoints := *b.endpoints.Load()
		if len(endpoints) == 0 {
			// The plan tells of a Service that does not exist.
			if b.Service.Name != "" {
				b.failure.Store(&errNoEndpoints)
			}
			return nil, errNoEndpoints
		}
		// The transport may still hold the last try's. It closes the body of one that fails, which ReverseProxy does in the end.
		try, url := *r, *r.URL
		try.URL, url.Scheme, url.Host = &url, scheme, endpoints[(turn+uint32(tries))%uint32(len(endpoints))]
		if r.Body != nil {
			try.Body = io.NopCloser(r.Body)
		}
		response, err := b.transports[protocol].RoundTrip(&try)
		if err == nil {
			if b.failure.Load() != nil {
				b.failure.Store(nil)
			}
			return response, nil
		}
		if r.Context().Err() != nil {
			return nil, err
		}
		if failed, ok := errors.AsType[*net.OpError](err); !ok || failed.Op != "dial" {
			sent++
			if r.Body != nil {
				return nil, err // it may be the client's doing
			}
		}
		if sent > 0 && !mayRepeat || sent == maxSent || time.Since(began) > retryFor && tries+1 >= min(len(endpoints), maxSent) {
			b.failure.Store(&err)
			return nil, err
		}
		if tries+1 >= len(endpoints) && !channel.Sleep(r.Context(), retryPause) {
			return nil, err
		}
	}
}
