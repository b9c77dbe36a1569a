package etcdapi

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/k3s-io/kine/pkg/server"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	grpchealth "google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/test/bufconn"

	"github.com/lite/lite/pkg/channel"
)

// Endpoint is the address under which clients know the store. It is never
// resolved: Dial answers for it.
const Endpoint = "http://datastore.lite.internal"

// Version is what Status reports. The API server serves streaming lists and
// consistent reads from its cache only from 3.5.13 on.
const Version = "3.7.0"

// AnyRevision makes a Backend's Update unconditional.
const AnyRevision = math.MinInt64

// service is the etcd API: kine's, except for the methods below.
type service struct {
	*server.KVServerBridge
	store *Server
}

// Watch replaces kine's, which wakes every watch for every commit, and exits
// the process if a progress notice overtakes the first events of a new watch.
func (s *service) Watch(stream pb.Watch_WatchServer) error {
	ctx, cancel := s.store.Bound(stream.Context())
	defer cancel()
	requests := make(chan *pb.WatchRequest)
	go func() {
		for {
			request, err := stream.Recv()
			if err != nil || channel.Send(ctx, requests, request) != nil {
				return
			}
		}
	}()
	return s.store.serveWatches(ctx, requests, stream.Send)
}

func (s *service) Txn(ctx context.Context, r *pb.TxnRequest) (*pb.TxnResponse, error) {
	for {
		// After a create that failed, kine reads the key at that revision, and
		// a Purge can come in between.
		response, err := s.KVServerBridge.Txn(ctx, r)
		if err = Unquiet(err); !errors.Is(err, server.ErrCompacted) {
			return response, err
		}
	}
}

// Put replaces kine's, which takes three steps and reports success when another
// write has come between them.
func (s *service) Put(ctx context.Context, r *pb.PutRequest) (*pb.PutResponse, error) {
	if r.IgnoreValue || r.IgnoreLease || r.PrevKv {
		return nil, server.ErrNotSupported
	}
	revision, _, written, err := s.store.backend.Update(ctx, string(r.Key), r.Value, AnyRevision, r.Lease)
	if err != nil {
		return nil, Unquiet(err)
	} else if !written {
		return nil, server.ErrNotSupported // only SQLite's backend knows AnyRevision
	}
	return &pb.PutResponse{Header: header(revision)}, nil
}

// quietError carries an error through kine as if it were a cancellation. kine
// logs every other error with the whole request, so a full disk would put each
// Secret that was refused into the log.
type quietError struct{ error }

func (quietError) Is(target error) bool { return target == context.Canceled }

// Quiet is for the errors of a Backend behind a Server.
func Quiet(err error) error {
	if err == nil {
		return nil
	}
	return quietError{err}
}

// Unquiet undoes Quiet.
func Unquiet(err error) error {
	if q, ok := errors.AsType[quietError](err); ok {
		return q.error
	}
	return err
}

// serve starts the gRPC server behind Dial.
func (f *Server) serve() {
	f.service = &service{server.New(f.backend, "http", f.progressInterval, Version), f}
	f.listener = bufconn.Listen(16 << 10)
	f.grpcServer = grpc.NewServer(
		grpc.ReadBufferSize(0), grpc.WriteBufferSize(4<<10),
		// By default gRPC hangs up on a client that pings as often as the API server.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
	)
	pb.RegisterKVServer(f.grpcServer, f.service)
	pb.RegisterWatchServer(f.grpcServer, f.service)
	pb.RegisterLeaseServer(f.grpcServer, f.service)
	pb.RegisterClusterServer(f.grpcServer, f.service)
	pb.RegisterMaintenanceServer(f.grpcServer, f.service)
	grpc_health_v1.RegisterHealthServer(f.grpcServer, grpchealth.NewServer())
	// An in-memory listener fails only by being closed.
	go func() { _ = f.grpcServer.Serve(f.listener) }()
}
