package admin

import (
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/lite/lite/pkg/datadir"
)

const longestKubeconfig = 1 << 20

// Kubeconfig returns the data directory's, with only what lite itself writes there. Root may be asking, and must neither
// run a program nor read a file that the server's user names.
func Kubeconfig(dir datadir.Dir) (*api.Config, error) {
	file, err := os.OpenFile(dir.Kubeconfig(), os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if errors.Is(err, syscall.ELOOP) {
		return nil, fmt.Errorf("%s is a link: remove it, and lite writes it again", dir.Kubeconfig())
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, longestKubeconfig))
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.Load(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dir.Kubeconfig(), err)
	}
	for name, c := range config.Clusters {
		config.Clusters[name] = &api.Cluster{Server: c.Server, CertificateAuthorityData: c.CertificateAuthorityData}
	}
	for name, u := range config.AuthInfos {
		config.AuthInfos[name] = &api.AuthInfo{ClientCertificateData: u.ClientCertificateData, ClientKeyData: u.ClientKeyData}
	}
	return config, nil
}
