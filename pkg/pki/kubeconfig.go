package pki

import (
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/lite/lite/pkg/atomicfile"
)

// Context names the cluster, user and context of lite's kubeconfig.
const Context = "lite"

// Kubeconfig returns the administrator's self-contained kubeconfig for the API at url.
func (f Files) Kubeconfig(url string) ([]byte, error) {
	ca, err := os.ReadFile(f.ServerCA.Cert)
	if err != nil {
		return nil, err
	}
	admin, err := os.ReadFile(f.Admin)
	if err != nil {
		return nil, err
	}
	cert, key := pem.Decode(admin)
	if cert == nil {
		return nil, fmt.Errorf("%s holds no certificate", f.Admin)
	}
	return clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{Context: {Server: url, CertificateAuthorityData: ca}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{Context: {ClientCertificateData: pem.EncodeToMemory(cert), ClientKeyData: key}},
		Contexts:       map[string]*clientcmdapi.Context{Context: {Cluster: Context, AuthInfo: Context}},
		CurrentContext: Context,
	})
}

// ExportKubeconfig writes a kubeconfig outside the data directory. It follows
// a symbolic link, and refuses to replace a file that is not lite's own.
func ExportKubeconfig(path string, data []byte, mode fs.FileMode) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	err := checkReplaceable(path)
	if err == nil {
		err = atomicfile.MkdirAll(filepath.Dir(path), 0o755)
	}
	if err == nil {
		err = atomicfile.Write(path, data, mode)
	}
	if err != nil {
		return fmt.Errorf("cannot write the kubeconfig to %s: %w: pass another --write-kubeconfig", path, err)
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
	if err != nil || len(old.Clusters) != 1 || old.Clusters[Context] == nil || len(old.AuthInfos) != 1 {
		return errors.New("it holds something other than lite's kubeconfig, which would be lost")
	}
	return nil
}
