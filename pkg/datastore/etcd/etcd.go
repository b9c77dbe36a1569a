// Package etcd keeps a cluster in etcd, as upstream does.
package etcd

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/server/egressselector"
	"k8s.io/apiserver/pkg/storage/etcd3"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/utils/clock"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/datastore"
	"github.com/lite/lite/pkg/status"
)

const (
	askTimeout    = 3 * time.Second
	checkInterval = 2 * time.Second
)

var errRestored = errors.New("etcd has gone back, as after a restore")

// Store is a connection to an etcd cluster.
type Store struct {
	settings  config.Datastore
	config    clientv3.Config
	client    *kubernetes.Client
	compactor interface {
		etcd3.Compactor
		Stop()
	}
	availability   datastore.Availability
	revision, size atomic.Int64
	// upstreams are those of upstream's own clients, which take 40 s to notice silence.
	upstreams datastore.Connections
	// restored is the revision of restoredKey.
	restored int64
}

// Open tries once. It moves the revision past floor.
func Open(ctx context.Context, d config.Datastore, floor int64, log *slog.Logger) (_ *Store, err error) {
	s := &Store{settings: d, availability: datastore.Availability{Endpoint: d.Endpoint.String(), Log: log}, config: clientv3.Config{
		Endpoints: d.Endpoint.URLs(), Logger: zap.NewNop(),
		DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: 5 * time.Second,
		// gRPC's own pause grows to two minutes.
		DialOptions: []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 2 * time.Second},
			MinConnectTimeout: 10 * time.Second,
		})},
	}}
	if strings.HasPrefix(string(d.Endpoint), "https:") {
		s.config.TLS, err = (transport.TLSInfo{TrustedCAFile: d.CAFile, CertFile: d.CertFile, KeyFile: d.KeyFile}).ClientConfig()
		if err != nil {
			return nil, config.Errorf("datastore-cafile, -certfile or -keyfile: %v", err)
		}
	}
	s.client = s.NewClient()
	if err = s.check(ctx); err == nil {
		err = s.leap(ctx, floor)
	}
	if err != nil {
		_ = s.client.Close()
		return nil, err
	}
	s.compactor = etcd3.NewCompactor(s.client.Client, d.History, clock.RealClock{}, nil)
	return s, nil
}

// NewClient returns one with a connection of its own.
func (s *Store) NewClient() *kubernetes.Client {
	client, err := kubernetes.New(s.config)
	if err != nil {
		panic(fmt.Sprintf("etcd's client refuses URLs that have been checked: %v", err))
	}
	return client
}

// Connect leads the parts of the API server that build their own client here.
func (s *Store) Connect(t *storagebackend.TransportConfig) {
	t.ServerList, t.TrustedCAFile, t.CertFile, t.KeyFile = s.config.Endpoints, s.settings.CAFile, s.settings.CertFile, s.settings.KeyFile
	t.EgressLookup = func(egressselector.NetworkContext) (utilnet.DialFunc, error) { return s.upstreams.Dial, nil }
}

// CompactRevision is the oldest that can be read.
func (s *Store) CompactRevision() int64 { return s.compactor.CompactRevision() }

// check asks with gRPC's own client, as etcd's waits for a connection and then reports only that time is up.
func (s *Store) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	conn := s.client.ActiveConnection()
	// It takes a quorum to answer this.
	read, err := pb.NewKVClient(conn).Range(ctx, &pb.RangeRequest{Key: []byte(restoredKey)}, grpc.WaitForReady(false))
	if grpcstatus.Code(err) == codes.DeadlineExceeded {
		s.upstreams.HangUp()
	}
	if err != nil {
		return errors.New(grpcstatus.Convert(err).Message())
	}
	if known := s.revision.Load(); read.Header.Revision < known {
		return fmt.Errorf("%w, from revision %d to %d", errRestored, known, read.Header.Revision)
	}
	s.revision.Store(read.Header.Revision)
	if len(read.Kvs) > 0 {
		s.restored = read.Kvs[0].ModRevision
	}
	state, err := pb.NewMaintenanceClient(conn).Status(ctx, &pb.StatusRequest{})
	if err != nil {
		return err
	}
	s.size.Store(state.DbSize)
	switch faults := strings.Join(strings.Fields(strings.Join(state.Errors, "; ")), " "); {
	case strings.Contains(faults, pb.AlarmType_NOSPACE.String()):
		return datastore.Refusal("etcd is full: raise its --quota-backend-bytes, or run `etcdctl compact` and `etcdctl defrag`; " +
			"then run `etcdctl alarm disarm`")
	case faults != "":
		return datastore.Refusal("etcd reports " + faults + ": see its log, and `etcdctl alarm list`")
	}
	return nil
}

// Run watches over etcd until ctx ends. It fails if this server's caches can no longer be trusted.
func (s *Store) Run(ctx context.Context) error {
	restored := s.restored
	err := wait.PollUntilContextCancel(ctx, checkInterval, true, func(ctx context.Context) (bool, error) {
		switch err := s.check(ctx); {
		case errors.Is(err, errRestored):
			return false, err
		case s.restored != restored:
			return false, errRestored
		case ctx.Err() == nil:
			s.availability.Note(err)
		}
		return false, nil
	})
	if ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("%w: start lite again", err)
}

// Stats never waits for etcd.
func (s *Store) Stats() status.Datastore {
	return status.Datastore{
		Endpoint: s.availability.Endpoint, SizeBytes: s.size.Load(), Revision: s.revision.Load(),
		CompactRevision: s.CompactRevision(), Problem: s.availability.Problem(),
	}
}

// Close leaves the clients of NewClient to their owners.
func (s *Store) Close() error {
	s.compactor.Stop()
	return s.client.Close()
}
