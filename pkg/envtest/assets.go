// Package envtest lets lite stand in for the programs that controller-runtime's envtest starts.
// It imports only the standard library, as it runs before Kubernetes' packages are initialised.
package envtest

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// The names by which envtest runs its programs.
const (
	Etcd      = "etcd"
	APIServer = "kube-apiserver"
	Kubectl   = "kubectl"
)

// DefaultDir is one for each place that lite is installed in, so that two versions do not replace each other's links.
func DefaultDir(binary string) (string, error) {
	cache, err := os.UserCacheDir()
	return filepath.Join(cache, "lite", "envtest", fmt.Sprintf("%.6x", sha256.Sum256([]byte(binary)))), err
}

// Link makes each name in dir a link to binary. Tests may be using the directory meanwhile.
func Link(dir, binary string, names ...string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	var missing []string
	for _, name := range names {
		path := filepath.Join(dir, name)
		target, err := os.Readlink(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s is there already, and is not a link", path)
		}
		if target == binary {
			continue
		}
		// A link that leads nowhere, or to another version of lite, is no loss.
		if _, err := os.Stat(path); err == nil && !strings.HasPrefix(filepath.Base(target), "lite") {
			return fmt.Errorf("%s is there already, and is a link to %s", path, target)
		}
		missing = append(missing, path)
	}
	for _, path := range missing {
		temporary := path + "." + rand.Text()
		if err := os.Symlink(binary, temporary); err != nil {
			return err
		}
		if err := os.Rename(temporary, path); err != nil {
			return errors.Join(err, os.Remove(temporary))
		}
	}
	return nil
}

// Help is what a stand-in prints for --help. envtest looks there for a line that starts with
// --insecure-port, and would pass that flag if it found one.
func Help(name string) string {
	if name == Etcd {
		return `This is lite, standing in for envtest's etcd. It tells lite's kube-apiserver where to keep its data, and serves no etcd API.
  --data-dir DIR
  --listen-client-urls http://ADDRESS:PORT
`
	}
	return "This is lite, standing in for envtest's kube-apiserver. It takes that program's flags, and refuses any that it cannot honour.\n"
}
