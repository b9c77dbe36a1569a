//go:build linux

package containerd

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/distribution/reference"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/lite/lite/pkg/oci/registries"
)

// Relay applies registries.yaml to containerd, which cannot rewrite a name itself. For the length of a pull,
// it is containerd's only host for that registry.
type Relay struct {
	Registries registries.Source
	RunDir     string
	// mu is held for a pull, as a registry has one file of hosts.
	mu sync.Mutex
}

func hostsDir(runDir string) string { return filepath.Join(runDir, "hosts") }

// Around calls pull, which is containerd's pull of the request.
func (r *Relay) Around(ctx context.Context, request *runtimeapi.PullImageRequest, pull func() error) error {
	named, err := reference.ParseDockerRef(request.GetImage().GetImage())
	if err != nil {
		return pull() // containerd says what is wrong with it
	}
	auth, registry := request.GetAuth(), reference.Domain(named)
	source, err := r.Registries.Begin(registry, registries.Credential{
		Username: auth.GetUsername(), Password: auth.GetPassword(), Auth: auth.GetAuth(),
		IdentityToken: auth.GetIdentityToken(), Token: auth.GetRegistryToken(),
	})
	if err != nil {
		return err
	} else if source == nil {
		return pull()
	}
	defer source.Close()
	r.mu.Lock()
	defer r.mu.Unlock()

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	// Only root can read the secret, so no other user of the host pulls with these credentials.
	secret, quiet := "/"+rand.Text(), log.New(io.Discard, "", 0)
	server := &http.Server{
		Handler: http.StripPrefix(secret, &httputil.ReverseProxy{
			Transport: source, Rewrite: func(*httputil.ProxyRequest) {}, ErrorLog: quiet,
		}),
		BaseContext: func(net.Listener) context.Context { return ctx }, ReadHeaderTimeout: time.Minute, ErrorLog: quiet,
	}
	go func() { _ = server.Serve(listener) }()
	defer func() { _ = server.Close() }()

	dir := filepath.Join(hostsDir(r.RunDir), registry)
	defer func() { _ = os.RemoveAll(dir) }()
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	// containerd 1.6 refuses a file that has no table of hosts.
	hosts := fmt.Appendf(nil, "server = \"http://%s%s/v2\"\n[host]\n", listener.Addr(), secret)
	if err := os.WriteFile(filepath.Join(dir, "hosts.toml"), hosts, 0o600); err != nil {
		return err
	}
	if err = pull(); err != nil && source.Failure() != nil {
		return fmt.Errorf("cannot pull %s: %w", named, source.Failure())
	}
	return err
}
