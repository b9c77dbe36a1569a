// Package standins answers for envtest's etcd, and for kube-apiserver --help. envtest runs both before each
// cluster, so they run from init, ahead of nearly all of Kubernetes' packages.
package standins

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/lite/lite/pkg/envtest"
)

func init() {
	name, args := filepath.Base(os.Args[0]), os.Args[1:]
	if name != envtest.Etcd && name != envtest.APIServer {
		return
	}
	if slices.Contains(args, "--help") || slices.Contains(args, "-h") {
		fmt.Print(envtest.Help(name))
		os.Exit(0)
	}
	if name == envtest.APIServer {
		envtest.HurryStart()
		return
	}
	if err := envtest.ServeEtcd(args); err != nil {
		fmt.Fprintln(os.Stderr, "lite:", err)
		os.Exit(1)
	}
	os.Exit(0)
}
