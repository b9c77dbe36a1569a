// Package etcdapi serves a kine Backend to the API server through the etcd API, by function call.
package etcdapi

import (
	"cmp"
	"context"
	"net"
	"time"

	"github.com/k3s-io/kine/pkg/server"
	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apiserver/pkg/server/egressselector"
	"k8s.io/apiserver/pkg/storage/storagebackend"
)

// Server serves a kine Backend through the etcd API, in process. It serves the
// watches itself, from the events that are published to it.
type Server struct {
	backend server.Backend
	history History
	feed    *feed
	service *service

	progressInterval time.Duration
	listener         *bufconn.Listener
	grpcServer       *grpc.Server

	// ctx ends when the store closes.
	ctx    context.Context
	cancel context.CancelFunc
}

// History is where a watch reads what it has missed.
type History interface {
	// CompactRevision is the oldest revision that can be read.
	CompactRevision() int64
	// Changes reads one page of the events of the keys in [start, end), from revision
	// first on and no further than last. It returns the revision that it got to.
	Changes(ctx context.Context, start, end string, first, last int64) (events []*server.Event, reached int64, err error)
}

// New is for a backend that is at the given revision. Idle watches are told of progress at the interval, by default a minute.
func New(backend server.Backend, history History, revision int64, progressInterval time.Duration) *Server {
	f := &Server{backend: backend, history: history, feed: newFeed(revision), progressInterval: cmp.Or(progressInterval, time.Minute)}
	f.ctx, f.cancel = context.WithCancel(context.Background())
	f.serve()
	return f
}

// Publish takes every event after the last call's revision, up to this one.
func (f *Server) Publish(revision int64, events []*server.Event) { f.feed.publish(revision, events) }

// Revision returns the latest that was published.
func (f *Server) Revision() int64 { return f.feed.revision.Load() }

// Stop ends all watches and connections.
func (f *Server) Stop() {
	f.cancel()
	f.grpcServer.Stop()
}

// Dial returns an in-memory gRPC connection to the store, whatever the address.
func (f *Server) Dial(ctx context.Context, _, _ string) (net.Conn, error) {
	return f.listener.DialContext(ctx)
}

// Connect leads the parts of the API server that build their own etcd client to Dial.
func (f *Server) Connect(transport *storagebackend.TransportConfig) {
	transport.ServerList = []string{Endpoint}
	transport.EgressLookup = func(egressselector.NetworkContext) (utilnet.DialFunc, error) { return f.Dial, nil }
}

// Context ends when the store closes.
func (f *Server) Context() context.Context { return f.ctx }

// Bound returns a context that also ends when the store closes.
func (f *Server) Bound(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(f.ctx, cancel)
	return ctx, func() { stop(); cancel() }
}
