package etcdapi

import (
	"context"
	"fmt"
	"io"
	"net"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"go.etcd.io/etcd/server/v3/proxy/grpcproxy/adapter"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/lite/lite/pkg/channel"
)

// NewClient returns an etcd client whose requests are function calls into the
// store. It has its own watch stream, and closing it affects no other client.
// Like every etcd client without a connection, it reports context.Canceled from
// Close. Values that it returns are shared and must not be modified.
func (f *Server) NewClient() *kubernetes.Client {
	// Only this constructor gives a client endpoints, without which the API
	// server does not ask for the version. Its connection is never opened.
	c, err := kubernetes.New(clientv3.Config{
		Endpoints: []string{Endpoint},
		Logger:    zap.NewNop(),
		DialOptions: []grpc.DialOption{grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) {
			return f.Dial(ctx, "", addr)
		})},
	})
	if err != nil {
		panic(fmt.Sprintf("datastore: etcd's client refuses a constant configuration: %v", err))
	}
	_ = c.ActiveConnection().Close() // Only a second Close can fail.

	direct := directClient{KVClient: adapter.KvServerToKvClient(f.service), store: f}
	c.KV = clientv3.NewKVFromKVClient(direct, c.Client)
	c.Watcher = clientv3.NewWatchFromWatchClient(direct, c.Client)
	c.Lease = clientv3.NewLeaseFromLeaseClient(adapter.LeaseServerToLeaseClient(f.service), c.Client, 0)
	c.Maintenance = clientv3.NewMaintenanceFromMaintenanceClient(adapter.MaintenanceServerToMaintenanceClient(f.service), c.Client)
	return c
}

// directClient adds the streaming calls to etcd's adapter for plain ones.
type directClient struct {
	pb.KVClient
	store *Server
}

func (c directClient) RangeStream(ctx context.Context, r *pb.RangeRequest, _ ...grpc.CallOption) (pb.KV_RangeStreamClient, error) {
	return startCall(ctx, c.store, func(ctx context.Context, call *call[pb.RangeRequest, pb.RangeStreamResponse]) error {
		return c.store.service.RangeStream(r, rangeSender{ctx: ctx, responses: call.responses})
	}), nil
}

func (c directClient) Watch(ctx context.Context, _ ...grpc.CallOption) (pb.Watch_WatchClient, error) {
	return startCall(ctx, c.store, func(ctx context.Context, call *call[pb.WatchRequest, pb.WatchResponse]) error {
		return c.store.serveWatches(ctx, call.requests, func(r *pb.WatchResponse) error {
			return channel.Send(ctx, call.responses, r)
		})
	}), nil
}

// call is the client's end of a stream that is two channels. etcd's client uses
// no other part of grpc.ClientStream than these methods.
type call[Request, Response any] struct {
	grpc.ClientStream
	ctx       context.Context
	requests  chan *Request
	responses chan *Response
	lastSend  chan struct{} // closed once the server has the latest request
	err       error         // set before responses is closed
}

func startCall[Request, Response any](
	ctx context.Context, f *Server, serve func(context.Context, *call[Request, Response]) error,
) *call[Request, Response] {
	ctx, cancel := f.Bound(ctx)
	c := &call[Request, Response]{ctx: ctx, requests: make(chan *Request), responses: make(chan *Response)}
	go func() {
		defer cancel()
		c.err = serve(ctx, c)
		if c.err == nil {
			c.err = io.EOF
		}
		close(c.responses)
	}()
	return c
}

// Send queues the request and never waits. etcd's client sends requests and
// takes responses on one goroutine, so waiting for a server that is itself
// waiting to send would deadlock.
func (c *call[Request, Response]) Send(r *Request) error {
	previous, queued := c.lastSend, make(chan struct{})
	c.lastSend = queued
	go func() {
		defer close(queued)
		if previous != nil {
			<-previous
		}
		_ = channel.Send(c.ctx, c.requests, r) // Recv reports the end of the call.
	}()
	return nil
}

func (c *call[Request, Response]) Recv() (*Response, error) {
	if r, ok := <-c.responses; ok {
		return r, nil
	}
	return nil, c.err
}

func (c *call[Request, Response]) Context() context.Context { return c.ctx }

// rangeSender is the server's end of a RangeStream call.
type rangeSender struct {
	grpc.ServerStream
	ctx       context.Context
	responses chan<- *pb.RangeStreamResponse
}

func (s rangeSender) Send(r *pb.RangeStreamResponse) error {
	return channel.Send(s.ctx, s.responses, r)
}

func (s rangeSender) Context() context.Context { return s.ctx }
