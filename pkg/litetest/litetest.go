// Package litetest starts a throwaway Kubernetes cluster from a Go test.
//
// The cluster is a `lite run` process, so this package does not link Kubernetes:
//
//	func TestOperator(t *testing.T) {
//		config := litetest.Start(t, litetest.WithManifests("config/crd"))
//		client := kubernetes.NewForConfigOrDie(config)
//		...
//	}
package litetest

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	binaryVar    = "LITE_BINARY"
	startTimeout = 3 * time.Minute
	stopTimeout  = 30 * time.Second
)

// An Option changes how Start starts the cluster.
type Option func(*options)

type options struct {
	binary string
	flags  []string
}

// WithBinary names the lite binary. The default is $LITE_BINARY, or else lite on PATH.
func WithBinary(path string) Option {
	return func(o *options) { o.binary = path }
}

// WithManifests applies directories of manifests before Start returns. A file
// that does not apply fails the test.
func WithManifests(dirs ...string) Option {
	return func(o *options) {
		for _, dir := range dirs {
			o.flags = append(o.flags, "--manifests-dir="+dir)
		}
	}
}

// WithFlags passes further flags of `lite run`, such as "--node=none".
func WithFlags(flags ...string) Option {
	return func(o *options) { o.flags = append(o.flags, flags...) }
}

// Start starts a cluster, waits until it is ready, and returns an unthrottled
// configuration for its administrator. The cluster and its files go when the
// test ends, or when the test process dies. Its log is shown if the test fails.
func Start(t testing.TB, opts ...Option) *rest.Config {
	t.Helper()
	var o options
	for _, opt := range opts {
		opt(&o)
	}
	binary, err := exec.LookPath(cmp.Or(o.binary, os.Getenv(binaryVar), "lite"))
	if err != nil {
		t.Fatalf("litetest: %v: put lite on PATH, set %s, or use litetest.WithBinary", err, binaryVar)
	}

	// The cluster lives as long as its standard input is open, and the kernel
	// closes that however this process ends.
	var log bytes.Buffer
	cmd := exec.Command(binary, append([]string{"run", "--hold"}, o.flags...)...)
	cmd.Stderr = &log
	stdin, err := cmd.StdinPipe()
	if err != nil {
		t.Fatalf("litetest: %v", err)
	}
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatalf("litetest: %v", err)
	}
	stop := func() error {
		defer time.AfterFunc(stopTimeout, func() { _ = cmd.Process.Kill() }).Stop()
		_ = stdin.Close()
		return cmd.Wait()
	}

	overdue := time.AfterFunc(startTimeout, func() { _ = cmd.Process.Kill() })
	kubeconfig, err := bufio.NewReader(stdout).ReadString('\n')
	if inTime := overdue.Stop(); err != nil {
		if err = stop(); !inTime {
			err = fmt.Errorf("not ready after %s", startTimeout)
		}
		t.Fatalf("litetest: the cluster did not start: %v\n%s", err, &log)
	}
	t.Cleanup(func() {
		if err := stop(); err != nil {
			t.Errorf("litetest: the cluster failed: %v", err)
		}
		if t.Failed() && log.Len() > 0 {
			t.Logf("litetest: the cluster's log:\n%s", &log)
		}
	})

	config, err := clientcmd.BuildConfigFromFlags("", strings.TrimSuffix(kubeconfig, "\n"))
	if err != nil {
		t.Fatalf("litetest: %v", err)
	}
	config.QPS = -1
	return config
}
