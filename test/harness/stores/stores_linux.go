// Package stores runs a real PostgreSQL or etcd for a test.
package stores

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"github.com/lite/lite/pkg/pki"
	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/harness/bench"
)

// Secret and Password must appear in no output.
const (
	Secret   = "the-secret-of-the-cluster"
	Password = "pass/word-of-the-database"
)

// Store is not running until Start is called, and is stopped when its test ends.
type Store struct {
	// Flags lead lite to it.
	Flags    []string
	Endpoint string
	// Data is the directory of its files.
	Data        string
	start, stop func()
	running     bool
}

// Options say where a Store listens.
type Options struct {
	// Host is 127.0.0.1 by default.
	Host string
	// TLS, if set, has the keys with which it serves, and demands a client certificate.
	TLS *pki.Files
	// MaxRequestBytes, if set, is etcd's.
	MaxRequestBytes uint
}

// Kinds has the constructors by name.
var Kinds = map[string]func(testing.TB, Options) *Store{"postgres": Postgres, "etcd": Etcd}

func newStore(t testing.TB, o Options, endpoint, data string, start, stop func()) *Store {
	s := &Store{Endpoint: endpoint, Data: data, start: start, stop: stop}
	s.Flags = []string{"--datastore-endpoint=" + endpoint, "--cluster-secret=" + Secret}
	if o.TLS != nil {
		s.Flags = append(s.Flags, "--datastore-cafile="+o.TLS.ServerCA.Cert, "--datastore-certfile="+o.TLS.Admin,
			"--datastore-keyfile="+o.TLS.Admin)
	}
	t.Cleanup(s.Stop)
	return s
}

// Start returns the store once it serves.
func (s *Store) Start() *Store {
	s.start()
	s.running = true
	return s
}

// Stop is a crash for PostgreSQL, and an orderly stop for etcd.
func (s *Store) Stop() {
	if s.running {
		s.running = false
		s.stop()
	}
}

// With returns Flags and more.
func (s *Store) With(more ...string) []string { return slices.Concat(s.Flags, more) }

func (o Options) address(t testing.TB) (host, port string) {
	if o.Host == "" {
		return "127.0.0.1", bench.FreePort(t)
	}
	return o.Host, bench.FreePort(t)
}

// Postgres is Debian's, or else the one on the PATH.
func Postgres(t testing.TB, o Options) *Store {
	t.Helper()
	bin := ""
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 {
		bin = filepath.Dir(found[len(found)-1])
	}
	h.Require(t, filepath.Join(bin, "initdb"))
	// It refuses root, and another user cannot enter a test's own directory.
	dir := h.Must(os.MkdirTemp("", "lite-postgres-"))
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	var as *syscall.Credential
	if os.Geteuid() == 0 {
		as = &syscall.Credential{Uid: 65534, Gid: 65534}
	}
	own := func(path string) string {
		if as != nil {
			if err := os.Chown(path, int(as.Uid), int(as.Gid)); err != nil {
				t.Fatal(err)
			}
		}
		return path
	}
	file := func(name, text string) string { return own(h.WriteFile(t, filepath.Join(dir, name), text)) }
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(bin, name), args...)
		cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Credential: as, Pdeathsig: syscall.SIGQUIT}
		return cmd
	}
	data := filepath.Join(own(dir), "data")
	h.Run(t, command("initdb", "--no-sync", "--locale=C", "--encoding=UTF8", "--username=lite",
		"--pwfile="+file("password", Password), data)).Expect(t, 0)

	host, port := o.address(t)
	access, args := "host all all all scram-sha-256", []string{"-D", data, "-h", host, "-p", port, "-k", ""}
	if o.TLS != nil {
		access = "hostssl all all all scram-sha-256 clientcert=verify-ca"
		serving := file("serving.pem", string(h.Must(os.ReadFile(o.TLS.Serving))))
		args = append(args, "--ssl=on", "--ssl_cert_file="+serving, "--ssl_key_file="+serving,
			"--ssl_ca_file="+file("ca.crt", string(h.Must(os.ReadFile(o.TLS.ClientCA.Cert)))))
	}
	args = append(args, "--hba_file="+file("access", access+"\n"))
	endpoint := fmt.Sprintf("postgres://%s@%s/lite", url.UserPassword("lite", Password), net.JoinHostPort(host, port))
	if o.Host != "" && o.TLS == nil {
		endpoint += "?sslmode=disable"
	}
	var process *h.Server
	return newStore(t, o, endpoint, data, func() {
		process = h.LaunchUntil(t, command("postgres", args...), syscall.SIGQUIT)
		h.Eventually(t, "PostgreSQL", process.LogHas("ready to accept connections"))
	}, func() { process.Kill() })
}

// Etcd runs in the test's process.
func Etcd(t testing.TB, o Options) *Store {
	t.Helper()
	c := embed.NewConfig()
	clients := url.URL{Scheme: "http", Host: net.JoinHostPort(o.address(t))}
	if o.TLS != nil {
		clients.Scheme = "https"
		c.ClientTLSInfo = transport.TLSInfo{
			CertFile: o.TLS.Serving, KeyFile: o.TLS.Serving, TrustedCAFile: o.TLS.ClientCA.Cert, ClientCertAuth: true,
		}
	}
	peers := []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}
	c.Dir, c.EnableGRPCGateway, c.ZapLoggerBuilder = t.TempDir(), false, embed.NewZapLoggerBuilder(zap.NewNop())
	c.ListenClientUrls, c.AdvertiseClientUrls, c.ListenPeerUrls, c.AdvertisePeerUrls = []url.URL{clients}, []url.URL{clients}, peers, peers
	c.MaxRequestBytes = cmp.Or(o.MaxRequestBytes, c.MaxRequestBytes)
	c.InitialCluster = c.InitialClusterFromName(c.Name)
	var server *embed.Etcd
	return newStore(t, o, clients.String(), c.Dir, func() {
		server = h.Must(embed.StartEtcd(c))
		<-server.Server.ReadyNotify()
	}, func() { server.Close() })
}
