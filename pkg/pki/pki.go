// Package pki makes and keeps the cluster's authorities, certificates and
// kubeconfig.
//
// Only four files cannot be made again: the keys of the three authorities and
// the service account key. Every other file follows from them, and is
// reissued at start if it is missing, damaged, ageing or out of date. So a
// crash between any two writes leaves a directory that loads.
package pki

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/lite/lite/pkg/atomicfile"
)

// FrontProxyName is the name that aggregated API servers know lite by.
const FrontProxyName = "system:auth-proxy"

// AuthorityFiles are the paths of an authority's certificate and key.
type AuthorityFiles struct{ Cert, Key string }

// Files are the paths that upstream reads. A leaf's file holds both its
// certificate and its key, so that the two change together.
type Files struct {
	dir string

	ServerCA, ClientCA, FrontProxyCA AuthorityFiles
	ServiceAccountKey                string

	Serving, FrontProxyClient, KubeletClient, Admin string
}

// In names the files of a directory, which need not exist yet.
func In(dir string) Files {
	path := func(name string) string { return filepath.Join(dir, name) }
	authority := func(name string) AuthorityFiles { return AuthorityFiles{path(name + ".crt"), path(name + ".key")} }
	return Files{
		dir:               dir,
		ServerCA:          authority("server-ca"),
		ClientCA:          authority("client-ca"),
		FrontProxyCA:      authority("front-proxy-ca"),
		ServiceAccountKey: path("service-account.key"),
		Serving:           path("serving.pem"),
		FrontProxyClient:  path("front-proxy-client.pem"),
		KubeletClient:     path("kubelet-client.pem"),
		Admin:             path("admin.pem"),
	}
}

// Ensure makes whatever is missing. The serving certificate covers hosts,
// which are names or IP addresses.
func (f Files) Ensure(hosts []string, now time.Time, log *slog.Logger) error {
	if err := atomicfile.MkdirAll(f.dir, 0o700); err != nil {
		return fmt.Errorf("creating the key directory: %w", err)
	}
	// The first leaf is written after every key, so from then on a missing key is a lost key.
	i := issuer{now: now, log: log, established: exists(f.Serving)}
	server, err := i.authority(f.ServerCA, "lite-server-ca")
	if err != nil {
		return err
	}
	client, err := i.authority(f.ClientCA, "lite-client-ca")
	if err != nil {
		return err
	}
	frontProxy, err := i.authority(f.FrontProxyCA, "lite-front-proxy-ca")
	if err != nil {
		return err
	}
	if _, err := i.key(f.ServiceAccountKey); err != nil {
		return err
	}
	masters := []string{"system:masters"}
	for _, l := range []leaf{
		{f.Serving, server, pkix.Name{CommonName: "kube-apiserver"}, x509.ExtKeyUsageServerAuth, hosts},
		{f.FrontProxyClient, frontProxy, pkix.Name{CommonName: FrontProxyName}, x509.ExtKeyUsageClientAuth, nil},
		{f.KubeletClient, client, pkix.Name{CommonName: "system:apiserver", Organization: masters}, x509.ExtKeyUsageClientAuth, nil},
		{f.Admin, client, pkix.Name{CommonName: "system:admin", Organization: masters}, x509.ExtKeyUsageClientAuth, nil},
	} {
		if err := i.leaf(l); err != nil {
			return err
		}
	}
	return nil
}
