//go:build linux

// Package ingress serves the cluster's Ingresses on a node's ports 80 and 443.
package ingress

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	discoverylisters "k8s.io/client-go/listers/discovery/v1"

	"github.com/lite/lite/pkg/ingress"
	"github.com/lite/lite/pkg/status"
)

const httpPort, httpsPort = 80, 443

// silent takes what the HTTP server would log, which is the mistakes of strangers.
var silent = log.New(io.Discard, "", 0)

// Config is what a Server needs of its node.
type Config struct {
	Node    string
	Cluster ingress.Cluster
	Nodes   corelisters.NodeLister
	Slices  discoverylisters.EndpointSliceLister
	// Pods are at least those of this node.
	Pods   corelisters.PodLister
	Client kubernetes.Interface
	// Addresses are the host's. Unless Limited is set, the Server listens on all that it has, IPv6 included.
	Addresses func() []netip.Addr
	Limited   bool
	// TakenFile remembers the ports that others have.
	TakenFile string
}

// Server listens only while it has an Ingress to serve.
type Server struct {
	config       Config
	handler      *handler
	certificates *certificates
	ports        *ports
	changed      func()

	mu       sync.Mutex
	warnings []string
}

// New returns a Server that works until ctx ends.
func New(ctx context.Context, c Config) (*Server, error) {
	s := &Server{config: c, handler: newHandler(dialPod)}
	var err error
	s.certificates, err = newCertificates(watchSecrets(ctx, c.Client, func() { s.changed() }))
	if err != nil {
		return nil, err
	}
	server := newHTTPServer(s.handler, s.certificates)
	context.AfterFunc(ctx, func() { _ = server.Close() })
	clients := &clientCount{}
	s.ports = newPorts(c.TakenFile, func(address netip.AddrPort) (io.Closer, error) {
		listener, err := listen(ctx, address, clients)
		if err == nil {
			go serve(server, listener, address.Port() == httpsPort)
		}
		return listener, err
	})
	return s, nil
}

func newHTTPServer(h http.Handler, c *certificates) *http.Server {
	return &http.Server{
		Handler: h, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes, ErrorLog: silent,
		TLSConfig: &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: c.forClient, NextProtos: []string{"h2", "http/1.1"}},
		HTTP2:     &http.HTTP2Config{MaxConcurrentStreams: maxStreams, MaxReceiveBufferPerConnection: receiveBuffer},
		Protocols: protocols(true, true, true),
	}
}

// serve returns when the listener is closed.
func serve(server *http.Server, listener net.Listener, secure bool) {
	if secure {
		listener = tls.NewListener(listener, server.TLSConfig)
	}
	_ = server.Serve(listener)
}

// OnChange must be called before Sync. It takes the function to call for a change that no informer tells of.
func (s *Server) OnChange(changed func()) { s.changed = changed }

// Sync puts the cluster's Ingresses into effect.
func (s *Server) Sync(ctx context.Context) error {
	node, err := s.config.Nodes.Get(s.config.Node)
	if err != nil {
		return nil // its arrival brings another pass
	}
	var plan ingress.Plan
	if ingress.RunsOn(node) {
		plan = s.config.Cluster.Plan()
	}
	s.handler.follow(plan.Routes, s.config.Slices)
	s.certificates.follow(plan.Certificates)

	var addresses []netip.Addr
	switch {
	case len(plan.Ingresses) == 0:
	case s.config.Limited:
		addresses = s.config.Addresses()
	default:
		addresses = []netip.Addr{netip.IPv6Unspecified()}
	}
	open, warnings := s.ports.follow(addresses, func(port int32) string { return s.holder(node, port) }, s.changed)
	s.mu.Lock()
	s.warnings = warnings
	s.mu.Unlock()
	return s.publish(ctx, node, open)
}

// holder names the object to which a port of this host belongs, though no socket may show it.
func (s *Server) holder(node *corev1.Node, port int32) string {
	if pod := podWith(s.config.Pods, node.Name, port); pod != "" {
		return "the Pod " + pod
	}
	// A Service does not take a port that the Ingress had first.
	if service := balancerWith(s.config.Cluster.Services, s.config.Addresses(), port); service != "" &&
		!slices.Contains(ingress.PortsOf(node), port) {
		return "the Service " + service
	}
	return ""
}

func (s *Server) publish(ctx context.Context, node *corev1.Node, open []int32) error {
	var text []byte
	if open != nil {
		text, _ = json.Marshal(open) // numbers always encode
	}
	if node.Annotations[ingress.PortsAnnotation] == string(text) {
		return nil
	}
	node = node.DeepCopy()
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, ingress.PortsAnnotation, string(text))
	if open == nil {
		delete(node.Annotations, ingress.PortsAnnotation)
	}
	// A server that is away must not hold up the next change of routes.
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	_, err := s.config.Client.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{})
	return err
}

// Check warns of ports that others have, of certificates that cannot be used, and of backends that do not answer.
func (s *Server) Check(_ context.Context, r *status.Report) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	r.Warnings = append(r.Warnings, slices.Concat(s.warnings, s.certificates.warnings(), s.handler.warnings())...)
	return nil
}
