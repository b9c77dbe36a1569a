// Package pki makes and keeps the cluster's authorities, certificates and
// kubeconfigs.
//
// Only four files cannot be made again: the keys of the three authorities and
// the service account key. Every other file follows from them, and is
// reissued if it is missing, damaged, ageing or out of date. So a crash
// between any two writes leaves a directory that loads.
package pki

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/lite/lite/pkg/atomicfile"
)

// FrontProxyName is the name that aggregated API servers know lite by.
const FrontProxyName = "system:auth-proxy"

// ExportLabel marks the ClusterRoleBinding of an administrator that `lite kubeconfig` has made.
const ExportLabel = "lite.internal/kubeconfig"

// AuthorityFiles are the paths of an authority.
type AuthorityFiles struct {
	// Cert holds the authority's certificate, and then any others to trust.
	Cert, Key string
	// Signer holds the first of those alone, as upstream's signers take no more.
	Signer string
}

// Files are the paths that upstream reads. A leaf's file holds both its
// certificate and its key, so that the two change together.
type Files struct {
	dir string

	ServerCA, ClientCA, FrontProxyCA AuthorityFiles
	ServiceAccountKey                string
	// KubeletCAs is what a server trusts in a kubelet: ServerCA for a server's own, and ClientCA for an agent's.
	KubeletCAs string

	Serving, FrontProxyClient, KubeletClient, Admin string
}

// In names the files of a directory, which need not exist yet.
func In(dir string) Files {
	path := func(name string) string { return filepath.Join(dir, name) }
	authority := func(name string) AuthorityFiles {
		return AuthorityFiles{path(name + ".crt"), path(name + ".key"), path(name + ".signer.crt")}
	}
	return Files{
		dir:               dir,
		ServerCA:          authority("server-ca"),
		ClientCA:          authority("client-ca"),
		FrontProxyCA:      authority("front-proxy-ca"),
		ServiceAccountKey: path("service-account.key"),
		KubeletCAs:        path("kubelet-cas.crt"),
		Serving:           path("serving.pem"),
		FrontProxyClient:  path("front-proxy-client.pem"),
		KubeletClient:     path("kubelet-client.pem"),
		Admin:             path("admin.pem"),
	}
}

func (f Files) authorities() []AuthorityFiles {
	return []AuthorityFiles{f.ServerCA, f.ClientCA, f.FrontProxyCA}
}

func (f Files) leaves(hosts []string) []leaf {
	masters := []string{"system:masters"}
	return []leaf{
		{f.Serving, f.ServerCA, pkix.Name{CommonName: "kube-apiserver"}, x509.ExtKeyUsageServerAuth, hosts},
		{f.FrontProxyClient, f.FrontProxyCA, pkix.Name{CommonName: FrontProxyName}, x509.ExtKeyUsageClientAuth, nil},
		{f.KubeletClient, f.ClientCA, pkix.Name{CommonName: "system:apiserver", Organization: masters}, x509.ExtKeyUsageClientAuth, nil},
		{f.Admin, f.ClientCA, pkix.Name{CommonName: "system:admin", Organization: masters}, x509.ExtKeyUsageClientAuth, nil},
	}
}

// Exist reports whether a server has made its keys here. The first leaf is
// written after every key, so from then on a missing key is a lost key.
func (f Files) Exist() bool { return exists(f.Serving) }

// Ensure makes whatever is missing or due. The serving certificate covers
// hosts, which are names or IP addresses.
func (f Files) Ensure(hosts []string, now time.Time, log *slog.Logger) error {
	return f.ensure(hosts, issuer{now: now, log: log})
}

// Rotate is Ensure, but gives every leaf a new key and certificate.
func (f Files) Rotate(hosts []string, now time.Time, log *slog.Logger) error {
	return f.ensure(hosts, issuer{now: now, log: log, rotate: true})
}

// Roots lists the files from which all others follow.
func (f Files) Roots() []string {
	paths := []string{f.ServiceAccountKey}
	for _, a := range f.authorities() {
		paths = append(paths, a.Key, a.Cert)
	}
	return paths
}

// EnsureRoots is Ensure for those alone.
func (f Files) EnsureRoots(now time.Time, log *slog.Logger) error {
	_, err := f.roots(issuer{now: now, log: log})
	return err
}

func (f Files) roots(i issuer) (map[AuthorityFiles]authority, error) {
	if err := atomicfile.MkdirAll(f.dir, 0o700); err != nil {
		return nil, fmt.Errorf("creating the key directory: %w", err)
	}
	i.established = f.Exist()
	signers := map[AuthorityFiles]authority{}
	for _, files := range f.authorities() {
		signer, err := i.authority(files)
		if err != nil {
			return nil, err
		}
		signers[files] = signer
	}
	if signers[f.FrontProxyCA].trusts(signers[f.ClientCA]) {
		return nil, fmt.Errorf("%s trusts the authority of %s, so a client could pass for any user: "+
			"give the front proxy an authority of its own", f.FrontProxyCA.Cert, f.ClientCA.Cert)
	}
	_, err := i.key(f.ServiceAccountKey)
	return signers, err
}

func (f Files) ensure(hosts []string, i issuer) error {
	signers, err := f.roots(i)
	if err != nil {
		return err
	}
	for _, l := range f.leaves(hosts) {
		if err := i.leaf(l, signers[l.signer]); err != nil {
			return err
		}
	}
	return atomicfile.Write(f.KubeletCAs, append(encode(signers[f.ServerCA].bundle...), encode(signers[f.ClientCA].cert())...), 0o600)
}

// issuer makes the files of one pass.
type issuer struct {
	now         time.Time
	log         *slog.Logger
	established bool // the first start got past making keys
	rotate      bool
}

// exists is also true of a file on a failing disk, which must not be made anew.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil || errors.Is(err, syscall.EIO) || errors.Is(err, syscall.ENOMEM)
}
