//go:build linux

package wasm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/containernetworking/plugins/pkg/ns"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/cri-streaming/pkg/streaming"
)

// streams is the server to which the kubelet hands a port-forward. It starts with the first one.
type streams struct {
	mu     sync.Mutex
	tokens streaming.Server
	server *http.Server
}

func (s *streams) get(r *Runtime) (streaming.Server, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.server != nil {
		return s.tokens, nil
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	config := streaming.DefaultConfig
	config.BaseURL = &url.URL{Scheme: "http", Host: listener.Addr().String()}
	s.tokens, err = streaming.NewServer(config, forwarder{runtime: r})
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	s.server = &http.Server{Handler: s.tokens, ReadHeaderTimeout: time.Minute}
	go func() { _ = s.server.Serve(listener) }()
	return s.tokens, nil
}

func (s *streams) close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.server == nil {
		return nil
	}
	return s.server.Close()
}

// PortForward returns an address that is good for one use.
func (r *Runtime) PortForward(_ context.Context, req *runtimeapi.PortForwardRequest) (*runtimeapi.PortForwardResponse, error) {
	server, err := r.streams.get(r)
	if err != nil {
		return nil, err
	}
	return server.GetPortForward(req)
}

// forwarder is never asked to exec or attach, as no address is given out for those.
type forwarder struct {
	streaming.Runtime
	runtime *Runtime
}

func (f forwarder) PortForward(ctx context.Context, id string, port int32, stream io.ReadWriteCloser) (err error) {
	defer func() { _ = stream.Close() }()
	var conn *net.TCPConn
	dial := func(ns.NetNS) (err error) {
		conn, err = net.DialTCP("tcp", nil, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(port)})
		return err
	}
	if s, record := f.runtime.sandbox(id); s == nil || record.Status.State != runtimeapi.PodSandboxState_SANDBOX_READY {
		return notFound("ready sandbox", id)
	} else if record.Network == nil {
		err = dial(nil)
	} else {
		err = ns.WithNetNSPath(f.runtime.namespaceFile(id), dial)
	}
	if err != nil {
		return fmt.Errorf("%w: only the ports that a container declares are served", err)
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	go func() {
		_, _ = io.Copy(conn, stream)
		_ = conn.CloseWrite()
	}()
	_, err = io.Copy(stream, conn)
	return err
}

var errExec = errors.New("a WebAssembly container has no shell or other program to run or attach to: use logs or port-forward, " +
	"and HTTP or TCP probes")

// ExecSync is refused. The kubelet makes an event of that.
func (r *Runtime) ExecSync(context.Context, *runtimeapi.ExecSyncRequest) (*runtimeapi.ExecSyncResponse, error) {
	return nil, errExec
}

// Exec is refused.
func (r *Runtime) Exec(_ context.Context, req *runtimeapi.ExecRequest) (*runtimeapi.ExecResponse, error) {
	_, container := r.container(req.ContainerId)
	if s, record := r.sandbox(container.Sandbox); s != nil {
		r.Warn(record.Status.Metadata, "ExecRefused", errExec.Error())
	}
	return nil, errExec
}

// Attach is refused. kubectl run then falls back to the log.
func (r *Runtime) Attach(context.Context, *runtimeapi.AttachRequest) (*runtimeapi.AttachResponse, error) {
	return nil, errExec
}
