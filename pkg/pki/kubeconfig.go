package pki

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	certutil "k8s.io/client-go/util/cert"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/ioerr"
)

// Context names the cluster, user and context of lite's kubeconfig.
const Context = "lite"

// Kubeconfig returns the administrator's self-contained kubeconfig for the API at url.
func (f Files) Kubeconfig(url string) ([]byte, error) {
	admin, err := os.ReadFile(f.Admin)
	if err != nil {
		return nil, err
	}
	cert, key := pem.Decode(admin)
	if cert == nil {
		return nil, fmt.Errorf("%s holds no certificate", f.Admin)
	}
	return f.kubeconfig(url, Context, pem.EncodeToMemory(cert), key)
}

// Credential is an identity, and how long it lasts.
type Credential struct {
	User   string
	Groups []string
	TTL    time.Duration
	// AnyClock has TTL count from the earliest time that could be true, if the clock is not set.
	AnyClock bool
}

// KubeconfigFor returns a self-contained kubeconfig with a new certificate. No copy is kept.
func (f Files) KubeconfigFor(url string, c Credential, now time.Time) ([]byte, error) {
	if c.AnyClock {
		now = later(now, earliestNow)
	}
	if ClockIsUnset(now) {
		return nil, fmt.Errorf("the clock says %s, so the credential would have expired already: set the clock first",
			now.UTC().Format(time.DateOnly))
	}
	signer, err := f.ClientCA.load()
	if err != nil {
		return nil, err
	}
	subject := pkix.Name{CommonName: c.User, Organization: c.Groups}
	cert, key, err := signer.issue(leaf{signer: f.ClientCA, subject: subject, usage: x509.ExtKeyUsageClientAuth}, now.Add(c.TTL))
	if err != nil {
		return nil, err
	}
	return f.kubeconfig(url, c.User, encode(cert), key)
}

func (f Files) kubeconfig(url, user string, cert, key []byte) ([]byte, error) {
	// Only certificates are passed on, even if the user's file holds a key too.
	trusted, err := certutil.CertsFromFile(f.ServerCA.Cert)
	if err != nil {
		return nil, err
	}
	return clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{Context: {Server: url, CertificateAuthorityData: encode(trusted...)}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{user: {ClientCertificateData: cert, ClientKeyData: key}},
		Contexts:       map[string]*clientcmdapi.Context{Context: {Cluster: Context, AuthInfo: user}},
		CurrentContext: Context,
	})
}

// ExportKubeconfig writes a kubeconfig outside the data directory. It follows
// a symbolic link, and refuses to replace a file that is not lite's own.
func ExportKubeconfig(path string, data []byte, mode fs.FileMode) error {
	err := checkLinks(path)
	if target, missing := filepath.EvalSymlinks(path); err == nil && missing == nil {
		path = target
	}
	if err == nil {
		err = checkReplaceable(path)
	}
	if err == nil {
		err = atomicfile.MkdirAll(filepath.Dir(path), 0o755)
	}
	if err == nil {
		err = atomicfile.Write(path, data, mode)
	}
	if err != nil {
		return fmt.Errorf("cannot write the kubeconfig to %s: %w", path, err)
	}
	return nil
}

// checkLinks keeps root from following a user's link to what is not that user's.
func checkLinks(path string) error {
	for ; os.Geteuid() == 0 && path != filepath.Dir(path); path = filepath.Dir(path) {
		link, err := os.Lstat(path)
		target, dangling := os.Stat(path)
		if err != nil || dangling != nil {
			continue
		}
		if owner := link.Sys().(*syscall.Stat_t).Uid; owner != 0 && owner != target.Sys().(*syscall.Stat_t).Uid {
			return fmt.Errorf("%s is a link of user %d to another's file", path, owner)
		}
	}
	return nil
}

func checkReplaceable(path string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return errors.New("it is not a regular file")
	case info.Size() == 0:
		return nil
	}
	old, err := clientcmd.LoadFromFile(path)
	if ioerr.Unread(err) {
		return ioerr.Explain(err)
	}
	if err != nil || len(old.Clusters) != 1 || old.Clusters[Context] == nil || len(old.AuthInfos) != 1 {
		return errors.New("it holds something other than lite's kubeconfig, which would be lost")
	}
	return nil
}
